package gate

import (
	"net/http"
	"net/url"
	"slices"
	"strings"

	"mcpgate/mcpcore"
)

var loopbackHosts = []string{"localhost", "127.0.0.1", "::1"}

// checkOrigin keeps other sites' pages, and DNS rebinding, away from the
// endpoint, and lets the allowed pages read its replies.
func (x *Exchange) checkOrigin() *mcpcore.Error {
	origin := x.request.Headers.Get("origin")
	if origin == "" {
		return nil
	}
	x.extra.Add("vary", "Origin")
	if !x.endpoint.allowsOrigin(origin) {
		return mcpcore.OriginRejected.Errorf("the origin %s is not allowed; the operator can add its host to the endpoint's origins", mcpcore.Quote(origin))
	}
	x.extra.Add("access-control-allow-origin", origin)
	x.extra.Add("access-control-expose-headers", "Mcp-Session-Id, WWW-Authenticate, Retry-After, X-Request-Id, Idempotent-Replayed")
	return nil
}

func (e *Endpoint) allowsOrigin(origin string) bool {
	u, err := url.Parse(origin)
	if err != nil || u.User != nil || strings.Contains(origin, ",") {
		return false
	}
	host := strings.ToLower(u.Hostname())
	return slices.Contains(loopbackHosts, host) || slices.Contains(e.Origins, host)
}

// preflight allows any header that is asked for: Mcp-Param-* cannot be listed
// ahead, and no header of a client's crosses the gate unread.
func (x *Exchange) preflight() *mcpcore.Reply {
	reply := mcpcore.Reply{Status: http.StatusNoContent}
	reply.Headers.Add("access-control-allow-methods", "GET, POST, DELETE")
	reply.Headers.Add("access-control-allow-headers", x.request.Headers.Get("access-control-request-headers"))
	reply.Headers.Add("access-control-max-age", "600")
	return x.finish(reply)
}
