package openapi

import "slices"

// A schema is one use of a form. Forms are shared, and may hold themselves.
type schema struct {
	*form
	description string
	nullable    bool
}

// A form is what a value must be, with every $ref followed and every allOf merged.
type form struct {
	// name is that of the component that it came from, if any.
	name string
	// types holds null only if nothing else fits.
	types  []string
	binary bool
	enum   []*node
	// keywords hold no schemas: minimum, pattern and the like.
	keywords []keyword

	properties []property
	required   []string
	// others is the schema of unnamed members. Open and closed are what
	// additionalProperties says of them, and are both false if it is absent.
	others       *schema
	open, closed bool
	items        *schema
	// A value must fit some schema of each choice.
	choices [][]*schema
}

type keyword struct {
	name  string
	value *node
}

type property struct {
	name   string
	schema *schema
}

// inner lists the schemas directly inside f.
func (f *form) inner() []*schema {
	all := slices.Concat(f.choices...)
	for _, p := range f.properties {
		all = append(all, p.schema)
	}
	return slices.DeleteFunc(append(all, f.items, f.others), func(s *schema) bool { return s == nil })
}

// untyped reports whether any value at all fits.
func (f *form) untyped() bool {
	return len(f.types)+len(f.enum)+len(f.keywords)+len(f.required)+len(f.choices) == 0
}

// record reports whether f is an object that its named members describe in
// full, so that they can be a tool's arguments.
func (f *form) record() bool {
	return slices.Equal(f.types, []string{"object"}) && (len(f.properties) > 0 || f.closed) && !f.open && len(f.choices) == 0 &&
		!slices.ContainsFunc(f.required, func(name string) bool {
			return !slices.ContainsFunc(f.properties, func(p property) bool { return p.name == name })
		})
}

func (f *form) scalar() bool {
	return f.all(func(g *form) bool { return !g.is("object") && !g.is("array") }, map[*form]bool{})
}

// flat reports whether a value is a scalar or an array of them.
func (f *form) flat() bool {
	return f.all(func(g *form) bool { return !g.is("object") && (g.items == nil || g.items.scalar()) }, map[*form]bool{})
}

func (f *form) is(jsonType string) bool { return slices.Contains(f.types, jsonType) }

// all reports whether f and all of its choices pass a test.
func (f *form) all(test func(*form) bool, seen map[*form]bool) bool {
	if seen[f] {
		return true
	}
	seen[f] = true
	return test(f) && !slices.ContainsFunc(slices.Concat(f.choices...), func(s *schema) bool { return !s.all(test, seen) })
}
