// Package identity finds out who is calling: by asking an HTTP route
// ([Identifier]), from an access token ([OAuth]), or from a client certificate ([SPIFFE]).
package identity

import (
	"net/netip"
	"strings"
	"time"

	"mcpgate/catalog"
	"mcpgate/mcpcore"
)

// maxKeyBytes has room for a large signed token.
const maxKeyBytes = 16 << 10

// An Authenticator is one way to tell callers apart. Its refusals blame the
// credential, unless that could not be checked.
type Authenticator interface {
	// Credential finds what a request is known by, or "". Peer is the URI in a
	// client certificate that the proxy verified.
	Credential(h mcpcore.Headers, peer string) (string, *mcpcore.Error)
	Identify(Question) (*Caller, *mcpcore.Error)
	// Demand is the refusal of a request that has no credential. Scopes are
	// those that it needs beyond the endpoint's, so that a user consents once.
	Demand(scopes ...string) *mcpcore.Error
}

// A Question asks who holds a credential.
type Question struct {
	Key     string
	Address netip.Addr
	// Arrived is when the request came in.
	Arrived time.Time
	// Headers returns what to send beside the key. Most questions send nothing.
	Headers func() mcpcore.Headers
}

// A Caller is whoever sent a request.
type Caller struct {
	// Caller is what a catalog's rules can see.
	catalog.Caller
	// ID is the same for all of an actor's keys, and for no other actor.
	// Limits and idempotency records belong to it.
	ID string
	// Key is the secret that the caller presented, if any.
	Key string
	// Scopes are those of its access token.
	Scopes []string
}

// Stranger returns a caller of whom nothing is known but the address.
func Stranger(address netip.Addr) *Caller {
	return &Caller{ID: "address " + Network(address)}
}

// Anonymous reports whether c is a [Stranger].
func (c *Caller) Anonymous() bool { return c.Actor == nil }

// Network returns what an address is counted under. An IPv6 subscriber holds
// a whole /64, and could otherwise take a new address for every call.
func Network(address netip.Addr) string {
	if address = address.Unmap(); address.Is6() {
		return netip.PrefixFrom(address, 64).Masked().String()
	}
	return address.String()
}

// BearerKey returns the key in the Authorization header. It is "" when there
// is none, as when a config filled the header in from an empty variable.
func BearerKey(h mcpcore.Headers) (string, *mcpcore.Error) {
	header := h.Single("authorization")
	if header == "" {
		return "", nil
	}
	// No detail quotes the header: errors end up in logs and transcripts.
	scheme, key, _ := strings.Cut(header, " ")
	switch key = strings.TrimSpace(key); {
	case !strings.EqualFold(scheme, "Bearer"):
		return "", mcpcore.Unauthorized.Errorf("the Authorization header must be the word Bearer, a space, and the key")
	case len(key) > maxKeyBytes || strings.ContainsFunc(key, func(r rune) bool { return r <= ' ' || r > '~' }):
		return "", mcpcore.Unauthorized.Errorf("the Authorization header must hold one key, in ASCII and without spaces")
	}
	return key, nil
}
