package config

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"mcpgate/catalog/catalogfile"
	"mcpgate/gate/relay/session"
	"mcpgate/internal/filewatch"
	"mcpgate/internal/printable"
	"mcpgate/internal/yamlfile"
)

// Check loads a config, or a catalog by itself, and returns a summary of its contents.
func Check(file string) (summary string, err error) {
	data, err := readFile(filewatch.Snapshot{}, file)
	if err != nil {
		return "", err
	}
	f := yamlfile.Parse(file, data)
	if f.Root.Get("endpoints") == nil && (f.Root.Get("tools") != nil || f.Root.Get("name") != nil) {
		c, err := catalogfile.Load(file, data)
		if err != nil {
			return "", err
		}
		return fmt.Sprintf("%s: catalog %q with %s", file, c.Name, count(len(c.Tools), "tool")), nil
	}
	config, err := load(f, filewatch.Snapshot{}, os.LookupEnv)
	if err != nil {
		return "", err
	}
	lines := []string{fmt.Sprintf("%s: %s", file, count(len(config.Endpoints), "endpoint"))}
	for _, e := range config.Endpoints {
		lines = append(lines, e.summary()...)
	}
	for _, warning := range config.warnings {
		lines = append(lines, "warning: "+printable.Escape(warning))
	}
	return strings.Join(lines, "\n"), nil
}

func (e Endpoint) summary() []string {
	search := ""
	if e.Search {
		search = ", with search"
	}
	if s := e.Sources[0]; e.ShortForm {
		return []string{fmt.Sprintf("  %s: %s at %s, for %s%s", e.Name, count(len(s.Catalog.Tools), "tool"), e.Path, s.Upstream.URL.Host, search)}
	}
	lines := []string{fmt.Sprintf("  %s: %s at %s%s", e.Name, count(len(e.Sources), "source"), e.Path, search)}
	for _, s := range e.Sources {
		lines = append(lines, "    "+printable.Escape(s.summary()))
		for _, warning := range e.trustWarnings(s) {
			lines = append(lines, "      warning: "+warning)
		}
		if s.Package() != nil {
			lines = append(lines, "      "+printable.Escape(describeRecord(s.Package())))
		}
		if s.MCP != nil && s.MCP.IsProcess() {
			if problem := s.MCP.problem(); problem != "" {
				lines = append(lines, "      warning: "+printable.Escape(problem))
			}
		}
	}
	return lines
}

// summary has only the host of a URL and the first word of a command, since the rest may hold a secret.
func (s Source) summary() string {
	var text string
	switch {
	case s.Catalog != nil:
		text = fmt.Sprintf("%s: %s for %s", s.Name, count(len(s.Catalog.Tools), "tool"), s.Upstream.URL.Host)
	case s.Upstream.Hosted:
		text = s.Name + ": the host"
	case s.Upstream.URL != nil:
		text = fmt.Sprintf("%s: the MCP server at %s", s.Name, s.Upstream.URL.Host)
	case s.MCP.Package != nil:
		text = fmt.Sprintf("%s: the package %s", s.Name, s.MCP.Package.Spec)
	default:
		text = fmt.Sprintf("%s: the command %s", s.Name, strings.Fields(s.MCP.Command[0])[0])
	}
	if s.Prefix != "" {
		text += ", as " + s.Prefix + "*"
	}
	if s.ForwardKey {
		text += ", with callers' keys"
	}
	if s.MCP != nil && s.MCP.Public {
		text += ", open to anyone"
	}
	return text
}

// problem says why a command could not start on this host, or returns "". It is not
// a mistake, since the gateway may run on another host, and serves its other sources anyway.
func (m *MCP) problem() string {
	if info, err := os.Stat(m.Dir); err != nil || !info.IsDir() {
		return fmt.Sprintf("there is no folder %s here: create it, or correct dir", m.Dir)
	}
	if m.Package != nil {
		return ""
	}
	switch program := m.Command[0]; {
	case m.hasProgram():
		return ""
	case strings.Contains(program, " "):
		return "no program here has the whole first item of command as its name: make each word an item, as in [uvx, mcp-server-time]"
	case strings.HasPrefix(program, "~"):
		return "no shell expands the ~ in command: write ${HOME}"
	case strings.Contains(program, "/"):
		return fmt.Sprintf("%s is not an executable file here: correct the path, which starts from dir, or run chmod +x", program)
	default:
		return fmt.Sprintf("%s is not on PATH here: install it, or write its full path", program)
	}
}

func (m *MCP) hasProgram() bool {
	path, found := session.Command{Args: m.Command, Env: m.Env}.Program()
	if !filepath.IsAbs(path) {
		path = filepath.Join(m.Dir, path)
	}
	_, err := exec.LookPath(path)
	return found && err == nil
}

func count(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return fmt.Sprintf("%d %s", n, noun)
}
