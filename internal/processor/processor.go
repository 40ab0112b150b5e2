// Package processor puts the ext_proc service together from a config, and
// gives it a life cycle.
package processor

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"sync/atomic"

	"google.golang.org/grpc"

	"mcpgate/extproc"
	"mcpgate/extproc/gate"
	"mcpgate/extproc/store"
	"mcpgate/internal/config"
	"mcpgate/mcpcore/catalog"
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
	Version                        string
	Log                            *slog.Logger
}

// A Processor is the service that Envoy consults.
type Processor struct {
	store  *store.Store
	server *grpc.Server
	ready  atomic.Bool
}

// New builds a processor. A Redis that does not answer yet is logged, and is no error.
func New(_ context.Context, o Options) (*Processor, error) {
	redis, err := store.Open(store.Options{Address: o.Redis, Replicas: o.RedisReplicas, Log: o.Log})
	if err != nil {
		return nil, fmt.Errorf("%w; correct --redis", err)
	}
	endpoints, err := newEndpoints(o.Config, redis, o.Log)
	if err != nil {
		return nil, errors.Join(err, redis.Close())
	}
	limits := gate.Limits{Rate: o.RateLimit, InFlight: o.MaxInFlight, CallerInFlight: o.MaxCallerInFlight}
	return &Processor{store: redis, server: extproc.NewServer(gate.New(o.Version, limits, endpoints), o.Log)}, nil
}

// Serve answers Envoy on l until Shutdown.
func (p *Processor) Serve(l net.Listener) error { return p.server.Serve(l) }

// SetReady sets what /readyz says.
func (p *Processor) SetReady(ready bool) { p.ready.Store(ready) }

// Shutdown waits for the calls under way until ctx ends, and then closes everything.
func (p *Processor) Shutdown(ctx context.Context) {
	p.SetReady(false)
	defer context.AfterFunc(ctx, p.server.Stop)()
	p.server.GracefulStop()
	_ = p.store.Close() // nothing is left to do about a connection that will not close
}
