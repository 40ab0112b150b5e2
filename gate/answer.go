package gate

import (
	"bytes"
	"context"
	"time"

	"mcpgate/gate/upstream"
	"mcpgate/mcpcore"
)

// streamEndWait is how long an event stream may take to end after its response. Most
// end at once, and the connection can then be used again. Some never do.
const streamEndWait = 50 * time.Millisecond

// An answer collects the body of the upstream's response, within the memory budget.
type answer struct {
	bytes.Buffer
	// size is the most that the body can have.
	size int
	// events is set if an MCP server answers with an event stream. Only its response is kept.
	events *mcpcore.EventStream
}

// expectAnswer prepares for the body of the response whose headers the call has.
func (c *call) expectAnswer() error {
	a := &c.answer
	switch length := c.response.Length(); {
	case c.sent.headOnly:
	case length > mcpcore.MaxAnswerBytes:
		return upstream.ErrTooLarge
	case length < 0:
		a.size = mcpcore.MaxAnswerBytes
	default:
		a.size = length
	}
	if c.mount.isServer() && mcpcore.IsEventStream(c.response.Headers.Get("content-type")) {
		a.events = new(mcpcore.EventStream)
	}
	c.response.BodyErr = upstream.ErrIncomplete
	return nil
}

// addToAnswer takes the next part of the body, and sets the response's once it has all
// that counts. It waits for memory if the body turns out to be large. The rest
// of the body meanwhile stays unread, on the upstream's connection.
func (c *call) addToAnswer(ctx context.Context, part []byte, last bool) error {
	if c.hasAnswer() {
		return nil
	}
	a := &c.answer
	total := a.Len() + len(part)
	if a.events != nil {
		total += a.events.Len()
	}
	if total > mcpcore.MaxAnswerBytes {
		return upstream.ErrTooLarge
	}
	if total > unreservedBytes && !c.answerSlot.held() {
		if !c.reserveAnswer(ctx) {
			return upstream.ErrNoMemory
		}
		if a.size < mcpcore.MaxAnswerBytes && a.events == nil {
			a.Grow(max(0, a.size-a.Len()))
		}
	}

	if a.events == nil {
		a.Write(part)
		if last {
			c.response.Body, c.response.BodyErr = a.Bytes(), nil
		}
		return nil
	}
	response := a.events.Add(part)
	if response == nil && last {
		response = a.events.End()
	}
	if response != nil {
		c.response.Body, c.response.BodyErr = response, nil
	}
	return nil
}

func (c *call) hasAnswer() bool { return c.response.BodyErr == nil }
