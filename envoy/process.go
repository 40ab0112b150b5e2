package envoy

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"log/slog"
	"net/netip"
	"os"
	"os/exec"
	"runtime"
	"strconv"
	"strings"
	"time"
)

// A Command says how to run Envoy.
type Command struct {
	Binary     string
	ConfigFile string
	// AdminSocket is the Unix socket that the file gives as the admin address.
	AdminSocket string
	Log         *slog.Logger
	// ModuleFiles, if there are any, are for a module that runs the gateway inside Envoy. They
	// become its descriptors from 3 on, and it also gets this process's environment, input and output.
	ModuleFiles []*os.File
}

// ModuleVariable is set in the environment of an Envoy that has [Command.ModuleFiles].
const ModuleVariable = "MCPGATE_IN_ENVOY"

// A Process is a running Envoy.
type Process struct {
	// Addr is where it listens, with port 0 resolved.
	Addr netip.AddrPort
	Admin

	cmd    *exec.Cmd
	exited chan struct{}
	err    error // set before exited is closed
}

// Start runs Envoy and returns once it accepts requests. The context bounds
// only that wait.
func (c Command) Start(ctx context.Context) (*Process, error) {
	p := &Process{Admin: NewAdmin(c.AdminSocket), exited: make(chan struct{})}
	p.cmd = exec.Command(c.Binary,
		"--config-path", c.ConfigFile,
		"--concurrency", strconv.Itoa(runtime.GOMAXPROCS(0)),
		"--disable-hot-restart",
		"--drain-strategy", "immediate",
		"--file-flush-interval-msec", "200",
		"--log-level", "warn",
		"--log-format", "%v",
	)
	p.cmd.Env, p.cmd.SysProcAttr = environment(), childAttributes()
	if c.ModuleFiles != nil {
		p.cmd.Env = append(os.Environ(), ModuleVariable+"=1")
		p.cmd.Stdin, p.cmd.Stdout, p.cmd.ExtraFiles = os.Stdin, os.Stdout, c.ModuleFiles
	}
	stderr, err := p.cmd.StderrPipe()
	if err != nil {
		return nil, err
	}

	started := make(chan error)
	go func() {
		// Linux sends the parent-death signal when the thread that started the
		// child ends, so this goroutine keeps its thread until Envoy has exited.
		runtime.LockOSThread()
		if c.ModuleFiles != nil {
			slackenTimers()
		}
		err := p.cmd.Start()
		started <- err
		if err != nil {
			return
		}
		last := logOutput(stderr, c.Log)
		_ = p.cmd.Wait() // ProcessState says how it ended.
		p.err = fmt.Errorf("the Envoy process ended (%v)%s", p.cmd.ProcessState, last)
		close(p.exited)
	}()
	if err := <-started; err != nil {
		return nil, fmt.Errorf("start Envoy: %w", err)
	}
	if err := p.awaitListener(ctx); err != nil {
		p.Stop()
		return nil, err
	}
	return p, nil
}

// environment has what Envoy needs to load and to resolve names, and so none of the gateway's secrets.
func environment() []string {
	env := []string{} // nil would inherit everything
	for _, name := range []string{"PATH", "HOME", "TMPDIR", "TZ", "LD_LIBRARY_PATH", "DYLD_LIBRARY_PATH", "LOCALDOMAIN", "RES_OPTIONS", "HOSTALIASES"} {
		if value, set := os.LookupEnv(name); set {
			env = append(env, name+"="+value)
		}
	}
	return env
}

// logOutput logs what Envoy prints, and returns the last line as a suffix for an error.
func logOutput(output io.Reader, log *slog.Logger) (last string) {
	lines := bufio.NewReader(output)
	for {
		line, err := lines.ReadString('\n')
		line = strings.TrimSpace(line)
		if line != "" && !logEndedRequest(line, log) {
			log.Warn("envoy", "output", line)
			last = ": " + line
		}
		if err != nil {
			return last
		}
	}
}

func (p *Process) awaitListener(ctx context.Context) error {
	for {
		addr, err := p.listenAddress(ctx)
		if err == nil {
			p.Addr = addr
			return nil
		}
		select {
		case <-p.exited:
			return p.err
		case <-ctx.Done():
			return fmt.Errorf("wait for Envoy to be ready: %w", ctx.Err())
		case <-time.After(20 * time.Millisecond):
		}
	}
}

// PID returns the process id.
func (p *Process) PID() int { return p.cmd.Process.Pid }

// Wait blocks until Envoy exits, and returns an error that describes the exit. It never returns nil.
func (p *Process) Wait() error {
	<-p.exited
	return p.err
}

// Stop kills Envoy. Envoy keeps no state, so only the calls in flight are lost.
// Call [Admin.Drain] first to wait for them.
func (p *Process) Stop() {
	_ = p.cmd.Process.Kill() // It may have ended already.
	<-p.exited
}
