package gate_test

import (
	"context"
	"fmt"
	"regexp"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"mcpgate/gate"
	"mcpgate/gate/gatetest"
	"mcpgate/gate/upstream"
	"mcpgate/internal/testkit/redistest"
	"mcpgate/mcpcore"
)

// An exchange is the plainest adapter: its proxy only records what the gate decides.
type exchange struct {
	*gate.Exchange
	forwardErr error

	requestHeaders, trailers mcpcore.Headers // as far as they have not been stripped
	forwarded                *upstream.Request
	reply                    *mcpcore.Reply
	replied                  chan struct{}
	close                    func()
}

func begin(t testing.TB, g *gate.Gate) *exchange {
	x := &exchange{replied: make(chan struct{})}
	x.Exchange = g.Begin(x)
	x.close = sync.OnceFunc(func() { _ = x.Close(t.Context()) })
	t.Cleanup(x.close)
	return x
}

func without(headers, strip mcpcore.Headers) mcpcore.Headers {
	return slices.DeleteFunc(slices.Clone(headers), func(h mcpcore.Header) bool { return slices.Contains(strip, h) })
}

func (x *exchange) ReadRequestBody(strip, set mcpcore.Headers) error {
	x.requestHeaders = append(without(x.requestHeaders, strip), set...)
	return nil
}

func (x *exchange) Forward(r *upstream.Request, _ jsontext.Value) error {
	x.forwarded = r
	r.Headers = append(r.Headers, x.requestHeaders...)
	return x.forwardErr
}

func (x *exchange) StripTrailers(strip mcpcore.Headers) error {
	x.trailers = without(x.trailers, strip)
	return nil
}

func (x *exchange) ReadResponseBody() error { return nil }

func (x *exchange) AllowTime(time.Duration) error { return nil }

func (x *exchange) ReplaceResponse(_ mcpcore.Headers, reply *mcpcore.Reply) error {
	return x.Reply(reply)
}

func (x *exchange) Reply(reply *mcpcore.Reply) error {
	x.reply = reply
	close(x.replied) // and so a second reply panics
	return nil
}

// send delivers a request. Errors could come only from the proxy above.
func (x *exchange) send(ctx context.Context, r gate.Request, body string) *exchange {
	x.requestHeaders = r.Headers
	_ = x.RequestHeaders(ctx, r)
	_ = x.RequestBody(ctx, []byte(body))
	return x
}

func (x *exchange) respond(ctx context.Context, r gate.Response, body string) *exchange {
	_ = x.ResponseHeaders(ctx, r)
	_ = x.ResponseBody(ctx, []byte(body), true)
	return x
}

var errorName = regexp.MustCompile(`"error\\?":\\?"(\w+)`)

// outcome is "forwarded", "answered", or the name of the error.
func (x *exchange) outcome() string {
	if x.reply == nil {
		return "forwarded"
	}
	if name := errorName.FindSubmatch(x.reply.Body); name != nil {
		return string(name[1])
	}
	return "answered"
}

// A shop is a client of the endpoints of gatetest.
type shop struct {
	t    testing.TB
	gate *gate.Gate
}

func newShop(t testing.TB, limits gate.Limits) shop {
	return shop{t, gatetest.NewGate(t, redistest.Start(t), limits)}
}

func bearer(key string) mcpcore.Header {
	return mcpcore.Header{Name: "authorization", Value: "Bearer " + key}
}

// directCall is the body of a call in Kenwea's direct form.
func directCall(tool, arguments string) string {
	return fmt.Sprintf(`{"jsonrpc":"2.0","id":1,"method":"shop.%s","params":%s}`, tool, arguments)
}

func (s shop) post(path, body string, headers ...mcpcore.Header) *exchange {
	return begin(s.t, s.gate).send(s.t.Context(), gatetest.NewRequest("POST", path, headers...), body)
}

// expect calls a tool, and leaves the call in flight if it is forwarded.
func (s shop) expect(key, tool, arguments, want string) *exchange {
	s.t.Helper()
	x := s.post("/mcp", directCall(tool, arguments), bearer(key))
	if got := x.outcome(); got != want {
		s.t.Fatalf("%s calling %s: %s, want %s", key, tool, got, want)
	}
	if r := x.reply; r != nil && (r.Status == 429 || r.Status == 503) && r.Headers.Get("retry-after") == "" {
		s.t.Errorf("%s does not say when to retry", want)
	}
	return x
}
