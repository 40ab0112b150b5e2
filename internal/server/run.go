package server

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"net"
	"net/netip"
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
	// InProcess runs the gateway inside Envoy. If Module is empty, [envoy.FindModule] searches for it.
	InProcess bool
	Module    string
	// NotaryAddress, if set, is that of a notary which something else runs.
	NotaryAddress envoy.Address

	// demoURL is the demo's platform, and intro returns its text to print above the addresses.
	demoURL string
	intro   func(gatewayURL string) string
}

// These are in the private temporary folder of [Run].
const processorSocket, notarySocket, adminSocket, runnerSocket = "extproc", "notary", "admin", "runner"

// Run runs Envoy, the gate and the notary until it has drained, or until one of them
// fails. They reach each other over Unix sockets in a private temporary folder.
func Run(serving, draining context.Context, o RunOptions) error {
	dir, err := os.MkdirTemp("", "mcpgate-")
	if err != nil {
		return tempDirError(err)
	}
	defer os.RemoveAll(dir)
	o.shareWithEnvoy(dir)
	bootstrap, command, err := o.prepareEnvoy(draining, dir)
	if err != nil {
		return err
	}
	if o.InProcess {
		return o.superviseModule(serving, draining, command, bootstrap, dir)
	}

	l, err := net.Listen("unix", bootstrap.Processor.Socket)
	if err != nil {
		return tempDirError(err)
	}
	defer l.Close()
	return o.serveBesideEnvoy(serving, draining, dir, newProcessor, func(s *server) (*startedEnvoy, func(), error) {
		s.serveProcessor(l)
		proxy, err := command.Start(serving)
		if err != nil {
			return nil, nil, errEnvoyStart(serving, err, "Correct what Envoy reports; `mcpgate envoy-config` prints the configuration that it was given")
		}
		s.supervise(proxy.Wait)
		o.Log.Info("envoy started", "binary", command.Binary, "pid", proxy.PID())
		return o.started(bootstrap, proxy.Addr), proxy.Stop, nil
	})
}

// shareWithEnvoy fits the options to one memory limit for both, and to the folder that has their sockets.
func (o *RunOptions) shareWithEnvoy(dir string) {
	o.sharesMemory, o.Host.childSocket = true, filepath.Join(dir, runnerSocket)
	o.Host.PagesListen = HostPagesBeside(envoy.Address{Socket: filepath.Join(dir, processorSocket)})
	o.Envoy.MaxHeapMiB = min(o.Envoy.MaxHeapMiB, uint32(min(o.memoryShare()>>20, math.MaxUint32)))
	o.MaxHeapMiB = o.Envoy.MaxHeapMiB
}

// An envoyStarter returns once Envoy accepts requests for s. After a signal during startup, all its results are nil.
type envoyStarter func(s *server) (_ *startedEnvoy, stop func(), _ error)

// serveBesideEnvoy runs all of the gateway but Envoy.
func (o RunOptions) serveBesideEnvoy(serving, draining context.Context, dir string, open adapterOpener, startEnvoy envoyStarter) error {
	sidecar, ownNotary := newLazyNotary(filepath.Join(dir, notarySocket)), o.NotaryAddress == envoy.Address{}
	if ownNotary {
		o.startNotary = func() error { return sidecar.start(draining) }
	}
	admin := filepath.Join(dir, adminSocket)
	s, err := start(draining, o.Options, open, admin)
	if err != nil {
		return err
	}
	// Envoy has drained by the time this runs, so the calls only have their results left to store.
	defer s.stop(draining, 5*time.Second)

	proxy, stopEnvoy, err := startEnvoy(s)
	if proxy == nil {
		return err
	}
	defer stopEnvoy()
	if o.Envoy.TLS.CertFile != "" {
		o.Envoy.TLS.WatchedDir = dir
		go o.Envoy.TLS.Watch(serving, o.Log)
	}
	o.Notary.PublicURL = cmp.Or(o.Notary.PublicURL, proxy.URL)
	o.Notary.Log, o.Notary.Metrics = o.Log, s.registry
	sidecar.configure(o.Notary, s.supervise)
	defer sidecar.stop()
	if ownNotary && o.Config.UsesNotary() {
		if err := sidecar.start(draining); err != nil {
			return err
		}
	}

	if err := s.host.configure(draining, proxy.URL, s.opsAddr, net.TCPAddrFromAddrPort(proxy.Addr)); err != nil {
		return err
	}

	if err := s.serve(serving, proxy.Intro+o.banner(proxy.URL)); err != nil {
		return err
	}
	s.drainEnvoy(draining, envoy.NewAdmin(admin))
	return nil
}

// prepareEnvoy finds Envoy, and writes its configuration to dir.
func (o RunOptions) prepareEnvoy(ctx context.Context, dir string) (bootstrap envoy.Config, command envoy.Command, err error) {
	socket := func(name string) envoy.Address { return envoy.Address{Socket: filepath.Join(dir, name)} }
	o.Envoy.fitOpenFiles(o.Log)
	if bootstrap, err = o.Envoy.Bootstrap(o.Config, socket(processorSocket), cmp.Or(o.NotaryAddress, socket(notarySocket))); err != nil {
		return bootstrap, command, err
	}
	if err := preflight(bootstrap); err != nil {
		return bootstrap, command, err
	}
	find := envoy.Find
	if o.InProcess {
		find = envoy.FindForModule
		if bootstrap.Module, err = envoy.FindModule(o.Module); err != nil {
			return bootstrap, command, err
		}
	}
	command = envoy.Command{ConfigFile: filepath.Join(dir, "envoy.yaml"), AdminSocket: socket(adminSocket).Socket, Log: o.Log}
	if command.Binary, err = find(ctx, o.EnvoyBinary); err != nil {
		return bootstrap, command, err
	}
	bootstrap.Admin = new(socket(adminSocket))
	if bootstrap.TLS != nil {
		bootstrap.TLS.WatchedDir = dir
	}
	if err := bootstrap.WriteFile(command.ConfigFile); err != nil {
		return bootstrap, command, tempDirError(err)
	}
	return bootstrap, command, nil
}

func errEnvoyStart(serving context.Context, err error, advice string) error {
	if serving.Err() != nil {
		return nil // A signal during startup is not a failure.
	}
	return fmt.Errorf("%w\n%s", err, advice)
}

// A startedEnvoy accepts requests.
type startedEnvoy struct {
	Addr netip.AddrPort
	URL  string
	// Intro is printed above the addresses.
	Intro string
}

func (o RunOptions) started(bootstrap envoy.Config, addr netip.AddrPort) *startedEnvoy {
	e := &startedEnvoy{Addr: addr, URL: baseURL("http", addr)}
	if bootstrap.TLS != nil {
		e.URL = baseURL("https", addr)
	}
	if o.intro != nil {
		e.Intro = o.intro(e.URL)
	}
	return e
}

func (o RunOptions) banner(gatewayURL string) (banner string) {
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
	s, err := start(draining, o.Options, newProcessor, o.EnvoyAdmin)
	if err != nil {
		return err
	}
	defer s.stop(draining, maxCallDuration)
	s.serveProcessor(l)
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
