package module

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"mcpgate/envoy"
	"mcpgate/gate"
	"mcpgate/gate/gatetest"
	"mcpgate/gate/identity"
	"mcpgate/gate/upstream"
	"mcpgate/internal/testkit"
	"mcpgate/internal/testkit/redistest"
	"mcpgate/mcpcore"
)

func TestTranscripts(t *testing.T) { gatetest.Transcripts(t, adapt, "") }

func toolCall(key, tool, arguments, answer string) gatetest.Script {
	return gatetest.Script{
		Request:      gatetest.NewRequest(http.MethodPost, "/mcp", mcpcore.Header{Name: "authorization", Value: "Bearer " + key}),
		RequestBody:  fmt.Appendf(nil, `{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":%q,"arguments":%s}}`, tool, arguments),
		Response:     gate.Response{Status: http.StatusOK, Details: "via_upstream", Headers: mcpcore.Headers{{Name: "content-type", Value: "application/json"}}},
		ResponseBody: fmt.Appendf(nil, `{"data":%q}`, answer),
	}
}

// busyAdapter has identified alice, and holds a lease of her rate.
func busyAdapter(t testing.TB, g *gate.Gate) *Adapter {
	a := newAdapter(g)
	t.Cleanup(a.GracefulStop)
	for range 2 {
		newStream(t, a, toolCall("alice", "shop.search", `{}`, "found")).play()
	}
	return a
}

func TestOnlyASmallReadByAKnownCallerStaysOnTheWorker(t *testing.T) {
	g := gatetest.NewGate(t, redistest.Start(t), gatetest.HighLimits())
	a, large := busyAdapter(t, g), strings.Repeat("x", 17<<10)
	// The lease and the identity are good for a second, which a slow machine may miss.
	testkit.Eventually(t, "a read needs no other thread", func() bool {
		return newStream(t, a, toolCall("alice", "shop.search", `{}`, "found")).play().wakes == 0
	})
	for name, script := range map[string]gatetest.Script{
		"a new caller":    toolCall("bob", "shop.search", `{}`, "found"),
		"a write":         toolCall("alice", "shop.buy", `{"idempotencyKey":"k"}`, "found"),
		"a large request": toolCall("alice", "shop.search", `{"q":"a"`+strings.Repeat(" ", len(large))+`}`, "found"),
		"a large answer":  toolCall("alice", "shop.search", `{}`, "found"+large),
	} {
		// The goroutine may be so quick that the worker finds its decision without a wake-up, but not every time.
		testkit.Eventually(t, name+" takes another thread", func() bool {
			s := newStream(t, a, script).play()
			testkit.Contains(t, string(s.reply.Body), "found")
			return s.wakes > 0
		})
	}
}

// A stuckAuthenticator answers when the test lets it, or panics.
type stuckAuthenticator struct {
	gate.Authenticator
	release        chan struct{}
	known, waiting func()
}

func (a stuckAuthenticator) Known(identity.Request) *identity.Caller {
	a.known()
	return nil
}

func (a stuckAuthenticator) Authenticate(ctx context.Context, r identity.Request) (*identity.Caller, *mcpcore.Error) {
	a.waiting()
	<-a.release
	return a.Authenticator.Authenticate(ctx, r)
}

func stuckGate(t *testing.T, known, waiting func()) (_ *gate.Gate, release chan struct{}) {
	g, release := gate.New(gate.Options{Log: slog.New(slog.DiscardHandler)}), make(chan struct{})
	shop, _ := gatetest.Endpoints(t, redistest.Start(t), gatetest.HighLimits())
	shop.Auth = stuckAuthenticator{shop.Auth, release, known, waiting}
	g.Serve(shop)
	return g, release
}

func TestAPanicFailsClosed(t *testing.T) {
	calm, fault := func() {}, func() { panic("a fault") }
	for where, faults := range map[string][2]func(){"on the worker": {fault, calm}, "in a goroutine": {calm, fault}} {
		g, _ := stuckGate(t, faults[0], faults[1])
		a := newAdapter(g)
		s := newStream(t, a, toolCall("alice", "shop.search", `{}`, "")).play()
		if s.forwarded != nil || s.reply.Status != http.StatusInternalServerError || s.details != "module_panic" {
			t.Errorf("%s: forwarded %v, and replied %v because of %q", where, s.forwarded, s.reply, s.details)
		}
		a.GracefulStop() // which waits for the exchange to be closed
	}
}

func TestStoppingFailsWhatIsLeft(t *testing.T) {
	waiting := make(chan struct{})
	g, release := stuckGate(t, func() {}, func() { close(waiting) })
	a, stopped := newAdapter(g), make(chan struct{})
	go func() {
		<-waiting
		a.GracefulStop()
		close(stopped)
	}()
	for range 2 { // the second comes after the stop has begun
		if s := newStream(t, a, toolCall("alice", "shop.search", `{}`, "")).play(); s.forwarded != nil || s.details != "module_stopping" {
			t.Errorf("forwarded %v, and replied %v because of %q", s.forwarded, s.reply, s.details)
		}
	}
	select {
	case <-stopped:
		t.Error("the stop did not wait for the gate")
	case <-time.After(10 * time.Millisecond):
	}
	close(release)
	<-stopped
}

func TestEnvoysOwnReplyEndsTheExchange(t *testing.T) {
	g, release := stuckGate(t, func() {}, func() {})
	a := newAdapter(g)
	s := newStream(t, a, toolCall("alice", "shop.search", `{}`, ""))
	for _, step := range s.steps()[:2] {
		step()
	}
	if !s.filter.ResponseHeaders(false) || !s.filter.ResponseBody(true) {
		t.Error("Envoy's reply to a request that was never forwarded is held back")
	}
	close(release)
	a.GracefulStop()
	s.filter.Woken()
	if s.forwarded != nil || s.reply != nil {
		t.Errorf("afterwards the filter forwarded %v, and replied %v", s.forwarded, s.reply)
	}
}

func TestAClientMayLeaveAtAnyStep(t *testing.T) {
	registry := prometheus.NewRegistry()
	g := gate.New(gate.Options{Log: slog.New(slog.DiscardHandler), Registerer: registry})
	g.Serve(gatetest.Endpoints(t, redistest.Start(t), gatetest.HighLimits()))
	a := busyAdapter(t, g)
	for round := range 20 {
		for leaveAt := range 7 {
			for tool, arguments := range map[string]string{"shop.search": `{}`, "shop.buy": fmt.Sprintf(`{"idempotencyKey":"%d-%d"}`, round, leaveAt)} {
				s := newStream(t, a, toolCall("alice", tool, arguments, "found"))
				for _, step := range s.steps()[:leaveAt] {
					step()
				}
				s.destroy()
				if s.reply != nil && s.details != envoy.ModuleReply {
					t.Errorf("%s, left at step %d: failed because of %q", tool, leaveAt, s.details)
				}
			}
		}
	}
	a.GracefulStop()
	families, _ := registry.Gather()
	for _, family := range families {
		for _, m := range family.GetMetric() {
			if family.GetName() == "mcpgate_calls_in_flight" && m.GetGauge().GetValue() != 0 {
				t.Errorf("%v calls are still in flight", m.GetGauge().GetValue())
			}
		}
	}
}

func TestAReplyWaitsForTheEndOfTheRequestsEvent(t *testing.T) {
	g := gatetest.NewGate(t, redistest.Start(t), gatetest.HighLimits())
	script := toolCall("alice", "shop.search", `{`, "")
	s := newStream(t, busyAdapter(t, g), script)
	for _, step := range s.steps()[:2] {
		step()
	}
	if s.reply != nil {
		t.Error("it was sent from inside the event")
	}
	s.work(func() bool { return false })
	s.destroy()
	testkit.Contains(t, string(s.reply.Body), "parse_error")
}

func TestAHeaderWithALineBreakIsNeverSet(t *testing.T) {
	p, split := proxy{&Filter{}}, mcpcore.Headers{{Name: "x-note", Value: "a\r\nx-injected: b"}}
	if p.Reply(&mcpcore.Reply{Headers: split}) == nil || p.Forward(&upstream.Request{Headers: split}, nil) == nil {
		t.Error("it was accepted")
	}
}

func BenchmarkRead(b *testing.B) {
	limits := gatetest.HighLimits()
	limits.Rate.Count *= 1000
	g := gate.New(gate.Options{Log: slog.New(slog.NewJSONHandler(io.Discard, nil)), Registerer: prometheus.NewRegistry()})
	g.Serve(gatetest.Endpoints(b, redistest.Start(b), limits))
	a, script := busyAdapter(b, g), toolCall("alice", "shop.search", `{"q":"lamp"}`, strings.Repeat("x", 1000))
	b.ReportAllocs()
	for b.Loop() {
		newStream(b, a, script).play()
	}
}
