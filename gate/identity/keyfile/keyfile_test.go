package keyfile

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"mcpgate/internal/testkit"
)

const fixture = "testdata/version1.yaml"

func read(t *testing.T, path string) []Entry {
	t.Helper()
	entries, err := Parse(path, []byte(testkit.ReadFile(t, path)))
	if err != nil {
		t.Fatal(err)
	}
	return entries
}

func TestVersion1Opens(t *testing.T) {
	day := func(year int, month time.Month, day, hour int) time.Time {
		return time.Date(year, month, day, hour, 0, 0, 0, time.UTC)
	}
	of := func(team string) map[string]string {
		return map[string]string{"team": team, "level": "3", "admin": "no", "code": "007", "ratio": "1.50", "paid": "True"}
	}
	want := []Entry{
		{
			Name: "alice", Attributes: of("support"), UID: "u72ee4248b5db501f", Created: day(2025, 1, 1, 9),
			Key: Key{HashOf("mcpgate_alice"), day(2999, 1, 31, 0)}, Previous: &Key{HashOf("mcpgate_old"), day(2025, 1, 2, 9)},
		},
		{Name: "bob@example.com", Attributes: of("Zoë's team"), UID: "bob@example.com", Key: Key{Hash: HashOf("mcpgate_bob")}},
		{Name: "carol", Attributes: map[string]string{}, UID: "carol", Key: Key{Hash: HashOf("mcpgate_carol")}, Revoked: true},
	}
	if diff := cmp.Diff(want, read(t, fixture)); diff != "" {
		t.Error(diff)
	}
}

func TestMistakes(t *testing.T) {
	for _, tc := range []struct{ old, wrong, want string }{
		{"version: 1", "version: 2\nnew: field", "f:2: this mcpgate reads key files of version 1"},
		{"name: carol", "name: Alice", "f:19: this name is already used on line 5"},
		{"name: carol", "name: carol\n    uid: u72ee4248b5db501f", "this uid is already used"},
		{HashOf("mcpgate_carol").String(), HashOf("mcpgate_old").String(), "this hash is already used"},
		{HashOf("mcpgate_carol").String(), "mcpgate_secret", "never the key itself"},
		{"2999-01-31", "31/01/2999", "f:10: expires must be a date"},
		{"expires: 2999", "expiry: 2999", "expiry"},
		{"level: 3", "id: 3", "always the key's name"},
		{"level: 3", "Team: 3", "differ only in case"},
		{"level: 3", "level: [3]", "level"},
	} {
		_, err := Parse("f", []byte(strings.Replace(testkit.ReadFile(t, fixture), tc.old, tc.wrong, 1)))
		if text := fmt.Sprint(err); !strings.Contains(text, tc.want) || strings.Contains(text, "mcpgate_secret") {
			t.Errorf("%s: got %v, want %s", tc.wrong, err, tc.want)
		}
	}
}

func TestAnEditKeepsTheRestOfTheFile(t *testing.T) {
	dir := t.TempDir()
	target, link := testkit.WriteFile(t, dir, "real.yaml", "\ufeff"+strings.ReplaceAll(testkit.ReadFile(t, fixture), "\n", "\r\n")), filepath.Join(dir, "link.yaml")
	if err := errors.Join(os.Chmod(target, 0o660), os.Symlink("real.yaml", link)); err != nil {
		t.Fatal(err)
	}
	awkward := map[string]string{"a": "null", "b": "1e3", "c": "x: #y, {z}", "d": "", "e": " two\nlines", "f": "0x1F", "null": "~", "g": `"'\ é😀`}
	created, createErr := Create(link, "007", awkward, time.Time{})
	rotated, rotateErr := Rotate(link, "alice", Rotation{})
	if err := errors.Join(createErr, rotateErr, Revoke(link, "bob@example.com")); err != nil {
		t.Fatal(err)
	}

	got, want := read(t, target), read(t, fixture)
	want[0].Hash, want[0].Created, want[0].Previous = HashOf(rotated), got[0].Created, &Key{HashOf("mcpgate_alice"), got[0].Created}
	want[1].Revoked = true
	want = append(want, Entry{Name: "007", Attributes: awkward, UID: got[3].UID, Key: Key{Hash: HashOf(created)}, Created: got[3].Created})
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
	text := testkit.ReadFile(t, target)
	testkit.Contains(t, text, "# The keys are", "  # Support\n", " # on her laptop\n")
	if info, _ := os.Stat(target); info.Mode().Perm() != 0o660 || strings.Contains(text, created[len(Prefix):]) {
		t.Errorf("the file has the mode %v, and holds\n%s", info.Mode(), text)
	}
}

func TestAFileWithNoKeysTakesOne(t *testing.T) {
	for _, text := range []string{"", "# Ours\n", "version: 1", "version: 1\nkeys:\n", "version: 1\nkeys: [] # none\n", `{"version": 1, "keys": []}`} {
		path := testkit.WriteFile(t, t.TempDir(), "keys.yaml", text)
		before := read(t, path)
		if _, err := Create(path, "alice", nil, time.Time{}); err != nil || len(before) != 0 || len(read(t, path)) != 1 {
			t.Errorf("%q: %v\n%s", text, err, testkit.ReadFile(t, path))
		}
	}
}

func TestEditsAtOnceLoseNothing(t *testing.T) {
	path := filepath.Join(t.TempDir(), "new", "keys.yaml")
	var edits sync.WaitGroup
	for i := range 12 {
		edits.Go(func() {
			if _, err := Create(path, fmt.Sprint("agent", i), nil, time.Time{}); err != nil {
				t.Error(err)
			}
		})
	}
	edits.Wait()
	if files, _ := os.ReadDir(filepath.Dir(path)); len(read(t, path)) != 12 || len(files) != 1 {
		t.Errorf("%d keys remain, in a folder with %v", len(read(t, path)), files)
	}
}
