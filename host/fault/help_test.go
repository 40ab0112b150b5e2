package fault

import (
	"flag"
	"fmt"
	"os"
	"regexp"
	"strings"
	"testing"
)

var update = flag.Bool("update", false, "rewrite docs/host/errors.md")

const manualIntroduction = "# The host's errors\n\n" +
	"<!-- Generated from host/fault by `go test ./host/fault -update`. -->\n\n" +
	"A failure is a result with `isError`, whose text is `{\"error\": CODE, \"detail\": ..., \"requestId\": ..., \"help_url\": ...}` and the code's own fields.\n" +
	"The detail says what to change. `help_url` is [the code's page](pages.md), if the host knows its public URL. A `?` marks a field that may be absent.\n" +
	"[The gateway's own errors](../errors.md) have the same form, without `help_url`.\n\n" +
	"| Code | Meaning and likely cause | Fix |\n|---|---|---|\n"

func TestTheManualIsCurrent(t *testing.T) {
	const path = "../../docs/host/errors.md"
	cell := strings.NewReplacer("|", `\|`).Replace
	var want strings.Builder
	want.WriteString(manualIntroduction)
	for _, help := range All() {
		meaning := help.Meaning + " " + help.Cause
		if help.Fields != "" {
			meaning += " Fields: `" + help.Fields + "`."
		}
		fmt.Fprintf(&want, "| `%s` | %s | %s |\n", help.Code, cell(meaning), cell(help.Fix))
	}
	if *update {
		if err := os.WriteFile(path, []byte(want.String()), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	if got, err := os.ReadFile(path); string(got) != want.String() {
		t.Errorf("docs/host/errors.md is out of date; run go test ./host/fault -update (%v)", err)
	}
}

func TestEveryCodeIsExplainedOnce(t *testing.T) {
	name, seen := regexp.MustCompile(`^[a-z]+(_[a-z]+)*$`), map[Code]bool{}
	for _, help := range All() {
		if seen[help.Code] || !name.MatchString(string(help.Code)) {
			t.Errorf("%q is defined twice, or is no name for a code", help.Code)
		}
		seen[help.Code] = true
		for _, text := range []string{help.Meaning, help.Cause, help.Fix} {
			if !strings.HasSuffix(text, ".") || strings.Count(text, "`")%2 != 0 {
				t.Errorf("%s has %q, which is not a whole sentence", help.Code, text)
			}
		}
	}
}
