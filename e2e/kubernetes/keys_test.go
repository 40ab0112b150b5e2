//go:build kubernetes

package kubernetes

import (
	"net/http"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"mcpgate/e2e/kubernetes/chart"
	"mcpgate/e2e/rig"
	"mcpgate/gate/identity/keyfile"
	"mcpgate/internal/testkit"
	"mcpgate/internal/testkit/fake"
	"mcpgate/internal/testkit/redistest"
)

func TestKeysReloadFromASecret(t *testing.T) {
	t.Parallel()
	keys := filepath.Join(t.TempDir(), "keys.yaml")
	key, err := keyfile.Create(keys, "alice", nil, time.Time{})
	if err != nil {
		t.Fatal(err)
	}
	config := strings.Replace(shopConfig, "auth: none", "auth: {keys: keys.yaml}", 1)
	pod := chart.Cluster{
		Data:     map[string]map[string]string{"callers": {"keys.yaml": testkit.ReadFile(t, keys)}},
		Services: map[string]string{"api:8080": fake.NewUpstream(t).Listener.Addr().String()},
	}.Start(t, chart.Render(t, example("istio", append(shop(t, config, shopCatalog),
		"--set=mode=standalone,keysSecret=callers,redis.url="+redistest.Start(t))...)...))

	stranger := rig.NewClient("http://" + pod.Ports["mcp"] + "/shop")
	stranger.Call(t, "list", `{}`).Fails(t, http.StatusUnauthorized, "unauthorized")
	stranger.Key(key).Call(t, "list", `{}`).OK(t)

	if err := keyfile.Revoke(keys, "alice"); err != nil {
		t.Fatal(err)
	}
	volume := pod.Volumes["config"]
	testkit.WriteVolume(t, volume, map[string]string{
		"mcpgate.yaml": testkit.ReadFile(t, filepath.Join(volume, "mcpgate.yaml")), "shop.yaml": shopCatalog, "keys.yaml": testkit.ReadFile(t, keys),
	})
	testkit.Eventually(t, "the key is revoked", func() bool { return stranger.Key(key).Call(t, "list", `{}`).Error == "revoked_key" })
}
