//go:build linux && (amd64 || arm64)

package sandbox

import (
	"cmp"
	"context"
	"encoding/gob"
	"fmt"
	"io"
	"os"
	"os/exec"
	"os/signal"
	"syscall"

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
