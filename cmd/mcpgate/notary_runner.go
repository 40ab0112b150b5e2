package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"syscall"

	"github.com/spf13/cobra"

	"mcpgate/envoy"
	"mcpgate/internal/server"
	"mcpgate/sandbox/runner"
)

func notaryRunnerCommand() *cobra.Command {
	var (
		socket   string
		options  runner.Options
		tethered bool
	)
	cmd := &cobra.Command{
		Use:   "runner",
		Short: "Run the sandbox alone, for a signer",
		Args:  cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			serving, draining := signals()
			if tethered {
				var cut context.CancelFunc
				serving, cut = context.WithCancel(context.Background())
				defer cut()
				go func() { _, _ = io.Copy(io.Discard, os.Stdin); cut() }()
				draining = serving
			}
			l, err := server.Listen("--listen", envoy.Address{Socket: socket})
			if err != nil {
				return err
			}
			options.Log = newLog()
			handler := runner.NewHandler(options)
			// A job whose connection is closed still has its processes and its folder to remove.
			var jobs sync.RWMutex
			defer jobs.Lock()
			fmt.Println("Ready. Press Ctrl-C to stop.")
			return serveHTTP(serving, draining, l, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				jobs.RLock()
				defer jobs.RUnlock()
				handler.ServeHTTP(w, r)
			}))
		},
	}
	flags := cmd.Flags()
	flags.StringVar(&socket, "listen", "", "`path` of the Unix socket to serve")
	flags.StringVar(&options.Dir, "dir", os.TempDir(), "`folder` for the jobs' scratch folders")
	flags.DurationVar(&options.Limits.StepTime, "step-time", 0, "time limit of each step (default 30s)")
	flags.BoolVar(&tethered, "tethered", false, "stop when standard input closes, and not on a signal")
	_ = flags.MarkHidden("tethered")
	_ = cmd.MarkFlagRequired("listen")
	return cmd
}

// A childRunner is `mcpgate notary runner`, started by a command that is the signer.
type childRunner struct {
	socket string
	tether io.Closer
	wait   func() error
}

// startRunner puts the runner's socket in the private folder dir. The runner
// gets none of this process's environment, and ends when this process does.
func startRunner(dir string) (*childRunner, error) {
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	r := &childRunner{socket: filepath.Join(dir, "runner")}
	cmd := exec.Command(self, "notary", "runner", "--tethered", "--listen", r.socket, "--dir", os.TempDir())
	cmd.Env, cmd.Stderr = []string{"PATH=" + os.Getenv("PATH")}, os.Stderr
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true} // a terminal's Ctrl-C is for the parent
	tether, inErr := cmd.StdinPipe()
	stdout, outErr := cmd.StdoutPipe()
	if err := errors.Join(inErr, outErr, cmd.Start()); err != nil {
		return nil, fmt.Errorf("starting the notary's runner: %w", err)
	}
	r.tether, r.wait = tether, sync.OnceValue(func() error {
		return errors.Join(errors.New("the notary's runner stopped"), cmd.Wait())
	})
	if !bufio.NewScanner(stdout).Scan() {
		return nil, r.wait()
	}
	return r, nil
}

func (r *childRunner) stop() {
	_ = r.tether.Close()
	_ = r.wait()
}
