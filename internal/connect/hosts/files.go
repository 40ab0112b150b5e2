package hosts

import (
	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"mcpgate/mcpcore"
	"mcpgate/mcpcore/client"
)

// A file has the members that the hosts' JSON formats use between them.
type file struct {
	Inputs     []input           `json:"inputs,omitempty"`
	Servers    map[string]server `json:"servers,omitempty"`
	MCPServers map[string]server `json:"mcpServers,omitempty"`
}

type server struct {
	Type    string            `json:"type,omitempty"`
	URL     string            `json:"url,omitempty"`
	Headers map[string]string `json:"headers,omitempty"`
	Command string            `json:"command,omitempty"`
	Args    []string          `json:"args,omitempty"`
	Env     map[string]string `json:"env,omitempty"`
}

type input struct {
	ID          string `json:"id"`
	Type        string `json:"type"`
	Description string `json:"description"`
	Password    bool   `json:"password"`
}

func (f file) String() string {
	text, _ := json.Marshal(f, jsontext.WithIndent("  "), json.JoinOptions(mcpcore.Lenient...)) // strings alone cannot fail
	return string(text)
}

// bearer returns the headers that send whatever reference stands for, if a key is sent at all.
func (c Connection) bearer(reference string) map[string]string {
	if c.KeyVariable == "" {
		return nil
	}
	return map[string]string{"Authorization": "Bearer " + reference}
}

func (c Connection) mcpServers(s server) string {
	return file{MCPServers: map[string]server{c.Name: s}}.String()
}

func cursor(c Connection, url string) Setup {
	return Setup{
		c.mcpServers(server{URL: url, Headers: c.bearer("${env:" + c.KeyVariable + "}")}),
		c.advise("Merge this into ~/.cursor/mcp.json, or .cursor/mcp.json for one project.", "connect the server in Cursor's MCP settings"),
	}
}

func geminiCLI(c Connection, url string) Setup {
	return Setup{
		c.mcpServers(server{Type: "http", URL: url, Headers: c.bearer("${" + c.KeyVariable + "}")}),
		c.advise("Merge this into ~/.gemini/settings.json, or .gemini/settings.json for one project.", "type /mcp auth "+c.Name+" in Gemini CLI"),
	}
}

// vsCode asks for the key, because some releases send ${env:NAME} in a header as it stands.
func vsCode(c Connection, url string) Setup {
	const where = "Merge this into .vscode/mcp.json, or the file that the command \"MCP: Open User Configuration\" opens."
	id := c.Name + "-key"
	f := file{Servers: map[string]server{c.Name: {Type: "http", URL: url, Headers: c.bearer("${input:" + id + "}")}}}
	if c.KeyVariable == "" {
		return Setup{f.String(), c.advise(where, "start the server, and VS Code opens a browser")}
	}
	f.Inputs = []input{{id, "promptString", "The API key for " + c.Name, true}}
	return Setup{f.String(), where + "\nVS Code asks for the key once, and keeps it in its secret storage."}
}

// claudeDesktop's file can only start commands, and expands no variables.
func claudeDesktop(c Connection, url string) Setup {
	if c.OAuth {
		return Setup{url, "Paste this URL into Settings > Connectors > Add custom connector, and sign in.\nIt must be https, and reachable from the internet."}
	}
	guidance := "Merge this into claude_desktop_config.json (Settings > Developer > Edit Config), and restart Claude."
	s := server{Command: c.Executable, Args: []string{"bridge", url}}
	if c.KeyVariable != "" {
		s.Env = map[string]string{"KENWEA_API_KEY": client.KeyPlaceholder}
		guidance += "\nThat file cannot refer to a variable, so replace " + client.KeyPlaceholder + " with the key."
	}
	return Setup{c.mcpServers(s), guidance}
}
