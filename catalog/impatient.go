package catalog

import (
	"maps"
	"slices"
	"strconv"

	"github.com/santhosh-tekuri/jsonschema/v6"
)

// impatientItems is the items keyword, except that it stops once it has more
// failures than an error would show. The validator's own goes on to the end,
// and half a million wrong items fit in one request.
type impatientItems struct {
	schema *jsonschema.Schema
	from   int // the first index after prefixItems
}

func (k *impatientItems) Validate(ctx *jsonschema.ValidatorContext, value any) {
	items, _ := value.([]any)
	for i, failures := k.from, 0; i < len(items) && failures <= mostViolations; i++ {
		if err := ctx.Validate(k.schema, items[i], []string{strconv.Itoa(i)}); err != nil {
			ctx.AddErr(err)
			failures += countFailures(err.(*jsonschema.ValidationError)) //nolint:errorlint // Validate never wraps
		}
	}
}

func countFailures(failure *jsonschema.ValidationError) int {
	count := 0
	for _, cause := range failure.Causes {
		count += countFailures(cause)
	}
	return max(count, 1)
}

// makeImpatient puts impatientItems in the place of each items keyword.
func makeImpatient(schema *jsonschema.Schema, seen map[*jsonschema.Schema]bool) {
	if schema == nil || seen[schema] {
		return
	}
	seen[schema] = true
	other, _ := schema.AdditionalProperties.(*jsonschema.Schema)
	inner := slices.Concat(branches(schema), schema.AllOf, schema.PrefixItems,
		slices.Collect(maps.Values(schema.Properties)), slices.Collect(maps.Values(schema.PatternProperties)))
	for _, subschema := range append(inner, schema.Ref, schema.Items2020, other) {
		makeImpatient(subschema, seen)
	}
	if schema.Items2020 != nil {
		schema.Extensions = append(schema.Extensions, &impatientItems{schema.Items2020, len(schema.PrefixItems)})
		schema.Items2020 = nil
	}
}
