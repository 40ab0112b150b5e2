package diff

import (
	"slices"

	"mcpgate/catalog"
	"mcpgate/internal/review"
)

// A roll is one side's tools, and every name that leads to them.
type roll struct {
	*toolset
	listing review.Listing
	rows    []review.Alias
	aliases review.Aliases
}

func newRoll(set *toolset, listing review.Listing) roll {
	r := roll{toolset: set, listing: listing}
	for i, d := range listing.Tools {
		names := []string{d.Name}
		if set.catalog != nil {
			names = nil
			for _, name := range r.written(i) {
				names = append(names, slices.Compact([]string{name, catalog.PortableName(name)})...)
			}
		}
		for _, name := range names {
			r.rows = append(r.rows, review.Alias{Server: "the endpoint", Original: d.Name, Exposed: name})
		}
	}
	r.aliases = review.NewAliases(r.rows)
	return r
}

// written is the name and the aliases of a catalog's tool.
func (r roll) written(i int) []string {
	t := r.catalog.Tools[i]
	return append([]string{t.Name}, t.Aliases...)
}

// A toolsDiff follows each old name to the tool that it now leads to.
type toolsDiff struct {
	old, now roll
	// deep is set if both sides are catalogs.
	deep bool
}

func (s scope) compareTools(before, after *toolset) {
	d := toolsDiff{deep: before.catalog != nil && after.catalog != nil}
	if d.deep {
		d.old, d.now = newRoll(before, before.listing), newRoll(after, after.listing)
		s.compare(catalogJudges, unjudged, before.settings, after.settings)
	} else {
		d.old, d.now = newRoll(before, before.listed(after)), newRoll(after, after.listed(before))
		s.report.caveat("A tools/list shows no routes, aliases or gates, so those were not compared.")
	}
	if d.old.listing.Coverage != review.Complete || d.now.listing.Coverage != review.Complete {
		s.add(Review, "a saved list lacks its last page, so a change may be missed: save every page")
	}
	heirs := map[string]bool{}
	for i, tool := range d.old.listing.Tools {
		s.tool = tool.Name
		heir := d.leadsTo(tool.Name)
		if heirs[heir] = true; heir == "" {
			d.compareDefinition(s, tool.Name)
		} else {
			d.compareHeir(s, tool, heir)
		}
		if d.deep {
			d.compareAliases(s.in("aliases"), i, heir)
		}
	}
	for _, tool := range d.now.listing.Tools {
		if s.tool = tool.Name; !heirs[tool.Name] {
			d.compareDefinition(s, tool.Name)
		}
	}
}

// leadsTo is the tool that a name now calls, or "".
func (d toolsDiff) leadsTo(name string) string {
	if i := review.CompareAlias(name, d.old.aliases, d.now.aliases).AfterIndex; i >= 0 {
		return d.now.rows[i].Original
	}
	return ""
}

// compareDefinition reports a tool that only one side lists.
func (d toolsDiff) compareDefinition(s scope, name string) {
	switch decision := review.CompareDefinition(name, d.old.listing, d.now.listing); decision.State {
	case review.NameRemoved:
		s.add(Breaking, "was removed")
	case review.NameAdded:
		s.show(Note, "was added", nil, d.now.listing.Tools[decision.AfterIndex].Fields["description"])
		if d.deep {
			d.vetNewTool(s, name)
		}
	default:
		s.add(Review, "is on one side only, and may be on a page that was not saved")
	}
}

// vetNewTool looks for a way round the gates that there were.
func (d toolsDiff) vetNewTool(s scope, name string) {
	gates := d.now.gates[name]
	if gates["public"] == true {
		s.in("public").add(Review, "the new tool needs no key")
	}
	reaches := routeOf(gates).reaches()
	for _, old := range d.old.listing.Tools {
		if reaches(routeOf(d.old.gates[old.Name])) {
			s.in("route").add(Review, "the new tool reaches the route of %s, under gates of its own", old.Name)
			return
		}
	}
}

// compareHeir compares a tool with the one that its name now leads to.
func (d toolsDiff) compareHeir(s scope, old review.Definition, heir string) {
	decision := review.CompareDefinition(heir, d.old.listing, d.now.listing)
	switch {
	case heir == old.Name:
	case decision.BeforeIndex >= 0:
		s.in("name").add(Breaking, "now leads to another tool, %s", heir)
	default:
		s.in("name").add(Review, "now leads to a new tool, %s", heir)
	}
	if heir != old.Name || decision.State != review.DefinitionSame {
		s.compare(definitionJudges, unjudged, definitionSettings(old), definitionSettings(d.now.listing.Tools[decision.AfterIndex]))
	}
	if d.deep {
		s.compare(toolJudges, unjudged, d.sharedIdentities(d.old.gates[old.Name]), d.sharedIdentities(d.now.gates[heir]))
	}
}

// sharedIdentities leaves out of a tool's exemptions the identity arguments that
// only one catalog has, since the catalog's own section reports those.
func (d toolsDiff) sharedIdentities(gates settings) settings {
	gates["identityArguments"] = slices.DeleteFunc(as[[]string](gates["identityArguments"]), func(name string) bool {
		return group(d.old.settings, "identityArguments")[name] == nil || group(d.now.settings, "identityArguments")[name] == nil
	})
	return gates
}

// compareAliases checks that every other name of an old tool goes where its own does.
func (d toolsDiff) compareAliases(s scope, i int, heir string) {
	for _, name := range d.old.written(i) {
		target := d.leadsTo(name)
		if target == "" && heir != "" {
			s.add(Breaking, "%s can no longer be called", name)
		}
		portable := catalog.PortableName(name)
		if target == "" {
			name, target = portable, d.leadsTo(portable)
		}
		if target != "" && target != heir {
			s.add(Breaking, "%s now leads to another tool, %s", name, target)
		}
	}
	if t := d.now.catalog.Lookup(heir); t != nil {
		for _, alias := range t.Aliases {
			if review.CompareAlias(alias, d.old.aliases, d.now.aliases).State == review.AliasAdded {
				s.add(Note, "%s was added", alias)
			}
		}
	}
}
