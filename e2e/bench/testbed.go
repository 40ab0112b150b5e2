package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"time"

	"mcpgate/e2e/rig"
	"mcpgate/envoy"
	"mcpgate/internal/testkit"
)

const anyPort = "127.0.0.1:0"

// A testbed is the processes for one workload at one number of connections: the
// upstream, Redis, and an instance of each variant.
type testbed struct {
	settings
	dir, redis            string
	upstream              net.Addr
	upstreamPID, redisPID int
	cleanups              []func()
}

// startBackends starts Redis and the upstream. Call close even if it fails.
func (b *testbed) startBackends(ctx context.Context) error {
	dir, err := os.MkdirTemp("", "mcpgate-bench-")
	if err != nil {
		return err
	}
	b.cleanups = append(b.cleanups, func() { _ = os.RemoveAll(dir) })
	b.dir, b.redis = dir, testkit.FreeAddress()

	// Redis is persistent, as docs/redis.md asks of production.
	host, port, _ := net.SplitHostPort(b.redis)
	b.redisPID, err = b.start(ctx, b.redis, exec.Command("redis-server", "--bind", host, "--port", port, "--dir", dir, "--save", "", "--appendonly", "yes"))
	if err != nil {
		return err
	}
	b.upstream, b.upstreamPID, err = b.startRole(ctx, "upstream", "tcp", anyPort)
	return err
}

func (b *testbed) close() {
	for _, cleanup := range slices.Backward(b.cleanups) {
		cleanup()
	}
}

// launch starts a variant behind Envoy, which serves it at a path.
func (b *testbed) launch(ctx context.Context, v variant, path string) (*instance, error) {
	base := filepath.Join(b.dir, v.name)
	in := &instance{variant: v, runLength: b.duration, socket: base + ".grpc", admin: base + ".admin"}
	config, err := v.start(ctx, b, in)
	if err != nil {
		return nil, err
	}
	if config == nil {
		in.url = "http://" + in.address + path
		return in, nil
	}
	if err := os.WriteFile(base+".yaml", config, 0o600); err != nil {
		return nil, err
	}
	proxy, err := envoy.Command{Binary: b.envoy, ConfigFile: base + ".yaml", AdminSocket: in.admin, Log: slog.New(slog.DiscardHandler)}.Start(ctx)
	if err != nil {
		return nil, err
	}
	b.cleanups = append(b.cleanups, proxy.Stop)
	in.url, in.envoy = "http://"+proxy.Addr.String()+path, proxy.PID()
	return in, nil
}

// startInstance launches a variant that serves the API's tools, checks its responses and warms it up.
func (b *testbed) startInstance(ctx context.Context, v variant, w workload) (*instance, error) {
	in, err := b.launch(ctx, v, "/mcp/v1")
	if err != nil {
		return nil, err
	}
	for n := range callers { // The variants share Redis, and must not share a caller's rate or records.
		name := fmt.Sprint(v.name, "-", n)
		in.callers = append(in.callers, caller{keyPrefix + name, name})
	}
	checked := 1
	if w.name == "replay" {
		checked = callers // Each caller needs a first call for the load to repeat.
	}
	for _, caller := range in.callers[:checked] {
		if err := w.check(ctx, in.url, caller); err != nil {
			return nil, err
		}
	}
	if _, err := b.load(ctx, in, w, 8, time.Second); err != nil || v.only != purchase {
		return in, err
	}
	metrics, err := rig.NewClient(in.ops+"/metrics/envoy").Try(ctx, http.MethodGet, nil)
	if err == nil && !relayedSome.MatchString(metrics.Body) {
		err = errors.New("no write took the relay")
	}
	return in, err
}

var relayedSome = regexp.MustCompile(`envoy_http_downstream_rq_total\{envoy_http_conn_manager_prefix="relay"\} [1-9]`)

// start runs a server, and waits until it listens at address, if one is given.
// Its output goes to a file, so that this process spends no CPU on reading it.
func (b *testbed) start(ctx context.Context, address string, cmd *exec.Cmd) (pid int, _ error) {
	log, err := os.CreateTemp(b.dir, "log")
	if err != nil {
		return 0, err
	}
	defer log.Close()
	cmd.Stdout, cmd.Stderr = log, log
	process, err := testkit.StartProcess(cmd)
	if err != nil {
		return 0, err
	}
	b.cleanups = append(b.cleanups, process.Kill)
	err = testkit.Poll(ctx, func() bool { return address == "" || process.Ended() || testkit.Listening(address) })
	if err != nil || process.Ended() {
		output, _ := os.ReadFile(log.Name())
		return 0, fmt.Errorf("%s did not start: %s", cmd.Path, output)
	}
	return process.PID(), nil
}

// startRole runs this program again with --role, and passes it a listener.
func (b *testbed) startRole(ctx context.Context, role, network, address string) (_ net.Addr, pid int, _ error) {
	l, err := net.Listen(network, address)
	if err != nil {
		return nil, 0, err
	}
	b.cleanups = append(b.cleanups, func() { _ = l.Close() })
	file, err := l.(interface{ File() (*os.File, error) }).File()
	if err != nil {
		return nil, 0, err
	}
	defer file.Close()
	cmd := exec.Command("/proc/self/exe", "--role", role, "--upstream", fmt.Sprint("http://", b.upstream))
	cmd.ExtraFiles = []*os.File{file}
	pid, err = b.start(ctx, "", cmd)
	return l.Addr(), pid, err
}
