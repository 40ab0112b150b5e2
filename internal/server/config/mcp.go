package config

import (
	"cmp"
	"errors"
	"net/url"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"

	"mcpgate/catalog"
	"mcpgate/internal/yamlfile"
)

// Messages in this file never quote a command or a variable's value, because either may hold a secret.

// The defaults of an MCP source.
const (
	defaultTimeout      = time.Minute
	defaultIdleTimeout  = 10 * time.Minute
	defaultMaxProcesses = 16
)

func (l *loader) mcp(n *yamlfile.Node) (*MCP, Upstream) {
	if n.Text() == "host" {
		return hostSource()
	}
	m := &MCP{
		Timeout:         duration(n.Get("timeout"), defaultTimeout),
		IdleTimeout:     duration(n.Get("idleTimeout"), defaultIdleTimeout),
		AcceptUnlisted:  n.Get("acceptUnlisted").Bool(false),
		Public:          n.Get("public").Bool(false),
		ChecksArguments: n.Get("argumentChecks").Text() == "server",
	}
	if !catalog.ValidTimeout(m.Timeout) {
		n.Get("timeout").Mistakef("timeout must be at most %.0fm", catalog.MaxTimeout.Minutes())
	}
	switch address, command, pkg := n.Get("url"), n.Get("command"), n.Get("package"); {
	case n.Kind() == '"':
		n.Mistakef("mcp must be {url: URL}, {command: [PROGRAM]}, {package: NAME@VERSION}, or the word host")
	case address != nil && command != nil:
		command.Mistakef("an MCP server has either a url or a command: remove one, or make them two sources")
	case pkg != nil && cmp.Or(address, command) != nil:
		pkg.Mistakef("a package takes the place of a url or a command: remove one, and give its arguments in args")
	case address != nil:
		refuse(n, "on a server with a url, which the gateway does not run: remove it", "env", "dir", "shared", "maxProcesses", "args", "bin", "record")
		for _, header := range n.Get("headers").Members() {
			checkProtocolHeader(header, header.Key)
		}
		checkProtocolHeader(n.Get("clientAddressHeader"), n.Get("clientAddressHeader").Text())
		checkProtocolHeader(n.Get("callerKey"), n.Get("callerKey").Get("header").Text())
		u := l.service(n, "mcp.url", parseServerURL)
		l.addURLSecrets(&u, address, func(suppliedValue) bool { return true })
		return m, u
	case command != nil || pkg != nil:
		refuse(n, "on a command, which is not reached over HTTP: remove it", "oauth", "headers", "query", "basicAuth", "callerKey", "caFile", "clientAddressHeader")
		if m.Public {
			n.Get("public").Mistakef("public would let anyone start processes here: remove it, or give this command an endpoint with auth: none")
		}
		l.process(n, m)
		var u Upstream
		l.addSecrets(&u.Credentials, slices.Concat(command.Items(), n.Get("args").Items(), n.Get("env").Members()))
		u.Secrets = u.Withheld // a variable is as likely to be ${HOME}
		return m, u
	default:
		n.Mistakef("mcp needs a url, a package, or a command such as [uvx, mcp-server-time]")
	}
	return m, Upstream{}
}

func duration(n *yamlfile.Node, fallback time.Duration) time.Duration {
	if n == nil {
		return fallback
	}
	d, err := time.ParseDuration(strings.TrimSpace(n.Written()))
	if err != nil || d < time.Millisecond {
		n.Mistakef("%s must be a time above 0 with its unit, such as 30s or 10m", n.Key)
		return fallback
	}
	return d
}

// parseServerURL parses a URL that is requested as it is written.
func parseServerURL(text string) (*url.URL, error) {
	u, err := parseHTTPURL(text)
	switch {
	case err != nil:
		return nil, err
	case strings.Contains(text, "#"):
		return nil, errors.New("has a #, and what follows it would never be sent: remove that, or write the # as %23")
	case strings.ContainsFunc(u.RawQuery, func(r rune) bool { return r <= ' ' || r > '~' }):
		return nil, errors.New("has a space or a character beyond ASCII in its query: percent-encode it, as in %20")
	}
	return u, nil
}

func checkProtocolHeader(at *yamlfile.Node, name string) {
	if lower := strings.ToLower(name); strings.HasPrefix(lower, "mcp-") || lower == "accept" || lower == "last-event-id" {
		at.Mistakef("the header %s belongs to the MCP protocol, and the gateway sets it as each request needs: remove it", name)
	}
}

// process reads how a command or a package is run.
func (l *loader) process(n *yamlfile.Node, m *MCP) {
	if n.Get("package") != nil {
		m.Package = l.packageOf(n, m)
	} else {
		m.Command = l.command(n.Get("command"))
		refuse(n, "on a command: remove it, or name a package in place of the command", "bin", "record")
		if n.Get("args") != nil { // as hosts' own files have it
			n.Get("command").Mistakef("command holds the arguments too: write one list, such as [uvx, mcp-server-time]")
		}
	}
	m.Env = map[string]string{}
	for _, variable := range n.Get("env").Members() {
		if variable.Key == "" || strings.ContainsAny(variable.Key, "= \x00") {
			variable.Mistakef("a name in env cannot be empty, or hold = or a space: write NAME: value")
		}
		m.Env[variable.Key], _ = l.word(variable)
	}
	dir := n.Get("dir")
	if strings.Contains(dir.Text(), "${") || strings.HasPrefix(dir.Text(), "~") {
		dir.Mistakef("dir expands no variable and no ~: write the folder in full, or relative to this file")
	}
	m.Dir, _ = filepath.Abs(l.resolve(dir.Text())) // If the working directory is gone, the command cannot start, and says so.
	m.Shared, m.MaxProcesses = n.Get("shared").Bool(false), cmp.Or(integer(n.Get("maxProcesses")), defaultMaxProcesses)
	if m.Shared {
		refuse(n, "with shared: true, which runs one process: remove one of the two", "maxProcesses")
	}
}

var assignment = regexp.MustCompile(`^\w+=`)

// command takes a program by itself as well as a list. Text with a space could
// be a path or a line for a shell, so it is never split.
func (l *loader) command(n *yamlfile.Node) (command []string) {
	words := n.Items()
	if n.Kind() == '"' {
		words = []*yamlfile.Node{n}
		if strings.ContainsAny(strings.TrimSpace(n.Text()), " \t\n") {
			n.Mistakef("no shell splits command into words: write it as a list, such as [uvx, mcp-server-time]")
		}
	}
	for i, word := range words {
		text, ok := l.word(word)
		if i == 0 {
			if text = strings.TrimSpace(text); ok && text == "" {
				word.Mistakef("the program in command is empty: name one, such as uvx")
			} else if assignment.MatchString(text) {
				word.Mistakef("command must start with its program, since no shell reads it: move NAME=value to env")
			}
		}
		command = append(command, text)
	}
	return command
}

// word reads an argument or a variable's value. Blanks around it may be meant, so they stay.
func (l *loader) word(n *yamlfile.Node) (text string, ok bool) {
	text, ok = l.substitute(n)
	if strings.Contains(text, "\x00") {
		n.Mistakef("a program cannot be given a NUL character: remove it")
	}
	return text, ok
}
