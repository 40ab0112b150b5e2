package catalog

import (
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"mcpgate/internal/jsontree"
	"mcpgate/mcpcore"
)

// The keywords that hold schemas, from draft 4 on.
var (
	schemaKeywords = []string{
		"items", "additionalItems", "contains", "additionalProperties", "propertyNames", "contentSchema",
		"unevaluatedItems", "unevaluatedProperties", "if", "then", "else", "not",
	}
	schemaListKeywords = []string{"allOf", "anyOf", "oneOf", "prefixItems", "items"}
	schemaMapKeywords  = []string{"properties", "patternProperties", "dependentSchemas", "dependencies", "$defs", "definitions"}
)

// A place locates a schema inside another.
type place struct {
	pointer jsontext.Pointer
	// argument is as in a subschema.
	argument []string
}

// editSchema passes a schema to edit, and then each schema inside the result.
func editSchema(schema jsontext.Value, edit func(place, members) members) jsontext.Value {
	return place{argument: []string{}}.edit(schema, edit)
}

func (at place) edit(schema jsontext.Value, edit func(place, members) members) jsontext.Value {
	if schema.Kind() != '{' {
		return schema
	}
	keywords := edit(at, membersOf(schema))
	for i, keyword := range keywords {
		switch kind := keyword.Value.Kind(); {
		case kind == '{' && slices.Contains(schemaKeywords, keyword.Name):
			keywords[i].Value = place{pointer: at.pointer.AppendToken(keyword.Name)}.edit(keyword.Value, edit)
		case kind == '[' && slices.Contains(schemaListKeywords, keyword.Name):
			list, items := at.pointer.AppendToken(keyword.Name), itemsOf(keyword.Value)
			for j, item := range items {
				items[j] = place{pointer: list.AppendToken(strconv.Itoa(j))}.edit(item, edit)
			}
			keywords[i].Value = mcpcore.Array(items)
		case kind == '{' && slices.Contains(schemaMapKeywords, keyword.Name):
			parent, named := at.pointer.AppendToken(keyword.Name), membersOf(keyword.Value)
			for j, member := range named {
				if member.Value.Kind() != '{' {
					continue
				}
				inner := place{pointer: parent.AppendToken(member.Name)}
				if at.argument != nil && keyword.Name == "properties" {
					inner.argument = append(slices.Clip(at.argument), member.Name)
				}
				named[j].Value = inner.edit(member.Value, edit)
			}
			keywords[i].Value = named.json()
		}
	}
	return keywords.json()
}

// withoutNulls removes the keywords of JSON Schema that are null and cannot be.
func withoutNulls(schema members) members {
	return slices.DeleteFunc(schema, func(keyword jsontree.Member) bool {
		_, typed := keywordTypes[keyword.Name]
		return typed && keyword.Value.Kind() == 'n'
	})
}

// A schemaSet holds some of the schemas inside one, by their pointers.
type schemaSet map[jsontext.Pointer]members

func subschemasOf(schema jsontext.Value) schemaSet {
	all := schemaSet{}
	editSchema(schema, func(at place, s members) members {
		all[at.pointer] = append(members{}, s...)
		return s
	})
	return all
}

// target returns the pointer in a schema's $ref, if it has one to the same document.
func target(schema members) (pointer jsontext.Pointer, ok bool) {
	fragment, local := strings.CutPrefix(schema.text("$ref"), "#")
	decoded, err := url.PathUnescape(fragment)
	return jsontext.Pointer(decoded), local && err == nil
}

// partsOf returns a schema, and those inside it that describe the same value.
// Unlike a shape, it needs no schema that compiles.
func partsOf(schema jsontext.Value) schemaSet {
	root := membersOf(schema)
	combines := func(keyword string) bool { return root.get(keyword) != nil }
	if !slices.ContainsFunc([]string{"$ref", "allOf", "anyOf", "oneOf", "then", "else"}, combines) {
		return schemaSet{"": root}
	}
	all, parts := subschemasOf(schema), schemaSet{}
	for queue := []jsontext.Pointer{""}; len(queue) > 0; queue = queue[1:] {
		at := queue[0]
		if all[at] == nil || parts[at] != nil {
			continue
		}
		parts[at] = all[at]
		if pointer, ok := target(all[at]); ok {
			queue = append(queue, pointer)
		}
		queue = append(queue, at+"/then", at+"/else")
		for _, keyword := range []string{"allOf", "anyOf", "oneOf"} {
			for i, item := range itemsOf(all[at].get(keyword)) {
				if item.Kind() == '{' {
					queue = append(queue, at.AppendToken(keyword).AppendToken(strconv.Itoa(i)))
				}
			}
		}
	}
	return parts
}

// declare reports whether one of the schemas describes or requires a member.
func (set schemaSet) declare(name string) bool {
	quoted := string(jsontree.Encode(name))
	for _, s := range set {
		if membersOf(s.get("properties")).get(name) != nil || strings.Contains(string(s.get("required")), quoted) {
			return true
		}
	}
	return false
}
