// Package rig starts real gateways for tests: the mcpgate binary and Envoy on
// loopback, an [Upstream] that records what reaches it, and a [Client].
//
//	func TestMain(m *testing.M) { rig.Main(m) }
//
//	up := rig.NewUpstream(t)
//	gw := rig.Run(t, "--api-url", up.URL)
//	gw.Client().Key(rig.AgentKey).Call(t, "kenwea.wallet.getBalance", `{}`)
package rig

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime/debug"
	"slices"
	"strings"
	"sync"
	"testing"

	"mcpgate/envoy"
)

var binaryDir string

// Main runs a package's tests, and removes the binary that they shared.
func Main(m *testing.M) {
	var err error
	if binaryDir, err = os.MkdirTemp("", "mcpgate-test-"); err != nil {
		panic(err)
	}
	defer os.RemoveAll(binaryDir)
	m.Run()
}

// Binary returns the path of mcpgate, which has the race detector if the test does.
func Binary(t testing.TB) string { return must(t, build) }

// Envoy returns the path of MCPGATE_ENVOY, or else of the one from `make envoy`.
func Envoy(t testing.TB) string { return must(t, findEnvoy) }

var build = sync.OnceValues(func() (string, error) {
	if binaryDir == "" {
		return "", errors.New("call rig.Main from TestMain")
	}
	const command = "mcpgate/cmd/mcpgate"
	// `go test` reuses a result until a file that the test looked at changes.
	sources, err := goTool("list", "-deps", "-f", `{{if and .Module .Module.Main}}{{.Dir}}{{range .EmbedFiles}}
{{$.Dir}}/{{.}}{{end}}{{end}}`, command)
	if err != nil {
		return "", err
	}
	for source := range strings.SplitSeq(sources, "\n") {
		if file, err := os.Open(source); err == nil {
			file.Close()
		}
	}

	info, _ := debug.ReadBuildInfo()
	race := slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"})
	binary := filepath.Join(binaryDir, "mcpgate")
	_, err = goTool("build", fmt.Sprint("-race=", race), "-buildvcs=false", "-o", binary, command)
	return binary, err
})

var findEnvoy = sync.OnceValues(func() (string, error) {
	path := os.Getenv("MCPGATE_ENVOY")
	if path == "" {
		root, err := goTool("list", "-m", "-f", "{{.Dir}}")
		if err != nil {
			return "", err
		}
		path = filepath.Join(root, ".tools", "envoy")
	}
	return envoy.Find(context.Background(), path)
})

func goTool(args ...string) (string, error) {
	var stderr strings.Builder
	cmd := exec.Command("go", args...)
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	if err != nil {
		return "", fmt.Errorf("go %s: %w\n%s", args[0], err, &stderr)
	}
	return strings.TrimSpace(string(out)), nil
}

func must[T any](t testing.TB, get func() (T, error)) T {
	t.Helper()
	value, err := get()
	if err != nil {
		t.Fatal(err)
	}
	return value
}
