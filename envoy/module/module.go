// Package module adapts the gate to an HTTP filter inside Envoy, as a dynamic module.
// It only translates: Envoy's events into calls on a [gate.Exchange] (filter.go), and
// the gate's decisions into changes to the stream (proxy.go). Package abi has the C.
//
// Envoy calls a filter on a worker's thread, which has other connections to serve. There
// the gate runs under [gate.NoWait]. What it declines goes on in a goroutine, which leaves
// its decision in the filter's mailbox and wakes the worker.
package module

import (
	"sync"

	"github.com/prometheus/client_golang/prometheus"

	"mcpgate/gate"
	"mcpgate/mcpcore"
)

// A Part is one of the header maps of a stream. For a body, its headers stand for it.
type Part int

// These have the numbers of Envoy's ABI.
const (
	Request Part = iota
	RequestTrailers
	Response
)

// An Attribute is something that Envoy knows of a stream.
type Attribute int

// These have the numbers of Envoy's ABI.
const (
	ResponseDetails Attribute = 16
	ClientAddress   Attribute = 24
	PeerURI         Attribute = 37
)

// A Stream is Envoy's side of one request. Only Wake may be called off the worker's
// thread, and nothing after [Filter.Destroy]. Whatever it returns is a copy.
type Stream interface {
	Headers(Part) mcpcore.Headers
	// SetHeader removes the header if the value is empty.
	SetHeader(p Part, name, value string)
	Attribute(Attribute) string
	SetMetadata(namespace, key, value string)
	// TakeBody removes and returns as much of a body as Envoy holds.
	TakeBody(Part) []byte
	// SetRequestBody also has Envoy choose the route again.
	SetRequestBody([]byte)
	// ContinueRequest is for outside the request's own events, which say so by their result.
	ContinueRequest()
	// Respond answers the client, and resets any upstream request.
	Respond(reply *mcpcore.Reply, details string)
	// Wake has the worker call [Filter.Woken].
	Wake()
}

// An Adapter passes Envoy's requests to a gate.
type Adapter struct {
	gate     *gate.Gate
	failures prometheus.Counter
	helpers  helpers

	mu       sync.Mutex
	open     map[*Filter]struct{} // whose exchanges have not been closed
	stopping bool
	stopped  chan struct{}
	stop     func()
}

// NewAdapter returns an adapter for g, which counts the requests that it fails without the gate.
func NewAdapter(g *gate.Gate, failures prometheus.Counter) *Adapter {
	a := &Adapter{gate: g, failures: failures, helpers: newHelpers(), open: map[*Filter]struct{}{}, stopped: make(chan struct{})}
	a.stop = sync.OnceFunc(func() { close(a.stopped) })
	return a
}

// add returns false once the adapter is stopping.
func (a *Adapter) add(f *Filter) bool {
	a.mu.Lock()
	defer a.mu.Unlock()
	if !a.stopping {
		a.open[f] = struct{}{}
	}
	return !a.stopping
}

func (a *Adapter) remove(f *Filter) {
	a.mu.Lock()
	defer a.mu.Unlock()
	delete(a.open, f)
	if a.stopping && len(a.open) == 0 {
		a.stop()
	}
}

// GracefulStop is for after a drain. It fails the requests that are left, and any
// new ones, and returns when the gate has recorded how each of them ended.
func (a *Adapter) GracefulStop() {
	a.mu.Lock()
	a.stopping = true
	for f := range a.open {
		f.post(func() { f.fail("module_stopping") })
	}
	if len(a.open) == 0 {
		a.stop()
	}
	a.mu.Unlock()
	<-a.stopped
}

// Stop does nothing. GracefulStop has failed every request, and [gate.Gate.Abort] ends what is left of them.
func (*Adapter) Stop() {}
