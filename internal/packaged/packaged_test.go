package packaged

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/go-json-experiment/json"

	"mcpgate/internal/testkit"
	"mcpgate/notary/install"
	"mcpgate/notary/record"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestASpecNamesOneVersion(t *testing.T) {
	for text, want := range map[string]string{
		" @a/b@v1.2.3-rc.1 ":      "@a/b@1.2.3-rc.1",
		"npm:clock":               "clock",
		"PyPI:Mcp_Time[x] == 1.0": "pypi:mcp-time[x]==1.0",
		"pypi:time@2":             "pypi:time==2",
		"time==1.0":               "write pypi:time==1.0",
		"clock@latest":            "no range or tag",
		"clock@1.2":               "no range or tag",
		"clock@^1.2.3":            "no range or tag",
		"clock@npm:other@1.2.3":   "no range or tag",
		"pypi:time>=1":            "no range or tag",
		"pypi:time==1.*":          "no range or tag",
		"npx -y clock@1.2.3":      "its arguments go in args",
	} {
		spec, err := ParseSpec(text)
		if err == nil && spec.String() != want || err != nil && !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %s, %v", text, spec, err)
		}
	}
}

func TestWhichRecordWillDo(t *testing.T) {
	second := func(f *record.Findings) {
		f.Commands = append(f.Commands, record.Command{Name: "tock", Outcome: record.MCP})
	}
	withArgs := func(f *record.Findings) { f.Commands[1].Args = []string{"--db=postgres://db.invalid"} }
	for _, c := range []struct {
		want, spec string
		p          Package
		edit       func(*record.Findings)
	}{
		{want: "runs tick", spec: "clock"},
		{want: "runs tick", spec: "pypi:CLOCK==1", edit: func(f *record.Findings) { f.Ecosystem = pypi }},
		{want: "but for clock@1.0.0", spec: "pypi:clock==1.0.0"},
		{want: "but for clock@1.0.0", spec: "clock@1.0.1"},
		{want: "but for clock@1.0.0", spec: "words"},
		{want: "not for this source", spec: "clock", edit: func(f *record.Findings) { f.Installed[1].Direct = true }},
		{want: "not for this source", spec: "clock", edit: func(f *record.Findings) { f.Packages = []record.Package{} }},
		{want: "is manual_review", spec: "clock", edit: func(f *record.Findings) { f.Verdict = record.ManualReview }},
		{want: "is notarized", spec: "clock", edit: func(f *record.Findings) { f.Verdict = record.Notarized }},
		{want: "an earlier release", spec: "clock", edit: func(f *record.Findings) { f.Installed = nil }},
		{want: "no command of clock", spec: "clock", edit: func(f *record.Findings) { f.Commands = f.Commands[:1] }},
		{want: `no MCP server named "usage"`, spec: "clock", p: Package{Bin: "usage"}},
		{want: "runs alias", spec: "clock", p: Package{Bin: "alias"}},
		{want: "set bin to one of tick, tock", spec: "clock", edit: second},
		{want: "runs tock", spec: "clock", p: Package{Bin: "tock"}, edit: second},
		{want: "but for the arguments []", spec: "clock", p: Package{Args: []string{"${ANY}"}}},
		{want: "runs tick", spec: "clock", p: Package{Args: []string{"--db=${URL}"}}, edit: withArgs},
		{want: "but for the arguments", spec: "clock", p: Package{Args: []string{"--plugin=${URL}"}}, edit: withArgs},
		{want: "but for the arguments", spec: "clock", p: Package{Args: []string{"--db=.*"}}, edit: withArgs},
	} {
		findings := record.Findings{
			Package: "clock@1.0.0", Ecosystem: npm, Verdict: record.Approved,
			Installed: []install.Pin{{Name: "clock", Version: "1.0.0", Direct: true}, {Name: "words", Version: "1.0.0"}},
			Commands: []record.Command{
				{Name: "usage", Outcome: record.Exited}, {Name: "tick", Outcome: record.MCP}, {Name: "alias", Outcome: record.MCP, SameAs: "tick"},
			},
		}
		if c.edit != nil {
			c.edit(&findings)
		}
		signed, err := record.NewRing().Sign(record.Facts{Findings: findings})
		check(t, err)
		c.p.Record, _ = json.Marshal(signed)
		c.p.Spec, _ = ParseSpec(c.spec)
		r, err := c.p.ReadRecord()
		got := fmt.Sprint(err)
		if err == nil {
			got = "runs " + r.Command
		}
		testkit.Contains(t, got, c.want)
	}
}

func TestReplicasNeedARecord(t *testing.T) {
	_, err := (&Installer{MayHaveReplicas: true}).Record(t.Context(), &Package{}, nil)
	testkit.Contains(t, fmt.Sprint(err), "add record: FILE")
}

func sealedTree(t *testing.T) *Tree {
	tree := &Tree{dir: filepath.Join(t.TempDir(), "tree"), ecosystem: npm, manifest: manifest{Commands: map[string][]string{"a": {"a.js"}}}}
	check(t, os.MkdirAll(tree.files(), 0o700))
	t.Cleanup(func() { remove(tree.dir) })
	testkit.WriteFile(t, tree.files(), "a.js", "a")
	check(t, os.Symlink(testkit.WriteFile(t, filepath.Dir(tree.dir), "python", ""), filepath.Join(tree.files(), "link")))
	check(t, tree.seal())
	check(t, tree.Check())
	return tree
}

func TestAnyChangeToATreeIsNoticed(t *testing.T) {
	for name, change := range map[string]func(in func(string) string) error{
		"content":        func(in func(string) string) error { return os.WriteFile(in("a.js"), []byte("b"), 0) },
		"a new file":     func(in func(string) string) error { return os.WriteFile(in("b.pth"), nil, 0o600) },
		"a lost file":    func(in func(string) string) error { return os.Remove(in("a.js")) },
		"a mode":         func(in func(string) string) error { return os.Chmod(in("a.js"), 0o700) },
		"a broken link":  func(in func(string) string) error { return os.Remove(in("../../python")) },
		"modules beside": func(in func(string) string) error { return os.Mkdir(in("../node_modules"), 0o700) },
		"modules above":  func(in func(string) string) error { return os.Mkdir(in("../../node_modules"), 0o700) },
	} {
		tree := sealedTree(t)
		in := func(file string) string { return filepath.Join(tree.files(), file) }
		if info, _ := os.Stat(in("a.js")); info.Mode()&0o222 != 0 {
			t.Errorf("a file has the mode %s", info.Mode())
		}
		check(t, os.Chmod(in("."), 0o700))
		check(t, os.Chmod(in("a.js"), 0o600))
		check(t, tree.Check())
		check(t, change(in))
		if tree.Check() == nil {
			t.Errorf("%s went unnoticed", name)
		}
	}
}

func TestOnlyUnusedTreesArePruned(t *testing.T) {
	for _, used := range []bool{true, false} {
		tree := sealedTree(t)
		check(t, os.Chtimes(tree.dir, time.Time{}, time.Now().Add(-unusedLifetime-time.Minute)))
		if used {
			tree.Keep()
		}
		prune(filepath.Dir(tree.dir))
		if _, err := os.Stat(tree.dir); (err == nil) != used {
			t.Errorf("used is %v, and the tree: %v", used, err)
		}
	}
}
