package catalog

import (
	"maps"

	"github.com/go-json-experiment/json/jsontext"

	"mcpgate/internal/jsontree"
)

// ToApprove returns what an approval covers: the checked arguments, in their canonical form.
// The idempotency key, which may change between tries, is left out even where the tool declares it.
func (a *Arguments) ToApprove() jsontext.Value {
	values := a.values
	if a.IdempotencyKey != "" && values[keyArgument] == a.IdempotencyKey {
		values = maps.Clone(values)
		delete(values, keyArgument)
	}
	return jsontree.Canonical(values)
}
