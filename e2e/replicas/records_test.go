package replicas

import (
	"fmt"
	"net/http"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"mcpgate/e2e/rig"
	"mcpgate/internal/testkit"
	"mcpgate/internal/testkit/fake"
	"mcpgate/internal/testkit/redistest"
)

// writeShopConfig writes a config with one endpoint of the given name, and returns its path.
func writeShopConfig(t *testing.T, dir, name, upstream string) string {
	testkit.WriteFile(t, dir, name+".yaml", fmt.Sprintf(shopCatalog, false, rushTimeout))
	return testkit.WriteFile(t, dir, "mcpgate.yaml", "endpoints:"+fmt.Sprintf(shopEndpoint, name, "/mcp/v1", upstream))
}

func TestARenamedEndpointReplays(t *testing.T) {
	t.Parallel()
	up, dir := fake.NewUpstream(t), t.TempDir()
	up.Respond(t, receipt)
	flags := []string{"--redis", redistest.StartServer(t).Addr, longRedisTimeout, "--result-secret", "a-secret-of-the-gateway"}
	gw := rig.RunSplitConfig(t, writeShopConfig(t, dir, "first", up.URL), flags...)
	first := agentAt(gw).Post(t, order("buy", "k")).OK(t)

	writeShopConfig(t, dir, "second", up.URL)
	gw.Await(t, "the config is reloaded", func() bool { return strings.Contains(gw.Log(), "config reloaded") })
	checkReplay(t, agentAt(gw).Post(t, order("buy", "k")), first)

	killProcessor(t, gw)
	config := writeShopConfig(t, dir, "third", up.URL)
	checkReplay(t, agentAt(rig.RunSplitConfig(t, config, flags...)).Post(t, order("buy", "k")), first)

	withoutSecret := rig.RunSplitConfig(t, config, flags[:3]...)
	agentAt(withoutSecret).Post(t, order("buy", "k")).Fails(t, http.StatusOK, "already_done")
	up.One(t)
}

func TestAnOperatorResolvesUnknownOutcomes(t *testing.T) {
	t.Parallel()
	for name, address := range map[string]string{"server": redistest.StartServer(t).Addr, "embedded": "embedded"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			p, dir := &pair{up: fake.NewUpstream(t)}, t.TempDir()
			config := writeShopConfig(t, dir, "shop", p.up.URL)
			flags := []string{"--redis", address, "--state-dir", filepath.Join(testkit.ShortTempDir(t), "state")}
			writes := func(args ...string) string {
				out, _ := rig.Command(t, append(append([]string{"writes", "--config", config}, flags...), args...)...).CombinedOutput()
				return string(out)
			}
			gw := rig.RunSplitConfig(t, config, append(flags, longRedisTimeout)...)
			testkit.Contains(t, writes(), "No write has an unknown outcome")

			p.up.Respond(t, fake.JSON(http.StatusBadGateway, ""))
			failed := agentAt(gw).Post(t, order("buy", "failed")).Fails(t, http.StatusOK, "outcome_unknown").Header.Get("X-Request-Id")
			if list := writes(); !regexp.MustCompile(`(?m)^20\S+Z +shop +bound +buy +` + failed + `$`).MatchString(list) {
				t.Fatalf("the list lacks %s:\n%s", failed, list)
			}
			testkit.Contains(t, writes("done", strings.ToLower(failed)), "Marked "+failed)
			agentAt(gw).Post(t, order("buy", "failed")).Fails(t, http.StatusOK, "already_done")
			testkit.Contains(t, writes("release", failed), "no write with an unknown outcome has the request id")
			p.checkDeliveries(t, "failed", 1)

			// The replica dies with a write in flight, and the operator comes while it is down.
			p.hold(t, agentAt(gw), order("rush", "died"))
			gw.Signal(syscall.SIGKILL)
			gw.Wait(t)
			var row []string
			testkit.Eventually(t, "the write's timeout has passed", func() bool {
				row = regexp.MustCompile(`rush +(\S+)`).FindStringSubmatch(writes())
				return row != nil
			})
			testkit.Contains(t, writes("release", row[1]), "Released")
			gw.StartProcessor(t)
			testkit.Eventually(t, "the retry is sent", func() bool { return agentAt(gw).Post(t, order("rush", "died")).Status == http.StatusOK })
			p.checkDeliveries(t, "died", 2)
		})
	}
}
