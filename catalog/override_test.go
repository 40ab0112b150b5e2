package catalog_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/go-json-experiment/json/jsontext"

	"mcpgate/catalog"
	"mcpgate/mcpcore"
)

func compiled[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func serverOf(definitions ...string) *catalog.Catalog {
	var raw []jsontext.Value
	for _, d := range definitions {
		raw = append(raw, jsontext.Value(d))
	}
	c, _ := catalog.FromServer("w_", raw, 0)
	return c
}

func entries(each ...*catalog.Override) *catalog.Overrides { return &catalog.Overrides{Entries: each} }

var untrusted = catalog.Origin{Name: "w", Prefix: "w_"}

func TestAServersWordFreesAndGrantsOnlyIfItIsBelieved(t *testing.T) {
	listed := serverOf(
		`{"name":"read","annotations":{"readOnlyHint":true},"_meta":{"_fastmcp":{"tags":["Safe"]}}}`,
		`{"name":"write","_meta":{"fastmcp":{"tags":["admin"]}}}`)
	pinned := listed.Edit(func(t *catalog.Tool) *catalog.Tool {
		marked := *t
		marked.Pinned = true
		return &marked
	})
	never := compiled(catalog.NewCondition("false"))
	reads, writes := catalog.Matcher{Write: new(false)}, catalog.Matcher{Write: new(true)}
	safe, admin := catalog.Matcher{Tags: []string{"safe"}}, catalog.Matcher{Tags: []string{"admin"}}
	type list = []*catalog.Override

	for i, c := range []struct {
		deny                bool
		entries             list
		doubted, isBelieved string // the tools that anyone may call at once
	}{
		{false, list{{Match: writes, Require: never}}, "", "read"},
		{false, list{{Match: writes, Approver: never}}, "", "read"},
		{false, list{{Match: admin, Require: never}}, "", "read"},
		{false, list{{Match: reads, Require: never}}, "write", "write"},
		{true, list{{Match: reads, Allow: true}}, "", "read"},
		{true, list{{Match: safe, Allow: true}}, "", "read"},
		{true, list{{Match: writes, Allow: true}}, "read write", "write"},
		{true, list{{Match: reads, Allow: true}, {Match: catalog.Matcher{Tools: []string{"w.re*"}}, Write: new(false)}}, "read", "read"},
		// Setting write by the server's own word vouches for nothing.
		{false, list{{Match: safe, Write: new(false)}, {Match: writes, Require: never}}, "", "read"},
		{false, list{{Match: reads, Write: new(false)}, {Match: writes, Require: never}}, "", "read"},
		{false, list{{Match: writes, Write: new(false)}, {Match: writes, Require: never}}, "", "read write"},
	} {
		free := func(from catalog.Origin, tools *catalog.Catalog) string {
			served, _ := (&catalog.Overrides{Deny: c.deny, Entries: c.entries}).Apply(from, tools)
			var names []string
			for _, tool := range served.Tools {
				if tool.Admit(catalog.Caller{}) == nil && tool.Approvers == nil {
					names = append(names, tool.UpstreamName)
				}
			}
			return strings.Join(names, " ")
		}
		got := [3]string{free(untrusted, listed), free(untrusted, pinned), free(catalog.Origin{Trusted: true}, listed)}
		if want := [3]string{c.doubted, c.isBelieved, c.isBelieved}; got != want {
			t.Errorf("case %d: untrusted, pinned and trusted give %q, want %q", i, got, want)
		}
	}
}

// sentFor returns the arguments that would be sent, or the name of the refusal.
func sentFor(tool *catalog.Tool, team, arguments string) string {
	caller := catalog.Caller{Actor: map[string]string{"team": team}, Sparse: true}
	a, err := tool.Read(jsontext.Value(arguments))
	for _, step := range []func(*catalog.Arguments, catalog.Caller) *mcpcore.Error{tool.Fix, tool.Check} {
		if err == nil {
			err = step(a, caller)
		}
	}
	if err != nil {
		return err.Name
	}
	return string(a.JSON())
}

func fixing(name, value string) *catalog.Overrides {
	return entries(&catalog.Override{Arguments: []*catalog.FixedArgument{compiled(catalog.NewFixedArgument(name, value))}})
}

func TestACallerCannotChooseAFixedArgument(t *testing.T) {
	const input = `{"type":"object","properties":{"teamId":{"type":"integer"}},"required":["teamId"]}`
	rest := compiled(catalog.New(catalog.Spec{Tools: []catalog.ToolSpec{{
		Name: "t", Input: []byte(input), Synonyms: []catalog.Synonym{{Spelling: "squad", Argument: "teamId"}},
		Defaults: map[string]jsontext.Value{"teamId": []byte("1")},
		Route:    &catalog.RouteSpec{Pattern: "POST /t", Query: []string{"teamId"}, Rename: map[string]string{"teamId": "group"}},
	}}}))
	server := serverOf(`{"name":"t","inputSchema":{"type":"object","allOf":[{"$ref":"#/$defs/a"}],"$defs":{"a":` + input + `}}}`)
	for kind, tools := range map[string]*catalog.Catalog{"REST": rest, "MCP": server} {
		served, _ := fixing("teamId", "actor.team").Apply(untrusted, tools)
		tool := served.Tools[0]
		if listed := string(tool.Definition(true, true)); strings.Contains(listed, "teamId") || !strings.Contains(listed, "idempotencyKey") {
			t.Errorf("%s lists %s", kind, listed)
		}
		cases := [][3]string{
			{"7", `{}`, `{"teamId":7}`}, {"7", `{"teamId":7}`, `{"teamId":7}`}, {"7", `{"teamId":null}`, `{"teamId":7}`},
			{"7", `{"teamId":8}`, "validation_failed"}, {"7", `{"TEAMID":8}`, "validation_failed"}, {"7", `{"team_id":8}`, "validation_failed"},
			{"", `{}`, "forbidden"}, {"seven", `{}`, "forbidden"}, {"007", `{}`, "forbidden"},
		}
		if kind == "REST" {
			cases = append(cases, [3]string{"7", `{"squad":8}`, "validation_failed"}, [3]string{"7", `{"group":8}`, "validation_failed"})
		}
		for _, c := range cases {
			if got := sentFor(tool, c[0], c[1]); got != c[2] {
				t.Errorf("%s, team %q sends %s: got %s, want %s", kind, c[0], c[1], got, c[2])
			}
		}
		if got := sentFor(tools.Tools[0], "7", `{"teamId":8}`); got != `{"teamId":8}` {
			t.Errorf("%s: the source's own tool was changed: %s", kind, got)
		}
	}
}

func TestAFixedValueGetsTheSchemasType(t *testing.T) {
	for _, c := range [][4]string{
		{`{"type":"string"}`, "actor.team", "7", `{"a":"7"}`},
		{`{"type":"string"}`, "7", "", `{"a":"7"}`},
		{`{}`, "actor.team", "7", `{"a":"7"}`},
		{`{"type":"number"}`, "actor.team", "1.50", `{"a":1.50}`},
		{`{"type":"boolean"}`, "actor.team", "true", `{"a":true}`},
		{`{"anyOf":[{"type":"integer"},{"type":"null"}]}`, "actor.team", "9007199254740993", `{"a":9007199254740993}`},
		{`{"type":"array","items":{"type":"integer"}}`, "actor.team", "7", `{"a":[7]}`},
		{`{"type":"array","items":{"type":"integer"}}`, "actor.team.split(',')", "7,8", `{"a":[7,8]}`},
		{`{"type":"string"}`, "'team-' + actor.team", "", "forbidden"},
		{`{"type":"string"}`, "actor.?team.orValue('none')", "", `{"a":"none"}`},
		{`{"type":"string","enum":["x"]}`, "actor.team", "y", "validation_failed"},
	} {
		served, _ := fixing("a", c[1]).Apply(untrusted, serverOf(`{"name":"t","inputSchema":{"properties":{"a":`+c[0]+`}}}`))
		if got := sentFor(served.Tools[0], c[2], "{}"); got != c[3] {
			t.Errorf("%s as %s for %q: got %s, want %s", c[1], c[0], c[2], got, c[3])
		}
	}
}

func TestRulesGuardTheCaseOfArgumentsEvenWithoutASchema(t *testing.T) {
	o := entries(&catalog.Override{Rules: []*catalog.CompiledRule{compiled(catalog.CompileRule(catalog.Rule{Require: "args.?amount.orValue(0) < 100"}))}})
	served, _ := o.Apply(untrusted, serverOf(`{"name":"open"}`, `{"name":"broken","inputSchema":{"$ref":"https://example.com/a"}}`))
	for _, tool := range []*catalog.Tool{served.Tools[0], served.Tools[1], o.ApplyUnlisted(untrusted, catalog.Unlisted("w_", "new", 0))} {
		got := fmt.Sprintln(sentFor(tool, "", `{"amount":1}`), sentFor(tool, "", `{"amount":100}`), sentFor(tool, "", `{"Amount":100}`))
		if got != `{"amount":1} validation_failed validation_failed`+"\n" {
			t.Errorf("%s: %s", tool.Name, got)
		}
	}
	if got := sentFor(serverOf(`{"name":"other"}`).Tools[0], "", `{"Amount":100}`); got != `{"Amount":100}` {
		t.Errorf("the guard reached a tool with no rule: %s", got)
	}
}

func TestSettingWriteListsWhatACatalogWould(t *testing.T) {
	for _, route := range []string{"GET /a", "POST /a", "DELETE /a"} {
		for _, write := range []bool{true, false} {
			build := func(write *bool) *catalog.Catalog {
				return compiled(catalog.New(catalog.Spec{Tools: []catalog.ToolSpec{{Name: "a.b", Description: "See a.b.", Write: write, Route: &catalog.RouteSpec{Pattern: route}}}}))
			}
			served, _ := entries(&catalog.Override{Write: &write}).Apply(catalog.Origin{Trusted: true}, build(nil))
			got, want := served.Tools[0], build(&write).Tools[0]
			for _, portable := range []bool{true, false} {
				if a, b := string(got.Definition(portable, true)), string(want.Definition(portable, true)); a != b || got.Idempotency != want.Idempotency {
					t.Errorf("%s with write: %t:\n got %s\nwant %s", route, write, a, b)
				}
			}
		}
	}
	served, _ := entries(&catalog.Override{Write: new(true), Idempotency: catalog.IdempotencyRequired}).Apply(untrusted, serverOf(`{"name":"a","annotations":{"readOnlyHint":true}}`))
	if listed := string(served.Tools[0].Definition(false, true)); !strings.Contains(listed, `"readOnlyHint":false`) || !strings.Contains(listed, `"Required.`) {
		t.Errorf("a server's read that is made a write lists %s", listed)
	}
}

func TestAnEntryThatDoesNotSuitAToolWithholdsIt(t *testing.T) {
	tools := serverOf(`{"name":"a","inputSchema":{"properties":{"team":{}}}}`, `{"name":"b","inputSchema":{"properties":{"tean":{}}}}`)
	onlyB := catalog.Matcher{Tools: []string{"w_b"}}
	for want, o := range map[string]*catalog.Overrides{
		"did you mean tean?": fixing("team", "actor.team"),
		"reads args.team":    entries(&catalog.Override{Rules: []*catalog.CompiledRule{compiled(catalog.CompileRule(catalog.Rule{Require: "args.team == 1"}))}}),
		"already calls w_a":  entries(&catalog.Override{Match: onlyB, Name: "w.a"}),
	} {
		served, failures := o.Apply(untrusted, tools)
		if served.Lookup("w_b") != nil || served.Lookup("w_a").UpstreamName != "a" || len(failures) != 1 || !strings.Contains(failures[0].Flaw().Problem, want) {
			t.Errorf("want a failure with %q, got %+v", want, failures)
		}
	}
}

func TestEveryArgumentSentUnderAFixedNameIsFixed(t *testing.T) {
	build := func(input string, route catalog.RouteSpec) *catalog.Catalog {
		return compiled(catalog.New(catalog.Spec{Tools: []catalog.ToolSpec{{Name: "t", Input: []byte(input), Route: &route}}}))
	}
	const input = `{"type":"object","required":["team"],"properties":{"team":{"type":"string"},"twin":{"type":"string"},"n":{"type":"string"}}}`
	rename := map[string]string{"twin": "team"}
	for place, route := range map[string]catalog.RouteSpec{
		"query":  {Pattern: "POST /t", Query: []string{"twin"}, Rename: rename},
		"body":   {Pattern: "POST /t/{team}", Rename: rename},
		"header": {Pattern: "GET /t", Headers: []catalog.HeaderArgument{{Argument: "twin", Header: "Team"}}},
	} {
		tools := build(input, route)
		for _, fixed := range []string{"team", "twin"} {
			served, _ := fixing(fixed, "actor.team").Apply(untrusted, tools)
			tool := served.Tools[0]
			got := fmt.Sprintln(sentFor(tool, "a", `{"n":"1"}`), sentFor(tool, "a", `{"twin":"b"}`), sentFor(tool, "a", `{"team":"b"}`))
			if got != `{"n":"1","team":"a","twin":"a"} validation_failed validation_failed`+"\n" || strings.Contains(string(tool.Definition(true, true)), "twin") {
				t.Errorf("%s, with %s fixed: %s", place, fixed, got)
			}
		}
		served, _ := entries(fixing("twin", "'own'").Entries[0], fixing("team", "actor.team").Entries[0]).Apply(untrusted, tools)
		if got := sentFor(served.Tools[0], "a", `{}`); got != `{"team":"a","twin":"own"}` {
			t.Errorf("%s, with a value for each: %s", place, got)
		}
	}

	served, _ := fixing("team", "actor.team").Apply(untrusted, build(`{"type":"object","properties":{"team":{"type":"string"},"body":{"type":"object"}}}`,
		catalog.RouteSpec{Pattern: "POST /t", Query: []string{"team"}, BodyArgument: new("body")}))
	for given, want := range map[string]string{"a": `{"body":{"team":"a"},"team":"a"}`, "b": "validation_failed"} {
		if got := sentFor(served.Tools[0], "a", `{"body":{"team":"`+given+`"}}`); got != want {
			t.Errorf("the team %s in a whole body: %s", given, got)
		}
	}
}

func TestPromptsAndResourcesAreReads(t *testing.T) {
	sales := compiled(catalog.NewCondition(`actor.team == "sales"`))
	member, outsider := catalog.Caller{Actor: map[string]string{"team": "sales"}}, catalog.Caller{Sparse: true}
	for _, write := range []bool{false, true} {
		o := entries(&catalog.Override{Match: catalog.Matcher{Sources: []string{"w"}, Write: &write}, Require: sales, Filter: &catalog.Filter{}})
		if items := o.ForItems(untrusted); items.MeetsOverrides(outsider) != write || (items.Filters == nil) != write || !o.MayUse(untrusted, outsider) {
			t.Errorf("an entry for write: %t gives them %+v", write, items)
		}
		o.Deny = true
		if granted := o.ForItems(untrusted) != nil; granted == write || !o.MayUse(untrusted, member) || o.MayUse(untrusted, outsider) {
			t.Errorf("an entry for write: %t, under a default denial: granted is %t", write, granted)
		}
	}
}

func TestAnUnlistedNameIsRestrictedInAnyCaseAndGrantedInOne(t *testing.T) {
	secret, variant := catalog.Matcher{Tools: []string{"w_secret_op"}}, catalog.Unlisted("w_", "Secret_Op", 0)
	o := fixing("team", "actor.team")
	o.Entries[0].Match, o.Entries[0].Require = secret, compiled(catalog.NewCondition("false"))
	if tool := o.ApplyUnlisted(untrusted, variant); tool.MeetsOverrides(catalog.Caller{}) || !tool.IsFixed("team") {
		t.Error("another case escapes the entry")
	}
	o.Deny = true
	if o.ApplyUnlisted(untrusted, variant) != nil || o.ApplyUnlisted(untrusted, catalog.Unlisted("w_", "secret_op", 0)) == nil {
		t.Error("only the exact name should be granted")
	}
}
