package server

import (
	"errors"
	"fmt"
	"time"

	"mcpgate/catalog"
	"mcpgate/envoy"
	"mcpgate/internal/server/config"
	"mcpgate/notary"
)

// maxCallDuration bounds every request, whichever catalog a reload brings. It is
// the longest timeout of a tool, plus a minute for the request to arrive and be checked.
const maxCallDuration = catalog.MaxTimeout + time.Minute

// EnvoyOptions configure the listener that clients connect to.
type EnvoyOptions struct {
	Listen envoy.Address
	// TLS is left empty for plain HTTP.
	TLS            envoy.TLS
	ProxyProtocol  bool
	TrustedHops    uint
	MaxConnections uint
	MaxHeapMiB     uint32
}

func (o EnvoyOptions) validate() error {
	switch {
	case o.MaxConnections == 0 || o.MaxHeapMiB == 0:
		return errors.New("a limit of 0 would refuse every request: raise --max-connections or --max-heap-mib")
	case (o.TLS.CertFile == "") != (o.TLS.KeyFile == ""):
		return errors.New("TLS needs a certificate and its key: give both --tls-cert and --tls-key")
	case o.TLS.ClientCAFile != "" && o.TLS.CertFile == "":
		return errors.New("client certificates need TLS: add --tls-cert and --tls-key, or drop --tls-client-ca")
	}
	return nil
}

// Bootstrap returns the Envoy configuration that serves the endpoints of cfg.
// It has no admin interface.
func (o EnvoyOptions) Bootstrap(cfg *config.Config, processorAddress, notaryAddress envoy.Address) (envoy.Config, error) {
	if err := o.validate(); err != nil {
		return envoy.Config{}, err
	}
	listen, err := resolve("--listen", o.Listen)
	if err != nil {
		return envoy.Config{}, err
	}
	bootstrap := envoy.Config{
		Listen:         listen,
		Processor:      processorAddress,
		TrustedHops:    o.TrustedHops,
		ProxyProtocol:  o.ProxyProtocol,
		Timeout:        maxCallDuration,
		MaxConnections: o.MaxConnections,
		MaxHeapBytes:   uint64(o.MaxHeapMiB) << 20,
	}
	if o.TLS.CertFile != "" {
		bootstrap.TLS = &o.TLS
	}
	for _, e := range cfg.Endpoints {
		if e.Auth.SPIFFE != nil && o.TLS.ClientCAFile == "" {
			return envoy.Config{}, fmt.Errorf("endpoint %s knows its callers by their certificates: give --tls-client-ca the trust bundle, along with --tls-cert and --tls-key", e.Name)
		}
		endpoint, err := envoy.NewEndpoint(e.Name, e.Path, e.Upstream.URL, e.Upstream.CAFile)
		if err != nil {
			return envoy.Config{}, fmt.Errorf("endpoint %s: %w", e.Name, err)
		}
		if e.Upstream.Notary {
			endpoint.Upstream = notaryAddress
			endpoint.OpenPaths = []string{notary.KeysPath, notary.KeyPath}
		}
		bootstrap.Endpoints = append(bootstrap.Endpoints, endpoint)
	}
	return bootstrap, nil
}

// preflight finds the mistakes that Envoy would report less clearly: unusable
// TLS files and a busy port. It must run on the same host as Envoy.
func preflight(bootstrap envoy.Config) error {
	if bootstrap.TLS != nil {
		if err := bootstrap.TLS.Check(); err != nil {
			return fmt.Errorf("cannot use the certificate: %w\nGive --tls-cert a PEM certificate chain, --tls-key its unencrypted PEM key, and any --tls-client-ca PEM certificates", err)
		}
	}
	l, err := Listen("--listen", bootstrap.Listen)
	if err != nil {
		return err
	}
	return l.Close()
}
