package gate_test

import (
	"flag"
	"fmt"
	"log/slog"
	"net/http"
	"strings"
	"testing"
	"time"

	"mcpgate/catalog"
	"mcpgate/gate"
	"mcpgate/gate/gatetest"
	"mcpgate/gate/source"
	"mcpgate/gate/upstream"
	"mcpgate/internal/testkit/redistest"
	"mcpgate/mcpcore"
)

var update = flag.Bool("update", false, "rewrite what the transcripts expect")

func TestTranscripts(t *testing.T) {
	rewriteIn := ""
	if *update {
		rewriteIn = "gatetest"
	}
	gatetest.Transcripts(t, func(t *testing.T, g *gate.Gate, s gatetest.Script) (*upstream.Request, *mcpcore.Reply) {
		x := begin(t, g).send(t.Context(), s.Request, string(s.RequestBody))
		defer x.close()
		if x.forwarded != nil {
			x.respond(t.Context(), s.Response, string(s.ResponseBody))
		}
		return x.forwarded, x.reply
	}, rewriteIn)
}

func withRate(count int) gate.Limits {
	limits := gatetest.HighLimits()
	limits.Rate = catalog.Rate{Count: count, Window: time.Hour}
	return limits
}

func TestRateLimit(t *testing.T) {
	s := newShop(t, withRate(2))
	s.expect("alice", "search", "{}", "forwarded")
	s.expect("alice", "feed", "{}", "forwarded")
	s.expect("alice", "search", "{}", "rate_limited")
	s.expect("bob", "search", "{}", "forwarded")
}

func TestQuotaCountsOnlyCallsThatAreSent(t *testing.T) {
	s := newShop(t, gatetest.HighLimits())
	s.expect("", "join", `{"idempotencyKey":7}`, "validation_failed")
	s.expect("", "join", "{}", "forwarded")
	s.expect("alice", "join", "{}", "forwarded")
	s.expect("bob", "join", "{}", "rate_limited")
}

func TestWithoutRedis(t *testing.T) {
	s := shop{t, gatetest.NewGate(t, "127.0.0.1:"+redistest.FreePort(t), withRate(4))}
	s.expect("alice", "search", "{}", "forwarded")
	s.expect("alice", "buy", `{"idempotencyKey":"k"}`, "idempotency_unavailable")
	s.expect("alice", "join", "{}", "state_unavailable")
	s.expect("alice", "search", "{}", "forwarded")
	s.expect("alice", "search", "{}", "rate_limited")

	reply := s.post("/mcp", `{"jsonrpc":"2.0","id":1,"method":"initialize"}`, bearer("bob")).reply
	if !strings.Contains(string(reply.Body), "serverInfo") || reply.Headers.Get(mcpcore.HeaderSession) != "" {
		t.Errorf("initialize: %v %s", reply.Headers, reply.Body)
	}
	session := mcpcore.Header{Name: mcpcore.HeaderSession, Value: "s"}
	if reply := s.post("/mcp", directCall("search", "{}"), session).reply; reply.Status != http.StatusServiceUnavailable {
		t.Errorf("a session that cannot be looked up: %d %s", reply.Status, reply.Body)
	}
}

// privateTools is a source whose tools only alice has.
type privateTools struct{ gate.Source }

func (p privateTools) List(q source.Query) source.List {
	if q.Caller == nil || q.Caller.Actor["id"] != "alice" {
		return source.NewFixed(&catalog.Catalog{}).List(q)
	}
	return p.Source.List(q)
}

func TestTheCallerIsKnownBeforeItsToolsAreLookedUp(t *testing.T) {
	endpoint, _ := gatetest.Endpoints(t, redistest.Start(t), gatetest.HighLimits())
	endpoint.Sources[0].Source = privateTools{endpoint.Sources[0].Source}
	s := shop{t, gate.New(gate.Options{Log: slog.New(slog.DiscardHandler)})}
	s.gate.Serve(endpoint)

	s.expect("alice", "search", "{}", "forwarded")
	s.expect("bob", "search", "{}", "method_not_found")
	for key, listed := range map[string]bool{"alice": true, "bob": false} {
		list := s.post("/mcp", `{"jsonrpc":"2.0","id":1,"method":"tools/list"}`, bearer(key)).reply.Body
		if strings.Contains(string(list), "shop.search") != listed {
			t.Errorf("%s was listed %s", key, list)
		}
	}
}

func TestMadeUpSessionsCannotFloodTheStore(t *testing.T) {
	s := newShop(t, withRate(5))
	session := func(id string) mcpcore.Header { return mcpcore.Header{Name: mcpcore.HeaderSession, Value: id} }
	const ping, list = `{"jsonrpc":"2.0","id":1,"method":"ping"}`, `{"jsonrpc":"2.0","id":1,"method":"tools/list"}`
	live := session(s.post("/mcp", `{"jsonrpc":"2.0","id":1,"method":"initialize"}`, bearer("alice")).reply.Headers.Get(mcpcore.HeaderSession))
	s.post("/mcp", ping, live)
	for n := range 4 {
		if got := s.post("/mcp", ping, session(fmt.Sprint(n))).outcome(); got != "invalid_session" {
			t.Fatal(got)
		}
	}

	for name, x := range map[string]*exchange{
		"ping":   s.post("/mcp", ping, session("a")),
		"list":   s.post("/mcp", list, session("b")),
		"call":   s.post("/mcp", directCall("search", "{}"), session("c")),
		"DELETE": begin(t, s.gate).send(t.Context(), gatetest.NewRequest("DELETE", "/mcp", session("d")), ""),
	} {
		if got := x.outcome(); got != "rate_limited" {
			t.Errorf("%s: %s", name, got)
		}
	}
	if got := s.post("/mcp", list, live).outcome(); got != "answered" {
		t.Errorf("a live session from the same address: %s", got)
	}
}
