package e2e

import (
	"fmt"
	"net/http"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"mcpgate/e2e/rig"
	"mcpgate/internal/testkit"
	"mcpgate/internal/testkit/fake"
)

func TestReload(t *testing.T) {
	t.Parallel()
	up, dir := fake.NewUpstream(t), t.TempDir()
	swap := func(url, limits, tools string) {
		testkit.WriteVolume(t, dir, map[string]string{
			"mcpgate.yaml": fmt.Sprintf("endpoints: [{name: shop, path: /mcp, catalog: shop.yaml, auth: none, upstream: {url: %q}, limits: {%s}}]", url, limits),
			"shop.yaml":    "name: shop\ntools:\n- {name: steady, description: Stays., route: GET /steady}\n" + tools,
		})
	}
	const highLimit, old, renewed = "rate: 1000000/s", "- {name: old, description: Goes., route: POST /old}",
		"- {name: new, description: Comes., route: GET /new, timeout: 5m, rules: [{require: '!has(args.no)'}]}"
	swap(up.URL, highLimit, old)
	gw := rig.Run(t, "--config", filepath.Join(dir, "mcpgate.yaml"))
	client := gw.Client()
	metrics := func() string { return rig.Get(t, gw.OpsURL+"/metrics").Body }
	version := func() string {
		_, after, _ := strings.Cut(metrics(), "\nmcpgate_config_info")
		line, _, _ := strings.Cut(after, "\n")
		return line
	}
	await := func(state, logged string) {
		t.Helper()
		testkit.Eventually(t, "the config is "+state, func() bool {
			return strings.Contains(gw.Log(), logged) && strings.Contains(metrics(), `mcpgate_config_state{state="`+state+`"} 1`)
		})
	}

	// One call is held across the reload that removes its tool, and others keep coming.
	held, arrived, release := fake.Hold(fake.OK)
	up.Respond(t, func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/old" {
			held(w, r)
		} else {
			fake.OK(w, r)
		}
	})
	var calls sync.WaitGroup
	succeeds := func(tool string) {
		if reply := client.Call(t, tool, `{}`); reply.Result == nil || reply.Error != "" {
			t.Errorf("%s during a reload: %v", tool, reply)
		}
	}
	calls.Go(func() { succeeds("old") })
	<-arrived
	first := version()
	swap(up.URL, highLimit, renewed)
	testkit.Eventually(t, "the version changes", func() bool {
		succeeds("steady")
		return version() != first
	})
	close(release)
	calls.Wait()
	client.Call(t, "old", `{}`).Fails(t, http.StatusOK, "unknown_tool")
	client.Call(t, "new", `{"no":1}`).Fails(t, http.StatusOK, "validation_failed")

	good := version()
	swap(up.URL, highLimit, "- {name: new, route: GET /new}")
	await("invalid", "shop.yaml:4")
	client.Call(t, "new", `{}`).OK(t)
	if version() != good {
		t.Errorf("the version went from %s to %s", good, version())
	}

	swap(up.URL, "rate: 1/h", renewed)
	await("applied", "config reloaded")
	client.Call(t, "steady", `{}`)
	client.Call(t, "steady", `{}`).Fails(t, http.StatusOK, "rate_limited")
}
