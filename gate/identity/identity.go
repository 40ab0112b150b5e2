// Package identity finds out who is calling, and which credential an upstream
// gets. Each way to do so implements the gate's Authenticator:
//
//   - [Keys] looks a key up in a file of the gateway's own.
//   - [Identifier] asks an HTTP route who holds an API key.
//   - [OAuth] verifies a signed access token, or asks its issuer about it.
//   - [SPIFFE] reads a client certificate.
//   - [None] leaves every caller anonymous.
package identity

import (
	"context"
	"net/netip"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"mcpgate/catalog"
	"mcpgate/gate/token"
	"mcpgate/mcpcore"
)

// A Place is where in its request a client put its key. The zero value is a header.
type Place string

// The places, as [PlaceHeader] names them.
const (
	InHeader   Place = ""
	InArgument Place = "argument"
	InPath     Place = "path"
	// ByOAuth is the header of a request to the path at which an endpoint takes access tokens.
	ByOAuth Place = "oauth"
)

// PlaceHeader goes with a key that did not come in a header, to whoever gets the key.
const PlaceHeader = "x-mcpgate-key-from"

// A Request asks who holds a credential.
type Request struct {
	Credential string
	From       Place
	Address    netip.Addr
	// Arrived is when the client's request came in.
	Arrived time.Time
	// Fresh forbids a cached result from before Arrived.
	Fresh bool
	// TraceHeaders tie a request that the authenticator sends to the client's.
	// It is a function because most authentications send none.
	TraceHeaders func() mcpcore.Headers
}

// A Caller is whoever sent a request. It may be cached, and must not be changed.
type Caller struct {
	// Caller is what a catalog's rules can see.
	catalog.Caller
	// ID is the same for all of an actor's credentials, and for no other actor.
	// Limits and idempotency records belong to it.
	ID string
	// DelegatedKey names the credential, if that is one which the actor has given to someone else.
	// Such a key finds no idempotency record or approval but its own.
	DelegatedKey string
	// Scopes are those of the access token.
	Scopes []string

	// Credential is what the caller presented, and what a session stands for.
	Credential string
	KeyFrom    Place
	// Revocable says that the credential can be withdrawn while this result is cached.
	Revocable bool
	// UpstreamToken is the caller's key, for the upstream. Without one, the
	// upstream is told in headers who is calling.
	UpstreamToken string
	// SealingSecret encrypts the caller's secret results in the store. It is
	// empty if the caller holds no secret, and then they are not stored.
	SealingSecret string
	// AccessToken is set only by [OAuth], so that nothing else is ever sent to be exchanged.
	AccessToken token.Subject
	// FromKeyFile is set for a holder of one of [Keys].
	FromKeyFile bool
}

// Anonymous returns a caller of whom nothing is known but the address.
func Anonymous(address netip.Addr) *Caller {
	return &Caller{ID: "address " + Network(address)}
}

// IsAnonymous reports whether c came from [Anonymous].
func (c *Caller) IsAnonymous() bool { return c.Actor == nil }

// Network returns what an address is counted under. An IPv6 subscriber holds
// a whole /64, and could otherwise use a new address for every call.
func Network(address netip.Addr) string {
	address = address.Unmap()
	if address.Is6() {
		return netip.PrefixFrom(address, 64).Masked().String()
	}
	return address.String()
}

// bearer is embedded by each authenticator. Its methods are those of a plain
// API key, so an authenticator adds Authenticate and overrides what differs.
type bearer struct{}

// Credential returns the key in the Authorization header, or "".
func (bearer) Credential(h mcpcore.Headers, _ string) (string, *mcpcore.Error) {
	return bearerOnly.read(h)
}

// Challenge asks for a key.
func (bearer) Challenge(...string) *mcpcore.Error {
	return mcpcore.Unauthorized.Errorf("send the header Authorization: Bearer KEY")
}

// ProtectsEveryMessage is false: a client may connect and list tools before it has a key.
func (bearer) ProtectsEveryMessage() bool { return false }

// CheckScopes refuses nobody. The config allows a tool scopes only with OAuth.
func (bearer) CheckScopes(*Caller, []string) *mcpcore.Error { return nil }

// Metadata is nil: only OAuth publishes any.
func (bearer) Metadata(string, string, []string) jsontext.Value { return nil }

// Known is nil, which is safe for any authenticator: the gate then calls Authenticate where it may wait.
func (bearer) Known(Request) *Caller { return nil }

// Forget has no cache to clear.
func (bearer) Forget(string) {}

// None is the authenticator of an endpoint that anyone may call.
type None struct{ bearer }

// Credential ignores whatever the client sent.
func (None) Credential(mcpcore.Headers, string) (string, *mcpcore.Error) { return "", nil }

// Authenticate returns an anonymous caller.
func (None) Authenticate(_ context.Context, r Request) (*Caller, *mcpcore.Error) {
	return Anonymous(r.Address), nil
}

// Challenge is nil: no tool needs a credential.
func (None) Challenge(...string) *mcpcore.Error { return nil }
