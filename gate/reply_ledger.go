package gate

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/maypok86/otter/v2"
)

const measureInterval = 50 * time.Millisecond

// A replyLedger tracks the large replies that their clients have not read yet.
//
// The proxy reports only the total that it holds. When that is less than the
// ledger's, the difference is credited first to the callers that have lately read
// the most replies, and then to the newest replies: a client that reads does so at once.
type replyLedger struct {
	limit, callerLimit int
	measure            func(context.Context) (int, error)

	mu        sync.Mutex
	total     int
	byCaller  map[string]int
	atProxy   []*unreadReply            // oldest first
	finished  *otter.Cache[string, int] // how many replies each caller has read to the end
	measuring bool
	shrunk    chan struct{} // closed, and replaced, whenever the total falls
}

type unreadReply struct {
	caller string
	bytes  int
}

func newReplyLedger(limit, callerLimit int, measure func(context.Context) (int, error)) *replyLedger {
	return &replyLedger{
		limit: limit, callerLimit: callerLimit, measure: measure,
		byCaller: map[string]int{},
		finished: otter.Must(&otter.Options[string, int]{MaximumSize: 50_000, ExpiryCalculator: otter.ExpiryWriting[string, int](10 * time.Minute)}),
		shrunk:   make(chan struct{}),
	}
}

// charge enters a reply that is on its way to the proxy. Call handOver when it has arrived.
func (l *replyLedger) charge(caller string, bytes int) *unreadReply {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.total += bytes
	l.byCaller[caller] += bytes
	return &unreadReply{caller, bytes}
}

// handOver notes that the proxy has the reply, so that its measure now covers it.
func (l *replyLedger) handOver(reply *unreadReply) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.measure == nil {
		l.credit(reply, reply.bytes)
		return
	}
	l.atProxy = append(l.atProxy, reply)
	if !l.measuring {
		l.measuring = true
		go l.measureUntilRead()
	}
}

func (l *replyLedger) measureUntilRead() {
	for more := true; more; {
		time.Sleep(measureInterval)
		l.mu.Lock()
		covered := len(l.atProxy)
		l.mu.Unlock()

		ctx, cancel := context.WithTimeout(context.Background(), maxWait)
		held, _ := l.measure(ctx) // a proxy that is gone holds nothing
		cancel()
		more = l.reconcile(covered, held)
	}
}

// reconcile cuts the oldest n replies down to the bytes that the proxy holds,
// and reports whether any are left.
func (l *replyLedger) reconcile(n, held int) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	finished := map[string]int{}
	for _, reply := range l.atProxy[:n] {
		finished[reply.caller], _ = l.finished.GetIfPresent(reply.caller)
	}
	leastReadFirst := func(a, b *unreadReply) int { return finished[a.caller] - finished[b.caller] }
	for _, reply := range slices.SortedStableFunc(slices.Values(l.atProxy[:n]), leastReadFirst) {
		if reply.bytes > held {
			l.credit(reply, reply.bytes-held)
		}
		if reply.bytes == 0 {
			finished[reply.caller]++
			l.finished.Set(reply.caller, finished[reply.caller])
		}
		held -= reply.bytes
	}
	l.atProxy = slices.DeleteFunc(l.atProxy, func(r *unreadReply) bool { return r.bytes == 0 })
	l.measuring = len(l.atProxy) > 0
	return l.measuring
}

func (l *replyLedger) credit(reply *unreadReply, bytes int) {
	reply.bytes -= bytes
	l.total -= bytes
	l.byCaller[reply.caller] -= bytes
	if l.byCaller[reply.caller] == 0 {
		delete(l.byCaller, reply.caller)
	}
	close(l.shrunk)
	l.shrunk = make(chan struct{})
}

// full reports whether the caller has reached its limit, and whether all callers together have.
func (l *replyLedger) full(caller string) (own, all bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.byCaller[caller] >= l.callerLimit, l.total >= l.limit
}

func (l *replyLedger) awaitCaller(ctx context.Context, deadline time.Time, caller string) bool {
	return l.await(ctx, deadline, func() bool { return l.byCaller[caller] < l.callerLimit })
}

func (l *replyLedger) awaitTotal(ctx context.Context, deadline time.Time) bool {
	return l.await(ctx, deadline, func() bool { return l.total < l.limit })
}

func (l *replyLedger) await(ctx context.Context, deadline time.Time, condition func() bool) bool {
	for {
		l.mu.Lock()
		met, shrunk := condition(), l.shrunk
		l.mu.Unlock()
		if met {
			return true
		}
		select {
		case <-shrunk:
		case <-ctx.Done():
			return false
		case <-time.After(time.Until(deadline)):
			return false
		}
	}
}
