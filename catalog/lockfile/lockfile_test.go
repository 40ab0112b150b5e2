package lockfile

import (
	"strings"
	"testing"

	"github.com/go-json-experiment/json/jsontext"

	"mcpgate/internal/bom"
	"mcpgate/internal/testkit"
)

// listed is the fixture's tool, as a server might spell it.
const listed = `{"inputSchema": {"type":"object", "properties":{"limit":{"type":"integer","maximum":1.0e2}}},
	"name":"pages.search", "description":"Finds \u003cpages>.` + "\u200b\U000e0041" + `", "_meta":{"id":9007199254740993}}`

func TestVersion1IsReadAndWrittenAsItWas(t *testing.T) {
	fixture := testkit.ReadFile(t, "testdata/v1.lock")
	for _, text := range []string{fixture, bom.Mark + strings.ReplaceAll(fixture, "\n", "\r\n"), strings.Replace(fixture, "100", "1e2", 1)} {
		if file, err := Parse([]byte(text)); err != nil || string(file.Text()) != fixture {
			t.Errorf("got %v, and\n%s", err, file.Text())
		}
	}
}

func TestOnlyTheSameDefinitionIsPinned(t *testing.T) {
	file, _ := Parse([]byte(testkit.ReadFile(t, "testdata/v1.lock")))
	pins := func(entries ...string) bool {
		var list []jsontext.Value
		for _, entry := range entries {
			list = append(list, jsontext.Value(entry))
		}
		return file["wiki"].Pins("pages.search", Digests(list)["pages.search"])
	}
	if !pins(listed) || !pins(listed, listed, `null`, `{"name":1}`) {
		t.Error("another spelling counts as a change")
	}
	for old, now := range map[string]string{"\u200b": "", "993": "992", "1.0e2": `"100"`, `"name"`: `"x":null,"name"`, "pages.search": "pages_search"} {
		changed := strings.Replace(listed, old, now, 1)
		if pins(changed) || old != "pages.search" && (pins(changed, listed) || pins(listed, changed, listed)) {
			t.Errorf("%q for %q counts as no change", now, old)
		}
	}
}

func TestABadFileIsExplained(t *testing.T) {
	for text, want := range map[string]string{
		"\n":                            "it is empty",
		"{\n<<<<<<< HEAD\n":             "merge conflict",
		"{\n\"lockVersion\": 1,\n}":     "is not valid JSON",
		`{"lockVersion":2,"servers":1}`: "upgrade mcpgate",
		`{"lockVersion":1}`:             "not a lock file",
		`{"tools":[]}`:                  "not a lock file",
		`{"lockVersion":1,"sources":{"a":{"tools":{"b":null}}}}`:      "not an object",
		`{"lockVersion":1,"sources":{"a":{"tools":{"b":{},"b":{}}}}}`: "duplicate",
	} {
		if _, err := Parse([]byte(text)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %q", text, err, want)
		}
	}
}
