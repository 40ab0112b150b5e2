// Package source says where an endpoint's tools come from, and how they are
// called. [REST] implements the gate's Source for an API with a catalog.
package source

import (
	"net/netip"

	"github.com/go-json-experiment/json/jsontext"

	"mcpgate/catalog"
	"mcpgate/gate/identity"
	"mcpgate/mcpcore"
)

// A Call is a tool call whose caller and arguments have been checked.
type Call struct {
	Tool      *catalog.Tool
	Arguments *catalog.Arguments
	Caller    *identity.Caller
	Address   netip.Addr
	// IdempotencyKey is empty if the call has none.
	IdempotencyKey string
}

// An Outcome says whether a call ran.
type Outcome int

// The outcomes of a call. The zero value is the one that is always safe to assume.
const (
	Unknown       Outcome = iota // it may have run
	Done                         // it ran, and gave a value
	DoneWithError                // it ran, and gave no value that can be used
	Refused                      // it certainly did not run
)

// A Result is what a response means.
type Result struct {
	Outcome Outcome
	// Value is set for [Done], and Err for every other outcome. For [Unknown],
	// Err gives only the cause: the gate adds whether a retry is safe.
	Value jsontext.Value
	Err   *mcpcore.Error
	// TokenRejected is set if the upstream no longer accepts the caller's token.
	TokenRejected bool
	// OwnCredentialRejected is set if it no longer accepts the gateway's.
	OwnCredentialRejected bool
}
