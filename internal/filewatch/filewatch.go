// Package filewatch polls a set of files for changes.
//
// It compares contents instead of using file system events, so it works the same
// for files that are rewritten, renamed or relinked, on network disks and in
// Kubernetes volumes.
package filewatch

import (
	"context"
	"crypto/sha256"
	"fmt"
	"iter"
	"maps"
	"os"
	"slices"
	"time"
)

// A Snapshot records which files were read, and a digest of each one's contents.
type Snapshot map[string][sha256.Size]byte

// ReadFile is [os.ReadFile], and records the file in s. A file that cannot be
// read is recorded as empty, so that its return counts as a change.
func (s Snapshot) ReadFile(name string) ([]byte, error) {
	data, err := os.ReadFile(name)
	s[name] = sha256.Sum256(data)
	return data, err
}

// Version returns a short digest of the contents. It does not depend on the files' names.
func (s Snapshot) Version() string {
	digests := slices.SortedFunc(maps.Values(s), func(a, b [sha256.Size]byte) int { return slices.Compare(a[:], b[:]) })
	return fmt.Sprintf("%.6x", sha256.Sum256(fmt.Append(nil, digests)))
}

func (s Snapshot) reread() Snapshot {
	current := Snapshot{}
	for name := range s {
		_, _ = current.ReadFile(name) // The loader reports a file that it cannot read.
	}
	return current
}

// Changes yields the result of load each time the files differ from those last
// loaded, until ctx ends. The function must read its files through the snapshot
// that it is given. Those are the files that are watched from then on.
//
// A change is yielded only after the files have stayed the same for a whole
// interval, because a half-written file can be valid and still lack a part.
func Changes[T any](ctx context.Context, interval time.Duration, initial Snapshot, load func(Snapshot) (T, error)) iter.Seq2[T, error] {
	return func(yield func(T, error) bool) {
		loaded, current := initial, initial
		tick := time.Tick(interval)
		for {
			select {
			case <-ctx.Done():
				return
			case <-tick:
			}
			previous := current
			current = current.reread()
			if maps.Equal(current, loaded) || !maps.Equal(current, previous) {
				continue
			}
			read := Snapshot{}
			value, err := load(read)
			if !maps.Equal(read, current) {
				// A file changed during the load, or the set of files did. Wait for that to settle too.
				current = read
				continue
			}
			loaded = read
			if !yield(value, err) {
				return
			}
		}
	}
}
