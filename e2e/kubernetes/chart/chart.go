//go:build kubernetes

// Package chart renders the Helm chart, and runs its pods as local processes.
package chart

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"
	"testing"

	"github.com/go-json-experiment/json"
	"github.com/goccy/go-yaml"
)

// The release that [Render] makes.
const (
	Release   = "mcpgate"
	Namespace = "agents"
	// Notary names the notary's Deployment and Service.
	Notary = Release + "-notary"
)

// Path returns a path in the clone.
func Path(parts ...string) string {
	_, self, _, _ := runtime.Caller(0)
	return filepath.Join(filepath.Dir(self), "../../..", filepath.Join(parts...))
}

// Example returns the flag for a file in the chart's examples folder.
func Example(name string) string { return "--values=" + Path("helm/mcpgate/examples", name+".yaml") }

// Tool prepares a program that cannot see the developer's own clusters.
func Tool(t testing.TB, name string, args ...string) *exec.Cmd {
	cmd := exec.Command(name, args...)
	cmd.Env = []string{"PATH=" + os.Getenv("PATH"), "HOME=" + t.TempDir()}
	return cmd
}

// Output runs a program that must succeed.
func Output(t testing.TB, cmd *exec.Cmd) string {
	t.Helper()
	var stderr strings.Builder
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	if err != nil {
		t.Fatalf("%v: %v\n%s%s", cmd.Args, err, out, &stderr)
	}
	return string(out)
}

// Helm prepares `helm template` or `helm install` for the release.
func Helm(t testing.TB, verb string, flags ...string) *exec.Cmd {
	return Tool(t, "helm", append([]string{verb, Release, Path("helm/mcpgate"), "--namespace", Namespace}, flags...)...)
}

// Objects are YAML documents.
type Objects []string

// Render runs `helm template`.
func Render(t testing.TB, flags ...string) Objects {
	t.Helper()
	return regexp.MustCompile(`(?m)^---\n`).Split(Output(t, Helm(t, "template", flags...)), -1)[1:]
}

// All decodes the objects of one kind.
func All[T any](t testing.TB, objects Objects, kind string) (found []T) {
	t.Helper()
	for _, object := range objects {
		if strings.Contains(object, fmt.Sprintf("\nkind: %s\n", kind)) {
			found = append(found, Decode[T](t, object))
		}
	}
	return found
}

// One decodes the only object of a kind.
func One[T any](t testing.TB, objects Objects, kind string) T {
	t.Helper()
	found := All[T](t, objects, kind)
	if len(found) != 1 {
		t.Fatalf("there are %d objects of kind %s, want 1", len(found), kind)
	}
	return found[0]
}

// Decode reads YAML or JSON. A field's name matches in any case, and with or without underscores.
func Decode[T any](t testing.TB, text string) (value T) {
	t.Helper()
	data, err := yaml.YAMLToJSON([]byte(text))
	if err == nil {
		err = json.Unmarshal(data, &value, json.MatchCaseInsensitiveNames(true))
	}
	if err != nil {
		t.Fatalf("%v in:\n%.2000s", err, text)
	}
	return value
}

// At decodes the part of text that a YAML path such as $.a[0].b selects, which must exist.
func At(t testing.TB, text, path string, into any) {
	t.Helper()
	selector, err := yaml.PathString(path)
	var part any
	if err == nil {
		err = selector.Read(strings.NewReader(text), &part)
	}
	if err == nil {
		err = json.Unmarshal([]byte(JSON(t, part)), into, json.MatchCaseInsensitiveNames(true))
	}
	if err != nil {
		t.Fatalf("%s: %v", path, err)
	}
}

// JSON encodes a value.
func JSON(t testing.TB, value any) string {
	t.Helper()
	data, err := json.Marshal(value, json.Deterministic(true))
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}
