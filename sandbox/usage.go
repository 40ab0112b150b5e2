//go:build linux && (amd64 || arm64)

package sandbox

import (
	"fmt"
	"math"
	"os"
	"slices"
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

func (g group) tasks() (tasks int) {
	for _, pid := range g.members() {
		tasks += len(threads(pid))
	}
	return tasks
}

// usesMoreThan reports whether the group's private memory is over limit. The quick measure counts a page once for
// each forked process that shares it, so it is confirmed with the slow, exact one.
func (g group) usesMoreThan(limit int64) bool {
	quick := func(tid int) int64 { return sumFields(tid, "status", "RssAnon", "VmSwap", "VmPTE") }
	exact := func(tid int) int64 {
		if bytes := sumFields(tid, "smaps_rollup", "Pss_Anon", "SwapPss"); bytes > 0 {
			return bytes + sumFields(tid, "status", "VmPTE")
		}
		return quick(tid) // the process cannot be inspected, so use the higher figure
	}
	return g.memory(quick) > limit && g.memory(exact) > limit
}

func (g group) memory(of func(tid int) int64) (total int64) {
	for _, pid := range g.members() {
		for _, tid := range threads(pid) { // a main thread that has exited shows no memory, though the others go on
			if bytes := of(tid); bytes > 0 {
				total += bytes
				break
			}
		}
	}
	return total
}

func threads(pid int) []int { return numbersIn(fmt.Sprintf("/proc/%d/task", pid)) }

// sumFields adds up lines such as "RssAnon: 12 kB" in a thread's /proc file.
func sumFields(tid int, file string, fields ...string) (bytes int64) {
	text, _ := os.ReadFile(fmt.Sprintf("/proc/%d/%s", tid, file))
	for line := range strings.Lines(string(text)) {
		if name, value, _ := strings.Cut(line, ":"); slices.Contains(fields, name) {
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

// unlock makes every folder under dir accessible to its owner, at any depth.
func unlock(dir string) { new(usage).walk(unix.AT_FDCWD, dir, math.MaxInt) }

// walk adds up a tree that the job may be changing. It uses descriptors, so no symlink can lead it outside, and it
// restores the owner's access to any folder that was made unreadable.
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
