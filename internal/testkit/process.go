package testkit

import (
	"fmt"
	"math/rand/v2"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"
)

// A Process is a running program.
type Process struct {
	cmd            *exec.Cmd
	stdout, stderr syncBuffer
	exited         chan struct{}
}

// StartProcess is [Launch] for a program that is not a test, which must stop the
// process itself. Output is captured unless cmd already sends it somewhere.
func StartProcess(cmd *exec.Cmd) (*Process, error) {
	p := &Process{cmd: cmd, exited: make(chan struct{})}
	if cmd.Stdout == nil {
		cmd.Stdout = &p.stdout
	}
	if cmd.Stderr == nil {
		cmd.Stderr = &p.stderr
	}
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	go func() {
		_ = cmd.Wait() // Process.Wait reports the exit code.
		close(p.exited)
	}()
	return p, nil
}

// Launch starts any program. It is stopped when the test ends, and fails the
// test if it reported a data race.
func Launch(t testing.TB, cmd *exec.Cmd) *Process {
	t.Helper()
	p, err := StartProcess(cmd)
	check(t, err)
	name := filepath.Base(cmd.Path)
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
func (p *Process) Await(t testing.TB, what string, condition func() bool) {
	t.Helper()
	Eventually(t, what, func() bool {
		if p.Ended() {
			t.Fatalf("%v before %s", p.cmd.ProcessState, what)
		}
		return condition()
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

// Stdout returns the standard output so far.
func (p *Process) Stdout() string { return p.stdout.String() }

// Log returns the standard error so far.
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

// Kill ends the process at once, and waits until it has exited.
func (p *Process) Kill() {
	p.Signal(syscall.SIGKILL)
	<-p.exited
}

// Wait returns the exit code, which is -1 after a fatal signal.
func (p *Process) Wait(t testing.TB) int {
	t.Helper()
	select {
	case <-p.exited:
	case <-time.After(Timeout):
		t.Errorf("%s did not stop", p.cmd.Path)
		p.Kill()
	}
	return p.cmd.ProcessState.ExitCode()
}

// FreeAddress returns an unused host:port on loopback, for a program that cannot
// pick its own. The port is below the range that the kernel hands out, so no
// outgoing connection takes it before the program starts.
func FreeAddress() string {
	var err error
	for range 1000 {
		var l net.Listener
		l, err = net.Listen("tcp", fmt.Sprint("127.0.0.1:", 12000+rand.IntN(20000)))
		if err == nil {
			l.Close()
			return l.Addr().String()
		}
	}
	panic(err)
}

// Listening reports whether a TCP address accepts connections.
func Listening(address string) bool {
	conn, err := net.Dial("tcp", address)
	if err != nil {
		return false
	}
	conn.Close()
	return true
}

// A syncBuffer can be read while a process writes to it.
type syncBuffer struct {
	mu   sync.Mutex
	text strings.Builder
}

func (s *syncBuffer) Write(b []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.text.Write(b)
}

func (s *syncBuffer) String() string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.text.String()
}
