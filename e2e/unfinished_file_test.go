package e2e

import (
	"fmt"
	"net/http"
	"os"
	"strings"
	"testing"

	"mcpgate/e2e/rig"
	"mcpgate/internal/testkit"
	"mcpgate/internal/testkit/fake"
)

func TestAFileThatIsStillBeingWrittenIsNeverServed(t *testing.T) {
	t.Parallel()
	const (
		tool    = "name: shop\ntools:\n- name: buy\n  description: Buys.\n  route: GET /buy\n"
		rules   = "  rules: [{require: 'false', error: %s}]\n"
		refusal = "shop.yaml is still open for writing"
	)
	dir := t.TempDir()
	catalog := testkit.WriteFile(t, dir, "shop.yaml", tool+fmt.Sprintf(rules, "old_rule"))
	config := testkit.WriteFile(t, dir, "mcpgate.yaml",
		fmt.Sprintf("endpoints: [{name: shop, path: /mcp, catalog: shop.yaml, auth: none, upstream: {url: %q}}]", fake.NewUpstream(t).URL))
	gw := rig.Run(t, "--config", config)

	generator, err := os.Create(catalog)
	if err != nil {
		t.Fatal(err)
	}
	defer generator.Close()
	fmt.Fprint(generator, tool)
	for _, args := range [][]string{{"check", catalog}, {"check", config}, {"extproc", "--config", config, "--listen", "127.0.0.1:0", "--ops-listen", "127.0.0.1:0", "--redis", "embedded"}} {
		p := testkit.Launch(t, rig.Command(t, args...))
		if code := p.Wait(t); code != 1 {
			t.Errorf("%s: exit code %d", args, code)
		}
		testkit.Contains(t, p.Log(), refusal)
	}
	gw.Await(t, "the reload is refused", func() bool { return strings.Contains(gw.Log(), refusal) })
	gw.Client().Call(t, "buy", `{}`).Fails(t, http.StatusOK, "old_rule")

	fmt.Fprintf(generator, rules, "new_rule")
	generator.Close()
	gw.Await(t, "the whole file is loaded", func() bool { return strings.Contains(gw.Log(), "config reloaded") })
	gw.Client().Call(t, "buy", `{}`).Fails(t, http.StatusOK, "new_rule")
}
