package bridge

import (
	"cmp"
	"context"
	"strings"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"mcpgate/mcpcore"
	"mcpgate/mcpcore/client"
)

// pauses come between tries. They are short, since a host soon gives up on a call.
var pauses = []time.Duration{250 * time.Millisecond, time.Second, 3 * time.Second}

// A call is one request of the host's, over all its tries.
type call struct {
	*bridge
	id      jsontext.Value
	method  string
	message jsontext.Value
	cancel  context.CancelFunc
	done    chan struct{}

	tool  *tool // nil unless the server lists it
	keyed *keyedWrite
	// unsure is set once a try may have run without a definite answer.
	unsure    bool
	succeeded bool
}

// deliver tries for as long as that is safe and may help, and returns the host's answer.
func (c *call) deliver(ctx context.Context) jsontext.Value {
	if !c.endless() {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, callTimeout)
		defer cancel()
	}
	for left, renewed := pauses, false; ; {
		o := c.try(ctx)
		c.unsure = c.unsure || o.unsure
		switch {
		case o.failure == nil || o.is(mcpcore.AlreadyDone):
			c.succeeded = true
			return c.ownUp(o.answer)
		case o.expired != nil && !renewed && c.session.renew(ctx, *o.expired):
			renewed = true
		case o.is(mcpcore.IdempotencyRequired) && c.giveKey(): // an alias, which no list shows
		case o.is(mcpcore.IdempotencyInProgress) && c.keyed != nil && pause(ctx, time.Second):
		case o.passing && (c.reads() || c.keyed != nil || !c.unsure) && len(left) > 0 && pause(ctx, left[0]):
			c.log.Printf("trying %s again: %s", c.client.Printable(c.method), o.failure.Detail)
			left = left[1:]
		default:
			return c.giveUp(o)
		}
	}
}

func (c *call) try(ctx context.Context) outcome {
	session := c.session.current()
	if version, modern := client.Declared(c.message); modern {
		session = client.Session{Version: version}
	}
	var mirrored []mcpcore.MirroredArgument
	switch c.method {
	case mcpcore.MethodInitialize:
		session = client.Session{}
	case mcpcore.MethodListTools:
		c.tools.expire() // the host is about to know better than the bridge
	case mcpcore.MethodCallTool:
		if c.tool == nil {
			c.tool = c.tools.find(ctx, &client.Conn{Client: c.client, Session: session}, client.Text(c.message, "params", "name"))
		}
		if c.tool != nil {
			mirrored = c.tool.mirrored
		}
		if c.tool != nil && c.tool.takesKey {
			c.giveKey()
		}
	}

	message := c.message
	if c.keyed != nil {
		message = c.keyed.message
	}
	r, err := c.client.Post(ctx, message, session.Headers(message, mirrored), c.write)
	if err != nil {
		return unanswered(err)
	}
	o := c.judge(r, session)
	if c.method == mcpcore.MethodInitialize && o.failure == nil {
		c.session.begin(c.message, client.SessionOf(r))
	}
	return o
}

// giveUp reports the last try, unless that would hide that an earlier one may have run.
func (c *call) giveUp(o outcome) jsontext.Value {
	failure, explained := o.failure, o.answer != nil && o.is(mcpcore.OutcomeUnknown)
	switch cause := strings.TrimSuffix(failure.Detail, "."); {
	case !c.unsure || c.reads() || explained:
		if o.answer != nil {
			return o.answer
		}
	case c.keyed != nil:
		failure = mcpcore.OutcomeUnknown.Errorf("this call may have run; retry with the idempotencyKey %s, and never with a new one. The last try: %s", mcpcore.Quote(c.keyed.key), cause)
	default:
		failure = mcpcore.OutcomeUnknown.Errorf("this call may have run; find out whether it ran before you repeat it. The try: %s", cause)
	}
	version, _ := client.Declared(c.message)
	replier := mcpcore.Replier{ID: c.id, Version: version, ToolCall: c.method == mcpcore.MethodCallTool, RequestID: o.requestID}
	failure.Name = cmp.Or(failure.Name, badResponse)
	return replier.Fail(failure).Body
}

// reads reports whether the request is known to change nothing.
func (c *call) reads() bool {
	switch c.method {
	case mcpcore.MethodCallTool:
		return c.tool != nil && c.tool.readOnly
	case mcpcore.MethodInitialize, mcpcore.MethodDiscover, mcpcore.MethodPing, "resources/read", "prompts/get", "completion/complete":
		return true
	}
	return strings.HasSuffix(c.method, "/list") || c.endless()
}

// endless reports whether the request is a stream that only the host ends.
func (c *call) endless() bool { return c.method == "subscriptions/listen" }

// pause reports whether the call is still wanted after it.
func pause(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
	case <-ctx.Done():
	}
	return ctx.Err() == nil
}
