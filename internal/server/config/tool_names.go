package config

import (
	"cmp"
	"regexp"
	"slices"
	"strings"

	"mcpgate/catalog"
	"mcpgate/internal/yamlfile"
	"mcpgate/mcpcore"
)

// SearchTools are the names that an endpoint with list: search keeps for itself.
var SearchTools = []string{mcpcore.SearchTools, mcpcore.CallTool}

// checkNames reports a name that the prefix makes too long, or that would call two tools.
// The tools of an MCP server are known only later, so the gate checks those.
func checkNames(endpoint *yamlfile.Node, e Endpoint) {
	catalogs := make([]*catalog.Catalog, len(e.Sources))
	for i, n := range sourceNodes(endpoint) {
		s, at := e.Sources[i], cmp.Or(n.Get("prefix"), n.Get("catalog"))
		if s.Catalog == nil || !validPrefix.MatchString(s.Prefix) {
			continue
		}
		c, err := s.Catalog.WithPrefix(s.Prefix)
		if err != nil {
			at.Mistakef("%v: shorten the name, or set a shorter prefix", err)
			continue
		}
		for j, other := range catalogs[:i] {
			if shared := sharedNames(c, other); len(shared) > 0 && e.Sources[j].Name != s.Name {
				at.Mistakef("the sources %q and %q both have %s, such as %q: give one of them another prefix", e.Sources[j].Name, s.Name, count(len(shared), "name"), shared[0])
			}
		}
		catalogs[i] = c
		for _, name := range SearchTools {
			if tool := c.Lookup(name); tool != nil && e.Search {
				at.Mistakef("list: search needs the name %s, which calls the tool %q: rename that, or give its source a prefix", name, tool.Name)
			}
		}
	}
}

// sharedNames returns the names and aliases of c that also call a tool of other, in either spelling.
func sharedNames(c, other *catalog.Catalog) (shared []string) {
	for _, tool := range c.Tools {
		for _, name := range append([]string{tool.Name}, tool.Aliases...) {
			if other != nil && other.Lookup(catalog.PortableName(name)) != nil {
				shared = append(shared, name)
			}
		}
	}
	return shared
}

var validPattern = regexp.MustCompile(`^[\w.*-]+$`)

// listed reads the patterns of the tools that stay listed beside those for searching.
func listed(endpoint *yamlfile.Node, e Endpoint) (patterns []string) {
	if list := endpoint.Get("list"); list == nil || list.Text() == "all" {
		endpoint.Get("listed").Mistakef("listed has no effect while every tool is listed: add list: search, or remove listed")
		return nil
	}
	for _, n := range endpoint.Get("listed").Items() {
		pattern := strings.TrimSpace(n.Text())
		patterns = append(patterns, pattern)
		unprefixed := slices.IndexFunc(e.Sources, func(s Source) bool { return s.Catalog != nil && s.mayHave(s.Prefix+pattern) })
		switch {
		case !validPattern.MatchString(pattern):
			n.Mistakef("%q in listed must be one tool's name, in which only * is a wildcard", pattern)
		case slices.ContainsFunc(e.Sources, func(s Source) bool { return s.mayHave(pattern) }):
		case e.Overrides != nil && slices.ContainsFunc(e.Overrides.Entries, func(o *catalog.Override) bool { return o.Name != "" && catalog.Match(pattern, o.Name) }):
		case slices.Contains(SearchTools, pattern):
			n.Mistakef("%s is always listed: remove it from listed", pattern)
		case unprefixed >= 0:
			n.Mistakef("%q in listed matches no tool, since names have their source's prefix: write %q", pattern, e.Sources[unprefixed].Prefix+pattern)
		default:
			n.Mistakef("%q in listed matches no tool: write a name as it is listed, with its source's prefix, or remove it", pattern)
		}
	}
	return patterns
}

// mayHave reports whether a tool of s could match a pattern. Without a catalog, only the prefix is known.
func (s Source) mayHave(pattern string) bool {
	if s.Catalog != nil {
		return slices.ContainsFunc(s.Catalog.Tools, func(t *catalog.Tool) bool { return catalog.Match(pattern, s.Prefix+t.Name) })
	}
	return catalog.MayMatchPrefix(pattern, s.Prefix)
}
