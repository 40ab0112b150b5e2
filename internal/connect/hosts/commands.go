package hosts

import "al.essio.dev/pkg/shellescape"

// These hosts have a command that adds a server, which spares merging a file by hand.

func claudeCode(c Connection, url string) Setup {
	words := []string{"claude", "mcp", "add", "--scope", "user", "--transport", "http", c.Name, url}
	if c.KeyVariable != "" {
		words = append(words, "--header", "Authorization: Bearer ${"+c.KeyVariable+"}")
	}
	return Setup{shellescape.QuoteCommand(words), c.advise("Run this command. With --scope project, it writes .mcp.json for a team to share.", "type /mcp in Claude Code")}
}

func codex(c Connection, url string) Setup {
	words := []string{"codex", "mcp", "add", c.Name, "--url", url}
	if c.KeyVariable != "" {
		words = append(words, "--bearer-token-env-var", c.KeyVariable)
	}
	return Setup{shellescape.QuoteCommand(words), c.advise("Run this command. It writes ~/.codex/config.toml.", "run `codex mcp login "+c.Name+"`")}
}
