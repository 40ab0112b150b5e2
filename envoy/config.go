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
	// ProxyProtocol makes every connection begin with a PROXY header, which names the client.
	ProxyProtocol bool
	// Timeout must be above every tool's own limit, which the processor sets on each call.
	Timeout        time.Duration
	MaxConnections uint
	MaxHeapBytes   uint64
}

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
// Envoy follows the renewal only of a secret that has a file of its own.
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
		if err := os.WriteFile(path, yaml.Bytes(), 0o644); err != nil { // they name secrets, and hold none
			return err
		}
	}
	return nil
}

func (c Config) execute(w io.Writer, name, file string) error {
	return templates.ExecuteTemplate(w, name, struct {
		Config
		File                                           string
		TimeoutSeconds, MaxRequestBytes, MaxReplyBytes int
	}{c, file, int(c.Timeout.Seconds()), mcpcore.MaxRequestBytes, mcpcore.MaxReplyBytes})
}
