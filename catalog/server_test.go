package catalog_test

import (
	"fmt"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"mcpgate/catalog"
	"mcpgate/internal/printable"
	"mcpgate/mcpcore"
)

func fromServer(definitions ...string) (*catalog.Catalog, []catalog.Flaw) {
	var list []jsontext.Value
	for _, d := range definitions {
		list = append(list, jsontext.Value(d))
	}
	return catalog.FromServer("s_", list, time.Minute)
}

// serverTool builds a write with this input schema.
func serverTool(t *testing.T, schema string) (*catalog.Tool, []catalog.Flaw) {
	t.Helper()
	c, flaws := fromServer(`{"name":"t","inputSchema":` + schema + `}`)
	if len(c.Tools) != 1 {
		t.Fatalf("%.200s was withheld: %v", schema, flaws)
	}
	return c.Tools[0], flaws
}

// refusal returns why a call is refused, or "".
func refusal(tool *catalog.Tool, arguments string) string {
	a, err := tool.Read(jsontext.Value(arguments))
	if err == nil {
		err = tool.Check(a, catalog.Caller{})
	}
	if err != nil {
		return err.Error()
	}
	return ""
}

func numbered(count int, format string) string {
	parts := make([]string, count)
	for i := range parts {
		parts[i] = strings.NewReplacer("<i>", fmt.Sprint(i), "<next>", fmt.Sprint(i+1)).Replace(format)
	}
	return strings.Join(parts, ",")
}

const readOnly = `"annotations":{"readOnlyHint":true}`

func TestServerDefinitionIsKept(t *testing.T) {
	const rest = `"icons":[{"src":"data:,","theme":"dark"}],"inputSchema":{"properties":{"z":{"maximum":9007199254740993,"default":null},` +
		`"a":{"type":"string","x-mcp-header":"A"}},"type":"object"},"outputSchema":{"type":"object","minProperties":1.0},` + readOnly + `,"_meta":{"z":1e2,"a":null}}`
	c, flaws := fromServer(`{"x-new":[1.50], "name":"a.b","title":"T","description":"D","execution":{"taskSupport":"optional"},`+rest, `{"name":"ping"}`)
	tool := c.Lookup("s_a_b")
	for portable, name := range map[bool]string{false: "s_a.b", true: "s_a_b"} {
		if got, want := string(tool.Definition(portable, false)), `{"x-new":[1.50],"name":"`+name+`","title":"T","description":"D",`+rest; got != want {
			t.Errorf("got  %s\nwant %s", got, want)
		}
	}
	if flaws != nil || tool.Write || tool.UpstreamName != "a.b" || tool.Description != "D" || tool.Timeout != time.Minute || len(tool.Mirrored) != 1 {
		t.Errorf("got %+v, with the flaws %v", tool, flaws)
	}
	if ping := c.Lookup("s_ping"); !ping.Write || !strings.Contains(string(ping.InputSchema()), `"idempotencyKey"`) {
		t.Errorf("a tool without hints is not a write with a key: %s", ping.Definition(false, true))
	}
}

func TestOnlyModernClientsGetOtherOutputs(t *testing.T) {
	c, _ := fromServer(`{"name":"t","outputSchema":{"type":"array"}}`)
	for _, modern := range []bool{false, true} {
		if got := string(c.Tools[0].Definition(false, modern)); strings.Contains(got, "outputSchema") != modern {
			t.Errorf("modern is %t, and got %s", modern, got)
		}
	}
}

// repairs holds the members of a read-only tool, a part of what is listed, and a part of its flaw.
var repairs = [][3]string{
	{`"title":null,"icons":null,"_meta":[],"outputSchema":null`, `{"name":"s_t",` + readOnly + `,"inputSchema":{"type":"object"}}`},
	{`"inputSchema":{"properties":[],"required":null,"type":["object","null"]}`, `"inputSchema":{"type":"object"}`},
	{`"inputSchema":{"properties":{"a":true,"b":false,"c":{"enum":null}}}`, `{"properties":{"a":{},"b":{"not":{}},"c":{}},"type":"object"}`},
	{`"icons":[{"src":"a","sizes":"48x48","theme":null}]`, `[{"src":"a","sizes":["48x48"]}]`},
	{`"inputSchema":{"properties":{"a":{"type":"number","x-mcp-header":"A"}}}`, `{"a":{"type":"number"}}`, "x-mcp-header"},
	{`"inputSchema":{"$defs":{"a":{"type":"string","x-mcp-header":"A"}}}`, `{"a":{"type":"string"}}`, "x-mcp-header"},
	{`"outputSchema":{"$id":"a","type":"object","properties":{"a":true},"required":null}`, `"outputSchema":{"type":"object","properties":{"a":{}}}`},
	{`"outputSchema":{"type":"object","$defs":{"a b":{"items":{"$ref":"#"}}},"not":{"$ref":"#/$defs/a%20b"}}`, `"outputSchema"`},
	{`"outputSchema":{"type":"object","not":{"pattern":"^(?!\\.)[\\w+\\-\\u00e9]{2,}\\p{L}?$"}}`, `"outputSchema"`},
}

func TestServerDefinitionIsRepaired(t *testing.T) {
	for _, test := range repairs {
		c, flaws := fromServer(`{"name":"t",` + readOnly + `,` + test[0] + `}`)
		if len(c.Tools) != 1 || (flaws == nil) != (test[2] == "") || !strings.Contains(fmt.Sprint(flaws), test[2]) {
			t.Errorf("%s has the flaws %v", test[0], flaws)
		} else if got := string(c.Tools[0].Definition(false, true)); !strings.Contains(got, test[1]) {
			t.Errorf("%s\nlacks %s", got, test[1])
		}
	}
}

func TestOutputSchemaThatFailsAListIsLeftOut(t *testing.T) {
	for _, schema := range []string{
		`{"$ref":"#/$defs/none"}`, `{"$ref":"other.json"}`, `{"$ref":"#/properties/a"}`, `{"type":"int"}`, `{"nullable":true}`, `{"enum":[]}`,
		`{"id":"a"}`, `{"$id":"a"}`, `{"required":true}`, `{"exclusiveMinimum":true}`, `{"allOf":[null]}`, `"string"`,
		`{"pattern":"(?P<a>b)"}`, `{"pattern":"a\\-b"}`, `{"pattern":"[\\w-.]"}`, `{"pattern":"a{"}`, `{"pattern":"^*"}`, `{"patternProperties":{"[z-a]":{}}}`,
	} {
		c, flaws := fromServer(`{"name":"t","outputSchema":{"type":"object","properties":{"a":` + schema + `}}}`)
		if len(flaws) != 1 || flaws[0].Withheld || strings.Contains(string(c.Tools[0].Definition(false, true)), "outputSchema") {
			t.Errorf("%s was kept, with the flaws %v", schema, flaws)
		}
	}
}

func TestBadToolIsWithheld(t *testing.T) {
	for definition, want := range map[string]string{
		`null`: "#1 its definition is not an object", `{"name":7}`: "#1 it has no name",
		`{"name":"` + strings.Repeat("a", 127) + `"}`:   "at most 128",
		`{"name":"\u001b[2J"}`:                          `\u001b[2J with its prefix`,
		`{"name":"good/one"}`:                           `already used by the tool "good.one"`,
		`{"name":"t","description":7}`:                  "t its description must be a string",
		`{"name":"t","annotations":{"readOnlyHint":1}}`: "readOnlyHint must be true or false",
		`{"name":"t","icons":[{}]}`:                     "src is required",
		`{"name":"t","inputSchema":{"type":"array"}}`:   "type must be object",
		`{"name":"t","inputSchema":{"required":[1]}}`:   "required must hold strings",
		`{"name":"t","title":"` + "\xff" + `"}`:         "t its definition is not valid JSON",
		`{"name":"t","_meta":{"a":1,"a":2}}`:            "t its definition is not valid JSON",
		`{"name":"t","_meta":{"a":1e309}}`:              "a number is too long",
		`{"name":"t","_meta":{"a":1e-999999999}}`:       "a number is too long",

		`{"name":"t","title":"` + strings.Repeat("a", 1<<20) + `"}`:                      "over 1 MiB",
		`{"name":"t","a":` + strings.Repeat("[", 64) + strings.Repeat("]", 64) + `}`:     "deeper than 64",
		`{"name":"t","` + strings.Repeat("a", 9999) + `":[` + numbered(999, "{}") + `]}`: "names of its members",
	} {
		c, flaws := fromServer(definition, `{"name":"good.one"}`)
		if len(c.Tools) != 1 || c.Tools[0].Name != "s_good.one" || len(flaws) != 1 || !flaws[0].Withheld || !strings.Contains(flaws[0].Tool+" "+flaws[0].Problem, want) {
			t.Errorf("%.80s: got %d tools and the flaws %v, want %s", definition, len(c.Tools), flaws, want)
		}
	}
	c, flaws := fromServer(`{"name":"get a/b"}`, `{"name":"get a/b"}`)
	if tool := c.Lookup("s_get_a_b"); len(c.Tools) != 1 || tool.UpstreamName != "get a/b" || len(flaws) != 1 {
		t.Errorf("got %v, with the flaws %v", c.Tools, flaws)
	}
}

func TestGatewayArgumentsOfAServerTool(t *testing.T) {
	const (
		own    = `{"properties":{"idempotencyKey":{}}}`
		closed = `{"properties":{"a":{}},"additionalProperties":false}`
		call   = `{"_meta":{},"a":1,"idempotencyKey":"k"}`
	)
	for _, test := range []struct {
		schema, arguments, key, sent string
		listed                       int // how often the gateway adds its key
	}{
		{closed, call, "k", `{"a":1}`, 1},
		{`{"$ref":"#/$defs/a","$defs":{"a":` + closed + `,"unused":` + closed + `}}`, call, "k", `{"a":1}`, 2},
		{`{"allOf":[` + closed + `,{}]}`, call, "k", `{"a":1}`, 2},
		{`{"properties":{"a":` + own + `}}`, call, "k", `{"a":1}`, 1},
		{`{"properties":{"_meta":{}}}`, call, "k", `{"_meta":{},"a":1}`, 1},
		{own, call, "k", `{"a":1,"idempotencyKey":"k"}`, 0},
		{own, `{"idempotencyKey":7}`, "7", `{"idempotencyKey":7}`, 0},
		{`{"$schema":"urn:unknown","allOf":[{"$ref":"#/$defs/a"}],"$defs":{"a":` + own + `}}`, call, "k", `{"a":1,"idempotencyKey":"k"}`, 0},
	} {
		tool, _ := serverTool(t, test.schema)
		if why := refusal(tool, test.arguments); why != "" {
			t.Fatalf("%s: %s", test.schema, why)
		}
		a, _ := tool.Read(jsontext.Value(test.arguments))
		if listed := strings.Count(string(tool.InputSchema()), "to act only once"); a.IdempotencyKey != test.key || string(a.JSON()) != test.sent || listed != test.listed {
			t.Errorf("%s: got the key %q and %s, and listed %s", test.schema, a.IdempotencyKey, a.JSON(), tool.InputSchema())
		}
	}
}

func TestServerSchemaChecksCalls(t *testing.T) {
	const ahead = `{"pattern":"^(?=x)"}`
	for _, test := range []struct{ schema, valid, invalid string }{
		{`{"type":"string","format":"email"}`, `"nobody"`, `[]`},
		{`{"items":[{"type":"string"}],"additionalItems":false}`, `["a"]`, `["a",1]`},
		{`{"properties":{"b":{"type":"string"}}}`, `{"b":null}`, `{"B":1}`},
		{`{"pattern":"^\\w+$"}`, `"Zoë"`, `"a b"`},
		{`{"pattern":"^(?!\\.)","maxLength":2}`, `"ab"`, `"abc"`},
		{`{"pattern":"` + strings.Repeat("a{1000}", 200) + `|b","maxLength":2}`, `"b"`, `"abc"`},
		{`{"type":"string","not":` + ahead + `}`, `"y"`, `[]`},
		{`{"oneOf":[{"type":"string","pattern":"^(?=x)"},{"const":"y"}]}`, `"y"`, `[]`},
		{`{"type":"string","if":` + ahead + `,"then":false}`, `"y"`, `[]`},
		{`{"patternProperties":{"^(?=x)":{"type":"string"}},"properties":{"b":{"type":"number"}},"additionalProperties":false}`, `{"b":1,"x":""}`, `{"b":""}`},
		{`{"type":"array","items":{"$ref":"#/properties/a"}}`, `[[],[[]]]`, `[[1]]`},
		{`{"enum":[` + numbered(20000, `"v<i>"`) + `]}`, `"v19999"`, `"w"`},
	} {
		tool, flaws := serverTool(t, `{"$schema":"http://json-schema.org/draft-07/schema#","properties":{"a":`+test.schema+`}}`)
		if why := refusal(tool, `{"a":`+test.valid+`}`); why != "" || flaws != nil {
			t.Errorf("%.100s refused %s: %s %v", test.schema, test.valid, why, flaws)
		}
		if refusal(tool, `{"a":`+test.invalid+`}`) == "" {
			t.Errorf("%.100s allowed %s", test.schema, test.invalid)
		}
	}
}

func TestSchemaThatCannotBeUsedIsLeftToTheServer(t *testing.T) {
	api := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { t.Error("a schema was fetched") }))
	defer api.Close()
	file := filepath.Join(t.TempDir(), "schema.json")
	if err := os.WriteFile(file, []byte(`{}`), 0o600); err != nil {
		t.Fatal(err)
	}
	for keywords, want := range map[string]string{
		`"$ref":"` + api.URL + `"`:                          "never fetched",
		`"$schema":"` + api.URL + `"`:                       "never fetched",
		`"$ref":"file://` + file + `"`:                      "never fetched",
		`"$ref":"#/$defs/none"`:                             "not found",
		`"properties":{"a":{"required":true}}`:              "inputSchema.properties.a.required must be an array",
		`"allOf":[{"$ref":"#"}]`:                            "without end",
		`"$dynamicAnchor":"a","$dynamicRef":"#a"`:           "dynamic",
		`"allOf":[` + numbered(3000, `{}`) + `]`:            "too many parts",
		`"not":{"required":[` + numbered(70000, `1`) + `]}`: "too many parts",

		`"properties":{"a":{"$ref":"#/$defs/0"}},"$defs":{"60":{},` +
			numbered(60, `"<i>":{"allOf":[{"$ref":"#/$defs/<next>"},{"$ref":"#/$defs/<next>"}]}`) + `}`: "too long",
	} {
		tool, flaws := serverTool(t, `{"required":["missing"],`+keywords+`}`)
		if len(flaws) != 1 || flaws[0].Withheld || !strings.Contains(flaws[0].Problem, want) {
			t.Errorf("%.100s: got the flaws %v, want %s", keywords, flaws, want)
		}
		if why := refusal(tool, `{"a":1,"IdempotencyKey":2}`); why != "" {
			t.Errorf("%.100s: %s", keywords, why)
		}
	}
}

func TestCallThatIsTooCostlyToCheckIsLeftToTheServer(t *testing.T) {
	const twice = `{"items":{"$ref":"#/properties/a"}}`
	for schema, costly := range map[string]string{
		`{"allOf":[` + twice + `,` + twice + `]}`:            strings.Repeat("[", 60) + strings.Repeat("]", 60),
		`{"items":{"enum":[` + numbered(9999, "<i>") + `]}}`: `[` + numbered(9999, "9998") + `]`,
		`{"pattern":"[ab]{1000}[ac]{1000}d"}`:                `"` + strings.Repeat("a", 1<<19) + `"`,
	} {
		tool, _ := serverTool(t, `{"required":["missing"],"properties":{"a":`+schema+`}}`)
		if refusal(tool, `{"a":[]}`) == "" || refusal(tool, `{"a":`+costly+`}`) != "" {
			t.Errorf("%.100s: want only the cheap call to be checked", schema)
		}
	}
}

func TestUnlisted(t *testing.T) {
	tool := catalog.Unlisted("s_", "new.tool", time.Minute)
	a, err := tool.Read(jsontext.Value(`{"any":[null],"idempotencyKey":"k"}`))
	if err != nil || tool.Check(a, catalog.Caller{}) != nil || a.IdempotencyKey != "k" || string(a.JSON()) != `{"any":[null]}` || !tool.Write || tool.Name != "s_new.tool" {
		t.Errorf("got %+v, %v", a, err)
	}
	for _, name := range []string{"", "a b", strings.Repeat("a", 127)} {
		if catalog.Unlisted("s_", name, time.Minute) != nil {
			t.Errorf("%q was accepted", name)
		}
	}
}

func FuzzFromServer(f *testing.F) {
	for _, test := range repairs {
		f.Add(`{"name":"t",`+test[0]+`}`, `{"a":[1e1,null],"c":"x"}`)
	}
	f.Add(`{"name":"a b","inputSchema":{"$ref":"#/$defs/a","$defs":{"a":{"additionalProperties":{"oneOf":[{"$ref":"#"},{"pattern":"(?=a)"}]}}}}}`, `{"a":{"b":"c"}}`)
	f.Fuzz(checkAnyDefinition)
}

func TestRandomServerSchemas(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 2000 {
		checkAnyDefinition(t, `{"name":"t","inputSchema":`+randomSchema(random, 3)+`,"outputSchema":`+randomSchema(random, 3)+`}`, `{"a":{"a":[1e1,null,"b"]},"b":null}`)
	}
}

var (
	someKeywords = strings.Fields(`type properties properties items allOf anyOf oneOf not if then $ref $defs enum const required pattern $id $anchor
		$schema dependencies additionalProperties unevaluatedProperties patternProperties propertyNames contains prefixItems multipleOf x-mcp-header`)
	someValues = strings.Fields(`null true false 0 1.5 "a" "string" "object" "(?=a)" "#" "#/$defs/a" "#/properties/a" [] ["a"] {} {"a":["b"]}`)
)

func randomSchema(random *rand.Rand, depth int) string {
	var keywords []string
	for _, i := range random.Perm(len(someKeywords))[:random.IntN(4)] {
		value := someValues[random.IntN(len(someValues))]
		if nested := []string{`%s`, `[%s]`, `{"a":%s}`}; depth > 0 && random.IntN(2) == 0 {
			value = fmt.Sprintf(nested[random.IntN(len(nested))], randomSchema(random, depth-1))
		}
		keywords = append(keywords, `"`+someKeywords[i]+`":`+value)
	}
	return "{" + strings.Join(keywords, ",") + "}"
}

// checkAnyDefinition checks that a tool costs only itself, that what is listed
// needs no more repair and suits the Go SDK, and that any call can be checked.
func checkAnyDefinition(t *testing.T, definition, arguments string) {
	c, flaws := fromServer(`{"name":"good"}`, definition)
	withheld := slices.ContainsFunc(flaws, func(flaw catalog.Flaw) bool { return flaw.Withheld })
	if c.Lookup("s_good") != c.Tools[0] || withheld != (len(c.Tools) == 1) {
		t.Fatalf("got %d tools, and the flaws %v", len(c.Tools), flaws)
	}
	for _, flaw := range flaws {
		if text := flaw.Tool + flaw.Problem; len(text) > 500 || printable.Escape(text) != text {
			t.Errorf("the flaw %q is not short and printable", text)
		}
	}
	if withheld {
		return
	}
	listed := c.Tools[1].Definition(false, true)
	again, _ := catalog.FromServer("", []jsontext.Value{listed}, time.Minute)
	if err := json.Unmarshal(listed, new(mcp.Tool)); err != nil || len(again.Tools) != 1 || string(again.Tools[0].Definition(false, true)) != string(listed) {
		t.Errorf("%s is not fit to list: %v", listed, err)
	}
	if _, err := mcpcore.Parse([]byte(`{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"arguments":` + arguments + `}}`)); err == nil {
		refusal(c.Tools[1], arguments)
	}
}

// BenchmarkFromServer builds 5,000 tools with different schemas. It reports the
// heap that one more catalog holds, for each byte of the list.
func BenchmarkFromServer(b *testing.B) {
	var list []jsontext.Value
	size := 0
	for i := range 5000 {
		properties := numbered(8, `"field<i>":{"type":"string","description":"What the field is for, in a short sentence."}`)
		list = append(list, fmt.Appendf(nil, `{"name":"tool%d","description":%q,"inputSchema":{"type":"object","title":"Tool %[1]d","properties":{%[3]s}}}`,
			i, strings.Repeat("It does a thing. ", 12), properties))
		size += len(list[i])
	}
	var c *catalog.Catalog
	for b.Loop() {
		c, _ = catalog.FromServer("s_", list, time.Minute)
	}
	heap := func() float64 {
		var stats runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&stats)
		return float64(stats.HeapAlloc)
	}
	with := heap()
	runtime.KeepAlive(c)
	b.ReportMetric((with-heap())/float64(size), "heap/byte")
	runtime.KeepAlive(list)
}
