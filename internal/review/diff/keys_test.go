package diff

import (
	"strings"
	"testing"

	"mcpgate/internal/testkit"
)

func TestKeysAreJudged(t *testing.T) {
	hash := func(digit string) string { return "'sha256:" + strings.Repeat(digit, 64) + "'" }
	original := "{version: 1, keys: [{name: alice, uid: u1, attributes: {team: support}, expires: 2998-01-01, hash: " + hash("a") + "}]}"
	read := func(keys string) *side {
		dir := t.TempDir()
		testkit.WriteFile(t, dir, "keys.yaml", keys)
		return must(reader.read(t.Context(), testkit.WriteFile(t, dir, "mcpgate.yaml",
			"endpoints: [{name: a, path: /a, auth: {keys: keys.yaml}, sources: [{name: b, mcp: {url: 'https://b'}}]}]")))
	}
	for _, tc := range []struct{ old, next, forward, backward string }{
		{"uid:", "created: 2020-01-01, uid:", "", ""},
		{"}]", "}, {name: bob, hash: " + hash("b") + "}]", "looser", "breaking"},
		{"uid:", "revoked: true, uid:", "breaking", "looser"},
		{"support", "finance", "review", "review"},
		{"alice", "alicia", "review", "review"},
		{"u1", "u2", "review", "review"},
		{hash("a"), hash("b"), "review", "review"},
		{"uid:", "previous: {expires: 2997-01-01, hash: " + hash("b") + "}, uid:", "review", ""},
		{"2998", "2999", "looser", "breaking"},
		{"expires: 2998-01-01,", "", "looser", "breaking"},
	} {
		before, after := read(original), read(strings.Replace(original, tc.old, tc.next, 1))
		forward, backward := must(compareSides(before, after, "")), must(compareSides(after, before, ""))
		if levelsOf(forward) != tc.forward || levelsOf(backward) != tc.backward {
			t.Errorf("%s: want %q and %q, got\n%s%s", tc.next, tc.forward, tc.backward, forward, backward)
		}
	}
}
