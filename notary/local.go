package notary

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"strings"

	"mcpgate/internal/httpserver"
	"mcpgate/sandbox/runner"
)

// A Sidecar is a signer that serves in this process, with its runner in a child process.
type Sidecar struct {
	runner *runner.Process
	cancel context.CancelFunc
	failed chan error
}

// StartSidecar serves a notary on a Unix socket until [Sidecar.Stop]. The
// runner's socket is created next to it, so the folder must be private.
func StartSidecar(cfg Config, socket string) (*Sidecar, error) {
	ctx, cancel := context.WithCancel(context.Background())
	n, child, err := newWithRunner(ctx, cfg, filepath.Dir(socket))
	if err != nil {
		cancel()
		return nil, err
	}
	s := &Sidecar{runner: child, cancel: cancel, failed: make(chan error, 2)}
	l, err := net.Listen("unix", socket)
	if err != nil {
		s.Stop()
		return nil, err
	}
	go func() { s.failed <- child.Wait() }()
	go func() {
		if err := httpserver.Serve(ctx, ctx, l, n.Handler()); err != nil {
			s.failed <- fmt.Errorf("the notary stopped: %w", err)
		}
	}()
	return s, nil
}

// Wait blocks until the signer or the runner stops, and returns an error that
// says which. Call it at most once.
func (s *Sidecar) Wait() error { return <-s.failed }

// Stop cancels the checks in progress, and waits for the runner to exit.
func (s *Sidecar) Stop() {
	s.cancel()
	s.runner.Stop()
}

// CheckLocally checks one artifact, an npm package or a URL, without a server.
func CheckLocally(ctx context.Context, cfg Config, artifact string, launch Launch, progress func(string)) (Result, error) {
	request := Request{Package: artifact, Launch: launch}
	lower := strings.ToLower(strings.TrimSpace(artifact))
	switch {
	case lower == "": // as when a script's variable is unset
		return Result{}, errors.New("the argument is empty; give a package such as esbuild, or an https URL")
	case strings.HasPrefix(lower, "https://"), strings.HasPrefix(lower, "http://"):
		request = Request{ArtifactRef: artifact, Launch: launch}
	}
	return locally(ctx, cfg, func(n *Notary) (Result, error) { return n.Check(ctx, request, progress) })
}

// CheckProjectLocally is [Notary.CheckProject], with a runner of its own.
func CheckProjectLocally(ctx context.Context, cfg Config, p Project, progress func(string)) (Result, error) {
	return locally(ctx, cfg, func(n *Notary) (Result, error) { return n.CheckProject(ctx, p, progress) })
}

func locally(ctx context.Context, cfg Config, check func(*Notary) (Result, error)) (Result, error) {
	dir, err := os.MkdirTemp("", "mcpgate-")
	if err != nil {
		return Result{}, fmt.Errorf("%w\nSet TMPDIR to a writable folder with a short path", err)
	}
	defer os.RemoveAll(dir)
	n, child, err := newWithRunner(ctx, cfg, dir)
	if err != nil {
		return Result{}, err
	}
	defer child.Stop()
	result, err := check(n)
	if errors.Is(err, context.Canceled) {
		return Result{}, errors.New("the check was interrupted, and nothing was signed; run it again")
	}
	return result, err
}

// newWithRunner is [New] with `mcpgate notary runner` as a child process, whose
// socket is in the private folder dir.
func newWithRunner(lifetime context.Context, cfg Config, dir string) (*Notary, *runner.Process, error) {
	socket := filepath.Join(dir, "runner")
	child, err := runner.StartProcess(cmp.Or(cfg.Log, slog.Default()), nil, "notary", "runner", "--tethered", "--listen", socket, "--dir", os.TempDir())
	if err != nil {
		return nil, nil, err
	}
	n, err := New(lifetime, cfg, runner.NewClient(socket))
	if err != nil {
		child.Stop()
		return nil, nil, err
	}
	return n, child, nil
}
