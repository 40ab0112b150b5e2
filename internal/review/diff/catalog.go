package diff

import (
	"cmp"
	"maps"
	"os"
	"slices"
	"strings"

	"mcpgate/catalog"
	"mcpgate/catalog/catalogfile"
	"mcpgate/internal/review"
	"mcpgate/internal/yamlfile"
)

// A toolset is the tools of one endpoint. Of a tools/list, there is only the listing.
type toolset struct {
	listing review.Listing
	// withheld are the tools of a live endpoint that the key's holder is not shown.
	withheld []review.Definition

	catalog  *catalogfile.File
	settings settings
	// gates are the settings of each tool that its definition does not show.
	gates map[string]settings
}

// reread is catalogTools for a catalog whose text is not at hand.
func reread(c *catalogfile.File) (*toolset, error) {
	read := os.ReadFile
	name, builtin := strings.CutPrefix(c.FileName, "builtin:")
	if builtin {
		read = catalogfile.BuiltinSource
	}
	data, err := read(name)
	return catalogTools(c, yamlfile.Parse(c.FileName, data).Root), err
}

func decode(n *yamlfile.Node) settings {
	value, _ := review.Decode(n.JSON()) // a node is valid JSON
	return as[settings](value)
}

// catalogTools lays a loaded catalog's effective values over its file.
func catalogTools(c *catalogfile.File, root *yamlfile.Node) *toolset {
	file := decode(root)
	set := &toolset{catalog: c, settings: file, gates: map[string]settings{}}
	var definitions []review.Definition
	for i, written := range as[[]any](file["tools"]) {
		t, fields := c.Tools[i], as[settings](written)
		d := definitionOf(t, false)
		d.Fields["inputSchema"] = checkedInput(fields)
		definitions, set.gates[t.Name] = append(definitions, d), toolSettings(t, fields, file)
	}
	set.listing = review.NewListing(definitions, review.Complete)

	// These count through the tools.
	drop(file, "tools", "timeout", "access")
	dropAnchors(file)
	file["instructions"], file["deduplicates"] = c.Instructions, c.Deduplicates
	group(file, "envelope")
	group(file, "identityArguments")
	return set
}

func definitionOf(t *catalog.Tool, portable bool) review.Definition {
	d, _ := review.ReadDefinition(t.Definition(portable)) // the catalog rendered it
	return d
}

// checkedInput is the schema as a caller meets it: an argument with a default
// need not be sent. It lacks idempotencyKey, which has a judge of its own.
func checkedInput(tool settings) settings {
	input := group(tool, "input")
	input["type"] = "object"
	if required, ok := input["required"].([]any); ok {
		input["required"] = slices.DeleteFunc(required, func(name any) bool {
			_, filled := as[settings](tool["defaults"])[as[string](name)]
			return filled
		})
	}
	return input
}

func drop(from settings, keys ...string) {
	for _, key := range keys {
		delete(from, key)
	}
}

func toolSettings(t *catalog.Tool, s, file settings) settings {
	// These are in the definition, or among the names.
	drop(s, "name", "title", "description", "input", "aliases")
	drop(group(s, "annotations"), "readOnly", "destructive", "idempotent", "openWorld")

	var access, rules []rule
	for _, name := range t.Access {
		access = append(access, readRule(name, as[settings](file["access"])[name], "forbidden"))
	}
	for _, written := range as[[]any](s["rules"]) {
		rules = append(rules, readRule("", written, "validation_failed"))
	}
	// The catalog's own section accounts for an argument that it gains or loses.
	exempt := slices.DeleteFunc(slices.Sorted(maps.Keys(as[settings](file["identityArguments"]))), func(name string) bool {
		return slices.Contains(t.IdentityArguments(), name)
	})
	maps.Copy(s, settings{
		"write": t.Write, "public": t.Public, "secretResult": t.SecretResult, "priority": t.LowPriority,
		"idempotency": string(t.Idempotency), "timeout": t.Timeout, "scopes": t.Scopes, "quotas": t.Quotas,
		"access": access, "rules": rules, "identityArguments": exempt,
	})
	group(s, "synonyms")
	group(s, "defaults")
	fillRequest(s, t.Route)
	return s
}

// fillRequest gives each way of writing the same request one form.
func fillRequest(s settings, route string) {
	var query []string
	for _, name := range as[[]any](s["query"]) {
		query = append(query, as[string](name))
	}
	s["query"] = query
	for argument, header := range group(s, "headers") {
		group(s, "headers")[argument] = strings.ToLower(as[string](header))
	}
	maps.DeleteFunc(group(s, "rename"), func(argument string, name any) bool { return name == argument })
	maps.DeleteFunc(group(s, "styles"), func(_ string, style any) bool { return style == "repeat" })
	s["contentType"] = cmp.Or(as[string](s["contentType"]), "application/json")

	usualBody := "none"
	if words := strings.Fields(route); len(words) == 2 {
		method := strings.ToUpper(words[0])
		if s["route"] = method + " " + words[1]; slices.Contains([]string{"POST", "PUT", "PATCH"}, method) {
			usualBody = "rest"
		}
	}
	s["body"] = cmp.Or(as[string](s["body"]), usualBody)
}

// listed is a set in the form in which another can be compared with it. A
// catalog takes the list's spelling, and a list gains what a catalog would show too.
func (set *toolset) listed(other *toolset) review.Listing {
	switch {
	case set.catalog == nil && other.catalog == nil:
		return set.listing
	case set.catalog == nil:
		return review.NewListing(slices.Concat(set.listing.Tools, set.withheld), set.listing.Coverage)
	}
	like := other.listing
	dotted := slices.ContainsFunc(like.Tools, func(d review.Definition) bool { return strings.Contains(d.Name, ".") })
	portable := !dotted && slices.ContainsFunc(like.Tools, func(d review.Definition) bool {
		t := set.catalog.Lookup(d.Name)
		return t != nil && t.Name != d.Name && catalog.PortableName(t.Name) == d.Name
	})
	var definitions []review.Definition
	for _, t := range set.catalog.Tools {
		definitions = append(definitions, definitionOf(t, portable))
	}
	return review.NewListing(definitions, review.Complete)
}
