package e2e

import (
	"fmt"
	"net/http"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
	"testing"

	"mcpgate/e2e/rig"
	"mcpgate/internal/testkit"
	"mcpgate/internal/testkit/fake"
)

func shopWith(sources ...string) string {
	return "{name: shop, path: /mcp/v1, auth: none, sources: [" + strings.Join(sources, ", ") + "]}"
}

// sourceAt is a REST source that has its own URL as its secret.
func sourceAt(name, prefix, url string) string {
	return fmt.Sprintf("{name: %s, prefix: %q, catalog: shop.yaml, upstream: {url: %q, headers: {X-Secret: %[3]q}}}", name, prefix, url)
}

func TestRecordsOutlastEditsOfSources(t *testing.T) {
	t.Parallel()
	first, second := fake.NewUpstream(t), fake.NewUpstream(t)
	config := newLiveConfig(t, shopAt("shop", "/mcp/v1", first.URL, ""))
	gw := rig.Run(t, "--config", config.file())
	const keyed = `{"idempotencyKey":"a-key-that-is-long-enough"}`
	gw.Client().Call(t, "write", keyed).OK(t)
	gotOnlyItsOwnSecret(t, first)

	config.reload(gw, shopWith(sourceAt("b", "b_", second.URL), sourceAt("a", "", first.URL)))
	gw.Client().Call(t, "write", keyed).Fails(t, http.StatusOK, "already_done")
	gw.Client().Call(t, "b_read", `{}`).OK(t)
	gotOnlyItsOwnSecret(t, second)
	testkit.Contains(t, rig.Get(t, gw.OpsURL+"/metrics/envoy").Body, `envoy_cluster_upstream_rq_total{envoy_cluster_name="upstream_shop_b"} 1`)

	config.reload(gw, strings.Replace(shopWith(sourceAt("a", "", first.URL)), "name: shop", "name: store", 1))
	gw.Client().Call(t, "write", keyed).Fails(t, http.StatusOK, "already_done")
	first.None(t)
}

func TestALookupThatHangsCostsOnlyItsSource(t *testing.T) {
	t.Parallel()
	if runtime.GOOS != "linux" {
		t.Skip("this needs glibc's resolver")
	}
	// For a name with no dot, glibc opens this file before it asks DNS. A pipe with no writer never opens.
	aliases := filepath.Join(t.TempDir(), "aliases")
	if err := syscall.Mkfifo(aliases, 0o600); err != nil {
		t.Fatal(err)
	}
	first, second := fake.NewUpstream(t), fake.NewUpstream(t)
	sources := []string{sourceAt("stuck", "stuck_", "http://stuck"), sourceAt("a", "a_", first.URL)}
	config := newLiveConfig(t, shopWith(sources...))
	gw := rig.Run(t, "HOSTALIASES="+aliases, "--config", config.file())
	gw.Client().Call(t, "a_read", `{}`).OK(t)
	gw.Client().Call(t, "stuck_write", `{}`).Fails(t, http.StatusOK, "platform_api_unavailable")

	config.files["shop.yaml"] += emergencyRule
	config.reload(gw, shopWith(append(sources,
		sourceAt("slow", "slow_", "http://slow"), sourceAt("b", "b_", strings.Replace(second.URL, "127.0.0.1", "localhost", 1)))...))
	gw.Client().Call(t, "a_pay", `{}`).Fails(t, http.StatusOK, "validation_failed")
	testkit.Eventually(t, "the host after the stuck ones is looked up", func() bool { return gw.Client().Call(t, "b_read", `{}`).Error == "" })
	testkit.Contains(t, rig.Get(t, gw.OpsURL+"/metrics").Body, `mcpgate_config_state{state="applied"} 1`)
}

func TestSourcesChangeUnderAnEnvoyThatCannot(t *testing.T) {
	t.Parallel()
	rig.NeedsProcessor(t)
	first, second := fake.NewUpstream(t), fake.NewUpstream(t)
	config := newLiveConfig(t, shopWith(sourceAt("a", "a_", first.URL)))
	gw := &rig.RunSplitConfig(t, config.file()).Gateway

	config.reload(gw, shopWith(sourceAt("a", "a_", first.URL), sourceAt("b", "b_", second.URL), "{name: n, catalog: 'builtin:notary', upstream: notary}"))
	for _, tool := range []string{"a_read", "a_write", "b_read", "b_write"} {
		gw.Client().Call(t, tool, `{}`).OK(t)
	}
	gotOnlyItsOwnSecret(t, first)
	gotOnlyItsOwnSecret(t, second)
	testkit.Contains(t, gw.Log(), `served as configured","endpoint":"shop","reason":"n: there is no route to the notary`)

	// Another Envoy's route for sources may lead to any backend, and a short form's calls would follow it.
	config.reload(gw, shopAt("shop", "/mcp/v1", first.URL, ""))
	gw.Client().Call(t, "read", `{}`).Fails(t, http.StatusNotFound, "not_found")
}
