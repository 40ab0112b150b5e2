package session

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/prometheus/procfs"

	"mcpgate/gate/upstream"
	"mcpgate/internal/testkit"
	"mcpgate/internal/testkit/mcptest"
	"mcpgate/mcpcore"
)

func (f *fixture) pid(owner string) int {
	f.t.Helper()
	pid, err := strconv.Atoi(f.call(owner, "pid", "{}").text())
	if err != nil {
		f.t.Fatal(err)
	}
	return pid
}

// awaitExit waits for each process that a text names as child=PID.
func awaitExit(t *testing.T, text string, count int) {
	t.Helper()
	children := regexp.MustCompile(`child=(\d+)`).FindAllStringSubmatch(text, -1)
	equal(t, "children", len(children), count)
	for _, child := range children {
		pid, _ := strconv.Atoi(child[1])
		testkit.Eventually(t, child[0]+" has exited", func() bool {
			process, _ := procfs.NewProc(pid)
			stat, err := process.Stat()
			return err != nil || stat.State == "Z"
		})
	}
}

// stubborn starts a grandchild that ignores SIGTERM, and outlasts testkit.Timeout.
const stubborn = `trap '' TERM; sh -c 'sleep 100 & echo child=$! >&2' </dev/null; `

// detached starts an orphan in a session of its own, as a daemon is, and a child of that.
const detached = `(setsid sh -c 'setsid sleep 100 & echo child=$! >&2; echo; wait' &) | read -r line; `

func TestNoChildIsLeft(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		script string
		end    func(*fixture)
	}{
		"closed":  {detached + `exec "$@"`, func(f *fixture) { f.Close(f.t.Context()) }},
		"crashed": {detached + `exec "$@"`, func(f *fixture) { f.call("ann", "crash", "{}") }},
		"supervisor stopped": {detached + `exec "$@"`, func(f *fixture) {
			server, _ := procfs.NewProc(f.pid("ann"))
			if stat, err := server.Stat(); err != nil || stat.PPID == os.Getpid() || syscall.Kill(stat.PPID, syscall.SIGTERM) != nil {
				f.t.Fatalf("the server has no supervisor: %v", err)
			}
		}},
		"deaf": {`echo child=$$ >&2; "$@"; sleep 100`, func(f *fixture) { f.Forget("ann") }},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := overStdio(t, script(legacy, stubborn+c.script), Options{})
			f.wantCount("ann", 1)
			f.awaitLog("mcptest: started")
			c.end(f)
			awaitExit(t, f.logged(), 2)
		})
	}
}

func TestSignalsToTheGateway(t *testing.T) {
	t.Parallel()
	if os.Getenv("BE_GATEWAY") != "" {
		f := overStdio(t, script(legacy, stubborn+detached+`echo child=$$ >&2; "$@"; sleep 100`), Options{})
		pid := f.pid("ann")
		f.awaitLog("mcptest: started")
		fmt.Println(f.logged(), "server:", pid)
		time.Sleep(testkit.Timeout)
		return
	}
	cmd := exec.Command(mcptest.Command("")[0], "-test.run=^"+t.Name()+"$")
	cmd.Env = append(os.Environ(), "BE_GATEWAY=1")
	gateway := testkit.Launch(t, cmd)
	gateway.Await(t, "its server runs", func() bool { return gateway.Printed("server") != "" })

	// A terminal sends Ctrl-C to the gateway's process group.
	server, _ := strconv.Atoi(gateway.Printed("server"))
	if group, err := syscall.Getpgid(server); err != nil || group == syscall.Getpgrp() {
		t.Errorf("the server is in the gateway's process group, or gone: %v", err)
	}
	gateway.Kill()
	awaitExit(t, gateway.Stdout(), 3)
}

func TestCommandGetsOnlyItsStreamsAndArguments(t *testing.T) {
	t.Parallel()
	c := Command{Args: []string{"sh", "-c", `printf '[%s]' "$@" >&2; for fd in 2 3 4 5 6; do [ -e /proc/$$/fd/$fd ] && printf $fd >&2; done; echo . >&2`, "sh", "", "a=b", "env:c"}}
	f := overStdio(t, c, Options{})
	f.call("ann", "count", "{}")
	f.awaitLog("[][a=b][env:c]2.")
}

func TestDeathWhileIdleIsUnnoticed(t *testing.T) {
	t.Parallel()
	f := overStdio(t, Command{Args: mcptest.Command(legacy)}, Options{Max: 1})
	f.wantCount("ann", 1)
	pid := f.pid("ann")
	if err := syscall.Kill(pid, syscall.SIGKILL); err != nil {
		t.Fatal(err)
	}
	testkit.Eventually(t, "the process is gone", func() bool { return syscall.Kill(pid, 0) != nil })
	f.wantCount("ann", 1)
	f.wantEnded(reasonLost, 1)
	f.awaitLog("signal: killed")
}

func TestUnreadRequestGoesToTheNextProcess(t *testing.T) {
	t.Parallel()
	c := script(legacy, `mkdir first && { greet; sleep 0.3; exit; }; exec "$@"`)
	c.Dir = t.TempDir()
	overStdio(t, c, Options{}).wantCount("ann", 1)
}

func TestSlowStartIsNotAHang(t *testing.T) {
	t.Parallel()
	f := overStdio(t, script("", `echo starting >&2; sleep 2; exec "$@"`), Options{})
	f.probeWait = time.Second
	equal(t, "version", f.open("ann").Version, mcpcore.V20260728)
	equal(t, "starts", strings.Count(f.logged(), "starting"), 1)
}

func TestHungProcessIsReplaced(t *testing.T) {
	t.Parallel()
	for name, hang := range map[string]string{"deaf": `exec sleep 100`, "reading": `cat >/dev/null; exit`} {
		t.Run(name, func(t *testing.T) {
			c := script(legacy, `mkdir first && { answer {}; greet; `+hang+`; }; exec "$@"`)
			c.Dir = t.TempDir()
			f := overStdio(t, c, Options{})
			f.stallWait = 200 * time.Millisecond
			f.open("ann")
			testkit.Eventually(t, "a call succeeds", func() bool {
				ctx, cancel := context.WithTimeout(t.Context(), 100*time.Millisecond)
				defer cancel()
				return read(f.Send(ctx, toolCall("ann", "count", "{}"))).Delivery == upstream.Answered
			})
			f.awaitLog("has hung")
		})
	}
}

func TestProcessThatAnswersAPingIsKept(t *testing.T) {
	t.Parallel()
	f := overStdio(t, Command{Args: mcptest.Command(legacy)}, Options{})
	f.stallWait = time.Second
	f.wantCount("ann", 1)
	f.occupy("ann")()
	time.Sleep(f.stallWait + 200*time.Millisecond)
	f.wantCount("ann", 2)
}
