package gate

import (
	"context"
	"net/http"
	"strconv"
	"strings"
	"time"

	"mcpgate/catalog"
	"mcpgate/gate/approval"
	"mcpgate/mcpcore"
)

// serveApprovals answers a request for the page or the API on which people approve calls.
func serveApprovals(ctx context.Context, c *call) *mcpcore.Reply {
	if c.pathKind != approvalsPath {
		return nil
	}
	path, _, _ := strings.Cut(c.request.Target, "?")
	return c.endpoint.Approval.Serve(ctx, &approval.Request{
		Method: c.request.Method, ID: strings.Trim(strings.TrimPrefix(path, c.endpoint.Path+approval.PathSuffix), "/"),
		Headers: c.request.Headers, Body: c.body, Address: c.request.Address, Arrived: c.arrived, RequestID: c.replier.RequestID,
		Throttle: func(subject string, limit catalog.Rate) time.Duration {
			return c.gate.localRates.take(localRate{endpoint: c.endpoint.Name, subject: subject, limit: limit})
		},
	})
}

// findApprovals returns the endpoint whose approvals are at a path, or nil.
func findApprovals(endpoints map[string]*Endpoint, path string) *Endpoint {
	withoutID := path[:max(0, strings.LastIndexByte(path, '/'))]
	for _, candidate := range []string{path, withoutID} {
		if base, ok := strings.CutSuffix(candidate, approval.PathSuffix); ok && endpoints[base] != nil && endpoints[base].Approval != nil {
			return endpoints[base]
		}
	}
	return nil
}

// checkApprovalsHTTP is [checkHTTP] for the page, whose forms are small. It answers no preflight, so no other origin gets one past.
func checkApprovalsHTTP(c *call) *mcpcore.Reply {
	const maxFormBytes = 64 << 10
	if method := c.request.Method; method != http.MethodGet && method != http.MethodHead && method != http.MethodPost {
		return c.refuseMethod("GET, POST")
	}
	if length, _ := strconv.Atoi(c.request.Headers.Get("content-length")); length > maxFormBytes {
		return c.refuse(mcpcore.RequestTooLarge.Errorf("the form is over %d KiB", maxFormBytes>>10))
	}
	return nil
}
