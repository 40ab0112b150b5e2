package review

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"mcpgate/internal/jsontree"
)

// kinds is a set of JSON types, with numbers split in two.
type kinds uint8

const (
	null kinds = 1 << iota
	boolean
	object
	array
	text
	integer
	fraction

	number   = integer | fraction
	anything = fraction<<1 - 1
)

var typeNames = map[string]kinds{"null": null, "boolean": boolean, "object": object, "array": array, "string": text, "integer": integer, "number": number}

func (k kinds) String() string {
	switch k {
	case 0:
		return "nothing"
	case anything:
		return "any type"
	}
	var names []string
	for _, name := range slices.Sorted(maps.Keys(typeNames)) {
		if k&typeNames[name] != 0 && (name != "integer" || k&fraction == 0) && (name != "number" || k&fraction != 0) {
			names = append(names, name)
		}
	}
	return strings.Join(names, " or ")
}

func kindOf(value any) kinds {
	switch value := value.(type) {
	case bool:
		return boolean
	case jsontree.Object:
		return object
	case []any:
		return array
	case string:
		return text
	case jsontree.Number:
		if strings.Contains(string(value), ".") {
			return fraction
		}
		return integer
	}
	return null
}

// A domain is the set of values that type, enum and const allow.
type domain struct {
	kinds  kinds
	values map[string]bool // by their text; nil if they are not listed
}

// domainOf reports false if one of the keywords is malformed.
func domainOf(keywords jsontree.Object) (d domain, ok bool) {
	names, isList := keywords["type"].([]any)
	if keywords["type"] == nil {
		d.kinds = anything
	} else if !isList {
		names = []any{keywords["type"]}
	}
	for _, name := range names {
		name, _ := name.(string)
		if typeNames[name] == 0 {
			return d, false
		}
		d.kinds |= typeNames[name]
	}
	listed, isList := keywords["enum"].([]any)
	only, fixed := keywords["const"]
	if !isList && (keywords["enum"] != nil || !fixed) {
		return d, keywords["enum"] == nil
	} else if !isList {
		listed = []any{only}
	}
	possible := domain{values: map[string]bool{}}
	for _, value := range listed {
		if kind := kindOf(value); kind&d.kinds != 0 && (!fixed || jsonText(value) == jsonText(only)) {
			possible.kinds, possible.values[jsonText(value)] = possible.kinds|kind, true
		}
	}
	return possible, true
}

// exceeds reports whether d holds something that other does not.
func (d domain) exceeds(other domain) bool {
	if d.kinds&^other.kinds != 0 || d.kinds != 0 && d.values == nil && other.values != nil {
		return true
	}
	return other.values != nil && len(Keys(d.values, other.values)) > len(other.values)
}

// describe says what d accepts beyond other. It lists the extra values if both
// domains enumerate theirs, and otherwise names the two domains.
func (d domain) describe(other domain, byValues, byDomains string) string {
	if d.values == nil || other.values == nil {
		return fmt.Sprintf(byDomains, d, other)
	}
	extra := slices.DeleteFunc(Keys(d.values, nil), func(value string) bool { return other.values[value] })
	return fmt.Sprintf(byValues, strings.Join(extra, ", "))
}

func (d domain) String() string {
	if len(d.values) == 0 {
		return d.kinds.String()
	}
	return strings.Join(Keys(d.values, nil), ", ")
}

// compareValues compares which types and values pass, and then the keywords of
// each type that both sides accept. Keywords for other types have no effect.
func (s *keywordPair) compareValues() {
	before, oldOK := domainOf(s.was)
	after, nowOK := domainOf(s.is)
	shared := anything
	if oldOK && nowOK {
		s.handled["type"], s.handled["enum"], s.handled["const"] = true, true, true
		if before.exceeds(after) {
			s.report(s.location, Narrowed, "%s", before.describe(after, "no longer accepts %s", "now accepts only %[2]s, and accepted %[1]s"))
		}
		if after.exceeds(before) {
			s.report(s.location, Widened, "%s", after.describe(before, "now accepts %s", "now accepts %s, not only %s"))
		}
		shared = before.kinds & after.kinds
	}
	for _, group := range []struct {
		kinds   kinds
		compare func()
	}{
		{number, func() { s.compareNumbers(shared&fraction == 0) }},
		{text, s.compareStrings},
		{array, s.compareArrays},
		{object, s.compareObjects},
	} {
		if shared&group.kinds != 0 {
			group.compare()
			continue
		}
		for keyword := range strings.FieldsSeq(keywordsFor[group.kinds]) {
			s.take(keyword)
		}
	}
}

var keywordsFor = map[kinds]string{
	number: "minimum maximum exclusiveMinimum exclusiveMaximum multipleOf",
	text:   "minLength maxLength pattern",
	array:  "minItems maxItems uniqueItems items prefixItems",
	object: "minProperties maxProperties required properties additionalProperties patternProperties propertyNames",
}
