package identity

import (
	"context"
	"net/netip"
	"time"

	"github.com/maypok86/otter/v2"
	"golang.org/x/time/rate"

	"mcpgate/mcpcore"
)

const (
	// An address may present this many bad keys at once, and then one a second.
	missBurst = 20
	// newKeysAtOnce bounds how far a flood gets before its first refusals are back.
	newKeysAtOnce = 16
)

// A guard keeps a flood of bad keys from becoming a flood on the route. Only
// keys that are not yet in use go through it, and only refused ones cost anything.
type guard struct {
	sources *otter.Cache[string, *source]
}

// A source is one network that keys come from.
type source struct {
	misses *rate.Limiter
	slots  chan struct{}
}

func newGuard() guard {
	return guard{otter.Must(&otter.Options[string, *source]{
		MaximumSize:      20_000,
		ExpiryCalculator: otter.ExpiryAccessing[string, *source](time.Minute),
	})}
}

func (g guard) source(address netip.Addr) *source {
	s, _ := g.sources.ComputeIfAbsent(Network(address), func() (*source, bool) {
		return &source{rate.NewLimiter(1, missBurst), make(chan struct{}, newKeysAtOnce)}, false
	})
	return s
}

// enter waits for a turn to try a new key. If it returns true, call leave.
func (s *source) enter(ctx context.Context) bool {
	if s.spent() {
		return false
	}
	select {
	case s.slots <- struct{}{}:
	case <-ctx.Done():
		return false
	}
	if s.spent() {
		s.leave()
		return false
	}
	return true
}

func (s *source) leave()      { <-s.slots }
func (s *source) spent() bool { return s.misses.Tokens() < 1 }

// miss charges for a refused key. The debt is capped: revoked keys that were in
// use pass the guard, and could otherwise shut their address out for hours.
func (s *source) miss() {
	if s.misses.Tokens() > -newKeysAtOnce {
		s.misses.Reserve()
	}
}

func (s *source) refusal() *mcpcore.Error {
	wait := max(time.Second, time.Duration((1-s.misses.Tokens())*float64(time.Second)))
	return mcpcore.RateLimited.Errorf("too many bad keys came from this address, so a key that is not already in use must wait").After(wait)
}
