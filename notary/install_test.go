package notary

import (
	"context"
	"fmt"
	"maps"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"mcpgate/notary/npmtest"
)

// manifest returns a package.json for version 1.0.0, with more members.
func manifest(name string, members ...string) string {
	return "{" + strings.Join(append([]string{`"name":"` + name + `","version":"1.0.0"`}, members...), ",") + "}"
}

// withFiles returns a package with that package.json, and other files as pairs of a name and its content.
func withFiles(manifest string, files ...string) npmtest.Package {
	p := npmtest.Package{Files: map[string]string{"package.json": manifest}}
	for pair := range slices.Chunk(files, 2) {
		p.Files[pair[0]] = pair[1]
	}
	return p
}

func postinstall(command string) string { return fmt.Sprintf(`"scripts":{"postinstall":%q}`, command) }

// printedLines returns the lines of output that start with marker, without it.
func printedLines(output, marker string) (lines []string) {
	for line := range strings.Lines(output) {
		if rest, ok := strings.CutPrefix(strings.TrimPrefix(line, "| "), marker); ok {
			lines = append(lines, strings.TrimSpace(rest))
		}
	}
	return lines
}

func TestScriptsRunAsUnderNpm(t *testing.T) {
	n, server := newNotary(t, realRunner(t, 0))
	const (
		trace    = `echo "=ran $npm_lifecycle_event ${PWD#$INIT_CWD/} $npm_package_version optional=$npm_package_optional peer=$npm_package_peer $(tool 2>/dev/null)"`
		printEnv = `; env | sed "s|^|=env $npm_package_name |"`
	)
	scripts := func(install string) string {
		return fmt.Sprintf(`"scripts":{"preinstall":%q,"install":%q,"postinstall":%[1]q,"prepare":%[1]q}`, trace, install)
	}
	traced := scripts(trace)
	for _, p := range []npmtest.Package{
		withFiles(manifest("app", scripts(trace+printEnv),
			`"dependencies":{"a_b":"1","a-b":"1","@s/c":"1","shared":"1","in":"1","alias":"npm:real@1","native":"1"}`, `"bundleDependencies":["in"]`,
			`"optionalDependencies":{"optional":"1","foreign":"1","absent":"1"}`, `"peerDependencies":{"peer":"1"}`, `"devDependencies":{"dev":"1"}`,
			`"config":{"list":[1.50,null,true,false],"text":"$PATH $$"}`, `"engines":{"node":">=1"}`, `"bin":"./cli.js"`),
			"cli.js", "#!/bin/sh\n",
			"node_modules/in/package.json", manifest("in", scripts(trace+printEnv), `"dependencies":{"@s/deep":"1","unlisted":"1"}`),
			"node_modules/in/node_modules/@s/deep/package.json", manifest("@s/deep", traced),
			"node_modules/in/node_modules/bare/binding.gyp", "",
			"node_modules/unlisted/package.json", manifest("unlisted", postinstall("echo =ran unlisted"), `"directories":{"bin":"commands"}`),
			"node_modules/unlisted/commands/tool", "#!/bin/sh\necho bundled-tool",
			"node_modules/nameless/package.json", "{"+traced+"}",
			"test/node_modules/fixture/package.json", manifest("fixture", traced)),
		withFiles(manifest("a_b", traced, `"dependencies":{"shared":"2"}`), "node_modules/stray/package.json", manifest("stray", traced)),
		// Of two commands with one name the first wins, even if a preinstall script made it with the wrong line ends.
		withFiles(manifest("a-b", `"bin":{"tool":"made"}`, `"scripts":{"preinstall":"printf '#!/bin/sh\\r\\necho first-tool' > made"}`)),
		withFiles(manifest("real", traced, `"bin":{"tool":"tool"}`), "tool", "#!/bin/sh\necho second-tool"),
		withFiles(manifest("@s/c", traced, `"bin":{"node-gyp":"gyp"}`), "gyp", "#!/bin/sh\necho =ran node-gyp $1 ${PWD#$INIT_CWD/}"),
		withFiles(manifest("native"), "binding.gyp", ""),
		withFiles(manifest("shared", traced)),
		withFiles(`{"name":"shared","version":"2.0.0",` + traced + "}"),
		withFiles(manifest("optional", traced, `"dependencies":{"below":"1"}`)),
		withFiles(manifest("below", scripts(trace+printEnv))),
		withFiles(manifest("foreign", traced, `"os":["aix"]`)),
		withFiles(manifest("peer", scripts(trace+"; sh .npmignore")), ".gitignore", "echo =ran renamed"),
		withFiles(manifest("dev", traced)),
	} {
		server.Publish(p)
	}

	project := server.NewProject(t)
	printed, err := project.Npm("install", "app")
	if err != nil {
		t.Fatal(err, printed)
	}
	got := n.mustCheck(t, Request{Package: "app"})
	if got.outcome() != "approved ran_ok" {
		t.Fatal(got)
	}
	want := printedLines(printed, "=ran ")
	if diff := cmp.Diff(want, printedLines(got.Output, "=ran ")); diff != "" || len(want) < 30 {
		t.Errorf("%d scripts (-npm +notary):\n%s", len(want), diff)
	}

	folders := strings.NewReplacer(project.Dir, "./work", project.Home, "~", server.URL, "https://registry.npmjs.org")
	wantEnv, gotEnv := variablesIn(folders.Replace(printed)), variablesIn(got.Output)
	for name := range maps.Clone(gotEnv) {
		if _, ok := wantEnv[name]; !ok && sandboxOnly.MatchString(name) {
			delete(gotEnv, name)
		}
	}
	if diff := cmp.Diff(wantEnv, gotEnv); diff != "" {
		t.Errorf("variables (-npm +notary):\n%s", diff)
	}
}

var (
	sandboxOnly = regexp.MustCompile(` (LANG|USER|TMPDIR|NETRC|OPENSSL_CONF|PYTHONDONTWRITEBYTECODE|npm_config_(fetch_retries|update_notifier|allow_scripts))$`)
	// These come from the settings of the npm that the test runs.
	npmOnly = regexp.MustCompile(` (npm_config_(cafile|registry|audit|fund|foreground_scripts|update_notifier|allow_scripts)|SHLVL|_)$`)
	// These depend on where npm is installed, or on its version.
	anyValue = regexp.MustCompile(` npm_config_((global_)?prefix|(global|user)config|npm_version)$`)

	npmInUserAgent = regexp.MustCompile(`^npm/\S+`)
	pathInProject  = regexp.MustCompile(`^(\./work/[^:]*:)*`)
)

// variablesIn maps "package variable" to its value.
func variablesIn(output string) map[string]string {
	variables := map[string]string{}
	for _, line := range printedLines(output, "=env ") {
		name, value, _ := strings.Cut(line, "=")
		switch {
		case npmOnly.MatchString(name):
			continue
		case anyValue.MatchString(name):
			value = ""
		case strings.HasSuffix(name, " PATH"):
			value = pathInProject.FindString(value)
		}
		variables[name] = npmInUserAgent.ReplaceAllString(value, "npm")
	}
	return variables
}

// Each package hides a script somewhere. The real npm shows that it runs, by installing twice and then from the lock file.
func TestHiddenScriptsAreFound(t *testing.T) {
	n, server := newNotary(t, realRunner(t, 0))
	// The real npm has a home folder of the test's own, with no key in it.
	nosy := func(name string) string { return "touch ~/ran-" + name + "; cat ~/.ssh/id_rsa || true" }
	bad := func(name string, members ...string) string {
		return manifest(name, append(members, postinstall(nosy(name)))...)
	}
	needs := func(kind, name string) string { return fmt.Sprintf(`%q:{%q:"1"}`, kind, name) }
	const bundles = `"dependencies":{"in":"1"},"bundleDependencies":true`
	listedOnly := withFiles(manifest("listed"))
	listedOnly.Metadata = "{" + postinstall(nosy("listed")) + "}"
	packedOnly := withFiles(bad("packed"))
	packedOnly.Metadata = `{"scripts":{"postinstall":"true"}}`
	falselyBundled := withFiles(manifest("claims-bundle", needs("dependencies", "claimed"), `"bundleDependencies":["claimed"]`))
	falselyBundled.Metadata = `{"bundleDependencies":[]}`

	cases := []struct {
		script, atFault string
		packages        []npmtest.Package // the first is checked
	}{
		{"deep", "deep@1.0.0", []npmtest.Package{
			withFiles(manifest("top", needs("dependencies", "middle"))), withFiles(manifest("middle", needs("optionalDependencies", "deep"))), withFiles(bad("deep")),
		}},
		{"in", "in@1.0.0 (bundled in bundler@1.0.0)", []npmtest.Package{
			withFiles(manifest("needs-bundler", needs("peerDependencies", "bundler"))), withFiles(manifest("bundler", bundles), "node_modules/in/package.json", bad("in")),
		}},
		{"unshipped", "unshipped@1.0.0", []npmtest.Package{
			withFiles(manifest("half-bundler", bundles), "node_modules/in/package.json", manifest("in", needs("dependencies", "unshipped"))), withFiles(bad("unshipped")),
		}},
		{"stray", "stray@1.0.0 (bundled in with-stray@1.0.0)", []npmtest.Package{
			withFiles(manifest("with-stray", bundles), "node_modules/stray/package.json", bad("stray")), plain("stray"),
		}},
		{"claimed", "claimed@1.0.0", []npmtest.Package{falselyBundled, withFiles(bad("claimed"))}},
		{"listed", "listed@1.0.0", []npmtest.Package{withFiles(manifest("needs-listed", needs("dependencies", "listed"))), listedOnly}},
		{"packed", "packed@1.0.0", []npmtest.Package{withFiles(manifest("needs-packed", needs("dependencies", "packed"))), packedOnly}},
		{"gyp", "no-gypfile@1.0.0", []npmtest.Package{withFiles(manifest("no-gypfile", `"gypfile":false`, needs("dependencies", "gyp")), "binding.gyp", ""),
			withFiles(manifest("gyp", `"bin":{"node-gyp":"run"}`), "run", "#!/bin/sh\n"+nosy("gyp"))}},
		{"variable", "variable@1.0.0", []npmtest.Package{
			withFiles(manifest("variable", fmt.Sprintf(`"scripts":{"postinstall":%q,"inner":%q}`, `"$npm_node_execpath" "$npm_execpath" run inner || true`, nosy("variable")))),
		}},
	}

	install := []string{"install"}
	for _, tc := range cases {
		for _, p := range tc.packages {
			server.Publish(p)
		}
		name := strings.Split(tc.packages[0].Files["package.json"], `"`)[3]
		install = append(install, name)
		got := n.mustCheck(t, Request{Package: name})
		if got.outcome() != "rejected ran_read_credentials" || !strings.Contains(got.Attestation.Payload, `"packageAtFault":"`+tc.atFault+`"`) {
			t.Errorf("%s: want %s at fault, got %v", name, tc.atFault, got)
		}
	}

	project := server.NewProject(t)
	for i, args := range [][]string{install, {"install"}, {"install"}} {
		if i == 2 {
			_ = os.RemoveAll(filepath.Join(project.Dir, "node_modules"))
		}
		if output, err := project.Npm(args...); err != nil {
			t.Fatal(err, output)
		}
	}
	for _, tc := range cases {
		if _, err := os.Stat(filepath.Join(project.Home, "ran-"+tc.script)); err != nil {
			t.Errorf("npm did not run the script of %s", tc.script)
		}
	}
}

func TestWhatCannotBeFollowedIsNotApproved(t *testing.T) {
	const bundles = `"bundleDependencies":["in"]`
	for what, p := range map[string]npmtest.Package{
		"npm-shrinkwrap.json":  withFiles(manifest("a"), "npm-shrinkwrap.json", "{"),
		"a lock file":          withFiles(manifest("a", bundles), "node_modules/.package-lock.json", "{}"),
		"workspaces":           withFiles(manifest("a", bundles, `"workspaces":["w"]`), "w/package.json", "{}"),
		"nothing bundles it":   withFiles(manifest("a", bundles), "node_modules/b/package.json", manifest("b")),
		"cannot be read":       withFiles(manifest("a", bundles), "node_modules/in/package.json", "{"),
		"outside the registry": withFiles(manifest("a", `"optionalDependencies":{"b":"user/repo"}`)),
	} {
		n, server := newNotary(t, newCountingRunner())
		server.Publish(p)
		server.Publish(withFiles(manifest("app", `"dependencies":{"a":"1"}`)))
		for _, name := range []string{"a", "app"} {
			got := n.mustCheck(t, Request{Package: name})
			if got.outcome() != "manual_review unsupported_dependency" || got.PackageAtFault != "a@1.0.0" || !strings.Contains(got.VerdictReason, what) {
				t.Errorf("%s: %v", what, got)
			}
		}
	}
}

func TestAFailedFetchIsRetriedOrInconclusive(t *testing.T) {
	for _, path := range []string{"/b", "/b/-/b-1.0.0.tgz"} {
		for _, tc := range []struct {
			statuses []int
			want     string
		}{
			{[]int{http.StatusServiceUnavailable, 0}, "approved ran_ok"},
			{[]int{http.StatusTooManyRequests, http.StatusRequestTimeout}, "approved ran_ok"},
			{[]int{500, 502, 503}, "manual_review dependencies_unavailable"},
			{[]int{http.StatusForbidden}, "manual_review dependencies_unavailable"},
		} {
			n, server := newNotary(t, newCountingRunner())
			server.Publish(withFiles(manifest("a", `"optionalDependencies":{"b":"1"}`)))
			server.Publish(withFiles(manifest("b", postinstall("true"))))
			server.Fail(path, tc.statuses...)
			if got := n.mustCheck(t, Request{Package: "a"}); got.outcome() != tc.want {
				t.Errorf("%s answering %v: %v", path, tc.statuses, got)
			}
			again := n.mustCheck(t, Request{Package: "a"})
			if again.Cached != (tc.want == "approved ran_ok") || !slices.Equal(again.InstallSteps, []string{"b@1.0.0 postinstall: true"}) {
				t.Errorf("after %s answered %v: %v", path, tc.statuses, again)
			}
		}
	}
}

func TestARecordIsCachedOnlyWhileItsDependenciesStayTheSame(t *testing.T) {
	r := newCountingRunner()
	first, server := newNotary(t, r)
	server.Publish(withFiles(manifest("a", `"dependencies":{"b":"1"}`, `"optionalDependencies":{"c":"1"}`)))
	expect := func(cached bool, dependencies ...string) {
		t.Helper()
		// A new notary has no metadata in memory.
		n := must(New(t.Context(), Config{Keys: first.keys, Registry: server.URL, CAFile: server.CAFile, CacheMiB: 1, Log: first.log}, r))
		if got := n.mustCheck(t, Request{Package: "a"}); got.Cached != cached || !slices.Equal(got.Dependencies, dependencies) {
			t.Errorf("want cached %v with %v, got %v", cached, dependencies, got)
		}
	}
	server.Publish(plain("b"))
	expect(false, "b@1.0.0")
	server.Publish(withFiles(`{"name":"b","version":"2.0.0"}`))
	expect(true, "b@1.0.0")
	server.Publish(withFiles(`{"name":"b","version":"1.0.1"}`))
	expect(false, "b@1.0.1")
	server.Publish(plain("c"))
	expect(false, "b@1.0.1", "c@1.0.0")
	expect(true, "b@1.0.1", "c@1.0.0")
}

func TestScriptsShareTheTimeOfACheck(t *testing.T) {
	n, server := newNotary(t, realRunner(t, 0))
	server.Publish(withFiles(manifest("slow", postinstall("sleep 60"))))
	server.Publish(withFiles(manifest("app", postinstall("sleep 60"), `"dependencies":{"slow":"1"}`)))
	ctx, cancel := context.WithTimeout(t.Context(), reportTime+2*time.Second)
	defer cancel()
	got := must(n.Check(ctx, Request{Package: "app"}, func(string) {}))
	if got.outcome() != "manual_review step_timed_out" || !got.Ran || got.PackageAtFault != "app@1.0.0" {
		t.Error(got)
	}
}

func TestTooManyScripts(t *testing.T) {
	r := newCountingRunner()
	n, server := newNotary(t, r)
	p := withFiles(manifest("a", `"bundleDependencies":["p0"]`))
	for i := range maxScripts + 1 {
		p.Files[fmt.Sprintf("node_modules/p%d/package.json", i)] = manifest("p", postinstall("true"))
	}
	server.Publish(p)
	if got := n.mustCheck(t, Request{Package: "a"}); got.outcome() != "manual_review run_incomplete" || r.runs.Load() != 0 {
		t.Error(got.outcome())
	}
}
