package session

import (
	"bytes"
	"context"
	"net/http"
	"regexp"

	"mcpgate/gate/upstream"
	"mcpgate/mcpcore"
)

// unknownSession is what the TypeScript SDK, servers after its examples, and older
// versions of the Python SDK say with a 400, where the specification asks for a 404.
var unknownSession = regexp.MustCompile(`^Bad Request: (No valid session ID( provided)?|Server not initialized)$`)

// saysSessionIsGone reports whether an HTTP error is a transport's refusal of a session id, so that
// the request did not run. No SDK's 404 has the request's id or is an internal error, as a tool's would.
func saysSessionIsGone(status int, body, request []byte) bool {
	code, id := mcpcore.SelectText(body, []string{"error", "code"}), []string{"id"}
	switch {
	case status == http.StatusNotFound:
		return code != "-32603" && !bytes.Equal(mcpcore.Select(body, id), mcpcore.Select(request, id))
	case status != http.StatusBadRequest:
		return false
	case code == "-32000":
		return unknownSession.MatchString(mcpcore.SelectText(body, []string{"error", "message"}))
	}
	return unknownSession.Match(bytes.TrimSpace(body))
}

// mayBeAboutSession reports whether a failure could be a server's own way to refuse a session.
func (f *failure) mayBeAboutSession() bool {
	return f != nil && f.Delivery == upstream.Answered && (f.Status == http.StatusBadRequest || f.Status == http.StatusNotFound)
}

// verify retires a session if a ping is refused as a call was. That call is not sent again: it may have run.
func (p *Pool) verify(ctx context.Context, s *session, refused *call) {
	ctx, cancel := context.WithTimeout(ctx, farewellTimeout)
	defer cancel()
	ping := &call{request: p.newRequest(mcpcore.MethodPing, nil), headers: sessionHeaders(refused.headers), reserve: refused.reserve}
	if _, f := s.conn.call(ctx, ping); f.mayBeAboutSession() {
		p.lose(s)
		p.listChanged(s.owner)() // it may be another server by now
	}
}
