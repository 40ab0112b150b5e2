package diff

import (
	"strings"
	"testing"

	"github.com/go-json-experiment/json"
	"golang.org/x/text/encoding/unicode"
)

const (
	toolA = `{"name":"a","description":"Café: data: 1","inputSchema":{"type":"object"}}`
	toolB = `{"name":"b","inputSchema":{"type":"object"}}`
	both  = `{"tools":[` + toolA + `,` + toolB + `]}`
)

func response(result string) string { return `{"jsonrpc":"2.0","id":1,"result":` + result + `}` }

func compareSaved(before, after string) *Report {
	return must(compareSides(must(reader.parse("old", []byte(before))), must(reader.parse("new", []byte(after))), ""))
}

func TestListsAsPeopleSaveThem(t *testing.T) {
	first, last := response(`{"tools":[`+toolA+`],"nextCursor":"2"}`), response(`{"tools":[`+toolB+`]}`)
	event := ": ping\n\nevent: message\nid: 7\ndata: " + strings.Replace(response(both), `"result"`, "\ndata:\"result\"", 1) + "\n\n"
	for name, saved := range map[string]string{
		"a response":         response(both),
		"an array":           "[" + toolB + ",\n" + toolA + "]",
		"the Inspector's":    `{"result":` + both + "}\n",
		"pages run together": first + last,
		"pages in an array":  "[" + first + "," + last + "]",
		"joined files":       "\ufeff" + first + "\r\n\ufeff" + last,
		"a transcript":       response(`{"capabilities":{"tools":{}}}`) + "\n" + `{"id":1,"method":"tools/list"}` + "\n" + response(both),
		"an event stream":    event,
		"curl -i":            strings.ReplaceAll("HTTP/1.1 100 Continue\n\nHTTP/2 200\ncontent-type: text/event-stream\n\n"+event, "\n", "\r\n"),
		"UTF-16":             must(unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(response(both) + "\r\n")),
		"hints spelt out":    strings.Replace(both, `"name":"b"`, `"name":"b","annotations":{"destructiveHint":true}`, 1),
	} {
		if r := compareSaved(both, saved); len(r.Findings) > 0 {
			t.Errorf("%s: %s", name, r)
		}
	}
	if r := compareSaved(both, first); levelsOf(r) != "review" {
		t.Errorf("a missing page is not a removal: %s", r)
	}
	if r := compareSaved(both, `{"tools":[]}`); r.Count(Breaking) != 2 {
		t.Errorf("an empty list: %s", r)
	}
}

func TestListsThatCannotBeUsed(t *testing.T) {
	for saved, want := range map[string]string{
		both + both:        `the tool "a" twice`,
		both[:len(both)-9]: "not valid JSON",
		`{"id":1,"error":{"message":"unauthorized"}}`: `the error "unauthorized"`,
		`{"tools":[{"name":"a","name":"b"}]}`:         "duplicate",
		`{"tools":[{}]}`:                              "no name",
		`{"status":"ok"}`:                             "no list of tools",
	} {
		if _, err := reader.parse("saved", []byte(saved)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", saved, err, want)
		}
	}
}

func TestAWiderResultBreaksCallers(t *testing.T) {
	result := func(types string) string { return `[{"name":"a","outputSchema":{"type":` + types + `}}]` }
	narrow, wide := result(`"string"`), result(`["string","null"]`)
	if forward, backward := compareSaved(narrow, wide), compareSaved(wide, narrow); levelsOf(forward) != "breaking" || levelsOf(backward) != "note" {
		t.Errorf("%s%s", forward, backward)
	}
}

func TestAServersTextIsEscaped(t *testing.T) {
	const text = "a\x1b[2J\u009b\r\t\x7f\u202e\U000e0041\ufe0f\nNo changes."
	quoted := string(must(json.Marshal(text)))
	r := compareSaved("[]", `[{"name":`+quoted+`,"description":`+quoted+`}]`)
	for _, printed := range []string{r.String(), r.JSON()} {
		if strings.ContainsFunc(printed, func(r rune) bool { return r != '\n' && r < ' ' || r > '~' }) || strings.Contains(printed, "\nNo changes.") {
			t.Errorf("%q", printed)
		}
	}
	var read Report
	if err := json.Unmarshal([]byte(r.JSON()), &read); err != nil || read.Findings[0].After != text {
		t.Errorf("the JSON does not give the text back: %v, %+v", err, read)
	}
}
