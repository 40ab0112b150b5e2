package gate

import (
	"context"
	"io"
	"slices"
	"time"

	"mcpgate/gate/upstream"
	"mcpgate/mcpcore"
)

// needsRelay is true for a request that the proxy's one hop cannot serve.
func (c *call) needsRelay(request *upstream.Request) bool {
	// A write must finish even if its client leaves, since nothing else could tell a retry
	// whether it ran. A keyed write to an upstream that deduplicates can simply be sent again.
	resendable := c.idempotencyKey != "" && c.mount.Source.Deduplicates()
	mustFinish := c.tool.Write && !resendable && c.mount.Relay != nil
	// A proxy's access log has the path and the query that it forwarded.
	mustHide := request.SecretInTarget() && c.mount.Relay != nil
	// A form can be several times as long as the JSON that it came in, and the proxy's buffer is no larger for that.
	outgrewBuffer := len(request.Body) > c.requestLimit() && c.mount.Relay != nil
	return mustFinish || mustHide || outgrewBuffer || request.InSession || !c.proxyReachesSource()
}

// proxyReachesSource is false if the proxy would send the call to the wrong upstream, or to none.
func (c *call) proxyReachesSource() bool {
	if c.mount.InProcess {
		return false
	}
	mayLackCluster := c.endpoint.FixedClusters && c.mount.Relay != nil // without a relay, the proxy is the only way
	return c.endpoint.Routed || c.request.ChoosesCluster && !mayLackCluster
}

// relay sends the request, follows its redirects and reads the response, while the proxy
// waits for the reply. Only the tool's timeout or [Gate.Abort] cuts a write short.
func (x *Exchange) relay(client context.Context, request *upstream.Request) error {
	c := &x.call
	if err := x.proxy.AllowTime(time.Until(c.deadline) + replyTime); err != nil {
		return err
	}
	ctx, cancel := context.WithDeadline(c.gate.lifetime, c.deadline)
	defer cancel()
	if !c.tool.Write {
		defer context.AfterFunc(client, cancel)()
	}

	body := c.send(ctx, *request)
	for next := c.redirect(); next != nil; next = c.redirect() {
		_ = body.Close()
		body = c.send(ctx, *next)
	}
	defer body.Close()
	if c.delivery == upstream.Answered {
		if err := c.readAnswer(ctx, cancel, body); err != nil {
			c.response.BodyErr = err
		}
	}
	if !c.tool.Write && client.Err() != nil {
		return client.Err()
	}
	return x.finish(client, x.proxy.Reply)
}

// send has the relay send one request, and takes the head of its response.
func (c *call) send(ctx context.Context, request upstream.Request) io.ReadCloser {
	request.Headers = append(slices.Clip(request.Headers), mcpcore.Header{Name: "x-request-id", Value: c.replier.RequestID})
	c.delivery = upstream.InFlight
	response := c.mount.Relay.Send(ctx, &request)
	c.delivery, c.deliveryCause = response.Delivery, response.Cause
	c.response = upstream.Response{Status: response.Status, Headers: response.Headers, Request: c.sent.request}
	return response.Body
}

func (c *call) readAnswer(ctx context.Context, cancel context.CancelFunc, body io.Reader) error {
	if err := c.expectAnswer(); err != nil {
		return err
	}
	part := make([]byte, min(c.answer.size+1, smallBodyBytes))
	for !c.hasAnswer() {
		n, readErr := body.Read(part)
		if err := c.addToAnswer(ctx, part[:n], readErr == io.EOF); err != nil || readErr != nil {
			return err
		}
	}
	defer time.AfterFunc(streamEndWait, cancel).Stop()
	_, _ = io.Copy(io.Discard, body) // the rest of an event stream
	return nil
}
