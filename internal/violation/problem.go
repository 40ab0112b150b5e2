package violation

import (
	"fmt"
	"math/big"
	"strings"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"github.com/santhosh-tekuri/jsonschema/v6/kind"
	"golang.org/x/text/language"
	"golang.org/x/text/message"

	"mcpgate/internal/printable"
	"mcpgate/mcpcore"
)

// maxListBytes limits a list of allowed values or forms in a message.
const maxListBytes = 1000

var typeNames = map[string]string{
	"null": "null", "boolean": "a boolean", "integer": "an integer", "number": "a number",
	"string": "a string", "array": "an array", "object": "an object",
}

// problem describes a failure by what the value must be.
func problem(failure jsonschema.ErrorKind) string {
	switch k := failure.(type) {
	case *kind.Type:
		return fmt.Sprintf("must be %s, not %s", list(k.Want, " or ", func(t string) string { return typeNames[t] }), typeNames[k.Got])
	case *kind.Enum:
		return fmt.Sprintf("must be one of %s, not %s", list(k.Want, ", ", show), show(k.Got))
	case *kind.Const:
		return fmt.Sprintf("must be %s, not %s", show(k.Want), show(k.Got))
	case *kind.Pattern:
		return fmt.Sprintf("must match %s, and %s does not", k.Want, show(k.Got))
	case *kind.Format:
		return fmt.Sprintf("must be a valid %s: %s", k.Want, printable.Cut(k.Err.Error(), 200))
	case *kind.Minimum:
		return bound("at least", k.Want, k.Got)
	case *kind.Maximum:
		return bound("at most", k.Want, k.Got)
	case *kind.ExclusiveMinimum:
		return bound("more than", k.Want, k.Got)
	case *kind.ExclusiveMaximum:
		return bound("less than", k.Want, k.Got)
	case *kind.MultipleOf:
		return bound("a multiple of", k.Want, k.Got)
	case *kind.MinLength:
		return size("at least", k.Want, "character", k.Got)
	case *kind.MaxLength:
		return size("at most", k.Want, "character", k.Got)
	case *kind.MinItems:
		return size("at least", k.Want, "item", k.Got)
	case *kind.MaxItems:
		return size("at most", k.Want, "item", k.Got)
	case *kind.MinProperties:
		return size("at least", k.Want, "field", k.Got)
	case *kind.MaxProperties:
		return size("at most", k.Want, "field", k.Got)
	case *kind.UniqueItems:
		return fmt.Sprintf("must not repeat an item, and items %d and %d are equal", k.Duplicates[0], k.Duplicates[1])
	case *kind.PropertyNames:
		return "must not have a field named " + show(k.Property)
	case *kind.FalseSchema:
		return "is not allowed"
	case *kind.Not:
		return "has a form that its schema rules out"
	default:
		return "is not valid: " + printable.Cut(k.LocalizedString(message.NewPrinter(language.English)), 200)
	}
}

func bound(relation string, want, got *big.Rat) string {
	return fmt.Sprintf("must be %s %s, not %s", relation, decimal(want), decimal(got))
}

func decimal(number *big.Rat) string {
	digits, _ := number.FloatPrec()
	return printable.Cut(number.FloatString(digits), 60)
}

func size(relation string, want int, unit string, got int) string {
	if want != 1 {
		unit += "s"
	}
	return fmt.Sprintf("must have %s %d %s, not %d", relation, want, unit, got)
}

func list[T any](values []T, separator string, name func(T) string) string {
	names := make([]string, len(values))
	for i, value := range values {
		names[i] = name(value)
	}
	return printable.Cut(strings.Join(names, separator), maxListBytes)
}

func show(value any) string {
	switch value := value.(type) {
	case nil:
		return "null"
	case string:
		return mcpcore.Quote(value)
	case map[string]any:
		return "an object"
	case []any:
		return "an array"
	default:
		return printable.Cut(fmt.Sprint(value), 60)
	}
}
