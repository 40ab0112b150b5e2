package gate

import (
	"cmp"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/go-json-experiment/json/jsontext"

	"mcpgate/catalog"
	"mcpgate/gate/store"
	"mcpgate/mcpcore"
)

const maxIdempotencyKeyBytes = 255

// idempotencyKey returns the call's key, or "". The body wins over the header,
// because some clients make up a new header for every try.
func (c *call) idempotencyKey(arguments *catalog.Arguments, m *mcpcore.Message) (string, *mcpcore.Error) {
	if c.tool.Idempotency == catalog.IdempotencyNone {
		return "", nil
	}
	inMeta, err := m.IdempotencyKey()
	if err != nil {
		return "", err
	}
	// Blanks around a header do not survive HTTP, so they count nowhere.
	key := cmp.Or(strings.TrimSpace(arguments.IdempotencyKey), strings.TrimSpace(inMeta), c.request.Headers.Single("idempotency-key"))
	switch {
	case key == "" && c.tool.Idempotency == catalog.IdempotencyRequired:
		return "", mcpcore.IdempotencyRequired.Errorf("%s needs the argument idempotencyKey, or an Idempotency-Key header: a unique string, such as a UUID, that you send again with any retry", c.tool.Name)
	case len(key) > maxIdempotencyKeyBytes:
		return "", mcpcore.ValidationFailed.Errorf("idempotencyKey is longer than %d bytes", maxIdempotencyKeyBytes)
	case !utf8.ValidString(key) || strings.ContainsFunc(key, unicode.IsControl):
		return "", mcpcore.ValidationFailed.Errorf("idempotencyKey must be UTF-8 text without line breaks or other control characters")
	}
	return key, nil
}

// claimKey takes the call's key. If an earlier try succeeded, it returns that
// try's result instead.
func (c *call) claimKey(fingerprint [32]byte) (replay jsontext.Value, _ *mcpcore.Error) {
	intent := store.Intent{
		Actor: c.caller.ID, Key: c.key, Fingerprint: fingerprint,
		Lease: c.tool.Timeout, Deduplicates: c.endpoint.Deduplicates,
	}
	if c.tool.SecretResult {
		intent.Secret = c.caller.Key
	}
	claim, err := c.endpoint.Store.Claim(intent)
	if err != nil {
		claims.WithLabelValues(c.endpoint.Name, string(claimUnavailable)).Inc()
		return nil, mcpcore.IdempotencyUnavailable.Errorf("the idempotency key cannot be claimed just now, so this try was not sent; retry with the same key").After(time.Second)
	}

	claims.WithLabelValues(c.endpoint.Name, string(claim.State)).Inc()
	switch key := mcpcore.Quote(c.key); claim.State {
	case store.Claimed:
		c.claim = claim
		return nil, nil
	case store.InProgress:
		return nil, mcpcore.IdempotencyInProgress.Errorf("a call with the idempotency key %s is under way; retry with the same key to get its result", key).After(min(claim.Wait, time.Second))
	case store.Conflict:
		return nil, mcpcore.IdempotencyConflict.Errorf("the idempotency key %s was used with another tool or other arguments; a new call needs a new key", key)
	case store.Full:
		return nil, mcpcore.RateLimited.Errorf("you have used as many idempotency keys as can be remembered at once").After(claim.Wait)
	case store.Done:
		if claim.Result == nil {
			return nil, mcpcore.AlreadyDone.Errorf("the call with the idempotency key %s succeeded, but its result cannot be given again; do not repeat it", key)
		}
		return claim.Result, nil
	}
	return nil, c.errOutcomeUnknown("an earlier try got no definite answer")
}

// settle records how the call ended, from what is known of it by now.
func (c *call) settle(result jsontext.Value) {
	if c.claim == nil {
		return
	}
	// Strangers can share an address, and must not share a result. A workload has no key to seal one with.
	if c.caller.Anonymous() || c.tool.SecretResult && c.caller.Key == "" {
		result = nil
	}
	settled.WithLabelValues(c.endpoint.Name, string(c.outcome())).Inc()
	c.claim.Settle(c.outcome(), result)
	c.claim = nil
}

func (c *call) outcome() store.Outcome {
	switch r := c.response; {
	case !c.forwarded:
		return store.Refused
	case r == nil:
		return store.Lost
	case r.Delivery == NotSent, c.rejected():
		return store.Refused
	case r.Delivery == Answered && r.Status/100 == 2:
		return store.Succeeded
	}
	return store.Lost
}

// rejected reports whether the upstream itself refused the call.
func (c *call) rejected() bool { return c.upstreamStatus()/100 == 4 }

// errOutcomeUnknown spells out what to do next, because an agent that retries
// under a new key pays twice.
func (c *call) errOutcomeUnknown(cause string) *mcpcore.Error {
	switch key := mcpcore.Quote(c.key); {
	case c.key == "":
		return mcpcore.OutcomeUnknown.Errorf("%s, so this call may have run; find out whether it did before you repeat it", cause)
	case c.endpoint.Deduplicates:
		return mcpcore.OutcomeUnknown.Errorf("%s, so this call may have run; retry with the same idempotency key, %s, and never with a new one", cause, key)
	default:
		return mcpcore.OutcomeUnknown.Errorf("%s, so this call may have run; a retry with its idempotency key, %s, is safe but will not be sent again, so find out whether it ran before you use a new key", cause, key)
	}
}
