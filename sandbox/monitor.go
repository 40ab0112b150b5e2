//go:build linux && (amd64 || arm64)

package sandbox

import (
	"cmp"
	"context"
	"encoding/gob"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"os/signal"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// The names (argv[0]) under which the binary is executed again.
const (
	monitorName  = "mcpgate-monitor"
	launcherName = "mcpgate-launcher"
)

// Init must be called first in main and TestMain. In a monitor or a launcher, it never returns.
func Init() {
	var err error
	switch os.Args[0] {
	case monitorName:
		err = runMonitor(scratch(os.Args[1]))
	case launcherName:
		err = runLauncher()
	default:
		return
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(126)
	}
	os.Exit(0)
}

// reexec returns a command that runs this binary with no environment, and in a new session so that a terminal's
// signals do not reach it.
func reexec(name string) *exec.Cmd {
	return &exec.Cmd{Path: "/proc/self/exe", Args: []string{name}, Env: []string{}, Dir: "/", SysProcAttr: &syscall.SysProcAttr{Setsid: true}}
}

// A monitorRequest is the only message from a [Sandbox] to its monitor.
type monitorRequest struct {
	Steps    []Step
	Deadline time.Time
	Limits   Limits
	Readable []string
}

// A monitorEvent is a message from the monitor: a step's process group when it starts, then its result.
type monitorEvent struct {
	Group  int
	Result *StepResult
}

// A monitor runs one job. It runs as the job's user, so it can read the job's memory and has no privileges that the
// job could borrow. It is outside the job's Landlock domain, so the job cannot signal or trace it.
type monitor struct {
	monitorRequest
	scratch    scratch
	events     *gob.Encoder
	home       *homeWatcher
	diskLimit  usage
	outputLeft int
	next       *launcher // started ahead of its step, since a Go program takes a while to start
}

func runMonitor(s scratch) (err error) {
	defer s.remove() //nolint:errcheck // this is for when the parent has died; otherwise Sandbox.Close retries and reports
	// These signals stay caught until exit. Otherwise writing to a dead parent would kill the monitor before it cleans up.
	ctx, _ := signal.NotifyContext(context.Background(), unix.SIGTERM, unix.SIGINT, unix.SIGHUP, unix.SIGPIPE)
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	if err := unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0); err != nil {
		return fmt.Errorf("adopt orphans: %w", err)
	}
	m := &monitor{scratch: s, events: gob.NewEncoder(os.Stdout)}
	m.next, err = startLauncher()
	if err != nil {
		return err
	}
	defer func() { m.next.close() }()
	if err := gob.NewDecoder(os.Stdin).Decode(&m.monitorRequest); err != nil {
		return fmt.Errorf("read the request: %w", err)
	}
	go func() {
		_, _ = io.Copy(io.Discard, os.Stdin)
		stop()
	}()
	return m.runSteps(ctx)
}

func (m *monitor) runSteps(ctx context.Context) (err error) {
	m.home, err = newHomeWatcher(m.scratch)
	if err != nil {
		return err
	}
	inputs := measure(string(m.scratch))
	m.diskLimit = usage{inputs.bytes + m.Limits.DiskBytes, inputs.files + m.Limits.Files}
	m.outputLeft = m.Limits.OutputBytes
	for i, step := range m.Steps {
		if m.stepTime() <= 0 {
			return m.skip(m.Steps[i:])
		}
		current := m.next
		if i < len(m.Steps)-1 {
			m.next, err = startLauncher()
			if err != nil {
				current.close()
				return err
			}
		}
		result, err := m.run(ctx, step, current)
		if err := cmp.Or(err, ctx.Err()); err != nil {
			return err
		}
		if err := m.events.Encode(monitorEvent{Result: &result}); err != nil {
			return err
		}
	}
	return nil
}

// stepTime is how long a step that starts now may take.
func (m *monitor) stepTime() time.Duration {
	if m.Deadline.IsZero() {
		return m.Limits.StepTime
	}
	return min(m.Limits.StepTime, time.Until(m.Deadline))
}

// skip reports steps for which no time is left.
func (m *monitor) skip(steps []Step) error {
	for _, step := range steps {
		if err := m.events.Encode(monitorEvent{Result: &StepResult{Name: step.Name, Stopped: StoppedTime}}); err != nil {
			return err
		}
	}
	return nil
}

// grace is how long processes may outlive a step's program. It gives a child process time to notice that its
// parent has exited, and gives the supervisor time to observe a detached one.
const grace = 500 * time.Millisecond

// run runs one step to its end. When it returns, none of the step's processes is left.
func (m *monitor) run(ctx context.Context, step Step, l *launcher) (StepResult, error) {
	defer l.close()
	if len(step.Argv) == 0 {
		return StepResult{}, errors.New("a step has no program")
	}
	if err := errors.Join(m.home.start(), m.events.Encode(monitorEvent{Group: int(l.group)})); err != nil {
		return StepResult{}, err
	}
	listener, err := l.launch(launchSpec{
		Dir: m.scratch.path(cmp.Or(step.Dir, "work")), Argv: step.Argv, Env: m.scratch.environment(step.Env),
		Readable: append([]string{m.scratch.path("bin"), m.scratch.path("etc")}, m.Readable...),
		Writable: m.scratch.writable(), Limits: m.Limits,
	})
	if err != nil {
		return StepResult{}, err
	}
	defer unix.Close(listener)

	sup := &supervisor{listener: listener, scratch: m.scratch, readable: m.Readable}
	supervised := make(chan error, 1)
	go func() { supervised <- sup.serve() }()
	output := make(chan string, 1)
	go func() { output <- m.readOutput(l.output) }()

	result := StepResult{Name: step.Name}
	result.Stopped, result.LeftBehind = m.await(ctx, l, sup)
	l.kill()
	result.ExitCode, result.Output = l.exitCode, <-output
	if err := <-supervised; err != nil {
		return StepResult{}, err
	}
	result.Observed = sup.seen.observed(m.home.collect())
	if result.Stopped == "" && measure(string(m.scratch)).exceeds(m.diskLimit) {
		result.Stopped = StoppedDisk
	}
	return result, nil
}

// await returns when the step has finished, or must be killed.
func (m *monitor) await(ctx context.Context, l *launcher, sup *supervisor) (stopped string, leftBehind bool) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	// Disk has its own goroutine, so that walking a large folder does not delay the memory check.
	exceeded := make(chan string, 2)
	go pollLimit(ctx, 20*time.Millisecond, exceeded, func() string {
		switch {
		case l.group.tasks() > m.Limits.Processes:
			return StoppedProcesses
		case l.group.usesMoreThan(m.Limits.MemoryBytes - sup.sharedBytes.Load()):
			return StoppedMemory
		}
		return ""
	})
	go pollLimit(ctx, 100*time.Millisecond, exceeded, func() string {
		used := measure(string(m.scratch))
		used.bytes += l.group.unlinkedBytes()
		if used.exceeds(m.diskLimit) {
			return StoppedDisk
		}
		return ""
	})

	exited, deadline := l.exited, time.After(m.stepTime())
	var graceOver <-chan time.Time
	for {
		select {
		case <-exited:
			exited, deadline, graceOver = nil, nil, time.After(grace)
		case <-graceOver:
			return "", true
		case <-deadline:
			return StoppedTime, false
		case limit := <-exceeded:
			return limit, exited == nil
		case <-l.gone:
			return "", false
		case <-ctx.Done():
			return "", false
		}
	}
}

// pollLimit calls check until it names a limit that was exceeded.
func pollLimit(ctx context.Context, interval time.Duration, exceeded chan<- string, check func() string) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-time.After(interval):
		}
		if limit := check(); limit != "" {
			exceeded <- limit
			return
		}
	}
}

// readOutput keeps output up to what is left of the job's limit, and discards the rest so that the step never blocks.
func (m *monitor) readOutput(pipe *os.File) string {
	kept, _ := io.ReadAll(io.LimitReader(pipe, int64(m.outputLeft)))
	m.outputLeft -= len(kept)
	_, _ = io.Copy(io.Discard, pipe)
	short := strings.NewReplacer(m.scratch.path("home"), "~", string(m.scratch), ".")
	return short.Replace(strings.ToValidUTF8(string(kept), "?"))
}
