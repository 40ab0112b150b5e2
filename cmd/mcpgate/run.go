package main

import (
	"cmp"
	"context"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"mcpgate/envoy"
	"mcpgate/internal/server/config"
)

type runFlags struct {
	endpoints endpointFlags
	edge      edgeFlags
	service   serviceFlags
	notary    signerFlags
	envoy     string
	demo      bool
}

func runCommand() *cobra.Command {
	var f runFlags
	cmd := &cobra.Command{
		Use:     "run",
		Short:   "Run the gateway: Envoy, the processor and the notary",
		Example: "  mcpgate run --demo\n  mcpgate run --config mcpgate.yaml --redis embedded",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if f.demo {
				return f.runDemo(cmd.Flags())
			}
			cfg, err := f.endpoints.load()
			if err != nil {
				return err
			}
			return f.run(cfg, func(string) string { return "" })
		},
	}
	flags := cmd.Flags()
	f.endpoints.register(flags)
	f.edge.register(flags)
	f.service.register(flags)
	f.notary.register(flags, "notary-")
	flags.BoolVar(&f.demo, "demo", false, "serve a demo marketplace from memory, and print keys to try")
	flags.StringVar(&f.envoy, "envoy", "", "Envoy `binary`; by default the one on PATH or from make envoy")
	fromEnvironment(flags, "envoy", "MCPGATE_ENVOY")
	return cmd
}

// run serves cfg until a signal or a failure. The text from intro, which gets
// the gateway's base URL, is printed once it is ready.
func (f *runFlags) run(cfg *config.Config, intro func(base string) string) error {
	serving, draining := signals()
	dir, err := os.MkdirTemp("", "mcpgate-")
	if err != nil {
		return badTempDir(err)
	}
	defer os.RemoveAll(dir)
	notaryAddress := envoy.Address{Socket: filepath.Join(dir, "notary")}
	bootstrap, err := f.edge.bootstrap(cfg, notaryAddress)
	if err != nil {
		return err
	}
	if err := preflight(bootstrap); err != nil {
		return err
	}
	binary, err := envoy.Find(draining, f.envoy)
	if err != nil {
		return err
	}

	command, l, err := prepare(dir, bootstrap)
	if err != nil {
		return badTempDir(err)
	}
	defer l.Close()
	f.service.envoyAdmin = command.AdminSocket
	s, err := f.service.start(draining, cfg, l)
	if err != nil {
		return err
	}
	// Envoy is gone by then, so the streams have only their records to write.
	defer s.stop(draining, 5*time.Second)

	command.Binary, command.Log = binary, s.log
	proxy, err := command.Start(serving)
	if err != nil {
		if serving.Err() != nil {
			return nil // a signal, not a failure
		}
		return fmt.Errorf("%w\nCorrect what Envoy reports; `mcpgate envoy-config` prints the configuration that it was given", err)
	}
	defer proxy.Stop()
	s.watch(proxy.Wait)
	s.log.Info("envoy started", "binary", binary, "pid", proxy.PID())

	base := baseURL("http", proxy.Addr)
	if bootstrap.TLS != nil {
		base = baseURL("https", proxy.Addr)
		go bootstrap.TLS.Follow(serving, s.log)
	}
	if cfg.UsesNotary() {
		f.notary.publicURL = cmp.Or(f.notary.publicURL, base)
		stop, err := f.notary.startSidecar(s, notaryAddress, dir)
		if err != nil {
			return err
		}
		defer stop()
	}
	if err := s.serve(serving, intro(base)+endpointLines(base, cfg)); err != nil {
		return err
	}

	ctx, cancel := context.WithTimeout(draining, f.service.drainDelay+longestCall)
	defer cancel()
	if err := proxy.Drain(ctx, f.service.drainDelay); err != nil {
		s.log.Warn("stopping before the drain is complete", "error", err)
	}
	return nil
}

// prepare puts the inner links and Envoy's configuration in the private folder
// dir, and returns the processor's listener.
func prepare(dir string, bootstrap envoy.Config) (envoy.Command, net.Listener, error) {
	command := envoy.Command{ConfigFile: filepath.Join(dir, "envoy.yaml"), AdminSocket: filepath.Join(dir, "admin")}
	bootstrap.Admin = &envoy.Address{Socket: command.AdminSocket}
	bootstrap.Processor = envoy.Address{Socket: filepath.Join(dir, "extproc")}
	if bootstrap.TLS != nil {
		bootstrap.TLS.Trigger = dir
	}
	if err := bootstrap.WriteFile(command.ConfigFile); err != nil {
		return command, nil, err
	}
	l, err := net.Listen("unix", bootstrap.Processor.Socket)
	return command, l, err
}

func badTempDir(err error) error {
	return fmt.Errorf("%w\nSet TMPDIR to a writable folder with a short path", err)
}

func endpointLines(base string, cfg *config.Config) string {
	var lines strings.Builder
	for _, endpoint := range cfg.Endpoints {
		fmt.Fprintf(&lines, "MCP endpoint: %s%s\n", base, endpoint.Path)
	}
	return lines.String()
}
