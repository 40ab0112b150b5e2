// Package source says where an endpoint's tools come from, and how they are
// called. It has the gate's two kinds of Source: [REST], for an API with a
// catalog, and [MCP], for an MCP server.
package source

import (
	"net/netip"

	"github.com/go-json-experiment/json/jsontext"

	"mcpgate/catalog"
	"mcpgate/gate/identity"
	"mcpgate/mcpcore"
)

// A Call is a request whose caller and arguments have been checked.
type Call struct {
	// Method is tools/call or, for an MCP server, one that reads a prompt or a resource.
	Method string
	Tool   *catalog.Tool
	// A tool call has Arguments. Any other has Params, and the Name or URI that it reads, as the server knows them.
	Arguments *catalog.Arguments
	Params    mcpcore.Object
	Name      string

	Caller    *identity.Caller
	Address   netip.Addr
	RequestID string
	// IdempotencyKey is empty if the call has none.
	IdempotencyKey string
	// Passed are headers with what the client has said of itself, which nobody has checked.
	Passed mcpcore.Headers
	// Message is the client's request, for what MCP passes on beside the arguments.
	Message *mcpcore.Message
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

// A Form says what a result's value is.
type Form int

// The forms of a value.
const (
	PlainJSON       Form = iota // any JSON, which the gate wraps in a tool's result
	File                        // bytes that are not text: see [Result.File]
	MCPResult                   // a whole result, which the gate passes on
	MCPToolError                // such a result, with isError
	MCPInputRequest             // such a result, which asks the client for input
)

// FromServer reports whether the value is an MCP server's whole result.
func (f Form) FromServer() bool { return f >= MCPResult }

// A Result is what a response means.
type Result struct {
	Outcome Outcome
	// A result has a Value or an Err. [Done] has a value, and so may an MCP server's
	// [Refused]. For [Unknown], Err gives only the cause: the gate adds whether a retry is safe.
	Value jsontext.Value
	Form  Form
	// Secret is set if an MCP server says that this value holds a credential.
	Secret bool
	// Headers are those of an API's response that the model gets, in the spelling for it.
	Headers mcpcore.Headers
	// Redirect is the status of a 3xx that counts as a success, or 0.
	Redirect int
	// Err never quotes the upstream. If that said why the call failed, Complaint has its words.
	Err       *mcpcore.Error
	Complaint *Complaint
	// TokenRejected is set if the upstream no longer accepts the caller's token.
	TokenRejected bool
	// OwnCredentialRejected is set if it no longer accepts the gateway's.
	OwnCredentialRejected bool
}

// A Complaint is what an upstream said about a failure. The gate takes hidden
// fields out of it first, so that no error is built from them.
type Complaint struct {
	// Message is that of a JSON-RPC error.
	Message string
	// Body is the body of an HTTP error, or the data of a JSON-RPC error. It may be nil.
	Body jsontext.Value
	// ResultAt is where a successful body would have had the tool's value.
	ResultAt []string

	describe func(message string, body jsontext.Value) *mcpcore.Error
}

// Err returns the error that quotes the complaint, as it is now.
func (c *Complaint) Err() *mcpcore.Error { return c.describe(c.Message, c.Body) }

// complain gives a result a complaint, and an error that has none of its words.
func (r Result) complain(c Complaint) Result {
	r.Err, r.Complaint = c.describe("", nil), &c
	return r
}
