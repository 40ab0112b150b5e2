//go:build outside

package connect

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"testing"

	"mcpgate/e2e/rig"
	"mcpgate/internal/testkit"
)

func TestPythonSnippet(t *testing.T) {
	t.Parallel()
	runSnippet(t, "Python", "venv-sdk2")
}

func TestFrameworkSnippets(t *testing.T) {
	t.Run("LangChain", func(t *testing.T) { runSnippet(t, "LangChain", "connect-langchain") })
	t.Run("CrewAI", func(t *testing.T) { runSnippet(t, "CrewAI", "connect-crewai") })
}

// runSnippet runs the Python under a heading of the page, as it stands.
func runSnippet(t *testing.T, heading, venv string) {
	page, err := os.ReadFile("../../docs/connecting.md")
	snippet := regexp.MustCompile("(?s)\n### " + heading + "\n.*?```python\n(.*?)```").FindSubmatch(page)
	if snippet == nil {
		t.Fatalf("no snippet under %s: %v", heading, err)
	}
	gw := rig.Run(t, "--demo")
	python, _ := filepath.Abs(filepath.Join("../../.tools", venv, "bin/python"))
	cmd := exec.CommandContext(t.Context(), python, "-c", string(snippet[1]))
	cmd.Dir, cmd.Stderr = t.TempDir(), t.Output()
	cmd.Env = []string{
		"HOME=" + cmd.Dir, "MCPGATE_URL=" + gw.URL, "MCPGATE_API_KEY=" + gw.Printed("Agent key"),
		"CREWAI_DISABLE_TELEMETRY=true", "CREWAI_DISABLE_VERSION_CHECK=true", "CREWAI_TRACING_ENABLED=false", "OTEL_SDK_DISABLED=true", "LANGSMITH_TRACING=false",
	}
	out, err := cmd.Output()
	if err != nil {
		t.Fatalf("%v; connect.mk installs what this needs", err)
	}
	testkit.Contains(t, string(out), "balanceCents") // Only a caller with a key has a wallet.
}
