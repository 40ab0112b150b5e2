package pypi

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"mcpgate/host/runner/wheels/wheelstest"
	"mcpgate/notary/fetch"
	"mcpgate/notary/install"
	"mcpgate/sandbox/runner"
)

var python311 = install.Options{Runner: runner.Info{Python: "3.11.2", PythonABI: "cp311", Libc: "glibc 2.36"}}

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func newIndex(urls ...string) *Index {
	return must(NewIndex(urls, must(fetch.New(fetch.Options{}))))
}

func planOf(t *testing.T, x *Index, spec string, o install.Options) (*install.Plan, error) {
	o.Dir = t.TempDir()
	r, err := x.Resolve(t.Context(), spec, o)
	if err != nil {
		return nil, err
	}
	archive, err := x.Download(t.Context(), r, o)
	if err != nil {
		return nil, err
	}
	return x.Plan(t.Context(), install.Artifact{Release: r, Ref: r.Ref(), Archive: archive}, o)
}

func files(plan *install.Plan) string {
	var names []string
	for _, pin := range plan.Pins() {
		names = append(names, strings.TrimSuffix(pin.File, "-py3-none-any.whl")+map[bool]string{true: "*"}[pin.Direct])
	}
	return strings.Join(names, " ")
}

func TestSpecs(t *testing.T) {
	t.Parallel()
	x := wheelstest.NewIndex(t)
	x.AddWheel("a_b", "1.0", nil, `c; extra == "with_c"`)
	x.AddWheel("a_b", "2.0", nil)
	x.AddWheel("c", "1", nil)
	x.AddWheel("c", "2", nil)
	x.AddWheel("old", "1", nil, "c<2")
	x.AddWheel("clash", "1", nil, "old", "c>=2")
	x.AddWheel("ping", "1", nil, "pong==2")
	x.AddWheel("ping", "2", nil, "pong==1")
	x.AddWheel("pong", "1", nil, "ping==1")
	x.AddWheel("pong", "2", nil, "ping==2")
	x.AddWheel("garbled", "1", nil, "c; os_name")
	x.AddWheel("kernel", "1", nil, `c; platform_release >= "5"`)
	x.AddWheel("future", "1", map[string]string{"future-1.dist-info/METADATA": "Name: future\nVersion: 1\nRequires-Python: >=3.12\n"})
	x.AddTaggedWheel("windows", "1", "py3-none-win_amd64", nil)
	x.Change(x.AddWheel("gone", "1", nil), func(f *wheelstest.File) { f.Yanked = true })
	x.Change(x.AddWheel("altered", "1", nil), func(f *wheelstest.File) { f.Content = append(f.Content, 0) })
	x.Change(x.AddWheel("unhashed", "1", nil), func(f *wheelstest.File) { f.SHA256 = "" })
	extra := wheelstest.NewIndex(t)
	extra.AddWheel("private", "1", nil, "c")
	index := newIndex(extra.MirrorURL, x.ModernURL)

	for spec, want := range map[string]string{
		"A.B":                      "a_b-2.0*",
		"a-b@latest":               "a_b-2.0*",
		"a-b@1":                    "a_b-1.0*",
		" a-b [With.C] (>=1, <2) ": "c-2 a_b-1.0*",
		"private":                  "c-2 private-1*",
		"kernel":                   "c-2 kernel-1*",
		"gone==1":                  "gone-1*",
		"gone":                     "has been yanked",
		"absent":                   "no package named absent",
		"c>5":                      "no release fits: c>5; the newest is 2",
		"windows":                  "is for Python 3.11.2 on Linux",
		"future":                   "needs Python >=3.12",
		"clash":                    "clash@1 needs c>=2, and old@1 needs c<2",
		"ping":                     "no release fits",
		"garbled":                  "not an environment marker",
		"altered":                  install.ErrIntegrity.Error(),
		"unhashed":                 install.ErrNoHash.Error(),
		"c=1":                      "not a version specifier",
		"../c":                     "not a requirement",
		"c @ https://c.invalid/c":  "no URL",
	} {
		plan, err := planOf(t, index, spec, python311)
		if err == nil && files(plan) != want || err != nil && !strings.Contains(err.Error(), want) {
			t.Errorf("%q: want %q, got %v, %v", spec, want, plan, err)
		}
	}
}

func TestADeadEndGoesBackToItsCause(t *testing.T) {
	t.Parallel()
	x := wheelstest.NewIndex(t)
	x.AddWheel("a", "1", nil)
	x.AddWheel("a", "2", nil, "z")
	x.AddWheel("z", "1", nil, "absent")
	requires := []string{"a"}
	for i := range 20 { // a million combinations that have nothing to do with it
		name := fmt.Sprint("m", i)
		x.AddWheel(name, "1", nil)
		x.AddWheel(name, "2", nil)
		requires = append(requires, name)
	}
	x.AddWheel("app", "1", nil, requires...)
	if got := files(must(planOf(t, newIndex(x.ModernURL), "app", python311))); !strings.HasPrefix(got, "a-1 m0-2") {
		t.Error(got)
	}
	if slices.Contains(x.Downloads(), "a-2-py3-none-any.whl") {
		t.Error("a wheel was downloaded for metadata that the index serves")
	}
}

func TestLookups(t *testing.T) {
	t.Parallel()
	x := wheelstest.NewIndex(t)
	x.AddWheel("app", "1", nil, "dep<2")
	x.AddWheel("dep", "1", nil)
	lookups := must(planOf(t, newIndex(x.ModernURL), "app", python311)).Lookups
	for _, step := range []struct {
		name, version string
		unchanged     bool
	}{{"app", "2", true}, {"dep", "2", true}, {"dep", "1.1", false}} {
		x.AddWheel(step.name, step.version, nil)
		if got := newIndex(x.ModernURL).Unchanged(t.Context(), lookups, python311); got != step.unchanged {
			t.Errorf("%+v: got %v", step, got)
		}
	}
}

func TestPins(t *testing.T) {
	t.Parallel()
	x := wheelstest.NewIndex(t)
	hash := func(name string) string { return install.Integrity("sha256", x.File(name).SHA256) }
	wheel, windows := x.AddWheel("a", "1.0", nil, "b"), x.AddTaggedWheel("a", "1.0", "py3-none-win_amd64", nil)
	source := x.AddSource("a", "1.0", map[string]string{"setup.py": `setup(setup_requires=["b", 'c'])`, "a.egg-info/requires.txt": "b\n[:os_name=='nt']\nabsent"})
	b := install.Pin{Name: "b", Version: "1", Integrity: hash(x.AddWheel("b", "1", nil))}
	x.AddWheel("c", "1", nil)
	x.AddWheel("setuptools", "70", nil)
	locked := func(pins ...install.Pin) (*install.Plan, error) {
		o := python311
		o.Dir = t.TempDir()
		return install.PlanLocked(t.Context(), newIndex(x.MirrorURL), pins, o)
	}
	a := func(digests ...string) install.Pin {
		return install.Pin{Name: "A", Version: "1", Integrity: strings.Join(digests, " ")}
	}

	if got := files(must(locked(a(hash(source), hash(windows), hash(wheel)), b))); got != "b-1 a-1.0*" {
		t.Error(got)
	}
	built := must(locked(a(hash(source)), b))
	x.AddWheel("setuptools", "71", nil)
	if got, again := files(built), files(must(locked(built.Pins()...))); got != "b-1 b-1 c-1 setuptools-70 a-1.0.tar.gz*" || again != got {
		t.Errorf("%s, and from its own pins %s", got, again)
	}
	if _, err := locked(a(hash(windows))); err == nil || !strings.Contains(err.Error(), "no pinned file of a==1 is for Python") {
		t.Error(err)
	}
	if _, err := locked(a(b.Integrity)); !errors.Is(err, install.ErrIntegrity) {
		t.Error(err)
	}
	pinned := a(hash(wheel))
	x.Change(wheel, func(f *wheelstest.File) { f.SHA256 = "" })
	must(locked(pinned))
	x.Change(wheel, func(f *wheelstest.File) { f.Content = append(f.Content, 0) })
	if _, err := locked(pinned); !errors.Is(err, install.ErrIntegrity) {
		t.Error(err)
	}
}

func TestOtherPythons(t *testing.T) {
	t.Parallel()
	for _, tc := range []struct{ abi, libc, machine, has, lacks string }{
		{"cp313", "musl", "x86_64", "cp39-abi3-musllinux_1_1_x86_64", "cp313-cp313-manylinux2014_x86_64"},
		{"cp313t", "glibc 2.28", "x86_64", "cp313-cp313t-manylinux_2_28_x86_64", "cp313-abi3-manylinux_2_28_x86_64"},
		{"cp313", "glibc 2.28", "aarch64", "cp313-cp313-manylinux2014_aarch64", "cp313-cp313-manylinux1_aarch64"},
	} {
		if tags := supportedTags(13, tc.abi, platformTags(tc.libc, tc.machine)); !slices.Contains(tags, tc.has) || slices.Contains(tags, tc.lacks) {
			t.Errorf("%+v", tc)
		}
	}
}
