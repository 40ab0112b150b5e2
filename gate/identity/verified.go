package identity

import (
	"time"

	"github.com/maypok86/otter/v2"
)

// A verifiedToken has passed every check. It need not be checked again until it expires,
// or the keys that its signature was checked with are due to be fetched again.
type verifiedToken struct {
	caller *Caller
	keys   *knownKeys
}

func newVerifiedTokens() *otter.Cache[string, verifiedToken] {
	return otter.Must(&otter.Options[string, verifiedToken]{
		MaximumWeight:    cacheBytes,
		Weigher:          func(token string, _ verifiedToken) uint32 { return 1024 + 2*uint32(len(token)) },
		ExpiryCalculator: otter.ExpiryWriting[string, verifiedToken](keysFreshFor),
	})
}

// alreadyVerified returns the holder of a token whose last check still holds, or nil.
func (o *OAuth) alreadyVerified(token string) *Caller {
	v, found := o.verified.GetIfPresent(token)
	if !found || !o.keys.isCurrent(v.keys) || !time.Now().Before(v.caller.AccessToken.Expires) {
		return nil
	}
	o.metrics.hits.Inc()
	return v.caller
}
