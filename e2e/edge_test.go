package e2e

import (
	"context"
	"io"
	"net"
	"net/http"
	"strings"
	"testing"

	"mcpgate/e2e/rig"
)

func TestProxyProtocol(t *testing.T) { testProxyProtocol(t, rig.Run) }

func testProxyProtocol(t *testing.T, run runner) {
	t.Parallel()
	w := newFixture(t, run, "KENWEA_INTERNAL_FORWARD_TOKEN=token", "--proxy-protocol")
	balancer := transport(t, (*http.Protocols).SetHTTP1)
	balancer.DialContext = func(ctx context.Context, network, address string) (net.Conn, error) {
		conn, err := new(net.Dialer).DialContext(ctx, network, address)
		if err == nil {
			_, err = io.WriteString(conn, "PROXY TCP4 198.51.100.7 192.0.2.1 50000 443\r\n")
		}
		return conn, err
	}
	w.agent.Over(balancer).With("X-Forwarded-For", "192.0.2.9").Call(t, balance, `{}`).OK(t)
	if got := w.up.One(t).Header.Get("X-Kenwea-Client-IP"); got != "198.51.100.7" {
		t.Errorf("the client is %s, want the address in the PROXY header", got)
	}
	if r, err := w.agent.Try(t.Context(), http.MethodGet, nil); err == nil {
		t.Errorf("without the header, got %v", r)
	}
}

func TestEnvoysMetrics(t *testing.T) { testEnvoysMetrics(t, rig.Run) }

func testEnvoysMetrics(t *testing.T, run runner) {
	t.Parallel()
	w := newFixture(t, run)
	w.agent.Call(t, balance, `{}`).OK(t)
	// The query would reach the admin interface if the request were passed on.
	contains(t, get(t, w.OpsURL+"/metrics/envoy?format=json").Body, `envoy_cluster_upstream_rq_total{envoy_cluster_name="upstream_kenwea"} 1`)
	public := strings.TrimSuffix(w.URL, "/mcp/v1")
	for _, url := range []string{public + "/metrics/envoy", public + "/stats", w.OpsURL + "/config_dump", w.OpsURL + "/metrics/envoy/config_dump"} {
		hasStatus(t, get(t, url), http.StatusNotFound)
	}
}

func TestResourceMetadataReachesTheProcessor(t *testing.T) {
	testResourceMetadataReachesTheProcessor(t, rig.Run)
}

func testResourceMetadataReachesTheProcessor(t *testing.T, run runner) {
	t.Parallel()
	w := newFixture(t, run)
	r := get(t, strings.Replace(w.URL, "/mcp/v1", "/.well-known/oauth-protected-resource/mcp/v1", 1))
	hasStatus(t, r, http.StatusNotFound)
	contains(t, r.Detail, "does not use OAuth")
	w.up.None(t)
}
