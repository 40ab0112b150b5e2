package processor

import (
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"log/slog"
	"net/http"
	"os"
	"strings"
	"time"

	"mcpgate/extproc/gate"
	"mcpgate/extproc/identity"
	"mcpgate/extproc/store"
	"mcpgate/internal/config"
)

func newEndpoints(cfg *config.Config, redis *store.Store, log *slog.Logger) (all []*gate.Endpoint, _ error) {
	byName := map[string]*gate.Endpoint{}
	for _, c := range cfg.Endpoints {
		e, err := newEndpoint(c, redis, log)
		if err != nil {
			return nil, fmt.Errorf("endpoint %s: %w", c.Name, err)
		}
		if e.SameAs = byName[c.Auth.SameAs]; e.SameAs != nil {
			e.Identifier = e.SameAs.Identifier
		}
		all, byName[c.Name] = append(all, e), e
	}
	return all, nil
}

func newEndpoint(c config.Endpoint, redis *store.Store, log *slog.Logger) (*gate.Endpoint, error) {
	e := &gate.Endpoint{
		Name: c.Name, Path: c.Path, Catalog: c.Catalog, Store: redis.Space(c.Name),
		Sessions: c.Sessions, Origins: c.Origins, Kenwea: c.Kenwea,
		Upstream: gate.Upstream{BasePath: c.Upstream.URL.EscapedPath(), ClientAddressHeader: strings.ToLower(c.Upstream.ClientAddressHeader)},
	}
	for name, value := range c.Upstream.Headers {
		e.Upstream.Headers.Add(strings.ToLower(name), value)
	}
	if identify := c.Auth.Identify; identify != nil {
		transport, err := newTransport(c.Upstream.CAFile)
		if err != nil {
			return nil, err
		}
		route := identity.Route{
			URL: c.Upstream.URL.String() + identify.Path, Transport: transport,
			Actor: identify.Actor, Policy: identify.Policy, ErrorCode: c.Catalog.Envelope.ErrorCode,
		}
		e.Identifier = identity.New(route, e.Store, log.With("endpoint", c.Name))
	}
	return e, nil
}

// newTransport reaches the upstream as Envoy does: directly, whatever proxy the
// environment names, and trusting the same authority.
func newTransport(caFile string) (*http.Transport, error) {
	transport := &http.Transport{
		TLSClientConfig:     &tls.Config{MinVersion: tls.VersionTLS12},
		MaxIdleConnsPerHost: 256,
		IdleConnTimeout:     4 * time.Second, // sooner than Node and uvicorn close theirs
	}
	if caFile == "" {
		return transport, nil
	}
	pem, err := os.ReadFile(caFile)
	if err != nil {
		return nil, fmt.Errorf("%w; correct upstream.caFile", err)
	}
	transport.TLSClientConfig.RootCAs = x509.NewCertPool()
	if !transport.TLSClientConfig.RootCAs.AppendCertsFromPEM(pem) {
		return nil, fmt.Errorf("%s holds no PEM certificate; correct upstream.caFile", caFile)
	}
	return transport, nil
}
