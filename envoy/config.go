// Package envoy writes Envoy's configuration, finds the binary, and runs it as
// a child process.
package envoy

import (
	"bytes"
	"cmp"
	_ "embed"
	"errors"
	"io"
	"net"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"text/template"
	"time"

	"github.com/go-json-experiment/json"

	"mcpgate/gate/relay"
	"mcpgate/gate/upstream"
	"mcpgate/mcpcore"
)

// Config is everything that varies in Envoy's configuration.
type Config struct {
	Listen    Address
	Processor Address
	Admin     *Address // nil for no admin interface
	TLS       *TLS     // nil for plain HTTP
	Endpoints []Endpoint

	// TrustedHops is how many proxies in front append to X-Forwarded-For.
	TrustedHops uint
	// ProxyProtocol makes every connection begin with a PROXY header, which names the client.
	ProxyProtocol bool
	// Timeout must exceed the timeout of every tool. The processor sets the tool's own on each call.
	Timeout        time.Duration
	MaxConnections uint
	MaxHeapBytes   uint64
}

// RelaySocket is the private listener of [relay.ViaEnvoy], or "" if there is none.
// Only an Envoy whose admin interface is on a Unix socket has one.
func (c Config) RelaySocket() string {
	if c.Admin == nil || c.Admin.Socket == "" {
		return ""
	}
	return RelaySocket(c.Admin.Socket)
}

// RelaySocket returns the relay's socket, which lies beside that of the admin interface.
func RelaySocket(adminSocket string) string { return adminSocket + ".relay" }

// ClusterName names the cluster of an endpoint's upstream.
func ClusterName(endpoint string) string { return "upstream_" + endpoint }

//go:embed bootstrap.yaml.tmpl
var bootstrapText string

var templates = template.Must(template.New("bootstrap").Funcs(template.FuncMap{
	"add1": func(n int) int { return n + 1 },
	"abs":  filepath.Abs,
	"list": func(items ...any) []any { return items },
	"toJson": func(text string) (string, error) {
		quoted, err := json.Marshal(text)
		return string(quoted), err
	},
}).Parse(bootstrapText))

// ErrNeedsFile is returned by [Config.Render] for a listener with TLS.
var ErrNeedsFile = errors.New("with TLS, Envoy's configuration is more than one file")

// Render writes the configuration as the YAML that `envoy -c` reads.
func (c Config) Render(w io.Writer) error {
	if c.TLS != nil {
		return ErrNeedsFile
	}
	return c.execute(w, "bootstrap", "")
}

// WriteFile is [Config.Render] into a file. TLS adds files beside it, because
// Envoy reloads a renewed certificate only if its secret is defined in a separate file.
func (c Config) WriteFile(file string) error {
	files := map[string]string{"bootstrap": file}
	if c.TLS != nil {
		files["certificate"] = file + ".certificate.yaml"
		if c.TLS.ClientCAFile != "" {
			files["client-ca"] = file + ".client-ca.yaml"
		}
	}
	for name, path := range files {
		var yaml bytes.Buffer
		if err := c.execute(&yaml, name, file); err != nil {
			return err
		}
		if err := os.WriteFile(path, yaml.Bytes(), 0o644); err != nil { // The files hold the paths of secrets, but no secrets.
			return err
		}
	}
	return nil
}

type templateData struct {
	Config
	File                                            string // the path of the main configuration file
	TimeoutSeconds, MaxRequestBytes, MaxAnswerBytes int
	IdleSeconds                                     float64
	ClusterHeader, DetailsHeader                    string
}

func (c Config) execute(w io.Writer, name, file string) error {
	return templates.ExecuteTemplate(w, name, templateData{
		Config: c, File: file, TimeoutSeconds: int(c.Timeout.Seconds()),
		MaxRequestBytes: mcpcore.MaxRequestBytes, MaxAnswerBytes: mcpcore.MaxAnswerBytes,
		IdleSeconds:   upstream.IdleTimeout.Seconds(),
		ClusterHeader: relay.ClusterHeader, DetailsHeader: relay.DetailsHeader,
	})
}

// An Endpoint is the routes of one MCP endpoint and the cluster behind them.
type Endpoint struct {
	Cluster string
	Paths   []string
	// OpenPaths may be read with GET by anyone. They bypass the processor.
	OpenPaths []string
	Upstream  Address
	Authority string // the Host header that the upstream sees
	CAFile    string // empty for plain HTTP
}

// NewEndpoint routes path to upstream. An https upstream is verified against
// caFile or, if that is empty, the system's roots.
func NewEndpoint(name, path string, upstream *url.URL, caFile string) (Endpoint, error) {
	base := strings.TrimSuffix(path, "/")
	e := Endpoint{
		Cluster:   ClusterName(name),
		Paths:     slices.Compact([]string{cmp.Or(base, "/"), base + "/", base + "/health", "/.well-known/oauth-protected-resource" + base}),
		Authority: upstream.Host,
	}
	port := "80"
	var err error
	if upstream.Scheme == "https" {
		port = "443"
		e.CAFile, err = trustedCAFile(caFile)
		if err != nil {
			return Endpoint{}, err
		}
	}
	e.Upstream, err = ParseAddress(net.JoinHostPort(upstream.Hostname(), cmp.Or(upstream.Port(), port)))
	return e, err
}

// systemRoots are the usual CA bundles. Envoy cannot find the system's roots itself.
var systemRoots = []string{
	"/etc/ssl/certs/ca-certificates.crt", // Debian, Alpine, Envoy's image
	"/etc/pki/tls/certs/ca-bundle.crt",   // Fedora
	"/etc/ssl/ca-bundle.pem",             // SUSE
	"/etc/ssl/cert.pem",                  // macOS
}

func trustedCAFile(caFile string) (string, error) {
	if file := cmp.Or(caFile, os.Getenv("SSL_CERT_FILE")); file != "" {
		return filepath.Abs(file)
	}
	for _, file := range systemRoots {
		if _, err := os.Stat(file); err == nil {
			return file, nil
		}
	}
	return "", errors.New("no system certificates to verify an https upstream with: install ca-certificates, or set SSL_CERT_FILE")
}
