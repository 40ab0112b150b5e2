package catalog

import (
	"cmp"
	"maps"
	"slices"

	"github.com/santhosh-tekuri/jsonschema/v6"

	"mcpgate/internal/violation"
)

// A shape is every schema that may apply to one value, found by following
// $ref, allOf, anyOf and the like. It says what is declared about the value
// without validating it.
type shape []facet

// A facet is one of the schemas in a shape.
type facet struct {
	*jsonschema.Schema
	always bool // not under a branch or a condition
}

func shapeOf(schema *jsonschema.Schema) shape { return shape(nil).with(schema, true) }

func (s shape) with(schema *jsonschema.Schema, always bool) shape {
	if schema == nil || slices.Contains(s, facet{schema, always}) {
		return s
	}
	s = append(s, facet{schema, always}).with(schema.Ref, always)
	if schema.DynamicRef != nil {
		s = s.with(schema.DynamicRef.Ref, always)
	}
	for _, part := range schema.AllOf {
		s = s.with(part, always)
	}
	for _, branch := range branches(schema) {
		s = s.with(branch, false)
	}
	return s
}

func branches(schema *jsonschema.Schema) []*jsonschema.Schema {
	all := slices.Concat(schema.AnyOf, schema.OneOf)
	for _, condition := range [...]*jsonschema.Schema{schema.If, schema.Then, schema.Else, schema.Not} {
		if condition != nil {
			all = append(all, condition)
		}
	}
	return slices.AppendSeq(all, maps.Values(schema.DependentSchemas))
}

// member is the shape of an object's member.
func (s shape) member(name string) shape {
	var member shape
	for _, f := range s {
		property, matched := f.Properties[name]
		member = member.with(property, f.always)
		for pattern, schema := range f.PatternProperties {
			if pattern.MatchString(name) {
				member, matched = member.with(schema, f.always), true
			}
		}
		if !matched {
			other, _ := f.AdditionalProperties.(*jsonschema.Schema)
			member = member.with(other, f.always).with(f.UnevaluatedProperties, false)
		}
	}
	return member
}

// item is the shape of an array's item.
func (s shape) item(i int) shape {
	var item shape
	for _, f := range s {
		item = item.with(itemSchema(f.Schema, i), f.always).with(f.Contains, false).with(f.UnevaluatedItems, false)
	}
	return item
}

// itemSchema is the schema that the keywords of s itself apply to an item, or nil.
func itemSchema(s *jsonschema.Schema, i int) *jsonschema.Schema {
	if first := tuple(s); i < len(first) {
		return first[i]
	}
	older, _ := s.Items.(*jsonschema.Schema)
	return cmp.Or(older, violation.Items(s))
}

// prefix is the index from which all of an array's items have one shape.
func (s shape) prefix() int {
	longest := 0
	for _, f := range s {
		longest = max(longest, len(tuple(f.Schema)))
	}
	return longest
}

// names lists the declared members, sorted.
func (s shape) names() []string {
	var names []string
	for _, f := range s {
		names = slices.AppendSeq(names, maps.Keys(f.Properties))
	}
	slices.Sort(names)
	return slices.Compact(names)
}

func (s shape) declares(name string) bool {
	return slices.ContainsFunc(s, func(f facet) bool { return f.Properties[name] != nil })
}

func (s shape) requires(name string) bool {
	return slices.ContainsFunc(s, func(f facet) bool { return f.always && slices.Contains(f.Required, name) })
}

// mayBe reports whether some schema names this JSON Schema type.
func (s shape) mayBe(jsonType string) bool {
	return slices.ContainsFunc(s, func(f facet) bool {
		return f.Types != nil && slices.Contains(f.Types.ToStrings(), jsonType)
	})
}

// flat reports whether a value is a scalar or an array of them, as far as is declared.
func (s shape) flat() bool {
	item := s.item(s.prefix())
	return !s.mayBe("object") && !item.mayBe("object") && !item.mayBe("array")
}

// refusesNull reports whether a member is declared and cannot be null.
func (s shape) refusesNull(name string) bool {
	refused, allowed := false, false
	for _, f := range s {
		switch property := f.Properties[name]; {
		case property == nil:
		case property.Validate(nil) == nil:
			allowed = true
		case f.always:
			return true
		default:
			refused = true
		}
	}
	return refused && !allowed
}

// anyItem is the shape of an item at an unknown index.
func (s shape) anyItem() shape {
	var item shape
	for i := range s.prefix() + 1 {
		item = item.or(s.item(i))
	}
	return item
}

// anyMember is the shape of a member with an unknown name.
func (s shape) anyMember() shape {
	var member shape
	for _, f := range s {
		other, _ := f.AdditionalProperties.(*jsonschema.Schema)
		member = member.with(other, false).with(f.UnevaluatedProperties, false)
		for _, schema := range f.Properties {
			member = member.with(schema, false)
		}
		for _, schema := range f.PatternProperties {
			member = member.with(schema, false)
		}
	}
	return member
}

// or adds the facets of another shape, as ones that may not apply.
func (s shape) or(other shape) shape {
	for _, f := range other {
		s = s.with(f.Schema, false)
	}
	return s
}

// admitsType reports whether a value can have this JSON Schema type, as far as is declared.
func (s shape) admitsType(jsonType string) bool {
	typed := func(f facet) bool { return f.Types != nil }
	excludes := func(f facet) bool { return f.always && typed(f) && !slices.Contains(f.Types.ToStrings(), jsonType) }
	implied := jsonType == "object" && len(s.names()) > 0 // properties, with the type left out
	return !slices.ContainsFunc(s, excludes) && (implied || s.mayBe(jsonType) || !slices.ContainsFunc(s, typed))
}

// expects reports whether some schema mentions a member, by its name or by a pattern.
func (s shape) expects(name string) bool {
	return slices.ContainsFunc(s, func(f facet) bool { return f.describes(name) || slices.Contains(f.Required, name) })
}

func (f facet) describes(name string) bool {
	for pattern := range f.PatternProperties {
		if pattern.MatchString(name) {
			return true
		}
	}
	return f.Properties[name] != nil
}

// forbids reports whether every object that has this member is invalid.
func (s shape) forbids(name string) bool {
	return slices.ContainsFunc(s, func(f facet) bool {
		closed := f.AdditionalProperties == false && !f.describes(name) || isFalse(f.UnevaluatedProperties) && !s.expects(name)
		return f.always && (closed || isFalse(f.Properties[name]))
	})
}

func isFalse(schema *jsonschema.Schema) bool {
	return schema != nil && schema.Bool != nil && !*schema.Bool
}

// invitesOthers reports whether an object is meant to have members that it does not
// declare: it says so, or it declares none. JSON Schema's default only tolerates them.
func (s shape) invitesOthers() bool {
	saysSo := func(f facet) bool {
		return f.AdditionalProperties != nil && f.AdditionalProperties != false || f.UnevaluatedProperties != nil && !isFalse(f.UnevaluatedProperties)
	}
	declaresSome := func(f facet) bool { return len(f.Properties)+len(f.PatternProperties) > 0 }
	return slices.ContainsFunc(s, saysSo) || !slices.ContainsFunc(s, declaresSome)
}
