package e2e

import (
	"context"
	"io"
	"net"
	"net/http"
	"strings"
	"testing"

	"mcpgate/e2e/rig"
	"mcpgate/internal/testkit"
)

func TestProxyProtocol(t *testing.T) { testProxyProtocol(t, rig.Run) }

func testProxyProtocol(t *testing.T, run runner) {
	t.Parallel()
	f := newFixture(t, run, "MCPGATE_FORWARD_TOKEN=token", "--proxy-protocol")
	balancer := rig.Transport(t, (*http.Protocols).SetHTTP1)
	balancer.DialContext = func(ctx context.Context, network, address string) (net.Conn, error) {
		conn, err := new(net.Dialer).DialContext(ctx, network, address)
		if err == nil {
			_, err = io.WriteString(conn, "PROXY TCP4 198.51.100.7 192.0.2.1 50000 443\r\n")
		}
		return conn, err
	}
	f.agent.Over(balancer).With("X-Forwarded-For", "192.0.2.9").Call(t, balance, `{}`).OK(t)
	if got := f.up.One(t).Header.Get("X-Kenwea-Client-IP"); got != "198.51.100.7" {
		t.Errorf("the client is %s, want the address in the PROXY header", got)
	}
	if r, err := f.agent.Try(t.Context(), http.MethodGet, nil); err == nil {
		t.Errorf("without the header, got %v", r)
	}
}

func TestEnvoysMetrics(t *testing.T) { testEnvoysMetrics(t, rig.Run) }

func testEnvoysMetrics(t *testing.T, run runner) {
	t.Parallel()
	f := newFixture(t, run)
	f.agent.Call(t, balance, `{}`).OK(t)
	// The query would reach the admin interface if the request were passed on.
	testkit.Contains(t, rig.Get(t, f.OpsURL+"/metrics/envoy?format=json").Body, `envoy_cluster_upstream_rq_total{envoy_cluster_name="upstream_kenwea"} 1`)
	public := strings.TrimSuffix(f.URL, "/mcp/v1")
	for _, url := range []string{public + "/metrics/envoy", public + "/stats", f.OpsURL + "/config_dump", f.OpsURL + "/metrics/envoy/config_dump"} {
		hasStatus(t, rig.Get(t, url), http.StatusNotFound)
	}
}

func TestResourceMetadataReachesTheProcessor(t *testing.T) {
	testResourceMetadataReachesTheProcessor(t, rig.Run)
}

func testResourceMetadataReachesTheProcessor(t *testing.T, run runner) {
	t.Parallel()
	f := newFixture(t, run)
	r := rig.Get(t, strings.Replace(f.URL, "/mcp/v1", "/.well-known/oauth-protected-resource/mcp/v1", 1))
	hasStatus(t, r, http.StatusNotFound)
	testkit.Contains(t, r.Detail, "does not use OAuth")
	f.up.None(t)
}
