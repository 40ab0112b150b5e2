package runner

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"sync"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/prometheus/client_golang/prometheus"

	"mcpgate/host/fault"
	"mcpgate/host/runner/wheels"
	"mcpgate/host/runner/wire"
	"mcpgate/internal/egress"
	"mcpgate/internal/wait"
	"mcpgate/mcpcore"
	"mcpgate/sandbox"
)

// Options configure a runner. A zero field means the default.
type Options struct {
	// Dir holds the workers' scratch folders, and the wheels.
	Dir    string
	Egress egress.Options
	// Index is the URL of a Python package index.
	Index string
	// MaxWorkers bounds the workers that serve tenants, and MemoryMB their memory. One tenant may have half of each.
	// The defaults are 64, and three quarters of the machine's or the container's memory.
	MaxWorkers, MemoryMB int
	// IdleSeconds is how long a worker is kept after its last call, by default 300.
	IdleSeconds float64
	// NoSpares saves the memory of workers that are started ahead. Each first call then waits for a start.
	NoSpares bool

	Log     *slog.Logger          `json:"-"`
	Metrics prometheus.Registerer `json:"-"`
}

type server struct {
	log         *slog.Logger
	runtimes    map[Runtime]runtimeEntry
	machine     *sandbox.Machine
	whyNot      error // why there is no machine
	guard       *egress.Guard
	authorities string
	wheels      *wheels.Cache // nil without a machine
	spares      map[Runtime]*spares
	pool        *pool
	counts      counts
	// lifetime ends when the last call has. Serve then waits for background, which starts and closes workers.
	lifetime   context.Context
	background sync.WaitGroup
}

// Serve runs code for the hosts that connect to l, until serving ends. Calls under way go on until draining ends.
// Where there is no sandbox it still serves, and tells each request why.
func Serve(serving, draining context.Context, l net.Listener, o Options) error {
	defer l.Close()
	lifetime, end := context.WithCancel(context.Background())
	defer end()
	s, err := newServer(lifetime, o)
	if err != nil {
		return err
	}
	defer context.AfterFunc(serving, func() { l.Close() })()
	var connections sync.WaitGroup
	for {
		conn, err := l.Accept()
		if errors.Is(err, net.ErrClosed) {
			break
		}
		if err != nil {
			s.log.Error("the runner cannot accept a connection", "error", err)
			_ = wait.Sleep(serving, 100*time.Millisecond)
			continue
		}
		connections.Go(func() { s.serveConnection(serving, draining, conn) })
	}
	connections.Wait()
	end()
	s.pool.close()
	s.background.Wait()
	if s.wheels != nil {
		s.wheels.Close()
	}
	return nil
}

func newServer(lifetime context.Context, o Options) (_ *server, err error) {
	s := &server{log: cmp.Or(o.Log, slog.New(slog.DiscardHandler)), runtimes: runtimes(), spares: map[Runtime]*spares{}, lifetime: lifetime}
	s.counts.values = map[series]float64{}
	if s.guard, err = egress.New(o.Egress); err != nil {
		return nil, err
	}
	if s.authorities, err = readAuthorities(o.Egress.CAFile); err != nil {
		return nil, err
	}
	idleTime := time.Duration(cmp.Or(o.IdleSeconds, 300) * float64(time.Second))
	s.pool = newPool(share{cmp.Or(o.MaxWorkers, 64), cmp.Or(int64(o.MemoryMB)<<20, machineMemory()/4*3)}, idleTime, s.retire)
	if s.machine, s.whyNot = sandbox.Probe(sandbox.Options{Dir: o.Dir, Log: s.log}); s.whyNot != nil {
		s.log.Warn("tools of the kinds python, js and wasm cannot run here", "reason", s.whyNot)
	} else if s.wheels, err = wheels.NewCache(wheels.Options{Machine: s.machine, Dir: o.Dir, Index: o.Index, Log: s.log}); err != nil {
		return nil, err
	}
	for runtime, entry := range s.runtimes {
		s.spares[runtime] = &spares{ready: make(chan *worker, entry.busySpares), taken: make(chan struct{}, 1)}
	}
	for runtime, entry := range s.runtimes {
		if entry.busySpares > 0 && !o.NoSpares && s.check(runtime) == nil {
			s.background.Go(func() { s.keepSpares(runtime, idleTime) })
		}
	}
	if o.Metrics != nil {
		err = o.Metrics.Register(collector(s.stats))
	}
	return s, err
}

// A host is the other end of one connection.
type host struct {
	*wire.Conn
	lines chan request
}

func (s *server) serveConnection(serving, draining context.Context, conn net.Conn) {
	defer conn.Close()
	defer context.AfterFunc(draining, func() { _ = conn.SetDeadline(time.Now()) })()
	ctx, cancel := context.WithCancel(draining)
	defer cancel()
	h := host{wire.NewConn(conn, maxLine), make(chan request)}
	go func() {
		defer cancel()
		for {
			var req request
			if h.Receive(&req) != nil {
				return
			}
			select {
			case h.lines <- req:
			case <-ctx.Done():
			}
		}
	}()
	for serving.Err() == nil {
		select {
		case req := <-h.lines:
			if req.Method == methodAnswer { // too late for its call
				continue
			}
			if h.Send(s.handle(ctx, h, req)) != nil {
				return
			}
		case <-ctx.Done():
			return
		case <-serving.Done():
		}
	}
}

func (s *server) handle(ctx context.Context, h host, req request) reply {
	outcome, err := s.dispatch(ctx, h, req)
	r := reply{Done: true, Value: outcome.Value, Output: outcome.Output, CPU: int64(outcome.CPU)}
	if err == nil {
		return r
	}
	r.Value, r.Error = nil, fault.From(err)
	if r.Error.Cause != nil && ctx.Err() == nil {
		s.log.Error("the runner failed a request", "method", req.Method, "code", r.Error.Code, "error", r.Error.Cause)
	}
	return r
}

func (s *server) dispatch(ctx context.Context, h host, req request) (Outcome, error) {
	switch {
	case req.Method == methodStats:
		return encode(s.stats(), nil)
	case req.Method == methodTenants:
		return encode(s.pool.tenants(), nil)
	case req.Program == nil:
		return Outcome{}, errors.New("the request has no program")
	case req.Method == methodEvict:
		s.pool.evictTenant(req.Program.Tenant)
		return Outcome{}, nil
	}
	if err := s.check(req.Program.Runtime); err != nil {
		return Outcome{}, err
	}
	switch req.Method {
	case methodCheck:
		return Outcome{}, nil
	case methodInspect:
		return encode(s.inspect(ctx, req.Program))
	case methodLock:
		return encode(s.wheels.Lock(ctx, req.Program.Tenant, req.Requirements))
	case methodCall:
		return s.call(ctx, h, req)
	default:
		return Outcome{}, fmt.Errorf("the method %q is unknown; run the same version of the host and its runner", req.Method)
	}
}

func encode(value any, err error) (Outcome, error) {
	if err != nil {
		return Outcome{}, err
	}
	encoded, err := json.Marshal(value, mcpcore.Lenient...)
	return Outcome{Value: encoded}, err
}

func (s *server) check(runtime Runtime) error {
	const others = "Tools of the kinds echo and http still work"
	switch entry, known := s.runtimes[runtime]; {
	case !known:
		return fault.SandboxUnavailable.Errorf("this runner has no %s runtime; the operator must run the same version of the host and its runner", runtime)
	case s.whyNot != nil:
		return fault.SandboxUnavailable.Errorf("this host cannot run code until its operator mends the sandbox: %v. %s", s.whyNot, others)
	case entry.needsPython && (s.machine.Python == "" || olderThan39(s.machine.Python)):
		return fault.SandboxUnavailable.Errorf("this host cannot run %s until its operator installs python3, 3.9 or later, where any user can run it, "+
			"and restarts the runner. %s, and so does js", runtime, others)
	}
	return nil
}

func olderThan39(version string) bool {
	var minor int
	_, err := fmt.Sscanf(version, "3.%d", &minor)
	return err == nil && minor < 9
}

// operate has the host perform an operation. It gives up when the worker ends.
func (h host) operate(ctx context.Context, ended <-chan struct{}, name string, arguments jsontext.Value) (wire.Message, error) {
	if err := h.Send(reply{Operation: name, Value: arguments}); err != nil {
		return wire.Message{}, err
	}
	select {
	case answer := <-h.lines:
		if answer.Error != nil {
			return wire.Answer(nil, answer.Error), nil
		}
		return wire.Answer(answer.Value, nil), nil
	case <-ended:
		return wire.Message{}, net.ErrClosed
	case <-ctx.Done():
		return wire.Message{}, ctx.Err()
	}
}
