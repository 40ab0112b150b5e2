package gate_test

import (
	"context"
	"errors"
	"log/slog"
	"net/netip"
	"strings"
	"testing"

	"mcpgate/catalog/catalogfile"
	"mcpgate/gate"
	"mcpgate/gate/gatetest"
	"mcpgate/gate/source"
	"mcpgate/internal/testkit/redistest"
	"mcpgate/mcpcore"
)

// Our own Envoy configuration sends none of these, but another might.
func TestAProxyThatIsNotSafeGetsNothingToForward(t *testing.T) {
	ctx, s := t.Context(), newShop(t, gatetest.HighLimits())
	body := directCall("search", "{}")
	post := func(change func(*gate.Request)) func(*exchange) {
		r := gatetest.NewRequest("POST", "/mcp", bearer("alice"))
		change(&r)
		return func(x *exchange) { x.send(ctx, r, body) }
	}
	afterHeaders := func(next func(*exchange) error) func(*exchange) {
		return func(x *exchange) {
			_ = x.RequestHeaders(ctx, gatetest.NewRequest("POST", "/mcp", bearer("alice")))
			_ = next(x)
		}
	}
	for name, tc := range map[string]struct {
		deliver func(*exchange)
		want    string
	}{
		"streamed bodies":       {post(func(r *gate.Request) { r.Buffered = false }), "BUFFERED"},
		"no client address":     {post(func(r *gate.Request) { r.Address = netip.Addr{} }), "source.address"},
		"a retry header":        {post(func(r *gate.Request) { r.Headers.Add("x-envoy-retry-on", "5xx") }), "x-envoy-retry-on"},
		"an empty request":      {post(func(r *gate.Request) { r.Headers.Add("content-length", "0") }), "parse_error"},
		"skipped headers":       {func(x *exchange) { _ = x.RequestBody(ctx, []byte(body)) }, "must send headers"},
		"an early 413":          {func(x *exchange) { _ = x.ResponseHeaders(ctx, gate.Response{Status: 413}) }, "1 MiB"},
		"trailers and no body":  {afterHeaders(func(x *exchange) error { return x.RequestTrailers(ctx, nil) }), "parse_error"},
		"an unapproved success": {afterHeaders(func(x *exchange) error { return x.ResponseHeaders(ctx, gate.Response{Status: 200}) }), "before it was read"},
		"an unapproved body":    {afterHeaders(func(x *exchange) error { return x.ResponseBody(ctx, []byte("{}"), true) }), "must send headers"},
		"an unknown message":    {afterHeaders(func(x *exchange) error { return x.Unexpected(ctx) }), "must send headers"},
	} {
		x := begin(t, s.gate)
		tc.deliver(x)
		if x.forwarded != nil || x.reply == nil || !strings.Contains(string(x.reply.Body), tc.want) {
			t.Errorf("%s: forwarded %v, replied %v; want a refusal with %q", name, x.forwarded, x.reply, tc.want)
		}
	}
}

func TestTrailersAreStripped(t *testing.T) {
	x := newShop(t, gatetest.HighLimits()).expect("alice", "search", "{}", "forwarded")
	x.trailers = mcpcore.Headers{{Name: "x-admin", Value: "true"}}
	if err := x.RequestTrailers(t.Context(), x.trailers); err != nil || len(x.trailers) > 0 || x.Ended() {
		t.Errorf("left %v, %v; ended: %t", x.trailers, err, x.Ended())
	}
}

func TestEveryEndSettlesTheClaim(t *testing.T) {
	ctx, s := t.Context(), newShop(t, gatetest.HighLimits())
	left, cancel := context.WithCancel(ctx)
	cancel()
	for name, tc := range map[string]struct {
		ctx        context.Context
		forwardErr error
		status     int // of response headers that arrive before the client leaves
		wantRetry  string
	}{
		"the client left before it was sent": {ctx: left, wantRetry: "forwarded"},
		"the proxy did not take it":          {ctx: ctx, forwardErr: errors.New("closed"), wantRetry: "forwarded"},
		"the client left after it was sent":  {ctx: ctx, wantRetry: "outcome_unknown"},
		"the client left during a 200":       {ctx: ctx, status: 200, wantRetry: "already_done"},
		"the client left during a 400":       {ctx: ctx, status: 400, wantRetry: "forwarded"},
		"the client left during a 500":       {ctx: ctx, status: 500, wantRetry: "outcome_unknown"},
	} {
		arguments := `{"idempotencyKey":"` + name + `"}`
		x := begin(t, s.gate)
		x.forwardErr = tc.forwardErr
		x.send(tc.ctx, gatetest.NewRequest("POST", "/mcp", bearer("alice")), directCall("buy", arguments))
		if tc.status != 0 {
			_ = x.ResponseHeaders(ctx, gate.Response{Status: tc.status})
		}
		if x.forwarded != nil {
			s.expect("alice", "buy", arguments, "idempotency_in_progress")
		}
		x.close()
		if got := s.post("/mcp", directCall("buy", arguments), bearer("alice")).outcome(); got != tc.wantRetry {
			t.Errorf("%s: the retry got %s, want %s", name, got, tc.wantRetry)
		}
	}
}

// shopWith serves other tools at /mcp.
func shopWith(t *testing.T, tools string) shop {
	file, err := catalogfile.Load("shop.yaml", []byte("{name: shop, tools: ["+tools+"]}"))
	if err != nil {
		t.Fatal(err)
	}
	endpoint, _ := gatetest.Endpoints(t, redistest.Start(t), gatetest.HighLimits())
	endpoint.Sources[0].Source = &source.REST{Fixed: source.NewFixed(file.Catalog)}
	g := gate.New(gate.Options{Log: slog.New(slog.DiscardHandler)})
	g.Serve(endpoint)
	return shop{t, g}
}

func TestTheDeadlineRepliesIfTheProxyDoesNot(t *testing.T) {
	s := shopWith(t, "{name: shop.buy, description: Buys., route: POST /orders, timeout: 500ms}")
	silent := s.post("/mcp", directCall("buy", `{"idempotencyKey":"silent"}`), bearer("alice"))
	stalled := s.post("/mcp", directCall("buy", `{"idempotencyKey":"stalled"}`), bearer("alice"))
	_ = stalled.ResponseHeaders(t.Context(), gate.Response{Status: 200})

	for x, want := range map[*exchange]string{silent: "outcome_unknown", stalled: "already_done"} {
		<-x.replied
		x.respond(t.Context(), gate.Response{Status: 200}, "{}") // too late, and so ignored
		if got := x.outcome(); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
	s.expect("alice", "buy", `{"idempotencyKey":"silent"}`, "outcome_unknown")
}

func TestHEADOfALargeFileIsNotALargeResponse(t *testing.T) {
	s := shopWith(t, "{name: shop.exists, description: Looks., route: HEAD /file}, {name: shop.get, description: Gets., route: GET /file}")
	large := gate.Response{Status: 200, Headers: mcpcore.Headers{{Name: "content-length", Value: "99999999"}}}
	for tool, want := range map[string]string{"exists": "answered", "get": "result_too_large"} {
		if got := s.expect("alice", tool, "{}", "forwarded").respond(t.Context(), large, "").outcome(); got != want {
			t.Errorf("%s: %s, want %s", tool, got, want)
		}
	}
}
