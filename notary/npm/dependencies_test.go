package npm

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"path"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

func dependenciesOfApp(t *testing.T, r *Registry) (Tree, error) {
	rel, err := r.Resolve(t.Context(), "app", "")
	if err != nil {
		t.Fatal(err)
	}
	return r.Dependencies(t.Context(), "app", []Manifest{rel.Manifest}, "", t.TempDir())
}

// outline writes node_modules/a/node_modules/b at 1.0.0 as "a>b 1".
func outline(tree Tree) string {
	var parts []string
	for _, p := range tree.Packages {
		place := strings.ReplaceAll(strings.TrimPrefix(p.Path, "node_modules/"), "/node_modules/", ">")
		parts = append(parts, place+" "+strings.TrimSuffix(p.Version, ".0.0"))
	}
	return strings.Join(append(parts, tree.Unsupported...), ", ")
}

func TestLayout(t *testing.T) {
	tests := map[string]struct{ registry, want string }{
		"hoists, and nests on conflict": {`
			app@1.0.0 "dependencies":{"a":"1","@s/b":"1"}
			a@1.0.0 "dependencies":{"@s/b":"2","c":"1"}
			@s/b@1.0.0 "dependencies":{"c":"*"}
			@s/b@2.0.0
			c@1.0.0`, "@s/b 1, a 1, a>@s/b 2, c 1"},
		"hides nothing that is in use": {`
			app@1.0.0 "dependencies":{"a":"1","b":"1","c":"1"}
			a@1.0.0 "dependencies":{"b":"2","c":"1"}
			b@1.0.0
			b@2.0.0 "dependencies":{"c":"2"}
			c@1.0.0
			c@2.0.0`, "a 1, a>b 2, a>b>c 2, b 1, c 1"},
		"cycle": {`
			app@1.0.0 "dependencies":{"a":"1"}
			a@1.0.0 "dependencies":{"app":"1","a":"1"}`, "a 1"},
		"alias": {`
			app@1.0.0 "dependencies":{"a":"1","b":"npm:a@2"}
			a@1.0.0 "dependencies":{"b":"2"}
			a@2.0.0
			b@2.0.0`, "a 1, a>b 2, b 2"},
		"a plugin shares its user's peer": {`
			app@1.0.0 "dependencies":{"a":"1"},"peerDependencies":{"ui":"2"}
			a@1.0.0 "dependencies":{"plugin":"1","ui":"1"}
			plugin@1.0.0 "peerDependencies":{"ui":"*"}
			ui@1.0.0
			ui@2.0.0`, "a 1, a>plugin 1, a>ui 1, ui 2"},
		"optional ones fail quietly": {`
			app@1.0.0 "optionalDependencies":{"fits":"1","foreign":"1","missing":"1","broken":"1","corrupt":"1"}
			fits@1.0.0 "os":["!aix"]
			foreign@1.0.0 "cpu":["mips"]
			broken@1.0.0 "dependencies":{"missing":"1","orphan":"1"}
			corrupt@1.0.0 "dist":{"tarball":"nowhere"}
			orphan@1.0.0`, "fits 1"},
		"bundled": {`
			app@1.0.0 "dependencies":{"a":"1","inside":"1"},"bundleDependencies":["inside"]
			a@1.0.0`, "a 1"},
		"not from the registry": {`
			app@1.0.0 "dependencies":{"a":"1","g":"user/repo"}
			a@1.0.0 "dependencies":{"f":"file:../f","u":"https://me:pw@a.test/u.tgz"}`,
			"a 1, f@file:../f, g@user/repo, u@https://a.test/u.tgz"},
		"needed as well as optional": {`
			app@1.0.0 "dependencies":{"b":"1"},"optionalDependencies":{"a":"1"}
			a@1.0.0 "dependencies":{"missing":"1"}
			b@1.0.0 "dependencies":{"a":"1"}`, "a dependency cannot be installed: the registry has no package named missing"},
		"a name that is a path": {`
			app@1.0.0 "dependencies":{"../a":"npm:app@1"}`,
			`a dependency cannot be installed: "../a" is not the name of one npm package, such as left-pad or @scope/name`},
		"endless nesting": {`
			app@1.0.0 "dependencies":{"a":"1"}
			a@1.0.0 "dependencies":{"a":"2"}
			a@2.0.0 "dependencies":{"a":"1"}`, "conflicting versions nest the dependencies more than 24 deep"},
	}
	for name, test := range tests {
		t.Run(name, func(t *testing.T) {
			_, r := publish(t, strings.Split(test.registry, "\n\t\t\t")[1:]...)
			tree, err := dependenciesOfApp(t, r)
			got := outline(tree)
			if err != nil {
				got = err.Error()
			}
			if got != test.want {
				t.Errorf("got  %s\nwant %s", got, test.want)
			}
		})
	}
}

func TestManifestsAreMerged(t *testing.T) {
	_, r := publish(t, "a@1.0.0", "a@2.0.0", `b@1.0.0 "bin":"cli.js"`)
	of := []Manifest{{Dependencies: map[string]string{"a": "1"}}, {Dependencies: map[string]string{"a": "2", "b": "1"}}}
	tree, err := r.Dependencies(t.Context(), "app", of, "", t.TempDir())
	if err != nil || outline(tree) != "a 1, b 1" || tree.Packages[1].Bins["b"] != "cli.js" || tree.Packages[1].File.Size == 0 {
		t.Errorf("got %+v, %v", tree, err)
	}
}

func TestTooManyDependencies(t *testing.T) {
	_, r := publish(t, "a@1.0.0")
	aliases := map[string]string{}
	for i := range maxPackages + 1 {
		aliases[fmt.Sprint("a", i)] = "npm:a@1"
	}
	if _, err := r.Dependencies(t.Context(), "app", []Manifest{{OptionalDependencies: aliases}}, "", t.TempDir()); !errors.Is(err, errTooManyPackages) {
		t.Errorf("got %v", err)
	}
}

func TestCancellingIsNoOptionalFailure(t *testing.T) {
	_, r := publish(t, "a@1.0.0")
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if _, err := r.Dependencies(ctx, "app", []Manifest{{OptionalDependencies: map[string]string{"a": "1"}}}, "", t.TempDir()); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
}

// In random graphs, Node's lookup gives each package the version that it asked for.
func TestEveryPackageLoadsWhatItAskedFor(t *testing.T) {
	const names, versions = 7, 3
	for seed := range uint64(20) {
		random := rand.New(rand.NewPCG(seed, 0))
		var lines []string
		wants := map[string]map[string]string{}
		add := func(id string, after int) {
			wants[id] = map[string]string{}
			var members []string
			for i := after + 1; i < names; i++ {
				if name, version := fmt.Sprint("p", i), fmt.Sprint(random.IntN(versions), ".0.0"); random.IntN(3) > 0 {
					wants[id][name] = version
					members = append(members, fmt.Sprintf("%q:%q", name, version))
				}
			}
			lines = append(lines, id+` "dependencies":{`+strings.Join(members, ",")+"}")
		}
		add("app@1.0.0", -1)
		for i := range names * versions {
			add(fmt.Sprintf("p%d@%d.0.0", i/versions, i%versions), i/versions)
		}
		_, r := publish(t, lines...)
		tree, err := dependenciesOfApp(t, r)
		again, _ := dependenciesOfApp(t, r)
		if diff := cmp.Diff(outline(tree), outline(again)); err != nil || diff != "" {
			t.Fatal(seed, err, diff)
		}

		installed := map[string]Placed{"node_modules/app": {Name: "app", Version: "1.0.0"}}
		for _, p := range tree.Packages {
			installed[p.Path] = p
		}
		for from, p := range installed {
			for name, want := range wants[p.Name+"@"+p.Version] {
				dir := from
				for dir != "." && installed[path.Join(dir, "node_modules", name)].Name == "" {
					dir = path.Dir(dir)
				}
				if got := installed[path.Join(dir, "node_modules", name)].Version; got != want {
					t.Errorf("seed %d: %s loads %s@%s, want %s", seed, from, name, got, want)
				}
			}
		}
	}
}
