package server

import (
	"errors"
	"fmt"
	"log/slog"
	"syscall"
	"time"

	"mcpgate/catalog"
	"mcpgate/envoy"
	"mcpgate/internal/server/config"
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
	bootstrap := routesFor(cfg.Endpoints)
	bootstrap.Listen, bootstrap.Processor, bootstrap.Notary = listen, processorAddress, notaryAddress
	bootstrap.HostPagesAt = HostPagesBeside(processorAddress)
	bootstrap.TrustedHops, bootstrap.ProxyProtocol = o.TrustedHops, o.ProxyProtocol
	bootstrap.MaxConnections, bootstrap.MaxHeapBytes = o.MaxConnections, uint64(o.MaxHeapMiB)<<20
	if o.TLS.CertFile != "" {
		bootstrap.TLS = &o.TLS
	}
	for _, e := range cfg.Endpoints {
		if e.Auth.SPIFFE != nil && o.TLS.ClientCAFile == "" {
			return envoy.Config{}, fmt.Errorf("endpoint %s knows its callers by their certificates: give --tls-client-ca the trust bundle, along with --tls-cert and --tls-key", e.Name)
		}
	}
	for _, t := range targets(cfg.Endpoints) {
		// A source that can have no cluster costs only its own tools, and the reloader reports it.
		if cluster, err := t.cluster(notaryAddress); err == nil {
			bootstrap.Clusters = append(bootstrap.Clusters, cluster)
		} else if t.shortForm {
			return envoy.Config{}, fmt.Errorf("endpoint %s: %w", t.label, err)
		}
	}
	return bootstrap, nil
}

// A target is an upstream that needs a cluster.
type target struct {
	config.Upstream
	// label is ENDPOINT for a short form, and otherwise ENDPOINT_SOURCE. No endpoint's name has an underscore.
	label     string
	shortForm bool
}

// targets lists the short forms first, because a cluster that several share is made for the first of them.
func targets(endpoints []config.Endpoint) []target {
	var short, others []target
	for _, e := range endpoints {
		for _, s := range e.Sources {
			if e.ShortForm {
				short = append(short, target{s.Upstream, e.Name, true})
			} else if s.Upstream.Cluster() != "" {
				others = append(others, target{s.Upstream, e.Name + "_" + s.Name, false})
			}
		}
	}
	return append(short, others...)
}

func (t target) cluster(notaryAddress envoy.Address) (envoy.Cluster, error) {
	if t.Notary {
		return envoy.NewNotaryCluster(t.label, notaryAddress), nil
	}
	c, err := envoy.NewCluster(t.label, t.URL, t.CAPEM)
	c.ReadyBeforeDNS = !t.shortForm
	return c, err
}

// fitOpenFiles lowers the limit on connections to what the limit on open files allows, so that
// clients cannot take the files that upstreams need. Envoy raises its own soft limit to the hard one.
func (o *EnvoyOptions) fitOpenFiles(log *slog.Logger) {
	var files syscall.Rlimit
	if syscall.Getrlimit(syscall.RLIMIT_NOFILE, &files) != nil {
		return
	}
	if most := envoy.ConnectionsFor(files.Max); most < uint64(o.MaxConnections) {
		o.MaxConnections = uint(most)
		log.Warn("lowering --max-connections to fit the hard limit on open files", "maxConnections", most, "openFiles", files.Max)
	}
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
