package gate

import (
	"context"
	"net/http"
	"slices"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"mcpgate/catalog"
	"mcpgate/gate/identity"
	"mcpgate/gate/store"
	"mcpgate/mcpcore"
)

// A call is a tool call on its way through the gate. It keeps only what the
// response will need: the arguments may be large, and the upstream slow.
type call struct {
	*Exchange
	tool  *catalog.Tool
	key   string // the idempotency key, if the call has one
	claim *store.Claim

	share   *share
	endTurn func()
	// held releases the call's places among those in flight.
	held []func()

	forwarded bool
	headOnly  bool // the response announces a body, and has none
	response  *Response
}

// callTool takes a call through every check, in order.
func (x *Exchange) callTool(ctx context.Context, tool *catalog.Tool, m *mcpcore.Message, raw jsontext.Value) (Verdict, *mcpcore.Error) {
	c := &call{Exchange: x, tool: tool}
	x.call, x.replier.ToolCall = c, true

	awaitTurn := func() *mcpcore.Error { return c.awaitTurn(ctx) }
	for _, check := range []func() *mcpcore.Error{c.identify, awaitTurn, c.shed, c.limitRate, c.confirm, c.admit, c.checkScopes} {
		if err := check(); err != nil {
			return Verdict{}, err
		}
	}
	if x.replier.Form == mcpcore.KenweaDirect && x.wantsSession() && !c.caller.Anonymous() {
		x.offerSession(x.endpoint.Store.SharedSession(c.caller.Key))
	}

	checked, err := c.checkArguments(ctx, m, raw)
	if err != nil {
		return Verdict{}, err
	}
	if c.key != "" {
		// Claiming comes before the caps, so that a replay is never refused by one.
		if replay, err := c.claimKey(checked.fingerprint); err != nil {
			return Verdict{}, err
		} else if replay != nil {
			x.report.outcome = outcomeReplayed
			return x.answer(x.replier.Replay(replay))
		}
	}
	if err := c.takePlace(); err != nil {
		return Verdict{}, err
	}
	if err := c.takeQuotas(); err != nil {
		return Verdict{}, err
	}
	if tool.Local() {
		return x.answer(x.replier.Result(checked.answer))
	}
	if ctx.Err() != nil { // noticed now, it costs the key nothing
		return Verdict{}, errClientLeft()
	}
	c.endTurn()
	c.forwarded, c.headOnly, x.report.sent = true, checked.request.Method == http.MethodHead, time.Now()
	c.startUpstreamSpan()
	return Verdict{Forward: c.forward(checked.request)}, nil
}

func (c *call) identify() (err *mcpcore.Error) {
	if c.tool.Public || c.endpoint.Auth == nil {
		return c.accept(c.keyHolder())
	}
	switch c.caller, err = c.authenticate(); {
	case err != nil:
		return err
	case c.caller == nil:
		demand := c.endpoint.Auth.Demand(c.tool.Scopes...)
		demand.Detail = c.tool.Name + " needs a credential; " + demand.Detail
		return demand
	case c.bySession && c.tool.Write:
		return mcpcore.AuthorizationRequired.Errorf("a session alone cannot write; send the header Authorization: Bearer KEY with %s", c.tool.Name)
	}
	return nil
}

func (c *call) limitRate() *mcpcore.Error {
	return c.gate.rate.admit(c.endpoint, c.caller)
}

// confirm asks afresh who is writing. It follows the rate limit, so that a
// caller over its limit cannot flood the identify route.
func (c *call) confirm() *mcpcore.Error {
	route, revocable := c.endpoint.Auth.(*identity.Identifier)
	if !revocable || !c.tool.Write || c.caller.Anonymous() {
		return nil
	}
	return c.accept(route.Confirm(c.question(c.caller.Key)))
}

// accept takes the word on a key. A public tool goes on without a stale key.
// It goes on without one that could not be checked only if it keeps no
// idempotency records, since a retry must find those under the same caller.
func (c *call) accept(caller *identity.Caller, err *mcpcore.Error) *mcpcore.Error {
	if err != nil && (!c.tool.Public || !err.BlamesCredential() && c.tool.Idempotency != catalog.IdempotencyNone) {
		return err
	}
	if c.caller = caller; caller == nil {
		c.caller = identity.Stranger(c.request.Address)
	}
	return nil
}

func (c *call) admit() *mcpcore.Error { return c.tool.Admit(c.caller.Caller) }

// checked is what is left of the arguments once they have passed.
type checked struct {
	fingerprint [32]byte
	request     catalog.Request
	answer      jsontext.Value // in place of the request, for a local tool
}

func (c *call) checkArguments(ctx context.Context, m *mcpcore.Message, raw jsontext.Value) (out checked, err *mcpcore.Error) {
	release, err := c.reserve(ctx, c.share, c.gate.decoding, int64(len(raw)))
	if err != nil {
		return out, err
	}
	defer release()

	arguments, err := c.tool.Read(raw)
	if err != nil {
		return out, err
	}
	if c.key, err = c.idempotencyKey(arguments, m); err != nil {
		return out, err
	}
	if err = c.tool.Check(arguments, c.caller.Caller); err != nil {
		return out, err
	}
	if c.key != "" {
		out.fingerprint = c.tool.Fingerprint(arguments)
	}
	if c.tool.Local() {
		out.answer, err = c.tool.Answer(arguments, c.caller.Caller)
	} else {
		out.request, err = c.tool.Request(arguments)
	}
	return out, err
}

func (c *call) hold(release func(), err *mcpcore.Error) *mcpcore.Error {
	if err == nil {
		c.held = append(c.held, release)
	}
	return err
}

// abandon gives up whatever the call still holds. It does nothing the second time.
func (c *call) abandon() {
	if c == nil {
		return
	}
	c.settle(nil)
	for _, release := range slices.Backward(c.held) {
		release()
	}
	c.held = nil
}

func errClientLeft() *mcpcore.Error {
	return mcpcore.InternalError.Errorf("the request was canceled before it was sent")
}
