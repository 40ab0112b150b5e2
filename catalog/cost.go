package catalog

import (
	"bytes"
	"slices"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/santhosh-tekuri/jsonschema/v6"

	"mcpgate/internal/violation"
	"mcpgate/mcpcore"
)

// The validator cannot be interrupted, and a small schema can keep it busy for
// years. So the cost of checking a call by a server's schema is estimated first.
// A unit is about the time to compare two short strings.
const (
	schemaCost   = 32 // to apply one schema to one value, and to hold its error
	maxCheckCost = 100_000 * schemaCost
	// maxNesting is exceeded by a schema that refers to itself for the same value.
	maxNesting = 512
)

// An inputCost is what a catalog's schema says of the cost of applying it.
type inputCost struct {
	bytes int
	// Without references, each part of a schema meets each value at most once.
	references, patterns bool
	// Without recursion, the schema bounds how often that is, whatever the arguments are.
	recursive bool
}

func costOf(input jsontext.Value, schema *jsonschema.Schema) inputCost {
	has := func(text string) bool { return bytes.Contains(input, []byte(text)) }
	references := has(`"$ref"`) || has(`Ref"`)
	return inputCost{len(input), references, has(`"pattern`), references && isRecursive(schema)}
}

func isRecursive(root *jsonschema.Schema) bool {
	all, parents := reachable(root)
	onPath := map[*jsonschema.Schema]bool{} // false for one that has been left again
	var inCycle func(*jsonschema.Schema) bool
	inCycle = func(s *jsonschema.Schema) bool {
		if open, seen := onPath[s]; seen {
			return open
		}
		onPath[s] = true
		defer func() { onPath[s] = false }()
		return slices.ContainsFunc(parents[s], inCycle)
	}
	return slices.ContainsFunc(all, inCycle)
}

// IsQuick reports whether a call with so many bytes of arguments is sure to be checked, and its
// answer judged, in about a millisecond. It says no if it cannot tell.
func (t *Tool) IsQuick(argumentBytes int) bool {
	// The validator takes tens of microseconds over a number as short as 1e300.
	const maxBytes, maxProduct = 1 << 10, 1 << 20
	failsIf := t.Response.FailsIf
	return t.server == nil && t.answer == nil && !t.cost.references && !t.cost.patterns &&
		argumentBytes <= maxBytes && t.cost.bytes*argumentBytes <= maxProduct &&
		!slices.ContainsFunc(t.rules, func(r rule) bool { return r.require.loops }) && (failsIf == nil || !failsIf.compiled.loops)
}

// checkCost refuses arguments that a catalog's recursive schema would apply to again and again, as
// it does if two branches of an anyOf lead to the same child. Large arguments may cost in proportion.
func (t *Tool) checkCost(a *Arguments) *mcpcore.Error {
	remaining := budget(maxCheckCost + 4*schemaCost*a.bytes)
	if t.server != nil || !t.cost.recursive || remaining.apply(t.schema, a.values, 0) {
		return nil
	}
	return mcpcore.ValidationFailed.Errorf("%v; nest them less deeply, or send fewer", ErrTooCostly)
}

// affordable reports whether normalizing and checking a value is sure to be quick.
func affordable(schema *jsonschema.Schema, value any) bool {
	remaining := budget(maxCheckCost)
	return remaining.apply(schema, value, 0)
}

// A budget is the cost that may still be spent. Its methods report whether it was enough.
type budget int

func (b *budget) spend(cost int) bool {
	*b -= budget(cost)
	return *b >= 0
}

// apply assumes that every branch is tried, and that every pattern matches.
func (b *budget) apply(s *jsonschema.Schema, value any, nesting int) bool {
	if nesting > maxNesting || !b.spend(schemaCost+nesting+keywordCost(s, value)) || !b.applyAll(inPlace(s), value, nesting) {
		return false
	}
	switch value := value.(type) {
	case []any:
		first, rest := tuple(s), forAnyItem(s)
		for i, item := range value {
			if i < len(first) && !b.apply(first[i], item, nesting+1) || !b.applyAll(rest, item, nesting) {
				return false
			}
		}
	case object:
		for name, member := range value {
			if !b.applyToMember(s, name, member, nesting) {
				return false
			}
		}
	}
	return true
}

func (b *budget) applyAll(schemas []*jsonschema.Schema, value any, nesting int) bool {
	return !slices.ContainsFunc(schemas, func(s *jsonschema.Schema) bool { return !b.apply(s, value, nesting+1) })
}

func (b *budget) applyToMember(s *jsonschema.Schema, name string, value any, nesting int) bool {
	schemas, cost := schemasAmong(s.Properties[name]), 4+len(name)/32
	if schemas == nil {
		schemas = forOtherMembers(s)
		cost += 4 * len(s.Properties) // to look for a name that differs in letter case
	}
	for pattern, schema := range s.PatternProperties {
		schemas, cost = append(schemas, schema), cost+matchCost(pattern, name)
	}
	return b.spend(cost) && b.applyAll(schemas, value, nesting) && b.applyAll(schemasAmong(s.PropertyNames), name, nesting)
}

// keywordCost is the cost of the keywords that apply no other schema.
func keywordCost(s *jsonschema.Schema, value any) int {
	cost := len(s.Dependencies) + len(s.DependentRequired)
	if s.Enum != nil {
		cost += comparisonCost(s.Enum.Values)
	}
	if s.Const != nil {
		cost += comparisonCost(*s.Const)
	}
	switch value := value.(type) {
	case string:
		cost += len(value)/32 + matchCost(s.Pattern, value)
	case number:
		cost += comparisonCost(value)
	case []any:
		cost += 2 * len(value)
		if s.UniqueItems { // The validator compares all pairs of up to 20 items, and hashes more.
			cost += comparisonCost(value) * min(len(value), 20) / 2
		}
	case object:
		cost += namesCost(s.Required)
		for name, dependency := range s.Dependencies {
			names, _ := dependency.([]string)
			cost += len(name)/32 + namesCost(names)
		}
		for name, names := range s.DependentRequired {
			cost += len(name)/32 + namesCost(names)
		}
	}
	return cost
}

func namesCost(names []string) (cost int) {
	for _, name := range names {
		cost += 1 + len(name)/32
	}
	return cost
}

func matchCost(pattern jsonschema.Regexp, text string) int {
	if p, ok := pattern.(*serverPattern); ok {
		return p.size * len(text) / 8
	}
	return 0
}

func comparisonCost(value any) int {
	cost := 1
	switch value := value.(type) {
	case string:
		cost += len(value) / 32
	case number: // it is parsed as a fraction each time
		cost += 16 + len(value)
	case []any:
		for _, item := range value {
			cost += comparisonCost(item)
		}
	case object:
		for name, member := range value {
			cost += comparisonCost(name) + comparisonCost(member)
		}
	}
	return cost
}

// inPlace lists the schemas that s may apply to its own value. For a dynamic reference, that is its initial target.
func inPlace(s *jsonschema.Schema) []*jsonschema.Schema {
	all := slices.Concat(schemasAmong(s.Ref, s.RecursiveRef), s.AllOf, branches(s))
	if s.DynamicRef != nil {
		all = append(all, s.DynamicRef.Ref)
	}
	for _, dependency := range s.Dependencies {
		all = append(all, schemasAmong(dependency)...)
	}
	return all
}

// tuple lists the schemas of an array's first items.
func tuple(s *jsonschema.Schema) []*jsonschema.Schema {
	if older, ok := s.Items.([]*jsonschema.Schema); ok {
		return older
	}
	return s.PrefixItems
}

func forAnyItem(s *jsonschema.Schema) []*jsonschema.Schema {
	return schemasAmong(s.Items, violation.Items(s), s.AdditionalItems, s.Contains, s.UnevaluatedItems)
}

func forOtherMembers(s *jsonschema.Schema) []*jsonschema.Schema {
	return schemasAmong(s.AdditionalProperties, s.UnevaluatedProperties)
}

// schemasAmong picks the keywords that are present and hold one schema.
func schemasAmong(keywords ...any) (schemas []*jsonschema.Schema) {
	for _, keyword := range keywords {
		if schema, _ := keyword.(*jsonschema.Schema); schema != nil {
			schemas = append(schemas, schema)
		}
	}
	return schemas
}
