package config

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"mcpgate/catalog"
	"mcpgate/internal/yamlfile"
)

// An overridesCheck holds an endpoint's overrides against its catalogs. Of an MCP
// server it knows only the prefix, so the gate checks the rest while it runs.
type overridesCheck struct {
	Endpoint
	overrides *catalog.Overrides
	nodes     map[*catalog.Override]*yamlfile.Node
	// tools are those of the catalogs, with their prefixes and before any override.
	tools  []sourceTool
	served []*catalog.Catalog
}

type sourceTool struct {
	*catalog.Tool
	source Source
	fits   []catalog.Fit
}

func checkOverrides(endpoint *yamlfile.Node, e Endpoint, o *catalog.Overrides) {
	c := overridesCheck{Endpoint: e, overrides: o, nodes: map[*catalog.Override]*yamlfile.Node{}}
	for i, n := range endpoint.Get("overrides").Items() {
		c.nodes[o.Entries[i]] = n
	}
	var failures []catalog.Failure
	for _, s := range e.Sources {
		if s.MCP != nil {
			continue
		}
		if s.Catalog == nil { // its mistakes are enough, and any entry may be for it
			return
		}
		tools, err := s.Catalog.WithPrefix(s.Prefix)
		if err != nil {
			return
		}
		for _, t := range tools.Tools {
			c.tools = append(c.tools, sourceTool{t, s, o.Fits(s.Origin(), t)})
		}
		// An entry's mistakes do not wait until another one grants its tools.
		served, failed := (&catalog.Overrides{Entries: o.Entries}).Apply(s.Origin(), tools)
		c.served, failures = append(c.served, served), append(failures, failed...)
	}
	c.reportFailures(failures)
	for _, entry := range o.Entries {
		if c.checkMatch(entry) {
			c.checkName(entry)
			c.checkEffect(entry)
		}
	}
}

// reportFailures reports each field once, however many tools it fails for.
func (c overridesCheck) reportFailures(failures []catalog.Failure) {
	reported := map[*yamlfile.Node]bool{}
	for _, f := range failures {
		at := c.nodes[f.Entry].Find(f.Field)
		if reported[at] || f.Field[0] == "name" { // checkName knows every source
			continue
		}
		reported[at] = true
		advice := ""
		if len(c.matchedBy(f.Entry)) > 1 {
			advice = "; or narrow the match to the tools that this suits"
		}
		at.Mistakef("for the tool %s: %s%s", f.Tool.Name, f.Problem, advice)
	}
}

func (c overridesCheck) matchedBy(entry *catalog.Override) []sourceTool {
	return slices.DeleteFunc(slices.Clone(c.tools), func(t sourceTool) bool {
		return !slices.ContainsFunc(t.fits, func(f catalog.Fit) bool { return f.Entry == entry })
	})
}

// serversFor returns the MCP sources that could have a tool which m matches.
func (e Endpoint) serversFor(m catalog.Matcher) []Source {
	return slices.DeleteFunc(slices.Clone(e.Sources), func(s Source) bool { return s.MCP == nil || !m.MayMatch(s.Origin()) })
}

// checkMatch holds each pattern to account, since a typo in one of several would leave a tool open.
func (c overridesCheck) checkMatch(entry *catalog.Override) (sound bool) {
	match := c.nodes[entry].Get("match")
	for i, n := range oneOrMore(match.Get("sources")) {
		if c.Source(entry.Match.Sources[i]) == nil {
			var names []string
			for _, s := range c.Sources {
				names = append(names, s.Name)
			}
			n.Mistakef("no source is named %q: this endpoint has %s", n.Text(), strings.Join(names, ", "))
			return false
		}
	}
	sound = true
	for i, s := range entry.Selectors() {
		at := cmp.Or(match, c.nodes[entry])
		if patterns := oneOrMore(match.Get("tools")); len(patterns) > 0 {
			at = patterns[i]
		}
		switch oldName := c.oldNameFor(s); {
		case len(entry.Match.Tools) > 0 && !validPattern.MatchString(s.Pattern):
			at.Mistakef("%q must be one tool's name, in which only * is a wildcard", s.Pattern)
		case slices.ContainsFunc(c.served, func(served *catalog.Catalog) bool { return served.Matched(s) }):
			continue
		case oldName != "":
			at.Mistakef("%q matches a tool's new name, but patterns match names before renaming: write the old name, %q", s.Pattern, oldName)
		case len(c.serversFor(s.Matcher())) > 0:
			continue
		default:
			at.Mistakef("this matches no tool (%s): %s", s.Matcher(), c.adviceFor(s))
		}
		sound = false
	}
	return sound
}

// oldNameFor returns the name of the tool that a selector misses by spelling out its new one, or "".
// A wider pattern may be meant for a server's other tools.
func (c overridesCheck) oldNameFor(s catalog.Selector) string {
	spelled := catalog.PortableName(strings.ReplaceAll(s.Pattern, "*", ""))
	for _, other := range c.overrides.Entries {
		if other.Name == "" || catalog.PortableName(other.Name) != spelled {
			continue
		}
		name, from, known := c.renamedBy(other)
		if known && s.Matcher().MatchesName(from, other.Name) && !s.Matcher().MatchesName(from, name) {
			return name
		}
	}
	return ""
}

// renamedBy returns the old name and the source of the one tool that an entry renames.
func (c overridesCheck) renamedBy(entry *catalog.Override) (name string, from catalog.Origin, known bool) {
	if matched := c.matchedBy(entry); len(matched) == 1 {
		return matched[0].Name, matched[0].source.Origin(), true
	}
	if servers := c.serversFor(entry.Match); len(servers) == 1 && len(entry.Match.Tools) == 1 {
		return entry.Match.Tools[0], servers[0].Origin(), true
	}
	return "", catalog.Origin{}, false
}

// adviceFor guesses why a selector matches nothing.
func (c overridesCheck) adviceFor(s catalog.Selector) string {
	matches := func(name string) bool { return name != "" && catalog.Match(s.Pattern, name) }
	var tags []string
	for _, t := range c.tools {
		if s.Matcher().MatchesName(t.source.Origin(), t.Name) {
			tags = append(append(tags, ""), t.Tags...)
		}
	}
	slices.Sort(tags)
	switch tags = slices.Compact(tags); {
	case len(tags) == 1 && len(s.Entry.Match.Tags) > 0:
		return "those tools have no tags: add them to the catalog, or import it again"
	case len(tags) > 1 && len(s.Entry.Match.Tags) > 0:
		return "a tool must match every key, and the tags there are " + strings.Join(tags[1:], ", ")
	case len(tags) > 0:
		return "a tool must match every key of match"
	}
	for _, t := range c.tools {
		switch {
		case matches(t.Name):
			return fmt.Sprintf("%s is in the source %s", t.Name, t.source.Name)
		case matches(strings.TrimPrefix(t.Name, t.source.Prefix)):
			return fmt.Sprintf("names have their source's prefix, so write %q", t.source.Prefix+s.Pattern)
		case slices.ContainsFunc(t.Aliases, matches):
			return fmt.Sprintf("that is an alias, so write %q", t.Name)
		}
	}
	if slices.ContainsFunc(c.overrides.Entries, func(other *catalog.Override) bool { return matches(other.Name) }) {
		return "patterns match names before renaming, so write the old name"
	}
	return "write a name as it is listed, with its source's prefix, or remove it"
}

func (c overridesCheck) checkName(entry *catalog.Override) {
	at, matched, servers := c.nodes[entry].Get("name"), c.matchedBy(entry), c.serversFor(entry.Match)
	if at == nil {
		return
	}
	isName := func(name string) bool { return catalog.PortableName(name) == catalog.PortableName(entry.Name) }
	owner := slices.IndexFunc(c.tools, func(t sourceTool) bool { return isName(t.Name) || slices.ContainsFunc(t.Aliases, isName) })
	first := slices.IndexFunc(c.overrides.Entries, func(other *catalog.Override) bool { return isName(other.Name) })
	literal := len(entry.Match.Tools) == 1 && !strings.Contains(entry.Match.Tools[0], "*")
	switch err := catalog.CheckName(entry.Name); {
	case err != nil:
		at.Mistakef("%v", err)
	case len(matched) > 1:
		at.Mistakef("a name is for one tool, and this entry matches %d, such as %s and %s: narrow the match", len(matched), matched[0].Name, matched[1].Name)
	case len(servers) > 0 && !literal:
		at.Mistakef("a name is for one tool, and this entry can match several of the MCP server %s: match one tool's whole name", servers[0].Name)
	case len(matched)+len(servers) > 1:
		at.Mistakef("a name is for one tool, and this entry can match one in several sources, such as %s: add sources to the match", servers[0].Name)
	case owner >= 0 && (len(matched) == 0 || matched[0].Tool != c.tools[owner].Tool):
		at.Mistakef("the name %q already calls %s: choose another", entry.Name, c.tools[owner].Name)
	case c.overrides.Entries[first] != entry:
		at.Mistakef("the name %q is already used on line %d: rename one", entry.Name, c.nodes[c.overrides.Entries[first]].Get("name").Line)
	case c.Search && slices.ContainsFunc(SearchTools, isName):
		at.Mistakef("list: search needs the name %s: choose another", entry.Name)
	}
}

// checkEffect reports the fields that pass over a tool which they do not suit, if they suit none.
func (c overridesCheck) checkEffect(entry *catalog.Override) {
	if len(c.serversFor(entry.Match)) > 0 {
		return
	}
	n, matched := c.nodes[entry], c.matchedBy(entry)
	writes := slices.ContainsFunc(matched, func(t sourceTool) bool {
		write := t.Write
		for _, fit := range t.fits {
			if fit.Entry.Write != nil {
				write = *fit.Entry.Write
			}
		}
		return write
	})
	if !writes && entry.Idempotency != catalog.IdempotencyNone {
		n.Get("idempotency").Mistakef("only a write takes an idempotency key, and this entry matches none: remove idempotency, or set write: true")
	}
	for i, at := range oneOrMore(n.Get("audit").Get("arguments")) {
		if name := entry.AuditedArguments[i]; !slices.ContainsFunc(matched, func(t sourceTool) bool { return t.Declares(name) }) {
			at.Mistakef("no tool that this entry matches has the argument %q: correct it, or remove it", name)
		}
	}
}

// trustWarnings names the entries that do not do for a server what they say, since its word is not taken.
func (e Endpoint) trustWarnings(s Source) (warnings []string) {
	if e.Overrides == nil || e.Lock != nil || s.Origin().Trusted {
		return nil
	}
	const remedy = "add sources to its match, pin the server with lock, or set trusted"
	for _, o := range e.Overrides.Entries {
		switch {
		case !o.Match.MayMatch(s.Origin()):
		case len(o.Match.Tags) > 0 && o.Guards():
			warnings = append(warnings, fmt.Sprintf("its tags are not believed, so the require or approval of line %d applies to tools without them too: %s", o.Line, remedy))
		case e.Overrides.Deny && o.Grants() && o.Match.TakesServersWord():
			warnings = append(warnings, fmt.Sprintf("its tags and readOnlyHint are not believed, so line %d grants none of its tools: %s", o.Line, remedy))
		}
	}
	return warnings
}
