package identity

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"strconv"

	"github.com/go-json-experiment/json/jsontext"

	"mcpgate/mcpcore"
	"mcpgate/mcpcore/catalog"
)

const maxAnswerBytes = 256 << 10

// A Route is an HTTP route that says who holds a key.
type Route struct {
	URL       string
	Transport http.RoundTripper
	// Actor and Policy say where in the answer each attribute is. Actor has "id".
	Actor, Policy map[string][]string
	// ErrorCode says where in a refusal its code is.
	ErrorCode []string
}

// An answer is the route's word on a key: a caller, or a refusal.
type answer struct {
	caller  *Caller
	refusal *mcpcore.Error
}

// ask returns an error when the route gave no word on the key. It uses the
// transport directly, so a redirect never takes the key elsewhere.
func (r *Route) ask(ctx context.Context, q Question) (answer, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, r.URL, nil)
	if err != nil {
		return answer{}, err
	}
	for _, header := range q.Headers() {
		request.Header.Set(header.Name, header.Value)
	}
	request.Header.Set("Authorization", "Bearer "+q.Key)
	response, err := r.Transport.RoundTrip(request)
	if err != nil {
		return answer{}, err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(io.LimitReader(response.Body, maxAnswerBytes))
	if err != nil {
		return answer{}, err
	}

	switch response.StatusCode {
	case http.StatusOK:
		caller, err := r.read(body, q.Key)
		return answer{caller: caller}, err
	case http.StatusUnauthorized, http.StatusForbidden:
		if mcpcore.SelectText(body, r.ErrorCode) == mcpcore.RevokedKey.Name {
			return answer{refusal: mcpcore.RevokedKey.Errorf("this key has been revoked; use another")}, nil
		}
		return answer{refusal: mcpcore.Unauthorized.Errorf("the key was not accepted; check that it is whole and meant for this server")}, nil
	}
	return answer{}, fmt.Errorf("the answer has status %d", response.StatusCode)
}

func (r *Route) read(body jsontext.Value, key string) (*Caller, error) {
	if !body.IsValid() {
		return nil, fmt.Errorf("the answer is not JSON of at most %d bytes", maxAnswerBytes)
	}
	c := catalog.Caller{Actor: make(map[string]string, len(r.Actor)), Policy: make(map[string]bool, len(r.Policy))}
	for name, path := range r.Actor {
		c.Actor[name] = mcpcore.SelectText(body, path)
	}
	for name, path := range r.Policy {
		c.Policy[name] = mcpcore.Select(body, path).Kind() == 't'
	}
	if c.Actor["id"] == "" {
		return nil, fmt.Errorf("the answer has no actor id at %v", r.Actor["id"])
	}
	// Ids of different types, such as user 7 and agent 7, may be equal.
	return &Caller{Caller: c, ID: "actor " + strconv.Quote(c.Actor["type"]) + " " + c.Actor["id"], Key: key}, nil
}
