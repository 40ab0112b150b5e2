package diff

import (
	"strings"
	"testing"

	"github.com/go-json-experiment/json"

	"mcpgate/internal/testkit"
	"mcpgate/notary/install"
	"mcpgate/notary/record"
)

func TestTwoRecordsOfAPackage(t *testing.T) {
	ring := record.NewRing()
	write := func(verdict record.Verdict, words string, tools ...record.Tool) string {
		dir := t.TempDir()
		signed := must(ring.Sign(record.Facts{Findings: record.Findings{
			Ecosystem: "npm", Verdict: verdict, Commands: []record.Command{{Name: "clock", Outcome: record.MCP, Tools: tools}},
			Installed: []install.Pin{{Name: "clock", Version: "1.0.0", Integrity: "clock", Direct: true}, {Name: "words", Version: words, Integrity: words}},
		}}))
		testkit.WriteFile(t, dir, "clock.json", string(must(json.Marshal(signed))))
		return testkit.WriteFile(t, dir, "mcpgate.yaml", "endpoints: [{name: corp, path: /mcp, auth: none, sources: [{name: clock, mcp: {package: clock, record: clock.json}}]}]")
	}
	tool := func(name, digit string) record.Tool {
		return record.Tool{Name: name, Digest: strings.Repeat(digit, 64)}
	}
	before := write(record.Approved, "1.0.0", tool("gone", "1"), tool("now", "2"))
	compare := func(after string) string { return must(reader.Compare(t.Context(), before, after, "")).String() }

	testkit.Contains(t, compare(write(record.Approved, "1.0.0", tool("gone", "1"), tool("now", "2"))), "No changes.")
	testkit.Contains(t, compare(write(record.Approved, "1.1.0", tool("new", "1"), tool("now", "3"))),
		"other archives are installed", "words@1.1.0", "gone: is no longer signed", "new: is now signed", "now: is signed with another definition")
	testkit.Contains(t, compare(write(record.Rejected, "1.0.0")), "the package no longer runs")
}
