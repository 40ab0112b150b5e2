package catalog

import (
	"cmp"
	_ "embed"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/santhosh-tekuri/jsonschema/v6"

	"mcpgate/internal/jsontree"
	"mcpgate/internal/violation"
)

// A Path locates a field of a [Spec] by the names that a catalog file uses,
// such as tools, 0, input, required.
type Path []string

// String writes the path as tools[0].input.required.
func (p Path) String() string { return violation.Field(p) }

// A FieldError is one thing wrong with one field of a [Spec].
type FieldError struct {
	Path    Path
	Message string
	// Conflict is the earlier field, if the error is a name that is used twice.
	// Message then holds the words "at " and that path.
	Conflict Path
	// BreaksFormat marks an error that validating a file against [FormatSchema]
	// also finds.
	BreaksFormat bool
}

func (e FieldError) Error() string {
	if e.BreaksFormat {
		return e.Message // it starts with the path
	}
	return e.Path.String() + ": " + e.Message
}

// FieldErrors is the error of [New]. It prints one error on each line.
type FieldErrors []FieldError

func (e FieldErrors) Error() string {
	lines := make([]string, len(e))
	for i, err := range e {
		lines[i] = err.Error()
	}
	return strings.Join(lines, "\n")
}

// A location is a field of the Spec that is being built, at which errors can be reported.
type location struct {
	path   Path
	errors *FieldErrors
}

func (l location) field(names ...string) location {
	return location{slices.Concat(l.path, names), l.errors}
}

func (l location) index(i int) location { return l.field(strconv.Itoa(i)) }

func (l location) report(err FieldError) {
	err.Path = l.path
	*l.errors = append(*l.errors, err)
}

func (l location) errorf(format string, args ...any) {
	l.report(FieldError{Message: fmt.Sprintf(format, args...)})
}

// reportViolations reports each cause of a failed validation of the JSON at l.
// A missing member is reported at its parent. Messages call the JSON by name.
func (l location) reportViolations(failure error, raw jsontext.Value, name ...string) {
	for _, v := range violation.List(failure, math.MaxInt) {
		value, _ := jsontree.Decode(raw) // it was decoded to be validated
		at := l
		for _, step := range v.Path {
			child, exists := jsontree.Child(value, step)
			if !exists {
				break
			}
			value, at = child, at.field(step)
		}
		at.errorf("%s %s", Path(slices.Concat(name, v.Path)), v.Problem)
	}
}

//go:embed catalog.schema.json
var formatSchema string

// FormatSchema returns the JSON Schema of a catalog file.
func FormatSchema() []byte { return []byte(formatSchema) }

var compiledFormat = violation.LazySchema(FormatSchema())

// checkFormat validates a value against the part of the format's schema that
// describes l. Enums and patterns are therefore written only in that schema.
func (l location) checkFormat(value any) {
	schema := compiledFormat()
	for _, step := range l.path {
		others, _ := schema.AdditionalProperties.(*jsonschema.Schema)
		schema = cmp.Or(schema.Properties[step], schema.Items2020, others)
		schema = cmp.Or(schema.Ref, schema)
	}
	for _, v := range violation.List(schema.Validate(value), 1) {
		l.report(FieldError{Message: l.path.String() + " " + v.Problem, BreaksFormat: true})
	}
}
