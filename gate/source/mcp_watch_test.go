package source

import (
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"mcpgate/gate/identity"
	"mcpgate/gate/relay"
	"mcpgate/gate/relay/session"
	"mcpgate/gate/upstream"
	"mcpgate/internal/testkit"
	"mcpgate/internal/testkit/mcptest"
	"mcpgate/mcpcore"
)

// watched returns a source that has been checked once.
func watched(t *testing.T, o MCPOptions) *MCP {
	accept := map[string]string{"accept": "application/json, text/event-stream"}
	o.Name, o.Timeout, o.Defaults, o.Metrics = "s", time.Minute, upstream.NewDefaults(accept, "", "test"), NewMetrics(nil).Source("e", "s")
	o.Sessions.Log = slog.New(slog.DiscardHandler)
	m := NewMCP(o)
	t.Cleanup(func() { m.Close(t.Context()) })
	checked := make(chan struct{})
	go m.Watch(sync.OnceFunc(func() { close(checked) }))
	<-checked
	return m
}

// succeeds lists and calls as the gate would.
func succeeds(t *testing.T, m *MCP, id, name string) bool {
	caller, now := &identity.Caller{ID: id}, time.Now()
	list := m.List(Query{Kind: mcpcore.ToolList, Caller: caller, Freshness: Recent, Arrived: now, Deadline: now.Add(testkit.Timeout), Needed: true})
	if list.Contents == nil {
		return false
	}
	message := outgoing{id: "1", method: mcpcore.MethodCallTool, name: name}
	message.params.Add("name", mcpcore.String(name))
	response := m.Send(t.Context(), m.newRequest(m.sessions.Server(id), message, caller, Query{}.Address))
	defer response.Body.Close()
	body, _ := io.ReadAll(response.Body)
	r := upstream.Response{Status: response.Status, Headers: response.Headers, Body: body}
	return response.Delivery == upstream.Answered && m.Interpret(list.Tools.Tools[0], caller, r).Outcome == Done
}

func TestAFailedStartHasACommandChecked(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	args := append([]string{"sh", "-c", `[ -e broken ] && exit 1; echo >>starts; exec "$@"`, "sh"}, mcptest.Command("")...)
	m := watched(t, MCPOptions{Command: &session.Command{Args: args, Dir: dir}})

	succeeds(t, m, "ann", "crash")
	time.Sleep(failurePause + 200*time.Millisecond)
	if starts, _ := os.ReadFile(filepath.Join(dir, "starts")); len(starts) != 2 || m.Health() != nil {
		t.Errorf("after a caller's crash: %d starts, health %v", len(starts), m.Health())
	}

	if err := os.WriteFile(filepath.Join(dir, "broken"), nil, 0o600); err != nil {
		t.Fatal(err)
	}
	if succeeds(t, m, "bob", "count") {
		t.Fatal("a broken command served a call")
	}
	testkit.Eventually(t, "the source is down", func() bool { return m.Health() != nil })
	os.Remove(filepath.Join(dir, "broken"))
	testkit.Eventually(t, "the source is up", func() bool { return m.Health() == nil })
}

func TestEveryCallerFollowsAChangeOfServer(t *testing.T) {
	t.Parallel()
	kinds := map[string]mcptest.Mode{
		"sessions":  {JSON: true, Version: "2025-11-25"},
		"stateless": {JSON: true, Version: "2025-06-18", Stateless: true},
		"modern":    {JSON: true, Version: "2026-07-28", Stateless: true},
	}
	// Unlike the other SDKs, Go's opens a session for any request that has none.
	strict := func(next http.Handler) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			body, _ := io.ReadAll(r.Body)
			r.Body = io.NopCloser(strings.NewReader(string(body)))
			if r.Header.Get(mcpcore.HeaderSession) == "" && !strings.Contains(string(body), `"initialize"`) {
				http.Error(w, "Bad Request: No valid session ID provided", http.StatusBadRequest)
				return
			}
			next.ServeHTTP(w, r)
		})
	}
	servers := map[string]*url.URL{}
	for name, mode := range kinds {
		var wrap []func(http.Handler) http.Handler
		if !mode.Stateless {
			wrap = append(wrap, strict)
		}
		servers[name], _ = url.Parse(mcptest.Serve(t, mode, wrap...).URL)
	}
	for from := range kinds {
		for to := range kinds {
			t.Run(from+" to "+to, func(t *testing.T) {
				var current atomic.Pointer[url.URL]
				current.Store(servers[from])
				front := httptest.NewServer(&httputil.ReverseProxy{Rewrite: func(r *httputil.ProxyRequest) { r.SetURL(current.Load()) }})
				t.Cleanup(front.Close)
				base, _ := url.Parse(front.URL)
				m := watched(t, MCPOptions{Relay: relay.Direct(&http.Transport{}, base), Target: "/"})
				if !succeeds(t, m, "ann", "count") || !succeeds(t, m, "bob", "count") {
					t.Fatal("a call failed before the change")
				}

				current.Store(servers[to])
				succeeds(t, m, "ann", "count") // it may fail
				for _, caller := range []string{"ann", "bob", "ann"} {
					if caller == "bob" {
						m.lists.expire(caller) // a new list must not bring the old handshake back
					}
					if !succeeds(t, m, caller, "count") {
						t.Errorf("%s's call failed", caller)
					}
				}
			})
		}
	}
}
