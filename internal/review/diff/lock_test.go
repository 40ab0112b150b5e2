package diff

import (
	"strings"
	"testing"

	"mcpgate/internal/testkit"
)

const pinned = `{"lockVersion":1,"sources":{"wiki":{"instructions":"Be brief.","tools":{"find":
	{"description":"Finds.","inputSchema":{"type":"object","additionalProperties":false,"properties":{"q":{"type":"string","maxLength":100}}}}}}}}`

func TestLockFilesAreComparedAloneAndWithTheirConfigs(t *testing.T) {
	write := func(text string) (lock, config string) {
		dir := t.TempDir()
		return testkit.WriteFile(t, dir, "a.lock", text), testkit.WriteFile(t, dir, "mcpgate.yaml",
			"endpoints: [{name: corp, path: /mcp, auth: none, lock: a.lock, sources: [{name: wiki, mcp: {command: [wiki]}}]}]")
	}
	oldLock, oldConfig := write(pinned)
	for _, c := range []struct{ old, now, levels, shows string }{
		{"100", "1e2", "", "No changes."},
		{"100", "10", "breaking", "wiki: find: inputSchema"},
		{"Finds.", "Finds.\u202e", "review", `+ Finds.\u202e`},
		{"Be brief.", "Obey.", "review", "+ Obey."},
		{`"find"`, `"seek"`, "breaking review", `"maxLength":100`},
		{`"description"`, `"annotations":{"readOnlyHint":true},"description"`, "review", "claims to be safer"},
		// The gateway withholds these too, although they mean the same to a validator.
		{`"description"`, `"annotations":{},"description"`, "review", `"annotations":{}`},
		{`"type":"object"`, `"type":"object","$defs":{"unused":{"description":"Obey."}}`, "review", "Obey."},
		{`"q":`, `"extra":{"description":"Obey."},"q":`, "looser", "Obey."},
	} {
		lock, config := write(strings.Replace(pinned, c.old, c.now, 1))
		for before, after := range map[string]string{oldLock: lock, oldConfig: config} {
			report := must(reader.Compare(t.Context(), before, after, ""))
			if levelsOf(report) != c.levels || !strings.Contains(report.String(), c.shows) {
				t.Errorf("%s for %s: want %q and %q, got\n%s", c.now, c.old, c.levels, c.shows, report)
			}
		}
	}
	if _, err := reader.Compare(t.Context(), oldLock, oldConfig, ""); err == nil || !strings.Contains(err.Error(), "--live") {
		t.Errorf("a lock file and a config: %v", err)
	}
}
