package e2e

import (
	"fmt"
	"log/slog"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/go-json-experiment/json"
	"github.com/prometheus/procfs"

	"mcpgate/e2e/rig"
	"mcpgate/envoy"
	"mcpgate/internal/testkit"
	"mcpgate/internal/testkit/mcptest"
)

func needsModule(t *testing.T) {
	t.Parallel()
	if !rig.InProcess() {
		t.Skip("`make in-process` runs this")
	}
}

func TestInProcessSaysWhatItLacks(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	module := testkit.WriteFile(t, dir, "libmcpgate.so", "")
	envoyOf := func(version string) string {
		file := testkit.WriteFile(t, dir, version, "#!/bin/sh\necho 'envoy  version: 0a1b/"+version+"/Clean/RELEASE/BoringSSL'\n")
		if err := os.Chmod(file, 0o700); err != nil {
			t.Fatal(err)
		}
		return file
	}
	for want, flags := range map[string][]string{
		"version 1.39.3 has an ABI that the module was not tested with": {"--module", module, "--envoy", envoyOf("1.39.3")},
		"version 1.41.0 has an ABI that the module was not tested with": {"--module", module, "--envoy", envoyOf("1.41.0")},
		"version 1.40.0-dev has an ABI that the module was not tested":  {"--module", module, "--envoy", envoyOf("1.40.0-dev")},
		"Run `make module`":  {"--module", filepath.Join(dir, "missing.so")},
		module + " is whole": {"--module", module}, // which Envoy cannot load
	} {
		out, err := rig.Command(t, append([]string{"run", "--demo", "--in-process", "--listen", "127.0.0.1:0", "--ops-listen", "127.0.0.1:0"}, flags...)...).CombinedOutput()
		if err == nil {
			t.Errorf("with %v it did not fail", flags)
		}
		testkit.Contains(t, string(out), want)
	}
}

func TestAFaultInTheModuleFailsOnlyItsRequest(t *testing.T) {
	needsModule(t)
	dir := testkit.ShortTempDir(t)
	bootstrap := envoy.Config{
		Listen: envoy.Address{Host: "127.0.0.1"}, Admin: &envoy.Address{Socket: filepath.Join(dir, "admin")},
		Module: filepath.Join(dir, "faulty.so"), MaxConnections: 100, MaxHeapBytes: 1 << 30,
	}
	if out, err := exec.Command("go", "build", "-tags=module", "-buildmode=c-shared", "-ldflags=-w", "-o", bootstrap.Module, "./testdata/faulty").CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, out)
	}
	command := envoy.Command{Binary: rig.Envoy(t), ConfigFile: filepath.Join(dir, "envoy.yaml"), AdminSocket: bootstrap.Admin.Socket, Log: slog.New(slog.DiscardHandler)}
	if err := bootstrap.WriteFile(command.ConfigFile); err != nil {
		t.Fatal(err)
	}
	proxy, err := command.Start(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	defer proxy.Stop()

	client := rig.NewClient("http://" + proxy.Addr.String() + "/mcp")
	for range 20 {
		client.Call(t, "any", `{}`).Fails(t, http.StatusInternalServerError, "outcome_unknown")
		client.With("Mcp-Session-Id", "s").Do(t, http.MethodDelete, nil).Fails(t, http.StatusInternalServerError, "outcome_unknown")
		hasStatus(t, rig.Get(t, client.URL+"/health"), http.StatusOK)
	}
}

// A service manager may signal every process of the service.
func TestASignalToBothProcessesStillDrains(t *testing.T) {
	needsModule(t)
	f := newFixture(t, rig.Run)
	finish := f.inFlight(t, f.agent.NewIdempotencyKey())
	_ = syscall.Kill(f.EnvoyPID, syscall.SIGTERM)
	f.Signal(syscall.SIGTERM)
	testkit.Eventually(t, "the listener closes", func() bool { return !listening(f.Gateway) })
	finish().OK(t)
	exitsWith(t, f.Gateway, 0)
}

func TestNoChildInheritsEnvoysSockets(t *testing.T) {
	needsModule(t)
	command, _ := json.Marshal(mcptest.Command(""))
	config := fmt.Sprintf(`endpoints:
  - {name: own, path: /mcp, auth: none, sources: [{name: c, mcp: {command: %s}}]}
  - {name: notary, path: /notary, auth: none, catalog: "builtin:notary", upstream: notary}`, command)
	gw := rig.Run(t, "--config", testkit.WriteFile(t, t.TempDir(), "mcpgate.yaml", config))
	gw.Client().Call(t, "c_pid", `{}`).OK(t)

	socketsOf := func(pid int) (sockets []string) {
		process, _ := procfs.NewProc(pid)
		targets, _ := process.FileDescriptorTargets() // a process that has ended has none
		return slices.DeleteFunc(targets, func(target string) bool { return !strings.HasPrefix(target, "socket:") })
	}
	all, _ := procfs.AllProcs()
	family, envoys := []int{gw.EnvoyPID}, socketsOf(gw.EnvoyPID)
	for i := 0; i < len(family); i++ {
		for _, process := range all {
			if stat, err := process.Stat(); err == nil && stat.PPID == family[i] {
				family = append(family, process.PID)
			}
		}
	}
	for _, child := range family[1:] {
		if slices.ContainsFunc(socketsOf(child), func(socket string) bool { return slices.Contains(envoys, socket) }) {
			t.Errorf("process %d holds one of Envoy's sockets", child)
		}
	}
	if len(family) < 4 {
		t.Errorf("Envoy, the runner, the supervisor and the server are %v", family)
	}
}
