package e2e

import (
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"mcpgate/e2e/rig"
	"mcpgate/internal/testkit"
	"mcpgate/internal/testkit/fake"
)

// fullPipe returns a pipe on which the next write blocks.
func fullPipe(t *testing.T) (reader, writer *os.File) {
	t.Helper()
	reader, writer, err := os.Pipe()
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { reader.Close(); writer.Close() })
	_ = writer.SetWriteDeadline(time.Now().Add(200 * time.Millisecond)) // A pipe supports deadlines.
	if _, err := writer.WriteString(strings.Repeat("\n", 2<<20)); err == nil {
		t.Fatal("the pipe did not fill up")
	}
	return reader, writer
}

func closedPipe(t *testing.T) *os.File {
	t.Helper()
	reader, writer := fullPipe(t)
	reader.Close()
	return writer
}

// launchInto starts a command that serves, with both of its outputs sent to out. It waits for the path ready on its operations listener.
func launchInto(t *testing.T, out *os.File, ready string, args ...string) *rig.Gateway {
	t.Helper()
	ops := testkit.FreeAddress()
	cmd := rig.Command(t, append(args, "--ops-listen", ops)...)
	cmd.Stdout, cmd.Stderr = out, out
	gw := &rig.Gateway{Process: testkit.Launch(t, cmd), OpsURL: "http://" + ops}
	gw.Await(t, "it is ready", func() bool { return testkit.Listening(ops) && rig.Get(t, gw.OpsURL+ready).Status == http.StatusOK })
	return gw
}

// runInto starts a gateway with one tool, named first, in the catalog file that it returns.
func runInto(t *testing.T, out *os.File) (gw *rig.Gateway, catalog string) {
	t.Helper()
	dir, address := t.TempDir(), testkit.FreeAddress()
	catalog = testkit.WriteFile(t, dir, "shop.yaml", "{name: shop, tools: [{name: first, description: d, route: GET /a}]}")
	config := testkit.WriteFile(t, dir, "mcpgate.yaml",
		fmt.Sprintf("endpoints: [{name: shop, path: /mcp, catalog: shop.yaml, auth: none, upstream: {url: %q}}]", fake.NewUpstream(t).URL))
	gw = launchInto(t, out, "/readyz", "run", "--config", config, "--listen", address, "--redis", "embedded")
	gw.URL = "http://" + address + "/mcp"
	return gw, catalog
}

func awaitLostLines(t *testing.T, gw *rig.Gateway, kind, count string) {
	t.Helper()
	want := `mcpgate_log_lines_lost_total{cause="write_failed",kind="` + kind + `"} ` + count + "\n"
	gw.Await(t, "the metrics have "+want, func() bool { return strings.Contains(rig.Get(t, gw.OpsURL+"/metrics").Body, want) })
}

func stopsOnSIGTERM(t *testing.T, gw *rig.Gateway) {
	t.Helper()
	gw.Signal(syscall.SIGTERM)
	if code := gw.Wait(t); code != 0 {
		t.Errorf("exit code %d", code)
	}
}

func TestABlockedLogStopsNothing(t *testing.T) {
	t.Parallel()
	_, pipe := fullPipe(t)
	gw, catalog := runInto(t, pipe)
	gw.Client().Call(t, "first", `{}`).OK(t)
	for _, name := range []string{"second", "third"} { // A reload logs when it is done, so only the next would stall.
		testkit.WriteFile(t, filepath.Dir(catalog), "shop.yaml", "{name: shop, tools: [{name: "+name+", description: d, route: GET /a}]}")
		gw.Await(t, name+" is served", func() bool {
			return strings.Contains(gw.Client().Post(t, rig.Message("tools/list", "{}")).Body, name)
		})
	}
	stopsOnSIGTERM(t, gw)
}

func TestPendingLinesAreWrittenAtExit(t *testing.T) {
	t.Parallel()
	reader, pipe := fullPipe(t)
	gw, _ := runInto(t, pipe)
	pipe.Close()
	gw.Client().Call(t, "first", `{}`).OK(t)
	gw.Signal(syscall.SIGTERM)
	testkit.Eventually(t, "only the log is left", func() bool { return !testkit.Listening(strings.TrimPrefix(gw.OpsURL, "http://")) })
	log, _ := io.ReadAll(reader)
	testkit.Contains(t, strings.TrimSpace(string(log)), `"msg":"audit"`, `"msg":"draining`, "Ready.")
}

func TestLostAuditLinesAreCounted(t *testing.T) {
	t.Parallel()
	outputs := map[string]*os.File{"closed pipe": closedPipe(t)}
	if full, err := os.OpenFile("/dev/full", os.O_WRONLY, 0); err == nil { // macOS has none
		t.Cleanup(func() { full.Close() })
		outputs["full disk"] = full
	}
	for name, out := range outputs {
		t.Run(name, func(t *testing.T) {
			gw, _ := runInto(t, out)
			for range 3 {
				gw.Client().Call(t, "first", `{}`).OK(t)
			}
			awaitLostLines(t, gw, "audit", "3")
			stopsOnSIGTERM(t, gw)
		})
	}
}

func TestTheNotaryOutlivesItsLog(t *testing.T) {
	t.Parallel()
	for command, bannerLines := range map[string]string{"serve": "3", "runner": "2"} {
		args := func(t *testing.T) []string {
			socket := filepath.Join(testkit.ShortTempDir(t), "runner")
			if command == "serve" {
				return []string{"notary", "serve", "--listen", "127.0.0.1:0", "--runner", socket}
			}
			return []string{"notary", "runner", "--listen", socket}
		}
		t.Run(command+" blocked", func(t *testing.T) {
			t.Parallel()
			_, pipe := fullPipe(t)
			stopsOnSIGTERM(t, launchInto(t, pipe, "/livez", args(t)...))
		})
		t.Run(command+" closed", func(t *testing.T) {
			t.Parallel()
			gw := launchInto(t, closedPipe(t), "/livez", args(t)...)
			awaitLostLines(t, gw, "other", bannerLines)
			stopsOnSIGTERM(t, gw)
		})
	}
}
