//go:build !linux

package filewatch

import (
	"context"
	"iter"
	"os"
	"os/exec"
	"regexp"
	"time"
)

// excludeWriters cannot, since only Linux has leases.
func excludeWriters(*os.File) (_ writerState, release func()) { return writerUnknown, func() {} }

// writeAccess is lsof's field for a file that is open to write, or to read and write.
var writeAccess = regexp.MustCompile(`(?m)^a[wu]$`)

// hasVisibleWriter asks lsof, which comes with macOS and sees the processes that this user may inspect.
func hasVisibleWriter(name string) bool {
	ctx, cancel := context.WithTimeout(context.Background(), 5*time.Second)
	defer cancel()
	fields, _ := exec.CommandContext(ctx, "/usr/sbin/lsof", "-w", "-F", "a", "--", name).Output() // It fails if nobody has the file open.
	return writeAccess.Match(fields)
}

// writeEvents sees nothing, since macOS reports no close to an unprivileged watcher.
type writeEvents struct{}

func newWriteEvents() *writeEvents           { return nil }
func (*writeEvents) close()                  {}
func (*writeEvents) follow(iter.Seq[string]) {}
func (*writeEvents) unfinished(string) bool  { return false }
