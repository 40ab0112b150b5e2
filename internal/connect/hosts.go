package connect

import (
	"errors"
	"fmt"
	"maps"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"al.essio.dev/pkg/shellescape"
	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"mcpgate/mcpcore"
	"mcpgate/mcpcore/client"
)

// A Connection is what a host is to be told.
type Connection struct {
	// Name is what the host will call the server.
	Name string
	URL  *url.URL
	// KeyVariable names the environment variable with the key. It is empty if no key is sent.
	KeyVariable string
	OAuth       bool
	// Executable is the path of mcpgate, for a host that needs the bridge.
	Executable string
}

// A Setup is a command to run or a file's content, and what to do with it.
type Setup struct{ Text, Guidance string }

// Each writer is given the URL as the host should have it.
var writers = map[string]func(c Connection, url string) Setup{
	"claude-code":    claudeCode,
	"claude-desktop": claudeDesktop,
	"codex":          codex,
	"cursor":         cursor,
	"gemini-cli":     geminiCLI,
	"vscode":         vsCode,
}

// Names lists the hosts.
func Names() []string { return slices.Sorted(maps.Keys(writers)) }

var (
	serverName   = regexp.MustCompile(`^[A-Za-z][\w-]*$`)
	variableName = regexp.MustCompile(`^[A-Z_][A-Z0-9_]*$`)
	separators   = strings.NewReplacer("-", "", "_", "", " ", "")
)

// Configure writes the setup of a host, which may be spelt as its product is: "VS Code", "Gemini".
func Configure(host string, c Connection) (Setup, error) {
	typed := separators.Replace(strings.ToLower(host))
	names := Names()
	i := slices.IndexFunc(names, func(name string) bool {
		return strings.TrimSuffix(separators.Replace(name), "cli") == strings.TrimSuffix(typed, "cli")
	})
	switch {
	case i < 0:
		return Setup{}, fmt.Errorf("%q is not a known client; choose one of %s", host, strings.Join(names, ", "))
	case !serverName.MatchString(c.Name):
		return Setup{}, errors.New("hosts put --name into tool names; start it with a letter, and use only letters, digits, - and _")
	case c.KeyVariable != "" && !variableName.MatchString(c.KeyVariable):
		return Setup{}, errors.New("--key-env takes the name of a variable, not the key; write it in capitals, as in SHOP_API_KEY")
	}
	return writers[names[i]](c, portable(*c.URL)), nil
}

// portable asks for names without dots, and leaves nothing that a host would expand.
func portable(u url.URL) string {
	if !u.Query().Has("names") {
		u.RawQuery = strings.TrimPrefix(u.RawQuery+"&names=portable", "&")
	}
	return strings.ReplaceAll(u.String(), "$", "%24")
}

// advise adds the step that is left once the host has its configuration.
func (c Connection) advise(guidance, signIn string) string {
	switch {
	case c.OAuth:
		return guidance + "\nThen sign in: " + signIn + "."
	case c.KeyVariable != "":
		return guidance + "\nThe key is read from " + c.KeyVariable + ", so set that where the host starts."
	}
	return guidance
}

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
