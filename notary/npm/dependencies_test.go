package npm

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/go-json-experiment/json"

	"mcpgate/internal/testkit"
	"mcpgate/notary/install"
	"mcpgate/notary/npmtest"
)

func app(m Manifest) Checked {
	return Checked{Folder: "app", Release: Release{Manifest: m}, Contents: &Contents{Manifest: m}}
}

func dependenciesOfApp(t *testing.T, r *Registry) (Tree, error) {
	rel, err := r.Resolve(t.Context(), "app", "")
	if err != nil {
		t.Fatal(err)
	}
	return r.Dependencies(t.Context(), Checked{Folder: "app", Release: rel, Contents: &Contents{}}, "", t.TempDir())
}

// outline writes node_modules/a/node_modules/b at 1.0.0 as "a>b 1".
func outline(tree Tree) string {
	var parts []string
	for _, p := range tree.Packages {
		if !p.Direct {
			place := strings.ReplaceAll(strings.TrimPrefix(p.Path, "node_modules/"), "/node_modules/", ">")
			parts = append(parts, place+" "+strings.TrimSuffix(p.Manifest.Version, ".0.0"))
		}
	}
	slices.Sort(parts)
	for _, u := range tree.Unsupported {
		parts = append(parts, strings.Split(u.What, `"`)[1])
	}
	return strings.Join(parts, ", ")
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
			a@1.0.0 "dependencies":{"b":"3"}
			a@2.0.0
			b@3.0.0`, "a 1, a>b 3, b 2"},
		"a plugin shares its user's peer": {`
			app@1.0.0 "dependencies":{"a":"1"},"peerDependencies":{"ui":"2"}
			a@1.0.0 "dependencies":{"plugin":"1","ui":"1"}
			plugin@1.0.0 "peerDependencies":{"ui":"1"}
			ui@1.0.0
			ui@2.0.0`, "a 1, a>plugin 1, a>ui 1, ui 2"},
		"optional ones fail quietly": {`
			app@1.0.0 "optionalDependencies":{"fits":"1","foreign":"1","missing":"1","broken":"1"}
			fits@1.0.0 "os":["!aix"]
			foreign@1.0.0 "cpu":["mips"]
			broken@1.0.0 "dependencies":{"missing":"1","orphan":"1"}
			orphan@1.0.0`, "fits 1"},
		"an optional one that npm might get": {`
			app@1.0.0 "optionalDependencies":{"a":"1"}
			a@1.0.0 "dist":{"tarball":"nowhere"}`, "cannot download a@1.0.0: the URL does not start with https://"},
		"an optional one with a range that npm might read otherwise": {`
			app@1.0.0 "optionalDependencies":{"a":"01.0.0"}
			a@1.0.0`, `a dependency of app@1.0.0 cannot be installed: a has no version "01.0.0"`},
		"bundled": {`
			app@1.0.0 "dependencies":{"a":"1","inside":"1"},"bundleDependencies":["inside"]
			a@1.0.0`, "a 1"},
		"not from the registry": {`
			app@1.0.0 "dependencies":{"a":"1","g":"user/repo"}
			a@1.0.0 "dependencies":{"f":"file:../f","u":"https://me:pw@a.test/u.tgz"}`,
			"a 1, f@file:../f, u@https://a.test/u.tgz, g@user/repo"},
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
			a@2.0.0 "dependencies":{"a":"1"}`, errCycle.Error()},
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
	checked := app(Manifest{Dependencies: map[string]string{"a": "1"}})
	checked.Contents.Manifest.Dependencies = map[string]string{"a": "2", "b": "1"}
	tree, err := r.Dependencies(t.Context(), checked, "", t.TempDir())
	if err != nil || outline(tree) != "a 1, b 1" || tree.Packages[2].Manifest.Bin["b"] != "cli.js" || tree.Packages[2].Archive.Size == 0 {
		t.Errorf("got %+v, %v", tree, err)
	}
}

func TestTooManyDependencies(t *testing.T) {
	_, r := publish(t, "a@1.0.0")
	aliases := map[string]string{}
	for i := range maxPackages + 1 {
		aliases[fmt.Sprint("a", i)] = "npm:a@1"
	}
	if _, err := r.Dependencies(t.Context(), app(Manifest{OptionalDependencies: aliases}), "", t.TempDir()); !errors.Is(err, errTooManyPackages) {
		t.Errorf("got %v", err)
	}
}

func TestCancellingIsNoOptionalFailure(t *testing.T) {
	_, r := publish(t, "a@1.0.0")
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if _, err := r.Dependencies(ctx, app(Manifest{OptionalDependencies: map[string]string{"a": "1"}}), "", t.TempDir()); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
}

var graphs = flag.Uint64("graphs", 0, "how many more random graphs to compare with npm")

// randomGraph returns lines for [publish]. Dependencies of every kind go from each package to later ones.
func randomGraph(seed uint64) (lines []string) {
	random := rand.New(rand.NewPCG(seed, 0))
	names := []string{"app", "a_b", "a-b", "a", "a1", "@s/z", "b", "z"}
	versions := []string{"1.0.0", "1.1.0", "2.0.0", "2.1.0"}
	ranges := slices.Concat(versions, []string{"*", "*", "^1", "^2", ">=1.1", "<2.1"})
	random.Shuffle(len(names)-1, func(i, j int) { names[i+1], names[j+1] = names[j+1], names[i+1] })
	for i, name := range names {
		for _, v := range random.Perm(len(versions)) { // the last one is tagged latest
			members := map[string][]string{}
			for _, later := range names[i+1:] {
				kinds := []string{"", "", "", "", "dependencies", "dependencies", "dependencies", "optionalDependencies", "peerDependencies"}
				kind := kinds[random.IntN(len(kinds))]
				members[kind] = append(members[kind], fmt.Sprintf("%q:%q", later, ranges[random.IntN(len(ranges))]))
				if kind == "peerDependencies" && random.IntN(3) == 0 {
					members["peerDependenciesMeta"] = append(members["peerDependenciesMeta"], fmt.Sprintf(`%q:{"optional":true}`, later))
				}
			}
			var fields []string
			for _, kind := range []string{"dependencies", "optionalDependencies", "peerDependencies", "peerDependenciesMeta"} {
				slices.Sort(members[kind])
				fields = append(fields, fmt.Sprintf("%q:{%s}", kind, strings.Join(members[kind], ",")))
			}
			lines = append(lines, name+"@"+versions[v]+" "+strings.Join(fields, ","))
		}
	}
	return lines
}

// installedByNpm returns the outline of what the real npm installs for app.
func installedByNpm(t *testing.T, server *npmtest.Server) string {
	project := server.NewProject(t)
	if output, err := project.Npm("install", "app"); strings.Contains(output, "ERESOLVE") && err != nil {
		t.Skip("npm installs nothing, because the peers conflict")
	} else if err != nil {
		t.Fatal(err, output)
	}
	var lock struct {
		Packages map[string]struct{} `json:"packages"`
	}
	if err := json.Unmarshal([]byte(testkit.ReadFile(t, project.Dir+"/node_modules/.package-lock.json")), &lock); err != nil {
		t.Fatal(err)
	}
	var want Tree
	for path := range lock.Packages {
		m, err := ParseManifest([]byte(testkit.ReadFile(t, project.Dir+"/"+path+"/package.json")))
		if err != nil {
			t.Fatal(err)
		}
		want.Packages = append(want.Packages, Package{Package: install.Package{Pin: install.Pin{Path: path, Direct: path == "node_modules/app"}}, Manifest: m})
	}
	return outline(want)
}

func TestTheTreeIsTheOneThatNpmInstalls(t *testing.T) {
	seeds := []uint64{0, 1, 193} // in the last, the order in which dependencies are written matters
	for i := range *graphs {
		seeds = append(seeds, 200+i)
	}
	for _, seed := range seeds {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			t.Parallel()
			server, r := publish(t, randomGraph(seed)...)
			want := installedByNpm(t, server)
			got, err := dependenciesOfApp(t, r)
			if err != nil || outline(got) != want {
				t.Errorf("%v\ngot  %s\nwant %s", err, outline(got), want)
			}
		})
	}
}
