package module

import (
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"mcpgate/gate"
	"mcpgate/gate/gatetest"
	"mcpgate/gate/upstream"
	"mcpgate/internal/testkit"
	"mcpgate/mcpcore"
)

// A scriptedStream stands for Envoy, and the test's goroutine for its worker. It has no lock, so the race
// detector finds any other thread that touches it. The end-to-end tests use a real Envoy.
type scriptedStream struct {
	t      testing.TB
	filter *Filter
	script gatetest.Script

	headers map[Part]mcpcore.Headers
	bodies  map[Part][]byte
	woken   chan struct{}
	wakes   int

	forwarded *upstream.Request
	reply     *mcpcore.Reply
	details   string
	destroyed bool
}

func newStream(t testing.TB, a *Adapter, script gatetest.Script) *scriptedStream {
	r := script.Request
	s := &scriptedStream{t: t, script: script, woken: make(chan struct{}, 16), bodies: map[Part][]byte{}, headers: map[Part]mcpcore.Headers{
		Request:  append(mcpcore.Headers{{Name: ":method", Value: r.Method}, {Name: ":path", Value: r.Target}}, r.Headers...),
		Response: append(mcpcore.Headers{{Name: ":status", Value: strconv.Itoa(script.Response.Status)}}, script.Response.Headers...),
	}}
	s.filter = a.NewFilter(s)
	return s
}

// steps are Envoy's events in their usual order. Each is skipped once the client has its reply.
func (s *scriptedStream) steps() []func() {
	all := []func(){
		func() { s.filter.RequestHeaders(false) },
		func() {
			if s.bodies[Request] = s.script.RequestBody; s.filter.RequestEnded() {
				s.ContinueRequest()
			}
		},
		func() { s.work(func() bool { return s.forwarded != nil }) },
		func() { s.mustHold(s.filter.ResponseHeaders(s.script.Response.NoBody)) },
		func() {
			if s.bodies[Response] = s.script.ResponseBody; !s.script.Response.NoBody {
				s.mustHold(s.filter.ResponseBody(true))
			}
		},
		func() { s.work(func() bool { return false }) },
	}
	for i, step := range all {
		all[i] = func() {
			if s.reply == nil {
				step()
			}
		}
	}
	return all
}

func (s *scriptedStream) play() *scriptedStream {
	for _, step := range s.steps() {
		step()
	}
	s.destroy()
	return s
}

func (s *scriptedStream) mustHold(pass bool) {
	if pass {
		s.t.Error("a part of the upstream's response was passed to the client")
	}
}

// work takes wake-ups until there is a reply, or the condition holds.
func (s *scriptedStream) work(until func() bool) {
	for s.reply == nil && !until() {
		select {
		case <-s.woken:
			s.wakes++
			s.filter.Woken()
		case <-time.After(testkit.Timeout):
			s.t.Fatal("the filter never woke the worker")
		}
	}
}

func (s *scriptedStream) destroy() {
	s.filter.Destroy()
	s.destroyed = true
}

func (s *scriptedStream) Wake() {
	if s.destroyed {
		panic("a destroyed stream was woken")
	}
	s.woken <- struct{}{}
}

func (s *scriptedStream) Headers(p Part) mcpcore.Headers { return slices.Clone(s.headers[p]) }

func (s *scriptedStream) SetHeader(p Part, name, value string) {
	headers := slices.DeleteFunc(s.headers[p], func(h mcpcore.Header) bool { return h.Name == name })
	headers.Add(name, value)
	s.headers[p] = headers
}

func (s *scriptedStream) Attribute(a Attribute) string {
	switch a {
	case ClientAddress:
		return s.script.Request.Address.String() + ":1234"
	case ResponseDetails:
		return s.script.Response.Details
	}
	return ""
}

func (*scriptedStream) SetMetadata(_, _, _ string) {}

func (s *scriptedStream) TakeBody(p Part) []byte {
	defer delete(s.bodies, p)
	return s.bodies[p]
}

func (s *scriptedStream) SetRequestBody(body []byte) { s.bodies[Request] = body }

func (s *scriptedStream) ContinueRequest() {
	headers := s.headers[Request]
	s.forwarded = &upstream.Request{Method: headers.Get(":method"), Target: headers.Get(":path"), Headers: gatetest.EndToEnd(headers), Body: s.bodies[Request]}
}

func (s *scriptedStream) Respond(reply *mcpcore.Reply, details string) {
	if s.reply != nil {
		s.t.Error("the client got a second reply")
	}
	s.reply, s.details = reply, details
}

func newAdapter(g *gate.Gate) *Adapter {
	return NewAdapter(g, prometheus.NewCounter(prometheus.CounterOpts{Name: "failures"}))
}

// adapt is the [gatetest.Adapter] of this package.
func adapt(t *testing.T, g *gate.Gate, script gatetest.Script) (*upstream.Request, *mcpcore.Reply) {
	a := newAdapter(g)
	defer a.GracefulStop()
	s := newStream(t, a, script).play()
	return s.forwarded, s.reply
}
