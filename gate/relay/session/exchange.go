package session

import (
	"bytes"
	"context"
	"io"
	"net/http"
	"strings"
	"sync/atomic"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"mcpgate/gate/relay"
	"mcpgate/gate/upstream"
	"mcpgate/internal/printable"
	"mcpgate/mcpcore"
)

// An exchange is the HTTP side of one message: a POST, and a GET whenever the
// server wants its stream resumed. It shows the SDK only successful responses,
// so no redirect is followed.
type exchange struct {
	session *httpConnection
	call    *call
	conn    mcp.Connection

	caller context.Context
	ctx    context.Context // follows caller until the exchange is finished
	detach func() bool
	abort  context.CancelCauseFunc

	posted, streaming atomic.Bool
	failure           atomic.Pointer[failure]
}

// fail ends the exchange. The first failure is the one that counts.
func (x *exchange) fail(f *failure) error {
	x.failure.CompareAndSwap(nil, f)
	x.abort(f)
	return f
}

// explain turns an error of the SDK into the failure behind it.
func (x *exchange) explain(err error) *failure {
	defer x.abort(err)
	f := x.failure.Load()
	switch {
	case f != nil && (f.Delivery == upstream.Answered || f.Delivery == upstream.NotSent):
		return f
	case !x.posted.Load():
		return fail(upstream.NotSent, "%v", err)
	case x.caller.Err() != nil:
		return abandoned(x.caller)
	case f != nil:
		return f
	}
	return fail(upstream.Broken, "the server sent no JSON-RPC response: %.200s", printable.Line(err.Error()))
}

func (x *exchange) finish() {
	x.detach()
	_ = x.conn.Close() // it has no session id, and so sends nothing
	abort := x.abort
	time.AfterFunc(streamGrace, func() { abort(nil) })
}

// RoundTrip implements [http.RoundTripper].
func (x *exchange) RoundTrip(from *http.Request) (*http.Response, error) {
	request := x.session.request(from.Method, x.call.headers, from.Header)
	if from.Body != nil {
		request.Body, _ = io.ReadAll(from.Body) // it is in memory
		from.Body.Close()
	}
	resuming := x.posted.Swap(true)
	response := x.session.sender.Send(x.ctx, request)

	contentType := response.Headers.Get("content-type")
	body := &boundedBody{ReadCloser: response.Body, exchange: x, status: response.Status}
	if response.Delivery != upstream.Answered || response.Status/100 != 2 {
		defer body.Close()
		if resuming {
			return nil, x.fail(fail(upstream.Broken, "the server's stream ended before its response, and could not be resumed"))
		}
		return nil, x.fail(x.failed(request, response, body))
	}
	if x.call.request != nil && x.call.request.Method == mcpcore.MethodInitialize && !resuming {
		x.session.mu.Lock()
		x.session.id = response.Headers.Get(mcpcore.HeaderSession)
		x.session.mu.Unlock()
	}
	body.events = strings.HasPrefix(strings.ToLower(contentType), "text/event-stream")
	x.streaming.Store(body.events)
	return &http.Response{StatusCode: response.Status, Header: http.Header{"Content-Type": {contentType}}, Body: body}, nil
}

// failed describes a POST that got an HTTP error, or no answer.
func (x *exchange) failed(request *upstream.Request, response relay.Response, body io.Reader) *failure {
	if response.Delivery != upstream.Answered {
		return fail(response.Delivery, "%s", response.Cause)
	}
	text, err := io.ReadAll(body)
	if err != nil {
		return fail(upstream.Broken, "the body of the server's HTTP %d did not end", response.Status)
	}
	response.Body = io.NopCloser(bytes.NewReader(text))
	f := &failure{Response: response}
	if request.Headers.Get(mcpcore.HeaderSession) != "" && saysSessionIsGone(response.Status, text, request.Body) {
		f.gone = true
		x.session.mu.Lock()
		x.session.gone = true
		x.session.mu.Unlock()
	}
	return f
}

// A boundedBody limits each message of a response: the whole body, or one event of a stream.
type boundedBody struct {
	io.ReadCloser
	exchange *exchange
	status   int
	events   bool

	size, lineSize int
}

// eventFraming allows for the field names and the id of an event.
const eventFraming = 1 << 10

func (b *boundedBody) Read(p []byte) (int, error) {
	if b.size > largeResponse {
		if err := b.exchange.call.reserve(); err != nil {
			return 0, err
		}
	}
	n, err := b.ReadCloser.Read(p)
	for line := range bytes.Lines(p[:n]) {
		b.size += len(line)
		b.lineSize += len(bytes.TrimRight(line, "\r\n"))
		if b.size > mcpcore.MaxAnswerBytes+eventFraming {
			return 0, b.exchange.fail(tooLarge(b.status))
		}
		if bytes.HasSuffix(line, []byte("\n")) {
			if b.events && b.lineSize == 0 {
				b.size = 0 // a blank line ends an event
			}
			b.lineSize = 0
		}
	}
	return n, err
}
