package host_test

import (
	"encoding/base64"
	"os/exec"
	"strings"
	"testing"

	"mcpgate/e2e/rig"
	"mcpgate/host/api"
	"mcpgate/internal/testkit"
)

// The config adds the host as one source, and says nothing of sizes.
func TestDocuments(t *testing.T) {
	t.Parallel()
	config := testkit.WriteFile(t, t.TempDir(), "mcpgate.yaml", `endpoints: [{name: main, path: /mcp, auth: host, sources: [{name: host, mcp: host}]}]`)
	gw := newDeployment(t).run(t, "--config", config)

	t.Run("the example", func(t *testing.T) {
		t.Parallel()
		run := exec.CommandContext(t.Context(), testkit.NeedProgram(t, "python3"), "-Xutf8", "examples/ask-docs/run.py", "--url", gw.URL, "examples/ask-docs/handbook",
			"What if the power fails?", "How long can I borrow binoculars?", "学生の会費はいくらですか", "zebras")
		run.Dir = testkit.Root(t)
		out, err := run.CombinedOutput()
		if err != nil {
			t.Fatalf("%v: %s", err, out)
		}
		testkit.Contains(t, string(out), "fails?\n[observatory.md:6", "hand crank", "binoculars?\n[loans.csv:0]", "ですか\n[会費.txt:0]", "zebras\nNo passage")
	})

	t.Run("the largest", func(t *testing.T) {
		t.Parallel()
		personal := rig.NewClient(member(gw.Client().Call(t, "host.whoami", `{}`).OK(t).Text, "onboarding", "url"))
		text := strings.Repeat("<", api.MaxDocumentBytes)
		put := `{"name":"large","idempotencyKey":"once","content":"` + strings.Repeat(`\u003c`, len(text)) + `"}`
		testkit.Contains(t, personal.Call(t, "host.docs.put", put).OK(t).Text, `"bytes":2097152`)
		if got := member(personal.Call(t, "host.docs.get", `{"name":"large"}`).OK(t).Text, "content"); got != text {
			t.Errorf("%d bytes came back", len(got))
		}
		encoded := base64.StdEncoding.EncodeToString([]byte(text + "!"))
		testkit.Contains(t, personal.Call(t, "host_docs_put", `{"name":"large","content_base64":"`+encoded+`"}`).Text, "docs_too_large")

		personal.Call(t, "host.state.set", `{"key":"k","value":"`+text+`"}`).Fails(t, 413, "request_too_large")
		testkit.Contains(t, personal.RPC(t, "tools/list", `{"cursor":"`+text+`"}`).Fails(t, 413, "request_too_large").String(), "1 MiB, which only host.docs.put")
	})
}
