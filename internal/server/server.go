// Package server builds a gateway from a config and runs it. [Run] supervises
// Envoy, the gate and the notary on one host, and [RunProcessor]
// runs the ext_proc service alone.
//
// Both take two contexts. When serving ends, the gateway starts to drain. When
// draining ends, it stops without waiting for the calls in flight.
//
// Errors are written for the command line, and name the flag to correct.
package server

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"runtime"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promauto"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"google.golang.org/grpc"

	"mcpgate/catalog"
	"mcpgate/envoy"
	"mcpgate/extproc"
	"mcpgate/gate"
	"mcpgate/gate/relay"
	"mcpgate/gate/store"
	"mcpgate/internal/packaged"
	"mcpgate/internal/server/config"
	"mcpgate/notary"
)

// Options configure the ext_proc service and its operations listener.
type Options struct {
	Config *config.Config
	// Redis is host:port, a URL, or "embedded".
	Redis string
	// StateDir is where an embedded Redis keeps its data. Without one it is in memory only.
	StateDir string
	// ResultSecret lists the secrets that go into the encryption of stored results. It may be empty.
	ResultSecret string
	// RedisReplicas is how many replicas must hold a claim before a write is forwarded.
	// Nil means one, whenever Redis has one online.
	RedisReplicas *int
	// RedisTimeout limits each Redis operation.
	RedisTimeout time.Duration

	// These limits apply to each endpoint that does not set its own.
	RateLimit                      catalog.Rate
	MaxInFlight, MaxCallerInFlight int

	// MaxHeapMiB is Envoy's memory budget. The answers in flight are fitted to it.
	MaxHeapMiB uint32
	// sharesMemory is set if Envoy runs under the same memory limit as this process.
	sharesMemory bool
	// startNotary is set if the notary runs in this process. It does nothing if that has started.
	startNotary func() error
	// Notary is for the endpoints that use the notary, and the sources that name a package. Its Log and Metrics are set here.
	Notary notary.Config
	Host   HostOptions

	// OpsListen is the address of /metrics, /livez and /readyz.
	OpsListen envoy.Address
	// Profiling also serves Go's profiles there.
	Profiling bool
	// DrainDelay is how long new connections are still accepted once a drain has begun.
	DrainDelay time.Duration

	Version string
	Log     *slog.Logger
	// Stdout receives the gateway's addresses once it is ready.
	Stdout io.Writer
	// LogMetrics, if set, is served with the other metrics.
	LogMetrics prometheus.Collector
}

// DefaultLimits returns the limits that apply when neither a flag nor the config sets them.
func DefaultLimits() config.Limits {
	return config.Limits{Rate: catalog.Rate{Count: 1200, Window: time.Minute}, InFlight: 1024, CallerInFlight: 64}
}

func (o Options) validate() error {
	if o.MaxHeapMiB == 0 {
		return errors.New("a limit of 0 would refuse every request: raise --max-heap-mib")
	}
	if o.MaxInFlight < 1 || o.MaxCallerInFlight < 1 {
		return errors.New("no call could ever run: set --max-in-flight and --max-caller-in-flight to 1 or more")
	}
	if o.RedisReplicas != nil && *o.RedisReplicas < 0 {
		return errors.New("set --redis-wait-replicas to 0 or more")
	}
	if o.RedisTimeout < 10*time.Millisecond || o.RedisTimeout > 5*time.Second {
		// Envoy waits ten seconds for the gate, and a write needs two operations before it is sent.
		return errors.New("set --redis-timeout to between 10ms and 5s")
	}
	return nil
}

// A gateAdapter connects the gate to Envoy: it is the ext_proc service, or the module's filter.
type gateAdapter interface {
	// GracefulStop returns when every exchange has been closed, and Stop hurries that.
	GracefulStop()
	Stop()
}

type adapterOpener func(*server) gateAdapter

func newProcessor(s *server) gateAdapter { return extproc.NewServer(s.gate) }

// serveProcessor is for a server that was started with [newProcessor].
func (s *server) serveProcessor(l net.Listener) {
	s.supervise(func() error { return fmt.Errorf("the processor stopped: %w", s.adapter.(*grpc.Server).Serve(l)) })
}

// A server is a running gate, with its operations listener and its config reloader.
type server struct {
	options  Options
	registry *prometheus.Registry
	tracing  *sdktrace.TracerProvider // nil when tracing is off

	store      *store.Store
	gate       *gate.Gate
	adapter    gateAdapter
	auth       authState
	mcpServers *mcpServers
	packages   *packaged.Installer
	host       *lazyHost
	// envoyTransport reaches the relay's listener. It is nil if Envoy has none.
	envoyTransport http.RoundTripper

	// moduleFailures stays at 0 under ext_proc, where Envoy counts the like.
	moduleFailures prometheus.Counter

	ops     *http.Server
	opsAddr *net.TCPAddr
	ready   atomic.Bool
	// inService is set before the operations listener serves.
	inService atomic.Pointer[inService]

	stopReloading context.CancelFunc
	// failed receives the error of the first supervised component that stops.
	failed chan error
}

// start opens the gate and its adapter. If envoyAdmin names Envoy's admin socket, the
// operations listener serves Envoy's metrics too. A Redis that is not reachable
// yet is logged, and is not an error.
func start(ctx context.Context, o Options, open adapterOpener, envoyAdmin string) (*server, error) {
	if err := o.validate(); err != nil {
		return nil, err
	}
	opsAddress, err := resolve("--ops-listen", o.OpsListen)
	if err != nil {
		return nil, err
	}
	opsListener, err := Listen("--ops-listen", opsAddress)
	if err != nil {
		return nil, err
	}
	s := &server{options: o, registry: newRegistry(o.Version), failed: make(chan error, 1)}
	if o.LogMetrics != nil {
		s.registry.MustRegister(o.LogMetrics)
	}
	if err := s.openGate(ctx, envoyAdmin); err != nil {
		opsListener.Close()
		return nil, err
	}
	s.moduleFailures = promauto.With(s.registry).NewCounter(prometheus.CounterOpts{
		Name: "mcpgate_module_failures_total", Help: "Requests that the module failed by itself: after a panic, a timeout of the gate, or a stop.",
	})
	s.adapter = open(s)
	s.stopReloading = s.startReloading(ctx, envoyAdmin)
	s.ops = &http.Server{Handler: s.opsHandler(envoyAdmin), ReadHeaderTimeout: 10 * time.Second}
	s.opsAddr = opsListener.Addr().(*net.TCPAddr)

	s.supervise(func() error { return fmt.Errorf("the operations listener stopped: %w", s.ops.Serve(opsListener)) })
	return s, nil
}

// openGate builds the gate, with the tracer and the store that it uses.
func (s *server) openGate(ctx context.Context, envoyAdmin string) (err error) {
	o := s.options
	s.tracing, err = newTracing(ctx, o.Version, o.Log)
	if err != nil {
		return err
	}
	s.store, err = o.OpenStore(ctx, s.registry)
	if err != nil {
		return err
	}
	gateOptions := gate.Options{Version: o.Version, Log: o.Log, Registerer: s.registry}
	gateOptions.Memory.Bytes = o.limitMemory()
	if envoyAdmin != "" {
		gateOptions.Memory.Unread = envoy.NewAdmin(envoyAdmin).Unread
		s.envoyTransport = relay.EnvoyTransport(envoy.RelaySocket(envoyAdmin))
	}
	if s.tracing != nil {
		gateOptions.Tracer = s.tracing.Tracer("mcpgate")
	}
	s.auth, s.mcpServers = newAuthState(s.registry), newMCPServers(s.registry)
	o.Notary.Log = o.Log
	s.packages = &packaged.Installer{Notary: o.Notary, MayHaveReplicas: !store.IsEmbedded(o.Redis)}
	s.host = newLazyHost(o, s.registry)
	s.gate = gate.New(gateOptions)
	return nil
}

// newRegistry returns the registry that /metrics serves.
func newRegistry(version string) *prometheus.Registry {
	registry := prometheus.NewRegistry()
	registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	promauto.With(registry).NewGauge(prometheus.GaugeOpts{
		Name: "mcpgate_build_info", Help: "Always 1. Its labels name the build.",
		ConstLabels: prometheus.Labels{"version": version, "go_version": runtime.Version()},
	}).Set(1)
	return registry
}

// supervise calls run, which should block for as long as the server lives.
// If it returns sooner, [server.serve] fails with its error.
func (s *server) supervise(run func() error) {
	go func() { s.fail(run()) }()
}

func (s *server) fail(err error) {
	select {
	case s.failed <- err:
	default: // Another component failed first.
	}
}

// serve prints the banner, and reports ready until ctx ends or a supervised component fails.
func (s *server) serve(ctx context.Context, banner string) error {
	s.mcpServers.watch(ctx, s.gate.ReportOverrides)
	s.ready.Store(true)
	defer s.ready.Store(false)
	fmt.Fprintf(s.options.Stdout, "%sOperations:   %s (/metrics, /livez, /readyz)\nReady. Press Ctrl-C to stop.\n", banner, baseURL("http", s.opsAddr.AddrPort()))
	select {
	case <-ctx.Done():
		s.options.Log.Info("draining; signal again to stop at once")
		// Any sooner, clients would ask this replica again and again.
		time.AfterFunc(s.options.DrainDelay, s.host.endWaits)
		return nil
	case err := <-s.failed:
		return errComponent(err)
	}
}

func errComponent(err error) error {
	return fmt.Errorf("%w\nLook for the cause in the log above, then start mcpgate again", err)
}

// stop waits for open exchanges until ctx ends or the timeout passes, and then closes everything.
func (s *server) stop(ctx context.Context, timeout time.Duration) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	s.stopReloading()
	cancelForcedStop := context.AfterFunc(ctx, func() {
		s.gate.Abort()
		s.adapter.Stop()
	})
	defer cancelForcedStop()
	s.adapter.GracefulStop()
	s.mcpServers.close()
	s.host.stop(ctx)

	_ = s.store.Close(ctx) // The process is about to exit, so a failure changes nothing.
	if s.tracing != nil {
		ctx, cancel := context.WithTimeout(ctx, 2*time.Second) // A dead collector must not delay the exit.
		defer cancel()
		_ = s.tracing.Shutdown(ctx)
	}
	s.ops.Close()
}
