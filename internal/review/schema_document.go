package review

import (
	"cmp"
	"maps"
	"net/url"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"mcpgate/internal/jsontree"
)

const dialect2020 = "https://json-schema.org/draft/2020-12/schema"

// A document is a whole schema, within which references are resolved.
type document struct {
	root    any
	dialect string
	// nonLocal names a keyword, if there is one, through which an edit to one
	// subschema can change what another accepts.
	nonLocal string
	texts    map[string]bool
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

// namedMembers are the keywords whose members' names are not keywords.
var namedMembers = []string{"properties", "patternProperties", "dependentSchemas", "$defs", "definitions"}

// scan looks for non-local keywords in every member. A false match, such as $id
// inside an example, only causes a needless review.
func (d *document) scan(key string, value any) {
	_, isList := value.([]any)
	_, isText := value.(string)
	switch key {
	case "$id", "$dynamicRef", "$recursiveRef", "unevaluatedProperties", "unevaluatedItems", "dependencies":
		d.nonLocal = max(d.nonLocal, key)
	case "items":
		if isList {
			d.nonLocal = max(d.nonLocal, "list of items")
		}
	case "$ref":
		if isText && d.resolve(value) == nil {
			d.nonLocal = max(d.nonLocal, key)
		}
	}
	switch value := value.(type) {
	case string:
		if key != "$ref" && key != "type" {
			d.texts[value] = true
		}
	case jsontree.Object:
		for name, member := range value {
			if slices.Contains(namedMembers, key) {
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

// resolve follows a JSON pointer within the document. It returns nil for any other reference.
func (d *document) resolve(reference any) any {
	text, _ := reference.(string)
	pointer, err := url.PathUnescape(text)
	if first, _, _ := strings.Cut(pointer, "/"); err != nil || first != "#" {
		return nil
	}
	target := d.root
	for step := range jsontext.Pointer(pointer[1:]).Tokens() {
		target, _ = jsontree.Child(target, step)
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

// keywordGroups maps each keyword to the one that it is evaluated together with.
var keywordGroups = map[string]string{
	"additionalProperties": "properties", "patternProperties": "properties",
	"prefixItems": "items", "additionalItems": "items",
	"then": "if", "else": "if", "minContains": "contains", "maxContains": "contains",
}

// maxHops stops a cycle of references.
const maxHops = 32

// flatten replaces a $ref with its target's keywords, so that moving a subschema
// into $defs is not a change. It fails if they would interact with a sibling keyword.
func (d *document) flatten(schema any) (_ jsontree.Object, ok bool) {
	flat := keywordsOf(schema)
	for hops := 0; flat["$ref"] != nil; hops++ {
		target := d.resolve(flat["$ref"])
		// The drafts before 2019 ignore the siblings of a $ref.
		if target == nil || hops == maxHops || len(flat) > 1 && strings.Contains(d.dialect, "draft-0") {
			return nil, false
		}
		flat = maps.Clone(flat)
		delete(flat, "$ref")
		taken := map[string]bool{}
		for keyword := range flat {
			taken[cmp.Or(keywordGroups[keyword], keyword)] = true
		}
		for keyword, value := range keywordsOf(target) {
			if taken[cmp.Or(keywordGroups[keyword], keyword)] {
				return nil, false
			}
			flat[keyword] = value
		}
	}
	return flat, true
}
