package review

import (
	"cmp"
	"maps"
	"net/url"
	"slices"
	"strings"

	"mcpgate/internal/jsontree"
)

const dialect2020 = "https://json-schema.org/draft/2020-12/schema"

// A document is a whole schema, within which references are resolved.
type document struct {
	root    any
	dialect string
	// intricate is a keyword through which an edit may act at a distance.
	intricate string
	texts     map[string]bool
}

func readDocument(root any) *document {
	dialect, _ := keywordsOf(root)["$schema"].(string)
	d := &document{root: root, dialect: cmp.Or(strings.TrimSuffix(dialect, "#"), dialect2020), texts: map[string]bool{}}
	for key, value := range keywordsOf(root) {
		if key != "$id" && key != "$schema" {
			d.scan(key, value)
		}
	}
	return d
}

// byName are the keywords whose members have names of the author's choosing.
var byName = []string{"properties", "patternProperties", "dependentSchemas", "$defs", "definitions"}

// scan looks at every member. One that only has a keyword's name, such as $id
// in an example, costs a needless review and no more.
func (d *document) scan(key string, value any) {
	_, isList := value.([]any)
	_, isText := value.(string)
	switch key {
	case "$id", "$dynamicRef", "$recursiveRef", "unevaluatedProperties", "unevaluatedItems", "dependencies":
		d.intricate = max(d.intricate, key)
	case "items":
		if isList {
			d.intricate = max(d.intricate, "list of items")
		}
	case "$ref":
		if isText && d.resolve(value) == nil {
			d.intricate = max(d.intricate, key)
		}
	}
	switch value := value.(type) {
	case string:
		if key != "$ref" && key != "type" {
			d.texts[value] = true
		}
	case jsontree.Object:
		for name, member := range value {
			if slices.Contains(byName, key) {
				name = ""
			}
			d.scan(name, member)
		}
	case []any:
		for _, item := range value {
			d.scan(key, item)
		}
	}
}

var pointerEscapes = strings.NewReplacer("~1", "/", "~0", "~")

// resolve follows a JSON pointer within the document. Anything else leads to nil.
func (d *document) resolve(reference any) any {
	text, _ := reference.(string)
	pointer, err := url.PathUnescape(text)
	steps := strings.Split(pointer, "/")
	if err != nil || steps[0] != "#" {
		return nil
	}
	target := d.root
	for _, step := range steps[1:] {
		target, _ = jsontree.Child(target, pointerEscapes.Replace(step))
	}
	return target
}

// keywordsOf writes any subschema as an object.
func keywordsOf(schema any) jsontree.Object {
	switch schema := schema.(type) {
	case jsontree.Object:
		return schema
	case nil:
		return nil
	case bool:
		if schema {
			return nil
		}
		return jsontree.Object{"type": []any{}}
	default:
		return jsontree.Object{"a part that is not a schema": schema}
	}
}

// leaders gives the keywords that are read together one name.
var leaders = map[string]string{
	"additionalProperties": "properties", "patternProperties": "properties",
	"prefixItems": "items", "additionalItems": "items",
	"then": "if", "else": "if", "minContains": "contains", "maxContains": "contains",
}

// maxHops ends a chain of references that leads round to itself.
const maxHops = 32

// flatten puts the keywords that a $ref leads to in its place, so that moving a
// subschema into $defs is no change. It fails where they would meet a sibling.
func (d *document) flatten(schema any) (_ jsontree.Object, ok bool) {
	flat := keywordsOf(schema)
	for hops := 0; flat["$ref"] != nil; hops++ {
		target := d.resolve(flat["$ref"])
		// The drafts before 2019 ignore what stands beside a $ref.
		if target == nil || hops == maxHops || len(flat) > 1 && strings.Contains(d.dialect, "draft-0") {
			return nil, false
		}
		flat = maps.Clone(flat)
		delete(flat, "$ref")
		taken := map[string]bool{}
		for keyword := range flat {
			taken[cmp.Or(leaders[keyword], keyword)] = true
		}
		for keyword, value := range keywordsOf(target) {
			if taken[cmp.Or(leaders[keyword], keyword)] {
				return nil, false
			}
			flat[keyword] = value
		}
	}
	return flat, true
}
