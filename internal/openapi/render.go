package openapi

import (
	"cmp"
	"slices"
	"strconv"
)

// A renderer writes a tool's schema in the keywords that every host reads.
// Forms are written where they are used. One with schemas inside that is used
// twice goes in $defs, which ends cycles and keeps the size in proportion.
type renderer struct {
	uses    map[*form]int
	names   map[*form]string
	defined []*form
}

func renderInput(input *form) *yamlNode {
	r := renderer{uses: map[*form]int{}, names: map[*form]string{}}
	r.count(input)
	m := r.form(input)
	var defs mapping
	for i := 0; i < len(r.defined); i++ { // writing one may define more
		defs = defs.with(r.names[r.defined[i]], r.form(r.defined[i]).compact())
	}
	return m.with("$defs", defs.block()).compact()
}

func (r *renderer) count(f *form) {
	if r.uses[f]++; r.uses[f] == 1 {
		for _, s := range f.inner() {
			r.count(s.form)
		}
	}
}

func (r *renderer) define(f *form) string {
	if r.names[f] == "" {
		base := cmp.Or(portable(f.name), "value")
		name := base
		for i := 2; slices.ContainsFunc(r.defined, func(other *form) bool { return r.names[other] == name }); i++ {
			name = base + strconv.Itoa(i)
		}
		r.names[f], r.defined = name, append(r.defined, f)
	}
	return r.names[f]
}

func (r *renderer) schema(s *schema) *yamlNode {
	var m mapping
	if r.uses[s.form] > 1 && (len(s.inner()) > 0 || len(s.enum) > 20) {
		m = m.with("$ref", text("#/$defs/"+r.define(s.form)))
	} else {
		m = r.form(s.form)
	}
	if s.nullable && !s.untyped() && !s.is("null") {
		branches := []*yamlNode{m.compact()}
		if len(m) == 2 && m[0].text == "anyOf" {
			branches = m[1].content
		}
		m = mapping{}.with("anyOf", anyOf(append(branches, ofType("null"))))
	}
	if description := prose(s.description, maxArgumentDescription); description != "" {
		// After the type and before the rest, where a reader looks for it.
		at := 0
		if m[0].text == "type" {
			at = 2
		}
		m = slices.Insert(m, at, text("description"), text(description))
	}
	return m.compact()
}

func (r *renderer) form(f *form) (m mapping) {
	var choices []*yamlNode
	// A list of types, and a schema with no keyword, are more than some hosts can read.
	types := f.types
	if f.untyped() {
		types = []string{"string", "number", "boolean", "object", "array", "null"}
	}
	if len(types) == 1 {
		m = m.with("type", text(types[0]))
	} else if len(types) > 1 {
		var branches []*yamlNode
		for _, name := range types {
			branches = append(branches, ofType(name))
		}
		choices = append(choices, anyOf(branches))
	}
	m = m.with("enum", values(f.enum))
	for _, k := range f.keywords {
		m = m.with(k.name, value(k.value))
	}
	m = m.with("required", texts(f.required))
	if f.closed {
		m = m.with("additionalProperties", boolean(false))
	} else if f.others != nil && !f.others.untyped() {
		m = m.with("additionalProperties", r.schema(f.others))
	}
	var properties mapping
	for _, p := range f.properties {
		properties = properties.with(p.name, r.schema(p.schema))
	}
	m = m.with("properties", properties.block())
	if f.items != nil && !f.items.untyped() {
		m = m.with("items", r.schema(f.items))
	}
	for _, choice := range f.choices {
		var branches []*yamlNode
		for _, branch := range choice {
			branches = append(branches, r.schema(branch))
		}
		choices = append(choices, anyOf(branches))
	}
	if len(choices) == 1 {
		return m.with("anyOf", choices[0])
	}
	for i, choice := range choices {
		choices[i] = mapping{}.with("anyOf", choice).compact()
	}
	return m.with("allOf", sequence(choices...))
}

func ofType(name string) *yamlNode { return mapping{}.with("type", text(name)).flow() }

func anyOf(branches []*yamlNode) *yamlNode { return compact(sequence(branches...)) }
