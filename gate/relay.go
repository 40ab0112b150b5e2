package gate

import (
	"bytes"
	"context"
	"io"

	"mcpgate/gate/upstream"
	"mcpgate/mcpcore"
)

// needsRelay is true for a write that must finish even if its client leaves,
// since nothing else could tell a retry whether it ran. A keyed write to an
// upstream that deduplicates can simply be sent again.
func (c *call) needsRelay() bool {
	resendable := c.idempotencyKey != "" && c.endpoint.Source.Deduplicates()
	return c.tool.Write && !resendable && c.endpoint.Relay != nil
}

// relay sends the request and reads the response, while the proxy waits for the
// reply. Only the tool's timeout or [Gate.Abort] cuts it short.
func (x *Exchange) relay(client context.Context, request *upstream.Request) error {
	c := &x.call
	if err := x.proxy.AllowTime(request.Timeout + replyTime); err != nil {
		return err
	}
	ctx, cancel := context.WithDeadline(c.gate.lifetime, c.deadline)
	defer cancel()

	request.Headers.Add("x-request-id", c.replier.RequestID)
	c.delivery = upstream.InFlight
	response := c.endpoint.Relay.Send(ctx, request)
	defer response.Body.Close()
	c.delivery, c.deliveryCause = response.Delivery, response.Cause
	c.response = upstream.Response{Status: response.Status, Headers: response.Headers}
	if c.delivery == upstream.Answered {
		c.response.Body, c.response.BodyErr = x.readBody(ctx, response.Body)
	}
	return x.finish(client, x.proxy.Reply)
}

// readBody reserves memory only once the body turns out not to be small.
func (x *Exchange) readBody(ctx context.Context, body io.Reader) ([]byte, error) {
	size := x.answerSize()
	if size > mcpcore.MaxAnswerBytes {
		return nil, upstream.ErrTooLarge
	}
	var read bytes.Buffer
	_, err := read.ReadFrom(io.LimitReader(body, smallBodyBytes+1))
	if err == nil && (read.Len() > smallBodyBytes || isCompressed(x.call.response.Headers)) {
		if !x.call.reserveAnswer(ctx, x.call.deadline, size) {
			return nil, upstream.ErrNoMemory
		}
		_, err = read.ReadFrom(io.LimitReader(body, int64(mcpcore.MaxAnswerBytes+1-read.Len())))
	}
	if err != nil {
		return nil, upstream.ErrIncomplete
	}
	return read.Bytes(), nil
}
