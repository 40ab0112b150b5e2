package catalog_test

import (
	"flag"
	"fmt"
	"net/url"
	"path"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/go-json-experiment/json"
	"github.com/google/go-cmp/cmp"
	"pgregory.net/rapid"

	"mcpgate/catalog"
)

const everywhere = `
name: c
tools:
  - name: t
    description: Takes an argument in each part of a request.
    route: POST /a/{path}/b
    query: [query]
    input: {type: object, required: [path], properties: {path: {}, query: {}}}
`

// seeded runs a property with a fixed seed, unless -rapid.seed gives one.
func seeded(t *testing.T, property func(*rapid.T)) {
	if seed := flag.Lookup("rapid.seed").Value; seed.String() == "0" {
		if err := seed.Set("1"); err != nil {
			t.Fatal(err)
		}
	}
	rapid.Check(t, property)
}

// checkRouteIsUnchanged fails unless a server would read the request as the same
// route, with the same three values and nothing more.
func checkRouteIsUnchanged(t rapid.TB, tool *catalog.Tool, inPath, inQuery, inBody string) {
	arguments, _ := json.Marshal(map[string]string{"path": inPath, "query": inQuery, "body": inBody})
	a, refusal := checked(tool, string(arguments), catalog.Caller{})
	if refusal != nil {
		t.Fatal(refusal)
	}
	request, refusal := tool.Request(a)
	if refusal != nil {
		if inPath != "" && !strings.Contains(inPath, ".") && len(inPath+inQuery) < 2000 {
			t.Fatalf("refused harmless text: %v", refusal)
		}
		return
	}
	target, err := url.ParseRequestURI(request.Target)
	if err != nil || strings.ContainsFunc(request.Target, func(r rune) bool { return r <= ' ' || r > '~' || r == '#' }) {
		t.Fatalf("bad target %q: %v", request.Target, err)
	}
	if strings.Count(target.EscapedPath(), "/") != 3 || target.Path != "/a/"+inPath+"/b" {
		t.Fatalf("the route became %q", request.Target)
	}
	lax := strings.FieldsFunc(target.Path, func(r rune) bool { return r == '/' || r == '\\' })
	if decoded := "/" + strings.Join(lax, "/"); path.Clean(decoded) != decoded {
		t.Fatalf("a server that decodes slashes would read %q as %q", request.Target, path.Clean(decoded))
	}
	if diff := cmp.Diff(url.Values{"query": {inQuery}}, target.Query()); diff != "" {
		t.Fatal(diff)
	}
	var body map[string]string
	if err := json.Unmarshal(request.Body, &body); err != nil || !cmp.Equal(body, map[string]string{"body": inBody}) {
		t.Fatalf("the body became %s: %v", request.Body, err)
	}
}

func TestArgumentsCannotChangeTheRoute(t *testing.T) {
	tool := mustLoad(t, everywhere).Tools[0]
	text := rapid.OneOf(rapid.String(), rapid.StringMatching(`(\.\.?|%2[ef]|[/\\?#&=;+ "\r\n{}a]){0,6}`))
	seeded(t, func(t *rapid.T) {
		checkRouteIsUnchanged(t, tool, text.Draw(t, "path"), text.Draw(t, "query"), text.Draw(t, "body"))
	})
}

func TestDigitsSurvive(t *testing.T) {
	tool := mustLoad(t, everywhere).Tools[0]
	seeded(t, func(t *rapid.T) {
		n := rapid.StringMatching(`-?[1-9][0-9]{0,40}(\.[0-9]{1,30})?([eE]-?[0-9]{1,2})?`).Draw(t, "number")
		got := outcome(tool, fmt.Sprintf(`{"path":%s,"query":%[1]s,"body":[%[1]s]}`, n), catalog.Caller{})
		if want := fmt.Sprintf(`POST /a/%s/b?query=%[1]s {"body":[%[1]s]}`, n); got != want {
			t.Fatalf("got %s, want %s", got, want)
		}
	})
}

func FuzzRequest(f *testing.F) {
	tool := mustLoad(f, everywhere).Tools[0]
	f.Add("x/../y", "a&b=c", `"}`)
	f.Add("%2F?#", "\r\n", "\x00")
	f.Fuzz(func(t *testing.T, inPath, inQuery, inBody string) {
		if utf8.ValidString(inPath) && utf8.ValidString(inQuery) && utf8.ValidString(inBody) {
			checkRouteIsUnchanged(t, tool, inPath, inQuery, inBody)
		}
	})
}
