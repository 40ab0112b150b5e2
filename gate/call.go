package gate

import (
	"net/http"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"mcpgate/catalog"
	"mcpgate/gate/identity"
	"mcpgate/gate/source"
	"mcpgate/gate/store"
	"mcpgate/gate/upstream"
	"mcpgate/mcpcore"
)

// A call is what the stages know of one request. Its fields are in the order in
// which they are set, under the name of whatever sets them.
type call struct {
	gate *Gate
	// replier renders a reply in the form that this client expects, as far as that is known.
	replier mcpcore.Replier
	// replyHeaders go with any reply.
	replyHeaders mcpcore.Headers
	record       record
	spans        spans
	// noWait is set under [NoWait], and resumeAt is the stage at which that stopped the call.
	noWait   bool
	resumeAt int

	// The exchange, from the client:
	request Request
	body    []byte
	arrived time.Time

	// route:
	endpoint *Endpoint
	pathKind pathKind
	query    string
	// pathSecret is the segment of a key path or a token path.
	pathSecret string

	// parse:
	message mcpcore.Message
	direct  bool // the method is a tool's name, as Kenwea's clients may send it

	// authenticate:
	caller    *identity.Caller // anonymous until a credential is accepted
	authErr   *mcpcore.Error   // why a credential was not accepted
	bySession bool             // the request named a session, and had no credential
	keyFrom   identity.Place   // of the key that was last checked

	// readCall:
	calledAs    string // a tool's name or an alias, in the client's spelling
	arguments   jsontext.Value
	wrapped     bool           // the call came through call_tool
	wrapperKey  string         // the idempotency key beside it
	argumentKey jsontext.Value // the value of the endpoint's key argument, which arguments no longer has

	// findTool, or for a prompt or a resource, findItem:
	tool      *catalog.Tool
	mount     *Mount
	uriPrefix string         // what was taken off the resource's URI
	listErr   *mcpcore.Error // why the tool's list may be out of date

	// limitRate:
	counted       bool
	uncountedSlot slot // held while a write waits for its own trip to the store to count it

	// admit and reserve:
	uploadSlot, checkSlot, endpointSlot, upstreamSlot, sourceSlot slot

	// validate:
	idempotencyKey   string
	fingerprints     catalog.Fingerprints // of any write whose tool takes a key
	converted        bool                 // a server's schema changed the arguments
	checkedArguments jsontext.Value       // only for a call that needs approval
	upstream         *upstream.Request
	localResult      jsontext.Value // in place of upstream, for a tool with no route

	// fetchToken:
	tokenAnswered func(status int) // nil unless the upstream takes tokens

	// claim:
	claim          *store.Claim // nil unless this call holds its idempotency key
	comparisonShed bool         // overload kept the call from being compared in full with its key's record
	resending      bool         // a call that needs approval may have run under its key, and its API deduplicates

	// detectRetry:
	keyless            *store.Keyless // nil unless the store knows of this call
	stopWatchingClient func() bool

	// approve:
	approval *store.Approval // nil unless the call has a request for approval

	// forward:
	sent     sentRequest
	deadline time.Time
	bodySlot slot // for a large body that is kept for a redirect

	// The exchange, from the proxy or the relay:
	delivery      upstream.Delivery
	deliveryCause string
	response      upstream.Response
	answer        answer
	answerSlot    slot

	// interpret:
	result *source.Result

	// deliver, for interpret, a replay or a local tool:
	output *output

	// The exchange, as the reply leaves:
	clientLeft   bool
	chargedReply *unreadReply // nil unless the reply is large
}

// refuse records an error, and returns the reply that reports it.
func (c *call) refuse(err *mcpcore.Error) *mcpcore.Reply {
	err = c.forKeyPlace(err)
	c.recordError(err)
	return new(c.replier.Fail(err))
}

func replyOK(json string) *mcpcore.Reply { return new(mcpcore.JSON(http.StatusOK, []byte(json))) }

func (c *call) releaseSlots() {
	c.answerSlot.release()
	c.bodySlot.release()
	c.sourceSlot.release()
	c.upstreamSlot.release()
	c.endpointSlot.release()
	c.uncountedSlot.release()
	c.checkSlot.release()
	c.uploadSlot.release()
}
