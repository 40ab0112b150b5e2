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
		Listen:        envoy.Address{Host: "::", Port: 8083},
		Processor:     envoy.Address{Host: "localhost", Port: 9002},
		TLS:           &envoy.TLS{CertFile: cert.CertFile, KeyFile: cert.KeyFile, ClientCAFile: cert.CertFile},
		ProxyProtocol: true,
		HostPagesAt:   envoy.Address{Host: "localhost", Port: 9004},
		Routes: envoy.Routes{
			RequestLimits: envoy.RequestLimits{"/files": 8 << 20, "/u/{key}/files": 8 << 20},
			HostPages:     envoy.PageRoutes{Paths: []string{"/status", "/login/"}, Except: []string{"/login/mcp"}},
		},
		Timeout:        time.Minute,
		MaxConnections: 10,
		MaxHeapBytes:   1 << 30,
	}
	for name, upstream := range map[string]string{
		"name": "https://localhost/base", "v4": "http://127.0.0.1:8080", "v6": "https://[::1]:8443", `a"b #c`: "http://localhost", "twin": "http://localhost/v2",
	} {
		config.Clusters = append(config.Clusters, cluster(t, name, upstream, cert.Files(t)["tls.crt"]))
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

func TestNewCluster(t *testing.T) {
	t.Setenv("SSL_CERT_FILE", "/roots.pem")
	files := testkit.NewCertificate(t, "::1").Files(t)
	for _, c := range []struct {
		upstream, ca string
		want         envoy.Cluster
	}{
		{"http://api.test/v2", "", envoy.Cluster{Address: envoy.Address{Host: "api.test", Port: 80}, Authority: "api.test"}},
		{"https://api.test", "", envoy.Cluster{Address: envoy.Address{Host: "api.test", Port: 443}, Authority: "api.test", CAFile: "/roots.pem"}},
		{"https://[::1]:8443", files["tls.key"] + files["tls.crt"], envoy.Cluster{
			Address: envoy.Address{Host: "::1", Port: 8443}, Authority: "[::1]:8443", CAPEM: files["tls.crt"],
		}},
	} {
		got := cluster(t, "shop", c.upstream, c.ca)
		c.want.Name, c.want.StatName = got.Name, "upstream_shop"
		if diff := cmp.Diff(c.want, got); diff != "" {
			t.Errorf("%s (-want +got):\n%s", c.upstream, diff)
		}
	}
}

func TestClustersAreNamedByWhereTheyLead(t *testing.T) {
	t.Setenv("SSL_CERT_FILE", "/roots.pem")
	name := cluster(t, "shop", "https://api.test/v1", "ca").Name
	if cluster(t, "store", "https://api.test/v2", "ca").Name != name {
		t.Error("another endpoint name or base path needs another cluster")
	}
	for _, other := range [][2]string{{"http://api.test", "ca"}, {"https://other.test", "ca"}, {"https://api.test:8443", "ca"}, {"https://api.test", "other"}} {
		if cluster(t, "shop", other[0], other[1]).Name == name {
			t.Errorf("%q has the same name", other)
		}
	}
}

func cluster(t *testing.T, endpoint, upstream, ca string) envoy.Cluster {
	t.Helper()
	u, err := url.Parse(upstream)
	if err != nil {
		t.Fatal(err)
	}
	c, err := envoy.NewCluster(endpoint, u, []byte(ca))
	if err != nil {
		t.Fatal(err)
	}
	return c
}
