package toolserver

import (
	"crypto/sha256"
	"fmt"
	"strings"
	"testing"

	"github.com/go-json-experiment/json/jsontext"

	"mcpgate/mcpcore"
)

const (
	meta  = `"_meta":{"io.modelcontextprotocol/protocolVersion":"2026-07-28","io.modelcontextprotocol/clientCapabilities":{}}`
	grant = `{"before":"*","after":"mcp://*","required_type":"mcp","required_name":"weather"}`
	alias = "gooo_compare_alias_origin"
)

func call(tool, arguments string) string {
	return `{"jsonrpc":"2.0","id":7,"method":"tools/call","params":{` + meta + `,"name":"` + tool + `","arguments":` + arguments + `}}`
}

// responseTo returns the response to a line. It also checks that a valid call on the next line succeeds.
func responseTo(t *testing.T, line string) jsontext.Value {
	t.Helper()
	var out strings.Builder
	if err := Serve(strings.NewReader("\ufeff"+line+"\r\n"+call("assess_service_grant", grant)), &out, "1.2.3"); err != nil {
		t.Fatal(err)
	}
	first, second, _ := strings.Cut(out.String(), "\n")
	if at(jsontext.Value(second), "result.structuredContent.decision.status") != `"ELIGIBLE"` {
		t.Fatalf("after %.200s:\n%.600s", line, &out)
	}
	return jsontext.Value(first)
}

func nested(levels int) string { return strings.Repeat("[", levels) + strings.Repeat("]", levels) }

func at(value jsontext.Value, path string) string {
	return string(mcpcore.Select(value, strings.Split(path, ".")))
}

func TestMalformedArgumentsGetNoDecision(t *testing.T) {
	edit := func(old, now string) string { return call("assess_service_grant", strings.Replace(grant, old, now, 1)) }
	rows := func(n int, server string) string {
		return `{"target_alias":"a","after":[],"before":[` + strings.Repeat(`,{"server":"`+server+`","original_name":"a","exposed_name":"a"}`, n)[1:] + `]}`
	}
	for line, want := range map[string]string{
		edit(`{`, `{"\u0061fter":"",`):                 "duplicate",
		edit(`"before":"*",`, ""):                      "before",
		edit(`"before"`, `"Before":"","before"`):       "Before",
		edit(`"weather"`, "null"):                      "required_name",
		edit(`"weather"`, "1e999999999"):               "required_name",
		edit("weather", "\xff"):                        "UTF-8",
		edit("weather", `\ud800`):                      "surrogate",
		edit("{", "{"+strings.Repeat(" ", 4097-80)):    "4097 bytes",
		edit(`"weather"`, nested(1900)):                "required_name",
		edit(grant, "null"):                            "must be an object",
		edit("weather", strings.Repeat("a", 2<<20)):    "the limit is 4096",
		call(alias, rows(257, "s")):                    "256",
		call(alias, rows(1, strings.Repeat("é", 513))): "1026 bytes",
		call("assess_service_grant_change", `{"before":"","after":"","required_requests":[null]}`): "required_requests[0]",
	} {
		got := responseTo(t, line)
		if at(got, "result.isError") != "true" || at(got, "result.structuredContent") != "" || !strings.Contains(at(got, "result.content"), want) {
			t.Errorf("%.300s: want %q, got %.300s", line, want, got)
		}
	}
	if got := responseTo(t, edit("{", "{"+strings.Repeat(" ", 4096-len(grant)))); at(got, "result.isError") == "true" {
		t.Errorf("4,096 bytes: %s", got)
	}
}

func TestABadLineDoesNotEndTheSession(t *testing.T) {
	for line, want := range map[string]string{
		`{"jsonrpc":"2.0","id":7,"method":`:                               "7 -32700",
		call(alias, "{}") + " and more":                                   "7 -32700",
		"[" + call(alias, "{}") + "]":                                     "null -32600",
		`{"id":"a","method":"ping"}`:                                      `"a" -32600`,
		`{"jsonrpc":"2.0","id":{},"method":"ping"}`:                       "null -32600",
		call(alias, `{},"arguments":{}`):                                  "7 -32600",
		call(alias, nested(20_000)):                                       "7 -32700",
		strings.Replace(call(alias, "{}"), "2026-07-28", "2099-01-01", 1): "7 -32022",
		call(alias, `"`+strings.Repeat("a", maxLineBytes)+`"`):            "7 -32600",
		call("nothing", "{}"):                                             "7 -32602",
		`{"jsonrpc":"2.0","id":7,"method":"subscriptions/listen","params":{` + meta + `,"notifications":{"toolsListChanged":true}}}`: "7 -32601",
	} {
		if got := responseTo(t, line); at(got, "id")+" "+at(got, "error.code") != want {
			t.Errorf("%.200s: want %s, got %.300s", line, want, got)
		}
	}
}

func TestInitializeKeepsALegacyVersion(t *testing.T) {
	for requested, want := range map[string]string{"2024-11-05": "2024-11-05", "2025-06-18": "2025-06-18", "2026-07-28": "2025-11-25", "1999": "2025-11-25"} {
		got := responseTo(t, `{"jsonrpc":"2.0","id":1,"method":"initialize","params":{"protocolVersion":"`+requested+`"}}`)
		if at(got, "result.protocolVersion") != `"`+want+`"` {
			t.Errorf("%s: want %s, got %s", requested, want, got)
		}
	}
}

func TestDigests(t *testing.T) {
	const plain, spaced = `{"target_alias":"a","before":[],"after":[]}`, `{ "after": [ ], "before":[],	"target_alias":"\u0061" }`
	got := mcpcore.Select(responseTo(t, call(alias, spaced)), []string{"result", "structuredContent"})
	for field, bytes := range map[string]string{"input_sha256": spaced, "facts_sha256": plain} {
		if want := fmt.Sprintf(`"sha256:%x"`, sha256.Sum256([]byte(bytes))); at(got, field) != want {
			t.Errorf("%s is not %s in %s", field, want, got)
		}
	}
}

// These characters are the ones that JSON encoders often escape.
func TestTheLargestReportIsUnder4MiB(t *testing.T) {
	got := responseTo(t, call("gooo_compare_saved_tool_definitions", `{"before":{"pages":[]},"after":{"pages":[]},"target_name":"`+strings.Repeat("<\u2028", (1<<20-64)/4)+`"}`))
	if report := at(got, "result.structuredContent"); len(report) < 1e6 || len(report) > 4<<20 {
		t.Errorf("the report has %d bytes: %.200s", len(report), got)
	}
}
