package session

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net/http"
	"sync"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/modelcontextprotocol/go-sdk/jsonrpc"

	"mcpgate/gate/relay"
	"mcpgate/gate/upstream"
	"mcpgate/mcpcore"
)

const (
	// A pool holds only maxLargeResponses of over largeResponse bytes. It stops
	// reading any other until the body of one of them is closed.
	largeResponse     = 256 << 10
	maxLargeResponses = 4

	// farewellTimeout bounds a message that no caller waits for: a cancellation or a DELETE.
	farewellTimeout = 2 * time.Second
)

// Send sends the JSON-RPC request in r.Body in the session of r.Session, which it
// opens if need be. It returns the JSON-RPC response with status 200, or the
// server's HTTP error. The request is sent a second time only if its session
// had ended before it arrived.
func (p *Pool) Send(ctx context.Context, r *upstream.Request) relay.Response {
	var request struct {
		ID     jsontext.Value `json:"id"`
		Method string         `json:"method"`
		Params jsontext.Value `json:"params"`
	}
	if json.Unmarshal(r.Body, &request, mcpcore.Lenient...) != nil || request.ID == nil || request.Method == "" {
		return fail(upstream.NotSent, "the body is not a JSON-RPC request").Response
	}

	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	defer context.AfterFunc(p.ctx, func() { cancel(errClosed) })()
	reserve, free := p.reservation(ctx)
	c := &call{request: p.newRequest(request.Method, request.Params), headers: HeadersOf(r), reserve: reserve}

	response, f := p.attempt(ctx, r.Session, c)
	if f != nil && f.gone {
		response, f = p.attempt(ctx, r.Session, c)
	}
	var answer relay.Response
	if f != nil {
		answer = f.Response
	} else {
		answer = render(request.ID, response)
	}
	if answer.Body == http.NoBody {
		free()
	} else {
		answer.Body = &reservedBody{answer.Body, free}
	}
	return answer
}

func (p *Pool) newRequest(method string, params []byte) *jsonrpc.Request {
	id, _ := jsonrpc.MakeID(float64(p.lastID.Add(1))) // a number is always valid
	return &jsonrpc.Request{ID: id, Method: method, Params: params}
}

func (p *Pool) attempt(ctx context.Context, owner string, c *call) (*jsonrpc.Response, *failure) {
	// A session that is opened for a request must be of the era that the request was built for.
	legacy := mcpcore.Select(jsontext.Value(c.request.Params), []string{"_meta", mcpcore.MetaVersion}) == nil
	s, err := p.acquire(ctx, owner, c.headers, legacy)
	if err != nil {
		return nil, notOpened(err)
	}
	cancelled := false
	defer func() { // also after a panic, or the pool could never close
		switch {
		case !cancelled:
			p.release(s)
		case p.stdio:
			p.cancelAndRelease(s, c.request.ID, nil) // it does not wait
		default:
			go p.cancelAndRelease(s, c.request.ID, sessionHeaders(c.headers))
		}
	}()
	if ctx.Err() != nil {
		return nil, fail(upstream.NotSent, "%v", context.Cause(ctx))
	}
	response, f := s.conn.call(ctx, c)
	if f != nil && f.gone {
		p.lose(s)
	} else if f.mayBeAboutSession() && !s.server.Stateless {
		p.verify(ctx, s, c)
	}
	// Without a session, an id names no request, and closing the stream has cancelled it.
	cancelled = f != nil && f.Delivery != upstream.NotSent && ctx.Err() != nil && !s.server.Stateless
	return response, f
}

// notOpened reports a failed handshake. Only a refusal of the caller is passed on
// as an answer: a 500 would suggest that the request may have run.
func notOpened(err error) *failure {
	if errors.Is(err, ErrFull) {
		return fail(upstream.Busy, "%v", err)
	}
	if f, ok := errors.AsType[*failure](err); ok && f.Delivery == upstream.Answered {
		switch f.Status {
		case http.StatusUnauthorized, http.StatusForbidden, http.StatusTooManyRequests:
			refusal := fail(upstream.Answered, "%v", err) // f's body is shared by all who waited
			refusal.Status = f.Status
			for _, name := range []string{"www-authenticate", "retry-after"} {
				refusal.Headers.Add(name, f.Headers.Get(name))
			}
			return refusal
		}
	}
	return fail(upstream.NotSent, "%v", err)
}

func (p *Pool) cancelAndRelease(s *session, id jsonrpc.ID, headers mcpcore.Headers) {
	defer p.release(s)
	ctx, cancel := context.WithTimeout(context.Background(), farewellTimeout)
	defer cancel()
	params := encode(struct {
		RequestID any `json:"requestId"`
	}{id.Raw()})
	_ = s.conn.notify(ctx, &jsonrpc.Request{Method: mcpcore.MethodCancelled, Params: params}, headers) // it is only a hint
}

// reservation returns functions that take a slot for a large response, and give it back.
// Either may be called more than once, and in any order.
func (p *Pool) reservation(ctx context.Context) (reserve func() error, free func()) {
	held, free := context.WithCancel(context.Background())
	return sync.OnceValue(func() error {
		select {
		case p.large <- struct{}{}:
			context.AfterFunc(held, func() { <-p.large })
			return nil
		case <-ctx.Done():
			return ctx.Err()
		}
	}), free
}

type reservedBody struct {
	io.Reader
	free func()
}

func (b *reservedBody) Close() error {
	b.free()
	return nil
}

// render puts the caller's id on a response, and copies no result.
func render(id jsontext.Value, response *jsonrpc.Response) relay.Response {
	member, value := "result", []byte(response.Result)
	if response.Error != nil {
		member, value = "error", encode(response.Error)
	}
	if len(value) == 0 {
		return fail(upstream.Broken, "the server's response has neither a result nor an error").Response
	}
	head := []byte(`{"jsonrpc":"2.0","id":` + string(id) + `,"` + member + `":`)
	length := len(head) + len(value) + 1
	if length > mcpcore.MaxAnswerBytes {
		return tooLarge(http.StatusOK).Response
	}
	body := io.MultiReader(bytes.NewReader(head), bytes.NewReader(value), bytes.NewReader([]byte("}")))
	return relay.Response{
		Delivery: upstream.Answered,
		Status:   http.StatusOK,
		Headers:  jsonHeaders(length),
		Body:     io.NopCloser(body),
	}
}

// encode is for values that always have a JSON form.
func encode(value any) []byte {
	encoded, _ := json.Marshal(value, mcpcore.Lenient...)
	return encoded
}
