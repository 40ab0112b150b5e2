package violation

import (
	"strconv"

	"github.com/santhosh-tekuri/jsonschema/v6"
)

// BoundItems makes a schema's items keyword stop once it has more failures than a limit. The
// validator's own implementation collects them all, and one request can hold half a million invalid items.
func BoundItems(schema *jsonschema.Schema, limit int) {
	if schema.Items2020 != nil {
		schema.Extensions = append(schema.Extensions, &boundedItems{schema.Items2020, len(schema.PrefixItems), limit})
		schema.Items2020 = nil
	}
}

// Items returns the schema of the items keyword, or nil, whether or not [BoundItems] has replaced it.
func Items(schema *jsonschema.Schema) *jsonschema.Schema {
	for _, extension := range schema.Extensions {
		if items, ok := extension.(*boundedItems); ok {
			return items.schema
		}
	}
	return schema.Items2020
}

// boundedItems is the extension that [BoundItems] puts in the place of items.
type boundedItems struct {
	schema *jsonschema.Schema
	from   int // the first index after prefixItems
	limit  int
}

// Validate implements [jsonschema.SchemaExt].
func (k *boundedItems) Validate(ctx *jsonschema.ValidatorContext, value any) {
	items, _ := value.([]any)
	for i, failures := k.from, 0; i < len(items) && failures <= k.limit; i++ {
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
