package notary

import (
	"fmt"
	"maps"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"mcpgate/host/runner/wheels/wheelstest"
	"mcpgate/notary/install"
	"mcpgate/notary/pypi"
	"mcpgate/sandbox/runner"
)

type files = map[string]string

// buildBackend makes a wheel of the folder "wheel", after running setup.py. It stands in for setuptools.
const buildBackend = `import os, shutil, sys
__legacy__ = sys.modules[__name__]
def get_requires_for_build_wheel():
    return open("wanted").read().split() if os.path.exists("wanted") else []
def build_wheel(folder):
    exec(open("setup.py").read())
    return os.path.basename(shutil.make_archive(folder + "/built", "zip", "wheel"))
`

func withIndex(t *testing.T, n *Notary) *wheelstest.Index {
	x := wheelstest.NewIndex(t)
	x.AddWheel("setuptools", "70", files{"setuptools/__init__.py": "", "setuptools/build_meta.py": buildBackend})
	n.index = must(pypi.NewIndex([]string{x.ModernURL}, n.fetcher))
	return x
}

// addSource adds a source distribution whose build gives a module, and whatever else is under wheel/.
func addSource(x *wheelstest.Index, name string, more files) string {
	all := files{"setup.py": "pass", "wheel/" + name + ".py": "", "wheel/" + name + "-1.dist-info/METADATA": "Name: " + name}
	maps.Copy(all, more)
	return x.AddSource(name, "1", all)
}

// The fixtures are harmless: they touch only the sandbox's decoys.
func TestPythonVerdicts(t *testing.T) {
	t.Parallel()
	n, _ := newNotary(t, realRunner(t, 0))
	x := withIndex(t, n)
	const readDecoy = `import os; open(os.path.expanduser("~/.ssh/id_rsa")).read()`
	x.AddWheel("quiet", "1", files{
		"quiet.py":          "import threading; threading.Timer(0, print, ['ticked']).start()",
		"tests/__init__.py": "1 / 0", "quietd.py": "import absent", "quiet-1.dist-info/entry_points.txt": "[console_scripts]\nquietd = quietd:main [daemon]",
	})
	x.AddWheel("spaced", "1", files{"space/inner/__init__.py": readDecoy, "fails_first.py": "raise SystemExit(1)"})
	x.AddWheel("debian", "1", files{"debian.py": "import requests"}) // which the sandbox's own tests need in the system's Python
	x.AddWheel("calm", "1", files{"calm.pth": "import os"})
	x.AddWheel("hooked", "1", files{"hooked-1.data/purelib/a.pth": readDecoy})
	x.AddWheel("innocent", "1", nil, "calm", "hooked")
	x.AddWheel("script", "1", files{"script.py": "def main():\n " + readDecoy, "script-1.dist-info/entry_points.txt": "[console_scripts]\nrun = script:main"})
	addSource(x, "setup", files{"setup.py": readDecoy})
	addSource(x, "built_hook", files{"wheel/b.pth": readDecoy})
	addSource(x, "dynamic", files{"wheel/dynamic-1.dist-info/METADATA": "Name: dynamic\nRequires-Dist: quiet"})
	addSource(x, "greedy", files{"wanted": "setuptools absent;extra=='all' quiet"})
	addSource(x, "in_tree", files{
		"pyproject.toml": "[build-system]\nrequires = []\nbuild-backend = 'own'\nbackend-path = ['tools']", "tools/own.py": buildBackend,
		"in_tree.egg-info/requires.txt": "calm<2,>=1\n[Fast:os_name=='nt']\nabsent", "setup.py": "import importlib.util as u; assert not u.find_spec('setuptools')",
		"wheel/in_tree-1.dist-info/METADATA": "Name: in_tree\nRequires-Dist: Calm (>=1,<2)\nRequires-Dist: absent; os_name == \"nt\" and extra == 'fast'",
	})

	for _, tc := range [][3]string{
		{"quiet", "approved no_install_steps", "| ticked"},
		{"spaced", "rejected load_read_credentials", "~/.ssh/id_rsa"},
		{"debian", "manual_review load_failed", "No module named 'requests'"},
		{"innocent", "rejected ran_read_credentials", `"packageAtFault":"hooked@1"`},
		{"script", "rejected start_read_credentials", "~/.ssh/id_rsa"},
		{"setup", "rejected ran_read_credentials", "build: setuptools.build_meta:__legacy__"},
		{"built-hook", "rejected ran_read_credentials", "The pth step"},
		{"dynamic", "manual_review install_step_failed", "gave dependencies that the source distribution does not declare: quiet"},
		{"greedy", "manual_review install_step_failed", "needs packages that the source distribution does not declare: quiet"},
		{"in-tree", "approved ran_ok", `"installSteps":["build: own","calm@1 pth: calm.pth"]`},
	} {
		t.Run(tc[0], func(t *testing.T) {
			t.Parallel()
			if got := n.mustCheck(t, Request{Package: "pypi:" + tc[0]}); got.outcome() != tc[1] || !strings.Contains(got.String(), tc[2]) {
				t.Errorf("want %s showing %q, got %v", tc[1], tc[2], got)
			}
		})
	}
}

func TestWhatTheSignerSeesOfPythonPackages(t *testing.T) {
	t.Parallel()
	r := newCountingRunner()
	r.info.Python = "3.11.2"
	n, server := newNotary(t, r)
	x := withIndex(t, n)
	x.Change(x.AddWheel("differs", "1", nil, "setuptools"), func(f *wheelstest.File) { f.Metadata = "Name: differs\nVersion: 1\n" })
	x.AddWheel("needs_differs", "1", nil, "differs")
	x.AddWheel("misnamed", "1", files{"misnamed-1.dist-info/METADATA": "Name: other\nVersion: 1\n"})
	x.AddZip("disguised-1.zip", files{"disguised-1.dist-info/METADATA": "Name: disguised\nVersion: 1", "setup.py": "pass"})
	x.AddWheel("folded", "1", files{"folded-1.dist-info/METADATA": "Name: folded\rVersion: 1\nFrom nobody\nrequires-dist:\n absent\n\nText"})
	x.Change(x.AddWheel("altered", "1", nil), func(f *wheelstest.File) { f.Content = append(f.Content, 0) })
	x.AddWheel("linked", "1", nil, "far @ git+https://git.invalid/far.git")
	x.AddWheel("leaks", "1", files{"data/note": `ghp_` + strings.Repeat("aB3dE5gH7jK9", 3)})
	x.AddWheel("lacking", "1", nil, `absent; extra == "more"`)
	addSource(x, "tool", nil)
	addSource(x, "needs_tool", files{"pyproject.toml": "[build-system]\nrequires = ['tool']"})
	x.AddZip("zipped-1.zip", files{"zipped-1/PKG-INFO": "Name: zipped\nVersion: 1", "zipped-1/setup.py": "pass"})
	x.AddZip("plain.zip", files{"a.txt": ""})
	x.AddZip("escapes-1-py3-none-any.whl", files{"../a": ""})
	both := addSource(x, "both", files{"package.json": `{"name":"both","version":"1.0.0"}`})
	named := func(spec string) Request { return Request{Package: spec} }
	served := func(name, as string) Request { return Request{ArtifactRef: server.Serve("/"+as, x.File(name).Content)} }
	at := func(name string) Request { return served(name, name) }

	for _, tc := range []struct {
		request     Request
		want, shows string
	}{
		{named("PyPI: Lacking==1"), "approved no_install_steps", `"artifactRef":"pkg:pypi/lacking@1?file_name=lacking-1-py3-none-any.whl"`},
		{named("pypi:lacking[more]"), "manual_review dependencies_unavailable", "no package named absent"},
		{named("pypi:differs"), "manual_review manifest_mismatch", ""},
		{named("pypi:needs-differs"), "manual_review manifest_mismatch", `"packageAtFault":"differs@1"`},
		{named("pypi:misnamed"), "manual_review manifest_mismatch", ""},
		{named("pypi:disguised"), "manual_review manifest_mismatch", ""},
		{named("pypi:folded"), "manual_review dependencies_unavailable", "no package named absent"},
		{named("pypi:altered"), "unchecked integrity_mismatch", ""},
		{named("pypi:linked"), "manual_review unsupported_dependency", "by URL (far)"},
		{named("pypi:needs-tool"), "manual_review unsupported_dependency", "has no wheel (tool@1)"},
		{named("pypi:leaks"), "manual_review secret_found", "data/note"},
		{at("lacking-1-py3-none-any.whl"), "approved no_install_steps", `"ecosystem":"pypi"`},
		{served("lacking-1-py3-none-any.whl", "download"), "approved no_install_steps", `"package":"lacking@1"`},
		{served("lacking-1-py3-none-any.whl", "lacking-1-py3-none-win32.whl"), "manual_review unsupported_dependency", "not for Python"},
		{at("tool-1.tar.gz"), "approved ran_ok", `"ecosystem":"pypi"`},
		{at("zipped-1.zip"), "approved ran_ok", `"ecosystem":"pypi"`},
		{at("plain.zip"), "manual_review unsupported_code", ""},
		{at("escapes-1-py3-none-any.whl"), "manual_review extract_failed", ""},
		{at(both), "manual_review unsupported_dependency", "package.json"},
		{served(both, "both.tgz"), "approved no_install_steps", `"ecosystem":"npm"`},
	} {
		if got := n.mustCheck(t, tc.request); got.outcome() != tc.want || !strings.Contains(got.String(), tc.shows) {
			t.Errorf("%+v: want %s showing %q, got %v", tc.request, tc.want, tc.shows, got)
		}
	}
	if again := n.mustCheck(t, named("pypi:lacking")); !again.Cached {
		t.Error(again)
	}
}

func TestAPythonInstallationCanBeMoved(t *testing.T) {
	t.Parallel()
	r := realRunner(t, 0)
	n, _ := newNotary(t, r)
	x := withIndex(t, n)
	var pins []install.Pin
	for name, file := range map[string]string{
		"base": addSource(x, "base", files{"wheel/space/b.py": "word = 'built'"}),
		"app": x.AddWheel("app", "1", files{
			"app-1.dist-info/entry_points.txt": "[console_scripts]\nentry = space.a:App.main [extra]",
			"app-1.data/scripts/plain":         "#!python\nimport space.a; space.a.App.main()",
			"app-1.data/data/share/word":       "shared",
			"app-1.data/platlib/space/a.py": "import sys, space.b\nclass App:\n def main():\n" +
				"  print(space.b.word, open(sys.prefix + '/share/word').read(), *sys.argv[1:])",
		}, "base"),
	} {
		pins = append(pins, install.Pin{Name: name, Version: "1", Integrity: install.Integrity("sha256", x.File(file).SHA256)})
	}
	plan := must(install.PlanLocked(t.Context(), n.index, pins, install.Options{Dir: t.TempDir(), Runner: must(r.Info(t.Context()))}))
	job := runner.Job{Inputs: plan.Inputs, CopyWorkTo: t.TempDir()}
	for _, step := range plan.Steps {
		job.Steps = append(job.Steps, step.Step)
	}
	report := must(r.Run(t.Context(), job))

	var printed []byte
	for _, command := range plan.Commands {
		output, _ := exec.CommandContext(t.Context(), filepath.Join(job.CopyWorkTo, command.Argv[0]), command.Name).CombinedOutput()
		printed = append(printed, output...)
	}
	if left := fmt.Sprint(must(filepath.Glob(job.CopyWorkTo + "/*/*/archive"))); string(printed) != "built shared entry\nbuilt shared plain\n" || left != "[]" {
		t.Errorf("printed %q, left %s, after %+v", printed, left, report)
	}
}
