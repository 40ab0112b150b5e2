//go:build linux && (amd64 || arm64)

package sandbox

import (
	"bytes"
	"fmt"
	"math"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"
)

// group is the process group of a step or a worker, which none of its processes can leave.
type group struct {
	id     int          // also the id of its first process; the kernel does not reuse it while the group has a member
	forked atomic.Bool  // it may have other processes
	reaped atomic.Int64 // nanoseconds of CPU time, used by the processes that the monitor has collected
	used   atomic.Int64 // bytes of memory, as last measured
}

func (g *group) has(pid int) bool {
	pgid, err := unix.Getpgid(pid)
	return err == nil && pgid == g.id
}

func (g *group) members() []int {
	candidates := []int{g.id}
	if g.forked.Load() {
		candidates = numbersIn("/proc")
	}
	return slices.DeleteFunc(candidates, func(pid int) bool { return !g.has(pid) })
}

// signal reaches every process at once, so that none can escape it by forking.
func (g *group) signal(signal unix.Signal) { _ = unix.Kill(-g.id, signal) }

// stop stops every thread. The kernel leaves it to one thread of a process, the first if it can, to stop the others.
// One that waits in vfork for a stopped child never would, so each of the others is told too.
func (g *group) stop() {
	g.signal(unix.SIGSTOP)
	if !g.forked.Load() {
		return
	}
	for _, pid := range g.members() {
		for _, tid := range threads(pid) {
			if tid != pid {
				_ = unix.Tgkill(pid, tid, unix.SIGSTOP)
			}
		}
	}
}

func (g *group) tasks() (tasks int) {
	for _, pid := range g.members() {
		tasks += len(threads(pid))
	}
	return tasks
}

// hasWork reports whether a thread is running, is ready to, or is in a call that ends by itself.
func (g *group) hasWork() bool {
	for _, pid := range g.members() {
		for _, tid := range threads(pid) {
			if fields := statFields(fmt.Sprintf("/proc/%d/task/%d/stat", pid, tid)); len(fields) > 0 && bytes.ContainsAny(fields[0], "RD") {
				return true
			}
		}
	}
	return false
}

// statFields returns the fields of a stat file that follow the program's name.
func statFields(file string) [][]byte {
	stat, _ := os.ReadFile(file)
	return bytes.Fields(stat[bytes.LastIndexByte(stat, ')')+1:])
}

// cpuTime is what the group's processes have used, with those that have ended and been waited for.
func (g *group) cpuTime() time.Duration {
	total := time.Duration(g.reaped.Load())
	for _, pid := range g.members() {
		var own unix.Timespec
		_ = unix.ClockGettime(int32(^pid<<3|2), &own) // the clock that clock_getcpuclockid(3) gives
		total += time.Duration(own.Nano())
		if g.forked.Load() {
			total += childrenTime(pid)
		}
	}
	return total
}

// childrenTime reads cutime and cstime, which /proc gives in hundredths of a second.
func childrenTime(pid int) (total time.Duration) {
	if fields := statFields(fmt.Sprintf("/proc/%d/stat", pid)); len(fields) > 14 {
		for _, field := range fields[13:15] {
			ticks, _ := strconv.Atoi(string(field))
			total += time.Duration(ticks) * 10 * time.Millisecond
		}
	}
	return total
}

// usesMoreThan reports whether the group's private memory is over limit. The quick measure counts a page once for
// each forked process that shares it, so it is confirmed with the slow, exact one.
func (g *group) usesMoreThan(limit int64) bool {
	quick := func(tid int) int64 { return readSizes(tid, "status").sum("RssAnon", "VmSwap", "VmPTE") }
	exact := func(tid int) int64 {
		if bytes := readSizes(tid, "smaps_rollup").sum("Pss_Anon", "SwapPss"); bytes > 0 {
			return bytes + readSizes(tid, "status").sum("VmPTE")
		}
		return quick(tid) // the process cannot be inspected, so use the higher figure
	}
	used := g.memory(quick)
	if used > limit {
		used = g.memory(exact)
	}
	g.used.Store(used)
	return used > limit
}

func (g *group) memory(of func(tid int) int64) (total int64) {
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

// sizes are the lines such as "RssAnon: 12 kB" of a thread's /proc file.
type sizes string

func readSizes(tid int, file string) sizes {
	text, _ := os.ReadFile(fmt.Sprintf("/proc/%d/%s", tid, file))
	return sizes(text)
}

func (s sizes) sum(fields ...string) (bytes int64) {
	for line := range strings.Lines(string(s)) {
		if name, value, _ := strings.Cut(line, ":"); slices.Contains(fields, name) {
			kb, _ := strconv.ParseInt(strings.Trim(value, " \t\nkB"), 10, 64)
			bytes += kb << 10
		}
	}
	return bytes
}

// unlinkedBytes is the size of the files that the group holds open and that no walk would find.
func (g *group) unlinkedBytes() (bytes int64) {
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
