package connect

import (
	"context"
	"fmt"
	"net/http"
	"os"
	"strings"
	"sync"
	"testing"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"mcpgate/e2e/rig"
	"mcpgate/internal/testkit"
	"mcpgate/internal/testkit/fake"
	"mcpgate/mcpcore/client"
)

var eras = []string{"2026-07-28", "2025-11-25"}

// A host is the official SDK, with the bridge as its child.
type host struct{ *mcp.ClientSession }

func startHost(t *testing.T, url, version string) host {
	t.Helper()
	cmd := rig.Command(t, "MCPGATE_URL="+url, "MCPGATE_API_KEY="+fake.AgentKey, "bridge")
	cmd.Stderr = t.Output()
	session := rig.ConnectSDK(t, &mcp.CommandTransport{Command: cmd}, version)
	if got := session.InitializeResult().ProtocolVersion; got != version {
		t.Fatalf("connected in %s", got)
	}
	return host{session}
}

// call returns the text of a result, or of whatever went wrong.
func (h host) call(ctx context.Context, tool, arguments string) string {
	result, err := h.CallTool(ctx, &mcp.CallToolParams{Name: tool, Arguments: jsontext.Value(arguments)})
	if err != nil {
		return err.Error()
	}
	return result.Content[0].(*mcp.TextContent).Text
}

const ok = `{"ok":true}`

func TestBridge(t *testing.T) {
	t.Parallel()
	api := fake.NewUpstream(t)
	gw := rig.Run(t, "--config", shopConfig(t, api))
	for _, era := range eras {
		t.Run(era, func(t *testing.T) { testHost(t, startHost(t, gw.URL+"?names=portable", era), gw, api) })
		t.Run(era+" through a lossy proxy", func(t *testing.T) { testLosses(t, gw.URL, era, api) })
	}
	t.Run("lines", func(t *testing.T) { testLines(t, gw.URL, api) })
}

func testHost(t *testing.T, h host, gw *rig.Gateway, api *fake.Upstream) {
	t.Run("mirrored arguments, with no list before", func(t *testing.T) {
		for _, region := range []string{"eu", " Zürich\n", "", "a,a", "=?base64?ZXU=?="} {
			testkit.Contains(t, h.call(t.Context(), "shop_search", fmt.Sprintf(`{"region":%q,"page":2e1}`, region)), ok)
			api.One(t)
		}
	})

	t.Run("list", func(t *testing.T) {
		if list, err := h.ListTools(t.Context(), nil); err != nil || len(list.Tools) != 3 || list.Tools[0].Name != "shop_search" {
			t.Errorf("got %v, %v", list, err)
		}
	})

	t.Run("keys", func(t *testing.T) {
		sent := func() string { return api.One(t).Header.Get("Idempotency-Key") }
		seen := map[string]bool{"": true}
		for _, tool := range []string{"shop_order", "shop_order", "shop.order", "shop.buy"} {
			testkit.Contains(t, h.call(t.Context(), tool, `{}`), ok)
			key := sent()
			if seen[key] {
				t.Errorf("%s was sent with the key %q", tool, key)
			}
			seen[key] = true
		}

		own := "own-" + h.InitializeResult().ProtocolVersion
		for range 2 {
			testkit.Contains(t, h.call(t.Context(), "shop_order", `{"idempotencyKey":"`+own+`"}`), ok)
			testkit.Contains(t, h.call(t.Context(), "shop_order", `{"_meta":{"idempotencyKey":"`+own+`"}}`), ok)
			if _, err := h.CallTool(t.Context(), &mcp.CallToolParams{Name: "shop_order", Meta: mcp.Meta{"idempotencyKey": own}}); err != nil {
				t.Error(err)
			}
		}
		if key := sent(); key != own {
			t.Errorf("the caller's key became %q", key)
		}
	})

	t.Run("calls overlap", func(t *testing.T) {
		held, arrived, release := fake.Hold(fake.OK)
		api.Respond(t, held)
		var calls sync.WaitGroup
		for range 5 {
			calls.Go(func() { testkit.Contains(t, h.call(t.Context(), "shop_search", `{}`), ok) })
		}
		for range 5 {
			<-arrived
		}
		close(release)
		calls.Wait()
		api.Take()
	})

	t.Run("a cancelled write finishes, and its retry gets the result", func(t *testing.T) {
		ctx, cancel := context.WithCancel(t.Context())
		release := make(chan struct{})
		api.Respond(t, func(w http.ResponseWriter, r *http.Request) {
			cancel()
			<-release
			fake.JSON(http.StatusOK, `{"data":"the first order"}`)(w, r)
		})
		testkit.Contains(t, h.call(ctx, "shop_order", `{"a":1,"b":2}`), "canceled")
		api.One(t)
		testkit.Eventually(t, "the bridge has hung up", func() bool {
			return strings.Contains(rig.Get(t, gw.OpsURL+"/metrics/envoy").Body, `envoy_http_downstream_rq_active{envoy_http_conn_manager_prefix="mcp"} 0`)
		})
		close(release)
		var retry string
		testkit.Eventually(t, "the write has ended", func() bool {
			retry = h.call(t.Context(), "shop_order", `{"b":2,"a":1}`)
			return !strings.Contains(retry, "idempotency_in_progress")
		})
		testkit.Contains(t, retry, "the first order")
		api.None(t)
	})
}

// testLines sends the bridge lines that no SDK would write, and closes its input at once.
func testLines(t *testing.T, url string, api *fake.Upstream) {
	const digits = `{"n":12345678901234567890123,"x":1.0}`
	api.Respond(t, fake.JSON(http.StatusOK, `{"data":`+digits+`}`))
	request := func(id, tool, arguments string) string {
		return fmt.Sprintf(`{"jsonrpc":"2.0","method":"tools/call","params":{"name":%q,"arguments":%s},"id":%s}`, tool, arguments, id)
	}
	padded := func(n int) string { return `{"text":"` + strings.Repeat("x", n) + `"}` }
	stdout, stderr, code := run(t, "\ufeff"+strings.Join([]string{
		`{"jsonrpc":"2.0","id":0,"method":"initialize","params":{"protocolVersion":"2025-06-18"}}`,
		client.Initialized,
		"",
		request("9007199254740993", "shop.order", digits),
		request(`"large"`, "shop.note", padded(900_000)),
		request(`"too large"`, "shop.note", padded(8_000_000)),
		`{"id":"broken","method":`,
		`[]`,
	}, "\r\n"), "KENWEA_AGENT_KEY= Bearer "+fake.AgentKey+"\r", "bridge", url+"/")

	replies := map[string]string{}
	for line := range strings.Lines(stdout) {
		replies[client.Text([]byte(line), "id")] += line
	}
	for id, want := range map[string]string{
		"0": `"2025-06-18"`, "9007199254740993": `"structuredContent":` + digits, "large": "structuredContent",
		"too large": "request_too_large", "broken": "parse_error", "": "batches",
	} {
		testkit.Contains(t, replies[id], want)
	}
	if strings.Count(stdout, "\n") != 6 || stderr != "" || code != 0 {
		t.Errorf("exit code %d after:\n%s%s", code, stdout, stderr)
	}
	testkit.Contains(t, fmt.Sprint(api.Take()), digits)

	stdout, stderr, _ = run(t, rig.Message("tools/list", "{}"), "MCPGATE_API_KEY=${KEY}", "bridge", url)
	testkit.Contains(t, stdout, "shop.search")
	testkit.Contains(t, stderr, "going on without a key")

	stdout, _, _ = run(t, rig.Message("tools/list", "{}"), "bridge", url+"x")
	testkit.Contains(t, stdout, `"id":1,`, "not_found")
}

func TestBridgeWithoutTheProcessor(t *testing.T) {
	t.Parallel()
	api := fake.NewUpstream(t)
	gw := rig.RunSplitConfig(t, shopConfig(t, api))
	h := startHost(t, gw.URL, eras[0])
	testkit.Contains(t, h.call(t.Context(), "shop.search", `{}`), ok)

	gw.Signal(os.Kill)
	gw.Wait(t)
	want := []string{"outcome_unknown", "retry with the idempotencyKey"}
	if rig.InProcess() { // Envoy has gone too, so nothing was sent
		want = []string{"gateway_unreachable", "the connection was refused"}
	}
	testkit.Contains(t, h.call(t.Context(), "shop.order", `{}`), want...)
}
