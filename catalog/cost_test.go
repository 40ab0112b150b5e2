package catalog_test

import (
	"fmt"
	"strings"
	"testing"

	"mcpgate/catalog"
	"mcpgate/internal/testkit"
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
	} {
		if tool := findTool(t, fields); tool.IsQuick(100) != want || tool.IsQuick(1<<20) {
			t.Errorf("%s: quick is not %t, or is so for a megabyte", fields, want)
		}
	}
}
