// Package pypi finds, downloads and installs what pip would, without running
// pip or any of a package's code. Its errors are safe to show to whoever named the package.
//
// resolve.go chooses the releases, and plan.go turns them into steps for the
// sandbox. requirements.go and pylock.go read lock files.
package pypi

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/maypok86/otter/v2"

	"mcpgate/internal/origin"
	"mcpgate/internal/pip"
	"mcpgate/notary/fetch"
	"mcpgate/notary/install"
)

const (
	publicFileHost = "files.pythonhosted.org"
	publicFiles    = "https://" + publicFileHost + "/"
	acceptPage     = "application/vnd.pypi.simple.v1+json, application/vnd.pypi.simple.v1+html; q=0.1, text/html; q=0.01"
	maxPageBytes   = 64 << 20

	cacheBytes    = 64 << 20
	cacheLifetime = time.Minute
)

// An Index reads from package indexes by the simple API. It is pip as an
// [install.Ecosystem], and is safe for concurrent use.
type Index struct {
	sources  []*source
	pages    *otter.Cache[string, []file]   // by project
	metadata *otter.Cache[string, metadata] // by the file's URL and hash
}

// A source is one index's server.
type source struct {
	base   *url.URL
	client *fetch.Client
	// unusable is what is wrong with a URL in pip's settings. It fails PyPI's checks, and leaves npm's alone.
	unusable error
}

// NewIndex returns a client for the indexes at these URLs or, if there are none, those of pip's settings.
// Like pip, it takes the best file that any of them has.
func NewIndex(urls []string, guarded *fetch.Client) (*Index, error) {
	const fileBytes, requirementBytes = 1 << 10, 128
	x := &Index{
		pages:    newCache(func(files []file) int { return len(files) * fileBytes }),
		metadata: newCache(func(m metadata) int { return len(m.requires) * requirementBytes }),
	}
	fromSettings := len(urls) == 0
	if fromSettings {
		settings := pip.Settings()
		urls = append(strings.Fields(settings["extra-index-url"]), cmp.Or(settings["index-url"], pip.PublicIndex))
	}
	for _, rawURL := range urls {
		client, base, err := guarded.ForRegistry(rawURL)
		if err != nil && !fromSettings {
			return nil, err
		}
		x.sources = append(x.sources, &source{base, client, err})
	}
	return x, nil
}

// SourceFlaw says whether a lock file would have an installer fetch a pin from somewhere else than the indexes do.
func (x *Index) SourceFlaw(pin install.Pin) install.Flaw {
	if pin.URL == "" {
		return install.Flaw{}
	}
	u, err := url.Parse(pin.URL)
	switch {
	case err != nil || u.Host == "" || pin.File != "" && pin.File != baseName(pin.URL):
		return install.Flawed(install.UnexpectedSource, "The lock file takes it from a path, or from a URL that names another file.")
	case u.Host != publicFileHost && !slices.ContainsFunc(x.sources, func(s *source) bool { return s.base != nil && origin.Same(u, s.base) }):
		return install.Flawed(install.UnexpectedSource, "The lock file takes it from %.100q, which is not a configured index.", u.Host)
	}
	return install.Flaw{}
}

func newCache[V any](size func(V) int) *otter.Cache[string, V] {
	return otter.Must(&otter.Options[string, V]{
		MaximumWeight:    cacheBytes,
		Weigher:          func(key string, value V) uint32 { return uint32(min(len(key)+size(value), cacheBytes+1)) },
		ExpiryCalculator: otter.ExpiryWriting[string, V](cacheLifetime),
	})
}

// cached returns what is kept under key, or loads and keeps it.
func cached[V any](cache *otter.Cache[string, V], key string, load func() (V, error)) (V, error) {
	if value, ok := cache.GetIfPresent(key); ok {
		return value, nil
	}
	value, err := load()
	if err == nil {
		cache.Set(key, value)
	}
	return value, err
}

// files lists a project's files, for all platforms. There are none if no index has the project.
func (x *Index) files(ctx context.Context, project string) ([]file, error) {
	return cached(x.pages, project, func() (all []file, _ error) {
		for _, s := range x.sources {
			files, err := s.files(ctx, project)
			if err != nil && !errors.Is(err, fetch.StatusError(http.StatusNotFound)) {
				return nil, fmt.Errorf("cannot read %s from the index: %w", project, err)
			}
			all = append(all, files...)
		}
		return all, nil
	})
}

func (s *source) files(ctx context.Context, project string) ([]file, error) {
	if s.unusable != nil {
		return nil, fmt.Errorf("in pip's settings, %w", s.unusable)
	}
	page, err := s.document(ctx, s.base.JoinPath(project+"/").String(), acceptPage, maxPageBytes)
	if err != nil {
		return nil, err
	}
	files, err := parsePage(page.Body, page.Location, project)
	for i := range files {
		files[i].source = s
	}
	return files, err
}

func (s *source) document(ctx context.Context, location, accept string, limit int64) (fetch.Document, error) {
	return fetch.Retry(ctx, fetch.RetryWaits(), func() (fetch.Document, error) { return s.client.Document(ctx, location, accept, limit) })
}

// describe returns a file's metadata as the index serves it or, where it does not, as the archive has it.
func (x *Index) describe(ctx context.Context, f file, download func() (fetch.File, error)) (metadata, error) {
	return cached(x.metadata, f.url+" "+f.integrity, func() (metadata, error) {
		if f.hasMetadata {
			text, err := f.source.document(ctx, f.url+".metadata", "*/*", maxMetadataBytes)
			if err == nil {
				return parseMetadata(string(text.Body)), nil
			}
			// A mirror may repeat PyPI's page, and yet lack the file.
			if !errors.Is(err, fetch.StatusError(http.StatusNotFound)) {
				return metadata{}, fmt.Errorf("cannot read the metadata of %s: %w", f.text, err)
			}
		}
		archive, err := download()
		if err != nil {
			return metadata{}, err
		}
		c, err := readContents(archive)
		if err != nil {
			return metadata{}, fmt.Errorf("cannot unpack %s: %v", f.text, err) //nolint:errorlint // ErrNoManifest would blame the checked package
		}
		return c.metadata, nil
	})
}

// download saves a file in dir and verifies it. Resolving may have saved it there already.
func (f file) download(ctx context.Context, dir string) (fetch.File, error) {
	kept := filepath.Join(dir, digestOf(f.url))
	archive, err := reopen(kept)
	if err != nil {
		archive, err = fetch.Retry(ctx, fetch.RetryWaits(), func() (fetch.File, error) { return f.source.client.Download(ctx, f.url, dir) })
		if err == nil {
			_ = os.Link(archive.Path, kept) // at worst it is downloaded again
		}
	}
	if err == nil {
		err = install.Verify(archive.Path, f.integrity)
	}
	if err != nil {
		return fetch.File{}, fmt.Errorf("cannot download %s: %w", f.text, err)
	}
	return archive, nil
}

func reopen(path string) (fetch.File, error) {
	f, err := os.Open(path)
	if err != nil {
		return fetch.File{}, err
	}
	defer f.Close()
	hash := sha256.New()
	size, err := io.Copy(hash, f)
	return fetch.File{Path: path, Size: size, SHA256: hex.EncodeToString(hash.Sum(nil))}, err
}

func digestOf(text string) string { return fmt.Sprintf("%x", sha256.Sum256([]byte(text))) }

// Ref names the file in a record. Only PyPI's own URLs are shown, because any other may reveal a private host or a token.
func (f file) Ref() string {
	if strings.HasPrefix(f.url, publicFiles) && strings.TrimSuffix(f.source.base.String(), "/") == pip.PublicIndex {
		return f.url
	}
	return "pkg:pypi/" + f.project + "@" + url.QueryEscape(f.version.text) + "?file_name=" + url.QueryEscape(f.text)
}

// Digest implements [install.Release].
func (f file) Digest() string { return f.integrity }
