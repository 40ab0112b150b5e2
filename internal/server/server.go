// Package server puts the ext_proc service together from a config, and
// gives it a life cycle.
package server

import (
	"context"
	"fmt"
	"log/slog"
	"net"
	"runtime"
	"sync/atomic"
	"time"

	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"google.golang.org/grpc"

	"mcpgate/catalog"
	"mcpgate/extproc"
	"mcpgate/gate"
	"mcpgate/gate/store"
	"mcpgate/internal/server/config"
)

// Options configure a [Processor].
type Options struct {
	Config *config.Config
	// Redis is host:port, a URL, or "embedded".
	Redis string
	// RedisReplicas is how many replicas must hold a claim before a write is forwarded.
	RedisReplicas                  int
	RateLimit                      catalog.Rate
	MaxInFlight, MaxCallerInFlight int
	// Profiling serves Go's profiles beside the metrics.
	Profiling bool
	Version   string
	Log       *slog.Logger
}

// A Processor is the service that Envoy consults.
type Processor struct {
	options Options
	store   *store.Store
	gate    *gate.Gate
	server  *grpc.Server
	tracing *sdktrace.TracerProvider // nil when nothing is traced
	ready   atomic.Bool

	auths         map[string]keptAuth // by endpoint
	stopFollowing context.CancelFunc
}

// New builds a processor. A Redis that does not answer yet is logged, and is no error.
func New(ctx context.Context, o Options) (_ *Processor, err error) {
	p := &Processor{options: o, auths: map[string]keptAuth{}}
	gateOptions := gate.Options{Version: o.Version, Log: o.Log}
	if p.tracing, err = newTracing(ctx, o.Version, o.Log); err != nil {
		return nil, err
	} else if p.tracing != nil {
		gateOptions.Tracer = p.tracing.Tracer("mcpgate")
	}
	if p.store, err = store.Open(store.Options{Address: o.Redis, Replicas: o.RedisReplicas, Log: o.Log}); err != nil {
		return nil, fmt.Errorf("%w; correct --redis", err)
	}
	p.gate = gate.New(gateOptions)
	p.server = extproc.NewServer(p.gate, o.Log)
	p.apply(o.Config)
	showState(applied)
	buildInfo.WithLabelValues(o.Version, runtime.Version()).Set(1)
	ctx, p.stopFollowing = context.WithCancel(ctx)
	go p.follow(ctx)
	return p, nil
}

// Serve answers Envoy on l until Shutdown.
func (p *Processor) Serve(l net.Listener) error { return p.server.Serve(l) }

// SetReady sets what /readyz says.
func (p *Processor) SetReady(ready bool) { p.ready.Store(ready) }

// Shutdown waits for the calls under way until ctx ends, and then closes everything.
func (p *Processor) Shutdown(ctx context.Context) {
	p.SetReady(false)
	p.stopFollowing()
	defer context.AfterFunc(ctx, p.server.Stop)()
	p.server.GracefulStop()
	_ = p.store.Close() // nothing is left to do about a connection that will not close
	if p.tracing != nil {
		ctx, cancel := context.WithTimeout(ctx, 2*time.Second) // a dead collector must not hold up the exit
		defer cancel()
		_ = p.tracing.Shutdown(ctx)
	}
}
