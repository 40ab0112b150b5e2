package envoy_test

import (
	"net/url"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"mcpgate/e2e/rig"
	"mcpgate/envoy"
	"mcpgate/internal/testkit"
)

func TestEnvoyAcceptsTheConfiguration(t *testing.T) {
	cert := testkit.NewCertificate(t, "localhost")
	config := envoy.Config{
		Listen:         envoy.Address{Host: "::", Port: 8083},
		Processor:      envoy.Address{Host: "localhost", Port: 9002},
		TLS:            &envoy.TLS{CertFile: cert.CertFile, KeyFile: cert.KeyFile, ClientCAFile: cert.CertFile},
		ProxyProtocol:  true,
		Timeout:        time.Minute,
		MaxConnections: 10,
		MaxHeapBytes:   1 << 30,
	}
	for name, upstream := range map[string]string{
		"name": "https://localhost/base", "v4": "http://127.0.0.1:8080", "v6": "https://[::1]:8443", `a"b #c`: "http://localhost",
	} {
		config.Endpoints = append(config.Endpoints, endpoint(t, name, "/"+name, upstream, cert.CertFile))
	}
	if warnings, err := validate(t, config); err != nil || warnings != "" {
		t.Errorf("Envoy returned %v and printed:\n%s", err, warnings)
	}
}

// validate has Envoy check a configuration, and returns what it printed other than its line of approval.
func validate(t *testing.T, config envoy.Config) (string, error) {
	t.Helper()
	file := filepath.Join(t.TempDir(), "envoy.yaml")
	if err := config.WriteFile(file); err != nil {
		t.Fatal(err)
	}
	out, err := exec.CommandContext(t.Context(), rig.Envoy(t), "--mode", "validate", "--log-level", "warn", "-c", file).CombinedOutput()
	return strings.TrimSuffix(string(out), "configuration '"+file+"' OK\n"), err
}

func TestNewEndpoint(t *testing.T) {
	const metadata = "/.well-known/oauth-protected-resource"
	t.Setenv("SSL_CERT_FILE", "/roots.pem")
	for _, c := range []struct {
		path, upstream, ca string
		want               envoy.Endpoint
	}{
		{"/mcp", "http://api.test/v2", "/unused.pem", envoy.Endpoint{
			Paths: []string{"/mcp", "/mcp/", "/mcp/health", metadata + "/mcp"}, Upstream: envoy.Address{Host: "api.test", Port: 80}, Authority: "api.test",
		}},
		{"/", "https://api.test", "", envoy.Endpoint{
			Paths: []string{"/", "/health", metadata}, Upstream: envoy.Address{Host: "api.test", Port: 443}, Authority: "api.test", CAFile: "/roots.pem",
		}},
		{"/", "https://[::1]:8443", "/own.pem", envoy.Endpoint{
			Paths: []string{"/", "/health", metadata}, Upstream: envoy.Address{Host: "::1", Port: 8443}, Authority: "[::1]:8443", CAFile: "/own.pem",
		}},
	} {
		c.want.Cluster = "upstream_shop"
		if diff := cmp.Diff(c.want, endpoint(t, "shop", c.path, c.upstream, c.ca)); diff != "" {
			t.Errorf("%s to %s (-want +got):\n%s", c.path, c.upstream, diff)
		}
	}
}

func endpoint(t *testing.T, name, path, upstream, ca string) envoy.Endpoint {
	t.Helper()
	u, err := url.Parse(upstream)
	if err != nil {
		t.Fatal(err)
	}
	e, err := envoy.NewEndpoint(name, path, u, ca)
	if err != nil {
		t.Fatal(err)
	}
	return e
}
