// Package hosts writes the configuration that connects an agent's host to an endpoint.
package hosts

import (
	"errors"
	"fmt"
	"maps"
	"net/url"
	"regexp"
	"slices"
	"strings"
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
