package server

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"net"
	"os"
	"path/filepath"
	"slices"
	"time"

	"mcpgate/envoy"
	"mcpgate/internal/server/config"
	"mcpgate/internal/wait"
)

// RunOptions configure [Run].
type RunOptions struct {
	Options
	Envoy EnvoyOptions
	// EnvoyBinary is the Envoy to run. If it is empty, [envoy.Find] searches for one.
	EnvoyBinary string

	// intro, if set, returns text to print above the addresses.
	intro func(gatewayURL string) string
}

// Run runs Envoy, the ext_proc service and the notary until it has drained, or
// until one of them fails. They reach each other over Unix sockets in a private
// temporary folder.
func Run(serving, draining context.Context, o RunOptions) error {
	dir, err := os.MkdirTemp("", "mcpgate-")
	if err != nil {
		return tempDirError(err)
	}
	defer os.RemoveAll(dir)
	processorSocket, notarySocket := filepath.Join(dir, "extproc"), filepath.Join(dir, "notary")

	o.sharesMemory, o.Host.childSocket = true, filepath.Join(dir, "runner")
	o.Envoy.MaxHeapMiB = min(o.Envoy.MaxHeapMiB, uint32(min(o.memoryShare()>>20, math.MaxUint32)))
	o.MaxHeapMiB = o.Envoy.MaxHeapMiB
	o.Envoy.fitOpenFiles(o.Log)
	bootstrap, err := o.Envoy.Bootstrap(o.Config, envoy.Address{Socket: processorSocket}, envoy.Address{Socket: notarySocket})
	if err != nil {
		return err
	}
	o.Host.PagesListen = bootstrap.HostPagesAt
	command, err := o.prepareEnvoy(draining, &bootstrap, dir)
	if err != nil {
		return err
	}

	l, err := net.Listen("unix", processorSocket)
	if err != nil {
		return tempDirError(err)
	}
	defer l.Close()
	sidecar := newLazyNotary(notarySocket)
	o.startNotary = func() error { return sidecar.start(draining) }
	s, err := start(draining, o.Options, l, command.AdminSocket)
	if err != nil {
		return err
	}
	// Envoy has stopped by the time this runs, so the streams only have their results left to store.
	defer s.stop(draining, 5*time.Second)

	proxy, err := command.Start(serving)
	if err != nil {
		if serving.Err() != nil {
			return nil // A signal during startup is not a failure.
		}
		return fmt.Errorf("%w\nCorrect what Envoy reports; `mcpgate envoy-config` prints the configuration that it was given", err)
	}
	defer proxy.Stop()
	s.supervise(proxy.Wait)
	o.Log.Info("envoy started", "binary", command.Binary, "pid", proxy.PID())

	gatewayURL := baseURL("http", proxy.Addr)
	if bootstrap.TLS != nil {
		gatewayURL = baseURL("https", proxy.Addr)
		go bootstrap.TLS.Watch(serving, o.Log)
	}
	o.Notary.PublicURL = cmp.Or(o.Notary.PublicURL, gatewayURL)
	o.Notary.Log, o.Notary.Metrics = o.Log, s.registry
	sidecar.configure(o.Notary, s.supervise)
	defer sidecar.stop()
	if o.Config.UsesNotary() {
		if err := sidecar.start(draining); err != nil {
			return err
		}
	}

	if err := s.host.configure(draining, gatewayURL, s.opsAddr, net.TCPAddrFromAddrPort(proxy.Addr)); err != nil {
		return err
	}

	if err := s.serve(serving, o.banner(gatewayURL)); err != nil {
		return err
	}
	s.drainEnvoy(draining, proxy.Admin)
	return nil
}

// prepareEnvoy finds Envoy, completes its configuration and writes that to dir.
func (o RunOptions) prepareEnvoy(ctx context.Context, bootstrap *envoy.Config, dir string) (envoy.Command, error) {
	if err := preflight(*bootstrap); err != nil {
		return envoy.Command{}, err
	}
	binary, err := envoy.Find(ctx, o.EnvoyBinary)
	if err != nil {
		return envoy.Command{}, err
	}
	command := envoy.Command{Binary: binary, ConfigFile: filepath.Join(dir, "envoy.yaml"), AdminSocket: filepath.Join(dir, "admin"), Log: o.Log}
	bootstrap.Admin = &envoy.Address{Socket: command.AdminSocket}
	if bootstrap.TLS != nil {
		bootstrap.TLS.WatchedDir = dir
	}
	if err := bootstrap.WriteFile(command.ConfigFile); err != nil {
		return envoy.Command{}, tempDirError(err)
	}
	return command, nil
}

func (o RunOptions) banner(gatewayURL string) string {
	banner := ""
	if o.intro != nil {
		banner = o.intro(gatewayURL)
	}
	if slices.ContainsFunc(o.Config.Endpoints, config.Endpoint.HasHostAuth) {
		banner += o.Host.intro(gatewayURL + o.Config.HostPath())
	}
	for _, endpoint := range o.Config.Endpoints {
		banner += "MCP endpoint: " + gatewayURL + endpoint.Path + "\n"
	}
	return banner
}

// tempDirError adds advice to an error from creating a temporary folder, or a file or socket in it.
func tempDirError(err error) error {
	return fmt.Errorf("%w\nSet TMPDIR to a writable folder with a short path", err)
}

// ProcessorOptions configure [RunProcessor].
type ProcessorOptions struct {
	Options
	// Listen is where Envoy connects.
	Listen envoy.Address
	// EnvoyAdmin, if set, is the admin socket of an Envoy that uses only this
	// processor. Its metrics are then served, and it is drained before the processor stops.
	EnvoyAdmin string
}

// RunProcessor runs the ext_proc service, for an Envoy that something else
// manages, until it has drained or fails.
func RunProcessor(serving, draining context.Context, o ProcessorOptions) error {
	l, err := Listen("--listen", o.Listen)
	if err != nil {
		return err
	}
	defer l.Close()
	o.Host.PagesListen = cmp.Or(o.Host.PagesListen, HostPagesBeside(o.Listen))
	s, err := start(draining, o.Options, l, o.EnvoyAdmin)
	if err != nil {
		return err
	}
	defer s.stop(draining, maxCallDuration)
	if err := s.host.configure(draining, "", s.opsAddr, l.Addr()); err != nil {
		return err
	}

	if err := s.serve(serving, fmt.Sprintf("Processor:    %s\n", l.Addr())); err != nil {
		return err
	}
	if o.EnvoyAdmin != "" {
		s.drainEnvoy(draining, envoy.NewAdmin(o.EnvoyAdmin))
		return nil
	}
	_ = wait.Sleep(draining, o.DrainDelay) // A second signal cuts it short.
	return nil
}

// drainEnvoy returns once Envoy has no call in flight, or when ctx ends.
func (s *server) drainEnvoy(ctx context.Context, admin envoy.Admin) {
	ctx, cancel := context.WithTimeout(ctx, s.options.DrainDelay+maxCallDuration)
	defer cancel()
	if err := admin.Drain(ctx, s.options.DrainDelay); err != nil {
		s.options.Log.Warn("stopping before the drain is complete", "error", err)
	}
}
