package catalog

import (
	"fmt"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"mcpgate/internal/jsontree"
)

// WithPrefix returns the catalog with a prefix before each name and alias.
// Descriptions stay as they are.
func (c *Catalog) WithPrefix(prefix string) (*Catalog, error) {
	if prefix == "" {
		return c, nil
	}
	prefixed := *c
	prefixed.prefix, prefixed.Tools, prefixed.byName = prefix+c.prefix, nil, map[string]*Tool{}
	for _, original := range c.Tools {
		t := new(*original)
		t.Name, t.Aliases = prefix+original.Name, nil
		for _, alias := range original.Aliases {
			t.Aliases = append(t.Aliases, prefix+alias)
		}
		for _, name := range append([]string{t.Name}, t.Aliases...) {
			if !toolName.MatchString(name) {
				return nil, fmt.Errorf("with its prefix, the name %q must be at most 128 letters, digits, dots, hyphens or underscores", name)
			}
			prefixed.index(name, t)
		}
		t.listed, t.portable = renamed(t.listed, t.Name), renamed(t.portable, PortableName(t.Name))
		prefixed.Tools = append(prefixed.Tools, t)
	}
	return &prefixed, nil
}

// index lets Lookup find t by a name, and by its portable spelling.
func (c *Catalog) index(name string, t *Tool) {
	portable := PortableName(name)
	c.hasDottedName = c.hasDottedName || name != portable
	c.byName[name], c.byName[portable] = t, t
}

func renamed(definition jsontext.Value, name string) jsontext.Value {
	return membersOf(definition).with("name", jsontree.Encode(name)).json()
}

// Match reports whether a tool's name fits a pattern, in which * stands for any
// text. Dots and underscores count as the same.
func Match(pattern, name string) bool {
	literals := strings.Split(PortableName(pattern), "*")
	rest, found := strings.CutPrefix(PortableName(name), literals[0])
	if len(literals) == 1 {
		return found && rest == ""
	}
	for i := 1; found && i < len(literals)-1; i++ {
		_, rest, found = strings.Cut(rest, literals[i])
	}
	return found && strings.HasSuffix(rest, literals[len(literals)-1])
}
