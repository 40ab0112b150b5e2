package pypi

import (
	"bytes"
	"os"
	"os/exec"
	"path"
	"slices"
	"strings"
	"testing"

	"github.com/go-json-experiment/json"
	"github.com/google/go-cmp/cmp"

	"mcpgate/host/runner/wheels/wheelstest"
	"mcpgate/internal/testkit"
	"mcpgate/notary/install"
	"mcpgate/sandbox/runner"
)

// python runs a script under a Python that has pip, and reads the JSON that it prints.
func python[T any](t *testing.T, input any, script string) (result T) {
	t.Helper()
	const findPip = `import glob, json, sys
sys.path += glob.glob("/usr/share/python-wheels/pip-*.whl")
try: import pip
except ImportError: sys.exit(99)
given = json.load(sys.stdin)
`
	var stderr strings.Builder
	cmd := exec.CommandContext(t.Context(), "python3", "-Ic", findPip+script)
	cmd.Stdin, cmd.Stderr, cmd.Env = bytes.NewReader(must(json.Marshal(input))), &stderr, append(os.Environ(), "PIP_CONFIG_FILE="+os.DevNull)
	output, err := cmd.Output()
	if code := cmd.ProcessState.ExitCode(); code == 99 || code == -1 {
		testkit.SkipOutsideCI(t, "this test needs python3 with pip")
	}
	if err != nil || json.Unmarshal(output, &result) != nil {
		t.Fatal(err, string(output), stderr.String())
	}
	return result
}

// describeSelf is what the runner would report of that Python.
const describeSelf = `
import os, platform
info = {"Python": platform.python_version(), "PythonABI": "cp%d%d" % sys.version_info[:2] + sys.abiflags, "Libc": os.confstr("CS_GNU_LIBC_VERSION")}
`

func TestVersionsMarkersAndTagsArePips(t *testing.T) {
	t.Parallel()
	var given struct{ Versions, Specifiers, Markers []string }
	given.Versions = strings.Fields(`0.9 1.0.dev1 1.0a1.dev2 1.0a1 1.0-BETA.2 1.0c1 1.0rc1.post1 1 1.0.0 1.0+cpu 1.0+cpu.2 1.0+7
		1.0.post1.dev1 1.0-1 1.0.r2 1.0.0.0.1 v1.1 1.4.5 1.4.5.1 1.10 2.0b1 2.0 1!0.5`)
	for operator := range strings.FieldsSeq("== != <= >=") {
		for v := range strings.FieldsSeq("1 1.0.0 1.0a1 1.0.post1 1.4.5 1!0.5") {
			given.Specifiers = append(given.Specifiers, operator+v)
		}
	}
	given.Specifiers = append(given.Specifiers, strings.Fields("==1.* !=1.4.* ==1.0+cpu !=1.0+7 ===1.0.0 ~=1.4.5 ~=1.0 ~=1.1a1 <1.0 <2 <2.0rc1 >1.0 >0.9 >1.4.5 >=1,<1.5,!=1.1")...)
	given.Markers = []string{
		`python_version >= "3.8"`, `python_version < '3.10'`, `"3.8" < python_version`, `python_full_version ~= "3.8"`, `python_version == "3.*"`,
		`python_version in "2.6 2.7"`, `sys_platform=="linux"and os.name!='nt'`, `"lin" in sys_platform`, `platform_machine not in "ppc64le s390x"`,
		`os_name == "posix" or os_name == "nt" and sys_platform == "win32"`, `(os_name == "posix" or os_name == "nt") and sys_platform == "win32"`,
		`platform_python_implementation != "PyPy" and implementation_name == "cpython"`, `extra == "fast"`, `extra == "slow"`, `platform_system == "Linux"`,
	}
	theirs := python[struct {
		Info         runner.Info
		Sorted, Tags []string
		Allowed      [][]string
		Holding      []string
	}](t, given, describeSelf+`
from pip._vendor.packaging import markers, specifiers, tags, version
json.dump({
    "Info": info, "Tags": [str(tag) for tag in tags.sys_tags()], "Sorted": sorted(reversed(given["Versions"]), key=version.Version),
    "Allowed": [[v for v in given["Versions"] if specifiers.SpecifierSet(s).contains(v, prereleases=True)] for s in given["Specifiers"]],
    "Holding": [m for m in given["Markers"] if markers.Marker(m).evaluate({"extra": "fast"})],
}, sys.stdout)`)

	parsed := func(text string) version {
		v, ok := parseVersion(text)
		if !ok {
			t.Fatal(text, "is no version")
		}
		return v
	}
	same := func(what string, want, got []string) {
		if !slices.Equal(want, got) {
			t.Errorf("%s differ from pip's:\n%s", what, cmp.Diff(want, got))
		}
	}
	sorted := slices.Clone(given.Versions)
	slices.Reverse(sorted)
	slices.SortStableFunc(sorted, func(a, b string) int { return parsed(a).compare(parsed(b)) })
	same("the sorted versions", theirs.Sorted, sorted)
	for i, text := range given.Specifiers {
		all := must(parseSpecifiers(text))
		same("the versions in "+text, theirs.Allowed[i], slices.DeleteFunc(slices.Clone(given.Versions), func(v string) bool { return !all.allow(parsed(v)) }))
	}
	target := newTarget(theirs.Info)
	same("the markers that hold", theirs.Holding, slices.DeleteFunc(given.Markers, func(m string) bool { return !must(target.holds(m, selection{extra: "fast"})) }))

	// pip has moved the tags of a local build, which no public index serves, from last to first. Its older
	// copies of packaging lack cp3X-none-any, which pip adds itself.
	varies := func(tag string) bool {
		return strings.Contains(tag, "-linux_") || tag == theirs.Info.PythonABI+"-none-any"
	}
	tags := supportedTags(target.python.number(1), theirs.Info.PythonABI, platformTags(theirs.Info.Libc, target.variables["platform_machine"]))
	same("the tags", slices.DeleteFunc(theirs.Tags, varies), slices.DeleteFunc(tags, varies))
}

// Each dependency of "all" is a case of its own, so that pip has to run only once.
func TestResolvingIsPips(t *testing.T) {
	t.Parallel()
	x := wheelstest.NewIndex(t)
	add := func(lines string) {
		for line := range strings.Lines(strings.TrimSpace(lines)) {
			release, requires, _ := strings.Cut(strings.TrimSpace(line), ": ")
			words := strings.Fields(release)
			for _, v := range words[1:] {
				x.AddWheel(words[0], v, nil, strings.FieldsFunc(requires, func(r rune) bool { return r == '|' })...)
			}
		}
	}
	add(`
		all 1: Odd.Name|stable|eager>=1.0b1|only_pre|yanked|yanked_pin==2|too_new|tagged|stable_abi|extras[Fast]|late|back|lost|cycle_a|nowhere; os_name == "nt"
		all 2: stable<1
		odd_name 1.9 1.10
		stable 1 2rc1
		eager 1 2rc1
		only_pre 1a1 1a2
		yanked 1 2
		yanked_pin 1 2
		too_new 1 2
		extras 1: fast_a; extra == "fast"|slow; extra == "slow"|unused; extra == "unused"
		fast_a 1: extras[slow]
		slow 1
		late 1: late_a|late_b
		late_a 1
		late_a 2: orphan
		orphan 1
		late_b 1: late_a
		late_b 2: late_a<2
		back 1: back_a|back_b|back_c
		back_a 1: shared==1
		back_a 2: shared==2
		back_b 1 2 3
		back_c 1 2: shared<2
		shared 1 2
		lost 1
		lost 2: absent
		cycle_a 1: cycle_b
		cycle_b 1: cycle_a`)
	x.Change("yanked-2-py3-none-any.whl", func(f *wheelstest.File) { f.Yanked = true })
	x.Change("yanked_pin-2-py3-none-any.whl", func(f *wheelstest.File) { f.Yanked = true })
	x.Change("too_new-2-py3-none-any.whl", func(f *wheelstest.File) { f.RequiresPython = ">=4" })
	x.AddSource("stable", "1", nil)
	machine := newTarget(runner.Info{}).variables["platform_machine"]
	for tag := range strings.FieldsSeq("py3-none-any py3-none-manylinux2014_M py3-none-manylinux_2_24_M py3-none-manylinux_2_99_M py3-none-musllinux_1_2_M py3-none-win_amd64") {
		x.AddTaggedWheel("tagged", "1", strings.ReplaceAll(tag, "M", machine), nil)
	}
	for python := range strings.FieldsSeq("cp37-abi3 cp38-abi3 cp399-abi3 cp36-cp36m py2.py3-none") {
		x.AddTaggedWheel("stable_abi", "1", python+"-manylinux_2_17_"+machine+".manylinux2014_"+machine, nil)
	}

	theirs := python[struct {
		Info runner.Info
		URLs []string
	}](t, []string{x.MirrorURL, t.TempDir() + "/report"}, describeSelf+`
from pip._internal.cli.main import main
assert not main("install all --isolated --dry-run -qq -I --no-cache-dir --disable-pip-version-check".split() + ["-i", given[0], "--report", given[1]])
json.dump({"Info": info, "URLs": [p["download_info"]["url"] for p in json.load(open(given[1]))["install"]]}, sys.stdout)`)
	var want []string
	for _, u := range theirs.URLs {
		want = append(want, path.Base(u))
	}
	slices.Sort(want)
	for _, url := range []string{x.MirrorURL, x.ModernURL} {
		var got []string
		for _, pin := range must(planOf(t, newIndex(url), "all", install.Options{Runner: theirs.Info})).Pins() {
			got = append(got, pin.File)
		}
		slices.Sort(got)
		if diff := cmp.Diff(want, got); diff != "" {
			t.Error(url, diff)
		}
	}
}
