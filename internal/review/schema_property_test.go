package review

import (
	jsonv1 "encoding/json"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/santhosh-tekuri/jsonschema/v6"

	"mcpgate/internal/jsontree"
)

// A generator makes random schemas. Two with the same seed make the same one, except
// that random choice number mutateAt differs, which gives one small random edit.
type generator struct {
	seed            uint64
	draws, mutateAt int
	// plain schemas have one constraint on each value, so none is redundant.
	plain bool
}

func (s *generator) pick(options ...string) string {
	s.draws++
	i := rand.New(rand.NewPCG(s.seed, uint64(s.draws))).IntN(len(options))
	if s.draws == s.mutateAt {
		i = (i + 1 + int(s.seed)%(len(options)-1)) % len(options)
	}
	return options[i]
}

var constraints = []string{
	`"type":"integer"`, `"type":"number"`, `"type":["string","null"]`, `"enum":[1,"a"]`, `"enum":[1,2,null]`, `"const":1`, `"title":"t"`,
	`"minimum":1`, `"exclusiveMinimum":1`, `"maximum":1.5`, `"exclusiveMaximum":2`, `"multipleOf":2`, `"multipleOf":0.5`,
	`"minLength":1`, `"maxLength":1`, `"pattern":"a"`, `"minItems":1`, `"maxItems":1`, `"uniqueItems":true`,
	`"required":["a"]`, `"required":["b"]`, `"minProperties":1`, `"maxProperties":1`, `"additionalProperties":false`,
}

var (
	nestings    = []string{`"items":%[1]s`, `"properties":{"a":%[1]s,"b":%[2]s}`, `"additionalProperties":%[1]s`}
	combinators = []string{
		`"properties":{"a":%[1]s}`, `"prefixItems":[%[1]s]`, `"anyOf":[%[1]s,%[2]s]`, `"anyOf":[%[2]s]`, `"allOf":[%[1]s,%[2]s]`, `"allOf":[%[1]s]`,
		`"oneOf":[%[1]s,%[2]s]`, `"not":%[1]s`, `"if":%[1]s,"then":%[2]s`, `"contains":%[1]s`, `"patternProperties":{"^b":%[1]s}`, `"propertyNames":%[1]s`,
		`"items":{"$ref":"#"}%.0[1]s`, `"properties":{"a":{"$ref":"#/$defs/d"}}%.0[1]s`, `"unevaluatedProperties":%[1]s`, `"dependentSchemas":{"a":%[1]s}`,
	}
)

// keywords makes the same number of draws whatever their results.
func (s *generator) keywords(depth int) string {
	first := s.pick(constraints...)
	if depth == 0 {
		return first
	}
	shapes := slices.Concat(nestings, combinators)
	if s.plain {
		shapes = nestings
	}
	nested := fmt.Sprintf(s.pick(shapes...), "{"+s.keywords(depth-1)+"}", "{"+s.keywords(depth-1)+"}")
	if s.plain {
		return s.pick(first, nested, nested)
	}
	return first + "," + s.pick(s.pick(constraints...), nested, nested, nested+`,"additionalProperties":false`)
}

func (s *generator) schema() string {
	if s.plain {
		return "{" + s.keywords(1) + "}"
	}
	return "{" + s.keywords(2) + s.pick("", `,"$ref":"#/$defs/d"`) + `,"$defs":{"d":{` + s.keywords(1) + "}}}"
}

// sampleValues has a value on each side of every constraint, alone and one level down.
func sampleValues(t *testing.T) (values []any) {
	texts := strings.Fields(`null true 0 0.25 1 1.25 1.5 1.75 2 3 "" "a" "b" "aa" "bb" [] [1] [1,1] [1,2] {} {"a":1} {"b":1} {"a":1,"b":1} [[1]] {"a":{"a":1}}`)
	for _, shape := range []string{`%s`, `[%s]`, `[1,%s]`, `{"a":%s}`, `{"b":%s}`, `{"c":%s}`, `{"a":%s,"b":1}`} {
		for _, text := range texts {
			value, err := jsonschema.UnmarshalJSON(strings.NewReader(fmt.Sprintf(shape, text)))
			if err != nil {
				t.Fatal(err)
			}
			values = append(values, value)
		}
	}
	return values
}

// compile returns a schema as the comparison and as the validator take it.
func compile(t *testing.T, text string) (any, *jsonschema.Schema) {
	document, err := jsonschema.UnmarshalJSON(strings.NewReader(text)) // of a repeated keyword, the last one wins
	compiler := jsonschema.NewCompiler()
	if err != nil || compiler.AddResource("test:///", document) != nil {
		t.Fatalf("%s: %v", text, err)
	}
	written, _ := jsonv1.Marshal(document)
	decoded, _ := jsontree.DecodeCanonical(written)
	return decoded, compiler.MustCompile("test:///")
}

const rounds = 1500

// The validator is the one that the gateway runs. No loss or gain may go
// unreported, and on plain schemas a verdict needs a value that shows it.
func TestSchemaVerdictsAgainstTheValidator(t *testing.T) {
	values, decided := sampleValues(t), 0
	for seed := range uint64(rounds) {
		first := &generator{seed: seed, plain: seed%3 == 0}
		oldText := first.schema()
		newText := (&generator{seed: seed, plain: first.plain, mutateAt: 1 + int(seed/3)%first.draws}).schema()
		before, old := compile(t, oldText)
		after, now := compile(t, newText)

		var lost, gained any
		for _, value := range values {
			switch was, is := old.Validate(value) == nil, now.Validate(value) == nil; {
			case was && !is:
				lost = []any{value}
			case is && !was:
				gained = []any{value}
			}
		}
		said := map[Effect]bool{}
		for _, change := range CompareSchemas(before, after) {
			said[change.Effect] = true
		}
		missed := lost != nil && !said[Narrowed] && !said[Declared] || gained != nil && !said[Widened]
		// Where one keyword replaces another, either may imply the other.
		shown := said[Narrowed] && lost != nil || said[Widened] && gained != nil
		invented := (said[Narrowed] || said[Widened]) && !shown && !said[Declared] && !said[Withdrawn]
		if missed && !said[Undecided] || first.plain && (invented || said[Undecided]) {
			t.Fatalf("seed %d: said %v, lost %v, gained %v\nbefore %s\nafter  %s", seed, said, lost, gained, oldText, newText)
		}
		if (lost != nil || gained != nil) && !said[Undecided] {
			decided++
		}
	}
	t.Logf("%d of %d edits changed what passes and were decided", decided, rounds)
	if decided < rounds/5 {
		t.Error("too few edits were decided for this test to mean much")
	}
}
