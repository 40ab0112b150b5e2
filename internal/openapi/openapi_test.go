package openapi_test

import (
	"flag"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/go-json-experiment/json"
	"github.com/google/go-cmp/cmp"
	"github.com/rogpeppe/go-internal/txtar"
	"pgregory.net/rapid"

	"mcpgate/catalog"
	"mcpgate/catalog/catalogfile"
	"mcpgate/internal/openapi"
)

var update = flag.Bool("update", false, "rewrite the catalogs in testdata")

func parse(t rapid.TB, text string) *openapi.Spec {
	t.Helper()
	spec, err := openapi.Parse("spec", []byte(text))
	if err != nil {
		t.Fatal(err)
	}
	return spec
}

// imported fails unless the catalog loads, and accounts for every operation.
func imported(t rapid.TB, spec *openapi.Spec, filter openapi.Filter) (*openapi.Result, []*catalog.Tool) {
	t.Helper()
	result, err := spec.Import("c", url.URL{}, filter)
	if err != nil {
		t.Fatal(err)
	}
	if result.Tools+result.Filtered+len(result.Skipped) < result.Operations {
		t.Fatalf("operations were lost: %+v", result)
	}
	if result.Tools == 0 {
		return result, nil
	}
	c, err := catalogfile.Load("catalog", result.Catalog)
	if err != nil || len(c.Tools) != result.Tools {
		t.Fatalf("%v\n%s", err, result.Catalog)
	}
	return result, c.Tools
}

func examples(t testing.TB) map[string]*txtar.Archive {
	files, _ := filepath.Glob("testdata/*.txtar")
	all := map[string]*txtar.Archive{}
	for _, file := range files {
		archive, err := txtar.ParseFile(file)
		if err != nil {
			t.Fatal(err)
		}
		all[file] = archive
	}
	return all
}

func TestExamples(t *testing.T) {
	for file, archive := range examples(t) {
		t.Run(file, func(t *testing.T) {
			result, _ := imported(t, parse(t, string(archive.Files[0].Data)), openapi.Filter{})
			if *update {
				archive.Files[1].Data = result.Catalog
				if err := os.WriteFile(file, txtar.Format(archive), 0o644); err != nil {
					t.Fatal(err)
				}
			}
			if diff := cmp.Diff(string(archive.Files[1].Data), string(result.Catalog)); diff != "" {
				t.Error(diff)
			}
		})
	}
}

func names(t *testing.T, paths string, filter openapi.Filter) string {
	t.Helper()
	_, tools := imported(t, parse(t, "openapi: 3.0.0\npaths:\n"+paths), filter)
	var all []string
	for _, tool := range tools {
		all = append(all, tool.Name)
	}
	return strings.Join(all, " ")
}

func TestNamesAreStable(t *testing.T) {
	long := strings.Repeat("long", 20)
	paths := fmt.Sprintf("  /a: {get: {operationId: %s1}, put: {operationId: %[1]s2}}\n  /b: {get: {operationId: x.y}, put: {operationId: x/y}}\n", long)
	before := names(t, paths, openapi.Filter{})
	if !regexp.MustCompile(`^(\w{64} ){2}x_y_\w{8} x_y_\w{8}$`).MatchString(before) {
		t.Errorf("got %s", before)
	}
	if got := names(t, "  /new: {get: {operationId: x y}}\n"+paths, openapi.Filter{}); !strings.HasSuffix(got, " "+before) {
		t.Errorf("a new operation changed %s to %s", before, got)
	}
	if got := names(t, paths, openapi.Filter{Operations: []string{"x/y"}}); !strings.HasSuffix(before, " "+got) {
		t.Errorf("a filter changed %s to %s", before, got)
	}
}

func TestFilters(t *testing.T) {
	const paths = "  /a: {get: {operationId: a/get, tags: [A]}, put: {operationId: a/put, tags: [A, B]}}\n  /b: {get: {operationId: b/get}}\n"
	for want, filter := range map[string]openapi.Filter{
		"a_get a_put": {Tags: []string{"a"}},
		"a_get":       {Tags: []string{"a", " b"}, Methods: []string{"get"}},
		"a_get b_get": {Operations: []string{"*/get"}},
		"a_put b_get": {Exclude: []string{"a_get"}},
	} {
		if got := names(t, paths, filter); got != want {
			t.Errorf("%+v: got %s, want %s", filter, got, want)
		}
	}
}

func TestBaseURL(t *testing.T) {
	for _, test := range []struct{ spec, typed, want string }{
		{"basePath: /api/v1/", "", "/api/v1"},
		{"basePath: /api/v1", "/", "/api/v1"},
		{"basePath: /api/v1", "/api", "/api/v1"},
		{"basePath: /api/v1", "/api/v1/", "/api/v1"},
		{"basePath: /api/v1", "/ap", "/ap"},
		{"basePath: /api/v1", "/proxy/a%2Fb", "/proxy/a%2Fb"},
		{"basePath: /", "/", ""},
		{"servers: []", "/v2", "/v2"},
		{"servers: [{url: ./v1}]", "", "/v1"},
		{"servers: [{url: v1.0}]", "", "/v1.0"},
		{"servers: [{url: api.example.com/v1}]", "", "/v1"},
		{"servers: [{url: 'localhost:8080/v1'}]", "", "/v1"},
		{"servers: [{url: 'https://{region}.example/{v}', variables: {v: {default: v3}}}]", "", "/v3"},
		{"servers: [{url: 'https://other/v1'}, {url: 'https://host/test'}]", "", "/test"},
	} {
		version := "openapi: 3.0.0"
		if strings.HasPrefix(test.spec, "basePath") {
			version = "swagger: 2.0"
		}
		typed, _ := url.Parse("http://host" + test.typed)
		if got := parse(t, version+"\npaths: {/a: {get: {}}}\n"+test.spec).BaseURL(*typed).String(); got != "http://host"+test.want {
			t.Errorf("%s and %s: got %s, want %s", test.spec, typed, got, test.want)
		}
	}
}

func TestAnOperationOfAnotherServerIsLeftOut(t *testing.T) {
	spec := parse(t, `openapi: 3.0.0
servers: [{url: https://api/v1}, {url: https://api/v2}, {url: https://files/v1}]
paths:
  /a: {get: {servers: [{url: https://api/v1}]}}
  /b: {get: {servers: [{url: https://api/v2}]}}
  /c: {get: {}, servers: [{url: https://files/v1}]}`)
	for upstream, want := range map[string]string{"http://localhost": "GET /a", "https://api/v2": "GET /b", "https://files": "GET /c"} {
		typed, _ := url.Parse(upstream)
		if result, err := spec.Import("c", *typed, openapi.Filter{}); err != nil || result.Tools != 1 || !strings.Contains(string(result.Catalog), "route: "+want) {
			t.Errorf("%s: want only %s, got %v and\n%s", upstream, want, err, result.Catalog)
		}
	}
}

func TestOperationsBesideAReference(t *testing.T) {
	const paths = "  /a: {$ref: '#/paths/x-a', put: {}, get: {operationId: own}}\n  x-a: {get: {}, post: {}}\n"
	if got := names(t, paths, openapi.Filter{}); got != "put_a own post_a" {
		t.Errorf("got %s", got)
	}
}

// Each of these schemas uses the next twice, so written out they would double each time.
func TestSharedSchemasStaySmall(t *testing.T) {
	for depth, tools := range map[int]int{60: 1, 5000: 0} {
		spec := []byte("openapi: 3.0.0\npaths: {/a: {put: {requestBody: {content: {application/json: {schema: {$ref: '#/s/0'}}}}}}}\ns:\n")
		for i := range depth {
			spec = fmt.Appendf(spec, "- properties: {a: {$ref: '#/s/%d'}, b: {$ref: '#/s/%[1]d'}}\n", i+1)
		}
		if result, _ := imported(t, parse(t, string(spec)+"- type: string"), openapi.Filter{}); result.Tools != tools || len(result.Catalog) > 20_000 {
			t.Errorf("depth %d: %d tools in %d bytes, %v", depth, result.Tools, len(result.Catalog), result.Skipped)
		}
	}
}

// textSurvives fails unless a value and a name reach the API as the specification spells them.
func textSurvives(t rapid.TB, text string) {
	quoted, _ := json.Marshal(text)
	result, tools := imported(t, parse(t, fmt.Sprintf(`{"openapi": "3.0.0", "info": {"title": %s}, "paths": {"/a": {"put": {
		"operationId": %[1]s, "description": %[1]s, "requestBody": {"content": {"application/json": {"schema": {
		"properties": {%[1]s: {"description": %[1]s, "enum": [%[1]s]}}}}}}}}}}`, quoted)), openapi.Filter{})
	if len(tools) != 1 {
		t.Fatal(result.Skipped)
	}
	name := regexp.MustCompile(`"properties":\{("[\w-]{1,64}")`).FindSubmatch(tools[0].Definition(false, true))
	if name == nil || !regexp.MustCompile(`^[A-Za-z_][\w-]{0,63}$`).MatchString(tools[0].Name) {
		t.Fatalf("a name is not portable: %s", tools[0].Definition(false, true))
	}
	arguments, _ := tools[0].Read(fmt.Appendf(nil, "{%s: %s}", name[1], quoted))
	if err := tools[0].Check(arguments, catalog.Caller{}); err != nil {
		t.Fatalf("%v\n%s", err, result.Catalog)
	}
	if request, _ := tools[0].Request(arguments); string(request.Body) != fmt.Sprintf("{%s:%[1]s}", quoted) {
		t.Fatalf("sent %s\n%s", request.Body, result.Catalog)
	}
}

func TestTextSurvives(t *testing.T) {
	if seed := flag.Lookup("rapid.seed").Value; seed.String() == "0" {
		if err := seed.Set("1"); err != nil {
			t.Fatal(err)
		}
	}
	text := rapid.OneOf(rapid.StringN(1, -1, -1), rapid.StringMatching(`(null|1e9|<<|---|\.\.\.|[][{}:,#&*!|>'"%@?\\ \t\r\n.a0~-]){1,6}`))
	rapid.Check(t, func(t *rapid.T) { textSurvives(t, text.Draw(t, "text")) })
}

func FuzzText(f *testing.F) {
	for _, seed := range []string{"a: 'b'\n  # c", "a\n\n b", "a \nb", "a<<", "1e999", "2026-07-28", "😀\x1b\u2028", "- a", "a?b, c"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if text != "" && utf8.ValidString(text) {
			textSurvives(t, text)
		}
	})
}

func FuzzImport(f *testing.F) {
	for _, archive := range examples(f) {
		f.Add(archive.Files[0].Data)
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		if spec, err := openapi.Parse("spec", data); err == nil {
			imported(t, spec, openapi.Filter{})
		}
	})
}

func TestARelativeServerIsNotEveryHost(t *testing.T) {
	const paths = "  /a: {get: {}, put: {servers: [{url: https://files}]}}\nservers: [{url: /}]"
	if got := names(t, paths, openapi.Filter{}); got != "get_a" {
		t.Errorf("got %s", got)
	}
}
