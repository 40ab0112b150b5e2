package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"mcpgate/envoy"
)

const anyPort = "127.0.0.1:0"

// An arena is the processes of one heat: the upstream, Redis and the entrants.
type arena struct {
	settings
	ctx                   context.Context
	dir, redis            string
	upstream              net.Addr
	upstreamPID, redisPID int
	cleanups              []func()
}

func newArena(ctx context.Context, s settings) (_ *arena, err error) {
	a := &arena{settings: s, ctx: ctx}
	if a.dir, err = os.MkdirTemp("", "mcpgate-bench-"); err != nil {
		return nil, err
	}
	a.cleanups = append(a.cleanups, func() { _ = os.RemoveAll(a.dir) })
	if a.redis, err = freePort(); err == nil {
		// Persistent, as docs/redis.md asks of production.
		a.redisPID, err = a.start(a.redis, exec.Command("redis-server", "--bind", "127.0.0.1", "--port", strings.TrimPrefix(a.redis, "127.0.0.1:"),
			"--dir", a.dir, "--save", "", "--appendonly", "yes"))
	}
	if err == nil {
		a.upstream, a.upstreamPID, err = a.play("upstream", "tcp", anyPort)
	}
	if err != nil {
		a.close()
	}
	return a, err
}

func (a *arena) close() {
	for _, cleanup := range slices.Backward(a.cleanups) {
		cleanup()
	}
}

// enter starts a contestant behind Envoy, and checks its answers. Every caller
// of a replay makes its first call here.
func (a *arena) enter(c contestant, w workload) (*entrant, error) {
	base := filepath.Join(a.dir, c.name)
	e := &entrant{contestant: c, turn: a.duration, socket: base + ".grpc", admin: base + ".admin"}
	config, err := c.start(a, e)
	if err = errors.Join(err, os.WriteFile(base+".yaml", config, 0o600)); err != nil {
		return nil, err
	}
	proxy, err := envoy.Command{Binary: a.envoy, ConfigFile: base + ".yaml", AdminSocket: e.admin, Log: slog.New(slog.DiscardHandler)}.Start(a.ctx)
	if err != nil {
		return nil, err
	}
	a.cleanups = append(a.cleanups, proxy.Stop)
	e.url, e.envoy = "http://"+proxy.Addr.String()+"/mcp/v1", proxy.PID()
	for caller := 0; err == nil && (caller == 0 || w.name == "replay" && caller < callers); caller++ {
		err = w.check(a.ctx, e.url, caller)
	}
	if err == nil {
		_, err = a.load(e, w, 8, time.Second) // to warm up
	}
	return e, err
}

// start runs a server with its output in a file, and waits until it listens at address, if one is given.
func (a *arena) start(address string, cmd *exec.Cmd) (pid int, _ error) {
	log, err := os.CreateTemp(a.dir, "log")
	if err != nil {
		return 0, err
	}
	defer log.Close()
	cmd.Stdout, cmd.Stderr = log, log
	if err := cmd.Start(); err != nil {
		return 0, err
	}
	a.cleanups = append(a.cleanups, func() { _, _ = cmd.Process.Kill(), cmd.Wait() })
	for deadline := time.Now().Add(20 * time.Second); address != ""; time.Sleep(20 * time.Millisecond) {
		if conn, err := net.Dial("tcp", address); err == nil {
			return cmd.Process.Pid, conn.Close()
		} else if time.Now().After(deadline) {
			said, _ := os.ReadFile(log.Name())
			return 0, fmt.Errorf("%s did not start: %s", cmd.Path, said)
		}
	}
	return cmd.Process.Pid, nil
}

// play runs this program in a role.
func (a *arena) play(role, network, address string) (_ net.Addr, pid int, _ error) {
	l, err := net.Listen(network, address)
	if err != nil {
		return nil, 0, err
	}
	a.cleanups = append(a.cleanups, func() { _ = l.Close() })
	file, err := l.(interface{ File() (*os.File, error) }).File()
	if err != nil {
		return nil, 0, err
	}
	defer file.Close()
	cmd := exec.Command("/proc/self/exe", "--role", role, "--upstream", fmt.Sprint("http://", a.upstream))
	cmd.ExtraFiles = []*os.File{file}
	pid, err = a.start("", cmd)
	return l.Addr(), pid, err
}

func freePort() (address string, _ error) {
	l, err := net.Listen("tcp", anyPort)
	if err != nil {
		return "", err
	}
	return l.Addr().String(), l.Close()
}
