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

// The names under which the binary is run again.
const (
	wardenName   = "mcpgate-warden"
	launcherName = "mcpgate-launcher"
)

// Init must be called first in main and TestMain. If this process is one of the sandbox's own, Init never returns.
func Init() {
	var err error
	switch os.Args[0] {
	case wardenName:
		err = runWarden(scratch(os.Args[1]))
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

// helper runs this binary again, with no environment and in a session of its own, out of reach of a terminal.
func helper(name string) *exec.Cmd {
	return &exec.Cmd{Path: "/proc/self/exe", Args: []string{name}, Env: []string{}, Dir: "/", SysProcAttr: &syscall.SysProcAttr{Setsid: true}}
}

// order is the one message from a box to its warden.
type order struct {
	Steps    []Step
	Limits   Limits
	Readable []string
}

// news is a message from the warden: a step's process group when it starts, then its result.
type news struct {
	Group  int
	Result *StepResult
}

// warden runs one job. It has the job's user, so it can read the job's memory and do nothing for it that the
// user could not, but it is outside the job's Landlock domain, so the job cannot touch it.
type warden struct {
	order
	scratch    scratch
	news       *gob.Encoder
	tripwires  *tripwires
	diskLimit  usage
	outputLeft int
	spare      *launcher // started ahead of its step, since a Go program takes a while to start
}

func runWarden(s scratch) (err error) {
	defer s.remove() //nolint:errcheck // for when the box's process is dead; otherwise the box retries and reports
	// These signals stay caught to the end, or writing to a dead box would kill the warden before it cleans up.
	ctx, _ := signal.NotifyContext(context.Background(), unix.SIGTERM, unix.SIGINT, unix.SIGHUP, unix.SIGPIPE)
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	if err := unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0); err != nil {
		return fmt.Errorf("adopt orphans: %w", err)
	}
	w := &warden{scratch: s, news: gob.NewEncoder(os.Stdout)}
	if w.spare, err = startLauncher(); err != nil {
		return err
	}
	defer func() { w.spare.discard() }()
	if err := gob.NewDecoder(os.Stdin).Decode(&w.order); err != nil {
		return fmt.Errorf("read the order: %w", err)
	}
	go func() {
		_, _ = io.Copy(io.Discard, os.Stdin)
		stop()
	}()
	return w.runSteps(ctx)
}

func (w *warden) runSteps(ctx context.Context) (err error) {
	if w.tripwires, err = newTripwires(w.scratch); err != nil {
		return err
	}
	inputs := measure(string(w.scratch))
	w.diskLimit = usage{inputs.bytes + w.Limits.DiskBytes, inputs.files + w.Limits.Files}
	w.outputLeft = w.Limits.OutputBytes
	for i, step := range w.Steps {
		current := w.spare
		if i < len(w.Steps)-1 {
			if w.spare, err = startLauncher(); err != nil {
				current.discard()
				return err
			}
		}
		result, err := w.run(ctx, step, current)
		if err := cmp.Or(err, ctx.Err()); err != nil {
			return err
		}
		if err := w.news.Encode(news{Result: &result}); err != nil {
			return err
		}
	}
	return nil
}

// grace is how long processes may outlive a step's program. It lets a helper notice that its parent has gone,
// and lets a detached child show what it came to do.
const grace = 500 * time.Millisecond

// run runs one step to its end. When it returns, none of the step's processes is left.
func (w *warden) run(ctx context.Context, step Step, l *launcher) (StepResult, error) {
	defer l.discard()
	if len(step.Argv) == 0 {
		return StepResult{}, errors.New("a step has no program")
	}
	if err := errors.Join(w.tripwires.arm(), w.news.Encode(news{Group: int(l.group)})); err != nil {
		return StepResult{}, err
	}
	listener, err := l.launch(plan{
		Dir: w.scratch.path(cmp.Or(step.Dir, "work")), Argv: step.Argv, Env: w.scratch.environment(step.Env),
		Readable: append([]string{w.scratch.path("bin"), w.scratch.path("etc")}, w.Readable...),
		Writable: w.scratch.writable(), Limits: w.Limits,
	})
	if err != nil {
		return StepResult{}, err
	}
	defer unix.Close(listener)

	sup := &supervisor{listener: listener, scratch: w.scratch, readable: w.Readable}
	supervised := make(chan error, 1)
	go func() { supervised <- sup.serve() }()
	output := make(chan string, 1)
	go func() { output <- w.readOutput(l.output) }()

	result := StepResult{Name: step.Name}
	result.Stopped, result.LeftBehind = w.await(ctx, l, sup)
	l.kill()
	result.ExitCode, result.Output = l.exitCode, <-output
	if err := <-supervised; err != nil {
		return StepResult{}, err
	}
	result.Observed = sup.seen.observed(w.tripwires.collect())
	if result.Stopped == "" && measure(string(w.scratch)).exceeds(w.diskLimit) {
		result.Stopped = StoppedDisk
	}
	return result, nil
}

// await returns when the step is over, or must be ended.
func (w *warden) await(ctx context.Context, l *launcher, sup *supervisor) (stopped string, leftBehind bool) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	// Disk is watched apart, so that a large folder does not slow the watch on memory.
	broken := make(chan string, 2)
	go watch(ctx, 20*time.Millisecond, broken, func() string {
		switch {
		case l.group.tasks() > w.Limits.Processes:
			return StoppedProcesses
		case l.group.usesMoreThan(w.Limits.MemoryBytes - sup.sharedBytes.Load()):
			return StoppedMemory
		}
		return ""
	})
	go watch(ctx, 100*time.Millisecond, broken, func() string {
		used := measure(string(w.scratch))
		used.bytes += l.group.unlinkedBytes()
		if used.exceeds(w.diskLimit) {
			return StoppedDisk
		}
		return ""
	})

	exited, deadline := l.exited, time.After(w.Limits.StepTime)
	var graceOver <-chan time.Time
	for {
		select {
		case <-exited:
			exited, deadline, graceOver = nil, nil, time.After(grace)
		case <-graceOver:
			return "", true
		case <-deadline:
			return StoppedTime, false
		case limit := <-broken:
			return limit, exited == nil
		case <-l.gone:
			return "", false
		case <-ctx.Done():
			return "", false
		}
	}
}

// watch polls check until it names a broken limit.
func watch(ctx context.Context, pause time.Duration, broken chan<- string, check func() string) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-time.After(pause):
		}
		if limit := check(); limit != "" {
			broken <- limit
			return
		}
	}
}

// readOutput keeps what the job's allowance still permits, and drains the rest so that the step never blocks.
func (w *warden) readOutput(pipe *os.File) string {
	kept, _ := io.ReadAll(io.LimitReader(pipe, int64(w.outputLeft)))
	w.outputLeft -= len(kept)
	_, _ = io.Copy(io.Discard, pipe)
	short := strings.NewReplacer(w.scratch.path("home"), "~", string(w.scratch), ".")
	return short.Replace(strings.ToValidUTF8(string(kept), "?"))
}
