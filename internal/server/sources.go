package server

import (
	"context"
	"maps"
	"net/url"
	"reflect"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"mcpgate/catalog"
	"mcpgate/gate"
	"mcpgate/gate/relay"
	"mcpgate/gate/relay/session"
	"mcpgate/gate/source"
	"mcpgate/gate/upstream"
	"mcpgate/internal/server/config"
	"mcpgate/internal/wait"
)

const (
	// firstListsWait is how long a starting gateway waits for its MCP servers. Many
	// hosts list only once, so the first of them should not find tools missing.
	firstListsWait = 3 * time.Second
	// retireDelay lets the calls that were checked under an old config reach its servers.
	retireDelay = 5 * time.Second
)

// newMount builds one source of an endpoint.
func (s *server) newMount(e config.Endpoint, c config.Source) *gate.Mount {
	mount := &gate.Mount{Name: c.Name, Prefix: source.NewPrefix(c.Name, c.Prefix), ForwardKey: c.ForwardKey, Trusted: c.Trusted, Tokens: s.newTokens(e.Name, c)}
	if c.MCP != nil {
		// A server's error may quote a value that is hidden from clients.
		confidential := e.Overrides.MayFilter(catalog.Origin{Name: c.Name, Prefix: mount.Prefix.Name})
		server := s.mcpServers.get(e.Name, c, confidential, func(flag *atomic.Bool) mcpSource {
			o := s.mcpOptions(e.Name, c, mount.Prefix, flag)
			if c.MCP.Package != nil {
				return newPackageSource(s.packages, c.MCP, o)
			}
			return source.NewMCP(o)
		})
		mount.Source, mount.Relay, mount.Public, mount.InProcess = server, server, c.MCP.Public, c.Upstream.Hosted
		mount.ClientHeaders, mount.Lock = c.MCP.ClientHeaders, s.newLock(e, c, server)
		return mount
	}
	tools, _ := c.Catalog.WithPrefix(c.Prefix) // the config has checked the names
	mount.Relay = s.newRelay(c.Upstream)
	mount.Source = &source.REST{
		Fixed:                source.NewFixed(tools),
		Cluster:              c.Upstream.Cluster(),
		Origin:               url.URL{Scheme: c.Upstream.URL.Scheme, Host: c.Upstream.URL.Host},
		BasePath:             c.Upstream.URL.EscapedPath(),
		Defaults:             s.upstreamDefaults(c.Upstream),
		Envelope:             source.Envelope(c.Catalog.Envelope),
		HonorsIdempotencyKey: c.Catalog.Deduplicates,
	}
	return mount
}

// mcpOptions gives a package a command of its arguments alone.
func (s *server) mcpOptions(endpoint string, c config.Source, prefix source.Prefix, confidential *atomic.Bool) source.MCPOptions {
	o := source.MCPOptions{
		Name: c.Name, Prefix: prefix, Shared: c.MCP.Shared, Timeout: c.MCP.Timeout, AcceptUnlisted: c.MCP.AcceptUnlisted,
		ChecksArguments: c.MCP.ChecksArguments, CallersAddTools: c.Upstream.Hosted, Realm: c.MCP.Realm,
		Metrics: s.mcpServers.listMetrics.Source(endpoint, c.Name),
		Sessions: session.Options{
			Version: s.options.Version, IdleTimeout: c.MCP.IdleTimeout,
			Log:     s.options.Log.With("endpoint", endpoint, "source", c.Name),
			Metrics: s.mcpServers.sessionMetrics.Source(endpoint, c.Name),
		},
	}
	if c.MCP.IsProcess() {
		o.Command, o.Sessions.Max = &session.Command{Args: slices.Concat(c.MCP.Command, c.MCP.Args), Env: c.MCP.Env, Dir: c.MCP.Dir, Secrets: c.Upstream.Secrets, Confidential: confidential}, c.MCP.MaxProcesses
		o.Defaults = o.Defaults.With(c.Upstream.Credentials)
		return o
	}
	headers := map[string]string{"accept": "application/json, text/event-stream"}
	maps.Copy(headers, c.Upstream.Headers)
	o.Relay, o.Cluster, o.Target = s.newRelay(c.Upstream), c.Upstream.Cluster(), c.Upstream.URL.RequestURI()
	o.Defaults = upstream.NewDefaults(headers, c.Upstream.ClientAddressHeader, s.options.Version).With(c.Upstream.Credentials)
	o.TakesCallersKeys, o.Tokens = c.ForwardKey || c.Upstream.TakesCallersTokens(), s.newTokens(endpoint, c)
	return o
}

// newRelay sends through Envoy if that has the private listener, and otherwise directly.
func (s *server) newRelay(u config.Upstream) gate.Relay {
	switch {
	case u.Hosted:
		return relay.Direct(s.host.transport, u.URL)
	case s.envoyTransport != nil:
		return relay.ViaEnvoy(s.envoyTransport)
	case u.Notary: // only Envoy knows where it listens, and it has no writes
		return nil
	}
	return relay.Direct(newTransport(u.Roots), u.URL)
}

func (s *server) upstreamDefaults(u config.Upstream) upstream.Defaults {
	return upstream.NewDefaults(u.Headers, u.ClientAddressHeader, s.options.Version).With(u.Credentials)
}

// mcpServers keeps each MCP source, with its sessions, processes and lists, through
// the reloads that leave its settings alone.
type mcpServers struct {
	listMetrics    *source.Metrics
	sessionMetrics *session.Metrics

	mu      sync.Mutex
	running map[sourceKey]*mcpServer
	// afterCheck follows each check of a server. It is nil until the servers can be reached, which may need Envoy.
	afterCheck func()
	// lifetime ends when the gateway stops, and every server then closes at once.
	lifetime context.Context
	stop     context.CancelFunc
	closing  sync.WaitGroup
}

type sourceKey struct{ endpoint, source string }

// An mcpSource is a [source.MCP], or a [packageSource].
type mcpSource interface {
	gate.Server
	gate.Relay
	Watch(checked func())
	Close(context.Context)
}

type mcpServer struct {
	mcpSource
	settings config.Source
	// confidential is that of its [session.Command]. A reload changes it in place.
	confidential atomic.Bool
}

func newMCPServers(registerer prometheus.Registerer) *mcpServers {
	m := &mcpServers{listMetrics: source.NewMetrics(registerer), sessionMetrics: session.NewMetrics(registerer), running: map[sourceKey]*mcpServer{}}
	m.lifetime, m.stop = context.WithCancel(context.Background())
	return m
}

func (m *mcpServers) get(endpoint string, settings config.Source, confidential bool, build func(confidential *atomic.Bool) mcpSource) mcpSource {
	m.mu.Lock()
	defer m.mu.Unlock()
	settings.Upstream.Roots = nil // CAPEM says the same, and can be compared
	settings.Trusted = false      // the gate applies it
	key := sourceKey{endpoint, settings.Name}
	if old := m.running[key]; old != nil && reflect.DeepEqual(old.settings, settings) {
		old.confidential.Store(confidential)
		return old.mcpSource
	}
	m.retire(key)
	server := &mcpServer{settings: settings}
	server.confidential.Store(confidential)
	server.mcpSource = build(&server.confidential)
	m.running[key] = server
	if m.afterCheck != nil {
		go server.Watch(m.afterCheck)
	}
	return server.mcpSource
}

// keepOnly retires the servers that a config no longer has.
func (m *mcpServers) keepOnly(cfg *config.Config) {
	wanted := map[sourceKey]bool{}
	for _, e := range cfg.Endpoints {
		for _, c := range e.Sources {
			wanted[sourceKey{e.Name, c.Name}] = c.MCP != nil
		}
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	for key := range m.running {
		if !wanted[key] {
			m.retire(key)
		}
	}
}

// retire closes a server, if there is one, when its calls have ended.
func (m *mcpServers) retire(key sourceKey) {
	if old := m.running[key]; old != nil {
		delete(m.running, key)
		m.closing.Go(func() {
			_ = wait.Sleep(m.lifetime, retireDelay)
			old.Close(m.lifetime)
		})
	}
}

// watch starts to check the servers, and waits a little for their first lists.
func (m *mcpServers) watch(ctx context.Context, afterCheck func()) {
	m.mu.Lock()
	m.afterCheck = afterCheck
	checked := make(chan struct{}, len(m.running))
	for _, server := range m.running {
		first := sync.OnceFunc(func() { checked <- struct{}{} })
		go server.Watch(func() {
			afterCheck()
			first()
		})
	}
	m.mu.Unlock()

	ctx, cancel := context.WithTimeout(ctx, firstListsWait)
	defer cancel()
	for range cap(checked) {
		select {
		case <-checked:
		case <-ctx.Done():
		}
	}
}

// close ends every session and process. It may be called more than once.
func (m *mcpServers) close() {
	m.stop()
	m.keepOnly(&config.Config{})
	m.closing.Wait()
}
