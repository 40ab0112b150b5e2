package rig

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"
)

// patience bounds every wait. It is long because it is only ever spent on a failure.
const patience = time.Minute

// A Process is a running program.
type Process struct {
	cmd            *exec.Cmd
	stdout, stderr transcript
	exited         chan struct{}
}

// Command prepares mcpgate with args, blind to the developer's own settings.
// Leading NAME=value arguments go to its environment, as in a shell.
func Command(t testing.TB, args ...string) *exec.Cmd {
	t.Helper()
	env := slices.DeleteFunc(os.Environ(), func(v string) bool {
		return strings.HasPrefix(v, "KENWEA_") || strings.HasPrefix(v, "MCPGATE_")
	})
	variables, args := splitVariables(args)
	cmd := exec.Command(Binary(t), args...)
	cmd.Env = slices.Concat(env, []string{"MCPGATE_ENVOY=" + Envoy(t), "TMPDIR=" + binaryDir, "XDG_STATE_HOME=" + t.TempDir(), "GORACE=atexit_sleep_ms=0"}, variables)
	return cmd
}

var variable = regexp.MustCompile(`^\w+=`)

func splitVariables(args []string) (variables, rest []string) {
	n := 0
	for n < len(args) && variable.MatchString(args[n]) {
		n++
	}
	return args[:n], args[n:]
}

// Start runs a [Command] and waits until it is ready.
func Start(t testing.TB, args ...string) *Process {
	t.Helper()
	p := Launch(t, Command(t, args...))
	p.Await(t, "mcpgate is ready", func() bool { return strings.Contains(p.Stdout(), "Ready.") })
	return p
}

// Launch starts any program. It is stopped when the test ends, and fails the
// test if it reported a data race.
func Launch(t testing.TB, cmd *exec.Cmd) *Process {
	t.Helper()
	p := &Process{cmd: cmd, exited: make(chan struct{})}
	name := filepath.Base(cmd.Path)
	p.cmd.Stdout, p.cmd.Stderr = &p.stdout, &p.stderr
	if err := p.cmd.Start(); err != nil {
		t.Fatal(err)
	}
	go func() {
		_ = p.cmd.Wait() // Wait reports the exit code.
		close(p.exited)
	}()
	t.Cleanup(func() {
		// Two different signals, since two of a kind may arrive as one.
		p.Signal(syscall.SIGTERM)
		p.Signal(syscall.SIGINT)
		p.Wait(t)
		log := p.Log()
		if _, report, raced := strings.Cut(log, "DATA RACE"); raced {
			t.Errorf("%s reported a race:%s", name, report)
		} else if t.Failed() {
			t.Logf("the end of %s's log:\n%s", name, log[max(0, len(log)-4096):])
		}
	})
	return p
}

// Await is [Eventually], but gives up as soon as the process ends.
func (p *Process) Await(t testing.TB, what string, holds func() bool) {
	t.Helper()
	Eventually(t, what, func() bool {
		if p.Ended() {
			t.Fatalf("%v before %s", p.cmd.ProcessState, what)
		}
		return holds()
	})
}

// Ended reports whether the process has exited.
func (p *Process) Ended() bool {
	select {
	case <-p.exited:
		return true
	default:
		return false
	}
}

// PID returns the process id.
func (p *Process) PID() int { return p.cmd.Process.Pid }

// Stdout returns what has been printed so far.
func (p *Process) Stdout() string { return p.stdout.String() }

// Log returns what has been logged so far.
func (p *Process) Log() string { return p.stderr.String() }

// Printed returns the word that follows "label:" on standard output, or "".
func (p *Process) Printed(label string) string {
	_, after, _ := strings.Cut(p.Stdout(), label+":")
	for word := range strings.FieldsSeq(after) {
		return word
	}
	return ""
}

// Signal sends sig, unless the process has ended.
func (p *Process) Signal(sig os.Signal) { _ = p.cmd.Process.Signal(sig) }

// Wait returns the exit code, which is -1 after a fatal signal.
func (p *Process) Wait(t testing.TB) int {
	t.Helper()
	select {
	case <-p.exited:
	case <-time.After(patience):
		t.Errorf("%s did not stop", p.cmd.Path)
		p.Signal(syscall.SIGKILL)
		<-p.exited
	}
	return p.cmd.ProcessState.ExitCode()
}

// Eventually waits until holds returns true.
func Eventually(t testing.TB, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(patience); !holds(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting until %s", what)
		}
	}
}

type transcript struct {
	mu   sync.Mutex
	text strings.Builder
}

func (t *transcript) Write(b []byte) (int, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.text.Write(b)
}

func (t *transcript) String() string {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.text.String()
}
