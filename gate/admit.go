package gate

import (
	"context"
	"strings"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"mcpgate/mcpcore"
)

// admit is admission control. A call first waits for one of its caller's check
// slots, so that one caller's burst queues by itself and cannot fill the endpoint.
// It then takes one of the endpoint's slots, or is shed.
func admit(ctx context.Context, c *call) *mcpcore.Reply {
	slots := c.endpoint.slots
	var ok bool
	deadline := noWait
	if !c.noWait {
		deadline = c.waitDeadline()
	}
	c.checkSlot, ok = slots.checking.acquire(ctx, deadline, c.caller.ID, 1)
	if !ok && c.noWait {
		return wouldWait
	} else if !ok {
		return c.refuse(errTooManyAtOnce(c.endpoint.Limits))
	}
	if c.tool.LowPriority && c.endpoint.Kenwea && signalsCriticalLoad(c.request.Headers) {
		return c.refuse(errShed())
	}
	c.endpointSlot, ok = slots.acquire(c.tool.LowPriority)
	if !ok {
		return c.refuse(errShed())
	}
	return nil
}

// slots count the calls that this replica has under way for one endpoint, so that
// a stalled upstream blocks no other. Shedding stops as soon as calls finish.
type slots struct {
	// A caller's calls are counted while they are checked, and again while they are at
	// each source, so that a caller whose calls are stuck at one can still get a replay, or call another.
	checking, upstream *keyedSemaphore
	// uncounted is for [deferCount].
	uncounted *keyedSemaphore

	size  int
	gauge prometheus.Gauge
	mu    sync.Mutex
	taken int
	// bySource counts the calls that are upstream, on an endpoint with several sources.
	bySource map[string]int
}

func newSlots(limits Limits, gauge prometheus.Gauge) *slots {
	return &slots{
		checking:  newKeyedSemaphore(limits.CallerInFlight),
		upstream:  newKeyedSemaphore(limits.CallerInFlight),
		uncounted: newKeyedSemaphore(1),
		size:      limits.InFlight,
		gauge:     gauge,
		bySource:  map[string]int{},
	}
}

// acquire takes one of the endpoint's slots. The last quarter is not for low-priority calls.
func (s *slots) acquire(lowPriority bool) (slot, bool) {
	limit := s.size
	if lowPriority {
		limit -= limit / 4
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.taken >= limit {
		return slot{}, false
	}
	s.taken++
	s.gauge.Inc()
	return slot{s.release}, true
}

func (s *slots) release() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.taken--
	s.gauge.Dec()
}

// acquireShare lets a source have at most three times as many slots as are free. A
// stalled one then stops at three quarters, and however many stall, some stay free.
func (s *slots) acquireShare(source string) (slot, bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	free := s.size - s.taken + 1 // the call's own is not upstream yet
	if s.bySource[source] >= 3*free {
		return slot{}, false
	}
	s.bySource[source]++
	return slot{func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.bySource[source]--
	}}, true
}

func signalsCriticalLoad(h mcpcore.Headers) bool {
	return strings.EqualFold(h.Single("x-kenwea-backpressure-level"), "critical")
}

func errTooManyAtOnce(limits Limits) *mcpcore.Error {
	return mcpcore.RateLimited.Errorf("you have %d calls under way, which is the most allowed; wait for one to end", limits.CallerInFlight).After(time.Second)
}

func errShed() *mcpcore.Error {
	return mcpcore.Shed.Errorf("the server is under load, so the call was not sent").After(time.Second)
}
