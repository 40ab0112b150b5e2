package server

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"net"
	"net/http"
	"reflect"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"mcpgate/gate"
	"mcpgate/gate/identity"
	"mcpgate/gate/relay"
	"mcpgate/gate/source"
	"mcpgate/gate/store"
	"mcpgate/gate/upstream"
	"mcpgate/internal/server/config"
)

// newEndpoints gives each endpoint of a config its source, authenticator and store.
func (s *server) newEndpoints(ctx context.Context, cfg *config.Config) []*gate.Endpoint {
	namespaces := s.newNamespaces(ctx, cfg)
	var endpoints []*gate.Endpoint
	for i, c := range cfg.Endpoints {
		endpoints = append(endpoints, &gate.Endpoint{
			Name:       c.Name,
			Path:       c.Path,
			ServerName: c.Sources[0].Catalog.Name,
			Source:     s.newSource(c),
			Auth:       s.newAuthenticator(c, namespaces[i]),
			Store:      namespaces[i],
			Relay:      s.newRelay(c),
			Limits: gate.Limits{
				Rate:           cmp.Or(c.Limits.Rate, s.options.RateLimit),
				InFlight:       cmp.Or(c.Limits.InFlight, s.options.MaxInFlight),
				CallerInFlight: cmp.Or(c.Limits.CallerInFlight, s.options.MaxCallerInFlight),
			},
			Sessions: c.Sessions,
			Origins:  c.Origins,
			Kenwea:   c.Kenwea,
		})
	}
	return endpoints
}

func (s *server) newNamespaces(ctx context.Context, cfg *config.Config) []*store.Namespace {
	var endpoints []store.Endpoint
	for _, c := range cfg.Endpoints {
		endpoints = append(endpoints, store.Endpoint{Name: c.Name, Identity: cfg.Identity(c)})
	}
	return s.store.Namespaces(ctx, endpoints...)
}

func (s *server) newSource(c config.Endpoint) gate.Source {
	return &source.REST{
		Catalog:              c.Sources[0].Catalog.Catalog,
		Cluster:              c.Sources[0].Upstream.Cluster(),
		BasePath:             c.Sources[0].Upstream.URL.EscapedPath(),
		Defaults:             s.upstreamDefaults(c.Sources[0].Upstream),
		Envelope:             source.Envelope(c.Sources[0].Catalog.Envelope),
		HonorsIdempotencyKey: c.Sources[0].Catalog.Deduplicates,
	}
}

// newRelay sends through Envoy if that has the private listener, and otherwise directly.
func (s *server) newRelay(c config.Endpoint) gate.Relay {
	switch {
	case s.envoyTransport != nil:
		return relay.ViaEnvoy(s.envoyTransport)
	case c.Sources[0].Upstream.Notary: // only Envoy knows where it listens, and it has no writes
		return nil
	}
	return relay.Direct(newTransport(c.Sources[0].Upstream.Roots), c.Sources[0].Upstream.URL)
}

func (s *server) upstreamDefaults(u config.Upstream) upstream.Defaults {
	return upstream.NewDefaults(u.Headers, u.ClientAddressHeader, s.options.Version)
}

func (s *server) newAuthenticator(c config.Endpoint, keys identity.KeyStore) gate.Authenticator {
	switch auth := c.Auth; {
	case auth.Identify != nil:
		return s.newIdentifier(c, keys)
	case auth.SameAs != "": // the config ensures that it names an earlier endpoint with identify
		return identity.SameAs{Identifier: s.auth.identifiers[auth.SameAs].value}
	case auth.OAuth != nil:
		return s.newOAuth(c)
	case auth.SPIFFE != nil:
		return auth.SPIFFE
	}
	return identity.None{}
}

func (s *server) newIdentifier(c config.Endpoint, keys identity.KeyStore) *identity.Identifier {
	id := c.Auth.Identify
	route := identity.Route{
		URL:        id.URL,
		Defaults:   upstream.NewDefaults(id.Headers, "", s.options.Version),
		Mapping:    id.Mapping,
		ErrorCode:  c.Sources[0].Catalog.Envelope.ErrorCode,
		ForwardKey: id.ForwardKey,
	}
	roots := id.Roots
	if id.Path != "" {
		route.URL, roots = c.Sources[0].Upstream.URL.String()+id.Path, c.Sources[0].Upstream.Roots
	}
	// Otherwise the upstream's headers may hold the gateway's own credential. Another
	// service must not see that, and the upstream might accept any key that came with it.
	if id.Path != "" && id.ForwardKey {
		route.Defaults = s.upstreamDefaults(c.Sources[0].Upstream)
	}
	return s.auth.identifiers.get(c.Name, route, roots, func() *identity.Identifier {
		log := s.options.Log.With("endpoint", c.Name)
		return identity.NewIdentifier(route, newTransport(roots), keys, s.auth.metrics.Endpoint(c.Name), log)
	})
}

func (s *server) newOAuth(c config.Endpoint) *identity.OAuth {
	o := c.Auth.OAuth
	keys := s.auth.keySets.get(c.Name, [2]string{o.Issuer, o.KeysURL}, o.Roots, func() *identity.KeySet {
		transport := newTransport(o.Roots)
		transport.Proxy = http.ProxyFromEnvironment // an issuer is often outside the network
		return identity.NewKeySet(o.Issuer, o.KeysURL, transport, s.options.Log.With("endpoint", c.Name))
	})
	return identity.NewOAuth(o.Resource, keys, s.auth.metrics.Endpoint(c.Name))
}

// newTransport connects as Envoy does: directly, whatever proxy the environment names.
func newTransport(roots *x509.CertPool) *http.Transport {
	const connectTimeout = 5 * time.Second
	return &http.Transport{
		TLSClientConfig:     &tls.Config{MinVersion: tls.VersionTLS12, RootCAs: roots},
		DialContext:         (&net.Dialer{Timeout: connectTimeout}).DialContext,
		TLSHandshakeTimeout: connectTimeout,
		MaxIdleConnsPerHost: 256,
		IdleConnTimeout:     upstream.IdleTimeout,
	}
}

// authState is what the authenticators keep across reloads.
type authState struct {
	metrics     *identity.Metrics
	identifiers reusable[*identity.Identifier]
	keySets     reusable[*identity.KeySet]
}

func newAuthState(registerer prometheus.Registerer) authState {
	return authState{
		metrics:     identity.NewMetrics(registerer),
		identifiers: reusable[*identity.Identifier]{},
		keySets:     reusable[*identity.KeySet]{},
	}
}

// reusable holds a value for each endpoint, so that a reload which leaves its
// settings alone does not empty its cache.
type reusable[T any] map[string]built[T]

type built[T any] struct {
	value    T
	settings any
	roots    *x509.CertPool
}

func (r reusable[T]) get(endpoint string, settings any, roots *x509.CertPool, build func() T) T {
	if old := r[endpoint]; !reflect.DeepEqual(old.settings, settings) || !old.roots.Equal(roots) {
		r[endpoint] = built[T]{value: build(), settings: settings, roots: roots}
	}
	return r[endpoint].value
}
