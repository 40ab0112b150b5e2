package gate

import (
	"context"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"os"
	"regexp"
	"strings"
	"testing"
	"time"

	"mcpgate/catalog"
	"mcpgate/catalog/catalogfile"
	"mcpgate/gate/identity"
	"mcpgate/gate/store"
	"mcpgate/internal/testkit/redistest"
	"mcpgate/mcpcore"
)

var roomy = Limits{Rate: catalog.Rate{Count: 1000, Window: time.Minute}, InFlight: 100, CallerInFlight: 100}

// A bench is a gate over testdata/catalog.yaml: /mcp speaks Kenwea's dialect,
// and /open asks for no key.
type bench struct {
	t       testing.TB
	gate    *Gate
	session string
}

func newBench(t testing.TB, limits Limits) *bench { return newBenchOn(t, limits, redistest.Start(t)) }

func newBenchOn(t testing.TB, limits Limits, address string) *bench {
	log := slog.New(slog.DiscardHandler)
	source, _ := os.ReadFile("testdata/catalog.yaml")
	tools, err := catalogfile.Load("catalog.yaml", source)
	if err != nil {
		t.Fatal(err)
	}
	redis, err := store.Open(store.Options{Address: address, Log: log})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = redis.Close() })
	platform := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch key := strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer "); key {
		case "alice", "bob", "guest":
			fmt.Fprintf(w, `{"id":%q,"member":%v}`, key, key != "guest")
		case "outage":
			w.WriteHeader(http.StatusBadGateway)
		default:
			http.Error(w, `{"code":"`+key+`"}`, http.StatusUnauthorized)
		}
	}))
	t.Cleanup(platform.Close)
	route := identity.Route{
		URL: platform.URL, Transport: platform.Client().Transport, ErrorCode: []string{"code"},
		Mapping: identity.Mapping{Actor: map[string][]string{"id": {"id"}}, Policy: map[string]identity.Test{"member": {Path: []string{"member"}}}},
	}
	space := redis.Space("shop")
	g := New(Options{Version: "test", Log: log})
	g.Serve(
		&Endpoint{
			Name: "shop", Path: "/mcp", Catalog: tools.Catalog, Envelope: tools.Envelope, Deduplicates: tools.Deduplicates, Store: space, Limits: limits,
			Auth: identity.New("shop", route, space, log), ForwardsKey: true, Sessions: true, Kenwea: true, Origins: []string{"shop.example"},
		},
		&Endpoint{Name: "open", Path: "/open", Catalog: tools.Catalog, Envelope: tools.Envelope, Deduplicates: tools.Deduplicates, Store: redis.Space("open"), Limits: limits, Upstream: Upstream{BasePath: "/v2"}},
	)
	return &bench{t: t, gate: g}
}

// send fills in the headers of a stock client, where the test gives none.
func (b *bench) send(method, target string, headers mcpcore.Headers, body string) (*Exchange, Verdict) {
	for name, value := range map[string]string{"content-type": "application/json", "accept": "application/json, text/event-stream"} {
		if headers.Get(name) == "" {
			headers.Add(name, value)
		}
	}
	x := b.gate.Begin()
	b.t.Cleanup(x.Close)
	x.replier.RequestID, x.extra[0].Value = "ID", "ID"
	if reply := x.Head(Request{Method: method, Target: target, Headers: headers, Address: netip.MustParseAddr("192.0.2.1")}); reply != nil {
		return x, Verdict{Reply: reply}
	}
	return x, x.Body(context.Background(), []byte(body))
}

func respond(x *Exchange, r Response, body string) *mcpcore.Reply {
	if reply := x.ResponseHead(r); reply != nil {
		return reply
	}
	return x.ResponseBody([]byte(body))
}

var errorName = regexp.MustCompile(`"message":"(\w+)"`)

// expect calls a tool, and leaves it in flight if it is forwarded.
func (b *bench) expect(key, tool, arguments, want string) *Exchange {
	b.t.Helper()
	x, verdict := b.send("POST", "/mcp", mcpcore.Headers{{Name: "authorization", Value: "Bearer " + key}},
		fmt.Sprintf(`{"jsonrpc":"2.0","id":1,"method":"shop.%s","params":%s}`, tool, arguments))
	got := "forwarded"
	if verdict.Reply != nil {
		got = "answered"
		if name := errorName.FindSubmatch(verdict.Reply.Body); name != nil {
			got = string(name[1])
		}
		if status := verdict.Reply.Status; (status == 429 || status == 503) && verdict.Reply.Headers.Get("retry-after") == "" {
			b.t.Errorf("%s does not say when to retry", got)
		}
	}
	if got != want {
		b.t.Fatalf("%s calling %s: %s, want %s", key, tool, got, want)
	}
	return x
}

func TestOverloadShedsLowPriorityFirstAndRecovers(t *testing.T) {
	b := newBench(t, Limits{Rate: roomy.Rate, InFlight: 4, CallerInFlight: 4})
	first := b.expect("alice", "feed", "{}", "forwarded")
	second := b.expect("alice", "search", "{}", "forwarded")
	b.expect("alice", "search", "{}", "forwarded")
	b.expect("bob", "feed", "{}", "backpressure_shed")
	b.expect("bob", "search", "{}", "forwarded")
	b.expect("bob", "search", "{}", "backpressure_shed")
	first.Close()
	second.Close()
	b.expect("bob", "feed", "{}", "forwarded")
}

func TestOneCallerCannotStarveTheRest(t *testing.T) {
	b := newBench(t, Limits{Rate: roomy.Rate, InFlight: 100, CallerInFlight: 1})
	first := b.expect("alice", "search", "{}", "forwarded")
	b.expect("alice", "buy", `{"idempotencyKey":"k"}`, "rate_limited")
	b.expect("bob", "search", "{}", "forwarded")
	first.Close()
	b.expect("alice", "buy", `{"idempotencyKey":"k"}`, "forwarded") // the refusal left the key unused
}

func TestRateLimit(t *testing.T) {
	b := newBench(t, Limits{Rate: catalog.Rate{Count: 2, Window: time.Hour}, InFlight: 100, CallerInFlight: 100})
	b.expect("alice", "search", "{}", "forwarded")
	b.expect("alice", "feed", "{}", "forwarded")
	b.expect("alice", "search", "{}", "rate_limited")
	b.expect("bob", "search", "{}", "forwarded")
}

func TestQuotaCountsOnlyCallsThatAreSent(t *testing.T) {
	b := newBench(t, roomy)
	b.expect("", "join", `{"idempotencyKey":7}`, "validation_failed")
	b.expect("", "join", "{}", "forwarded")
	b.expect("alice", "join", "{}", "forwarded")
	b.expect("bob", "join", "{}", "rate_limited")
}

func TestAnExchangeThatEndsEarly(t *testing.T) {
	b := newBench(t, roomy)
	for want, end := range map[string]func(*Exchange){
		"idempotency_in_progress": func(*Exchange) {},
		"outcome_unknown":         (*Exchange).Close,
		"forwarded":               func(x *Exchange) { x.NotForwarded(); x.Close() },
		"already_done":            func(x *Exchange) { x.ResponseHead(Response{Status: 200}); x.Close() },
	} {
		arguments := `{"idempotencyKey":"` + want + `"}`
		end(b.expect("alice", "buy", arguments, "forwarded"))
		b.expect("alice", "buy", arguments, want)
	}
}

func TestWithoutRedis(t *testing.T) {
	b := newBenchOn(t, Limits{Rate: catalog.Rate{Count: 4, Window: time.Hour}, InFlight: 100, CallerInFlight: 100}, "127.0.0.1:"+redistest.FreePort(t))
	b.expect("alice", "search", "{}", "forwarded")
	b.expect("alice", "buy", `{"idempotencyKey":"k"}`, "idempotency_unavailable")
	b.expect("alice", "join", "{}", "state_unavailable")
	b.expect("alice", "search", "{}", "forwarded")
	b.expect("alice", "search", "{}", "rate_limited")

	_, v := b.send("POST", "/mcp", mcpcore.Headers{{Name: "authorization", Value: "Bearer bob"}}, `{"jsonrpc":"2.0","id":1,"method":"initialize"}`)
	if !strings.Contains(string(v.Reply.Body), "serverInfo") || v.Reply.Headers.Get(mcpcore.HeaderSession) != "" {
		t.Errorf("initialize: %v %s", v.Reply.Headers, v.Reply.Body)
	}
	_, v = b.send("POST", "/mcp", mcpcore.Headers{{Name: mcpcore.HeaderSession, Value: "s"}}, `{"jsonrpc":"2.0","id":1,"method":"shop.search"}`)
	if v.Reply.Status != http.StatusServiceUnavailable {
		t.Errorf("a session that cannot be looked up: %d %s", v.Reply.Status, v.Reply.Body)
	}
}
