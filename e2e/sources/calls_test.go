package sources

import (
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/go-json-experiment/json"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"mcpgate/e2e/rig"
	"mcpgate/internal/testkit"
	"mcpgate/internal/testkit/mcptest"
)

func commandSource(name, version, settings string) string {
	command, _ := json.Marshal(mcptest.Command(version))
	return fmt.Sprintf("{name: %s, mcp: {command: %s, %s}}", name, command, settings)
}

func TestClientsOfEitherEraReachEveryKindOfServer(t *testing.T) {
	t.Parallel()
	servers := map[string]*mcptest.Server{
		"modern":    mcptest.Serve(t, mcptest.Mode{Stateless: true}),
		"stateless": mcptest.Serve(t, mcptest.Mode{Version: "2025-06-18", Stateless: true, JSON: true}),
		"session":   mcptest.Serve(t, mcptest.Mode{Version: "2025-11-25"}),
		"oldest":    mcptest.Serve(t, mcptest.Mode{Version: "2025-03-26", JSON: true}),
	}
	sources := []string{commandSource("command", "", "env: {GIVEN: yes}"), commandSource("shared", "2025-11-25", "shared: true")}
	for name, server := range servers {
		sources = append(sources, urlSource(name, server.URL))
	}
	g := start(t, "", sources...)

	for _, version := range []string{"2026-07-28", "2025-11-25"} {
		client := rig.ConnectSDK(t, rig.SDKTransport(g.URL, "alice"), version)
		for _, source := range []string{"modern", "stateless", "session", "oldest", "command", "shared"} {
			result, err := client.CallTool(t.Context(), &mcp.CallToolParams{Name: source + "_echo", Arguments: map[string]string{"say": source}})
			if err != nil || result.IsError {
				t.Fatalf("%s from %s: %v %+v", source, version, err, result)
			}
			equal(t, result.Content[0].(*mcp.TextContent).Text, `{"say":"`+source+`"}`)
		}
		if _, err := client.ListTools(t.Context(), nil); err != nil {
			t.Error(err)
		}
	}

	t.Run("a keyed write runs once, and numbers keep their digits", func(t *testing.T) {
		for _, source := range []string{"modern", "session", "command"} {
			arguments := `{"idempotencyKey":"` + source + `"}`
			first, retry := g.alice.Call(t, source+"_count", arguments).OK(t), g.alice.Call(t, source+"_count", arguments).OK(t)
			equal(t, []any{first.Text, first.Replayed(), retry.Text, retry.Replayed()}, []any{"1", false, "1", true})
			equal(t, member(g.alice.Call(t, source+"_echo", `{"n":9007199254740993}`).Result, "structuredContent"), `{"n":9007199254740993}`)
		}
	})
	t.Run("callers share nothing unless the config says so", func(t *testing.T) {
		equal(t, g.bob.Call(t, "session_count", "{}").Text, "1")
		pid := func(c rig.Client, source string) string { return c.Call(t, source+"_pid", "{}").OK(t).Text }
		equal(t, []bool{pid(g.alice, "command") == pid(g.bob, "command"), pid(g.alice, "shared") == pid(g.bob, "shared")}, []bool{false, true})
	})
	t.Run("a key goes only to the source that identified it", func(t *testing.T) {
		g.alice.Call(t, "shop_listOrders", "{}").OK(t)
		equal(t, g.shop.One(t).Header.Get("Authorization"), "Bearer alice")
		for _, source := range []string{"modern", "session"} {
			equal(t, g.alice.Call(t, source+"_header", `{"name":"Authorization"}`).OK(t).Text, "")
			equal(t, g.alice.Call(t, source+"_header", `{"name":"X-Mcpgate-Actor-Id"}`).Text, "alice")
		}
		if env := g.alice.Call(t, "command_env", "{}").Text; !strings.Contains(env, "GIVEN=yes") || strings.Contains(env, "MCPGATE_") {
			t.Errorf("the command's environment is %s", env)
		}
	})
	t.Run("a session that is gone is opened again", func(t *testing.T) {
		servers["session"].EndSessions()
		before := servers["session"].Calls.Load()
		equal(t, g.alice.Call(t, "session_count", `{"idempotencyKey":"after"}`).OK(t).Text, "1")
		equal(t, servers["session"].Calls.Load(), before+1)
	})
	t.Run("a crash in mid-call is never resent", func(t *testing.T) {
		for _, source := range []string{"modern", "session", "command"} {
			for range 2 {
				g.bob.Call(t, source+"_crash", `{"idempotencyKey":"crash-`+source+`"}`).Fails(t, http.StatusOK, "outcome_unknown")
			}
			testkit.Eventually(t, source+" answers again", func() bool { return g.bob.Call(t, source+"_echo", "{}").Error == "" })
		}
	})
	t.Run("a reload keeps the processes of the sources that it leaves alone", func(t *testing.T) {
		kept := g.alice.Call(t, "command_pid", "{}").Text
		g.write("limits: {rate: 1000/s}", sources[0])
		g.Await(t, "the config is reloaded", func() bool { return strings.Contains(g.Log(), "config reloaded") })
		equal(t, g.alice.Call(t, "command_pid", "{}").Text, kept)
		g.alice.Call(t, "shared_pid", "{}").Fails(t, http.StatusOK, "unknown_tool")
	})
	t.Run("no process outlives the gateway", func(t *testing.T) {
		pid, _ := strconv.Atoi(g.alice.Call(t, "command_pid", "{}").OK(t).Text)
		g.Signal(syscall.SIGTERM)
		g.Wait(t)
		equal(t, syscall.Kill(pid, 0) == syscall.ESRCH, true)
	})
}

func TestWhatAServersAnswerMeans(t *testing.T) {
	t.Parallel()
	server := newScripted(t, tool("write"), `{"name":"read","inputSchema":{"type":"object"},"annotations":{"readOnlyHint":true}}`,
		`{"name":"own","inputSchema":{"type":"object","properties":{"idempotencyKey":{"type":"string"},"zone":{"type":"string","x-mcp-header":"Zone"}}}}`)
	g := start(t, "", urlSource("s", server.URL))
	status := func(code int) func(request) string {
		return func(r request) string { r.w.WriteHeader(code); return written }
	}
	says := func(answer string) func(request) string { return func(request) string { return answer } }

	for name, c := range map[string]struct {
		answer         func(request) string
		failure, audit string
		// sent counts the call and its retry.
		sent int
	}{
		"a result":                    {says(textResult("done")), "", `"outcome":"ok"`, 1},
		"a tool's error":              {says(`"result":{"isError":true,"content":[{"type":"text","text":"no"}]}`), "no", `"outcome":"failed"`, 1},
		"not run":                     {says(`"result":{"isError":true,"content":[{"type":"text","text":"no"}],"_meta":{"mcpgate/notRun":true}}`), "no", `"outcome":"rejected"`, 2},
		"invalid params":              {says(`"error":{"code":-32602,"message":"bad"}`), "server_error", `"outcome":"rejected"`, 2},
		"a fault":                     {says(`"error":{"code":-32603,"message":"oops"}`), "outcome_unknown", `"outcome":"unknown"`, 1},
		"input, from a legacy client": {says(`"result":{"resultType":"input_required","requestState":"x"}`), "input_required", `"outcome":"rejected"`, 2},
		"a fault under 400":           {func(r request) string { r.w.WriteHeader(400); return `"error":{"code":-32603,"message":"oops"}` }, "outcome_unknown", `"outcome":"unknown"`, 1},
		"429":                         {status(429), "platform_rejected", `"outcome":"rejected"`, 2},
		"500":                         {status(500), "outcome_unknown", `"outcome":"unknown"`, 1},
		"an empty 200":                {status(200), "outcome_unknown", `"outcome":"unknown"`, 1},
	} {
		t.Run(name, func(t *testing.T) {
			server.handle("tools/call", c.answer)
			arguments := fmt.Sprintf(`{"a":1,"idempotencyKey":%q}`, name)
			first, retry := g.alice.Call(t, "s_write", arguments), g.alice.Call(t, "s_write", arguments)
			equal(t, []string{first.Error, retry.Error}, []string{c.failure, c.failure})
			testkit.Contains(t, g.audited(t, first), c.audit, `"source":"s"`, `"tool":"s_write"`)
			sent := server.take("tools/call")
			equal(t, len(sent), c.sent)
			equal(t, member(sent[0].Params, "name")+member(sent[0].Params, "arguments"), `"write"{"a":1}`)
		})
	}

	t.Run("a result arrives as it left", func(t *testing.T) {
		const rest = `"structuredContent":{"n":1.50},"later":[1],"content":[{"type":"image","data":"AA==","mimeType":"image/png","_meta":{"k":1}}]`
		server.answer("tools/call", `"result":{"resultType":"complete","_meta":{"io.modelcontextprotocol/serverInfo":{"name":"inner"},"a/b":2},`+rest+`}`)
		reply := g.alice.RPC(t, "tools/call", `{"name":"s_read","_meta":{"c/d":3,"progressToken":1,"mcpgate/actor":"root"}}`)
		equal(t, string(reply.Result), `{"_meta":{"a/b":2},`+rest+`}`)
		meta := member(server.take("tools/call")[0].Params, "_meta")
		if !strings.Contains(meta, `"c/d":3`) || strings.Contains(meta, "progressToken") || strings.Contains(meta, "root") {
			t.Errorf("the server got the _meta %s", meta)
		}
	})
	t.Run("a tool's own key and its mirrored header reach it", func(t *testing.T) {
		server.answer("tools/call", textResult("done"))
		for range 2 {
			g.alice.Call(t, "s_own", `{"idempotencyKey":"mine","zone":"é"}`).OK(t)
		}
		sent := server.take("tools/call")
		equal(t, len(sent), 1)
		equal(t, member(sent[0].Params, "arguments", "idempotencyKey")+sent[0].header.Get("Mcp-Param-Zone"), `"mine"=?base64?w6k=?=`)
	})
	t.Run("a request for input crosses, and is not stored", func(t *testing.T) {
		const call = `"name":"s_write","arguments":{"idempotencyKey":"asked"}`
		server.answer("tools/call", `"result":{"resultType":"input_required","inputRequests":{"q":{"method":"elicitation/create"}},"requestState":"state"}`)
		asked := modern(t, g.alice, "tools/call", "s_write", call)
		equal(t, member(asked.Result, "resultType")+member(asked.Result, "requestState")+member(asked.Result, "content"), `"input_required""state"`)
		server.answer("tools/call", textResult("done"))
		equal(t, modern(t, g.alice, "tools/call", "s_write", call+`,"inputResponses":{"q":{"action":"accept"}},"requestState":"state"`).Text, "done")
		second := server.take("tools/call")[1].Params
		equal(t, member(second, "inputResponses")+member(second, "requestState"), `{"q":{"action":"accept"}}"state"`)
		equal(t, member(second, "_meta", "io.modelcontextprotocol/clientCapabilities"), `{"elicitation":{}}`)
	})
	t.Run("an event stream need not end", func(t *testing.T) {
		server.handle("tools/call", func(r request) string {
			r.w.Header().Set("Content-Type", "text/event-stream")
			fmt.Fprintf(r.w, ": hello\r\n\r\ndata: {\"jsonrpc\":\"2.0\",\"method\":\"notifications/message\"}\r\n\r\n"+
				"event: message\r\ndata: {\"jsonrpc\":\"2.0\",\r\ndata: \"id\":%s,%s}\r\n\r\n", r.ID, textResult("streamed"))
			r.w.(http.Flusher).Flush()
			<-t.Context().Done()
			return written
		})
		equal(t, g.alice.Call(t, "s_read", "{}").Text+" "+g.alice.Call(t, "s_write", "{}").Text, "streamed streamed")
	})
}
