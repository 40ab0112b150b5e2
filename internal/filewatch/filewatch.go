// Package filewatch polls a set of files for changes.
//
// It compares contents instead of using file system events, so it works the same
// for files that are rewritten, renamed or relinked, on network disks and in
// Kubernetes volumes. It refuses a file that a writer still has open, because half
// of a file can be valid and still lack a part.
package filewatch

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"iter"
	"maps"
	"os"
	"slices"
	"time"
)

// A Snapshot records which files were read, and what each one held.
type Snapshot map[string]record

type record struct {
	digest [sha256.Size]byte
	writer writerState
}

// ReadFile is [os.ReadFile], and records the file in s. A file that cannot be
// read is recorded as empty, so that its return counts as a change. If a writer
// keeps the file open, the error is [ErrBeingWritten].
func (s Snapshot) ReadFile(name string) ([]byte, error) {
	data, writer, err := readPatiently(name)
	s[name] = record{sha256.Sum256(data), writer}
	if writer == writerFound {
		return nil, beingWritten(name)
	}
	return data, err
}

// Version returns a short digest of the contents. It does not depend on the files' names.
func (s Snapshot) Version() string {
	var digests [][sha256.Size]byte
	for _, r := range s {
		digests = append(digests, r.digest)
	}
	slices.SortFunc(digests, func(a, b [sha256.Size]byte) int { return slices.Compare(a[:], b[:]) })
	return fmt.Sprintf("%.6x", sha256.Sum256(fmt.Append(nil, digests)))
}

func (s Snapshot) sameContents(other Snapshot) bool {
	return maps.EqualFunc(s, other, func(a, b record) bool { return a.digest == b.digest })
}

func (s Snapshot) reread() Snapshot {
	current := Snapshot{}
	for name := range s {
		data, _ := os.ReadFile(name) // The loader reports a file that it cannot read.
		current[name] = record{digest: sha256.Sum256(data)}
	}
	return current
}

// checkWriters returns an error for each file that a writer has open.
func (s Snapshot) checkWriters(events *writeEvents) error {
	var errs []error
	for _, name := range slices.Sorted(maps.Keys(s)) {
		if s[name].writer == writerFound || s[name].writer == writerUnknown && events.unfinished(name) {
			errs = append(errs, beingWritten(name))
		}
	}
	return errors.Join(errs...)
}

// Changes yields the result of load each time the files differ from those last
// loaded, until ctx ends. The function must read its files through the snapshot
// that it is given. Those are the files that are watched from then on.
//
// A change is yielded only after the files have stayed the same for a whole
// interval. While a writer keeps one open, [ErrBeingWritten] is yielded once.
func Changes[T any](ctx context.Context, interval time.Duration, initial Snapshot, load func(Snapshot) (T, error)) iter.Seq2[T, error] {
	return func(yield func(T, error) bool) {
		events := newWriteEvents()
		defer events.close()
		loaded, current := initial, initial // loaded is nil while a writer is awaited
		tick := time.Tick(interval)
		for {
			events.follow(maps.Keys(current))
			select {
			case <-ctx.Done():
				return
			case <-tick:
			}
			previous := current
			current = current.reread()
			if current.sameContents(loaded) || !current.sameContents(previous) {
				continue
			}
			read := Snapshot{}
			value, err := load(read)
			unfinished := read.checkWriters(events)
			switch {
			case !read.sameContents(current) || !read.sameContents(read.reread()):
				// A file changed during the load, or the set of files did. Wait for that to settle too.
				current = read
				continue
			case unfinished == nil:
				loaded = read
			case loaded == nil:
				continue
			default:
				var none T
				loaded, value, err = nil, none, unfinished
			}
			if !yield(value, err) {
				return
			}
		}
	}
}
