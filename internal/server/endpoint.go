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
	"mcpgate/gate/store"
	"mcpgate/gate/token"
	"mcpgate/gate/upstream"
	"mcpgate/internal/server/config"
)

// newEndpoints gives each endpoint of a config its sources, authenticator and store.
func (s *server) newEndpoints(ctx context.Context, cfg *config.Config) []*gate.Endpoint {
	namespaces := s.newNamespaces(ctx, cfg)
	s.host.config.Store(cfg)
	var endpoints []*gate.Endpoint
	for i, c := range cfg.Endpoints {
		var mounts []*gate.Mount
		for _, source := range c.Sources {
			mount := s.newMount(c, source)
			mount.Destination = cfg.Destination(source)
			mounts = append(mounts, mount)
		}
		callers := s.newAuthenticator(cfg, c, namespaces[i])
		identify := cmp.Or(c.Auth.Identify, &config.Identify{})
		endpoints = append(endpoints, &gate.Endpoint{
			Name:          c.Name,
			Path:          c.Path,
			ServerName:    serverName(c),
			Sources:       mounts,
			Routed:        c.ShortForm,
			FixedClusters: s.envoyTransport == nil,
			Search:        c.Search,
			PortableNames: c.PortableNames,
			Listed:        c.Listed,
			Overrides:     c.Overrides,
			Auth:          callers,
			Approval:      newApproval(cfg, c, callers, namespaces[i]),
			Store:         namespaces[i],
			Limits: gate.Limits{
				Rate:           cmp.Or(c.Limits.Rate, s.options.RateLimit),
				InFlight:       cmp.Or(c.Limits.InFlight, s.options.MaxInFlight),
				CallerInFlight: cmp.Or(c.Limits.CallerInFlight, s.options.MaxCallerInFlight),
				RequestBytes:   c.Limits.RequestBytes,
				UploadTools:    c.Limits.UploadTools,
			},
			KeyArgument: identify.KeyArgument,
			KeyPath:     identify.KeyPath,
			TokenPath:   identify.TokenPath,
			OAuthPath:   s.host.oauthPath(identify.OAuthPath),
			Sessions:    c.Sessions,
			Origins:     c.Origins,
			Kenwea:      c.Kenwea,

			ConfigVersion:     cfg.Version,
			AuditedAttributes: c.AuditedAttributes,
		})
	}
	s.mcpServers.keepOnly(cfg)
	s.host.fitWaits(endpoints)
	return endpoints
}

func serverName(c config.Endpoint) string {
	if c.ShortForm {
		return c.Sources[0].Catalog.Name
	}
	return c.Name
}

func (s *server) newNamespaces(ctx context.Context, cfg *config.Config) []*store.Namespace {
	var endpoints []store.Endpoint
	for _, c := range cfg.Endpoints {
		endpoints = append(endpoints, store.Endpoint{Name: c.Name, Identity: cfg.Identity(c)})
	}
	return s.store.Namespaces(ctx, endpoints...)
}

func (s *server) newAuthenticator(cfg *config.Config, c config.Endpoint, keys identity.KeyStore) gate.Authenticator {
	switch auth, keyFile := c.Auth, cfg.Authority(c).Auth.Keys; {
	case keyFile != nil:
		return keyFile.Keys
	case auth.Identify != nil:
		return s.newIdentifier(c, keys)
	case auth.SameAs != "": // the config ensures that it names an earlier endpoint with identify
		return identity.SameAs{Identifier: s.auth.identifiers[auth.SameAs].value}
	case auth.OAuth != nil:
		return s.newOAuth(c, keys)
	case auth.SPIFFE != nil:
		return auth.SPIFFE
	}
	return identity.None{}
}

func (s *server) newIdentifier(c config.Endpoint, keys identity.KeyStore) *identity.Identifier {
	id := c.Auth.Identify
	route := identity.Route{
		URL:           id.URL,
		Defaults:      upstream.NewDefaults(id.Headers, "", s.options.Version).With(upstream.Credentials{CallerKey: id.CallerKey}),
		Places:        []upstream.KeyPlace{id.CallerKey},
		Mapping:       id.Mapping,
		DelegatedKey:  id.DelegatedKey,
		RefusesWith:   id.RefusesWith,
		AnonymousID:   id.AnonymousID,
		QuoteRefusals: id.QuoteRefusals,
		ForwardKey:    c.ForwardsKey(), // the gate gives it only to the sources that may see it
	}
	api, roots := c.Source(id.Source), id.Roots
	if c.ShortForm {
		api = &c.Sources[0]
	}
	if api != nil && api.Catalog != nil {
		route.ErrorCode = api.Catalog.Envelope.ErrorCode
	}
	if id.Path != "" {
		route.URL, roots = api.Upstream.URL.String()+id.Path, api.Upstream.Roots
	}
	// Otherwise the upstream's headers may hold the gateway's own credential. Another
	// service must not see that, and the upstream might accept any key that came with it.
	if id.Path != "" && api.ForwardKey {
		service := api.Upstream
		service.CallerKey = id.CallerKey
		route.Defaults = s.upstreamDefaults(service)
		if bare, had := service.WithoutSharedCredentials(); had && !c.Kenwea { // Kenwea's contract counts identify requests
			route.WithoutShared = new(s.upstreamDefaults(bare))
		}
	}
	for _, source := range c.Sources {
		route.Places = append(route.Places, source.Upstream.CallerKey)
	}
	return s.auth.identifiers.get(c.Name, []any{route, id.Hosted}, roots, func() *identity.Identifier {
		log, transport := s.options.Log.With("endpoint", c.Name), newTransport(roots)
		if id.Hosted {
			transport = s.host.transport
		}
		return identity.NewIdentifier(route, transport, keys, s.auth.metrics.Endpoint(c.Name), log)
	})
}

func (s *server) newOAuth(c config.Endpoint, inUse identity.KeyStore) *identity.OAuth {
	o, log, metrics := c.Auth.OAuth, s.options.Log.With("endpoint", c.Name), s.auth.metrics.Endpoint(c.Name)
	if o.Introspection != nil {
		return s.auth.introspecting.get(c.Name, []any{o.Resource, o.Introspection}, o.Roots, func() *identity.OAuth {
			return identity.NewIntrospectingOAuth(o.Resource, *o.Introspection, newIssuerTransport(o.Roots), inUse, metrics, log)
		})
	}
	keys := s.auth.keySets.get(c.Name, [2]string{o.Issuer, o.KeysURL}, o.Roots, func() *identity.KeySet {
		return identity.NewKeySet(o.Issuer, o.KeysURL, newIssuerTransport(o.Roots), log)
	})
	return identity.NewOAuth(o.Resource, keys, metrics)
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

// authState is what the authenticators, and the sources of tokens, keep across reloads.
type authState struct {
	metrics       *identity.Metrics
	identifiers   reusable[*identity.Identifier]
	keySets       reusable[*identity.KeySet]
	introspecting reusable[*identity.OAuth]

	tokenMetrics *token.Metrics
	tokens       reusable[*token.Source]
}

func newAuthState(registerer prometheus.Registerer) authState {
	return authState{
		metrics:       identity.NewMetrics(registerer),
		identifiers:   reusable[*identity.Identifier]{},
		keySets:       reusable[*identity.KeySet]{},
		introspecting: reusable[*identity.OAuth]{},

		tokenMetrics: token.NewMetrics(registerer),
		tokens:       reusable[*token.Source]{},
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
