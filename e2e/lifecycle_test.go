package e2e

import (
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"runtime"
	"strings"
	"syscall"
	"testing"

	"mcpgate/e2e/rig"
	"mcpgate/internal/testkit"
	"mcpgate/internal/testkit/fake"
)

func listening(gw *rig.Gateway) bool {
	u, _ := url.Parse(gw.URL)
	return testkit.Listening(u.Host)
}

func exitsWith(t *testing.T, gw *rig.Gateway, want int) {
	t.Helper()
	if code := gw.Wait(t); code != want {
		t.Errorf("exit code %d, want %d", code, want)
	}
	if syscall.Kill(gw.EnvoyPID, 0) == nil {
		t.Error("Envoy is still running")
	}
}

func TestSignalLetsCallsFinish(t *testing.T) {
	t.Parallel()
	tmp := testkit.ShortTempDir(t)
	f := newFixture(t, rig.Run, "TMPDIR="+tmp)
	hasStatus(t, rig.Get(t, f.OpsURL+"/readyz"), http.StatusOK)
	finish := f.inFlight(t, f.agent.NewIdempotencyKey())

	f.Signal(syscall.SIGTERM)
	testkit.Eventually(t, "the listener closes", func() bool { return !listening(f.Gateway) })
	hasStatus(t, rig.Get(t, f.OpsURL+"/readyz"), http.StatusServiceUnavailable)
	if r := finish().OK(t); !r.Closing {
		t.Error("the client was not told to close its connection")
	}
	exitsWith(t, f.Gateway, 0)
	if err := os.Remove(tmp); err != nil {
		t.Errorf("files were left behind: %v", err)
	}
}

func TestDrainDelayAndSecondSignal(t *testing.T) {
	t.Parallel()
	f := newFixture(t, rig.Run, "--drain-delay", "1h")
	f.Signal(syscall.SIGTERM)
	testkit.Eventually(t, "responses close their connection", func() bool { return f.agent.Call(t, balance, `{}`).OK(t).Closing })
	hasStatus(t, rig.Get(t, f.OpsURL+"/readyz"), http.StatusServiceUnavailable)

	f.inFlight(t, f.agent.NewIdempotencyKey())
	f.Signal(syscall.SIGTERM)
	exitsWith(t, f.Gateway, 0)
}

func TestIdleConnectionsDoNotDelayAStop(t *testing.T) {
	t.Parallel()
	f := newFixture(t, rig.Run)
	f.agent.Call(t, balance, `{}`).OK(t)
	f.agent.Over(rig.Transport(t, (*http.Protocols).SetUnencryptedHTTP2)).Call(t, balance, `{}`).OK(t)
	f.Signal(syscall.SIGINT)
	exitsWith(t, f.Gateway, 0)
	if strings.Contains(f.Log(), `"msg":"envoy"`) {
		t.Error("Envoy logged a warning")
	}
}

func TestEnvoysDeathEndsTheGateway(t *testing.T) {
	t.Parallel()
	gw := rig.Run(t, "--demo")
	if err := syscall.Kill(gw.EnvoyPID, syscall.SIGKILL); err != nil {
		t.Fatal(err)
	}
	exitsWith(t, gw, 1)
	testkit.Contains(t, gw.Log(), "Envoy process ended")
}

func TestEnvoyDiesWithTheGateway(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("only Linux signals a child when its parent dies")
	}
	t.Parallel()
	gw := rig.Run(t, "--demo")
	gw.Signal(syscall.SIGKILL)
	testkit.Eventually(t, "the listener closes", func() bool { return !listening(gw) })
}

func TestWithoutTheProcessorNothingIsForwarded(t *testing.T) {
	t.Parallel()
	rig.NeedsProcessor(t)
	up := fake.NewUpstream(t)
	gw := rig.RunSplit(t, up.URL)
	agent := gw.Client().Key(fake.AgentKey)
	agent.Call(t, balance, `{}`).OK(t)
	up.One(t)

	gw.Signal(syscall.SIGKILL)
	gw.Wait(t)
	r := agent.Call(t, balance, `{}`).Fails(t, http.StatusInternalServerError, "outcome_unknown")
	testkit.Contains(t, r.Header.Get("Content-Type"), "application/json")
	up.None(t)

	gw.StartProcessor(t)
	agent.Call(t, balance, `{}`).OK(t)
}

func TestProcessorAloneDrains(t *testing.T) {
	t.Parallel()
	up := fake.NewUpstream(t)
	gw := rig.RunSplit(t, up.URL)
	finish := fixture{up: up}.inFlight(t, gw.Client().Key(fake.AgentKey).NewIdempotencyKey())
	gw.Signal(syscall.SIGTERM)
	testkit.Eventually(t, "it is not ready", func() bool { return rig.Get(t, gw.OpsURL+"/readyz").Status != http.StatusOK })
	finish().OK(t)
	if code := gw.Wait(t); code != 0 {
		t.Errorf("exit code %d", code)
	}
}

func TestBusyPortIsNamed(t *testing.T) {
	t.Parallel()
	u, _ := url.Parse(rig.Run(t, "--demo").URL)
	for _, flag := range []string{"--listen", "--ops-listen"} {
		out, err := rig.Command(t, "run", "--demo", "--listen", "127.0.0.1:0", "--ops-listen", "127.0.0.1:0", flag, u.Host).CombinedOutput()
		if err == nil {
			t.Error("no failure")
		}
		testkit.Contains(t, string(out), u.Host+" is already in use", "with "+flag)
	}
}

func TestDemo(t *testing.T) {
	t.Parallel()
	production := fake.NewUpstream(t)
	gw := rig.Run(t, "MCPGATE_API_URL="+production.URL, "MCPGATE_REDIS="+production.Listener.Addr().String(),
		"MCPGATE_CONFIG=missing.yaml", "--demo")

	_, line, _ := strings.Cut(gw.Stdout(), "Try:\n")
	line, _, _ = strings.Cut(line, "\n\n")
	out, err := exec.Command("sh", "-c", line).CombinedOutput()
	if err != nil {
		t.Fatalf("%s\n%v: %s", line, err, out)
	}
	testkit.Contains(t, string(out), `"result":{"products":[{`)

	as := func(label string) rig.Client { return gw.Client().Key(gw.Printed(label)).NewIdempotencyKey() }
	as("Tourist key").Call(t, balance, `{}`).Fails(t, http.StatusOK, "operator_required")
	as("Restricted key").Call(t, "kenwea.marketplace.publish", `{`+listing+`}`).Fails(t, http.StatusOK, "publish_permission_denied")
	as("Agent key").Call(t, "kenwea.marketplace.publish", `{`+listing+`}`).OK(t)
	if identifies := production.TakeIdentifies(); len(identifies) != 0 {
		t.Errorf("the platform from the environment was called: %v", identifies)
	}
	production.None(t)
}

func TestADrainedEnvoyIsNotReady(t *testing.T) {
	t.Parallel()
	rig.NeedsProcessor(t)
	envoy := rig.RunSplit(t, fake.NewUpstream(t).URL).Envoy
	if err := errors.Join(envoy.CheckAccepting(t.Context()), envoy.Drain(t.Context(), 0)); err != nil {
		t.Fatal(err)
	}
	testkit.Contains(t, fmt.Sprint(envoy.CheckAccepting(t.Context())), "restart Envoy")
}

func TestConnectionsFitTheLimitOnOpenFiles(t *testing.T) {
	t.Parallel()
	cmd := rig.Command(t, "run", "--demo", "--listen", "127.0.0.1:0", "--ops-listen", "127.0.0.1:0")
	cmd.Path, cmd.Args = "/bin/sh", append([]string{"sh", "-c", `ulimit -n 900 && exec "$@"`, "sh"}, cmd.Args...)
	p := testkit.Launch(t, cmd)
	p.Await(t, "it lowers the limit", func() bool { return strings.Contains(p.Log(), `"maxConnections":300,"openFiles":900`) })
}
