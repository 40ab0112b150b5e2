package catalog

import (
	"maps"
	"slices"

	"github.com/santhosh-tekuri/jsonschema/v6"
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
		schema := f.Items2020
		if older, ok := f.Items.(*jsonschema.Schema); ok {
			schema = older
		}
		if i < len(f.PrefixItems) {
			schema = f.PrefixItems[i]
		}
		for _, extension := range f.Extensions {
			if items, ok := extension.(*boundedItems); ok && i >= items.from {
				schema = items.schema
			}
		}
		item = item.with(schema, f.always).with(f.Contains, false).with(f.UnevaluatedItems, false)
	}
	return item
}

// prefix is the index from which all of an array's items have one shape.
func (s shape) prefix() int {
	longest := 0
	for _, f := range s {
		longest = max(longest, len(f.PrefixItems))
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
