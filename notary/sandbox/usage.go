//go:build linux && (amd64 || arm64)

package sandbox

import (
	"fmt"
	"math"
	"os"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// group is the process group of a step, which none of its processes can leave.
type group int

func (g group) members() []int {
	var members []int
	for _, pid := range numbersIn("/proc") {
		if pgid, err := unix.Getpgid(pid); err == nil && pgid == int(g) {
			members = append(members, pid)
		}
	}
	return members
}

// census counts the group's threads and its private memory.
func (g group) census() (tasks int, memory int64) {
	for _, pid := range g.members() {
		threads := numbersIn(fmt.Sprintf("/proc/%d/task", pid))
		tasks += len(threads)
		for _, tid := range threads { // a main thread that has exited shows no memory, though the others go on
			if bytes := privateBytes(tid); bytes > 0 {
				memory += bytes
				break
			}
		}
	}
	return tasks, memory
}

func privateBytes(tid int) (bytes int64) {
	status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", tid))
	for line := range strings.Lines(string(status)) {
		if name, value, _ := strings.Cut(line, ":"); name == "RssAnon" || name == "VmSwap" || name == "VmPTE" {
			kb, _ := strconv.ParseInt(strings.Trim(value, " \t\nkB"), 10, 64)
			bytes += kb << 10
		}
	}
	return bytes
}

// unlinkedBytes is the size of the files that the group holds open and that no walk would find.
func (g group) unlinkedBytes() (bytes int64) {
	seen := map[uint64]bool{}
	for _, pid := range g.members() {
		for _, fd := range numbersIn(fmt.Sprintf("/proc/%d/fd", pid)) {
			var st unix.Stat_t
			if unix.Stat(fmt.Sprintf("/proc/%d/fd/%d", pid, fd), &st) == nil && st.Nlink == 0 && !seen[st.Ino] {
				seen[st.Ino] = true
				bytes += st.Blocks * 512
			}
		}
	}
	return bytes
}

// tasksOfUser counts the threads of this process's user.
func tasksOfUser() (tasks int) {
	uid := uint32(os.Getuid())
	for _, pid := range numbersIn("/proc") {
		var st unix.Stat_t
		if unix.Stat(fmt.Sprintf("/proc/%d/task", pid), &st) == nil && st.Uid == uid {
			tasks += int(st.Nlink) - 2
		}
	}
	return tasks
}

func numbersIn(dir string) []int {
	f, err := os.Open(dir)
	if err != nil {
		return nil
	}
	defer f.Close()
	names, _ := f.Readdirnames(-1)
	var numbers []int
	for _, name := range names {
		if n, err := strconv.Atoi(name); err == nil {
			numbers = append(numbers, n)
		}
	}
	return numbers
}

// usage is an amount of disk.
type usage struct {
	bytes int64
	files int
}

func (u usage) exceeds(limit usage) bool { return u.bytes > limit.bytes || u.files > limit.files }

// maxDepth bounds the descriptors that a walk holds. A deeper tree counts as too many files.
const maxDepth = 512

func measure(dir string) usage {
	var u usage
	u.walk(unix.AT_FDCWD, dir, maxDepth)
	return u
}

// unlock makes every folder under dir open to its owner, at any depth.
func unlock(dir string) { new(usage).walk(unix.AT_FDCWD, dir, math.MaxInt) }

// walk adds up a tree that the job may be changing. It goes by descriptor, so no symlink can lead it outside, and it
// opens up any folder that was made unreadable.
func (u *usage) walk(parent int, name string, depth int) {
	if depth == 0 {
		u.files += math.MaxInt32
		return
	}
	fd, err := unix.Openat(parent, name, unix.O_PATH|unix.O_DIRECTORY|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0)
	if err != nil {
		return
	}
	defer unix.Close(fd)
	var st unix.Stat_t
	if unix.Fstat(fd, &st) == nil && st.Mode&0o700 != 0o700 {
		_ = unix.Chmod(fdPath(fd), st.Mode&0o777|0o700)
	}
	dir, err := os.Open(fdPath(fd))
	if err != nil {
		return
	}
	entries, _ := dir.Readdirnames(-1)
	dir.Close()
	for _, entry := range entries {
		if unix.Fstatat(fd, entry, &st, unix.AT_SYMLINK_NOFOLLOW) != nil {
			continue
		}
		u.files++
		u.bytes += st.Blocks * 512
		if st.Mode&unix.S_IFMT == unix.S_IFDIR {
			u.walk(fd, entry, depth-1)
		}
	}
}
