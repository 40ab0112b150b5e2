package runner

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"os/exec"
	"strings"
	"sync"
	"syscall"
	"time"

	"mcpgate/internal/program"
)

// A Process is a runner in a child process.
type Process struct {
	stdin io.Closer
	wait  func() error
}

// StartProcess runs the current binary with args, and returns once the child
// prints a line to say that it is listening. The command that args select must
// call [Serve] with the context from [UntilStdinCloses], so that the child ends
// when this process does. Of the environment, the child gets only PATH,
// and env. What it prints on standard error goes to log.
func StartProcess(log *slog.Logger, env []string, args ...string) (*Process, error) {
	self, err := program.Path()
	if err != nil {
		return nil, err
	}
	cmd := exec.Command(self, args...)
	cmd.Env = append([]string{"PATH=" + os.Getenv("PATH")}, env...)
	cmd.Stderr, cmd.WaitDelay = logWriter{log}, time.Second
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true} // so that Ctrl-C reaches only the parent
	stdin, stdinErr := cmd.StdinPipe()
	stdout, stdoutErr := cmd.StdoutPipe()
	if err := errors.Join(stdinErr, stdoutErr, cmd.Start()); err != nil {
		return nil, fmt.Errorf("starting the sandbox's runner: %w", err)
	}
	p := &Process{stdin: stdin, wait: sync.OnceValue(cmd.Wait)}
	if !bufio.NewScanner(stdout).Scan() {
		return nil, p.Wait()
	}
	return p, nil
}

// A logWriter logs each line that is written to it.
type logWriter struct{ log *slog.Logger }

func (w logWriter) Write(text []byte) (int, error) {
	for line := range strings.Lines(string(text)) {
		w.log.Warn("runner", "output", strings.TrimSpace(line))
	}
	return len(text), nil
}

// Wait blocks until the child exits. The error is never nil, because a runner
// is expected to last as long as its parent.
func (p *Process) Wait() error {
	return errors.Join(errors.New("the sandbox's runner stopped"), p.wait())
}

// Stop ends the child, and waits until it has cleaned up after its jobs.
func (p *Process) Stop() {
	_ = p.stdin.Close()
	_ = p.wait()
}

// UntilStdinCloses returns a context that ends when the parent calls
// [Process.Stop] or dies. It closes any other file that the parent left open.
func UntilStdinCloses() context.Context {
	program.CloseInherited(3)
	ctx, cancel := context.WithCancel(context.Background())
	go func() {
		_, _ = io.Copy(io.Discard, os.Stdin)
		cancel()
	}()
	return ctx
}
