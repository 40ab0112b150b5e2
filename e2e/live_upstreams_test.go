package e2e

import (
	"fmt"
	"net/http"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"mcpgate/e2e/rig"
	"mcpgate/internal/testkit"
	"mcpgate/internal/testkit/fake"
	"mcpgate/notary"
)

const (
	shopTools = `name: shop
tools:
- {name: read, description: Reads., route: GET /read}
- {name: write, description: Writes., route: POST /write}
`
	emergencyRule = "- {name: pay, description: Pays., route: POST /pay, rules: [{require: 'false'}]}\n"
)

// A liveConfig is a folder whose config a test changes under a running gateway.
type liveConfig struct {
	t   *testing.T
	dir string
	// files go into the folder beside the config.
	files map[string]string
}

func newLiveConfig(t *testing.T, endpoints ...string) liveConfig {
	c := liveConfig{t, t.TempDir(), map[string]string{"shop.yaml": shopTools}}
	c.write(endpoints...)
	return c
}

func (c liveConfig) file() string { return filepath.Join(c.dir, "mcpgate.yaml") }

func (c liveConfig) write(endpoints ...string) {
	c.files["mcpgate.yaml"] = "endpoints:\n- " + strings.Join(endpoints, "\n- ")
	testkit.WriteVolume(c.t, c.dir, c.files)
}

// reload changes the config, and waits until the gateway has applied what it can.
func (c liveConfig) reload(gw *rig.Gateway, endpoints ...string) {
	c.t.Helper()
	before := strings.Count(gw.Log(), "config reloaded")
	c.write(endpoints...)
	testkit.Eventually(c.t, "the config is reloaded", func() bool { return strings.Count(gw.Log(), "config reloaded") > before })
}

// shopAt is an endpoint whose upstream has its own URL as its secret.
func shopAt(name, path, url, more string) string {
	return fmt.Sprintf("{name: %s, path: %s, catalog: shop.yaml, auth: none, limits: {rate: 1000000/s}, upstream: {url: %q, headers: {X-Secret: %[3]q}%s}}", name, path, url, more)
}

func onPath(gw *rig.Gateway, path string) rig.Client {
	return rig.NewClient(strings.TrimSuffix(gw.URL, "/mcp/v1") + path)
}

// gotOnlyItsOwnSecret also checks that an upstream got requests, and none of the headers that route them.
func gotOnlyItsOwnSecret(t *testing.T, up *fake.Upstream) {
	t.Helper()
	requests := up.Take()
	if len(requests) == 0 {
		t.Errorf("%s got no request", up.URL)
	}
	for _, r := range requests {
		if r.Header.Get("X-Secret") != up.URL || !strings.HasSuffix(up.URL, "//"+r.Host) || r.Header.Get("X-Mcpgate-Cluster") != "" {
			t.Fatalf("%s got %+v", up.URL, r)
		}
	}
}

func TestUpstreamsChangeLive(t *testing.T) {
	t.Parallel()
	cert := testkit.NewCertificate(t, "127.0.0.1")
	first, second := fake.NewUpstream(t), fake.NewTLSUpstream(t, cert)
	config := newLiveConfig(t, shopAt("shop", "/mcp/v1", first.URL, ""))
	gw := rig.Run(t, "--config", config.file())

	// A read and a write are held across the move, and others keep coming.
	var calls sync.WaitGroup
	succeeds := func(tool string) {
		if reply := gw.Client().Call(t, tool, `{}`); reply.Result == nil || reply.Error != "" {
			t.Errorf("%s during a reload: %v", tool, reply)
		}
	}
	var toHold atomic.Int32
	toHold.Store(2)
	held, arrived, release := fake.Hold(fake.OK)
	first.Respond(t, func(w http.ResponseWriter, r *http.Request) {
		if toHold.Add(-1) >= 0 {
			held(w, r)
		} else {
			fake.OK(w, r)
		}
	})
	for _, tool := range []string{"read", "write"} {
		calls.Go(func() { succeeds(tool) })
		<-arrived
	}
	config.files["ca.pem"] = cert.Files(t)["tls.crt"]
	config.write(shopAt("shop", "/mcp/v1", second.URL, ", caFile: ca.pem"), shopAt("added", "/added", first.URL, ""))
	testkit.Eventually(t, "the config is reloaded", func() bool {
		succeeds("read")
		succeeds("write")
		return onPath(gw, "/added/health").Do(t, http.MethodGet, nil).Status == http.StatusOK
	})
	close(release)
	calls.Wait()
	succeeds("read")
	succeeds("write")
	gotOnlyItsOwnSecret(t, first)
	gotOnlyItsOwnSecret(t, second)
	onPath(gw, "/added").Call(t, "read", `{}`).OK(t)
	first.One(t)

	// The CA file changes under its name, an endpoint goes, and the notary comes.
	config.files["ca.pem"] = testkit.NewCertificate(t, "127.0.0.1").Files(t)["tls.crt"]
	hasStatus(t, onPath(gw, notary.KeysPath).Do(t, http.MethodGet, nil), http.StatusNotFound)
	config.reload(gw, shopAt("shop", "/mcp/v1", second.URL, ", caFile: ca.pem"), `{name: notary, path: /notary, catalog: "builtin:notary", upstream: notary, auth: none}`)
	for _, tool := range []string{"read", "write"} {
		gw.Client().Call(t, tool, `{}`).Fails(t, http.StatusOK, "platform_api_unavailable")
	}
	second.None(t)
	onPath(gw, "/added").Call(t, "read", `{}`).Fails(t, http.StatusNotFound, "not_found")
	onPath(gw, "/notary").Call(t, "kenwea.notary.getPublicKey", `{}`).OK(t)
	hasStatus(t, onPath(gw, notary.KeysPath).Do(t, http.MethodGet, nil), http.StatusOK)
	testkit.Contains(t, rig.Get(t, gw.OpsURL+"/metrics").Body, `mcpgate_config_state{state="applied"} 1`)
}

func TestOnlyWhatEnvoyLacksIsHeldBack(t *testing.T) {
	t.Parallel()
	rig.NeedsProcessor(t)
	first, second := fake.NewUpstream(t), fake.NewUpstream(t)
	const steady = "{name: steady, path: /steady, catalog: shop.yaml, auth: %s, upstream: {url: %q}}"
	config := newLiveConfig(t, shopAt("shop", "/mcp/v1", first.URL, ""), fmt.Sprintf(steady, "none", first.URL))
	gw := &rig.RunSplitConfig(t, config.file()).Gateway

	config.files["shop.yaml"] += emergencyRule
	config.reload(gw, shopAt("shop", "/mcp/v1", second.URL, ""),
		fmt.Sprintf("{name: added, path: /added, catalog: shop.yaml, auth: {identify: {path: /internal/mcp/identify, actor: {id: data.actor.id}}}, upstream: {url: %q}}", second.URL),
		fmt.Sprintf(steady, "{sameAs: added}", first.URL))

	gw.Client().Call(t, "pay", `{}`).Fails(t, http.StatusOK, "validation_failed")
	gw.Client().Call(t, "read", `{}`).OK(t)
	gw.Client().Call(t, "write", `{}`).OK(t)
	gotOnlyItsOwnSecret(t, first)
	onPath(gw, "/added").Call(t, "read", `{}`).Fails(t, http.StatusNotFound, "not_found")
	hasStatus(t, onPath(gw, "/steady").Call(t, "read", `{}`), http.StatusUnauthorized)
	onPath(gw, "/steady").Key(fake.AgentKey).Call(t, "read", `{}`).OK(t)
	second.None(t)
	testkit.Contains(t, rig.Get(t, gw.OpsURL+"/metrics").Body, `mcpgate_config_state{state="needs_restart"} 1`,
		`mcpgate_config_held_back{endpoint="shop"} 1`, `mcpgate_config_held_back{endpoint="added"} 1`, `mcpgate_config_held_back{endpoint="steady"} 0`)
	testkit.Contains(t, gw.Log(), `other changes apply","endpoint":"shop"`, `is not served","endpoint":"added","reason":"there is no route for /added`)
}

// Envoy and the processor are restarted one at a time, so each meets the other's old config.
func TestACallNeverReachesAnotherConfigsUpstream(t *testing.T) {
	t.Parallel()
	rig.NeedsProcessor(t)
	first, second := fake.NewUpstream(t), fake.NewUpstream(t)
	config := newLiveConfig(t, shopAt("shop", "/mcp/v1", first.URL, ""))
	gw := rig.RunSplitConfig(t, config.file())
	gw.Kill()
	config.write(shopAt("shop", "/mcp/v1", second.URL, ""))
	gw.StartProcessor(t)
	testkit.Eventually(t, "Envoy reaches the processor", func() bool {
		return gw.Client().Call(t, "read", `{}`).Error == "platform_api_unavailable"
	})
	first.None(t)
}
