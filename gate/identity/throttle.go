package identity

import (
	"context"
	"net/netip"
	"time"

	"github.com/maypok86/otter/v2"
	"golang.org/x/sync/semaphore"
	"golang.org/x/time/rate"

	"mcpgate/mcpcore"
)

const (
	// A network may present this many bad keys at once, and then one a second.
	badKeyBurst = 20
	// newKeysAtOnce bounds how far a flood gets before its first refusals are back.
	newKeysAtOnce   = 16
	storeLookupRate = 100 // a second
)

// A throttle keeps one network's flood of bad keys away from the identify route.
// Only keys that are not yet in use pass through it, and only refused ones count.
type throttle struct {
	badKeys *rate.Limiter
	slots   *semaphore.Weighted
	// storeLookups limits how often the store is asked whether a throttled key is in use.
	storeLookups *rate.Limiter
}

type throttles struct {
	byNetwork *otter.Cache[string, *throttle]
}

func newThrottles() throttles {
	return throttles{otter.Must(&otter.Options[string, *throttle]{
		MaximumSize:      20_000,
		ExpiryCalculator: otter.ExpiryAccessing[string, *throttle](time.Minute),
	})}
}

func (all throttles) of(address netip.Addr) *throttle {
	t, _ := all.byNetwork.ComputeIfAbsent(Network(address), func() (*throttle, bool) {
		return &throttle{
			badKeys:      rate.NewLimiter(1, badKeyBurst),
			slots:        semaphore.NewWeighted(newKeysAtOnce),
			storeLookups: rate.NewLimiter(storeLookupRate, 10*storeLookupRate),
		}, false
	})
	return t
}

// acquire waits for a slot in which to look up a new key. If it returns true, call release.
func (t *throttle) acquire(ctx context.Context) bool {
	if t.exhausted() || t.slots.Acquire(ctx, 1) != nil {
		return false
	}
	if t.exhausted() { // by the keys that were ahead of this one
		t.release()
		return false
	}
	return true
}

func (t *throttle) release() { t.slots.Release(1) }

func (t *throttle) exhausted() bool { return t.badKeys.Tokens() < 1 }

// countBadKey takes a token, with a cap on the debt. Revoked keys that were in
// use bypass the throttle, and could otherwise lock their network out for hours.
func (t *throttle) countBadKey() {
	if t.badKeys.Tokens() > -newKeysAtOnce {
		t.badKeys.Reserve()
	}
}

func (t *throttle) refusal() *mcpcore.Error {
	wait := max(time.Second, time.Duration((1-t.badKeys.Tokens())*float64(time.Second)))
	return mcpcore.RateLimited.Errorf("too many bad keys came from this address, so a key that is not already in use must wait").After(wait)
}
