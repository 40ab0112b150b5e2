package gate

import (
	"context"
	"net/http"
	"slices"
	"strconv"

	"github.com/go-json-experiment/json/jsontext"

	"mcpgate/mcpcore"
)

// checkHTTP passes on a POST of JSON that is not too large. It replies to every
// other request: a preflight, a health check, the end of a session, or a mistake.
func checkHTTP(ctx context.Context, c *call) *mcpcore.Reply {
	method := c.request.Method
	switch {
	case c.pathKind == approvalsPath:
		return checkApprovalsHTTP(c)
	case method == http.MethodOptions:
		return preflight(c.request.Headers)
	case c.pathKind == healthPath:
		return serveHealth(c)
	case method == http.MethodGet && c.replier.Form == mcpcore.KenweaClient:
		// Only for Kenwea's clients: a 200 sends standard ones into an endless loop of GETs.
		return replyOK(`{"status":"stream_ready","mode":"poll_or_event_stream"}`)
	case method == http.MethodDelete && c.sessionLabel() != "": // nothing is stored of it
		return replyOK(sessionEnded)
	case method == http.MethodDelete && c.endpoint.Sessions && !c.request.declaresModern():
		return endSession(ctx, c)
	case method != http.MethodPost:
		return c.refuseMethod(http.MethodPost)
	}

	length, _ := strconv.Atoi(c.request.Headers.Get("content-length"))
	if length > c.requestLimit() {
		return c.refuse(c.errTooLarge())
	}
	if err := c.request.Headers.CheckContent(); err != nil {
		return c.refuse(err)
	}
	if !c.reserveUpload(ctx, length) {
		return c.refuse(errShed())
	}
	return nil
}

func (c *call) requestLimit() int {
	if c.endpoint == nil {
		return mcpcore.DefaultRequestBytes
	}
	return max(c.endpoint.Limits.RequestBytes, mcpcore.DefaultRequestBytes)
}

func (c *call) errTooLarge() *mcpcore.Error {
	return mcpcore.ErrTooLarge(mcpcore.Size(c.requestLimit()))
}

// checkUpload is for once it is known which tool is called, if any.
func (c *call) checkUpload() *mcpcore.Error {
	tools := c.endpoint.Limits.UploadTools
	if len(c.body) <= mcpcore.DefaultRequestBytes || tools == nil || slices.Contains(tools, c.calledAs) {
		return nil
	}
	return mcpcore.ErrTooLarge(mcpcore.Size(mcpcore.DefaultRequestBytes) + ", which only " + tools[0] + " may pass")
}

func serveHealth(c *call) *mcpcore.Reply {
	if c.request.Method != http.MethodGet && c.request.Method != http.MethodHead {
		return c.refuseMethod(http.MethodGet)
	}
	if c.endpoint.Kenwea {
		return replyOK(`{"status":"ok"}`)
	}
	name, _ := jsontext.AppendQuote(nil, c.endpoint.ServerName)
	return replyOK(`{"status":"ok","server":` + string(name) + `}`)
}

const sessionEnded = `{"status":"session_terminated"}`

func endSession(ctx context.Context, c *call) *mcpcore.Reply {
	id := c.sessionID()
	if id == "" {
		return c.refuse(mcpcore.InvalidRequest.Errorf("DELETE ends a session, and needs the Mcp-Session-Id header"))
	}
	if err := limitSessionLookups(c, id); err != nil {
		return c.refuse(err)
	}
	c.gate.liveSessions.Invalidate(id)
	if c.endpoint.Store.EndSession(ctx, id) != nil {
		return c.refuse(errSessionsUnavailable())
	}
	return replyOK(sessionEnded)
}

func (c *call) refuseMethod(allowed string) *mcpcore.Reply {
	c.replyHeaders.Add("allow", allowed)
	return c.refuse(mcpcore.MethodNotAllowed.Errorf("%s is not served here; use %s", mcpcore.Quote(c.request.Method), allowed))
}
