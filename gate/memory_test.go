package gate_test

import (
	"context"
	"log/slog"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"

	"mcpgate/catalog/catalogfile"
	"mcpgate/gate"
	"mcpgate/gate/gatetest"
	"mcpgate/gate/source"
	"mcpgate/internal/testkit/redistest"
	"mcpgate/mcpcore"
)

const mib = 1 << 20

// withMemory gives answers 32 MiB, of which an endpoint gets 24 and a caller 8.
// A caller may leave 10 MiB unread.
func withMemory(t *testing.T, unread func(context.Context) (int, error)) shop {
	g := gate.New(gate.Options{Log: slog.New(slog.DiscardHandler), Memory: gate.Memory{Bytes: 160 * mib, Unread: unread}})
	g.Serve(gatetest.Endpoints(t, redistest.Start(t), gatetest.HighLimits()))
	return shop{t, g}
}

// announce delivers the start of a response to a call that will not wait for memory,
// and reports whether the gate is ready for the rest. A negative size is unknown.
func announce(x *exchange, size int) bool { return begins(x, size, 300<<10) }

func begins(x *exchange, size, firstPart int) bool {
	impatient, cancel := context.WithCancel(context.Background())
	cancel()
	response := gate.Response{Status: 200}
	if size >= 0 {
		response.Headers = mcpcore.Headers{{Name: "content-length", Value: strconv.Itoa(size)}}
		firstPart = min(firstPart, size)
	}
	_ = x.ResponseHeaders(impatient, response)
	_ = x.ResponseBody(impatient, make([]byte, firstPart), false)
	return x.reply == nil
}

func TestAnswersInFlightAreBounded(t *testing.T) {
	s := withMemory(t, nil)
	search := func(key string) *exchange { return s.expect(key, "search", "{}", "forwarded") }
	expect := func(what string, x *exchange, size int, want bool) {
		t.Helper()
		if announce(x, size) != want || !want && x.outcome() != "backpressure_shed" {
			t.Fatalf("%s: %s", what, x.outcome())
		}
	}
	first := search("alice")
	expect("a large answer", first, 7*mib, true)
	expect("the same caller's second", search("alice"), 7*mib, false)
	expect("one of unknown size", search("alice"), -1, false)
	expect("a small one", search("alice"), 1000, true)
	for range 20 {
		if !begins(search("alice"), -1, 200<<10) {
			t.Fatal("an answer of unknown size had to wait before it was large")
		}
	}
	expect("another caller's", search("bob"), -1, true)
	expect("a third caller's", search("guest"), -1, true)
	write := s.post("/mcp", directCall("wave", "{}"))
	if announce(write, 2*mib) || write.outcome() != "already_done" {
		t.Fatalf("a write past the endpoint's share: %s", write.outcome())
	}
	expect("another endpoint's", s.post("/open", `{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"shop.search"}}`), -1, true)
	first.close()
	expect("the next, once the first has ended", search("alice"), 7*mib, true)
}

func TestUnreadRepliesHoldBackOnlyTheirCaller(t *testing.T) {
	var unread, measured atomic.Int64
	s := withMemory(t, func(context.Context) (int, error) {
		measured.Add(1)
		return int(unread.Load()), nil
	})
	large := `"` + strings.Repeat("x", 6*mib) + `"`
	fetch := func(key string, reads bool) {
		t.Helper()
		x := s.expect(key, "search", "{}", "forwarded").respond(t.Context(), gate.Response{Status: 200}, large)
		if x.outcome() != "answered" {
			t.Fatalf("%s: %s", key, x.outcome())
		}
		if !reads {
			unread.Add(int64(len(x.reply.Body)))
		}
		x.close()
	}
	fetch("alice", false)
	fetch("alice", false)
	for range 4 { // which is more than bob may leave unread
		fetch("bob", true)
	}
	if x := s.expect("alice", "search", "{}", "forwarded"); announce(x, 6*mib) || x.outcome() != "rate_limited" || measured.Load() == 0 {
		t.Errorf("a caller that reads nothing: %s", x.outcome())
	}
	impatient, cancel := context.WithCancel(t.Context())
	cancel()
	write := begin(t, s.gate).send(impatient, gatetest.NewRequest("POST", "/mcp", bearer("alice")), directCall("buy", `{"idempotencyKey":"k"}`))
	if write.outcome() != "rate_limited" {
		t.Errorf("its write: %s", write.outcome())
	}
	unread.Store(0)
	fetch("alice", true)
}

func TestUnreadListsCountToo(t *testing.T) {
	file, err := catalogfile.Load("shop.yaml", []byte("{name: shop, tools: [{name: a, route: GET /a, description: "+strings.Repeat("word ", 10_000)+"}]}"))
	if err != nil {
		t.Fatal(err)
	}
	s := withMemory(t, nil)
	endpoint, _ := gatetest.Endpoints(t, redistest.Start(t), gatetest.HighLimits())
	endpoint.Sources[0].Source = &source.REST{Fixed: source.NewFixed(file.Catalog)}
	s.gate.Serve(endpoint)

	const list = `{"jsonrpc":"2.0","id":1,"method":"tools/list"}`
	sent := 0
	for sent < 1000 && s.post("/mcp", list).outcome() == "answered" {
		sent++
	}
	if sent < 200 || sent > 220 {
		t.Errorf("a stranger that may leave 10 MiB unread was sent %d lists of 50 KB", sent)
	}
	if got := s.post("/mcp", list, bearer("bob")).outcome(); got != "answered" {
		t.Errorf("another caller: %s", got)
	}
}
