package server

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"net"
	"net/http"
	"net/url"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"mcpgate/envoy"
	"mcpgate/gate"
	"mcpgate/gate/identity"
	"mcpgate/gate/store"
	"mcpgate/host"
	"mcpgate/host/api"
	"mcpgate/host/database"
	"mcpgate/host/runner"
	"mcpgate/internal/egress"
	"mcpgate/internal/server/config"
)

// HostOptions apply only if an endpoint uses the host.
type HostOptions struct {
	// The server sets their MCPPath, Runner, WaitLimits, Version, Log and Metrics.
	host.Options
	// RunnerSocket is that of a runner that runs elsewhere. Without one, [Run] starts its own, which gets packages from Index.
	RunnerSocket, Index string
	// PagesListen is where Envoy reaches the host's pages.
	PagesListen envoy.Address
	// childSocket is where the runner of [Run] listens.
	childSocket string
}

// A lazyHost starts when it is first dialed, which may be after a reload. Its
// listener is in memory, since the host believes whatever its client says of a caller.
type lazyHost struct {
	options  Options
	registry prometheus.Registerer
	listener *pipeListener
	// transport is how the gate reaches it.
	transport *http.Transport
	// config is the one in service.
	config     atomic.Pointer[config.Config]
	waitLimits atomic.Pointer[api.WaitLimits]

	// configured is closed once gatewayURL is set, which depends on Envoy's address.
	configured chan struct{}
	gatewayURL string
	// listeners are the gateway's, which no tool may reach.
	listeners []net.Addr

	mu         sync.Mutex
	runner     runner.Service
	stopRunner func()
	host       *host.Host
	// servers are those of MCP and of the pages.
	servers []*http.Server
	stopped bool
}

func newLazyHost(o Options, registry prometheus.Registerer) *lazyHost {
	h := &lazyHost{options: o, registry: registry, listener: newPipeListener(), configured: make(chan struct{}), stopRunner: func() {}}
	h.transport = &http.Transport{DialContext: h.dial, MaxIdleConnsPerHost: 256, IdleConnTimeout: 30 * time.Second}
	return h
}

// configure starts the host if the first config uses it, so that a mistake in its settings stops the gateway.
func (h *lazyHost) configure(ctx context.Context, gatewayURL string, listeners ...net.Addr) error {
	h.gatewayURL, h.listeners = gatewayURL, listeners
	close(h.configured)
	if h.options.Config.HostPath() == "" {
		return nil
	}
	return h.start(ctx)
}

// oauthPath returns nil for no path.
func (h *lazyHost) oauthPath(path string) *gate.OAuthPath {
	if path == "" {
		return nil
	}
	return &gate.OAuthPath{Path: path, Resource: sync.OnceValue(func() *identity.Resource {
		<-h.configured
		public := strings.TrimRight(cmp.Or(h.options.Host.PublicURL, h.gatewayURL), "/")
		resource, err := url.Parse(public + path)
		if err != nil || public == "" {
			return nil
		}
		return &identity.Resource{URL: resource, Issuer: public + api.IssuerPath, Scopes: []string{string(api.Everything)}}
	})}
}

func (h *lazyHost) dial(ctx context.Context, _, _ string) (net.Conn, error) {
	select {
	case <-h.configured:
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	if err := h.start(ctx); err != nil {
		return nil, err
	}
	return h.listener.DialContext(ctx)
}

// start does nothing if the host is running. After a failure it can be called again.
func (h *lazyHost) start(ctx context.Context) (err error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	switch {
	case h.stopped:
		return errors.New("the gateway is stopping")
	case h.host != nil:
		return nil
	}
	if err := h.options.checkHost(); err != nil {
		return err
	}
	pages, err := Listen("--host-pages", h.options.Host.PagesListen)
	if err != nil {
		return err
	}
	defer func() {
		if err != nil {
			pages.Close()
		}
	}()
	o := h.options.Host.Options
	cfg := h.config.Load()
	o.PublicURL, o.MCPPath = cmp.Or(o.PublicURL, h.gatewayURL), cfg.HostPath()
	o.NoKeys = !slices.ContainsFunc(cfg.Endpoints, config.Endpoint.HasHostAuth)
	o.Version, o.Log, o.Metrics = h.options.Version, h.options.Log, h.registry
	o.WaitLimits = func() api.WaitLimits { return *h.waitLimits.Load() }
	o.Egress.Forbidden = store.Addresses(h.options.Redis)
	for _, listener := range append(h.listeners, pages.Addr()) {
		o.Egress.Forbidden = append(o.Egress.Forbidden, egress.AddressesOf(listener)...)
	}
	if o.PublicURL == "" {
		o.Log.Warn("the URLs that the host gives its tenants have only a path; set --host-public-url")
	}
	if h.runner == nil {
		if err := h.startRunner(o); err != nil {
			return fmt.Errorf("start the host's runner: %w", err)
		}
	}
	o.Runner = h.runner
	started, err := host.New(ctx, o)
	if err != nil {
		return fmt.Errorf("start the host: %w", err)
	}
	h.host = started
	h.serve(h.listener, started.Handler())
	h.serve(pages, behindProxy(started.Pages()))
	return nil
}

func (h *lazyHost) serve(l net.Listener, handler http.Handler) {
	server := &http.Server{Handler: handler, ReadHeaderTimeout: time.Minute}
	h.servers = append(h.servers, server)
	go server.Serve(l) //nolint:errcheck // only stop ends it
}

// startRunner leaves the host without one under [RunProcessor], unless a socket was given.
func (h *lazyHost) startRunner(o host.Options) error {
	switch settings := h.options.Host; {
	case settings.RunnerSocket != "":
		client := runner.NewClient(strings.TrimPrefix(settings.RunnerSocket, "unix:"))
		h.runner, h.stopRunner = client, client.Close
	case settings.childSocket != "":
		child, err := runner.StartChild(settings.childSocket, runner.Options{
			Dir: filepath.Join(o.StateDir, "host-runner"), Egress: o.EgressOptions(), Index: settings.Index, Log: o.Log, Metrics: o.Metrics,
		})
		if err != nil {
			return err
		}
		h.runner, h.stopRunner = child, child.Stop
	default:
		o.Log.Warn("the host has no runner, so only echo and http tools work; set --host-runner")
	}
	return nil
}

func (o Options) checkHost() error {
	postgres := database.IsPostgres(o.Host.Database)
	switch {
	case !postgres && strings.Contains(o.Host.Database, "://"):
		return errors.New("--database must be a postgres:// URL; leave it out for SQLite in the state folder")
	case postgres && o.Host.SecretKeys == "":
		return errors.New("with PostgreSQL, every replica needs the same master key: set MCPHOST_SECRET_KEY, such as to the output of `openssl rand -hex 32`")
	case postgres && store.IsEmbedded(o.Redis):
		return errors.New("with PostgreSQL, replicas must also share their idempotency records, or a retry could run twice: give --redis a Redis that is not embedded")
	}
	return nil
}

// fitWaits keeps waiting calls from filling any endpoint that leads to the host.
func (h *lazyHost) fitWaits(endpoints []*gate.Endpoint) {
	inFlight, callerInFlight := math.MaxInt, math.MaxInt
	for _, e := range endpoints {
		if slices.ContainsFunc(e.Sources, func(m *gate.Mount) bool { return m.InProcess }) {
			inFlight, callerInFlight = min(inFlight, e.Limits.InFlight), min(callerInFlight, e.Limits.CallerInFlight)
		}
	}
	h.waitLimits.Store(new(api.WaitLimitsBehind(inFlight, callerInFlight)))
}

func (h *lazyHost) endWaits() {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.host != nil {
		h.host.EndWaits()
	}
}

// stop waits for the calls under way until ctx ends.
func (h *lazyHost) stop(ctx context.Context) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.stopped = true
	defer h.stopRunner()
	if h.host == nil {
		return
	}
	h.transport.CloseIdleConnections()
	for _, server := range h.servers {
		if server.Shutdown(ctx) != nil {
			server.Close()
		}
	}
	if err := h.host.Close(); err != nil {
		h.options.Log.Warn("the host did not close cleanly", "error", err)
	}
}
