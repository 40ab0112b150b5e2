package main

import (
	"cmp"
	"errors"
	"fmt"
	"strconv"

	"github.com/spf13/pflag"

	"mcpgate/envoy"
	"mcpgate/gate"
	"mcpgate/gate/store"
	"mcpgate/internal/envvar"
	"mcpgate/internal/server"
	"mcpgate/internal/server/config"
)

// configFlags choose the endpoints to serve.
type configFlags struct {
	flags        *pflag.FlagSet
	file, apiURL string
	host         bool
}

func (f *configFlags) register(flags *pflag.FlagSet) {
	f.flags = flags
	flags.StringVar(&f.file, "config", "", "`file` of your own endpoints, in place of the built-in ones")
	flags.StringVar(&f.apiURL, "api-url", "http://127.0.0.1:8080", "`URL` of the API behind the built-in endpoint; not with --config")
	flags.BoolVar(&f.host, "host", false, "serve the host at /mcp, where agents publish tools; --redis is then embedded by default")
	fromEnvironment(flags, "config", "MCPGATE_CONFIG")
	fromEnvironment(flags, "api-url", "MCPGATE_API_URL")
}

func (f *configFlags) load() (*config.Config, error) {
	if f.host {
		if f.file != "" || f.flags.Changed("api-url") {
			return nil, errors.New("--host brings its own endpoint: drop --api-url, --config and MCPGATE_CONFIG, or drop --host and give the config a source with mcp: host")
		}
		return config.BuiltinHost()
	}
	if f.file == "" {
		cfg, err := config.Builtin(f.apiURL, envvar.Get("MCPGATE_FORWARD_TOKEN").Value)
		if err != nil {
			return nil, fmt.Errorf("%w\nCheck --api-url, MCPGATE_API_URL and MCPGATE_FORWARD_TOKEN", err)
		}
		return cfg, nil
	}
	if f.flags.Changed("api-url") {
		return nil, errors.New("a configuration file names its own upstreams: drop --api-url, or drop --config and MCPGATE_CONFIG")
	}
	cfg, err := config.Load(f.file)
	if err != nil {
		return nil, unusable(f.file, err)
	}
	return cfg, nil
}

// redis returns the value of --redis. The host needs no set-up, so its default differs.
func (f *configFlags) redis() string {
	if f.host && !f.flags.Changed("redis") && envvar.Get("MCPGATE_REDIS").Value == "" {
		return "embedded"
	}
	return f.flags.Lookup("redis").Value.String()
}

// envoyFlags configure Envoy's listener.
type envoyFlags struct {
	values server.EnvoyOptions
	listen addressFlag
}

func (f *envoyFlags) register(flags *pflag.FlagSet) {
	o := &f.values
	f.listen = loopback(8083)
	flags.Var(&f.listen, "listen", "where agents connect; port 0 picks a free one")
	flags.StringVar(&o.TLS.CertFile, "tls-cert", "", "PEM `file` of the certificate chain; without one, plain HTTP")
	flags.StringVar(&o.TLS.KeyFile, "tls-key", "", "PEM `file` of the private key")
	flags.StringVar(&o.TLS.ClientCAFile, "tls-client-ca", "", "PEM `file` of the authorities that a client's certificate, if it shows one, must chain to")
	flags.BoolVar(&o.ProxyProtocol, "proxy-protocol", false, "take each client's address from a PROXY header, and refuse connections without one")
	flags.UintVar(&o.TrustedHops, "trusted-hops", 0, "proxies in front that append to X-Forwarded-For")
	flags.UintVar(&o.MaxConnections, "max-connections", 10000, "most client connections at once; near it, idle ones are closed")
	registerHeapFlag(flags, &o.MaxHeapMiB)
	fromEnvironment(flags, "listen", "MCPGATE_LISTEN")
}

func registerHeapFlag(flags *pflag.FlagSet, mib *uint32) {
	flags.Uint32Var(mib, "max-heap-mib", gate.DefaultMemoryBytes>>20, "Envoy's memory budget, which also bounds the large answers in flight")
}

func (f *envoyFlags) options() server.EnvoyOptions {
	o := f.values
	o.Listen = f.listen.Address
	return o
}

// serverFlags configure the ext_proc service and its operations listener.
type serverFlags struct {
	values server.Options
	ops    addressFlag
	host   hostFlags
}

func (f *serverFlags) register(flags *pflag.FlagSet) {
	o, limits := &f.values, server.DefaultLimits()
	o.RateLimit = limits.Rate
	f.ops = loopback(9464)
	registerRedis(flags, &o.Redis)
	f.host.register(flags)
	registerNotaryFlags(flags, "notary-", &o.Notary)
	flags.StringVar(&o.ResultSecret, "result-secret", "", "`secret` that goes into the encryption of stored results; to rotate it, give NEW,OLD")
	flags.Func("redis-wait-replicas", "`number` of Redis replicas that must hold a claim before a write is forwarded; by default one, whenever one is online", func(text string) error {
		n, err := strconv.Atoi(text)
		o.RedisReplicas = &n
		return err
	})
	flags.DurationVar(&o.RedisTimeout, "redis-timeout", store.DefaultTimeout, "how long one Redis operation may take")
	flags.Var(&o.RateLimit, "rate-limit", "calls allowed to each caller")
	flags.IntVar(&o.MaxInFlight, "max-in-flight", limits.InFlight, "most calls in flight for one endpoint")
	flags.IntVar(&o.MaxCallerInFlight, "max-caller-in-flight", limits.CallerInFlight, "most calls in flight for one caller")
	flags.Var(&f.ops, "ops-listen", "where to serve /metrics, /livez and /readyz")
	flags.BoolVar(&o.Profiling, "profiling", false, "also serve Go's profiles there, under /debug/pprof/")
	flags.DurationVar(&o.DrainDelay, "drain-delay", 0, "how long to keep serving after a signal, so that a load balancer sees /readyz fail")
	fromEnvironment(flags, "result-secret", "MCPGATE_RESULT_SECRET")
}

func registerRedis(flags *pflag.FlagSet, address *string) {
	flags.StringVar(address, "redis", "127.0.0.1:6380", "Redis `address`: host:port, a redis:// or rediss:// URL, or embedded")
	fromEnvironment(flags, "redis", "MCPGATE_REDIS")
}

// options leaves Config to the caller. It also makes the server's logger
// the default one, so that libraries log JSON too.
func (f *serverFlags) options() server.Options {
	o := f.values
	o.OpsListen = f.ops.Address
	o.Version = buildVersion()
	o.Log = newLog()
	o.Stdout, o.LogMetrics = output.Stdout, output.Metrics
	return o
}

// complete gives o its config, and finds its store and the host's folder.
func (f *serverFlags) complete(o *server.Options, endpoints *configFlags) (err error) {
	if o.Config, err = endpoints.load(); err != nil {
		return err
	}
	o.Redis = endpoints.redis()
	if o.StateDir, err = embeddedStateDir(endpoints.flags, o.Redis, o.Log); err != nil {
		return err
	}
	o.Host = f.host.values
	o.Host.StateDir = cmp.Or(o.StateDir, endpoints.flags.Lookup("state-dir").Value.String())
	return nil
}

// addressFlag is an address as a [pflag.Value].
type addressFlag struct{ envoy.Address }

func loopback(port uint16) addressFlag {
	return addressFlag{envoy.Address{Host: "127.0.0.1", Port: port}}
}

func (a *addressFlag) Set(text string) (err error) {
	a.Address, err = envoy.ParseAddress(text)
	return err
}

func (a *addressFlag) String() string {
	if a.Address == (envoy.Address{}) {
		return ""
	}
	return a.Address.String()
}

func (*addressFlag) Type() string { return "address" }

// environmentAnnotation is the flag annotation that names the flag's environment variable.
const environmentAnnotation = "environment"

// fromEnvironment makes an environment variable the fallback for a flag. The
// variable is not made the flag's default, because --help would then print passwords.
func fromEnvironment(flags *pflag.FlagSet, name, variable string) {
	flag := flags.Lookup(name)
	flag.Annotations = map[string][]string{environmentAnnotation: {variable}}
	flag.Usage += " [$" + variable + "]"
}

// applyEnvironment sets each flag that was not given from its variable. It leaves
// Changed false, so that a command can see whether the flag itself was given.
func applyEnvironment(flags *pflag.FlagSet) (err error) {
	flags.VisitAll(func(flag *pflag.Flag) {
		for _, name := range flag.Annotations[environmentAnnotation] {
			variable := envvar.Get(name)
			if variable.Value == "" || flag.Changed {
				continue
			}
			if setErr := flag.Value.Set(variable.Value); setErr != nil {
				if flag.Value.Type() == "bool" {
					setErr = fmt.Errorf("%q is neither true nor false", variable.Value)
				}
				err = fmt.Errorf("%s: %w", variable.Name, setErr)
			}
		}
	})
	return err
}
