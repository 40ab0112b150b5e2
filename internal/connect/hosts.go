package connect

import (
	"errors"
	"fmt"
	"maps"
	"net/url"
	"os"
	"regexp"
	"slices"
	"strings"

	"al.essio.dev/pkg/shellescape"
	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"mcpgate/mcpcore"
)

// HostOptions describe the server that a host is configured for.
type HostOptions struct {
	// Name is what the host will call the server.
	Name string
	Auth Auth
	// KeyVariable names the environment variable that holds the key. Only [AuthKey] uses it.
	KeyVariable string
	// Executable is mcpgate's full path, since a desktop application does not have the shell's PATH. The default is this program's.
	Executable string
}

// A Setup connects a host to an endpoint.
type Setup struct {
	// Text is a command to run, or a file's content.
	Text string
	// Guidance says what to do with Text.
	Guidance string
}

// A hostConfig is what a host's setup is written from. KeyVariable is empty if no key is sent.
type hostConfig struct {
	HostOptions
	url string
}

var hosts = map[string]func(hostConfig) Setup{
	"claude-code":    claudeCode,
	"claude-desktop": claudeDesktop,
	"codex":          codex,
	"cursor":         cursor,
	"gemini-cli":     geminiCLI,
	"vscode":         vsCode,
}

// HostNames lists the hosts that [HostSetup] knows.
func HostNames() []string { return slices.Sorted(maps.Keys(hosts)) }

var (
	serverName   = regexp.MustCompile(`^[A-Za-z][\w-]*$`)
	variableName = regexp.MustCompile(`^[A-Z_][A-Z0-9_]*$`)
	separators   = strings.NewReplacer("-", "", "_", "", " ", "")
)

// HostSetup returns the setup that connects a host to an endpoint. The host may
// be given by its product name, such as "VS Code" or "Gemini".
func HostSetup(host, endpoint string, o HostOptions) (Setup, error) {
	u, err := ParseURL(endpoint)
	if err != nil {
		return Setup{}, err
	}
	if o.Executable == "" {
		if o.Executable, err = os.Executable(); err != nil {
			return Setup{}, err
		}
	}
	if o.Auth != AuthKey {
		o.KeyVariable = ""
	}
	names := HostNames()
	i := slices.IndexFunc(names, func(name string) bool { return normalizeHost(name) == normalizeHost(host) })
	switch {
	case i < 0:
		return Setup{}, fmt.Errorf("%q is not a known client; choose one of %s", host, strings.Join(names, ", "))
	case !serverName.MatchString(o.Name):
		return Setup{}, errors.New("hosts put --name into tool names; start it with a letter, and use only letters, digits, - and _")
	case o.KeyVariable != "" && !variableName.MatchString(o.KeyVariable):
		return Setup{}, errors.New("--key-env takes the name of a variable, not the key; write it in capitals, as in SHOP_API_KEY")
	}
	setup := hosts[names[i]](hostConfig{o, hostURL(*u, o.Auth)})
	if o.Auth == AuthOAuth {
		setup.Guidance += "\nThe URL must be exactly the endpoint's auth.oauth.resource, so it cannot have ?names=portable.\nIf the host refuses dots in tool names, set " + portableSetting + "."
	}
	return setup, nil
}

func normalizeHost(name string) string {
	return strings.TrimSuffix(separators.Replace(strings.ToLower(name)), "cli")
}

// hostURL asks for tool names without dots, and escapes $, which a host would expand.
// A host that signs in may refuse a URL that differs from the OAuth resource, even in its query.
func hostURL(u url.URL, auth Auth) string {
	if auth == AuthOAuth {
		u.Path, u.RawPath, u.RawQuery, u.ForceQuery = strings.TrimRight(u.Path, "/"), "", "", false
	} else if !u.Query().Has("names") {
		u.RawQuery = strings.TrimPrefix(u.RawQuery+"&names=portable", "&")
	}
	return strings.ReplaceAll(u.String(), "$", "%24")
}

// withAuthStep adds to guidance how to sign in, or where to put the key.
func (c hostConfig) withAuthStep(guidance, signIn string) string {
	switch {
	case c.Auth == AuthOAuth:
		return guidance + "\nThen sign in: " + signIn + "."
	case c.KeyVariable != "":
		return guidance + "\nThe key is read from " + c.KeyVariable + ", so set that where the client starts."
	}
	return guidance
}

// Claude Code and Codex have a command that adds a server, so the user need not edit a file.

func claudeCode(c hostConfig) Setup {
	words := []string{"claude", "mcp", "add", "--scope", "user", "--transport", "http", c.Name, c.url}
	if c.KeyVariable != "" {
		words = append(words, "--header", "Authorization: Bearer ${"+c.KeyVariable+"}")
	}
	return Setup{shellescape.QuoteCommand(words), c.withAuthStep("Run this command. With --scope project, it writes .mcp.json for a team to share.", "type /mcp in Claude Code")}
}

func codex(c hostConfig) Setup {
	words := []string{"codex", "mcp", "add", c.Name, "--url", c.url}
	if c.KeyVariable != "" {
		words = append(words, "--bearer-token-env-var", c.KeyVariable)
	}
	return Setup{shellescape.QuoteCommand(words), c.withAuthStep("Run this command. It writes ~/.codex/config.toml.", "run `codex mcp login "+c.Name+"`")}
}

// A hostFile has every member that any host's JSON format uses.
type hostFile struct {
	Inputs     []vsCodeInput          `json:"inputs,omitempty"`
	Servers    map[string]serverEntry `json:"servers,omitempty"`
	MCPServers map[string]serverEntry `json:"mcpServers,omitempty"`
}

type serverEntry struct {
	Type    string            `json:"type,omitempty"`
	URL     string            `json:"url,omitempty"`
	Headers map[string]string `json:"headers,omitempty"`
	Command string            `json:"command,omitempty"`
	Args    []string          `json:"args,omitempty"`
	Env     map[string]string `json:"env,omitempty"`
}

type vsCodeInput struct {
	ID          string `json:"id"`
	Type        string `json:"type"`
	Description string `json:"description"`
	Password    bool   `json:"password"`
}

func (f hostFile) String() string {
	text, _ := json.Marshal(f, jsontext.WithIndent("  "), json.JoinOptions(mcpcore.Lenient...)) // Encoding strings cannot fail.
	return string(text)
}

// bearer returns the Authorization header, with a reference to the key in the
// host's own syntax. It returns nil if no key is sent.
func (c hostConfig) bearer(reference string) map[string]string {
	if c.KeyVariable == "" {
		return nil
	}
	return map[string]string{"Authorization": "Bearer " + reference}
}

func (c hostConfig) mcpServers(s serverEntry) string {
	return hostFile{MCPServers: map[string]serverEntry{c.Name: s}}.String()
}

func cursor(c hostConfig) Setup {
	return Setup{
		c.mcpServers(serverEntry{URL: c.url, Headers: c.bearer("${env:" + c.KeyVariable + "}")}),
		c.withAuthStep("Merge this into ~/.cursor/mcp.json, or .cursor/mcp.json for one project.", "connect the server in Cursor's MCP settings"),
	}
}

func geminiCLI(c hostConfig) Setup {
	return Setup{
		c.mcpServers(serverEntry{Type: "http", URL: c.url, Headers: c.bearer("${" + c.KeyVariable + "}")}),
		c.withAuthStep("Merge this into ~/.gemini/settings.json, or .gemini/settings.json for one project.", "type /mcp auth "+c.Name+" in Gemini CLI"),
	}
}

// vsCode prompts for the key, because some releases do not expand ${env:NAME} in a header.
func vsCode(c hostConfig) Setup {
	const where = "Merge this into .vscode/mcp.json, or the file that the command \"MCP: Open User Configuration\" opens."
	id := c.Name + "-key"
	f := hostFile{Servers: map[string]serverEntry{c.Name: {Type: "http", URL: c.url, Headers: c.bearer("${input:" + id + "}")}}}
	if c.KeyVariable == "" {
		return Setup{f.String(), c.withAuthStep(where, "start the server, and VS Code opens a browser")}
	}
	f.Inputs = []vsCodeInput{{id, "promptString", "The API key for " + c.Name, true}}
	return Setup{f.String(), where + "\nVS Code asks for the key once, and keeps it in its secret storage."}
}

// claudeDesktop uses the bridge, because its file can only start commands.
func claudeDesktop(c hostConfig) Setup {
	if c.Auth == AuthOAuth {
		return Setup{c.url, "Paste this URL into Settings > Connectors > Add custom connector, and sign in.\nIt must be https, and reachable from the internet."}
	}
	guidance := "Merge this into claude_desktop_config.json (Settings > Developer > Edit Config), and restart Claude."
	s := serverEntry{Command: c.Executable, Args: []string{"bridge", c.url}}
	if c.KeyVariable != "" {
		s.Env = map[string]string{"MCPGATE_API_KEY": keyPlaceholder}
		guidance += "\nThat file cannot refer to a variable, so replace " + keyPlaceholder + " with the key."
	}
	return Setup{c.mcpServers(s), guidance}
}
