package redact

import (
	"bytes"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"mcpgate/mcpcore"
)

// Changes are all that may be done to a tool's results, for any caller.
type Changes struct {
	Hide, Keep []*Path
	Shorten    bool
}

var (
	// lasting are the keywords that no removal can make false. Any that this file does not name is dropped.
	lasting = []string{
		"$schema", "$comment", "title", "description", "default", "examples", "deprecated", "readOnly", "writeOnly", "type", "nullable",
		"minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf", "maxLength", "maxItems", "maxProperties",
	}
	// No string of these formats is JSON, and none of the short ones is long enough to be cut.
	shortFormats = []string{"date", "uuid", "ipv4", "ipv6", "int32", "int64", "float", "double"}
	longFormats  = []string{"date-time", "time", "duration", "email", "hostname", "uri"}
)

// Loosen returns a schema that every valid result still satisfies after the changes. It
// returns nil if it cannot be sure of one. The schema must have no $id or anchor inside it.
//
// It drops not, if and the like, so every schema that remains can only allow more by being loosened.
func (c Changes) Loosen(schema jsontext.Value) jsontext.Value {
	if len(c.Hide)+len(c.Keep) == 0 && !c.Shorten {
		return schema
	}
	l := loosener{shortens: c.Shorten, shiftsItems: len(c.Keep) > 0, loosened: map[jsontext.Pointer]bool{}}
	for _, path := range c.Hide {
		names, only := path.lastNames()
		l.hidden, l.shiftsItems = append(l.hidden, names...), l.shiftsItems || !only
	}
	loose := l.schema(schema, "")
	for _, ref := range l.refs {
		fragment, local := strings.CutPrefix(ref, "#")
		if pointer, err := url.PathUnescape(fragment); !local || err != nil || !l.loosened[jsontext.Pointer(pointer)] {
			return nil
		}
	}
	return loose
}

type loosener struct {
	hidden                []string // names of members
	shiftsItems, shortens bool

	loosened map[jsontext.Pointer]bool
	refs     []string
}

// removesAnything is false if only members of known names can go.
func (l *loosener) removesAnything() bool { return l.shiftsItems || l.shortens }

func (l *loosener) schema(schema jsontext.Value, at jsontext.Pointer) jsontext.Value {
	l.loosened[at] = true
	if schema.Kind() != '{' {
		return schema
	}
	isTuple := member(schema, "prefixItems") != nil || member(schema, "items").Kind() == '['
	var out mcpcore.Object
	for name, value := range mcpcore.Members(schema) {
		keyword := string(name)
		if keyword == "oneOf" && member(schema, "anyOf") == nil { // several may now match
			keyword = "anyOf"
		}
		if !isTuple || !l.shiftsItems || !slices.Contains([]string{"prefixItems", "items", "additionalItems"}, keyword) {
			out.Add(keyword, l.keyword(keyword, value, at.AppendToken(keyword)))
		}
	}
	return out.JSON()
}

// keyword returns nil for one that must go.
func (l *loosener) keyword(keyword string, value jsontext.Value, at jsontext.Pointer) jsontext.Value {
	stays := slices.Contains(lasting, keyword) || strings.HasPrefix(keyword, "x-")
	switch keyword {
	case "properties", "patternProperties", "$defs", "definitions":
		var named mcpcore.Object
		for name, schema := range mcpcore.Members(value) {
			named.Add(string(name), l.schema(schema, at.AppendToken(string(name))))
		}
		return named.JSON()
	case "allOf", "anyOf", "prefixItems", "items", "additionalItems", "additionalProperties", "propertyNames":
		if value.Kind() != '[' {
			return l.schema(value, at)
		}
		list := slices.Collect(mcpcore.Items(value))
		for i := range list {
			list[i] = l.schema(list[i], at.AppendToken(strconv.Itoa(i)))
		}
		return mcpcore.Array(list)
	case "required":
		names := slices.DeleteFunc(slices.Collect(mcpcore.Items(value)), func(name jsontext.Value) bool {
			return l.removesAnything() || slices.Contains(l.hidden, string(unquote(name)))
		})
		value, stays = mcpcore.Array(names), len(names) > 0
	case "$ref":
		l.refs, stays = append(l.refs, string(unquote(value))), true
	case "minItems":
		stays = !l.removesAnything()
	case "const":
		stays = !mayChange(value)
	case "enum":
		stays = !slices.ContainsFunc(slices.Collect(mcpcore.Items(value)), mayChange)
	case "format":
		format := string(unquote(value))
		stays = slices.Contains(shortFormats, format) || !l.shortens && slices.Contains(longFormats, format)
	}
	if !stays {
		return nil
	}
	return value
}

// mayChange is false for a value that is either whole or gone.
func mayChange(value jsontext.Value) bool {
	if value.Kind() != '"' {
		return isContainer(value)
	}
	text := unquote(value)
	return len(text) > wholeStringBytes || bytes.ContainsAny(text, "{[")
}
