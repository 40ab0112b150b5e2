//go:build outside

package outside

import (
	"testing"

	"mcpgate/e2e/rig"
)

// TestInspector has the official Inspector lint Kenwea's schemas for what some hosts cannot read.
func TestInspector(t *testing.T) {
	t.Parallel()
	gateway := rig.Run(t, "--demo")
	for _, era := range []string{"legacy", "modern"} {
		t.Run(era, func(t *testing.T) {
			t.Parallel()
			cmd := command(t, node, "node/node_modules/.bin/mcp-inspector", "--cli", gateway.URL, "--transport", "http",
				"--protocol-era", era, "--stored-auth-only", "--format", "json", "--method", "tools/list", "--strict")
			// These keep it away from the keychain and the browser.
			cmd.Env = append(cmd.Env, "MCP_INSPECTOR_SECRET_STORE=memory", "MCP_AUTO_OPEN_ENABLED=false")
			cmd.Stderr = t.Output()
			out, err := cmd.Output()
			if err != nil {
				t.Fatalf("%v\n%s", err, out)
			}
			listed := decode[struct {
				Result struct {
					Tools []struct{} `json:"tools"`
				} `json:"result"`
			}](t, out).Result.Tools
			if len(listed) != 29 {
				t.Errorf("the Inspector saw %d tools, want 29", len(listed))
			}
		})
	}
}
