package rig

import (
	"os"
	"os/exec"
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

// A Process is a running mcpgate command.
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

// Start runs a [Command] and waits until it is ready. It is stopped when the
// test ends, and fails the test if it reported a data race.
func Start(t testing.TB, args ...string) *Process {
	t.Helper()
	p := &Process{cmd: Command(t, args...), exited: make(chan struct{})}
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
			t.Errorf("mcpgate reported a race:%s", report)
		} else if t.Failed() {
			t.Logf("the end of mcpgate's log:\n%s", log[max(0, len(log)-4096):])
		}
	})
	Eventually(t, "mcpgate is ready", func() bool {
		select {
		case <-p.exited:
			t.Fatalf("mcpgate ended before it was ready: %v", p.cmd.ProcessState)
		default:
		}
		return strings.Contains(p.Stdout(), "Ready.")
	})
	return p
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
		t.Error("mcpgate did not stop")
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
