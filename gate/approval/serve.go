package approval

import (
	"context"
	"net/http"
	"net/netip"
	"strconv"
	"strings"
	"time"

	"mcpgate/catalog"
	"mcpgate/internal/webpage"
	"mcpgate/mcpcore"
)

// A Request is one for PATH/approvals or PATH/approvals/ID.
type Request struct {
	// Method is GET, HEAD or POST.
	Method, ID string
	Headers    mcpcore.Headers
	Body       []byte
	Address    netip.Addr
	Arrived    time.Time
	RequestID  string
	// Throttle counts one event against a subject's rate and returns 0, or returns how long to wait.
	Throttle func(subject string, limit catalog.Rate) time.Duration
}

// Serve answers a program with JSON, and a browser with the page.
func (s *Service) Serve(ctx context.Context, r *Request) *mcpcore.Reply {
	var reply *mcpcore.Reply
	if accept := r.Headers.Get("accept"); strings.Contains(accept, "application/json") && !strings.Contains(accept, "text/html") {
		reply = s.serveAPI(ctx, r)
	} else {
		reply = s.servePage(ctx, r)
	}
	reply.Headers = append(reply.Headers, webpage.Protections()...)
	return reply
}

// newReply gives a body the status and the headers of an error, which may be nil.
func newReply(contentType string, body []byte, err *mcpcore.Error) *mcpcore.Reply {
	reply := &mcpcore.Reply{Status: http.StatusOK, Body: body}
	reply.Headers.Add("content-type", contentType)
	if err == nil {
		return reply
	}
	reply.Status = err.Status
	if err.Status == http.StatusUnauthorized {
		reply.Headers.Add("www-authenticate", "Bearer")
	}
	if err.RetryAfter > 0 {
		reply.Headers.Add("retry-after", strconv.Itoa(int((err.RetryAfter+time.Second-1)/time.Second)))
	}
	return reply
}
