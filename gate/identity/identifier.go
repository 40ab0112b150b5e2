package identity

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"time"

	"github.com/maypok86/otter/v2"
	"golang.org/x/sync/singleflight"
	"golang.org/x/time/rate"

	"mcpgate/mcpcore"
)

const (
	// maxAge is how long a cached result serves reads, and so how long a revoked key can still read.
	maxAge = 5 * time.Second
	// identifyTimeout runs from a request's arrival, and covers all of its lookups.
	identifyTimeout = 5 * time.Second
	// inUseFor is how long an accepted key is remembered here. Its mark in the store is renewed twice as often.
	inUseFor = time.Hour
	// cacheBytes bounds the cache of accepted keys. That of refused keys is a quarter as large.
	cacheBytes = 32 << 20
)

// A KeyStore shares among replicas which keys are in use, and under which [Caller.ID].
type KeyStore interface {
	MarkInUse(ctx context.Context, key, id string, replace bool) (first string, err error)
	InUse(ctx context.Context, key string) bool
}

// An authority says who holds a key: a [Route], or an issuer's [Introspection].
type authority interface {
	// get returns an error if the key was neither accepted nor refused. Previous is the key's last result, if any.
	get(ctx context.Context, transport http.RoundTripper, lookup Request, previous result) (result, error)
}

// An Identifier authenticates a key by sending it to an authority, and caches
// the result for as long as is safe.
type Identifier struct {
	bearer
	route     authority
	forms     keyForms
	transport http.RoundTripper
	store     KeyStore
	metrics   EndpointMetrics
	log       *slog.Logger

	// Refused keys have their own cache, so that a flood of them evicts no caller.
	accepted, refused *otter.Cache[string, cacheEntry]
	lookups           singleflight.Group
	throttles         throttles
	warnings          rate.Sometimes
}

type cacheEntry struct {
	result
	// requested is when the lookup was sent: a key can be revoked while the response travels.
	requested time.Time
	owner
}

// NewIdentifier returns an Identifier that reaches route through transport.
func NewIdentifier(route Route, transport http.RoundTripper, store KeyStore, metrics EndpointMetrics, log *slog.Logger) *Identifier {
	i := newIdentifier(&route, transport, store, metrics, log)
	i.forms = formsOf(route.Places)
	if route.WithoutShared != nil {
		probed := &probedRoute{route: &route, log: log}
		i.route = probed
		go probed.probeAtStart(transport)
	}
	return i
}

func newIdentifier(route authority, transport http.RoundTripper, store KeyStore, metrics EndpointMetrics, log *slog.Logger) *Identifier {
	return &Identifier{
		route: route, transport: transport, store: store, metrics: metrics, log: log,
		accepted:  newCache(cacheBytes, inUseFor),
		refused:   newCache(cacheBytes/4, maxAge),
		throttles: newThrottles(),
		warnings:  rate.Sometimes{Interval: 10 * time.Second},
	}
}

func newCache(bytes uint64, lifetime time.Duration) *otter.Cache[string, cacheEntry] {
	return otter.Must(&otter.Options[string, cacheEntry]{
		MaximumWeight:    bytes,
		Weigher:          func(key string, _ cacheEntry) uint32 { return 1024 + uint32(len(key)) },
		ExpiryCalculator: otter.ExpiryWriting[string, cacheEntry](lifetime),
	})
}

// Credential returns the key, which may also come as the API itself takes it.
func (i *Identifier) Credential(h mcpcore.Headers, _ string) (string, *mcpcore.Error) {
	return i.forms.read(h)
}

// Challenge asks for a key, in any of its forms.
func (i *Identifier) Challenge(...string) *mcpcore.Error {
	return mcpcore.Unauthorized.Errorf("send the header %s", i.forms)
}

// Authenticate returns the holder of a key, from a result at most five seconds old. For
// a fresh request, and for a delegated key, the lookup must have been sent after it arrived.
func (i *Identifier) Authenticate(ctx context.Context, r Request) (*Caller, *mcpcore.Error) {
	if !r.Fresh {
		if found := i.recent(ctx, r); found.caller == nil || found.caller.DelegatedKey == "" {
			return found.caller, found.refusal
		}
	}
	found, ok := i.cached(r.cacheKey(), r.Arrived)
	if !ok {
		found = i.lookUp(ctx, r)
	}
	return found.caller, found.refusal
}

// Known returns the holder of a key that was accepted in the last five seconds.
func (i *Identifier) Known(r Request) *Caller {
	found, ok := i.cached(r.cacheKey(), r.Arrived.Add(-maxAge))
	if !ok || found.caller == nil || found.caller.DelegatedKey != "" {
		return nil
	}
	i.metrics.hits.Inc()
	return found.caller
}

func (i *Identifier) recent(ctx context.Context, r Request) result {
	if found, ok := i.cached(r.cacheKey(), r.Arrived.Add(-maxAge)); ok {
		i.metrics.hits.Inc()
		return found
	}
	i.metrics.misses.Inc()
	shared, _, _ := i.lookups.Do(r.cacheKey(), func() (any, error) { return i.lookUp(ctx, r), nil })
	return shared.(result)
}

// Forget makes the next request with this key look it up again.
func (i *Identifier) Forget(key string) {
	for _, from := range []Place{InHeader, InArgument, InPath, ByOAuth} {
		i.accepted.ComputeIfPresent(Request{Credential: key, From: from}.cacheKey(), func(e cacheEntry) (cacheEntry, otter.ComputeOp) {
			e.requested = time.Time{}
			return e, otter.WriteOp
		})
	}
}

// cacheKey has the place, since a route may accept a key in one and refuse it in another.
func (r Request) cacheKey() string { return string(r.From) + " " + r.Credential }

func (i *Identifier) cached(key string, since time.Time) (result, bool) {
	entry, ok := i.refused.GetIfPresent(key)
	if !ok {
		entry, ok = i.accepted.GetIfPresent(key)
	}
	return entry.result, ok && entry.requested.After(since)
}

// lookUp sends a key to the route, and caches the result. An outage is a
// refusal too, but it is never a 401 and is never cached.
func (i *Identifier) lookUp(ctx context.Context, r Request) result {
	// A client that leaves must not cancel a lookup that others are waiting for.
	ctx, cancel := context.WithDeadline(context.WithoutCancel(ctx), r.Arrived.Add(identifyTimeout))
	defer cancel()

	key := r.cacheKey()
	previous, inUse := i.accepted.GetIfPresent(key)
	if !inUse {
		throttle := i.throttles.of(r.Address)
		if throttle.acquire(ctx) {
			defer throttle.release()
		} else if ctx.Err() == nil && (!throttle.storeLookups.Allow() || !i.store.InUse(ctx, r.Credential)) {
			i.metrics.throttled.Inc()
			return result{refusal: throttle.refusal()}
		}
	}

	requested := time.Now()
	found, err := i.route.get(ctx, i.transport, r, previous.result)
	i.metrics.duration.Observe(time.Since(requested).Seconds())
	entry := cacheEntry{result: found, requested: requested, owner: previous.owner}
	if err == nil && found.refusal == nil {
		err = i.keepOwner(ctx, r, &entry)
	}
	switch {
	case errors.Is(err, errAcceptsSharedCredential):
		i.metrics.failed.Inc()
		return result{refusal: mcpcore.UpstreamUnavailable.Errorf("%s; this request was not sent", err.Error()).CausedBy(err)}
	case err != nil:
		i.metrics.failed.Inc()
		i.warnings.Do(func() { i.log.Warn("identify failed; check the upstream and its URL", "error", err) })
		return result{refusal: explainOutage(err).CausedBy(fmt.Errorf("identify: %w", err))}
	case entry.refusal != nil:
		i.metrics.refused.Inc()
		i.throttles.of(r.Address).countBadKey()
		i.refused.Set(key, entry)
		i.accepted.Invalidate(key)
	default:
		i.metrics.accepted.Inc()
		i.accepted.Set(key, entry)
	}
	return entry.result
}

func explainOutage(err error) *mcpcore.Error {
	if quoted, ok := errors.AsType[*quotedOutage](err); ok {
		kind := mcpcore.Kind{Name: quoted.name, Status: http.StatusServiceUnavailable}
		return &mcpcore.Error{Kind: kind, Detail: quoted.detail, Fields: quoted.fields, RetryAfter: max(quoted.retryAfter, time.Second)}
	}
	why := "the API is not answering"
	if errors.Is(err, errNamesNobody) {
		why = "the API did not say whose it is, so either the key or the gateway's identify route is wrong"
	}
	return mcpcore.UpstreamUnavailable.Errorf("the key could not be checked, because %s; this request was not sent", why).After(time.Second)
}

// SameAs authenticates with another endpoint's [Identifier]. The keys belong to
// that endpoint's upstream, so this one's never gets them.
type SameAs struct{ *Identifier }

// Authenticate returns the caller without its upstream token.
func (s SameAs) Authenticate(ctx context.Context, r Request) (*Caller, *mcpcore.Error) {
	caller, err := s.Identifier.Authenticate(ctx, r)
	return withoutUpstreamToken(caller), err
}

// Known does so too.
func (s SameAs) Known(r Request) *Caller { return withoutUpstreamToken(s.Identifier.Known(r)) }

func withoutUpstreamToken(cached *Caller) *Caller {
	if cached == nil {
		return nil
	}
	caller := *cached
	caller.UpstreamToken = ""
	return &caller
}
