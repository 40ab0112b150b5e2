//go:build outside

package outside

import (
	"fmt"
	"os/exec"
	"strings"
	"testing"

	"mcpgate/e2e/rig"
	"mcpgate/internal/testkit"
)

// These SDKs raise an error for a result that breaks the listed outputSchema. FastMCP's requires every field.
func TestSDKsAcceptResultsWithHiddenAndShortenedFields(t *testing.T) {
	t.Parallel()
	notes := serve(t, func(port string) *exec.Cmd { return command(t, serverPython, "python/notes.py", port) })
	gateway := rig.Run(t, "--config", testkit.WriteFile(t, t.TempDir(), "mcpgate.yaml", fmt.Sprintf(`endpoints:
- name: corp
  path: /mcp
  auth: none
  sources: [{name: notes, mcp: {url: %q}}]
  overrides: [{hide: [$.number], maxResultBytes: 2000}]
`, notes.url())))

	for name, connect := range map[string]func(t *testing.T, url, key string) connection{
		"TypeScript 1": relay(node, "node/sdk1.ts"),
		"TypeScript 2": relay(node, "node/sdk2.ts", "auto"),
		"Python 1":     relay(python1, "python/sdk1.py"),
		"Python 2":     relay(python2, "python/sdk2.py", "auto"),
	} {
		t.Run(name, func(t *testing.T) {
			got := connect(t, gateway.URL, "").call(t, toolCall{"notes_add", arguments{"text": strings.Repeat("x", 5000)}})
			if got.Raised != "" || got.IsError || len(got.Content) != 2 {
				t.Fatalf("%+v", got)
			}
			if text := got.Content[0].Text; !strings.HasPrefix(text, `{"text":"xxx`) || len(text) > 2000 {
				t.Errorf("got %s", text)
			}
			testkit.Contains(t, got.Content[1].Text, "of 5000 characters")
		})
	}
}
