package bridge

import (
	"bytes"
	"errors"
	"fmt"
	"net/http"

	"github.com/go-json-experiment/json/jsontext"

	"mcpgate/mcpcore"
	"mcpgate/mcpcore/client"
)

// The names of the errors that only the bridge gives.
const (
	unreachable = "gateway_unreachable"
	badResponse = "bad_response"
)

// An outcome is how one try ended.
type outcome struct {
	// answer is what the server said, under the host's id. It is nil if the bridge must speak for it.
	answer jsontext.Value
	// failure is nil for a success.
	failure *mcpcore.Error
	// unsure means that the request may have run, and passing that another try may fare better.
	unsure, passing bool
	// expired is the session that the server no longer knows.
	expired   *client.Session
	requestID string
}

func (o outcome) is(kind mcpcore.Kind) bool { return o.failure != nil && o.failure.Name == kind.Name }

func unanswered(err error) outcome {
	fault, _ := errors.AsType[*client.Fault](err)
	return outcome{failure: mcpcore.Kind{Name: unreachable}.Errorf("%v", fault), unsure: fault.Sent, passing: !fault.TLS}
}

func (c *call) judge(r *client.Response, session client.Session) outcome {
	o := outcome{failure: c.client.Failure(r), requestID: r.Header.Get("X-Request-Id")}
	if r.Status == http.StatusNotFound && session.ID != "" {
		o.expired = &session
	}
	id := client.Member(r.Body, "id")
	if o.failure == nil || r.Answers() && id != nil && id.Kind() != 'n' {
		// The server read the request, and what it says is for the agent to act on.
		o.answer = withID(r.Body, c.id)
		o.unsure = o.is(mcpcore.OutcomeUnknown) || o.is(mcpcore.IdempotencyInProgress)
		return o
	}

	// Envoy or another proxy spoke, or a server that could not read the id.
	o.unsure = r.Status/100 == 2 || r.Status/100 == 5 && !o.is(mcpcore.Shed)
	o.passing = r.Status/100 == 5 || r.Status == http.StatusRequestTimeout || r.Status == http.StatusTooManyRequests
	if r.Answers() && o.failure.Name == "" {
		o.answer = withID(r.Body, c.id)
	}
	return o
}

// withID returns an answer under id. A server in JavaScript rounds a large one.
func withID(answer, id jsontext.Value) jsontext.Value {
	if bytes.Equal(client.Member(answer, "id"), id) {
		return answer
	}
	member := "result"
	if client.Member(answer, member) == nil {
		member = "error"
	}
	return fmt.Appendf(nil, `{"jsonrpc":"2.0","id":%s,%q:%s}`, []byte(id), member, []byte(client.Member(answer, member)))
}
