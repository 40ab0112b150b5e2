package gate

import (
	"context"
	"strings"

	"mcpgate/mcpcore"
)

// checkProxy refuses a request that the proxy might not forward exactly once and as rewritten.
func checkProxy(_ context.Context, c *call) *mcpcore.Reply {
	if !c.request.Buffered || !c.request.Address.IsValid() {
		return c.refuse(errMisconfigured())
	}
	for _, header := range c.request.Headers {
		if steersProxy(header.Name) {
			return c.refuse(mcpcore.InvalidRequest.Errorf("the header %s would steer the proxy; leave it out", mcpcore.Quote(header.Name)))
		}
	}
	return nil
}

// steersProxy reports whether a header could make Envoy retry, or give up early.
// Our own Envoy strips these first. Another may let them in, and then forbid
// the gate to remove them.
func steersProxy(header string) bool {
	name, ok := strings.CutPrefix(header, "x-envoy-")
	return ok && (strings.Contains(name, "retr") || strings.HasPrefix(name, "hedge") || strings.HasPrefix(name, "upstream-rq-"))
}

func errMisconfigured() *mcpcore.Error {
	return mcpcore.InternalError.Errorf("Envoy's ext_proc filter must send headers, BUFFERED bodies (or a FULL_DUPLEX_STREAMED response) and the attribute source.address; compare it with the output of mcpgate envoy-config")
}
