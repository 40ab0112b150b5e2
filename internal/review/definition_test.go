package review

import (
	"fmt"
	"testing"
)

func TestCompareAlias(t *testing.T) {
	search, other := Alias{"docs", "search", "find"}, Alias{"docs", "read", "read"}
	for _, c := range []struct {
		want          string
		before, after []Alias
	}{
		{"UNCHANGED 0 1  -1 -1", []Alias{search}, []Alias{other, search}},
		{"ORIGIN_CHANGED 0 0  -1 -1", []Alias{search}, []Alias{{"Docs", "search", "find"}}},
		{"ORIGIN_CHANGED 0 0  -1 -1", []Alias{search}, []Alias{{"docss", "earch", "find"}}},
		{"ADDED -1 0  -1 -1", nil, []Alias{search}},
		{"REMOVED 0 -1  -1 -1", []Alias{search}, []Alias{{"docs", "search", "find "}}},
		{"ABSENT -1 -1  -1 -1", []Alias{other}, nil},
		{"AMBIGUOUS -1 -1 AFTER 0 2", []Alias{search}, []Alias{other, search, other}},
		{"AMBIGUOUS -1 -1 BEFORE 0 1", []Alias{search, search}, []Alias{other, other}},
		{"INVALID_INPUT -1 -1  -1 -1", []Alias{search, search}, []Alias{{"", "a", "b"}}},
	} {
		d := CompareAlias("find", NewAliases(c.before), NewAliases(c.after))
		if got := fmt.Sprintf("%s %d %d %s %d %d", d.State, d.BeforeIndex, d.AfterIndex, d.ConflictList, d.ConflictFirst, d.ConflictSecond); got != c.want {
			t.Errorf("%v to %v: got %q, want %q", c.before, c.after, got, c.want)
		}
	}
}

// page takes its cursors as JSON.
func page(cursor, tools, next string) Page {
	return Page{
		`{"jsonrpc":"2.0","id":1,"method":"tools/list","params":{"cursor":` + cursor + `}}`,
		`{"jsonrpc":"2.0","id":1,"result":{"tools":[` + tools + `],"nextCursor":` + next + `}}`,
	}
}

func TestCompareDefinition(t *testing.T) {
	const tool = `{"name":"a","max":9007199254740993,"annotations":{"x":true,"y":1}}`
	complete := func(tools string) []Page { return []Page{page("null", tools, "null")} }
	for _, c := range []struct {
		after         []Page
		state, reason string
	}{
		{complete(`{"annotations":{"y":1.0,"x":true},"max":9007199254740993,"name":"\u0061"}`), DefinitionSame, "OBSERVED_PAGE_CHAIN_COMPLETE"},
		{complete(`{"name":"a","max":9007199254740992,"annotations":{"x":true,"y":1}}`), DefinitionChanged, "OBSERVED_PAGE_CHAIN_COMPLETE"},
		{complete(`{"name":"a","max":"9007199254740993","annotations":{"x":true,"y":1}}`), DefinitionChanged, "OBSERVED_PAGE_CHAIN_COMPLETE"},
		{complete(`{"name":"a","max":9007199254740993}`), AnnotationsChanged, "OBSERVED_PAGE_CHAIN_COMPLETE"},
		{complete(""), NameRemoved, "OBSERVED_PAGE_CHAIN_COMPLETE"},
		{complete(tool + `,{"name":"b"},{"name":"b"}`), Ambiguous, "OBSERVED_PAGE_CHAIN_COMPLETE"},
		{[]Page{page("null", "", `""`), page(`""`, tool, "null")}, DefinitionSame, "OBSERVED_PAGE_CHAIN_COMPLETE"},
		{[]Page{page("null", tool, `"2"`)}, DefinitionSame, "MISSING_TERMINAL_PAGE"},
		{nil, Unassessed, "NO_SAVED_PAGES"},
		{[]Page{page(`"2"`, "", "null")}, Unassessed, "MISSING_INITIAL_PAGE"},
		{[]Page{page("null", "", `"2"`), page(`"3"`, "", "null")}, Unassessed, "CURSOR_LINK_MISMATCH"},
		{[]Page{page("null", "", "null"), page("null", "", "null")}, Unassessed, "PAGE_AFTER_TERMINAL"},
		{complete(`{"name":"a","name":"b"}`), InvalidInput, "INVALID_SAVED_PAGE"},
		{complete(`{}`), InvalidInput, "INVALID_SAVED_PAGE"},
		{[]Page{{complete("")[0].Request, `{"id":1,"error":{"code":1}}`}}, InvalidInput, "INVALID_SAVED_PAGE"},
		{[]Page{{complete("")[0].Request, `{"id":"1","result":{"tools":[]}}`}}, InvalidInput, "INVALID_SAVED_PAGE"},
	} {
		d := CompareDefinition("a", ReadPages(complete(tool)), ReadPages(c.after))
		if d.State != c.state || d.AfterReason != c.reason || (d.AfterCoverage == Complete) != (c.reason == d.BeforeReason) {
			t.Errorf("%v: got %+v, want %s and %s", c.after, d, c.state, c.reason)
		}
	}
	for want, before := range map[string][]Page{NameAdded: complete(""), Unassessed: nil} {
		if d := CompareDefinition("a", ReadPages(before), ReadPages(complete(tool))); d.State != want {
			t.Errorf("got %s, want %s", d.State, want)
		}
	}
	if d := CompareDefinition("b", ReadPages(complete(tool)), ReadPages(complete(tool))); d.State != NameAbsent {
		t.Errorf("got %s, want %s", d.State, NameAbsent)
	}
}
