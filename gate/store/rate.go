package store

import (
	"context"
	"crypto/rand"
	_ "embed"
	"slices"
	"sync"
	"time"

	"github.com/maypok86/otter/v2"
	"github.com/redis/go-redis/v9"

	"mcpgate/catalog"
)

const (
	// After the first, a lease has twice the calls that the last one served. None has over an eighth of the limit.
	firstLease, largestLease = 32, 1024
	// A lease lasts a second, or less under a short window: its calls count for that much longer.
	longestLease, leasesPerWindow = time.Second, 60
)

var (
	//go:embed rate.lua
	rateSource string
	//go:embed give_back.lua
	giveBackSource string
	//go:embed lease.lua
	leaseSource string

	leaseScript    = redis.NewScript(clockSource + rateSource + giveBackSource + leaseSource)
	giveBackScript = redis.NewScript(giveBackSource + "return 0")
)

// A lease is a block of calls that Redis has already counted, and that this replica admits from memory.
type lease struct {
	keys   []string // of give_back.lua
	time   int64    // of its calls in the log
	ends   time.Time
	holder *callerRate

	// The holder's mutex guards these. The id is empty once the lease has been given back.
	id           string
	used, unused int
}

// end returns the arguments of give_back.lua, which nobody else then gets. The lease may be nil.
func (l *lease) end() []any {
	if l == nil {
		return []any{"", "", 0}
	}
	args := []any{l.id, l.time, l.unused}
	l.id, l.unused = "", 0
	return args
}

// openLeases are those that have yet to be given back.
type openLeases struct {
	mu  sync.Mutex
	all []*lease
}

func (o *openLeases) add(l *lease) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.all = append(o.all, l)
}

func (o *openLeases) takeEnded(by time.Time) (ended []*lease) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.all = slices.DeleteFunc(o.all, func(l *lease) bool {
		if l.ends.After(by) {
			return false
		}
		ended = append(ended, l)
		return true
	})
	return ended
}

// A callerRate is what this replica knows of one caller's rate.
type callerRate struct {
	mu    sync.Mutex
	lease *lease
	// No call asks for a lease before nextRequest, because Redis has just found the caller above half of its limit.
	lastCall, nextRequest time.Time
	request               *leaseRequest // nil unless one is under way
}

// A leaseRequest is shared by the calls that arrive while it is under way.
type leaseRequest struct {
	done chan struct{}
	err  error
}

type rateKey struct {
	endpoint, caller string
	limit            catalog.Rate
}

func newCallerRates() *otter.Cache[rateKey, *callerRate] {
	return otter.Must(&otter.Options[rateKey, *callerRate]{
		MaximumSize:      50_000,
		ExpiryCalculator: otter.ExpiryAccessing[rateKey, *callerRate](10 * longestLease),
	})
}

// CountLeased counts a call against a caller's rate if this replica holds a lease of it. It never waits.
func (n *Namespace) CountLeased(caller string, limit catalog.Rate) bool {
	r, known := n.rates.GetIfPresent(rateKey{n.endpoint, caller, limit})
	if !known {
		return false
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.useLease()
}

func (r *callerRate) useLease() bool {
	now := time.Now()
	if r.lease == nil || r.lease.unused == 0 || !now.Before(r.lease.ends) {
		return false
	}
	r.lease.used, r.lease.unused, r.lastCall = r.lease.used+1, r.lease.unused-1, now
	return true
}

// Count counts a call against a caller's rate and returns 0, or returns the time until the
// rate admits another. Like a [Limit], it never admits more than its count in any span.
func (n *Namespace) Count(ctx context.Context, caller string, limit catalog.Rate) (wait time.Duration, _ error) {
	r, _ := n.rates.ComputeIfAbsent(rateKey{n.endpoint, caller, limit}, func() (*callerRate, bool) { return &callerRate{}, false })
	r.mu.Lock()
	for r.request != nil {
		request := r.request
		r.mu.Unlock()
		if <-request.done; request.err != nil {
			return 0, request.err
		}
		r.mu.Lock()
	}
	if r.useLease() {
		r.mu.Unlock()
		return 0, nil
	}
	size, rest := r.nextSize(limit), r.lease.end()
	r.lease = nil
	if size < 2 {
		r.mu.Unlock()
		_, wait, err := n.takeCalls(ctx, caller, limit, 1, rest)
		return wait, err
	}
	request := &leaseRequest{done: make(chan struct{})}
	r.request = request
	r.mu.Unlock()

	granted, wait, err := n.takeCalls(ctx, caller, limit, size, rest)
	r.mu.Lock()
	defer r.mu.Unlock()
	if granted != nil {
		r.lease = granted
		granted.holder = r
		n.leases.add(granted)
	} else {
		r.nextRequest = time.Now().Add(leaseLength(limit))
	}
	r.request, request.err = nil, err
	close(request.done)
	return wait, err
}

// nextSize returns how many calls to ask for. A lone call asks for one, since a lease costs a second trip.
func (r *callerRate) nextSize(limit catalog.Rate) int {
	now := time.Now()
	busy := now.Sub(r.lastCall) < leaseLength(limit)
	r.lastCall = now
	if !busy || now.Before(r.nextRequest) {
		return 1
	}
	size := firstLease
	if r.lease != nil {
		size = 2 * r.lease.used
	}
	return min(size, largestLease, limit.Count/8)
}

func leaseLength(limit catalog.Rate) time.Duration {
	return min(longestLease, limit.Window/leasesPerWindow).Truncate(time.Millisecond)
}

// takeCalls gives back the rest of the last lease, and runs lease.lua. If that admits more than the one call, it returns the lease.
func (n *Namespace) takeCalls(ctx context.Context, caller string, limit catalog.Rate, size int, rest []any) (_ *lease, wait time.Duration, _ error) {
	// The lease ends here no later than in Redis, whose clock starts after this one.
	log := n.rateLog(caller)
	l := &lease{keys: []string{log, log + ":leases"}, id: rand.Text(), ends: time.Now().Add(leaseLength(limit))}
	var reply []int64
	err := n.do(ctx, opLimit, func(ctx context.Context) (err error) {
		args := slices.Concat(rest, []any{limit.Count, limit.Window.Milliseconds(), size, leaseLength(limit).Milliseconds(), l.id})
		reply, err = n.runScript(ctx, leaseScript, l.keys, args...).Int64Slice()
		return err
	})
	switch {
	case err != nil || reply[0] == 1:
		return nil, 0, err
	case reply[0] == 0:
		return nil, time.Duration(reply[1]) * time.Millisecond, nil
	}
	l.used, l.unused, l.time = 1, int(reply[0])-1, reply[1]
	return l, 0, nil
}

// giveBack returns the unused calls of the leases that end by a time, in one trip.
// If that fails they stay counted, which admits fewer calls and never more.
func (s *Store) giveBack(ctx context.Context, by time.Time) {
	pipeline := s.client.Pipeline()
	for _, l := range s.leases.takeEnded(by) {
		l.holder.mu.Lock()
		if l.unused > 0 {
			giveBackScript.Eval(ctx, pipeline, l.keys, l.end()...)
		}
		l.holder.mu.Unlock()
	}
	if pipeline.Len() > 0 {
		_ = s.do(ctx, opLimit, func(ctx context.Context) error {
			_, err := pipeline.Exec(ctx)
			return err
		})
	}
}

// rateLog is the key of a caller's rate. In a cluster it is on the node that has the caller's records.
func (n *Namespace) rateLog(caller string) string { return n.limitKey(caller, "calls") }

// countingWrite adds to a script's keys and arguments what count_write in rate.lua needs.
func (n *Namespace) countingWrite(a Attempt, keys []string, args []any) ([]string, []any) {
	if a.Rate.Count == 0 {
		return keys, args
	}
	return append(keys[:len(keys):len(keys)], n.rateLog(a.Actor)), append(args, a.Rate.Count, a.Rate.Window.Milliseconds())
}
