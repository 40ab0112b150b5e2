package server

import (
	"log/slog"
	"os"
	"path/filepath"
	"testing"

	"mcpgate/internal/server/config"
)

// loadSource loads, from a new folder, a config with one MCP server.
func loadSource(t *testing.T, mcp, overrides string) *config.Config {
	t.Helper()
	file := filepath.Join(t.TempDir(), "mcpgate.yaml")
	text := "endpoints: [{name: corp, path: /mcp, auth: none, sources: [{name: hr, mcp: {" + mcp + "}}], overrides: [" + overrides + "]}]"
	if err := os.WriteFile(file, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	cfg, err := config.Load(file)
	if err != nil {
		t.Fatal(err)
	}
	return cfg
}

func TestWhatChangesADestination(t *testing.T) {
	const command, address = "command: [cat, staging], shared: true", `url: "https://staging.example/mcp"`
	destination := func(mcp string) [32]byte {
		cfg := loadSource(t, mcp, "")
		return cfg.Destination(cfg.Endpoints[0].Sources[0])
	}
	for _, c := range []struct {
		before, after string
		same          bool
	}{
		{command, command + ", env: {KEY: rotated}", true},
		{command, "command: [cat, prod], shared: true", false},
		{command, command + ", dir: /", false},
		{address, address + ", headers: {X-Key: rotated}", true},
		{address, `url: "https://prod.example/mcp"`, false},
	} {
		if same := destination(c.before) == destination(c.after); same != c.same {
			t.Errorf("from %s to %s: same is %v", c.before, c.after, same)
		}
	}
}

func TestAReloadMakesARunningCommandsOutputConfidential(t *testing.T) {
	s := &server{options: Options{Log: slog.New(slog.DiscardHandler)}, mcpServers: newMCPServers(nil)}
	defer s.mcpServers.close()
	e := loadSource(t, "command: [cat], shared: true", "").Endpoints[0]
	first := s.newMount(e, e.Sources[0]).Source
	for overrides, want := range map[string]bool{
		`{hide: ["$..ssn"]}`: true,
		`{match: {tools: [hr_get], tags: [people]}, keep: ["$.id"]}`: true,
		`{maxResultBytes: 5000}`:                                     false,
	} {
		e.Overrides = loadSource(t, "command: [cat], shared: true", overrides).Endpoints[0].Overrides
		if s.newMount(e, e.Sources[0]).Source != first {
			t.Errorf("%s restarts the server", overrides)
		}
		if got := s.mcpServers.running[sourceKey{"corp", "hr"}].confidential.Load(); got != want {
			t.Errorf("%s: confidential is %v", overrides, got)
		}
	}
}
