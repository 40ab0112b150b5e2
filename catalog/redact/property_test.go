package redact

import (
	"bytes"
	"fmt"
	"maps"
	"math/rand/v2"
	"regexp"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/santhosh-tekuri/jsonschema/v6"
	"github.com/theory/jsonpath"

	"mcpgate/internal/jsontree"
	"mcpgate/mcpcore"
)

// A generator makes values in which every string has a mark of its own, such as <7>.
type generator struct {
	*rand.Rand
	marks int
}

func eachSeed(t *testing.T, check func(g *generator)) {
	for seed := range uint64(1000) {
		if check(&generator{Rand: rand.New(rand.NewPCG(seed, 0))}); t.Failed() {
			t.Fatalf("with the seed %d", seed)
		}
	}
}

func pick[T any](g *generator, choices ...T) T { return choices[g.IntN(len(choices))] }

func (g *generator) value(depth int) any {
	switch kind := g.IntN(6); {
	case depth == 0 || kind < 2 && depth < 4:
		object := jsontree.Object{}
		for range g.IntN(5) {
			object[pick(g, "a", "b", "c", "result")] = g.value(depth + 1)
		}
		return object
	case kind < 4 && depth < 4:
		items := make([]any, g.IntN(5))
		for i := range items {
			items[i] = g.value(depth + 1)
		}
		return items
	case g.IntN(4) == 0:
		return pick[any](g, nil, true, jsontree.Number("1"), jsontree.Number("2.50"))
	}
	g.marks++
	return fmt.Sprintf("<%d>", g.marks) + strings.Repeat(pick(g, "x", "é", "😀", "\"", "\x01"), pick(g, 0, 0, 20, 100))
}

func (g *generator) paths(most int) (texts []string) {
	for range g.IntN(most + 1) {
		segments := make([]string, 1+g.IntN(3))
		for i := range segments {
			segments[i] = pick(g, "", "", "..") + "[" + pick(g, "'a'", "'b'", "'a','c'", "*", "*", "0", "-1", "1:", "::2", "-1:0:-2", "?@.a", "?@.b==1", "?@.a==$.a") + "]"
		}
		texts = append(texts, "$"+strings.Join(segments, ""))
	}
	return texts
}

// disguised writes a value with escaped and repeated keys, and with some parts as JSON in a string.
func (g *generator) disguised(value any, mayQuote bool) string {
	var parts []string
	text, quote := string(jsontree.Encode(value)), mayQuote && g.IntN(4) == 0
	switch value := value.(type) {
	case jsontree.Object:
		for _, name := range slices.Sorted(maps.Keys(value)) {
			for range pick(g, 1, 1, 2) {
				key := pick(g, name, fmt.Sprintf(`\u%04x%s`, name[0], name[1:]))
				parts = append(parts, `"`+key+`": `+g.disguised(value[name], mayQuote && !quote))
			}
		}
		text = "{" + strings.Join(parts, ",") + "}"
	case []any:
		for _, item := range value {
			parts = append(parts, g.disguised(item, mayQuote && !quote))
		}
		text = "[" + strings.Join(parts, ",\n") + "]"
	default:
		return text
	}
	if quote {
		return quoted(pick(g, "", "\ufeff", " ") + text)
	}
	return text
}

var mark = regexp.MustCompile(`<\d+>`)

func marksIn(text []byte) []string {
	return slices.Compact(slices.Sorted(slices.Values(mark.FindAllString(string(text), -1))))
}

// selectedMarks asks the library, which has its own way of following a path.
func selectedMarks(value any, paths []string) []string {
	var nodes []any
	for _, path := range paths {
		nodes = append(nodes, jsonpath.MustParse(path).Select(value)...)
	}
	return marksIn(jsontree.Encode(nodes))
}

func TestExactlyWhatThePathsSelectIsHiddenOrKept(t *testing.T) {
	eachSeed(t, func(g *generator) {
		value := g.value(0)
		text := jsontree.Encode(value)
		want := marksIn(text)
		var f Filter
		var all []string
		for range 1 + g.IntN(2) {
			hide, keep := g.paths(2), g.paths(pick(g, 0, 3))
			f.Add(paths(t, hide...), paths(t, keep...))
			hidden, kept := selectedMarks(value, hide), selectedMarks(value, keep)
			want = slices.DeleteFunc(want, func(m string) bool { return slices.Contains(hidden, m) || keep != nil && !slices.Contains(kept, m) })
			all = slices.Concat(all, hide, keep)
		}
		if !strings.Contains(fmt.Sprint(all), "?") { // a test refuses a repeated key
			text = []byte(g.disguised(value, true))
		}
		got, err := f.Value(text, nil)
		if !got.IsValid(mcpcore.Lenient...) || !slices.Equal(marksIn(got), want) {
			t.Errorf("%v on %s: %s, %v; want the marks %v", all, text, got, err, want)
		}
	})
}

func TestAShortenedValueIsValidAndWithinTheLimit(t *testing.T) {
	eachSeed(t, func(g *generator) {
		text := []byte(strings.ReplaceAll(g.disguised(g.value(0), true), "x", pick(g, "x", "\xff")))
		s := Shortener{Limit: 2 + g.IntN(pick(g, 100, 3000))}
		got, err := s.Value(text)
		counted := got
		if got.Kind() == '"' {
			counted = unquote(got)
		}
		if !got.IsValid(jsontext.AllowDuplicateNames(true)) || len(counted) > s.Limit {
			t.Errorf("%s to %d bytes: %s, %v", text, s.Limit, got, err)
		}
		if len(marksIn(got)) < len(marksIn(text)) && s.Summary() == "" {
			t.Errorf("%s became %s with no notice", text, got)
		}
	})
}

// schemaOf returns a strict schema that a value satisfies. Some of its parts go in defs.
func (g *generator) schemaOf(value any, defs jsontree.Object) jsontree.Object {
	number := func(n int) jsontree.Number { return jsontree.Number(fmt.Sprint(n)) }
	s := jsontree.Object{}
	switch value := value.(type) {
	case jsontree.Object:
		properties, required := jsontree.Object{}, []any{}
		for _, name := range slices.Sorted(maps.Keys(value)) {
			properties[name], required = g.schemaOf(value[name], defs), append(required, name)
		}
		s = jsontree.Object{"type": "object", "properties": properties, "required": required, "minProperties": number(len(value))}
		s[pick(g, "additionalProperties", "unevaluatedProperties")] = false
	case []any:
		s = jsontree.Object{"type": "array", "minItems": number(len(value)), "maxItems": number(len(value))}
		var items []any
		for _, item := range value {
			items = append(items, g.schemaOf(item, defs))
		}
		if items != nil {
			s["prefixItems"], s["items"], s["contains"] = items, false, jsontree.Object{"const": value[0]}
		}
	case string:
		length := number(utf8.RuneCountInString(value))
		s = jsontree.Object{"type": "string", "minLength": length, "maxLength": length, "pattern": "^" + regexp.QuoteMeta(value) + "$"}
	}
	switch g.IntN(8) {
	case 0:
		s["enum"] = []any{value}
	case 1:
		return jsontree.Object{"oneOf": []any{s, jsontree.Object{"type": "object", "required": []any{"z"}}}}
	case 2:
		return jsontree.Object{"if": s, "else": false}
	case 3:
		name := fmt.Sprint("d", len(defs))
		defs[name] = s
		return jsontree.Object{"$ref": "#/$defs/" + name}
	}
	return s
}

func validate(schema, value jsontext.Value) error {
	compiler := jsonschema.NewCompiler()
	document, _ := jsonschema.UnmarshalJSON(bytes.NewReader(schema))
	_ = compiler.AddResource("urn:schema", document)
	compiled, err := compiler.Compile("urn:schema")
	if err != nil {
		return err
	}
	instance, err := jsontree.Decode(value)
	if err != nil {
		return err
	}
	return compiled.Validate(instance)
}

func TestAChangedResultSatisfiesTheLoosenedSchema(t *testing.T) {
	neededLoosening := 0
	eachSeed(t, func(g *generator) {
		if g.IntN(4) != 0 { // schemas are slow to compile
			return
		}
		value, defs := g.value(0), jsontree.Object{}
		root := g.schemaOf(value, defs)
		schema := jsontree.Encode(jsontree.Object{"allOf": []any{root}, "$defs": defs})
		changes := Changes{paths(t, g.paths(2)...), paths(t, g.paths(pick(g, 0, 0, 2))...), g.IntN(2) == 0}

		var f Filter
		f.Add(changes.Hide, changes.Keep)
		got, err := f.Value(jsontree.Encode(value), pick(g, nil, []string{"result"}))
		if changes.Shorten && err == nil {
			got, err = new(Shortener{Limit: 2 + g.IntN(1000)}).Value(got)
		}
		if err != nil {
			t.Fatal(err)
		}
		if err := validate(changes.Loosen(schema), got); err != nil {
			t.Errorf("%s, after %+v: %v", got, changes, err)
		}
		if neededLoosening < 20 && validate(schema, got) != nil {
			neededLoosening++
		}
	})
	if neededLoosening < 20 {
		t.Errorf("only %d results broke their first schema", neededLoosening)
	}
}
