package gate

import (
	"bytes"
	"context"
	"strconv"

	"mcpgate/gate/upstream"
	"mcpgate/mcpcore"
)

// An answer collects the body of the upstream's response, within the memory budget.
type answer struct {
	bytes.Buffer
	// size is the most that the body can have.
	size int
}

// expectAnswer prepares for the body of the response whose headers the call has.
func (c *call) expectAnswer() error {
	a := &c.answer
	length, err := strconv.Atoi(c.response.Headers.Get("content-length"))
	switch {
	case c.sent.headOnly:
	case length > mcpcore.MaxAnswerBytes:
		return upstream.ErrTooLarge
	case err != nil:
		a.size = mcpcore.MaxAnswerBytes
	default:
		a.size = length
	}
	return nil
}

// addToAnswer waits for memory once the body turns out to be large. The rest
// of the body meanwhile stays unread, on the upstream's connection.
func (c *call) addToAnswer(ctx context.Context, part []byte) error {
	a := &c.answer
	total := a.Len() + len(part)
	if total > mcpcore.MaxAnswerBytes {
		return upstream.ErrTooLarge
	}
	if total > unreservedBytes && !c.answerSlot.held() {
		if !c.reserveAnswer(ctx) {
			return upstream.ErrNoMemory
		}
		if a.size < mcpcore.MaxAnswerBytes {
			a.Grow(max(0, a.size-a.Len()))
		}
	}
	_, err := a.Write(part)
	return err
}
