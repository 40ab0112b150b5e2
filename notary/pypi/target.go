package pypi

import (
	"cmp"
	"fmt"
	"runtime"
	"strings"

	"mcpgate/sandbox/runner"
)

// A target is the Python that packages are chosen for: CPython on Linux.
type target struct {
	python    version
	variables map[string]string // of markers
	ranks     map[string]int    // of the wheel tags that it supports; the best has the highest, and none has 0
}

// newTarget describes the runner's Python. If there is none, nothing will run, and a common one is assumed so that the package can still be scanned.
func newTarget(info runner.Info) *target {
	python, ok := parseVersion(info.Python)
	if !ok {
		python, _ = parseVersion("3.13.0")
	}
	machine := cmp.Or(map[string]string{"arm64": "aarch64"}[runtime.GOARCH], "x86_64") // the runner is on the signer's machine
	t := &target{python: python, ranks: map[string]int{}, variables: map[string]string{
		"python_version": fmt.Sprintf("%d.%d", python.number(0), python.number(1)), "python_full_version": python.text,
		"implementation_name": "cpython", "implementation_version": python.text,
		"platform_python_implementation": "CPython", "python_implementation": "CPython",
		"os_name": "posix", "sys_platform": "linux", "platform_system": "Linux", "platform_machine": machine,
		"platform_release": "", "platform_version": "", "extras": "", "dependency_groups": "",
	}}
	tags := supportedTags(python.number(1), info.PythonABI, platformTags(info.Libc, machine))
	for i, tag := range tags {
		t.ranks[tag] = len(tags) - i
	}
	return t
}

// supportedTags lists the tags of PEP 425 for Python 3.minor, in pip's order of preference.
func supportedTags(minor int64, abi string, platforms []string) (tags []string) {
	add := func(python, abi string) {
		for _, platform := range platforms {
			tags = append(tags, python+"-"+abi+"-"+platform)
		}
	}
	cpython := fmt.Sprint("cp3", minor)
	hasStableABI := !strings.Contains(abi, "t") // a free-threaded build has none
	add(cpython, cmp.Or(abi, cpython))
	if hasStableABI {
		add(cpython, "abi3")
	}
	add(cpython, "none")
	for older := minor - 1; older >= 2 && hasStableABI; older-- {
		add(fmt.Sprint("cp3", older), "abi3")
	}
	generic := []string{fmt.Sprint("py3", minor), "py3"}
	for older := minor - 1; older >= 0; older-- {
		generic = append(generic, fmt.Sprint("py3", older))
	}
	for _, python := range generic {
		add(python, "none")
	}
	platforms = []string{"any"}
	for _, python := range append([]string{cpython}, generic...) {
		add(python, "none")
	}
	return tags
}

func platformTags(libc, machine string) (tags []string) {
	if libc == "musl" { // which has been at 1.2 for longer than the sandbox's oldest kernel has existed
		return []string{"musllinux_1_2_" + machine, "musllinux_1_1_" + machine, "musllinux_1_0_" + machine, "linux_" + machine}
	}
	newest, oldest := 28, 17
	_, _ = fmt.Sscanf(libc, "glibc 2.%d", &newest) // the assumed Python has none
	if machine == "x86_64" {
		oldest = 5
	}
	aliases := map[int]string{17: "manylinux2014_", 12: "manylinux2010_", 5: "manylinux1_"}
	for minor := newest; minor >= oldest; minor-- {
		tags = append(tags, fmt.Sprintf("manylinux_2_%d_%s", minor, machine))
		if alias, ok := aliases[minor]; ok {
			tags = append(tags, alias+machine)
		}
	}
	return append(tags, "linux_"+machine)
}

// rank is that of the best tag in a wheel's name, or 0 if the wheel is for another Python or platform.
func (t *target) rank(n fileName) (best int) {
	for python := range strings.SplitSeq(n.python, ".") {
		for abi := range strings.SplitSeq(n.abi, ".") {
			for platform := range strings.SplitSeq(n.platform, ".") {
				best = max(best, t.ranks[python+"-"+abi+"-"+platform])
			}
		}
	}
	return best
}

// meets reports whether the target is one that a Requires-Python allows. pip ignores one that it cannot read.
func (t *target) meets(requiresPython string) bool {
	versions, _ := parseSpecifiers(requiresPython)
	return versions.allow(t.python)
}

func (t *target) String() string {
	return fmt.Sprintf("Python %s on Linux %s", t.python.text, t.variables["platform_machine"])
}
