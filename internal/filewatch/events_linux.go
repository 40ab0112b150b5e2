package filewatch

import (
	"encoding/binary"
	"iter"
	"path/filepath"

	"golang.org/x/sys/unix"
)

// writeEvents learns from inotify which files were written to and not yet closed.
// That needs only the right to read, so it sees the writers of other users, but only
// those that write after [writeEvents.follow]. If inotify fails, it sees none.
type writeEvents struct {
	fd   int
	open map[watched]bool
	// renamedOpen says whether the file that was last renamed was open.
	renamedOpen bool
}

// A watched is a file as inotify names it: by its own watch, or by its folder's watch and its name.
type watched struct {
	watch int
	name  string
}

const eventMask = unix.IN_MODIFY | unix.IN_CLOSE_WRITE | unix.IN_MOVE | unix.IN_DELETE | unix.IN_EXCL_UNLINK

func newWriteEvents() *writeEvents {
	fd, _ := unix.InotifyInit1(unix.IN_NONBLOCK | unix.IN_CLOEXEC) // -1 makes every later call fail
	return &writeEvents{fd: fd, open: map[watched]bool{}}
}

func (w *writeEvents) close() { _ = unix.Close(w.fd) }

// follow watches the files. Call it often, so that the kernel's queue does not overflow.
func (w *writeEvents) follow(names iter.Seq[string]) {
	for name := range names {
		w.watch(name)
	}
	w.readEvents()
}

// unfinished reports whether the file has been written to since it was last closed by a writer.
func (w *writeEvents) unfinished(name string) bool {
	itself, inFolder := w.watch(name)
	w.readEvents()
	return w.open[itself] || w.open[inFolder]
}

// watch needs two watches. Only the folder's sees a file that is created anew, and
// only the file's own sees one that is mounted into a container by itself.
func (w *writeEvents) watch(name string) (itself, inFolder watched) {
	path, err := realPath(name)
	if err != nil {
		path = name // It may be created later.
	}
	file, _ := unix.InotifyAddWatch(w.fd, path, eventMask) // -1 matches no event
	folder, _ := unix.InotifyAddWatch(w.fd, filepath.Dir(path), eventMask)
	return watched{file, ""}, watched{folder, filepath.Base(path)}
}

func (w *writeEvents) readEvents() {
	buffer := make([]byte, 16<<10)
	for {
		n, err := unix.Read(w.fd, buffer)
		if err != nil {
			return
		}
		for rest := buffer[:n]; len(rest) > 0; {
			var event unix.InotifyEvent
			_, _ = binary.Decode(rest, binary.NativeEndian, &event) // A read returns whole events.
			end := unix.SizeofInotifyEvent + event.Len
			w.record(watched{int(event.Wd), unix.ByteSliceToString(rest[unix.SizeofInotifyEvent:end])}, event.Mask)
			rest = rest[end:]
		}
	}
}

func (w *writeEvents) record(file watched, mask uint32) {
	switch {
	case mask&unix.IN_Q_OVERFLOW != 0:
		clear(w.open) // A missed close would hold a file back for ever.
	case mask&unix.IN_MODIFY != 0, mask&unix.IN_MOVED_TO != 0 && w.renamedOpen:
		w.open[file], w.renamedOpen = true, false
	default:
		w.renamedOpen = mask&unix.IN_MOVED_FROM != 0 && w.open[file]
		delete(w.open, file)
	}
}
