// Package rig starts real gateways for tests, the mcpgate binary and Envoy on
// loopback, and has a [Client] to call them with.
//
//	up := fake.NewUpstream(t)
//	gw := rig.Run(t, "--api-url", up.URL)
//	gw.Client().Key(fake.AgentKey).Call(t, "kenwea.wallet.getBalance", `{}`)
package rig

import (
	"cmp"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"mcpgate/envoy"
	"mcpgate/internal/testkit"
)

// Envoy returns the path in MCPGATE_ENVOY, or else that of the Envoy from `make envoy`.
func Envoy(t testing.TB) string {
	t.Helper()
	path, err := envoy.Find(t.Context(), cmp.Or(os.Getenv("MCPGATE_ENVOY"), filepath.Join(testkit.Root(t), ".tools", "envoy")))
	if err != nil {
		t.Fatal(err)
	}
	return path
}

// InProcess reports whether every gateway runs its gate inside Envoy, as under `make in-process`.
func InProcess() bool { return os.Getenv("MCPGATE_IN_PROCESS") != "" }

// NeedsProcessor skips a test, in process, that is about the processor and Envoy being apart.
func NeedsProcessor(t testing.TB) {
	t.Helper()
	if InProcess() {
		t.Skip("in process, there is no separate processor")
	}
}

// Command prepares mcpgate with args, ignoring the developer's own settings.
// Leading NAME=value arguments go to its environment, as in a shell.
func Command(t testing.TB, args ...string) *exec.Cmd {
	t.Helper()
	env := slices.DeleteFunc(os.Environ(), func(v string) bool {
		return strings.HasPrefix(v, "KENWEA_") || strings.HasPrefix(v, "MCPGATE_") || strings.HasPrefix(v, "MCPHOST_")
	})
	variables, args := splitVariables(args)
	temporary := testkit.ShortTempDir(t)
	if err := os.Chmod(temporary, 0o711); err != nil { //nolint:gosec // under root, the sandbox's users must enter it
		t.Fatal(err)
	}
	if InProcess() {
		env = append(env, "MCPGATE_IN_PROCESS=true", "MCPGATE_MODULE="+testkit.Module(t))
	}
	cmd := exec.Command(testkit.Binary(t), args...)
	cmd.Env = slices.Concat(env, []string{"MCPGATE_ENVOY=" + Envoy(t), "TMPDIR=" + temporary, "XDG_STATE_HOME=" + t.TempDir(), "GORACE=atexit_sleep_ms=0"}, variables)
	return cmd
}

var variable = regexp.MustCompile(`^\w+=`)

func splitVariables(args []string) (variables, rest []string) {
	n := 0
	for n < len(args) && variable.MatchString(args[n]) {
		n++
	}
	return args[:n], args[n:]
}

// Start runs a [Command] and waits until it is ready.
func Start(t testing.TB, args ...string) *testkit.Process {
	t.Helper()
	return start(t, Command(t, args...))
}

func start(t testing.TB, cmd *exec.Cmd) *testkit.Process {
	t.Helper()
	p := testkit.Launch(t, cmd)
	p.Await(t, "mcpgate is ready", func() bool { return strings.Contains(p.Stdout(), "Ready.") })
	return p
}
