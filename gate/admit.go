package gate

import (
	"context"
	"strings"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"golang.org/x/sync/semaphore"

	"mcpgate/mcpcore"
)

// load counts the calls that this replica has under way for one endpoint, so
// that a stalled upstream holds up no other. Shedding follows from the count
// alone, so it stops as soon as calls finish.
type load struct {
	most, mostPerCaller int
	gauge               prometheus.Gauge

	mu     sync.Mutex
	total  int
	shares map[string]*share // by caller
}

// A share is what one caller may occupy. Its calls queue here first, so that
// they never crowd a queue that others use.
type share struct {
	calls int // guarded by load.mu
	// Calls being checked are counted apart from those sent, so that a caller
	// whose upstream calls are stuck can still be given a replay.
	checking, sent *semaphore.Weighted
	// large lets one large body at a time into the replica's queues.
	large *semaphore.Weighted
}

func newLoad(e *Endpoint) *load {
	return &load{most: e.Limits.InFlight, mostPerCaller: e.Limits.CallerInFlight, gauge: inFlight.WithLabelValues(e.Name), shares: make(map[string]*share)}
}

// join returns a caller's share, which lasts until all its calls have left.
func (l *load) join(caller string) (_ *share, leave func()) {
	l.mu.Lock()
	defer l.mu.Unlock()
	s := l.shares[caller]
	if s == nil {
		most := int64(l.mostPerCaller)
		s = &share{checking: semaphore.NewWeighted(most), sent: semaphore.NewWeighted(most), large: semaphore.NewWeighted(1)}
		l.shares[caller] = s
	}
	s.calls++
	return s, func() {
		l.mu.Lock()
		defer l.mu.Unlock()
		if s.calls--; s.calls == 0 {
			delete(l.shares, caller)
		}
	}
}

// enter keeps the last quarter of the places from low-priority calls.
func (l *load) enter(lowPriority bool) (leave func(), _ *mcpcore.Error) {
	most := l.most
	if lowPriority {
		most -= most / 4
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.total >= most {
		return nil, errShed()
	}
	l.total++
	l.gauge.Inc()
	return func() {
		l.mu.Lock()
		defer l.mu.Unlock()
		l.total--
		l.gauge.Dec()
	}, nil
}

// awaitTurn holds a call back until its caller has room for another check.
// Checks are mostly quick, so a burst waits instead of being refused.
func (c *call) awaitTurn(ctx context.Context) *mcpcore.Error {
	share, leave := c.endpoint.load.join(c.caller.ID)
	c.share, c.held = share, append(c.held, leave)
	if !c.await(ctx, share.checking, 1) {
		return c.errTooManyAtOnce()
	}
	c.endTurn = sync.OnceFunc(func() { share.checking.Release(1) })
	return c.hold(c.endTurn, nil)
}

func (c *call) shed() *mcpcore.Error {
	if c.tool.LowPriority && c.endpoint.Kenwea && signalsCritical(c.request.Headers) {
		return errShed()
	}
	return c.hold(c.endpoint.load.enter(c.tool.LowPriority))
}

// takePlace counts the call among those that its caller has at the upstream.
func (c *call) takePlace() *mcpcore.Error {
	if !c.share.sent.TryAcquire(1) {
		return c.errTooManyAtOnce()
	}
	return c.hold(func() { c.share.sent.Release(1) }, nil)
}

func signalsCritical(h mcpcore.Headers) bool {
	return strings.EqualFold(h.Single("x-kenwea-backpressure-level"), "critical")
}

func (c *call) errTooManyAtOnce() *mcpcore.Error {
	return mcpcore.RateLimited.Errorf("you have %d calls under way, which is the most allowed; wait for one to end", c.endpoint.load.mostPerCaller).After(time.Second)
}

func errShed() *mcpcore.Error {
	return mcpcore.Shed.Errorf("the server is under load, so the call was not sent").After(time.Second)
}
