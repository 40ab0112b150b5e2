package server

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"net/http"
	"reflect"
	"strings"
	"time"

	"mcpgate/gate"
	"mcpgate/gate/identity"
	"mcpgate/internal/server/config"
)

func (p *server) newEndpoints(cfg *config.Config) (all []*gate.Endpoint) {
	byName := map[string]*gate.Endpoint{}
	for _, c := range cfg.Endpoints {
		o := p.options
		e := &gate.Endpoint{
			Name: c.Name, Path: c.Path, Catalog: c.Catalog.Catalog, Upstream: newUpstream(c.Upstream), Store: p.store.Space(c.Name),
			Envelope: c.Catalog.Envelope, Deduplicates: c.Catalog.Deduplicates,
			Sessions: c.Sessions, Origins: c.Origins, Kenwea: c.Kenwea, Auth: p.authenticator(c), ForwardsKey: c.ForwardsKey(),
			Limits: gate.Limits{
				Rate:           cmp.Or(c.Limits.Rate, o.RateLimit),
				InFlight:       cmp.Or(c.Limits.InFlight, o.MaxInFlight),
				CallerInFlight: cmp.Or(c.Limits.CallerInFlight, o.MaxCallerInFlight),
			},
		}
		switch lender, id := byName[c.Auth.SameAs], c.Auth.Identify; {
		case lender != nil:
			e.Auth, e.Asked = lender.Auth, lender.Asked
		case id != nil && id.Path != "" && id.ForwardKey:
			e.Asked = e.Upstream
		case id != nil:
			// The upstream's headers are secrets from another service. The upstream
			// itself could take them for the caller's, and so accept any key.
			e.Asked = newUpstream(config.Upstream{URL: c.Upstream.URL, Headers: id.Headers})
		case c.Auth.OAuth != nil || c.Auth.SPIFFE != nil:
			e.Closed = true // most clients start to authorize only when their first message is refused
		}
		all, byName[c.Name] = append(all, e), e
	}
	return all
}

func newUpstream(c config.Upstream) gate.Upstream {
	u := gate.Upstream{BasePath: c.URL.EscapedPath(), ClientAddressHeader: strings.ToLower(c.ClientAddressHeader)}
	for name, value := range c.Headers {
		u.Headers.Add(strings.ToLower(name), value)
	}
	return u
}

// A keptAuth outlives a reload that leaves its settings alone, and so keeps
// its cache, its issuer's keys and its memory of bad ones.
type keptAuth struct {
	identity.Authenticator
	settings any
	roots    *x509.CertPool
}

func (p *server) authenticator(c config.Endpoint) identity.Authenticator {
	log := p.options.Log.With("endpoint", c.Name)
	keep := func(settings any, roots *x509.CertPool, build func(*http.Transport) identity.Authenticator) identity.Authenticator {
		if kept := p.auths[c.Name]; !reflect.DeepEqual(kept.settings, settings) || !kept.roots.Equal(roots) {
			p.auths[c.Name] = keptAuth{build(newTransport(roots)), settings, roots}
		}
		return p.auths[c.Name].Authenticator
	}
	switch id, oauth := c.Auth.Identify, c.Auth.OAuth; {
	case id != nil:
		route, roots := identity.Route{URL: id.URL, Mapping: id.Mapping, ErrorCode: c.Catalog.Envelope.ErrorCode}, id.Roots
		if id.Path != "" {
			route.URL, roots = c.Upstream.URL.String()+id.Path, c.Upstream.Roots
		}
		return keep(route, roots, func(transport *http.Transport) identity.Authenticator {
			route.Transport = transport
			return identity.New(c.Name, route, p.store.Space(c.Name), log)
		})
	case oauth != nil:
		kept := keep([2]string{oauth.Issuer, oauth.KeysURL}, oauth.Roots, func(transport *http.Transport) identity.Authenticator {
			transport.Proxy = http.ProxyFromEnvironment // an issuer is often outside the network
			return identity.NewOAuth(c.Name, oauth.Resource, transport, log)
		})
		return kept.(*identity.OAuth).With(oauth.Resource)
	case c.Auth.SPIFFE != nil:
		return c.Auth.SPIFFE
	}
	return nil
}

// newTransport connects as Envoy does: directly, whatever proxy the environment names.
func newTransport(roots *x509.CertPool) *http.Transport {
	return &http.Transport{
		TLSClientConfig:     &tls.Config{MinVersion: tls.VersionTLS12, RootCAs: roots},
		MaxIdleConnsPerHost: 256,
		IdleConnTimeout:     4 * time.Second, // sooner than Node and uvicorn close theirs
	}
}
