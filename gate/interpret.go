package gate

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"strconv"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"mcpgate/gate/identity"
	"mcpgate/gate/store"
	"mcpgate/mcpcore"
)

// A Response is the head of what came back for a [Forward].
type Response struct {
	Status   int
	Headers  mcpcore.Headers
	Delivery Delivery
}

// Delivery says how far a request got.
type Delivery int

// When the upstream did not answer, the response is the proxy's own.
const (
	Answered Delivery = iota
	NotSent           // it certainly never left the proxy
	TimedOut
	Broken // the connection failed, and the request may have been read
)

// ResponseHead returns a reply if the head is enough, and nil if the body is needed.
func (x *Exchange) ResponseHead(r Response) *mcpcore.Reply {
	if x.call == nil || !x.call.forwarded {
		return x.Fail(errBeforeTheGate(r.Status))
	}
	x.call.response = &r
	// Beyond its buffer, the proxy would drop the response without asking.
	if length, _ := strconv.Atoi(r.Headers.Get("content-length")); length > mcpcore.MaxAnswerBytes && !x.call.headOnly {
		x.report.returned = time.Now()
		return x.call.conclude(nil, errTooLarge)
	}
	return nil
}

// ResponseBody turns the response into the reply.
func (x *Exchange) ResponseBody(body []byte) *mcpcore.Reply {
	x.report.returned = time.Now()
	return x.call.conclude(decodeBody(x.call.response.Headers, body))
}

// conclude records the outcome before it replies, so that a retry made on
// seeing the reply finds it.
func (c *call) conclude(body jsontext.Value, unreadable error) *mcpcore.Reply {
	if c.outcome() != store.Succeeded {
		return c.Fail(c.failure(body))
	}
	result, unreadable := c.result(body, unreadable)
	switch {
	case unreadable == nil:
		c.settle(result)
		return c.finish(c.replier.Result(result))
	case c.tool.Write:
		return c.Fail(mcpcore.AlreadyDone.Errorf("the API accepted the call, but %v; do not repeat it", unreadable))
	case errors.Is(unreadable, errTooLarge):
		return c.Fail(mcpcore.ResultTooLarge.Errorf("the API replied, but %v; ask for less", unreadable))
	}
	return c.Fail(mcpcore.UpstreamUnavailable.Errorf("the API replied, but %v", unreadable))
}

// result takes the tool's value out of the catalog's envelope.
func (c *call) result(body jsontext.Value, unreadable error) (jsontext.Value, error) {
	path := c.endpoint.Envelope.Result
	switch {
	case unreadable != nil:
		return nil, unreadable
	case path != nil && body.Kind() == '"' && mediaType(c.response.Headers) == "text/html":
		return nil, errWebPage // some proxy's, since this API answers in an envelope
	}
	if inner := mcpcore.Select(body, path); inner != nil {
		return inner, nil
	}
	return body, nil
}

// failure words a response that is not a success. Only the text of a 4xx is
// passed on: that of a 5xx or a redirect may name inner addresses.
func (c *call) failure(body jsontext.Value) *mcpcore.Error {
	r := c.response
	var cause string
	switch {
	case r.Delivery == NotSent:
		cause = "the API cannot be reached"
	case r.Delivery == TimedOut:
		cause = fmt.Sprintf("the API did not answer within %s", c.tool.Timeout)
	case r.Delivery == Broken:
		cause = "the connection to the API broke"
	case r.Status/100 == 3:
		cause = fmt.Sprintf("the API answered with a redirect (%d), which is not followed", r.Status)
	case r.Status/100 == 4:
		return c.refusal(body)
	default:
		cause = fmt.Sprintf("the API failed with status %d", r.Status)
	}
	switch {
	case c.tool.Write && (r.Delivery != NotSent || c.doubtful()):
		return c.errOutcomeUnknown(cause)
	case r.Delivery == NotSent:
		cause += ", so the call was not sent"
	}
	return mcpcore.UpstreamUnavailable.Errorf("%s", cause).After(retryAfter(r.Headers))
}

// refusal passes on the upstream's own code and message.
func (c *call) refusal(body jsontext.Value) *mcpcore.Error {
	r, envelope := c.response, c.endpoint.Envelope
	var code, message string
	if envelope.ErrorCode != nil {
		code = mcpcore.SelectText(body, envelope.ErrorCode)
	}
	if envelope.ErrorMessage != nil {
		message = mcpcore.SelectText(body, envelope.ErrorMessage)
	}
	if message == "" {
		message = fmt.Sprintf("the API refused the call with status %d", r.Status)
		if said := cmp.Or(mcpcore.SelectText(body, nil), string(body)); said != "" && said != noContent && mediaType(r.Headers) != "text/html" {
			message += ": " + said
		}
	}

	kind := mcpcore.Kind{Name: cmp.Or(clip(code, 128), "platform_rejected"), Status: r.Status}
	if r.Status == http.StatusUnauthorized {
		if route, ok := c.endpoint.Auth.(*identity.Identifier); ok && c.sendsKey() {
			route.Forget(c.caller.Key)
		} else {
			kind.Status = http.StatusForbidden // a 401 would blame a credential that was not the caller's
		}
	}
	err := kind.Errorf("%s", clip(message, 4096)).After(retryAfter(r.Headers))
	if c.doubtful() {
		err.Detail += " (An earlier try with this idempotency key may have run; find out before you use a new key.)"
	}
	return err
}

// doubtful reports whether an earlier try of this call may have run.
func (c *call) doubtful() bool { return c.claim != nil && c.claim.Doubtful }

// errBeforeTheGate words a response to a request that the gate never forwarded.
func errBeforeTheGate(status int) *mcpcore.Error {
	switch {
	case status == http.StatusRequestEntityTooLarge:
		return mcpcore.ErrTooLarge()
	case status < http.StatusBadRequest: // nothing unchecked may pass for a result
		status = http.StatusBadGateway
	}
	kind := mcpcore.InvalidRequest
	kind.Status = status
	return kind.Errorf("the proxy ended the request before it was read: %s", http.StatusText(status))
}

func retryAfter(h mcpcore.Headers) time.Duration {
	value := h.Get("retry-after")
	if seconds, err := strconv.ParseUint(value, 10, 31); err == nil {
		return time.Duration(seconds) * time.Second
	}
	if date, err := http.ParseTime(value); err == nil {
		return max(0, time.Until(date))
	}
	return 0
}

func clip(text string, most int) string {
	if len(text) > most {
		return text[:most] + "..."
	}
	return text
}
