package catalog

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"

	"github.com/go-json-experiment/json/jsontext"
)

// keywordTypes holds the type of each keyword of JSON Schema that has one.
var keywordTypes = map[string]jsonType{
	"$schema": aString, "$ref": aString, "$comment": aString, "title": aString, "description": aString, "pattern": aString, "format": aString,
	"type": {`"[`, "a string or an array"}, "items": {"{tf[", "a schema"}, "uniqueItems": aBoolean, "nullable": aBoolean,
	"minimum": aNumber, "maximum": aNumber, "exclusiveMinimum": aNumber, "exclusiveMaximum": aNumber, "multipleOf": aNumber,
	"minLength": aNumber, "maxLength": aNumber, "minItems": aNumber, "maxItems": aNumber, "minProperties": aNumber, "maxProperties": aNumber,
	"required": anArray, "enum": anArray, "examples": anArray, "allOf": anArray, "anyOf": anArray, "oneOf": anArray, "prefixItems": anArray,
	"properties": anObject, "patternProperties": anObject, "dependencies": anObject, "$defs": anObject, "definitions": anObject,
	"additionalProperties": aSchema, "additionalItems": aSchema, "contains": aSchema, "propertyNames": aSchema,
	"not": aSchema, "if": aSchema, "then": aSchema, "else": aSchema,
}

// maxRefChain is the most times that a $ref may lead straight to another.
const maxRefChain = 16

var (
	typeNames = regexp.MustCompile(`^\[?("(null|boolean|integer|number|string|array|object)",?)+\]?$`)
	// identifier matches wherever it stands, since Ajv looks for these under unknown keywords too.
	identifier = regexp.MustCompile(`"\$(id|anchor|dynamicAnchor)":"`)
	// ajvKeywords mean something of their own to Ajv, and it refuses most uses of them.
	ajvKeywords = []string{"id", "$id", "$async", "formatMinimum", "formatMaximum", "formatExclusiveMinimum", "formatExclusiveMaximum"}
)

// repairOutput returns an outputSchema that is safe to list. The TypeScript SDK
// compiles each one with Ajv as it reads the list, and fails the list if it cannot.
func repairOutput(raw jsontext.Value) (jsontext.Value, error) {
	if raw.Kind() != '{' {
		return nil, errors.New("it must be an object")
	}
	// That SDK would check one tool's results by the schema of another with the same $id.
	root := membersOf(raw).without("$id")
	if root.text("type") == "object" {
		var err error
		if root, err = asObjectSchema(root); err != nil {
			return nil, err
		}
	}
	output := editSchema(root.json(), func(_ place, s members) members { return withoutNulls(s) })
	if identifier.Match(output) {
		return nil, errors.New("an $id or an anchor inside it can clash with another tool's")
	}
	all := subschemasOf(output)
	if len(all) > maxSubschemas {
		return nil, errTooLarge
	}
	for _, pointer := range slices.Sorted(maps.Keys(all)) {
		if err := all.checkForClients(all[pointer]); err != nil {
			return nil, fmt.Errorf("%w, at #%s", err, pointer)
		}
	}
	return output, nil
}

func (set schemaSet) checkForClients(s members) error {
	for _, keyword := range s {
		if want, known := keywordTypes[keyword.Name]; known && !want.fits(keyword.Value) {
			return fmt.Errorf("%s must be %s", keyword.Name, want.name)
		}
		if slices.Contains(ajvKeywords, keyword.Name) {
			return fmt.Errorf("clients refuse the keyword %s", keyword.Name)
		}
		if !holdsSchemas(keyword.Name, keyword.Value) {
			return fmt.Errorf("%s must hold schemas", keyword.Name)
		}
	}
	patterns := []string{s.text("pattern")}
	for _, property := range membersOf(s.get("patternProperties")) {
		patterns = append(patterns, property.Name)
	}
	types, nullable := s.get("type"), s.get("nullable")
	switch {
	case types != nil && !typeNames.Match(types):
		return errors.New("type must name types of JSON")
	case nullable != nil && types == nil, nullable.Kind() == 'f' && bytes.Contains(types, []byte(`"null"`)):
		return errors.New("nullable must agree with a type")
	case string(s.get("enum")) == "[]":
		return errors.New("enum must not be empty")
	case !allFit(aString, itemsOf(s.get("required"))):
		return errors.New("required must hold strings")
	case slices.ContainsFunc(patterns, func(pattern string) bool { return !validInJavaScript(pattern) }):
		return errors.New("a pattern may not be valid in JavaScript")
	}
	return set.checkRef(s)
}

// holdsSchemas reports false for a keyword that should hold only schemas, and does not.
func holdsSchemas(keyword string, value jsontext.Value) bool {
	if slices.Contains(schemaListKeywords, keyword) {
		return allFit(aSchema, itemsOf(value))
	}
	if slices.Contains(schemaMapKeywords, keyword) {
		for _, member := range membersOf(value) {
			isNames := keyword == "dependencies" && anArray.fits(member.Value)
			if !aSchema.fits(member.Value) && !isNames {
				return false
			}
		}
	}
	return true
}

func (set schemaSet) checkRef(s members) error {
	for range maxRefChain {
		if s.get("$ref") == nil {
			return nil
		}
		pointer, local := target(s)
		if !local || set[pointer] == nil {
			return fmt.Errorf("$ref %q points at nothing in this schema", s.text("$ref"))
		}
		s = set[pointer]
	}
	return errors.New("$ref leads only to other $refs")
}
