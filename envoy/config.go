// Package envoy writes Envoy's configuration, finds the binary, and runs it as
// a child process.
package envoy

import (
	"bytes"
	_ "embed"
	"errors"
	"io"
	"os"
	"path/filepath"
	"strings"
	"text/template"
	"time"

	"github.com/go-json-experiment/json"

	"mcpgate/gate/relay"
	"mcpgate/gate/upstream"
	"mcpgate/host/api"
	"mcpgate/mcpcore"
)

// Config is everything that varies in Envoy's configuration.
type Config struct {
	Listen    Address
	Processor Address
	// Module, if set, is the file of the module. The gate then runs inside Envoy, and Processor is unused.
	Module string
	Admin  *Address // nil for no admin interface
	TLS    *TLS     // nil for plain HTTP

	// Clusters are the upstreams. With an admin socket, [Config.WriteFile] lets them change later.
	Clusters []Cluster
	// Notary is where the notary listens, whether or not a cluster leads there yet.
	Notary Address
	// NotaryPaths may be read with GET by anyone. They bypass the processor.
	NotaryPaths []string
	// HostPagesAt is where the processor serves the host's pages, whether or not a route leads there yet.
	HostPagesAt Address
	// Routes can change later, as the clusters can.
	Routes

	// TrustedHops is how many proxies in front append to X-Forwarded-For.
	TrustedHops uint
	// ProxyProtocol makes every connection begin with a PROXY header, which names the client.
	ProxyProtocol bool
	// Timeout must exceed the timeout of every tool. The processor sets the tool's own on each call.
	Timeout        time.Duration
	MaxConnections uint
	MaxHeapBytes   uint64
}

// ModuleReply is the response code details of a reply that the gate gives through the module. Under ext_proc they are empty.
const ModuleReply = "mcpgate_reply"

// OwnReply is the response code details by which the template tells the gate's replies from Envoy's.
func (c Config) OwnReply() string {
	if c.Module == "" {
		return ""
	}
	return ModuleReply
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

//go:embed bootstrap.yaml.tmpl
var bootstrapText string

var templates = template.Must(template.New("bootstrap").Funcs(template.FuncMap{
	"add1":        func(n int) int { return n + 1 },
	"size":        mcpcore.Size,
	"pathPattern": pathPattern,
	"hasSuffix":   strings.HasSuffix,
	"abs":         filepath.Abs,
	"list":        func(items ...any) []any { return items },
	"toJson": func(value any) (string, error) {
		quoted, err := json.Marshal(value, json.Deterministic(true))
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

// WriteFile is [Config.Render] into a file. What Envoy is to reload must be in
// separate files, which go beside it: the TLS secrets and, if the processor can
// reach the admin interface, the clusters and the routes.
func (c Config) WriteFile(file string) error {
	file, err := filepath.Abs(file)
	if err != nil {
		return err
	}
	files := map[string]string{"bootstrap": file}
	if setup := c.setup(file); setup.ClustersFile != "" {
		files["clusters"], files["routes"] = setup.ClustersFile, setup.RoutesFile
	}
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

func (c Config) setup(file string) Setup {
	s := Setup{Notary: c.Notary, Module: c.Module, ClientCertificates: c.TLS != nil && c.TLS.ClientCAFile != ""}
	if file != "" && c.RelaySocket() != "" {
		s.ClustersFile, s.RoutesFile = file+".clusters.yaml", file+".routes.yaml"
	}
	return s
}

type templateData struct {
	Config
	Setup                                                      Setup
	Connections                                                connectionLimits
	File                                                       string // the path of the main configuration file
	TimeoutSeconds, RequestBytes                               int
	IdleSeconds                                                float64
	TooLarge                                                   *mcpcore.Error
	TypedClusters                                              bool
	ClusterHeader, DetailsHeader, NotaryCluster, AddressHeader string
}

func (c Config) execute(w io.Writer, name, file string) error {
	c.Clusters = distinct(c.Clusters)
	return templates.ExecuteTemplate(w, name, templateData{
		Config: c, Setup: c.setup(file), Connections: newConnectionLimits(c.MaxConnections),
		File: file, TypedClusters: name == "clusters", TimeoutSeconds: int(c.Timeout.Seconds()),
		RequestBytes:  mcpcore.DefaultRequestBytes,
		TooLarge:      mcpcore.ErrTooLarge("%METADATA(ROUTE:mcpgate:limit)%"),
		IdleSeconds:   upstream.IdleTimeout.Seconds(),
		ClusterHeader: relay.ClusterHeader, DetailsHeader: relay.DetailsHeader, NotaryCluster: NotaryCluster, AddressHeader: api.AddressHeader,
	})
}
