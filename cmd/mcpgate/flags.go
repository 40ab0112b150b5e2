package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/spf13/pflag"

	"mcpgate/catalog"
	"mcpgate/internal/server"
	"mcpgate/internal/server/config"
)

// serviceFlags describe the processor's side of the gateway.
type serviceFlags struct {
	options    server.Options
	ops        addressFlag
	drainDelay time.Duration
	envoyAdmin string // a Unix socket, or empty
}

func (f *serviceFlags) register(flags *pflag.FlagSet) {
	o := &f.options
	o.RateLimit = catalog.Rate{Count: 1200, Window: time.Minute}
	f.ops = loopback(9464)
	flags.StringVar(&o.Redis, "redis", "127.0.0.1:6380", "Redis `address`: host:port, a redis:// or rediss:// URL, or embedded")
	flags.IntVar(&o.RedisReplicas, "redis-wait-replicas", 0, "Redis replicas that must hold a claim before a write is forwarded")
	flags.Var(&o.RateLimit, "rate-limit", "calls allowed to each caller")
	flags.IntVar(&o.MaxInFlight, "max-in-flight", 1024, "most calls in flight for one endpoint")
	flags.IntVar(&o.MaxCallerInFlight, "max-caller-in-flight", 64, "most calls in flight for one caller")
	flags.Var(&f.ops, "ops-listen", "where to serve /metrics, /livez and /readyz")
	flags.BoolVar(&o.Profiling, "profiling", false, "also serve Go's profiles there, under /debug/pprof/")
	flags.DurationVar(&f.drainDelay, "drain-delay", 0, "how long to keep serving after a signal, so that a load balancer sees /readyz fail")
	fromEnvironment(flags, "redis", "KENWEA_REDIS_ADDR")
}

// A service is a running processor with its operations listener.
type service struct {
	*server.Processor
	log    *slog.Logger
	ops    *http.Server
	opsURL string
	// failed receives the end of any part that should have gone on.
	failed chan error
}

// start serves the processor on l.
func (f *serviceFlags) start(ctx context.Context, cfg *config.Config, l net.Listener) (*service, error) {
	o := f.options
	if o.MaxInFlight < 1 || o.MaxCallerInFlight < 1 {
		return nil, errors.New("no call could ever run: set --max-in-flight and --max-caller-in-flight to 1 or more")
	}
	if o.RedisReplicas < 0 {
		return nil, errors.New("set --redis-wait-replicas to 0 or more")
	}
	address, err := resolve("--ops-listen", f.ops.Address)
	if err != nil {
		return nil, err
	}
	opsListener, err := listen("--ops-listen", address)
	if err != nil {
		return nil, err
	}
	o.Config, o.Version, o.Log = cfg, buildVersion(), newLog()
	slog.SetDefault(o.Log) // for the libraries' own lines
	p, err := server.New(ctx, o)
	if err != nil {
		opsListener.Close()
		return nil, err
	}
	s := &service{
		Processor: p,
		log:       o.Log,
		ops:       &http.Server{Handler: withEnvoyMetrics(p.Ops(), f.envoyAdmin), ReadHeaderTimeout: 10 * time.Second},
		opsURL:    baseURL("http", opsListener.Addr().(*net.TCPAddr).AddrPort()),
		failed:    make(chan error, 1),
	}
	s.watch(func() error { return fmt.Errorf("the processor stopped: %w", p.Serve(l)) })
	s.watch(func() error { return fmt.Errorf("the operations listener stopped: %w", s.ops.Serve(opsListener)) })
	return s, nil
}

// watch runs a part that is meant to last as long as the service.
func (s *service) watch(part func() error) {
	go func() {
		select {
		case s.failed <- part():
		default:
		}
	}()
}

// serve reports ready until ctx ends or a part fails.
func (s *service) serve(ctx context.Context, banner string) error {
	s.SetReady(true)
	defer s.SetReady(false)
	fmt.Printf("%sOperations:   %s (/metrics, /livez, /readyz)\nReady. Press Ctrl-C to stop.\n", banner, s.opsURL)
	select {
	case <-ctx.Done():
		s.log.Info("draining; signal again to stop at once")
		return nil
	case err := <-s.failed:
		return fmt.Errorf("%w\nLook for the cause in the log above, then start mcpgate again", err)
	}
}

// stop gives open streams until ctx ends, and at most patience.
func (s *service) stop(ctx context.Context, patience time.Duration) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	s.Shutdown(ctx)
	s.ops.Close()
}

// signals returns a context that ends at the first SIGINT or SIGTERM, and one
// that ends at the second.
func signals() (serving, draining context.Context) {
	draining, abort := context.WithCancel(context.Background())
	serving, drain := context.WithCancel(draining)
	received := make(chan os.Signal, 2)
	signal.Notify(received, syscall.SIGINT, syscall.SIGTERM)
	go func() {
		<-received
		drain()
		<-received
		abort()
	}()
	return serving, draining
}
