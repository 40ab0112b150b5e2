package pypi

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"mcpgate/notary/fetch"
	"mcpgate/notary/install"
)

// maxDownloadBytes bounds one installation's archives, with those that were read and not chosen.
const maxDownloadBytes = 512 << 20

// A session asks the index each question of one installation once, and several at a time.
type session struct {
	*Index
	*target
	ctx    context.Context
	cancel context.CancelFunc
	dir    string

	background sync.WaitGroup
	requests   chan struct{} // a semaphore
	downloaded atomic.Int64

	usableFiles memo[[]file]     // by project
	described   memo[metadata]   // by URL
	archives    memo[fetch.File] // by URL

	// Only the resolver's goroutine uses these.
	prefetched map[string]bool
	lookups    []install.Lookup
}

// newSession returns a session that has to be closed.
func (x *Index) newSession(ctx context.Context, o install.Options) *session {
	s := &session{Index: x, target: newTarget(o.Runner), dir: o.Dir, requests: make(chan struct{}, install.ParallelFetches), prefetched: map[string]bool{}}
	s.ctx, s.cancel = context.WithCancel(ctx)
	return s
}

// close returns once nothing more is written to the folder.
func (s *session) close() {
	s.cancel()
	s.background.Wait()
}

// A memo computes the value of each key once.
type memo[V any] struct{ values sync.Map }

func (m *memo[V]) get(key string, compute func() (V, error)) (V, error) {
	once, _ := m.values.LoadOrStore(key, sync.OnceValues(compute))
	return once.(func() (V, error))()
}

func (m *memo[V]) set(key string, value V) {
	m.values.Store(key, func() (V, error) { return value, nil })
}

func (s *session) candidates(project string, versions specifiers) ([]file, error) {
	usable, err := s.usableFiles.get(project, func() ([]file, error) {
		files, err := s.files(s.ctx, project)
		return s.usable(files), err
	})
	return candidates(usable, versions), err
}

func (s *session) metadataOf(f file) (metadata, error) {
	return s.described.get(f.url, func() (metadata, error) {
		return s.describe(s.ctx, f, func() (fetch.File, error) { return s.archiveOf(f) })
	})
}

func (s *session) archiveOf(f file) (fetch.File, error) {
	return s.archives.get(f.url, func() (fetch.File, error) {
		if s.downloaded.Load() > maxDownloadBytes {
			return fetch.File{}, fmt.Errorf("they come to more than %d MiB", maxDownloadBytes>>20)
		}
		archive, err := f.download(s.ctx, s.dir)
		s.downloaded.Add(archive.Size)
		return archive, err
	})
}

// prefetch starts on what the resolver is likely to ask about a project. It meets any error itself when it does.
func (s *session) prefetch(project string, versions specifiers) {
	if s.prefetched[project] {
		return
	}
	s.prefetched[project] = true
	s.background.Go(func() {
		s.requests <- struct{}{}
		defer func() { <-s.requests }()
		if files, _ := s.candidates(project, versions); len(files) > 0 {
			_, _ = s.metadataOf(files[0])
		}
	})
}

// lookupOf digests the candidates for a requirement, so that a new or a yanked release changes it.
func lookupOf(project string, versions specifiers, files []file) install.Lookup {
	var answer strings.Builder
	for _, f := range files {
		answer.WriteString(f.text + " " + f.integrity + "\n")
	}
	return install.Lookup{Name: project, Wanted: versions.String(), Digest: digestOf(answer.String())}
}

func (s *session) noteLookup(lookup install.Lookup) {
	if !slices.Contains(s.lookups, lookup) {
		s.lookups = append(s.lookups, lookup)
	}
}
