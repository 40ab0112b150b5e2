package testkit

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime/debug"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/gofrs/flock"
)

// Binary returns the path of mcpgate, built from the current source, and with
// the race detector if the test has it. The tests of all packages share one
// binary under bin/test, which is rebuilt only when the go command finds it stale.
func Binary(t testing.TB) string {
	t.Helper()
	path, err := binary()
	check(t, err)
	return path
}

// Root returns the folder that holds go.mod.
func Root(t testing.TB) string {
	t.Helper()
	dir, err := root()
	check(t, err)
	return dir
}

var root = sync.OnceValues(func() (string, error) {
	goMod, err := runGo(nil, "env", "GOMOD")
	return filepath.Dir(goMod), err
})

// Module is [Binary] for the library that Envoy loads. It never has the race detector, whose memory layout is not Envoy's.
func Module(t testing.TB) string {
	t.Helper()
	path, err := module()
	check(t, err)
	return path
}

var module = sync.OnceValues(func() (string, error) {
	return withBuildLock(false, func(dir string) (string, error) {
		file := filepath.Join(dir, "libmcpgate.so")
		_, err := runGo(nil, "build", "-tags=module", "-buildmode=c-shared", "-race=false", "-buildvcs=false", "-ldflags=-w", "-o", file, "mcpgate/cmd/mcpgate")
		return file, err
	})
})

var binary = sync.OnceValues(func() (string, error) { return withBuildLock(Race(), buildBinary) })

// withBuildLock gives build the folder for its output.
func withBuildLock(race bool, build func(dir string) (string, error)) (string, error) {
	top, err := root()
	if err != nil {
		return "", err
	}
	dir := filepath.Join(top, "bin", "test")
	if race {
		dir = filepath.Join(dir, "race")
	}
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return "", err
	}
	// `go test` runs each package in its own process, several at once.
	lock := flock.New(filepath.Join(dir, "lock"))
	if err := lock.Lock(); err != nil {
		return "", err
	}
	defer lock.Close()
	return build(dir)
}

func buildBinary(dir string) (string, error) {
	onCommand := func(args ...string) (string, error) {
		args = append(args, fmt.Sprint("-race=", Race()), "-buildvcs=false", "mcpgate/cmd/mcpgate")
		return runGo([]string{"GOBIN=" + dir}, args...)
	}
	sources, err := onCommand("list", "-deps", "-f", sourcesTemplate)
	if err != nil {
		return "", err
	}
	// `go test` reuses a cached result until a file or folder that the test opened changes.
	for source := range strings.SplitSeq(sources, "\n") {
		if file, err := os.Open(source); err == nil {
			file.Close()
		}
	}
	// `go install` touches even a current binary, which would discard every cached result.
	stale, err := onCommand("list", "-f", "{{.Stale}}")
	if stale == "true" {
		_, err = onCommand("install")
	}
	return filepath.Join(dir, "mcpgate"), err
}

// sourcesTemplate lists go.mod, and the folder and embedded files of each package in this module.
const sourcesTemplate = `{{if and .Module .Module.Main}}{{.Module.GoMod}}
{{.Dir}}{{range .EmbedFiles}}
{{$.Dir}}/{{.}}{{end}}{{end}}`

func runGo(env []string, args ...string) (string, error) {
	var stderr strings.Builder
	cmd := exec.Command("go", args...)
	cmd.Env = append(os.Environ(), env...)
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	if err != nil {
		return "", fmt.Errorf("go %s: %w\n%s", args[0], err, &stderr)
	}
	return strings.TrimSpace(string(out)), nil
}

// Race reports whether the test was built with the race detector.
func Race() bool {
	info, _ := debug.ReadBuildInfo()
	return slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"})
}
