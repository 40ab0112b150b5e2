package config

import (
	"path/filepath"
	"strconv"
	"time"

	"mcpgate/internal/yamlfile"
)

// The defaults of an MCP source.
const (
	defaultTimeout      = time.Minute
	defaultIdleTimeout  = 10 * time.Minute
	defaultMaxProcesses = 16
)

func (l *loader) mcp(n *yamlfile.Node) (*MCP, Upstream) {
	m := &MCP{
		Timeout:        duration(n.Get("timeout"), defaultTimeout),
		IdleTimeout:    duration(n.Get("idleTimeout"), defaultIdleTimeout),
		AcceptUnlisted: n.Get("acceptUnlisted").Bool(false),
	}
	if n.Get("command") == nil {
		return m, l.service(n, "mcp.url", parseExactURL)
	}
	for _, argument := range n.Get("command").Items() {
		text, _ := l.expand(argument)
		m.Command = append(m.Command, text)
	}
	m.Env = map[string]string{}
	for _, variable := range n.Get("env").Members() {
		m.Env[variable.Key], _ = l.expand(variable)
	}
	m.Dir, _ = filepath.Abs(l.resolve(n.Get("dir").Text()))
	m.Shared, m.MaxProcesses = n.Get("shared").Bool(false), defaultMaxProcesses
	if most, err := strconv.ParseFloat(string(n.Get("maxProcesses").JSON()), 64); err == nil {
		m.MaxProcesses = int(most)
	}
	return m, Upstream{}
}

func duration(n *yamlfile.Node, fallback time.Duration) time.Duration {
	d, err := time.ParseDuration(n.Text())
	if err != nil || d <= 0 {
		n.Mistakef("this must be a time with its unit, such as 30s or 10m")
		return fallback
	}
	return d
}
