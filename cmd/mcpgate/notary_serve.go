package main

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"time"

	"github.com/prometheus/client_golang/prometheus/promhttp"
	"github.com/spf13/cobra"

	"mcpgate/envoy"
	"mcpgate/internal/server"
)

const notaryPort = 9003

func notaryServeCommand() *cobra.Command {
	var (
		flags   signerFlags
		address = loopback(notaryPort)
		socket  string
		ops     addressFlag
	)
	cmd := &cobra.Command{
		Use:   "serve",
		Short: "Run the signer alone, behind a gateway",
		Args:  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			serving, draining := signals()
			signer, err := flags.open(socket, newLog())
			if err != nil {
				return err
			}
			l, err := server.Listen("--listen", address.Address)
			if err != nil {
				return err
			}
			if cmd.Flags().Changed("ops-listen") {
				stop, err := serveNotaryOps(ops.Address)
				if err != nil {
					return err
				}
				defer stop()
			}
			fmt.Printf("Notary: %s\nReady. Press Ctrl-C to stop.\n", l.Addr())
			return serveHTTP(serving, draining, l, signer.Handler())
		},
	}
	flags.register(cmd.Flags(), "")
	cmd.Flags().Var(&address, "listen", "where Envoy connects: host:port or unix:PATH")
	cmd.Flags().StringVar(&socket, "runner", "", "`path` of the socket of `mcpgate notary runner`")
	cmd.Flags().Var(&ops, "ops-listen", "where to serve /metrics and /livez; by default nowhere")
	_ = cmd.MarkFlagRequired("runner")
	return cmd
}

func serveNotaryOps(address envoy.Address) (stop func(), _ error) {
	l, err := server.Listen("--ops-listen", address)
	if err != nil {
		return nil, err
	}
	mux := http.NewServeMux()
	mux.Handle("GET /metrics", promhttp.Handler())
	mux.HandleFunc("GET /livez", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, "ok") })
	fmt.Printf("Operations: http://%s (/metrics, /livez)\n", l.Addr())
	ctx, stop := context.WithCancel(context.Background())
	go func() { _ = serveHTTP(ctx, ctx, l, mux) }() // a failure shows as a silent /livez
	return stop, nil
}

// startSidecar runs the signer in this process, and the runner as a child that has no key.
func (f *signerFlags) startSidecar(setup server.NotarySetup, log *slog.Logger) (stop func(), _ error) {
	f.publicURL = cmp.Or(f.publicURL, setup.GatewayURL)
	child, err := startRunner(setup.Dir)
	if err != nil {
		return nil, err
	}
	signer, err := f.open(child.socket, log)
	var l net.Listener
	if err == nil {
		l, err = net.Listen("unix", setup.Socket)
	}
	if err != nil {
		child.stop()
		return nil, err
	}
	ctx, cancel := context.WithCancel(context.Background())
	signer.Lifetime = ctx
	setup.Supervise(child.wait)
	setup.Supervise(func() error { return fmt.Errorf("the notary stopped: %w", serveHTTP(ctx, ctx, l, signer.Handler())) })
	return func() { cancel(); child.stop() }, nil
}

// serveHTTP serves until serving ends, then waits for open requests until draining does.
func serveHTTP(serving, draining context.Context, l net.Listener, handler http.Handler) error {
	server := &http.Server{Handler: handler, ReadHeaderTimeout: 10 * time.Second}
	defer server.Close()
	failed := make(chan error, 1)
	go func() { failed <- server.Serve(l) }()
	select {
	case err := <-failed:
		return err
	case <-serving.Done():
		_ = server.Shutdown(draining) // an error means only that the wait was cut short
		return nil
	}
}
