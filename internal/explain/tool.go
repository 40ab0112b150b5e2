package explain

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"mcpgate/catalog"
	"mcpgate/internal/server/config"
	"mcpgate/mcpcore"
)

// A tool is the one that a question is about.
type tool struct {
	endpoint config.Endpoint
	source   config.Source
	// definitions holds the tool before any override. If only its server knows it, it holds each kind that it may be.
	definitions []*catalog.Tool
	// served is the tool after the overrides, but for a default denial. It is nil if it is unknown or withheld.
	served *catalog.Tool
	// withheld says why nobody is served it, if that is so.
	withheld string
	// known is set if a catalog or a lock file has it.
	known bool
}

func (t tool) origin() catalog.Origin { return t.source.Origin() }

func (t tool) hasName(pattern string) bool {
	return catalog.Match(pattern, t.definitions[0].Name) || t.served != nil && catalog.Match(pattern, t.served.Name)
}

func (t tool) summary() string {
	own := t.definitions[0]
	text := fmt.Sprintf("%s, of the source %s at %s", own.Name, t.source.Name, t.endpoint.Path)
	switch {
	case !t.known && t.withheld == "" && t.source.Package() != nil:
		return text + ", if its server lists it as it was signed; a record has no definitions, so this one is unknown here"
	case !t.known && t.withheld == "":
		return text + ", if its server lists it; with no lock file, its definition is unknown here"
	case t.served == nil:
		return text
	case t.served.Write:
		text += ": a write"
	default:
		text += ": a read"
	}
	if own.Pinned {
		text += ", pinned"
	}
	if len(own.Tags) > 0 {
		text += ", tagged " + strings.Join(own.Tags, " and ")
	}
	if t.served.Name != own.Name {
		text += ", listed as " + t.served.Name
	}
	return text
}

// findTool prefers an endpoint that is known to have the tool to one whose server may.
func findTool(c *config.Config, endpoint, name string) (tool, error) {
	var found []tool
	var endpoints []string
	for _, e := range c.Endpoints {
		endpoints = append(endpoints, e.Name)
		if t, ok := findIn(e, name); ok && (endpoint == "" || endpoint == e.Name) {
			found = append(found, t)
		}
	}
	if known := slices.DeleteFunc(slices.Clone(found), func(t tool) bool { return !t.known }); len(known) > 0 {
		found = known
	}
	switch {
	case endpoint != "" && !slices.Contains(endpoints, endpoint):
		return tool{}, fmt.Errorf("no endpoint is named %q: give --endpoint one of %s", endpoint, strings.Join(endpoints, ", "))
	case len(found) > 1:
		return tool{}, fmt.Errorf("the endpoints %s and %s both have %s: choose one with --endpoint", found[0].endpoint.Name, found[1].endpoint.Name, name)
	case len(found) == 1:
		return found[0], nil
	}
	for _, e := range c.Endpoints {
		for _, s := range e.Sources {
			if s.Catalog != nil && s.Catalog.Lookup(name) != nil && s.Prefix != "" {
				return tool{}, fmt.Errorf("no tool is named %q, since names have their source's prefix: write %s", name, s.Prefix+name)
			}
		}
	}
	return tool{}, fmt.Errorf("no tool is named %q: write its name as it is listed, with its source's prefix", name)
}

// findIn asks the sources in the gate's order: the catalogs, and then the servers by the longer prefix.
func findIn(e config.Endpoint, name string) (_ tool, ok bool) {
	rank := func(s config.Source) int {
		if s.MCP == nil {
			return -1000
		}
		return -len(s.Prefix)
	}
	var guesses []tool
	for _, s := range slices.SortedStableFunc(slices.Values(e.Sources), func(a, b config.Source) int { return cmp.Compare(rank(a), rank(b)) }) {
		t := tool{endpoint: e, source: s}
		listed, own := t.listed(), t.beforeRenaming(name)
		if listed != nil && listed.Lookup(own) != nil {
			t.govern(listed, listed.Lookup(own))
			t.checkRecord()
			return t, true
		}
		if s.MCP != nil && catalog.Match(s.Prefix+"*", own) && len(own) > len(s.Prefix) {
			t.guess(own)
			if listed != nil {
				t.withheld = "it is not in the lock file"
			}
			t.checkRecord()
			guesses = append(guesses, t)
		}
	}
	if guesses == nil {
		return tool{}, false
	}
	return guesses[0], true
}

// checkRecord withholds a package's tool unless the record in the config has its name.
func (t *tool) checkRecord() {
	p := t.source.Package()
	if p == nil || p.RecordFile == "" {
		return
	}
	r, err := p.ReadRecord()
	if err != nil {
		t.withheld = "its package does not run: " + err.Error()
		return
	}
	for name := range r.Signed.Tools {
		if catalog.PortableName(t.source.Prefix+name) == catalog.PortableName(t.definitions[0].Name) {
			return
		}
	}
	t.withheld = "it is not in the signed record"
}

// listed returns the source's tools, or nil if only its server knows them.
func (t tool) listed() *catalog.Catalog {
	s := t.source
	if s.Catalog != nil {
		tools, _ := s.Catalog.WithPrefix(s.Prefix) // the config has checked the names
		return tools
	}
	if t.endpoint.Lock == nil || t.endpoint.Lock.Pinned == nil {
		return nil
	}
	var definitions []jsontext.Value
	pinned := t.endpoint.Lock.Pinned[s.Name].Tools
	for _, name := range slices.Sorted(maps.Keys(pinned)) {
		var definition mcpcore.Object
		definition.Add("name", mcpcore.String(name))
		for member, value := range mcpcore.Members(pinned[name]) {
			definition.Add(string(member), value)
		}
		definitions = append(definitions, definition.JSON())
	}
	tools, _ := catalog.FromServer(s.Prefix, definitions, s.MCP.Timeout)
	return tools.Edit(func(t *catalog.Tool) *catalog.Tool {
		marked := *t
		marked.Pinned = true
		return &marked
	})
}

// beforeRenaming returns the name that an override replaces with this one, or else the name itself.
func (t tool) beforeRenaming(name string) string {
	if !t.endpoint.Overrides.RenamesTo(t.origin(), name) {
		return name
	}
	if t.source.Catalog != nil {
		if served, _ := t.applied(t.listed()); served.Lookup(name) != nil {
			return served.Lookup(name).OriginalName()
		}
		return name
	}
	entries := t.endpoint.Overrides.Entries
	i := slices.IndexFunc(entries, func(o *catalog.Override) bool { return catalog.PortableName(o.Name) == catalog.PortableName(name) })
	return entries[i].Match.Tools[0] // for a server, the config demands one whole name
}

// applied leaves the denied tools in.
func (t tool) applied(listed *catalog.Catalog) (*catalog.Catalog, []catalog.Failure) {
	if t.endpoint.Overrides == nil {
		return listed, nil
	}
	return (&catalog.Overrides{Entries: t.endpoint.Overrides.Entries}).Apply(t.origin(), listed)
}

func (t *tool) govern(listed *catalog.Catalog, own *catalog.Tool) {
	served, failures := t.applied(listed)
	t.known, t.definitions, t.served = true, []*catalog.Tool{own}, served.Lookup(own.Name)
	if i := slices.IndexFunc(failures, func(f catalog.Failure) bool { return f.Tool == own }); i >= 0 {
		t.withheld = fmt.Sprintf("it is withheld, since %s cannot be applied: %s", failures[i].Entry.Position(), failures[i].Problem)
	}
}

// guess makes up a read and a write, with none of the tags that the overrides name, with each, and with all.
func (t *tool) guess(name string) {
	var tags []string
	if o := t.endpoint.Overrides; o != nil {
		for _, entry := range o.Entries {
			tags = append(tags, entry.Match.Tags...)
		}
	}
	for _, write := range []bool{true, false} {
		for _, some := range append([][]string{nil, tags}, slices.Collect(slices.Chunk(tags, 1))...) {
			t.definitions = append(t.definitions, &catalog.Tool{Name: name, Write: write, Tags: some})
		}
	}
}
