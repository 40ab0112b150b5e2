package session

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strconv"
	"strings"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"

	"mcpgate/gate/relay"
	"mcpgate/gate/upstream"
	"mcpgate/mcpcore"
)

// A connection carries the messages of one session. It is safe for concurrent use.
type connection interface {
	// call sends a request, and waits for its response.
	call(context.Context, *call) (*jsonrpc.Response, *failure)
	// notify sends a message, and waits for no response.
	notify(context.Context, jsonrpc.Message, mcpcore.Headers) *failure
	// negotiated records the session's version, and reports whether the server is stateless.
	negotiated(mcpcore.Version) (stateless bool)
	// reading reports whether the server has read all that was sent, as far as that can be known.
	reading() bool
	// ended is closed when the server can take no more calls.
	ended() <-chan struct{}
	close()
}

// A call is a request on its way.
type call struct {
	request *jsonrpc.Request
	headers mcpcore.Headers
	// reserve waits for memory for a response of over [largeResponse] bytes.
	reserve func() error
}

// A failure stands in for a JSON-RPC response.
type failure struct {
	relay.Response
	// gone is set if the session had ended before the request, which therefore did not run.
	gone bool
}

func fail(delivery upstream.Delivery, format string, args ...any) *failure {
	return &failure{Response: relay.Response{Delivery: delivery, Cause: fmt.Sprintf(format, args...), Body: http.NoBody}}
}

// abandoned is the failure of a request that was sent, and whose context has ended.
func abandoned(ctx context.Context) *failure {
	if errors.Is(ctx.Err(), context.DeadlineExceeded) {
		return fail(upstream.TimedOut, "the server did not answer in time")
	}
	return fail(upstream.Broken, "%v", context.Cause(ctx))
}

// tooLarge is a response whose declared length makes the gate refuse it.
func tooLarge(status int) *failure {
	f := fail(upstream.Answered, "%v", upstream.ErrTooLarge)
	f.Status, f.Headers = status, jsonHeaders(mcpcore.MaxAnswerBytes+1)
	return f
}

func jsonHeaders(length int) mcpcore.Headers {
	return mcpcore.Headers{{Name: "content-type", Value: "application/json"}, {Name: "content-length", Value: strconv.Itoa(length)}}
}

func (f *failure) Error() string {
	if err := f.Unwrap(); err != nil {
		return err.Error()
	}
	return f.Cause
}

func (f *failure) Unwrap() error {
	if f.Delivery == upstream.Answered && f.Status != http.StatusOK {
		return &StatusError{f.Status}
	}
	return nil
}

// serve handles a server's request or notification, and returns the response, if one is due.
func serve(request *jsonrpc.Request, listChanged func()) *jsonrpc.Response {
	switch {
	case !request.IsCall():
		if strings.HasSuffix(request.Method, "/list_changed") {
			listChanged()
		}
		return nil
	case request.Method == mcpcore.MethodPing:
		return &jsonrpc.Response{ID: request.ID, Result: []byte("{}")}
	}
	return &jsonrpc.Response{ID: request.ID, Error: &jsonrpc.Error{
		Code:    jsonrpc.CodeMethodNotFound,
		Message: "mcpgate does not pass a server's requests on to its clients",
	}}
}
