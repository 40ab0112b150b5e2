package gate

import (
	"cmp"
	"context"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/go-json-experiment/json/jsontext"

	"mcpgate/catalog"
	"mcpgate/gate/source"
	"mcpgate/gate/store"
	"mcpgate/mcpcore"
)

const maxIdempotencyKeyBytes = 255

// validate checks the arguments against the tool's schema and rules, and has the
// source build the upstream request from them. Both happen here so that what was
// checked is what is sent, and so that the decoded arguments, which can be very
// large, do not outlive the stage.
func validate(ctx context.Context, c *call) *mcpcore.Reply {
	if !c.callsTool() {
		return nil
	}
	err := checkArguments(ctx, c)
	// Neither a refusal nor a conversion may rest on a definition that is out of date.
	refused := err != nil && err.Kind == mcpcore.ValidationFailed
	if refused && hasChanged(c, source.Fresh) || !refused && c.converted && hasChanged(c, source.Current) {
		// The new definition may be a write, so it needs the checks that the old one passed.
		for _, check := range []stage{requireCaller, reauthenticate, authorize} {
			if reply := check(ctx, c); reply != nil {
				return reply
			}
		}
		c.idempotencyKey = ""
		err = checkArguments(ctx, c)
	}
	if err == nil && c.converted && c.listErr != nil {
		err = c.listErr
		err.Detail += ", so the arguments could not be converted and the call was not sent"
	}
	if err == nil {
		return nil
	}
	if (err.Kind == mcpcore.ValidationFailed || err == c.listErr) && c.idempotencyKey != "" {
		// An earlier catalog may have accepted this call. If its retry were refused,
		// the client would correct it, send it under a new key, and write twice.
		attempt := newAttempt(ctx, c, c.idempotencyKey)
		attempt.LookOnly = true
		found, err := c.endpoint.Store.Claim(ctx, attempt)
		if err == nil && found.State != store.StateUnused && found.State != store.StateConflict {
			return applyClaim(c, found)
		}
	}
	return c.refuse(err)
}

// hasChanged asks the tool's server for its list again, and reports whether that gave the call another tool.
func hasChanged(c *call, freshness source.Freshness) bool {
	before := c.tool
	return c.mount.isServer() && lookUpTool(c, freshness) == nil && c.tool != before
}

func checkArguments(ctx context.Context, c *call) *mcpcore.Error {
	slot, ok := c.gate.decoding.acquire(ctx, c, len(c.arguments))
	if !ok {
		return errShed()
	}
	defer slot.release()

	arguments, err := c.tool.Read(c.arguments)
	if err == nil {
		err = checkConvertedMirrors(c, arguments)
	}
	if err == nil {
		err = c.tool.Fix(arguments, c.caller.Caller)
	}
	if err != nil {
		if sent, unreadable := c.tool.ReadAsSent(c.arguments); unreadable == nil {
			_ = identifyWrite(c, sent) // only to recognize a retry
		}
		return err
	}
	c.converted = arguments.ChangedByServerSchema
	if len(c.tool.AuditedArguments) > 0 {
		c.recordArguments(arguments.JSON())
	}
	if err := identifyWrite(c, arguments); err != nil {
		return err
	}
	if err := c.tool.Check(arguments, c.caller.Caller); err != nil {
		return err
	}

	if c.needsApproval() {
		c.checkedArguments = arguments.JSON()
	}
	switch {
	case c.mount == c.endpoint.searchMount:
		c.arguments = arguments.JSON()
	case c.tool.Local():
		c.localResult, err = c.tool.Answer(arguments, c.caller.Caller)
	default:
		err = c.buildRequest(source.Call{Method: mcpcore.MethodCallTool, Arguments: arguments})
	}
	return err
}

// checkConvertedMirrors refuses a converted value that no header has shown, such as one from JSON in a string.
func checkConvertedMirrors(c *call, arguments *catalog.Arguments) *mcpcore.Error {
	var converted jsontext.Value
	for _, mirrored := range c.mirroredBy(c.tool) {
		if converted == nil {
			converted = arguments.JSON()
		}
		sent := mcpcore.Select(c.arguments, mirrored.Path[:1])
		if sent == nil || sent.Kind() == 'n' || mcpcore.Select(converted, mirrored.Path) == nil { // a default, or left out
			continue
		}
		if err := mirrored.Check(c.request.Headers, converted); err != nil {
			return err
		}
	}
	return nil
}

// buildRequest completes a checked call with what the stages know, and has the source build its request.
func (c *call) buildRequest(checked source.Call) (err *mcpcore.Error) {
	if c.mount.Relay == nil && !c.proxyReachesSource() {
		return mcpcore.InternalError.Errorf("this Envoy cannot reach the source %s: give the source a URL, or an endpoint of its own", c.mount.Name)
	}
	checked.Tool, checked.Caller, checked.Address = c.tool, c.mount.shown(c.caller), c.request.Address
	checked.RequestID, checked.IdempotencyKey, checked.Message = c.replier.RequestID, c.idempotencyKey, &c.message
	checked.Passed = c.passedTo(c.mount)
	c.upstream, err = c.mount.Source.Request(checked)
	return err
}

// identifyWrite sets what a retry is recognized by, unless the tool takes no key.
func identifyWrite(c *call, arguments *catalog.Arguments) (err *mcpcore.Error) {
	if c.tool.Idempotency == catalog.IdempotencyNone {
		return nil
	}
	c.fingerprints = c.tool.Fingerprints(c.calledAs, arguments)
	c.idempotencyKey, err = findIdempotencyKey(c, arguments)
	return err
}

// findIdempotencyKey returns the call's key, or "". The body wins over the
// header, because some clients make up a new header for every attempt.
func findIdempotencyKey(c *call, arguments *catalog.Arguments) (string, *mcpcore.Error) {
	inMeta, err := c.message.IdempotencyKey()
	if err != nil {
		return "", err
	}
	// HTTP drops the spaces around a header, so they count in no form of the key.
	key := cmp.Or(strings.TrimSpace(arguments.IdempotencyKey), strings.TrimSpace(c.wrapperKey), strings.TrimSpace(inMeta), c.request.Headers.Single("idempotency-key"))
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
