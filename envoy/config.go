// Package envoy writes Envoy's configuration, finds the binary, and runs it as
// a child process.
package envoy

import (
	_ "embed"
	"io"
	"text/template"
	"time"

	"github.com/go-json-experiment/json"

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
	// Timeout must be above every tool's own limit, which the processor sets on each call.
	Timeout        time.Duration
	MaxConnections uint
	MaxHeapBytes   uint64
}

// TLS names the PEM files of the listener.
type TLS struct {
	CertFile, KeyFile string
}

//go:embed bootstrap.yaml.tmpl
var bootstrapText string

var bootstrap = template.Must(template.New("bootstrap").Funcs(template.FuncMap{
	"add1": func(n int) int { return n + 1 },
	"toJson": func(text string) (string, error) {
		quoted, err := json.Marshal(text)
		return string(quoted), err
	},
}).Parse(bootstrapText))

// Render writes the configuration as the YAML that `envoy -c` reads.
func (c Config) Render(w io.Writer) error {
	return bootstrap.Execute(w, struct {
		Config
		TimeoutSeconds, MaxRequestBytes, MaxReplyBytes int
	}{c, int(c.Timeout.Seconds()), mcpcore.MaxRequestBytes, mcpcore.MaxReplyBytes})
}
