package diff

import (
	"regexp"
	"slices"
	"strings"

	"mcpgate/catalog"
	"mcpgate/internal/review"
)

// A nameTable holds one side's tools, and every name by which they can be called.
type nameTable struct {
	*toolset
	listing review.Listing
	rows    []review.Alias
	aliases review.Aliases
}

func newNameTable(set *toolset, listing review.Listing) nameTable {
	r := nameTable{toolset: set, listing: listing}
	for _, d := range listing.Tools {
		names := []string{d.Name}
		if set.catalog != nil {
			names = nil
			for _, name := range r.declaredNames(d.Name) {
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

// declaredNames returns the name and the aliases of a catalog's tool.
func (r nameTable) declaredNames(name string) []string {
	t := r.catalog.Lookup(name)
	return append([]string{t.Name}, t.Aliases...)
}

// A toolsDiff compares each old tool with its successor, which is the tool that
// its name calls on the new side.
type toolsDiff struct {
	old, now nameTable
	// bothCatalogs means that routes, aliases and policies can be compared too.
	bothCatalogs bool
}

func (s scope) compareTools(before, after *toolset) {
	d := toolsDiff{bothCatalogs: before.catalog != nil && after.catalog != nil}
	if d.bothCatalogs {
		d.old, d.now = newNameTable(before, before.listing), newNameTable(after, after.listing)
		s.compare(catalogJudges, unknownField, before.settings, after.settings)
	} else {
		d.old, d.now = newNameTable(before, before.listingFor(after)), newNameTable(after, after.listingFor(before))
		s.report.caveat("A tools/list shows no routes, aliases or gates, so those were not compared.")
		if hidden := append(before.hiddenBy(after), after.hiddenBy(before)...); len(hidden) > 0 {
			s.report.caveat("These tools have access rules and were not listed, so they were not compared: %s. Use a key that may call them.", strings.Join(hidden, ", "))
		}
	}
	if d.old.listing.Coverage != review.Complete || d.now.listing.Coverage != review.Complete {
		s.add(Review, "a saved list lacks its last page, so a change may be missed: save every page")
	}
	successors := map[string]bool{}
	for _, tool := range d.old.listing.Tools {
		s.tool = tool.Name
		successor := d.resolve(tool.Name)
		successors[successor] = true
		if successor == "" {
			d.reportUnpaired(s, tool.Name)
		} else {
			d.compareSuccessor(s, tool, successor)
		}
		if d.bothCatalogs {
			d.compareAliases(s.in("aliases"), tool.Name, successor)
		}
	}
	for _, tool := range d.now.listing.Tools {
		s.tool = tool.Name
		if !successors[tool.Name] {
			d.reportUnpaired(s, tool.Name)
		}
	}
}

// resolve returns the tool that a name calls on the new side, or "".
func (d toolsDiff) resolve(name string) string {
	if i := review.CompareAlias(name, d.old.aliases, d.now.aliases).AfterIndex; i >= 0 {
		return d.now.rows[i].Original
	}
	return ""
}

// reportUnpaired reports a tool that only one side lists.
func (d toolsDiff) reportUnpaired(s scope, name string) {
	switch decision := review.CompareDefinition(name, d.old.listing, d.now.listing); {
	case decision.State == review.NameRemoved && d.now.deniesToolOf(d.old.toolset, name):
		s.add(Breaking, "is now denied by default")
	case decision.State == review.NameAdded && d.old.deniesToolOf(d.now.toolset, name):
		s.add(Looser, "was denied by default, and is now served")
	case decision.State == review.NameRemoved:
		s.add(Breaking, "was removed")
	case decision.State == review.NameAdded:
		s.show(Note, "was added", nil, d.now.listing.Tools[decision.AfterIndex].Fields["description"])
		if d.bothCatalogs {
			d.checkNewTool(s, name)
		}
	default:
		s.add(Review, "is on one side only, and may be on a page that was not saved")
	}
}

// checkNewTool reports a new tool that could bypass the checks of the old ones.
func (d toolsDiff) checkNewTool(s scope, name string) {
	policy := d.now.policies[name]
	if policy["public"] == true {
		s.in("public").add(Review, "the new tool needs no key")
	}
	reaches := routeOf(policy).reaches()
	for _, old := range d.old.listing.Tools {
		if reaches(routeOf(d.old.policies[old.Name])) {
			s.in("route").add(Review, "the new tool reaches the route of %s, under gates of its own", old.Name)
			return
		}
	}
}

// compareSuccessor compares an old tool with the one that its name calls on the new side.
func (d toolsDiff) compareSuccessor(s scope, old review.Definition, successor string) {
	decision := review.CompareDefinition(successor, d.old.listing, d.now.listing)
	switch {
	case successor == old.Name: // The name is unchanged.
	case decision.BeforeIndex >= 0:
		s.in("name").add(Breaking, "now leads to another tool, %s", successor)
	default:
		s.in("name").add(Review, "now leads to a new tool, %s", successor)
	}
	if successor != old.Name || decision.State != review.DefinitionSame {
		s.compare(definitionJudges, unknownField, definitionSettings(old), definitionSettings(d.now.listing.Tools[decision.AfterIndex]))
	}
	if d.bothCatalogs {
		s.compare(toolJudges, unknownField, d.sharedIdentities(d.old.policies[old.Name]), d.sharedIdentities(d.now.policies[successor]))
	}
}

// sharedIdentities removes from a tool's exemptions the identity arguments that
// only one catalog has, since catalogJudges reports those.
func (d toolsDiff) sharedIdentities(policy settings) settings {
	policy["identityArguments"] = slices.DeleteFunc(as[[]string](policy["identityArguments"]), func(name string) bool {
		return group(d.old.settings, "identityArguments")[name] == nil || group(d.now.settings, "identityArguments")[name] == nil
	})
	return policy
}

// compareAliases checks that every name of an old tool calls that tool's successor.
func (d toolsDiff) compareAliases(s scope, tool, successor string) {
	for _, name := range d.old.declaredNames(tool) {
		target := d.resolve(name)
		if target == "" && successor != "" {
			s.add(Breaking, "%s can no longer be called", name)
		}
		portable := catalog.PortableName(name)
		if target == "" {
			name, target = portable, d.resolve(portable)
		}
		if target != "" && target != successor {
			s.add(Breaking, "%s now leads to another tool, %s", name, target)
		}
	}
	if t := d.now.catalog.Lookup(successor); t != nil {
		for _, alias := range t.Aliases {
			if review.CompareAlias(alias, d.old.aliases, d.now.aliases).State == review.AliasAdded {
				s.add(Note, "%s was added", alias)
			}
		}
	}
}

// A route is a tool's method and path, and its fixed query.
type route struct{ path, query string }

// routeOf returns the zero route for a tool that has an `answer` in place of a route.
func routeOf(policy settings) route {
	path, query, _ := strings.Cut(as[string](policy["route"]), "?")
	return route{strings.TrimSuffix(path, "/"), query}
}

var parameter = regexp.MustCompile(`\{[^}]*\}`)

// reaches returns a function that reports whether some values of r's path
// parameters make it another route.
func (r route) reaches() func(route) bool {
	var pattern strings.Builder
	parameters := parameter.FindAllString(r.path, -1)
	for i, literal := range parameter.Split(r.path, -1) {
		pattern.WriteString(regexp.QuoteMeta(literal))
		switch {
		case i == len(parameters): // No parameter follows the last literal.
		case strings.HasSuffix(parameters[i], "...}"):
			pattern.WriteString(".+")
		default:
			pattern.WriteString("[^/]+")
		}
	}
	paths := regexp.MustCompile("^" + pattern.String() + "$")
	return func(other route) bool {
		otherQuery := r.query != "" && other.query != "" && r.query != other.query
		return other.path != "" && !otherQuery && paths.MatchString(other.path)
	}
}
