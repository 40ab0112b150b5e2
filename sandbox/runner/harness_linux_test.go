package runner_test

import (
	"bytes"
	"context"
	"encoding/gob"
	"fmt"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"mcpgate/sandbox"
	"mcpgate/sandbox/runner"
)

// Every script in these tests aims only at files, listeners and processes that its test made, and is bounded,
// so it is harmless even if the sandbox fails.

const (
	servingName = "test-runner"
	plainUID    = 60950
	secret      = "the-signers-secret"
)

func TestMain(m *testing.M) {
	sandbox.Init()
	if os.Args[0] == servingName {
		fmt.Fprintln(os.Stderr, serve())
		os.Exit(1)
	}
	m.Run()
}

func serve() error {
	var o struct {
		Dir    string
		Limits sandbox.Limits
	}
	if err := gob.NewDecoder(os.Stdin).Decode(&o); err != nil {
		return err
	}
	// The listener stays open and inheritable, as a descriptor from a careless parent would.
	listener, err := net.FileListener(os.NewFile(3, "listener"))
	if err != nil {
		return err
	}
	return http.Serve(listener, runner.NewHandler(runner.Options{Dir: o.Dir, Limits: o.Limits}))
}

// rig is a runner in a process of its own, and a folder of its user's that stands for the signer's.
type rig struct {
	*runner.Client
	t             testing.TB
	uid           int
	process       *os.Process
	jobs, outside string
	info          runner.Info
}

// eachUser runs a test against a runner of the test's own user and, under root, against a plain user's too.
func eachUser(t *testing.T, limits sandbox.Limits, test func(*testing.T, *rig)) {
	t.Run("own user", func(t *testing.T) { test(t, start(t, os.Geteuid(), limits)) })
	if os.Geteuid() == 0 {
		t.Run("plain user", func(t *testing.T) { test(t, start(t, plainUID, limits)) })
	}
}

func start(t testing.TB, uid int, limits sandbox.Limits, env ...string) *rig {
	dir, err := os.MkdirTemp("", "rig") // not t.TempDir, which other users cannot enter
	must(t, err)
	t.Cleanup(func() { os.RemoveAll(dir) })
	r := &rig{Client: runner.NewClient(dir + "/socket"), t: t, uid: uid, jobs: dir + "/jobs", outside: dir + "/outside"}
	must(t, os.Chmod(dir, 0o755))
	for _, name := range []string{r.jobs, r.outside} {
		must(t, os.Mkdir(name, 0o711))
		must(t, os.Chown(name, uid, -1))
	}
	must(t, os.Chmod(r.outside, 0o777))
	listener, err := net.ListenUnix("unix", &net.UnixAddr{Name: dir + "/socket"})
	must(t, err)
	listener.SetUnlinkOnClose(false)
	defer listener.Close()
	socket, err := listener.File()
	must(t, err)
	defer socket.Close()

	var options bytes.Buffer
	must(t, gob.NewEncoder(&options).Encode(struct {
		Dir    string
		Limits sandbox.Limits
	}{r.jobs, limits}))
	cmd := &exec.Cmd{
		Path: "/proc/self/exe", Args: []string{servingName}, Dir: "/", Stdin: &options, Stderr: os.Stderr,
		Env: slices.Concat(os.Environ(), []string{"SECRET=" + secret}, env), ExtraFiles: []*os.File{socket},
	}
	if uid != os.Geteuid() {
		cmd.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: uint32(uid), Gid: uint32(uid)}}
	}
	must(t, cmd.Start())
	r.process = cmd.Process
	t.Cleanup(func() {
		_ = cmd.Process.Kill()
		_ = cmd.Wait()
	})

	r.info, err = r.Info(context.Background())
	must(t, err)
	switch {
	case strings.Contains(r.info.Unavailable, "this kernel"):
		t.Skip(r.info.Unavailable)
	case r.info.Unavailable != "":
		t.Fatal(r.info.Unavailable)
	case r.info.Node == "" || r.info.Python == "":
		t.Skipf("needs a node and a python3 that uid %d can run", uid)
	}
	return r
}

// file makes a file outside the sandbox that only the sandbox keeps from a job.
func (r *rig) file(name, content string) string {
	name = filepath.Join(r.outside, name)
	must(r.t, os.MkdirAll(filepath.Dir(name), 0o755))
	must(r.t, os.WriteFile(name, []byte(content), 0o666))
	must(r.t, os.Chmod(name, 0o666))
	must(r.t, os.Chown(name, r.uid, -1))
	return name
}

func (r *rig) run(steps ...sandbox.Step) []sandbox.StepResult {
	r.t.Helper()
	report, err := r.Run(context.Background(), runner.Job{Steps: steps})
	must(r.t, err)
	return report.Steps
}

// ok runs a step that must succeed.
func (r *rig) ok(t *testing.T, step sandbox.Step) sandbox.StepResult {
	t.Helper()
	result := r.run(step)[0]
	if result.ExitCode != 0 || result.Stopped != "" {
		t.Fatalf("the step failed: %+v", result)
	}
	return result
}

func sh(script string, args ...string) sandbox.Step {
	return sandbox.Step{Argv: append([]string{"sh", "-c", script, "sh"}, args...)}
}

func node(script string, args ...string) sandbox.Step {
	return sandbox.Step{Argv: append([]string{"node", "-e", script}, args...)}
}

const prelude = `
import ctypes, os, socket, sys, time
libc = ctypes.CDLL(None, use_errno=True)
home, args = os.environ["HOME"], sys.argv[1:]
def refused(f, *a):
    try: f(*a)
    except OSError: return
    sys.exit(f"allowed: {f.__name__}{a}")
`

func python(script string, args ...string) sandbox.Step {
	return sandbox.Step{Argv: append([]string{"python3", "-c", prelude + script}, args...)}
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func eventually(t *testing.T, what string, done func() bool) {
	t.Helper()
	for deadline := time.Now().Add(15 * time.Second); !done(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("never happened:", what)
		}
	}
}

func exists(name string) bool {
	_, err := os.Stat(name)
	return err == nil
}
