package gate

import (
	"context"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"mcpgate/mcpcore"
)

// AlwaysAllowsOrigin reports whether a host's pages may call any endpoint. Those on loopback may.
func AlwaysAllowsOrigin(host string) bool {
	return host == "localhost" || host == "127.0.0.1" || host == "::1"
}

// checkOrigin keeps other sites' pages, and DNS rebinding, away from the
// endpoint. It lets the allowed pages read the reply.
func checkOrigin(_ context.Context, c *call) *mcpcore.Reply {
	origin := c.request.Headers.Get("origin")
	if origin == "" || c.pathKind == approvalsPath { // that page allows no origin but its own, and checks that itself
		return nil
	}
	c.replyHeaders.Add("vary", "Origin")
	if !c.endpoint.allowsOrigin(origin) {
		return c.refuse(mcpcore.OriginRejected.Errorf("the origin %s is not allowed; the operator can add its host to the endpoint's origins", mcpcore.Quote(origin)))
	}
	c.replyHeaders.Add("access-control-allow-origin", origin)
	c.replyHeaders.Add("access-control-expose-headers", "Mcp-Session-Id, WWW-Authenticate, Retry-After, X-Request-Id, Idempotent-Replayed, Mcpgate-Shortened")
	return nil
}

func (e *Endpoint) allowsOrigin(origin string) bool {
	u, err := url.Parse(origin)
	if err != nil || u.User != nil || strings.Contains(origin, ",") {
		return false
	}
	host := strings.ToLower(u.Hostname())
	return AlwaysAllowsOrigin(host) || slices.Contains(e.Origins, host)
}

// preflight allows any header that is asked for. Mcp-Param-* cannot be listed
// in advance, and no client's header is passed on anyway.
func preflight(request mcpcore.Headers) *mcpcore.Reply {
	reply := &mcpcore.Reply{Status: http.StatusNoContent}
	reply.Headers.Add("access-control-allow-methods", "GET, POST, DELETE")
	reply.Headers.Add("access-control-allow-headers", request.Get("access-control-request-headers"))
	reply.Headers.Add("access-control-max-age", "600")
	return reply
}
