package identity

import (
	"context"
	"crypto/sha256"
	"fmt"
	"io"
	"net/http"

	"github.com/go-json-experiment/json/jsontext"

	"mcpgate/gate/upstream"
	"mcpgate/mcpcore"
)

const maxResponseBytes = 256 << 10

// A Route is an HTTP route that says who holds a key.
type Route struct {
	URL string
	// Defaults are the headers to send beside the key.
	Defaults upstream.Defaults
	Mapping
	// ErrorCode is the path to the code in the body of a refusal.
	ErrorCode []string
	// ForwardKey makes each caller's key its [Caller.UpstreamToken].
	ForwardKey bool
}

// A result is what the route said of a key: a caller, or a refusal.
type result struct {
	caller  *Caller
	refusal *mcpcore.Error
	// digest is that of the body which named the caller.
	digest [sha256.Size]byte
}

// get returns an error if the route neither accepted nor refused the key. It uses
// the transport directly, so that a redirect never takes the key elsewhere.
func (r *Route) get(ctx context.Context, transport http.RoundTripper, lookup Request, previous result) (result, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, r.URL, nil)
	if err != nil {
		return result{}, err
	}
	for _, header := range append(r.Defaults.Headers(lookup.Address), lookup.TraceHeaders()...) {
		request.Header.Set(header.Name, header.Value)
	}
	request.Header.Set("Authorization", "Bearer "+lookup.Credential)
	response, err := transport.RoundTrip(request)
	if err != nil {
		return result{}, err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(io.LimitReader(response.Body, maxResponseBytes))
	if err != nil {
		return result{}, err
	}

	switch response.StatusCode {
	case http.StatusOK:
		digest := sha256.Sum256(body)
		if digest == previous.digest { // nearly always, and then it need not be parsed again
			return previous, nil
		}
		if !jsontext.Value(body).IsValid() {
			return result{}, fmt.Errorf("the response is not JSON of at most %d bytes", maxResponseBytes)
		}
		caller, err := r.caller(body, "actor")
		if err != nil {
			return result{}, err
		}
		caller.Credential = lookup.Credential
		caller.Revocable = true
		caller.SealingSecret = lookup.Credential
		if r.ForwardKey {
			caller.UpstreamToken = lookup.Credential
		}
		return result{caller: caller, digest: digest}, nil
	case http.StatusUnauthorized, http.StatusForbidden:
		if mcpcore.SelectText(body, r.ErrorCode) == mcpcore.RevokedKey.Name {
			return result{refusal: mcpcore.RevokedKey.Errorf("this key has been revoked; use another")}, nil
		}
		return result{refusal: errUnknownKey()}, nil
	}
	return result{}, fmt.Errorf("the response has status %d", response.StatusCode)
}
