package server

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"runtime"
	"syscall"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"mcpgate/envoy"
	"mcpgate/envoy/module"
	"mcpgate/internal/program"
)

// A Parent is the `mcpgate run --in-process` that started this Envoy, as the module sees it.
type Parent struct {
	handover
	// Adapter receives the gate's adapter, once that can serve.
	Adapter chan *module.Adapter

	link     *os.File
	messages *jsontext.Decoder
}

// JoinParent takes over from the parent process. From then on, os.Stderr is the parent's.
func JoinParent(version string) (*Parent, error) {
	if os.Getenv(envoy.ModuleVariable) == "" {
		return nil, errors.New("the module works only in an Envoy that `mcpgate run --in-process` has started")
	}
	syscall.CloseOnExec(linkFD)
	syscall.CloseOnExec(stderrFD)
	p := &Parent{link: os.NewFile(linkFD, "parent"), Adapter: make(chan *module.Adapter, 1)}
	p.messages = jsontext.NewDecoder(p.link)
	if err := json.UnmarshalDecode(p.messages, &p.handover); err != nil {
		return nil, fmt.Errorf("read from the parent process: %w", err)
	}
	if p.Version != version {
		return p, fmt.Errorf("the module is of mcpgate %s, and this is %s: run `make module` again, or use the module that came with this binary", version, p.Version)
	}
	program.IsParent()
	// Envoy has as many workers as Go has processors, and a worker keeps one between its calls. With none to
	// spare, Go's monitor would wake every few microseconds to take them back, and a worker would wait for one.
	runtime.GOMAXPROCS(2 * runtime.GOMAXPROCS(0))
	os.Stderr = os.NewFile(stderrFD, "/dev/stderr")
	signal.Ignore(syscall.SIGTTOU) // Envoy is not in a terminal's foreground, and may be stopped for writing to it
	return p, nil
}

// End tells the parent how the command ended. The caller must then exit.
func (p *Parent) End(err error) {
	var e ending
	if err != nil {
		e.Error = err.Error()
	}
	_ = json.MarshalWrite(p.link, e, jsontext.AllowInvalidUTF8(true)) // without it, the parent reports Envoy's exit
}

// Run is the module's half of [Run].
func (p *Parent) Run(o RunOptions) error {
	draining, abort := context.WithCancel(context.Background())
	defer abort()
	serving, drain := context.WithCancel(draining)
	defer drain()
	started := make(chan *startedEnvoy, 1)
	go func() {
		defer abort()
		for {
			var next instruction
			switch err := json.UnmarshalDecode(p.messages, &next); {
			case err != nil, next.Abort:
				return
			case next.Drain:
				drain()
			case next.Started != nil:
				takeSignals(drain)
				started <- next.Started
			}
		}
	}()

	if p.DemoURL != "" {
		if err := o.useDemo(p.DemoURL); err != nil {
			return err
		}
	}
	o.shareWithEnvoy(p.Dir)
	var adapter *module.Adapter
	open := func(s *server) gateAdapter {
		adapter = module.NewAdapter(s.gate, s.moduleFailures)
		return adapter
	}
	return o.serveBesideEnvoy(serving, draining, p.Dir, open, func(*server) (*startedEnvoy, func(), error) {
		p.Adapter <- adapter
		select {
		case proxy := <-started:
			return proxy, func() {}, nil
		case <-serving.Done():
			return nil, nil, nil
		}
	})
}

// takeSignals replaces the handlers that Envoy has just set, which would exit without a drain, and
// which Go's small stacks have no room for. A service manager may signal Envoy as well as its parent.
func takeSignals(drain func()) {
	stop := make(chan os.Signal, 1)
	signal.Notify(stop, syscall.SIGINT, syscall.SIGTERM)
	signal.Notify(make(chan os.Signal, 1), syscall.SIGHUP, syscall.SIGUSR1, syscall.SIGXFSZ) // as a Go program ignores them
	go func() {
		<-stop
		drain()
	}()
}
