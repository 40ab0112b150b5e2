//go:build outside

package outside

import (
	"os"
	"slices"
	"strings"
	"testing"

	"mcpgate/e2e/rig"
	"mcpgate/internal/testkit"
	"mcpgate/mcpcore"
)

// TestLogin gives each SDK nothing but the URL at which it can sign in to the host. Then Chromium
// goes through the consent page, and saves screenshots in $SCREENSHOTS, if that is set.
func TestLogin(t *testing.T) {
	t.Parallel()
	gateway := rig.Run(t, "--host")
	base := strings.TrimSuffix(gateway.URL, "/mcp")
	key := mcpcore.SelectText([]byte(gateway.Client().Call(t, "signup", `{"name":"Ada"}`).OK(t).Text), []string{"key"})

	for name, c := range map[string]client{
		"TypeScript 1":       {connect: relay(node, "node/oauth.ts", "1"), version: november2025},
		"TypeScript 2, auto": {connect: relay(node, "node/oauth.ts", "auto"), version: july2026},
		"Python 1":           {connect: relay(python1, "python/sdk1.py", "sign-in"), version: november2025},
		"Python 2":           {connect: relay(python2, "python/sdk2.py", "auto", "sign-in"), version: july2026},
	} {
		for query, whoami := range map[string]string{"": "host.whoami", "?names=portable": "host_whoami"} {
			t.Run(name+query, func(t *testing.T) {
				conn := c.connect(t, base+"/login/mcp"+query, key)
				if conn.Version != c.version || !slices.Contains(conn.Tools, whoami) {
					t.Fatalf("negotiated %s, and listed %v", conn.Version, conn.Tools)
				}
				testkit.Contains(t, text(t, conn, whoami, arguments{}), `"display_name":"Ada"`, `"label":"login:`)
			})
		}
	}

	t.Run("Chromium", func(t *testing.T) {
		browser := command(t, node, "node/login.ts", base)
		browser.Env = append(browser.Env, "PATH="+os.Getenv("PATH"), "CHROMIUM="+testkit.NeedProgram(t, "chromium"), "SCREENSHOTS="+os.Getenv("SCREENSHOTS"))
		if out, err := browser.CombinedOutput(); err != nil {
			t.Fatalf("%v\n%s", err, out)
		}
	})
}
