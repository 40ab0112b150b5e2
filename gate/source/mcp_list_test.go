package source

import (
	"context"
	"io"
	"log/slog"
	"net/http"
	"net/url"
	"strings"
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

// A listedServer is a legacy server with sessions, whose tools/list a test can count and replace.
type listedServer struct {
	*MCP
	lists   atomic.Int64
	instead atomic.Pointer[http.HandlerFunc]
	buggy   atomic.Bool // the gateway panics as it sends
}

func newListedServer(t *testing.T) *listedServer {
	s := &listedServer{}
	server := mcptest.Serve(t, mcptest.Mode{Version: "2025-11-25"}, func(next http.Handler) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			body, _ := io.ReadAll(r.Body)
			r.Body = io.NopCloser(strings.NewReader(string(body)))
			if strings.Contains(string(body), "tools/list") {
				s.lists.Add(1)
				if instead := s.instead.Load(); instead != nil {
					(*instead)(w, r)
					return
				}
			}
			next.ServeHTTP(w, r)
		})
	})
	base, _ := url.Parse(server.URL)
	transport := &http.Transport{Proxy: func(r *http.Request) (*url.URL, error) {
		if s.buggy.Load() {
			panic("a bug")
		}
		return http.ProxyURL(nil)(r)
	}}
	s.MCP = NewMCP(MCPOptions{
		Name: "s", Relay: relay.Direct(transport, base), Target: base.Path, Timeout: time.Minute,
		Defaults: upstream.NewDefaults(nil, "", "test"), Metrics: NewMetrics(nil).Source("e", "s"),
		Sessions: session.Options{Log: slog.New(slog.DiscardHandler), Metrics: session.NewMetrics(nil).Source("e", "s")},
	})
	t.Cleanup(func() { s.Close(context.Background()) })
	return s
}

// ask is a query that arrives some time from now, and so finds the cache that much older.
func (s *listedServer) ask(caller string, freshness Freshness, later time.Duration) List {
	now := time.Now()
	return s.List(Query{Kind: mcpcore.ToolList, Caller: &identity.Caller{ID: caller}, Freshness: freshness, Arrived: now.Add(later), Deadline: now.Add(testkit.Timeout)})
}

func TestALegacyListIsPrivateAndLivesAMinute(t *testing.T) {
	s := newListedServer(t)
	for i, step := range []struct {
		caller    string
		freshness Freshness
		later     time.Duration
		lists     int64
	}{
		{"alice", Known, 0, 0},
		{"alice", Recent, 0, 1},
		{"alice", Current, 30 * time.Second, 1},
		{"bob", Current, 0, 2},
		{"alice", Fresh, 0, 3},
	} {
		s.ask(step.caller, step.freshness, step.later)
		if got := s.lists.Load(); got != step.lists {
			t.Fatalf("after step %d the server has listed %d times, want %d", i+1, got, step.lists)
		}
	}
	if list := s.ask("alice", Recent, 70*time.Second); list.Err != nil || !list.Private {
		t.Errorf("a call just after the list's lifetime got %+v", list)
	}
	testkit.Eventually(t, "the list is fetched behind the call", func() bool { return s.lists.Load() == 4 })
}

func TestTheLastListOutlivesAFailureButNotADenial(t *testing.T) {
	status := func(code int) http.HandlerFunc {
		return func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(code) }
	}
	for name, c := range map[string]struct {
		instead http.HandlerFunc
		kept    bool
	}{
		"500":     {status(500), true},
		"401":     {status(401), false},
		"silence": {func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() }, true},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newListedServer(t)
			s.ask("alice", Current, 0)
			s.instead.Store(&c.instead)
			if list := s.ask("alice", Fresh, 0); list.Err == nil || (list.Contents != nil) != c.kept {
				t.Errorf("got %+v", list)
			}
			s.instead.Store(nil)
			if list := s.ask("bob", Current, 0); list.Err != nil {
				t.Errorf("another caller got %v", list.Err)
			}
		})
	}
}

func TestAPanicCostsOneFetch(t *testing.T) {
	s := newListedServer(t)
	for _, during := range []string{"the handshake", "a list in an open session"} {
		s.buggy.Store(true)
		if list := s.ask("alice", Fresh, 0); list.Err == nil || !strings.Contains(list.Err.Cause.Error(), "panic: a bug") {
			t.Fatalf("a panic during %s gave %+v", during, list)
		}
		s.buggy.Store(false)
		testkit.Eventually(t, "the list is fetched again", func() bool { return s.ask("alice", Fresh, 0).Err == nil })
	}
}
