package identity

import (
	"context"
	"log/slog"
	"time"

	"github.com/maypok86/otter/v2"
	"golang.org/x/sync/singleflight"
	"golang.org/x/time/rate"

	"mcpgate/mcpcore"
)

const (
	// maxAge is how long an answer serves reads, and so how long a revoked key can still read.
	maxAge = 5 * time.Second
	// timeout runs from a request's arrival, over all that it asks.
	timeout = 5 * time.Second
	// inUseFor is how long an accepted key is spared the guard against bad ones.
	inUseFor = time.Hour
	// cacheBytes bounds the accepted keys; refused ones get a quarter as much.
	cacheBytes = 32 << 20
)

// A Roster shares among replicas which keys are in use.
type Roster interface {
	Enroll(key string, lifetime time.Duration)
	Enrolled(key string) bool
}

// An Identifier asks a [Route], as seldom as is safe.
type Identifier struct {
	route  Route
	roster Roster
	log    *slog.Logger
	meters meters

	// Refusals are kept apart, so that a flood of them evicts no caller.
	accepted, refused *otter.Cache[string, entry]
	flights           singleflight.Group
	guard             guard
	warnings          rate.Sometimes
}

type entry struct {
	answer
	// asked is when the question was sent: a key can be revoked while its answer travels.
	asked    time.Time
	enrolled time.Time
}

// New returns an Identifier that asks route.
func New(endpoint string, route Route, roster Roster, log *slog.Logger) *Identifier {
	cache := func(bytes uint64, lifetime time.Duration) *otter.Cache[string, entry] {
		return otter.Must(&otter.Options[string, entry]{
			MaximumWeight:    bytes,
			Weigher:          func(key string, _ entry) uint32 { return 1024 + uint32(len(key)) },
			ExpiryCalculator: otter.ExpiryWriting[string, entry](lifetime),
		})
	}
	return &Identifier{
		route: route, roster: roster, log: log, meters: newMeters(endpoint),
		accepted: cache(cacheBytes, inUseFor), refused: cache(cacheBytes/4, maxAge),
		guard: newGuard(), warnings: rate.Sometimes{Interval: 10 * time.Second},
	}
}

// Credential implements [Authenticator].
func (*Identifier) Credential(h mcpcore.Headers, _ string) (string, *mcpcore.Error) {
	return BearerKey(h)
}

// Demand implements [Authenticator].
func (*Identifier) Demand(...string) *mcpcore.Error {
	return mcpcore.Unauthorized.Errorf("send the header Authorization: Bearer KEY")
}

// Identify returns the holder of a key, from an answer at most five seconds old.
func (i *Identifier) Identify(q Question) (*Caller, *mcpcore.Error) {
	if known, ok := i.recall(q.Key, q.Arrived.Add(-maxAge)); ok {
		i.meters.hits.Inc()
		return known.caller, known.refusal
	}
	i.meters.misses.Inc()
	shared, _, _ := i.flights.Do(q.Key, func() (any, error) { return i.ask(q), nil })
	return shared.(answer).caller, shared.(answer).refusal
}

// Confirm is [Identifier.Identify] for a write. It accepts only an answer to a
// question that was sent after the request arrived.
func (i *Identifier) Confirm(q Question) (*Caller, *mcpcore.Error) {
	fresh, ok := i.recall(q.Key, q.Arrived)
	if !ok {
		fresh = i.ask(q)
	}
	return fresh.caller, fresh.refusal
}

// Forget makes the next request with this key ask again.
func (i *Identifier) Forget(key string) {
	i.accepted.ComputeIfPresent(key, func(e entry) (entry, otter.ComputeOp) {
		e.asked = time.Time{}
		return e, otter.WriteOp
	})
}

func (i *Identifier) recall(key string, since time.Time) (answer, bool) {
	known, ok := i.refused.GetIfPresent(key)
	if !ok {
		known, ok = i.accepted.GetIfPresent(key)
	}
	return known.answer, ok && known.asked.After(since)
}

// ask puts a question to the route. An outage is a refusal too, but it is
// never a 401 and is never remembered.
func (i *Identifier) ask(q Question) answer {
	// Not the request's context: other requests may be waiting for this answer.
	ctx, cancel := context.WithDeadline(context.Background(), q.Arrived.Add(timeout))
	defer cancel()

	previous, inUse := i.accepted.GetIfPresent(q.Key)
	if !inUse {
		if source := i.guard.source(q.Address); source.enter(ctx) {
			defer source.leave()
		} else if ctx.Err() == nil && !i.roster.Enrolled(q.Key) {
			i.meters.guarded.Inc()
			return answer{refusal: source.refusal()}
		}
	}

	next := entry{asked: time.Now(), enrolled: previous.enrolled}
	var err error
	next.answer, err = i.route.ask(ctx, q, previous.answer)
	i.meters.duration.Observe(time.Since(next.asked).Seconds())
	switch {
	case err != nil:
		i.meters.failed.Inc()
		i.warnings.Do(func() { i.log.Warn("identify failed; check the upstream and its URL", "error", err) })
		return answer{refusal: mcpcore.UpstreamUnavailable.Errorf("the key could not be checked, because the API is not answering; this request was not sent").After(time.Second)}
	case next.refusal != nil:
		i.meters.refused.Inc()
		i.guard.source(q.Address).miss()
		i.refused.Set(q.Key, next)
		i.accepted.Invalidate(q.Key)
	default:
		i.meters.accepted.Inc()
		if time.Since(next.enrolled) > inUseFor/2 {
			next.enrolled = next.asked
			i.roster.Enroll(q.Key, inUseFor)
		}
		i.accepted.Set(q.Key, next)
	}
	return next.answer
}
