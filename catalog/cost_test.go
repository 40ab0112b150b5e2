package catalog_test

import (
	"fmt"
	"strings"
	"testing"

	"mcpgate/catalog"
	"mcpgate/internal/testkit"
	"mcpgate/mcpcore"
)

func findTool(t *testing.T, fields string) *catalog.Tool {
	t.Helper()
	return mustLoad(t, "{name: shop, tools: [{name: find, description: Finds., route: POST /find, "+fields+"}]}").Tools[0]
}

const treeInput = `input: {type: object, properties: {tree: {$ref: "#/$defs/node"}}, $defs: {node: {anyOf: [
  {type: object, properties: {child: {$ref: "#/$defs/node"}}, required: [a]},
  {type: object, properties: {child: {$ref: "#/$defs/node"}}, required: [b]},
  {type: array, items: {type: integer}}]}}}`

func TestARecursiveSchemaIsNotAppliedExponentially(t *testing.T) {
	tool := findTool(t, treeInput)
	read := func(tree string) error {
		if _, err := tool.Read([]byte(`{"tree":` + tree + `}`)); err != nil {
			return err
		}
		return nil
	}
	nested := func(depth int) string {
		return strings.Repeat(`{"b":1,"child":`, depth) + "[]" + strings.Repeat("}", depth)
	}
	for name, tree := range map[string]string{"a few levels": nested(8), "a long list": "[" + strings.Repeat("1,", 300_000) + "1]"} {
		if err := read(tree); err != nil {
			t.Errorf("%s: %v", name, err)
		}
	}
	testkit.Contains(t, fmt.Sprint(read(nested(40))), "too costly")
}

// Each of these gives the keyword by which both branches of an anyOf reach the same child, and a value one level deeper.
func TestEveryWayToRecurseIsCounted(t *testing.T) {
	const node, inArray, inObject = `{$ref: "#/$defs/node"}`, "[%s]", `{"a":%s}`
	for keyword, deeper := range map[string]string{
		"items: " + node:                       inArray,
		"prefixItems: [" + node + "]":          inArray,
		"contains: " + node:                    inArray,
		"unevaluatedItems: " + node:            inArray,
		`items: {$dynamicRef: "#node"}`:        inArray,
		"additionalProperties: " + node:        inObject,
		"patternProperties: {a: " + node + "}": inObject,
		"unevaluatedProperties: " + node:       inObject,
	} {
		tool := findTool(t, fmt.Sprintf(`input: {type: object, properties: {tree: %s},
  $defs: {node: {$dynamicAnchor: node, anyOf: [{%s, minItems: 2, minProperties: 2}, {%[2]s}]}}}`, node, keyword))
		read := func(depth int) *mcpcore.Error {
			opening, closing, _ := strings.Cut(deeper, "%s")
			_, err := tool.Read([]byte(`{"tree":` + strings.Repeat(opening, depth) + "1" + strings.Repeat(closing, depth) + `}`))
			return err
		}
		if err := read(4); err != nil {
			t.Errorf("%s, a few levels: %v", keyword, err)
		}
		if err := read(18); err == nil || !strings.Contains(err.Error(), "too costly") { // a check this deep still ends if it is not refused
			t.Errorf("%s, many levels: %v", keyword, err)
		}
	}
}

func TestReferencesThatDoNotRecurseLimitNoCall(t *testing.T) {
	tool := findTool(t, `input: {type: object, properties: {ids: {type: array, items: {$ref: "#/$defs/id"}}},
  $defs: {id: {anyOf: [`+strings.Repeat("{type: integer}, ", 100)+`{type: string}]}}}`)
	if _, err := tool.Read([]byte(`{"ids":[` + strings.Repeat("1,", 5000) + `1]}`)); err != nil {
		t.Error(err)
	}
}

func TestOnlyPlainChecksAreQuick(t *testing.T) {
	const list = "input: {type: object, properties: {ids: {type: array}, q: {type: string}}}"
	for fields, want := range map[string]bool{
		list: true,
		list + `, rules: [{require: "size(args.ids) < 9"}]`:         true,
		list + `, rules: [{require: "args.ids.all(id, id > 0)"}]`:   false,
		list + `, rules: [{require: "args.q.matches('a+')"}]`:       false,
		list + `, failsIf: "result.errors.exists(e, e.code > 0)"`:   false,
		"input: {type: object, properties: {q: {pattern: '^a+$'}}}": false,
		treeInput: false,
		"input: {type: object, properties: {q: {enum: [" + strings.Repeat("a", 11<<10) + "]}}}": false,
	} {
		if tool := findTool(t, fields); tool.IsQuick(100) != want || tool.IsQuick(2<<10) {
			t.Errorf("%s: quick is not %t, or is so for 2 KiB", fields, want)
		}
	}
}
