package e2e

import (
	"fmt"
	"net/http"
	"os"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"mcpgate/e2e/rig"
	"mcpgate/internal/testkit"
	"mcpgate/internal/testkit/fake"
)

// openTerminal returns the two ends of a pseudo-terminal. Closing the window hangs it up.
func openTerminal(t *testing.T) (window, terminal *os.File) {
	t.Helper()
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	window, err := os.OpenFile("/dev/ptmx", os.O_RDWR|unix.O_NOCTTY, 0)
	must(err)
	must(unix.IoctlSetPointerInt(int(window.Fd()), unix.TIOCSPTLCK, 0))
	number, err := unix.IoctlGetUint32(int(window.Fd()), unix.TIOCGPTN)
	must(err)
	terminal, err = os.OpenFile(fmt.Sprint("/dev/pts/", number), os.O_RDWR|unix.O_NOCTTY, 0)
	must(err)
	t.Cleanup(func() { window.Close(); terminal.Close() })
	return window, terminal
}

// runInSession starts a gateway in a session of its own, through env(1) with these
// arguments. The terminal may be nil.
func runInSession(t *testing.T, terminal *os.File, envArguments ...string) fixture {
	t.Helper()
	up := fake.NewUpstream(t)
	cmd := rig.Command(t, "run", "--api-url", up.URL, "--listen", "127.0.0.1:0", "--ops-listen", "127.0.0.1:0", "--redis", "embedded")
	cmd.Path = testkit.NeedProgram(t, "env")
	cmd.Args = append(append([]string{"env"}, envArguments...), cmd.Args...)
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true, Setctty: terminal != nil}
	if terminal != nil {
		cmd.Stdin = terminal
	}
	p := testkit.Launch(t, cmd)
	p.Await(t, "mcpgate is ready", func() bool { return strings.Contains(p.Stdout(), "Ready.") })
	gw := &rig.Gateway{Process: p, URL: p.Printed("MCP endpoint"), OpsURL: p.Printed("Operations")}
	return fixture{gw, up, gw.Client().Key(fake.AgentKey)}
}

// defaultHangUp undoes a nohup that the tests themselves may run under.
const defaultHangUp = "--default-signal=HUP"

func TestClosingTheTerminalDrains(t *testing.T) {
	t.Parallel()
	window, terminal := openTerminal(t)
	f := runInSession(t, terminal, defaultHangUp)
	finish := f.inFlight(t, f.agent.NewIdempotencyKey())
	window.Close()
	f.Await(t, "the listener closes", func() bool { return !listening(f.Gateway) })
	_ = syscall.Kill(-f.PID(), syscall.SIGHUP) // A shell sends its jobs another.
	finish().OK(t)
	if code := f.Wait(t); code != 0 {
		t.Errorf("exit code %d", code)
	}
}

func TestNohupOutlivesTheTerminal(t *testing.T) {
	t.Parallel()
	window, terminal := openTerminal(t)
	f := runInSession(t, terminal, "nohup")
	window.Close()
	f.Signal(syscall.SIGHUP)
	f.agent.Call(t, balance, `{}`).OK(t)
	hasStatus(t, rig.Get(t, f.OpsURL+"/readyz"), http.StatusOK)
}

func TestAServiceKeepsServingAfterSIGHUP(t *testing.T) {
	t.Parallel()
	f := runInSession(t, nil, defaultHangUp)
	f.Signal(syscall.SIGHUP)
	f.Await(t, "the signal is logged", func() bool { return strings.Contains(f.Log(), "SIGHUP ignored") })
	f.agent.Call(t, balance, `{}`).OK(t)
	hasStatus(t, rig.Get(t, f.OpsURL+"/readyz"), http.StatusOK)
}
