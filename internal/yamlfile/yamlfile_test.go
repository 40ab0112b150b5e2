package yamlfile_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"golang.org/x/text/encoding/unicode"

	"mcpgate/internal/yamlfile"
)

func TestParse(t *testing.T) {
	for name, test := range map[string]struct{ yaml, json string }{
		"key order":      {"z: 1\na: 2", `{"z":1,"a":2}`},
		"digits":         {"[123456789012345678901234567890, 1.50, 1e3, -0.0]", `[123456789012345678901234567890,1.50,1e3,-0.0]`},
		"YAML numbers":   {"[+1, .5, 5.]", `[1,0.5,5]`},
		"not numbers":    {`[01234, 1_000, 0x1f, .inf, "1", '2', !!str 3, 2026-07-28]`, `["01234","1_000","0x1f",".inf","1","2","3","2026-07-28"]`},
		"words":          {"a: [true, False, no, null, ~]\nb:", `{"a":[true,false,"no",null,null],"b":null}`},
		"colons in keys": {"a:b:\nc: {'d:e': null, f}", `{"a:b":null,"c":{"d:e":null,"f":null}}`},
		"scalar keys":    {"200: a\ntrue: b", `{"200":"a","true":"b"}`},
		"blocks":         {"a: |\n  x\n  y\nb: >-\n  1\n  2\nc: |-\n  3", `{"a":"x\ny\n","b":"1 2","c":"3"}`},
		"aliases":        {"a: &x [1]\nb: *x\nc: &y 2\nd: *y", `{"a":[1],"b":[1],"c":2,"d":2}`},
		"merges":         {"a: &a {x: 1, y: 1}\nb: &b {y: 2, z: 2}\nc:\n  <<: [*a, *b]\n  x: 3", `{"a":{"x":1,"y":1},"b":{"y":2,"z":2},"c":{"x":3,"y":1,"z":2}}`},
		"document ends":  {"%YAML 1.2\n---\n# note\na: 1\n...\n", `{"a":1}`},
		"JSON":           {"{\n\t\"a\":\"\\ud83d\\ude00\\/\",\n\t\"b\":[1,{}]\n}", `{"a":"😀/","b":[1,{}]}`},
	} {
		t.Run(name, func(t *testing.T) {
			f := yamlfile.Parse("f", []byte(test.yaml))
			if got := string(f.Root.JSON()); f.Err() != nil || got != test.json {
				t.Errorf("got %s, %v; want %s", got, f.Err(), test.json)
			}
		})
	}
}

func TestJSONReadsAsYAMLDoes(t *testing.T) {
	const text = "\n{\"a\": [1.50, 1e999999,\n  true, null, {}],\n\n \"b\":\n  {\"c\": \"x\\ny\", \"d\": [\n[]]}}"
	var lines func(n *yamlfile.Node) []string
	lines = func(n *yamlfile.Node) []string {
		out := []string{fmt.Sprintf("%d %s %s", n.Line, n.Key, n.JSON())}
		for _, child := range append(n.Members(), n.Items()...) {
			out = append(out, lines(child)...)
		}
		return out
	}
	asJSON, asYAML := yamlfile.Parse("f", []byte(text)), yamlfile.Parse("f", []byte(text+"\n# not JSON"))
	if diff := cmp.Diff(lines(asYAML.Root), lines(asJSON.Root)); diff != "" {
		t.Error(diff)
	}
}

func TestFilesAsEditorsSaveThem(t *testing.T) {
	const clean = "# café\ntext: |\n  é\n  b\nlast: 1\n"
	crlf := strings.ReplaceAll(clean, "\n", "\r\n")
	little, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(crlf)
	big, _ := unicode.UTF16(unicode.BigEndian, unicode.UseBOM).NewEncoder().String(clean)
	for name, text := range map[string]string{"clean": clean, "BOM": "\ufeff" + clean, "CRLF": crlf, "UTF-16LE": little, "UTF-16BE": big} {
		f := yamlfile.Parse("f", []byte(text))
		if got := string(f.Root.JSON()); got != `{"text":"é\nb\n","last":1}` || f.Root.Get("last").Line != 5 {
			t.Errorf("%s: got %s, %v", name, got, f.Err())
		}
	}
}

func TestUnreadableFiles(t *testing.T) {
	bomb := []byte("a0: &a0 [x, x]\n")
	for i := 1; i < 60; i++ {
		bomb = fmt.Appendf(bomb, "a%d: &a%[1]d [*a%d, *a%[2]d]\n", i, i-1)
	}
	for name, test := range map[string]struct{ yaml, want string }{
		"empty":                {"# nothing\n", "f:1: the file is empty"},
		"Latin-1":              {"a: 1\nb: caf\xe9", "f:2: this is not UTF-8"},
		"indentation":          {"a:\n  b: 1\n c: 2", "f:3: this is not valid YAML"},
		"colon in text":        {"a: 1\nb: note: this", "f:2: this is not valid YAML"},
		"two documents":        {"a: 1\n---\nb: 2", "f:3: a second YAML document"},
		"duplicate key":        {"a: 1\nb: 2\na: 3", `f:3: "a" is already set on line 1`},
		"unknown anchor":       {"a: 1\nb: *x", "f:2: this *alias has no anchor"},
		"cycle":                {"a: &x [*x]", "f:1: this *alias has no anchor"},
		"negation":             {"a: !policy.banned", "quote it"},
		"merged scalar":        {"a: &x 1\nb:\n  <<: *x", "f:3: << merges only mappings"},
		"brackets":             {strings.Repeat("[", 100_000), "f:1: this nests more than 1000 deep"},
		"dashes":               {"a:\n" + strings.Repeat("- ", 2000) + "x", "f:2: this nests more than 1000 deep"},
		"JSON's duplicate key": {"{\"a\": 1,\n\"a\": 2}", `f:2: "a" is already set on line 1`},
		"alias bomb":           {string(bomb), "expands to more than 32 MiB"},
	} {
		if err := yamlfile.Parse("f", []byte(test.yaml)).Err(); err == nil || !strings.Contains(err.Error(), test.want) {
			t.Errorf("%s: got %v, want %q", name, err, test.want)
		}
	}
}

func TestMistakesComeTogetherAndOnce(t *testing.T) {
	f := yamlfile.Parse("f", []byte("- size: big\n- size: 13\n  colour: red\n- {}"))
	f.Validate(yamlfile.NewFormat([]byte(`{"items": {"required": ["size"], "additionalProperties": false, "properties": {"size": {"type": "integer"}}}}`)))
	for _, item := range f.Root.Items() {
		item.Get("size").Mistakef("not\nin stock")
	}
	want := yamlfile.Mistakes{
		{File: "f", Line: 1, Message: "[0].size must be an integer, not a string"},
		{File: "f", Line: 2, Message: `not\nin stock`},
		{File: "f", Line: 3, Message: "[1].colour is not a known field: use one of size"},
		{File: "f", Line: 4, Message: "[2].size is required"},
	}
	if diff := cmp.Diff(want, f.Mistakes()); diff != "" {
		t.Error(diff)
	}
}

func FuzzParse(f *testing.F) {
	f.Add("a: &a {x: [1, 'b']}\nb:\n  <<: *a\n  ? c\n  : !!str 1\nd: |\n  text\n")
	f.Fuzz(func(t *testing.T, text string) {
		file := yamlfile.Parse("f", []byte(text))
		if file.Err() == nil && !file.Root.JSON().IsValid() {
			t.Errorf("accepted, and became %s", file.Root.JSON())
		}
	})
}
