package runner

import (
	"cmp"
	"context"
	"crypto/sha256"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"mcpgate/host/fault"
	"mcpgate/host/runner/wire"
	"mcpgate/internal/egress"
	"mcpgate/mcpcore"
)

const (
	defaultMemoryMB = 256
	defaultTimeout  = 30 * time.Second
	inspectTime     = 10 * time.Second
	wheelsTime      = 20 * time.Second
)

// inspect leaves its worker with the tenant, for the call that usually follows.
func (s *server) inspect(ctx context.Context, p *Program) (findings Findings, _ error) {
	// A worker's limit on memory can only go down, and the program that it goes on to serve may be another.
	limits := callLimits{time: inspectTime, memoryMB: maxMemoryMB}
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	w, err := s.acquire(ctx, stop, &Program{Tenant: p.Tenant, Runtime: p.Runtime}, digest{})
	if err != nil {
		return findings, err
	}
	source := &wire.Program{Source: p.Source, MemoryMB: p.MemoryMB}
	outcome, err := w.run(ctx, limits, nil, func() (jsontext.Value, error) {
		return w.request(wire.Message{Type: wire.Inspect, Program: source}, codesOfInspection, nil)
	})
	defer s.pool.release(w)
	switch code := fault.From(err); {
	case err == nil:
		return findings, json.Unmarshal(outcome.Value, &findings)
	case w.ending != "" && code.Code != fault.ExecUnavailable && code.Code != fault.CallTimeout:
		return findings, fault.InvalidSpec.Errorf("the compiler gave up on the program (%s); make it smaller, or nest it less deeply", code.Code)
	default:
		return findings, err
	}
}

func (s *server) call(ctx context.Context, h host, req request) (Outcome, error) {
	p := req.Program
	p.MemoryMB = min(cmp.Or(p.MemoryMB, defaultMemoryMB), maxMemoryMB)
	hash := sha256.New()
	if err := json.MarshalWrite(hash, p, json.Deterministic(true), json.JoinOptions(mcpcore.Lenient...)); err != nil {
		return Outcome{}, err
	}
	program := digest(hash.Sum(nil))
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	w, err := s.acquire(ctx, stop, p, program)
	if err != nil {
		return Outcome{}, err
	}
	defer s.pool.release(w)
	if err := h.Send(reply{}); err != nil {
		return Outcome{}, unavailable(err)
	}
	operate := func(name string, arguments jsontext.Value) (wire.Message, error) {
		return h.operate(ctx, w.process.Done(), name, arguments)
	}
	var network *egress.Guard
	if p.Network {
		network = s.guard.Forbidding(req.Forbidden)
	}
	outcome, err := w.run(ctx, callLimits{cmp.Or(time.Duration(req.Timeout), defaultTimeout), p.MemoryMB}, network, func() (jsontext.Value, error) {
		if w.program != program {
			w.program = program
			if _, err := w.request(wire.Message{Type: wire.Load, Program: s.loadable(p, w)}, w.entry.codes, operate); err != nil {
				w.end(endedLoading)
				return nil, err
			}
		}
		return w.request(wire.Message{Type: wire.Call, Value: req.Value}, w.entry.codes, operate)
	})
	outcome.CPU += w.startCPU // or code that ends each of its workers would cost its tenant nothing
	w.startCPU = 0
	return outcome, err
}

func (s *server) loadable(p *Program, w *worker) *wire.Program {
	program := &wire.Program{Source: p.Source, Env: p.Env, Paths: w.wheelDirs, Network: p.Network, MemoryMB: p.MemoryMB}
	if p.Network {
		program.Authorities = s.authorities
	}
	return program
}

// acquire returns a paused worker that has loaded the program, or has loaded none. Give it back to the pool, which may call stop until then.
func (s *server) acquire(ctx context.Context, stop context.CancelCauseFunc, p *Program, program digest) (*worker, error) {
	memory := int64(cmp.Or(p.MemoryMB, defaultMemoryMB)+s.runtimes[p.Runtime].overheadMB) << 20
	slot, err := s.pool.take(ctx, need{tenant: p.Tenant, runtime: p.Runtime, program: program, blank: len(p.Wheels) == 0, memory: memory, stop: stop})
	if err != nil {
		return nil, err
	}
	if slot.worker != nil {
		return slot.worker, nil
	}
	w, err := s.newWorker(ctx, p)
	if err != nil {
		s.pool.giveUp(slot)
		return nil, err
	}
	w.slot = slot
	return w, nil
}

func (s *server) newWorker(ctx context.Context, p *Program) (*worker, error) {
	if len(p.Wheels) == 0 {
		if w := s.takeSpare(p.Runtime); w != nil {
			return w, nil
		}
		return s.startWorker(ctx, p.Runtime, nil)
	}
	// A spare cannot serve, since what a worker may read is fixed at its start.
	waiting, cancel := context.WithTimeout(ctx, wheelsTime)
	defer cancel()
	dirs, release, err := s.wheels.Install(waiting, p.Tenant, p.Wheels)
	if err != nil {
		return nil, err
	}
	w, err := s.startWorker(ctx, p.Runtime, dirs)
	if err != nil {
		release()
		return nil, err
	}
	w.releaseWheels = release
	return w, nil
}
