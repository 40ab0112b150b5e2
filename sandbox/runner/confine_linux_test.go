package runner_test

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"mcpgate/internal/testkit"
	"mcpgate/sandbox"
	"mcpgate/sandbox/runner"
)

func TestFilesOutsideAreOutOfReach(t *testing.T) {
	eachUser(t, sandbox.Limits{}, func(t *testing.T, r *rig) {
		key := r.file("key", secret)
		var before, after unix.Stat_t
		must(t, unix.Stat(key, &before))
		r.ok(t, python(`
os.symlink(args[0], "link")
for name in args[0], "link", "/proc/self/root" + args[0], f"/proc/self/fd/{os.open(args[0], os.O_PATH)}":
    refused(open, name); refused(open, name, "a"); refused(os.stat, name); refused(os.truncate, name, 0)
    refused(os.chmod, name, 0o600); refused(os.chown, name, -1, os.getgid()); refused(os.utime, name)
    refused(os.setxattr, name, "user.x", b"x"); refused(os.open, name, os.O_RDONLY | os.O_TRUNC)
refused(os.fstat, os.open(args[0], os.O_PATH))
refused(os.link, args[0], "hard"); refused(os.rename, args[0], "moved"); refused(os.unlink, args[0])
refused(os.listdir, os.path.dirname(args[0])); refused(os.listdir, "../..")
refused(os.mkdir, args[0] + ".new")`, key))
		must(t, unix.Stat(key, &after))
		if before != after {
			t.Errorf("the file changed from %+v to %+v", before, after)
		}
	})
}

func TestOtherProcessesAreOutOfReach(t *testing.T) {
	eachUser(t, sandbox.Limits{}, func(t *testing.T, r *rig) {
		got := r.ok(t, python(`
import resource
for pid in int(args[0]), os.getppid():  # the runner and the monitor
    refused(os.kill, pid, 0); refused(resource.prlimit, pid, resource.RLIMIT_CORE, (0, 0))
    refused(os.sched_setaffinity, pid, {0}); refused(os.setpriority, os.PRIO_PROCESS, pid, 1); refused(os.pidfd_open, pid)
    for name in "environ", "cmdline", "mem", "maps", "status": refused(open, f"/proc/{pid}/{name}")
    refused(os.readlink, f"/proc/{pid}/exe"); refused(os.stat, f"/proc/{pid}")
for fd in range(3, 64): refused(os.dup, fd)
print(os.environ, open("/proc/self/status").read())`, strconv.Itoa(r.process.Pid)))
		for _, want := range []string{"CapPrm:\t0000000000000000", "CapEff:\t0000000000000000", "NoNewPrivs:\t1"} {
			if !strings.Contains(got.Output, want) {
				t.Errorf("no %q in %s", want, got.Output)
			}
		}
		if strings.Contains(got.Output, secret) || strings.Contains(got.Output, "Uid:\t0") {
			t.Errorf("the job has the runner's environment, or is root: %s", got.Output)
		}
	})
}

func TestDangerousCallsDoNotExist(t *testing.T) {
	// The arguments are invalid, so the kernel itself would do nothing, but would not say ENOSYS.
	var numbers []string
	for _, n := range []int{
		unix.SYS_IO_URING_SETUP, unix.SYS_PTRACE, unix.SYS_PROCESS_VM_READV, unix.SYS_SECCOMP, unix.SYS_LANDLOCK_RESTRICT_SELF,
		unix.SYS_SHMCTL, unix.SYS_SHMGET, unix.SYS_MSGCTL, unix.SYS_SEMGET, unix.SYS_MQ_OPEN, unix.SYS_ADD_KEY, unix.SYS_KEYCTL,
		unix.SYS_MEMFD_CREATE, unix.SYS_UNSHARE, unix.SYS_CLONE3, unix.SYS_OPENAT2, unix.SYS_BPF, unix.SYS_FCHMODAT2,
	} {
		numbers = append(numbers, strconv.Itoa(n))
	}
	eachUser(t, sandbox.Limits{}, func(t *testing.T, r *rig) {
		r.ok(t, python(`
import errno
for n in args:
    assert libc.syscall(int(n), *[ctypes.c_long(-1)] * 6) == -1 and ctypes.get_errno() == errno.ENOSYS, n
assert libc.prctl(4, 0, 0, 0, 0) == -1  # PR_SET_DUMPABLE
refused(socket.socket, socket.AF_NETLINK, socket.SOCK_RAW)`, numbers...))
	})
}

func TestLimits(t *testing.T) {
	limits := sandbox.Limits{MemoryBytes: 64 << 20, Processes: 20, DiskBytes: 8 << 20, Files: 100, OutputBytes: 1000}
	eachUser(t, limits, func(t *testing.T, r *rig) {
		for name, c := range map[string]struct{ script, want string }{
			"heap":           {`x = b"x" * (128 << 20)`, "memory"},
			"shared mapping": {`import mmap; m = mmap.mmap(-1, 128 << 20)`, "memory"},
			"children":       {`[os.fork() or time.sleep(10) or os._exit(0) for _ in range(22)]`, "processes"},
			"threads":        {`import threading; [threading.Thread(target=time.sleep, args=[10]).start() for _ in range(30)]`, "processes"},
			"bytes":          {`[open(str(i), "wb").write(bytes(1 << 20)) for i in range(16)]`, "disk"},
			"empty files":    {`[open(str(i), "w").close() for i in range(200)]`, "disk"},
			"locked folder":  {`os.mkdir("d", 0o300); [open(f"d/{i}", "w").close() for i in range(200)]`, "disk"},
			"unlinked files": {`import tempfile; fs = [tempfile.TemporaryFile() for _ in range(16)]; [f.write(bytes(1 << 20)) for f in fs]`, "disk"},
		} {
			if got := r.run(python(c.script + "; time.sleep(10)"))[0]; got.Stopped != c.want || got.ExitCode != 137 {
				t.Errorf("%s: got %+v, want it stopped for %s", name, got, c.want)
			}
		}
		r.ok(t, python(`x = b"x" * (30 << 20); os.fork(); os.fork(); time.sleep(0.2)  # shared pages count once`))
		got := r.run(sh(`head -c 600 /dev/zero`), sh(`head -c 1000000 /dev/zero >&2`))
		if len(got[0].Output) != 600 || len(got[1].Output) != 400 || got[1].ExitCode != 0 {
			t.Errorf("kept %d and %d bytes, with exit code %d", len(got[0].Output), len(got[1].Output), got[1].ExitCode)
		}
		testkit.Eventually(t, "the scratch folders are removed", func() bool {
			left, err := os.ReadDir(r.jobs)
			return err == nil && len(left) == 0
		})
	})
}

func TestTimeLimit(t *testing.T) {
	eachUser(t, sandbox.Limits{StepTime: 200 * time.Millisecond}, func(t *testing.T, r *rig) {
		if got := r.run(sh(`trap "" TERM; sleep 20`))[0]; got.Stopped != "time" {
			t.Errorf("got %+v", got)
		}
	})
}

func TestDaemonIsKilled(t *testing.T) {
	eachUser(t, sandbox.Limits{}, func(t *testing.T, r *rig) {
		got := r.ok(t, node(`const c = require("child_process").spawn("sleep", ["20"], {detached: true, stdio: "ignore"})
			c.unref(); console.log(String(c.pid))`))
		if !got.LeftBehind || exists("/proc/"+strings.TrimSpace(got.Output)) {
			t.Errorf("got %+v, and the child should be gone", got)
		}
	})
}

// startLongJob starts a job that waits, and returns its work folder, its monitor and its daemon's /proc entry.
func startLongJob(ctx context.Context, t *testing.T, r *rig) (work string, monitor int, daemon string) {
	go r.Run(ctx, runner.Job{Steps: []sandbox.Step{sh(`setsid sleep 25 & echo $PPID $! > p; mv p pids; sleep 25`)}}) //nolint:errcheck // it is cut short
	var found []string
	testkit.Eventually(t, "the job starts", func() bool {
		found, _ = filepath.Glob(r.jobs + "/*/work/pids")
		return len(found) == 1
	})
	text, err := os.ReadFile(found[0])
	must(t, err)
	_, err = fmt.Sscan(string(text), &monitor, &daemon)
	must(t, err)
	return filepath.Dir(found[0]), monitor, "/proc/" + daemon + "/cwd" // a zombie has none
}

func TestNothingSurvives(t *testing.T) {
	for name, end := range map[string]func(r *rig, disconnect func(), monitor int){
		"a client that disconnects": func(_ *rig, disconnect func(), _ int) { disconnect() },
		"a killed runner":           func(r *rig, _ func(), _ int) { must(r.t, r.process.Kill()) },
		"a killed monitor":          func(r *rig, _ func(), monitor int) { must(r.t, syscall.Kill(monitor, syscall.SIGKILL)) },
	} {
		t.Run(name, func(t *testing.T) {
			eachUser(t, sandbox.Limits{}, func(t *testing.T, r *rig) {
				ctx, disconnect := context.WithCancel(t.Context())
				defer disconnect()
				work, monitor, daemon := startLongJob(ctx, t, r)
				if !exists(daemon) {
					t.Fatal("the daemon is not running")
				}
				end(r, disconnect, monitor)
				testkit.Eventually(t, "the job ends", func() bool {
					return !exists(daemon) && !exists(work) && !exists(fmt.Sprintf("/proc/%d/cwd", monitor))
				})
			})
		})
	}
}

func TestJobsAreIsolatedFromEachOther(t *testing.T) {
	eachUser(t, sandbox.Limits{}, func(t *testing.T, r *rig) {
		work, _, daemon := startLongJob(t.Context(), t, r)
		got := r.ok(t, python(`
refused(open, args[0] + "/pids"); refused(os.chmod, args[0], 0o777); refused(os.kill, int(args[1]), 0)
print(os.getuid(), end="")`, work, filepath.Base(filepath.Dir(daemon))))
		var other unix.Stat_t
		must(t, unix.Stat(work, &other))
		if r.uid == 0 && got.Output == fmt.Sprint(other.Uid) {
			t.Error("both jobs have uid", other.Uid)
		}
	})
}

func TestNodeInAPrivateHome(t *testing.T) {
	home := t.TempDir()
	must(t, os.Chmod(home, 0o700))
	must(t, os.Mkdir(home+"/bin", 0o755))
	private := testkit.WriteFile(t, home, "private", secret)
	original := copyNode(t, home+"/bin/node")
	must(t, os.Symlink("/usr/bin/python3", home+"/bin/python3"))
	r := start(t, os.Geteuid(), sandbox.Limits{}, "PATH="+home+"/bin")
	r.ok(t, node(`const assert = require("assert")
		assert.notEqual(process.execPath, process.argv[1]); assert.throws(() => require("fs").readFileSync(process.argv[2]))`,
		original, private))
}

// copyNode copies the first node on PATH that still runs as a copy, and returns the original's path.
// Some builds, such as conda's, do not: they load libraries from a folder next to the binary.
func copyNode(t *testing.T, to string) string {
	for _, dir := range filepath.SplitList(os.Getenv("PATH")) {
		out, err := exec.Command(filepath.Join(dir, "node"), "-p", "process.execPath").Output()
		if err != nil {
			continue
		}
		original := strings.TrimSpace(string(out))
		must(t, exec.Command("cp", original, to).Run())
		if exec.Command(to, "-e", "").Run() == nil {
			return original
		}
	}
	testkit.SkipOutsideCI(t, "this test needs a node on PATH that runs when its binary is copied, as Debian's does")
	return ""
}
