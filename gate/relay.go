package gate

import (
	"context"
	"io"

	"mcpgate/gate/upstream"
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
		c.response.Body, c.response.BodyErr = c.readAnswer(ctx, response.Body)
	}
	return x.finish(client, x.proxy.Reply)
}

func (c *call) readAnswer(ctx context.Context, body io.Reader) ([]byte, error) {
	if err := c.expectAnswer(); err != nil {
		return nil, err
	}
	part := make([]byte, min(c.answer.size+1, smallBodyBytes))
	for {
		n, readErr := body.Read(part)
		switch err := c.addToAnswer(ctx, part[:n]); {
		case err != nil:
			return nil, err
		case readErr == io.EOF:
			return c.answer.Bytes(), nil
		case readErr != nil:
			return nil, upstream.ErrIncomplete
		}
	}
}
