package yamlfile

import (
	"cmp"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/santhosh-tekuri/jsonschema/v6"

	"mcpgate/internal/jsontree"
	"mcpgate/internal/violation"
)

// A Format is the JSON Schema of one kind of file.
type Format struct {
	schema func() *jsonschema.Schema
}

// NewFormat wraps an embedded schema. It panics on first use if the schema is invalid.
func NewFormat(schema []byte) Format { return Format{violation.LazySchema(schema)} }

// Validate reports every violation of the format's schema, each at its own line.
func (f *File) Validate(format Format) {
	if f.Root == nil {
		return
	}
	schema := format.schema()
	value, _ := jsontree.Decode(f.Root.JSON()) // a node is valid JSON
	for _, v := range violation.List(schema.Validate(value), math.MaxInt) {
		at, exists := f.Root.nearest(v.Path)
		if v.Unknown {
			v.Problem += ": use one of " + strings.Join(fieldsAt(schema, v.Path[:len(v.Path)-1]), ", ")
		} else if v.OrObject {
			v.Problem += ", whose fields can be " + strings.Join(fieldsAt(schema, v.Path), ", ")
		}
		f.mistakef(at.Line, "%s %s", cmp.Or(violation.Field(v.Path), "the file"), v.Problem)
		at.invalid = at.invalid || exists && at.children == nil
	}
}

// fieldsAt lists the fields that a format allows in the object at a path.
func fieldsAt(schema *jsonschema.Schema, path []string) []string {
	if schema == nil {
		return nil
	}
	var fields []string
	for _, branch := range append([]*jsonschema.Schema{schema.Ref}, schema.AnyOf...) {
		fields = append(fields, fieldsAt(branch, path)...)
	}
	if len(path) == 0 {
		return append(fields, slices.Sorted(maps.Keys(schema.Properties))...)
	}
	other, _ := schema.AdditionalProperties.(*jsonschema.Schema)
	if _, err := strconv.Atoi(path[0]); err == nil {
		other = cmp.Or(schema.Items2020, other)
	}
	return append(fields, fieldsAt(cmp.Or(schema.Properties[path[0]], other), path[1:])...)
}
