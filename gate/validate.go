package gate

import (
	"cmp"
	"context"
	"strings"
	"unicode"
	"unicode/utf8"

	"mcpgate/catalog"
	"mcpgate/gate/source"
	"mcpgate/mcpcore"
)

const maxIdempotencyKeyBytes = 255

// validate checks the arguments against the tool's schema and rules, and has the
// source build the upstream request from them. Both happen here so that what was
// checked is what is sent, and so that the decoded arguments, which can be very
// large, do not outlive the stage.
func validate(ctx context.Context, c *call) *mcpcore.Reply {
	slot, ok := c.gate.decoding.acquire(ctx, c, len(c.arguments))
	if !ok {
		return c.refuse(errShed())
	}
	defer slot.release()

	arguments, err := c.tool.Read(c.arguments)
	if err != nil {
		return c.refuse(err)
	}
	c.idempotencyKey, err = findIdempotencyKey(c, arguments)
	if err != nil {
		return c.refuse(err)
	}
	if err := c.tool.Check(arguments, c.caller.Caller); err != nil {
		return c.refuse(err)
	}
	if c.idempotencyKey != "" {
		c.fingerprint = c.tool.Fingerprint(arguments)
	}

	if c.tool.Local() {
		c.localResult, err = c.tool.Answer(arguments, c.caller.Caller)
	} else {
		c.upstream, err = c.endpoint.Source.Request(source.Call{
			Tool: c.tool, Arguments: arguments, Caller: c.caller, Address: c.request.Address, IdempotencyKey: c.idempotencyKey,
		})
	}
	if err != nil {
		return c.refuse(err)
	}
	return nil
}

// findIdempotencyKey returns the call's key, or "". The body wins over the
// header, because some clients make up a new header for every attempt.
func findIdempotencyKey(c *call, arguments *catalog.Arguments) (string, *mcpcore.Error) {
	if c.tool.Idempotency == catalog.IdempotencyNone {
		return "", nil
	}
	inMeta, err := c.message.IdempotencyKey()
	if err != nil {
		return "", err
	}
	// HTTP drops the spaces around a header, so they count in no form of the key.
	key := cmp.Or(strings.TrimSpace(arguments.IdempotencyKey), strings.TrimSpace(inMeta), c.request.Headers.Single("idempotency-key"))
	switch {
	case key == "" && c.tool.Idempotency == catalog.IdempotencyRequired:
		return "", mcpcore.IdempotencyRequired.Errorf("%s needs the argument idempotencyKey, or an Idempotency-Key header: a unique string, such as a UUID, that you send again with any retry", c.tool.Name)
	case len(key) > maxIdempotencyKeyBytes:
		return "", mcpcore.ValidationFailed.Errorf("idempotencyKey is longer than %d bytes", maxIdempotencyKeyBytes)
	case !utf8.ValidString(key) || strings.ContainsFunc(key, unicode.IsControl):
		return "", mcpcore.ValidationFailed.Errorf("idempotencyKey must be UTF-8 text without line breaks or other control characters")
	}
	return key, nil
}
