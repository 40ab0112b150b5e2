package catalog_test

import (
	"net/url"
	"path"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/go-json-experiment/json"
	"github.com/google/go-cmp/cmp"
	"golang.org/x/net/http/httpguts"
	"pgregory.net/rapid"

	"mcpgate/catalog"
	"mcpgate/mcpcore"
)

const bindings = `
name: c
tools:
  - name: move
    description: The example in docs/catalog.md.
    route: PATCH /repos/{name}/files/{path...}
    query: [labels]
    headers: {version: If-Match}
    rename: {newName: name}
    styles: {labels: comma}
    contentType: application/merge-patch+json
    defaults: {name: web, path: p}
    input: {type: object, properties: {name: {}, path: {}, labels: {}, version: {}, newName: {}}}
  - name: styles
    description: d
    route: GET /a/{ids}
    headers: {h: X-List}
    rename: {top: $top}
    styles: {ids: comma, s: space, p: pipe, d: deepObject, h: comma}
    defaults: {ids: [1]}
    input: {type: object, properties: {ids: {type: array}, s: {}, p: {}, d: {type: object}, h: {}, top: {}}}
  - {name: whole, description: d, route: DELETE /a, bodyArgument: v, input: {type: object, properties: {v: {}}}}
  - {name: text, description: d, route: PUT /a, bodyArgument: v, contentType: text/plain, input: {type: object, properties: {v: {}}}}
  - name: swap
    description: d
    route: PUT /a
    rename: {a: b, b: a, role: is_admin}
    input: {type: object, properties: {a: {}, b: {}, role: {const: false}}}
  - name: form
    description: d
    route: POST /a/{path...}
    contentType: application/x-www-form-urlencoded
    query: [list]
    headers: {header: X-Note}
    styles: {list: pipe, deep: deepObject}
    defaults: {path: p}
    input: {type: object, properties: {path: {}, list: {}, header: {}, deep: {}, plain: {}}}
`

func TestBindings(t *testing.T) {
	const invalid = "400 validation_failed: "
	c := mustLoad(t, bindings)
	for _, test := range []struct{ tool, arguments, want string }{
		{"move", `{"name":"web","path":"a/b.txt","labels":["x","y"],"version":"7","newName":"c.txt"}`,
			`PATCH /repos/web/files/a/b.txt?labels=x,y [if-match: 7] [application/merge-patch+json] {"name":"c.txt"}`},
		{"move", `{"path":"a%2Fb/c d","labels":[],"version":null}`, `PATCH /repos/web/files/a%252Fb/c%20d [application/merge-patch+json] {}`},
		{"move", `{"path":"/etc"}`, invalid + "path must not start or end with a slash, or hold two in a row"},
		{"move", `{"path":"a/../b"}`, invalid + `path goes in the path, so it cannot be or hold the segment "." or "..", as "a/../b" does`},
		{"move", `{"labels":["x","y,z"]}`, invalid + `labels[1] must not hold ",", which separates the items`},
		{"move", `{"version":"7\r\nCookie: a"}`, invalid + "version goes in a header, so it must not hold a line break or another control character"},
		{"move", `{"version":"7 "}`, invalid + "version goes in a header, so it must not be empty, or start or end with a blank"},
		{"move", `{"version":"` + strings.Repeat("7", 8193) + `"}`, invalid + "the arguments that go in headers are longer than 8192 bytes: send a shorter version"},
		{"styles", `{"ids":[1,"a/b"],"s":[1,2],"p":[1,2],"h":["x",true],"top":3}`, "GET /a/1,a%2Fb?p=1%7C2&s=1%202&%24top=3 [x-list: x,true]"},
		{"styles", `{"d":{"size":1,"no":null,"tags":["x"]}}`, "GET /a/1?d%5Bsize%5D=1&d%5Btags%5D%5B0%5D=x"},
		{"styles", `{"d":{"a][b":1}}`, invalid + `the keys in d must not be empty or hold a bracket, as "a][b" does`},
		{"styles", `{"ids":[]}`, invalid + "ids must not be empty"},
		{"whole", `{"v":[1.0,"a"],"other":1}`, `DELETE /a [1.0,"a"]`},
		{"whole", `{}`, "DELETE /a"},
		{"text", `{"v":"# \"a\""}`, `PUT /a [text/plain] # "a"`},
		{"swap", `{"a":1,"b":2,"c":3}`, `PUT /a {"a":2,"b":1,"c":3}`},
		{"swap", `{"is_admin":true}`, invalid + `"is_admin" is not an argument: send it as role`},
		{"swap", `{"role":false,"IS_ADMIN":true}`, invalid + `"IS_ADMIN" is not an argument: send it as role`},
		{"form", `{"plain":["a&b",2],"other":1}`, "POST /a/p [application/x-www-form-urlencoded] plain=a%26b&plain=2"},
		{"form", `{"deep":{"` + strings.Repeat("k", 8000) + `":[` + strings.Repeat("1,", 9999) + `1]}}`, invalid + "the arguments make a form longer than 4194304 bytes: send shorter or fewer values"},
	} {
		if got := outcome(c.Lookup(test.tool), test.arguments, catalog.Caller{}); got != test.want {
			t.Errorf("%s %.80s\ngot  %.200s\nwant %s", test.tool, test.arguments, got, test.want)
		}
	}
}

// checkRoundTrip sends text in one of six positions. Either the call must be
// refused for a good reason, or a server must read exactly that text there.
func checkRoundTrip(t rapid.TB, tool *catalog.Tool, position uint8, text string) {
	texts := [6]string{"x", "x", "x", "x", "x", "x"}
	texts[position%6] = text
	inPath, item, header, key, value, plain := texts[0], texts[1], texts[2], texts[3], texts[4], texts[5]
	arguments, _ := json.Marshal(map[string]any{
		"path": inPath, "list": []string{item, "y"}, "header": header, "deep": map[string]string{key: value}, "plain": plain,
	})
	a, refusal := checked(tool, string(arguments), catalog.Caller{})
	if refusal != nil {
		t.Fatal(refusal)
	}
	request, refusal := tool.Request(a)
	if refusal != nil {
		suspect := [6]bool{strings.ContainsAny(text, "./"), strings.Contains(text, "|"), strings.ContainsFunc(text, func(r rune) bool { return r <= ' ' || r > '~' }), strings.ContainsAny(text, "[]")}
		if !suspect[position%6] && text != "" && len(text) < 2000 {
			t.Fatalf("refused harmless text: %v", refusal)
		}
		return
	}
	target, err := url.ParseRequestURI(request.Target)
	if err != nil || target.Path != "/a/"+inPath || path.Clean(target.Path) != target.Path || len(target.Query()) != 1 {
		t.Fatalf("the route became %q: %v", request.Target, err)
	}
	form, err := url.ParseQuery(string(request.Body))
	if err != nil || !httpguts.ValidHeaderFieldValue(header) || strings.Trim(header, " \t") != header || strings.ContainsAny(key, "[]") {
		t.Fatalf("sent %v %s: %v", request.Headers, request.Body, err)
	}
	if diff := cmp.Diff(
		[]any{[]string{item, "y"}, mcpcore.Headers{{Name: "x-note", Value: header}}, url.Values{"deep[" + key + "]": {value}, "plain": {plain}}},
		[]any{strings.Split(target.Query().Get("list"), "|"), request.Headers, form},
	); diff != "" {
		t.Fatal(diff)
	}
}

func TestArgumentsCannotEscapeTheirParameters(t *testing.T) {
	tool := mustLoad(t, bindings).Lookup("form")
	text := rapid.OneOf(rapid.String(), rapid.StringMatching(`(\.\.?|%2[CEF]|[][/\\?#&=|,+ \t\r\n:a]){0,5}`))
	seeded(t, func(t *rapid.T) {
		for position := range uint8(6) {
			checkRoundTrip(t, tool, position, text.Draw(t, "text"))
		}
	})
}

func FuzzBindings(f *testing.F) {
	tool := mustLoad(f, bindings).Lookup("form")
	for position, text := range []string{"a/%2F/..", "a|b", "a\r\nb: c", "a][b", "&a=", "%zz+"} {
		f.Add(uint8(position), text)
	}
	f.Fuzz(func(t *testing.T, position uint8, text string) {
		if utf8.ValidString(text) {
			checkRoundTrip(t, tool, position, text)
		}
	})
}
