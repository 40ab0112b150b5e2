package identity

import (
	"context"
	"crypto/sha256"
	"fmt"
	"io"
	"net/http"

	"github.com/go-json-experiment/json/jsontext"

	"mcpgate/mcpcore"
)

const maxAnswerBytes = 256 << 10

// A Route is an HTTP route that says who holds a key.
type Route struct {
	URL       string
	Transport http.RoundTripper
	Mapping
	// ErrorCode says where in a refusal its code is.
	ErrorCode []string
}

// An answer is the route's word on a key: a caller, or a refusal.
type answer struct {
	caller  *Caller
	refusal *mcpcore.Error
	// digest is that of the body which named the caller.
	digest [sha256.Size]byte
}

// ask returns an error when the route gave no word on the key. It uses the
// transport directly, so a redirect never takes the key elsewhere.
func (r *Route) ask(ctx context.Context, q Question, previous answer) (answer, error) {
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
		digest := sha256.Sum256(body)
		if digest == previous.digest { // nearly always, and then it need not be read again
			return previous, nil
		}
		if !jsontext.Value(body).IsValid() {
			return answer{}, fmt.Errorf("the answer is not JSON of at most %d bytes", maxAnswerBytes)
		}
		caller, err := r.read(body, "actor", q.Key)
		return answer{caller: caller, digest: digest}, err
	case http.StatusUnauthorized, http.StatusForbidden:
		if mcpcore.SelectText(body, r.ErrorCode) == mcpcore.RevokedKey.Name {
			return answer{refusal: mcpcore.RevokedKey.Errorf("this key has been revoked; use another")}, nil
		}
		return answer{refusal: mcpcore.Unauthorized.Errorf("the key was not accepted; check that it is whole and meant for this server")}, nil
	}
	return answer{}, fmt.Errorf("the answer has status %d", response.StatusCode)
}
