//go:build linux && (amd64 || arm64)

package sandbox

import (
	"cmp"
	"context"
	"encoding/gob"
	"errors"
	"fmt"
	"io"
	"net/netip"
	"os"
	"os/exec"
	"os/signal"
	"strings"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// The names (argv[0]) under which the binary is executed again.
const (
	monitorName       = "mcpgate-monitor"
	workerMonitorName = "mcpgate-worker-monitor"
	launcherName      = "mcpgate-launcher"
)

// Init must be called first in main and TestMain. In a monitor or a launcher, it never returns.
func Init() {
	var err error
	switch os.Args[0] {
	case monitorName:
		err = runMonitor(scratch(os.Args[1]), ownSession, (*monitor).runSteps)
	case workerMonitorName:
		err = runMonitor(scratch(os.Args[1]), sameSession, (*monitor).runWorker)
	case launcherName:
		err = runLauncher()
	default:
		return
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(126)
	}
	unix.Exit(0) // under the race detector, os.Exit sleeps for a second
}

// A session says where a child process goes. Either way it has a process group of its own, so that a terminal's
// signals do not reach it. A kernel with autogroups shares the CPU equally among sessions, so a lower priority
// counts only within the same one.
type session bool

const ownSession, sameSession session = true, false

// reexec returns a command that runs this binary with no environment.
func reexec(name string, in session) *exec.Cmd {
	attr := &syscall.SysProcAttr{Setsid: in == ownSession, Setpgid: in == sameSession}
	return &exec.Cmd{Path: Self, Args: []string{name}, Env: []string{}, Dir: "/", SysProcAttr: attr}
}

// A monitorRequest is the first message from a [Sandbox] to its monitor. A worker is its one step.
type monitorRequest struct {
	Steps    []Step
	Deadline time.Time
	Limits   Limits
	Readable []string
	ABI      int
	Proxy    netip.AddrPort // of a worker, if it has one
}

// A monitorEvent is a message from the monitor: a step's process group when it starts, any turns, then its result.
// For a worker, the result is an Exit, and each pause is answered too.
type monitorEvent struct {
	Group  int
	Turn   *Turn // is answered with a [Reply]
	Result *StepResult
	Exit   *Exit
	CPU    time.Duration // since the last event
	Memory int64         // what a paused worker holds
}

// A monitor runs one job. It runs as the job's user, so it can read the job's memory and has no privileges that the
// job could borrow. It is outside the job's Landlock domain, so the job cannot trace it.
type monitor struct {
	monitorRequest
	scratch    scratch
	requests   *gob.Decoder
	replies    chan Reply
	events     *gob.Encoder
	home       *homeWatcher
	inputs     usage
	outputLeft int
	next       *launcher // started ahead of its step, since a Go program takes a while to start
}

func runMonitor(s scratch, in session, run func(*monitor, context.Context) error) (err error) {
	defer s.remove() //nolint:errcheck // this is for when the parent has died; otherwise Sandbox.Close retries and reports
	// These signals stay caught until exit. Otherwise writing to a dead parent would kill the monitor before it cleans up.
	ctx, _ := signal.NotifyContext(context.Background(), unix.SIGTERM, unix.SIGINT, unix.SIGHUP, unix.SIGPIPE)
	if err := unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0); err != nil {
		return fmt.Errorf("adopt orphans: %w", err)
	}
	m := &monitor{scratch: s, requests: gob.NewDecoder(os.Stdin), events: gob.NewEncoder(os.Stdout)}
	m.next, err = startLauncher(in)
	if err != nil {
		return err
	}
	defer func() { m.next.close() }()
	if err := m.requests.Decode(&m.monitorRequest); err != nil {
		return fmt.Errorf("read the request: %w", err)
	}
	m.inputs = measure(string(m.scratch))
	return run(m, ctx)
}

func (m *monitor) runSteps(ctx context.Context) (err error) {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	m.replies = make(chan Reply, 1)
	go func() {
		defer stop()
		for {
			var reply Reply
			if m.requests.Decode(&reply) != nil {
				return
			}
			m.replies <- reply
		}
	}()
	defer func() {
		if err == nil {
			<-ctx.Done() // the scratch folder goes when the monitor does, and the parent may still copy from it
		}
	}()
	m.home, err = newHomeWatcher(m.scratch)
	if err != nil {
		return err
	}
	m.outputLeft = m.Limits.OutputBytes
	for i, step := range m.Steps {
		if m.stepTime() <= 0 {
			return m.skip(m.Steps[i:])
		}
		var opening Reply
		if step.Interactive {
			opening = m.ask(ctx, Turn{Step: i})
		}
		result := StepResult{Name: step.Name}
		if !opening.Skip {
			result, err = m.run(ctx, i, opening)
		}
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

// minErrorBytes is kept of an interactive step's errors, even if earlier steps have used up the job's output.
const minErrorBytes = 4 << 10

// run runs one step to its end. When it returns, none of the step's processes is left.
func (m *monitor) run(ctx context.Context, index int, opening Reply) (_ StepResult, err error) {
	step, l := m.Steps[index], m.next
	defer l.close()
	m.next = nil
	if index < len(m.Steps)-1 {
		if m.next, err = startLauncher(ownSession); err != nil {
			return StepResult{}, err
		}
	}
	if len(step.Argv) == 0 {
		return StepResult{}, errors.New("a step has no program")
	}
	if err := errors.Join(m.home.start(), m.events.Encode(monitorEvent{Group: l.group.id})); err != nil {
		return StepResult{}, err
	}
	sup := &supervisor{home: m.home}
	if err := m.launch(step, l, sup); err != nil {
		return StepResult{}, err
	}
	result := StepResult{Name: step.Name}
	var streams sync.WaitGroup
	if step.Interactive {
		m.outputLeft = max(m.outputLeft, minErrorBytes)
		streams.Go(func() { m.converse(ctx, index, opening, l, sup) })
	}
	streams.Go(func() { result.Output = m.readOutput(l.output) })

	result.Stopped, result.LeftBehind = m.await(ctx, l, sup)
	l.kill()
	streams.Wait()
	result.ExitCode = l.exitCode
	if err := <-sup.done; err != nil {
		return StepResult{}, err
	}
	result.Observed = sup.seen.observed(m.home.collect())
	result.Stopped = cmp.Or(result.Stopped, m.checkEnded(sup, m.Limits))
	return result, nil
}

// launch starts a step's program, and sup to serve it.
func (m *monitor) launch(step Step, l *launcher, sup *supervisor) (err error) {
	readable := append([]string{m.scratch.path("bin"), m.scratch.path("etc")}, m.Readable...)
	if step.Argv[0] == Self {
		readable = append(readable, Self)
	}
	sup.listener, err = l.launch(launchSpec{
		Dir: m.scratch.path(cmp.Or(step.Dir, "work")), Argv: step.Argv, Env: m.scratch.environment(step.Env),
		Readable: readable, Writable: m.scratch.writable(), Limits: m.Limits, ABI: m.ABI, Worker: sup.worker, Interactive: step.Interactive,
	})
	if err != nil {
		return err
	}
	sup.scratch, sup.readable, sup.group, sup.done = m.scratch, m.Readable, l.group, make(chan error, 1)
	sup.maxTasks.Store(int64(m.Limits.Processes))
	go func() {
		defer unix.Close(sup.listener)
		sup.done <- sup.serve()
	}()
	return nil
}

// await returns when the step has finished, or must be killed.
func (m *monitor) await(ctx context.Context, l *launcher, sup *supervisor) (stopped string, leftBehind bool) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	exceeded := m.pollLimits(ctx, sup, m.Limits)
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

// readOutput keeps output up to what is left of the job's limit, and discards the rest so that the step never blocks.
func (m *monitor) readOutput(pipe *os.File) string {
	kept, _ := io.ReadAll(io.LimitReader(pipe, int64(m.outputLeft)))
	m.outputLeft -= len(kept)
	_, _ = io.Copy(io.Discard, pipe)
	short := strings.NewReplacer(m.scratch.path("home"), "~", string(m.scratch), ".")
	return short.Replace(strings.ToValidUTF8(string(kept), "?"))
}
