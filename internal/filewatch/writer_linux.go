package filewatch

import (
	"errors"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"
)

// excludeWriters takes a read lease. The kernel refuses one while any process has the
// file open for writing, and makes a new writer wait until release is called. Only
// the file's owner, or a process with CAP_LEASE, may ask.
func excludeWriters(file *os.File) (_ writerState, release func()) {
	_, err := unix.FcntlInt(file.Fd(), unix.F_SETLEASE, unix.F_RDLCK)
	switch {
	case err == nil:
		// Closing the file is not enough, since a child that is being started shares it.
		return noWriter, func() { _, _ = unix.FcntlInt(file.Fd(), unix.F_SETLEASE, unix.F_UNLCK) }
	case errors.Is(err, unix.EAGAIN) && !onNetworkDisk(file):
		return writerFound, func() {}
	}
	return writerUnknown, func() {}
}

// onNetworkDisk reports whether the file is on NFS or SMB, which also refuse a
// lease when the server has not delegated the file.
func onNetworkDisk(file *os.File) bool {
	var fs unix.Statfs_t
	_ = unix.Fstatfs(int(file.Fd()), &fs) // A failure leaves no type.
	return fs.Type == unix.NFS_SUPER_MAGIC || fs.Type == unix.CIFS_SUPER_MAGIC || fs.Type == unix.SMB2_SUPER_MAGIC
}

// hasVisibleWriter searches the open files of the processes that this user may inspect.
func hasVisibleWriter(name string) bool {
	path, err := realPath(name)
	if err != nil {
		return false
	}
	descriptors, _ := filepath.Glob("/proc/[0-9]*/fd/*") // fails only on a bad pattern
	for _, descriptor := range descriptors {
		if target, _ := os.Readlink(descriptor); target != path {
			continue
		}
		// The link's mode says how the file was opened. In another container, the same path is another file.
		if link, err := os.Lstat(descriptor); err == nil && link.Mode()&0o200 != 0 && sameFile(descriptor, path) {
			return true
		}
	}
	return false
}

func sameFile(a, b string) bool {
	first, firstErr := os.Stat(a)
	second, secondErr := os.Stat(b)
	return firstErr == nil && secondErr == nil && os.SameFile(first, second)
}

func realPath(name string) (string, error) {
	absolute, err := filepath.Abs(name)
	if err != nil {
		return "", err
	}
	return filepath.EvalSymlinks(absolute)
}
