package bridge

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"mcpgate/internal/connect"
	"mcpgate/internal/wait"
	"mcpgate/mcpcore"
	"mcpgate/mcpcore/client"
)

// The names of the errors that only the bridge returns.
const (
	unreachable = "gateway_unreachable"
	badResponse = "bad_response"
)

// A call is one request from the host, over all its attempts.
type call struct {
	id      jsontext.Value
	method  string
	message jsontext.Value
	cancel  context.CancelFunc
	done    chan struct{}

	tool  *tool       // nil unless the server shows the tool
	keyed *keyedWrite // nil unless the call has an idempotency key
	// mayHaveRun is set once any attempt has had an unknown outcome.
	mayHaveRun bool
	succeeded  bool
}

// isRead reports whether the request is known to change nothing.
func (c *call) isRead() bool {
	switch c.method {
	case mcpcore.MethodCallTool:
		return c.tool != nil && c.tool.readOnly
	case mcpcore.MethodInitialize, mcpcore.MethodDiscover, mcpcore.MethodPing, "resources/read", "prompts/get", "completion/complete":
		return true
	}
	return strings.HasSuffix(c.method, "/list") || c.isSubscription()
}

// isSubscription reports whether the request is a stream that only the host ends.
func (c *call) isSubscription() bool { return c.method == "subscriptions/listen" }

// safeToRetry reports whether another attempt cannot make a write run twice.
func (c *call) safeToRetry() bool { return c.isRead() || c.keyed != nil || !c.mayHaveRun }

// An outcome is how one attempt ended.
type outcome struct {
	// response is the server's, with the host's id. If it is nil, the bridge has to write one.
	response jsontext.Value
	// failure is nil for a success.
	failure *mcpcore.Error
	// unknown means that the request may have run.
	unknown bool
	// transient means that a retry may succeed.
	transient bool
	// expired is the session that the server no longer knows, or nil.
	expired   *client.Session
	requestID string
}

func (o outcome) is(kind mcpcore.Kind) bool { return o.failure != nil && o.failure.Name == kind.Name }

// deliver sends a call, retries it while that is safe and may help, and returns
// the response for the host.
func (b *bridge) deliver(ctx context.Context, c *call) jsontext.Value {
	if !c.isSubscription() {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, callTimeout)
		defer cancel()
	}
	delays := b.retryDelays
	renewed := false
	for {
		o := b.attempt(ctx, c)
		c.mayHaveRun = c.mayHaveRun || o.unknown
		if o.failure == nil || o.is(mcpcore.AlreadyDone) {
			c.succeeded = true
			return c.withMergeNotice(o.response)
		}
		if o.expired != nil && !renewed && b.session.renew(ctx, b.client, *o.expired) {
			renewed = true
			continue
		}
		// A tool that is called by an alias is in no list, so only this error shows that it takes a key.
		if o.is(mcpcore.IdempotencyRequired) && c.addKey(&b.unknownWrites) {
			continue
		}
		if o.is(mcpcore.IdempotencyInProgress) && c.keyed != nil && wait.Sleep(ctx, time.Second) == nil {
			continue
		}
		if !o.transient || !c.safeToRetry() || len(delays) == 0 || wait.Sleep(ctx, delays[0]) != nil {
			return c.finalError(o)
		}
		delays = delays[1:]
		b.log.Printf("trying %s again: %s", b.client.Printable(c.method), o.failure.Detail)
	}
}

// attempt sends a call once.
func (b *bridge) attempt(ctx context.Context, c *call) outcome {
	session := b.session.current()
	if version, modern := client.DeclaredVersion(c.message); modern {
		session = client.Session{Version: version}
	}
	switch c.method {
	case mcpcore.MethodInitialize:
		session = client.Session{}
	case mcpcore.MethodListTools:
		b.tools.expire() // The host is about to have a newer list than the cache.
	case mcpcore.MethodCallTool:
		if c.tool == nil {
			conn := &client.Conn{Client: b.client, Session: session}
			c.tool = b.tools.find(ctx, conn, c.message)
		}
	}

	var mirrored []mcpcore.MirroredArgument
	if c.tool != nil {
		mirrored = c.tool.mirrored
		if c.tool.takesKey {
			c.addKey(&b.unknownWrites)
		}
	}
	message := c.message
	if c.keyed != nil {
		message = c.keyed.message
	}

	r, err := b.client.Post(ctx, message, session.Headers(message, mirrored), b.write)
	if err != nil {
		fault, _ := errors.AsType[*connect.Fault](connect.Explain(b.client, err))
		return outcome{failure: mcpcore.Kind{Name: unreachable}.Errorf("%v", fault), unknown: fault.Sent, transient: !fault.TLS}
	}
	o := b.classify(r, c.id)
	if r.Status == http.StatusNotFound && session.ID != "" {
		o.expired = &session
	}
	if c.method == mcpcore.MethodInitialize && o.failure == nil {
		b.session.begin(c.message, client.SessionOf(r))
	}
	return o
}

// classify decides what an HTTP response means for the request with the given id.
func (b *bridge) classify(r *client.Response, id jsontext.Value) outcome {
	o := outcome{failure: b.client.Failure(r), requestID: r.Header.Get("X-Request-Id")}
	echoed := client.Member(r.Body, "id")
	hasID := echoed != nil && echoed.Kind() != 'n'
	if o.failure == nil || (r.IsJSONRPC() && hasID) {
		// The server read the request, so any error is for the agent to act on.
		o.response = withID(r.Body, id)
		o.unknown = o.is(mcpcore.OutcomeUnknown) || o.is(mcpcore.IdempotencyInProgress)
		return o
	}

	// The response is from Envoy or another proxy, or from a server that could not read the id.
	class := r.Status / 100
	o.unknown = class == 2 || (class == 5 && !o.is(mcpcore.Shed))
	o.transient = class == 5 || r.Status == http.StatusRequestTimeout || r.Status == http.StatusTooManyRequests
	if r.IsJSONRPC() && o.failure.Name == "" {
		o.response = withID(r.Body, id)
	}
	return o
}

// withID restores the host's id in a response. A server in JavaScript rounds a large one.
func withID(response, id jsontext.Value) jsontext.Value {
	if bytes.Equal(client.Member(response, "id"), id) {
		return response
	}
	member := "result"
	if client.Member(response, member) == nil {
		member = "error"
	}
	return fmt.Appendf(nil, `{"jsonrpc":"2.0","id":%s,%q:%s}`, []byte(id), member, []byte(client.Member(response, member)))
}

// finalError returns the error of the last attempt, unless that would hide that a
// write may have run. It then returns outcome_unknown.
func (c *call) finalError(last outcome) jsontext.Value {
	serverSaysUnknown := last.response != nil && last.is(mcpcore.OutcomeUnknown)
	mustWarn := c.mayHaveRun && !c.isRead() && !serverSaysUnknown
	failure := last.failure
	cause := strings.TrimSuffix(failure.Detail, ".")
	switch {
	case mustWarn && c.keyed != nil:
		failure = mcpcore.OutcomeUnknown.Errorf("this call may have run; retry with the idempotencyKey %s, and never with a new one. The last try: %s", mcpcore.Quote(c.keyed.key), cause)
	case mustWarn:
		failure = mcpcore.OutcomeUnknown.Errorf("this call may have run; find out whether it ran before you repeat it. The try: %s", cause)
	case last.response != nil:
		return last.response
	}
	failure.Name = cmp.Or(failure.Name, badResponse)
	version, _ := client.DeclaredVersion(c.message)
	replier := mcpcore.Replier{ID: c.id, Version: version, ToolCall: c.method == mcpcore.MethodCallTool, RequestID: last.requestID}
	return replier.Fail(failure).Body
}
