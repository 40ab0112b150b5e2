package main

import (
	"errors"
	"fmt"
	"os"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"mcpgate/envoy"
	"mcpgate/internal/server/config"
)

func envoyConfigCommand() *cobra.Command {
	var (
		endpoints endpointFlags
		edge      edgeFlags
		processor = loopback(processorPort)
		notary    = loopback(notaryPort)
		admin     addressFlag
		out       string
	)
	cmd := &cobra.Command{
		Use:     "envoy-config",
		Short:   "Print the Envoy configuration that goes with extproc",
		Example: "  mcpgate envoy-config > envoy.yaml && envoy -c envoy.yaml",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			cfg, err := endpoints.load()
			if err != nil {
				return err
			}
			bootstrap, err := edge.bootstrap(cfg, notary.Address)
			if err != nil {
				return err
			}
			bootstrap.Processor = processor.Address
			if cmd.Flags().Changed("admin") {
				bootstrap.Admin = &admin.Address
			}
			if out != "" {
				if err := bootstrap.WriteFile(out); err != nil {
					return fmt.Errorf("%w\nGive --out a file in a writable folder", err)
				}
				return nil
			}
			if err = bootstrap.Render(os.Stdout); errors.Is(err, envoy.ErrNeedsFile) {
				return fmt.Errorf("%w: add --out FILE", err)
			}
			return err
		},
	}
	endpoints.register(cmd.Flags())
	edge.register(cmd.Flags())
	cmd.Flags().Var(&processor, "processor", "where extproc listens: host:port or unix:PATH")
	cmd.Flags().Var(&notary, "notary", "where notary serve listens: host:port or unix:PATH")
	cmd.Flags().Var(&admin, "admin", "where to serve Envoy's admin interface, which has no authentication: ip:port or unix:PATH")
	cmd.Flags().StringVar(&out, "out", "", "write to this `file`, and with TLS to others beside it")
	return cmd
}

// edgeFlags describe Envoy's side of the gateway.
type edgeFlags struct {
	listen                      addressFlag
	tls                         envoy.TLS
	trustedHops, maxConnections uint
	maxHeapMiB                  uint32
	proxyProtocol               bool
}

func (f *edgeFlags) register(flags *pflag.FlagSet) {
	f.listen = loopback(8083)
	flags.Var(&f.listen, "listen", "where agents connect; port 0 picks a free one")
	flags.StringVar(&f.tls.CertFile, "tls-cert", "", "PEM `file` of the certificate chain; without one, plain HTTP")
	flags.StringVar(&f.tls.KeyFile, "tls-key", "", "PEM `file` of the private key")
	flags.StringVar(&f.tls.ClientCAFile, "tls-client-ca", "", "PEM `file` of the authorities that a client's certificate, if it shows one, must chain to")
	flags.BoolVar(&f.proxyProtocol, "proxy-protocol", false, "take each client's address from a PROXY header, and refuse connections without one")
	flags.UintVar(&f.trustedHops, "trusted-hops", 0, "proxies in front that append to X-Forwarded-For")
	flags.UintVar(&f.maxConnections, "max-connections", 10000, "most client connections at once")
	flags.Uint32Var(&f.maxHeapMiB, "max-heap-mib", 2048, "Envoy's memory budget, near which it refuses new requests")
	fromEnvironment(flags, "listen", "KENWEA_MCP_ADDR")
}

// bootstrap leaves the processor's and the admin address to the caller.
func (f *edgeFlags) bootstrap(cfg *config.Config, notary envoy.Address) (envoy.Config, error) {
	if f.maxConnections == 0 || f.maxHeapMiB == 0 {
		return envoy.Config{}, errors.New("a limit of 0 would refuse every request: raise --max-connections or --max-heap-mib")
	}
	if (f.tls.CertFile == "") != (f.tls.KeyFile == "") {
		return envoy.Config{}, errors.New("TLS needs a certificate and its key: give both --tls-cert and --tls-key")
	}
	if f.tls.ClientCAFile != "" && f.tls.CertFile == "" {
		return envoy.Config{}, errors.New("client certificates need TLS: add --tls-cert and --tls-key, or drop --tls-client-ca")
	}
	address, err := resolve("--listen", f.listen.Address)
	if err != nil {
		return envoy.Config{}, err
	}
	bootstrap := envoy.Config{
		Listen:         address,
		TrustedHops:    f.trustedHops,
		ProxyProtocol:  f.proxyProtocol,
		Timeout:        longestCall,
		MaxConnections: f.maxConnections,
		MaxHeapBytes:   uint64(f.maxHeapMiB) << 20,
	}
	if f.tls.CertFile != "" {
		bootstrap.TLS = &f.tls
	}
	for _, e := range cfg.Endpoints {
		if e.Auth.SPIFFE != nil && f.tls.ClientCAFile == "" {
			return envoy.Config{}, fmt.Errorf("endpoint %s knows its callers by their certificates: give --tls-client-ca the trust bundle, along with --tls-cert and --tls-key", e.Name)
		}
		endpoint, err := envoy.NewEndpoint(e.Name, e.Path, e.Upstream.URL, e.Upstream.CAFile)
		if err != nil {
			return envoy.Config{}, fmt.Errorf("endpoint %s: %w", e.Name, err)
		}
		if e.Upstream.Notary {
			endpoint.Upstream, endpoint.OpenPaths = notary, notaryOpenPaths
		}
		bootstrap.Endpoints = append(bootstrap.Endpoints, endpoint)
	}
	return bootstrap, nil
}

// preflight finds the mistakes that Envoy would report less clearly. It only
// makes sense on the host where Envoy is to run.
func preflight(bootstrap envoy.Config) error {
	if files := bootstrap.TLS; files != nil {
		if err := files.Check(); err != nil {
			return fmt.Errorf("cannot use the certificate: %w\nGive --tls-cert a PEM certificate chain, --tls-key its unencrypted PEM key, and any --tls-client-ca PEM certificates", err)
		}
	}
	l, err := listen("--listen", bootstrap.Listen)
	if err != nil {
		return err
	}
	return l.Close()
}
