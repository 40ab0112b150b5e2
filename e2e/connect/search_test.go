package connect

import (
	"path/filepath"
	"strings"
	"testing"

	"mcpgate/e2e/rig"
	"mcpgate/internal/testkit"
	"mcpgate/internal/testkit/fake"
)

func TestAnEndpointWithSearch(t *testing.T) {
	t.Parallel()
	api := fake.NewUpstream(t)
	file := shopConfig(t, api)
	dir := filepath.Dir(file)
	testkit.WriteFile(t, dir, filepath.Base(file), strings.Replace(testkit.ReadFile(t, file), "sessions: true", "list: search\n    listed: [shop.search]", 1))
	gw := rig.Run(t, "--config", file)

	t.Run("doctor", func(t *testing.T) {
		checkDoctor(t, fake.AgentKey, []string{gw.URL, "--call", "shop.note"}, "", "3 listed", "search_tools", "shop.note answered")
		api.One(t)
	})
	t.Run("manifest", func(t *testing.T) {
		manifest, _, _ := run(t, "", "manifest", "--name=com.example/shop", gw.URL)
		testkit.Contains(t, manifest, `"description": "A shop for tests"`)
	})
	t.Run("diff", func(t *testing.T) {
		report, stderr, _ := run(t, "", "diff", filepath.Join(dir, "shop.yaml"), gw.URL)
		testkit.Contains(t, report+stderr, "No changes.", "list: search")
	})
	t.Run("bridge", func(t *testing.T) {
		proxy := newLossyProxy(t, gw.URL)
		h := startHost(t, proxy.url, eras[0])
		for _, c := range []struct{ call, want, key string }{
			{`{"name":"shop.order"}`, ok, ""},
			{`{"name":"shop.order","arguments":{"idempotencyKey":"mine"}}`, ok, "mine"},
			{`{"name":"shop.note"}`, "outcome_unknown", ""},
		} {
			proxy.lose.Store(1)
			testkit.Contains(t, h.call(t.Context(), "call_tool", c.call), c.want)
			testkit.Contains(t, api.One(t).Header.Get("Idempotency-Key"), c.key)
		}
	})
}
