package config

import (
	"fmt"
	"slices"
	"strings"

	"mcpgate/internal/packaged"
	"mcpgate/internal/yamlfile"
)

// packageOf reads a source's package, and so watches its record. What is wrong with that
// is no mistake in the config, since it must cost only this source.
func (l *loader) packageOf(n *yamlfile.Node, m *MCP) *packaged.Package {
	p := &packaged.Package{Bin: strings.TrimSpace(n.Get("bin").Text()), Env: map[string]string{}}
	refuse(n, "on a package, of which only the signed tools are served: remove it", "acceptUnlisted")
	for _, variable := range n.Get("env").Members() {
		if packaged.LoadsCode(variable.Key) {
			variable.Mistakef("%s could make the server run code that its record does not cover: remove it", variable.Key)
		}
		p.Env[variable.Key] = variable.Written()
	}
	for _, arg := range n.Get("args").Items() {
		word, _ := l.word(arg)
		m.Args, p.Args = append(m.Args, word), append(p.Args, arg.Written())
	}

	var err error
	switch p.Spec, err = packaged.ParseSpec(n.Get("package").Text()); {
	case err != nil:
		n.Get("package").Mistakef("%v", err)
	case p.Version == "" && n.Get("record") == nil:
		example := p.Spec
		example.Version = "1.2.3"
		n.Get("package").Mistakef("nothing says which version runs: write %s, or add record: FILE. `mcpgate notary check '%s'` shows the latest", example, p.Spec)
	}
	if file := n.Get("record"); file != nil {
		p.RecordFile = l.resolve(file.Text())
		if p.Record, err = l.files.ReadFile(p.RecordFile); err != nil {
			p.Unreadable = err.Error()
		}
	}
	return p
}

// Packages returns the sources that name one.
func (c *Config) Packages() (sources []Source) {
	for _, e := range c.Endpoints {
		sources = append(sources, slices.DeleteFunc(slices.Clone(e.Sources), func(s Source) bool { return s.Package() == nil })...)
	}
	return sources
}

// Package returns nil unless the source is an MCP server that is named by its package.
func (s Source) Package() *packaged.Package {
	if s.MCP == nil {
		return nil
	}
	return s.MCP.Package
}

// describeRecord says what a package's record holds, as far as can be known without the gateway's keys.
func describeRecord(p *packaged.Package) string {
	if p.RecordFile == "" {
		return "the gateway checks it at its first start, and keeps the record; replicas need record: FILE"
	}
	r, err := p.ReadRecord()
	if err != nil {
		return "warning: it will not run: " + err.Error()
	}
	return fmt.Sprintf("%s approves %s with %s and %s; it runs if the gateway trusts the key %s",
		p.RecordFile, r.Package, count(len(r.Installed), "archive"), count(len(r.Signed.Tools), "tool"), r.KeyID)
}
