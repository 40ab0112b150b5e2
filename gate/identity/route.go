package identity

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"net/http"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"mcpgate/gate/upstream"
	"mcpgate/internal/printable"
	"mcpgate/mcpcore"
)

const (
	maxResponseBytes    = 256 << 10
	maxDetailBytes      = 512
	maxQuotedFieldBytes = 1 << 10
)

// DefaultAnonymousID is the default of [Route.AnonymousID].
const DefaultAnonymousID = "anonymous"

// A Route is an HTTP route that says who holds a key.
type Route struct {
	URL string
	// Defaults say where the key goes, and what is sent beside it.
	Defaults upstream.Defaults
	// WithoutShared are the Defaults less the credentials that all callers share. If it is set, the route is probed.
	WithoutShared *upstream.Defaults
	// Places are where this route and the endpoint's APIs want the key.
	Places []upstream.KeyPlace
	// RefusesWith is a status that means an unknown key, as 401 and 403 do. If it is 200, so does any response without an id.
	RefusesWith int
	// AnonymousID is the id that the route gives to a caller whom it does not know.
	AnonymousID string
	Mapping
	// DelegatedKey is the path to [Caller.DelegatedKey], if the route gives it.
	DelegatedKey []string
	// ErrorCode is the path to the code in the body of a refusal.
	ErrorCode []string
	// QuoteRefusals gives callers the fields in the body of a refusal or of a 503, and the latter's Retry-After.
	QuoteRefusals bool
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
	from := r.Defaults.NewRequest(http.MethodGet, r.URL, lookup.Address, lookup.Credential)
	from.Headers.Add(PlaceHeader, string(lookup.From))
	request, err := http.NewRequestWithContext(ctx, from.Method, from.Target, nil)
	if err != nil {
		return result{}, errors.New("the route has no valid URL") // err would quote its query
	}
	for _, header := range append(from.Headers, lookup.TraceHeaders()...) {
		request.Header.Set(header.Name, header.Value)
	}
	response, err := transport.RoundTrip(request)
	if err != nil {
		return result{}, errors.New(from.Scrub(err.Error())) // it quotes a malformed response, which may echo the request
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
		switch {
		case err == nil && strings.EqualFold(caller.Actor["id"], cmp.Or(r.AnonymousID, DefaultAnonymousID)),
			err != nil && (r.RefusesWith == http.StatusOK || isNull(body, r.Actor["id"])):
			return result{refusal: errUnknownKey()}, nil
		case err != nil:
			return result{}, fmt.Errorf("%w, %w 200", err, errNamesNobody)
		}
		caller.Credential, caller.KeyFrom = lookup.Credential, lookup.From
		caller.Revocable = true
		if r.DelegatedKey != nil {
			caller.DelegatedKey = mcpcore.SelectText(body, r.DelegatedKey)
		}
		caller.SealingSecret = lookup.Credential
		if r.ForwardKey {
			caller.UpstreamToken = lookup.Credential
		}
		return result{caller: caller, digest: digest}, nil
	case http.StatusUnauthorized, http.StatusForbidden, r.RefusesWith:
		return result{refusal: r.refusal(from, body)}, nil
	case http.StatusBadRequest, http.StatusNotFound:
		return result{}, fmt.Errorf("the response has status %d, %w %[1]d", response.StatusCode, errNamesNobody)
	case http.StatusServiceUnavailable:
		if name, detail, ok := r.quote(from, body); ok && detail != "" {
			seconds, _ := strconv.ParseUint(response.Header.Get("Retry-After"), 10, 16)
			return result{}, &quotedOutage{name, detail, otherFields(from, body), time.Duration(seconds) * time.Second}
		}
	}
	return result{}, unexpectedStatus(response.StatusCode)
}

// An unexpectedStatus is one with which the route neither accepted nor refused a key.
type unexpectedStatus int

func (s unexpectedStatus) Error() string { return fmt.Sprintf("the response has status %d", int(s)) }

// isTransient is true for an overload or an outage, which says nothing about the key.
func (s unexpectedStatus) isTransient() bool {
	return s == http.StatusRequestTimeout || s == http.StatusTooManyRequests || s > http.StatusInternalServerError
}

var errorName = regexp.MustCompile(`^[a-z][a-z0-9_]{0,63}$`)

// quote returns the error and the detail in a body, if callers may be shown them.
func (r *Route) quote(request *upstream.Request, body jsontext.Value) (name, detail string, ok bool) {
	name, detail = mcpcore.SelectText(body, []string{"error"}), mcpcore.SelectText(body, []string{"detail"})
	ok = r.QuoteRefusals && errorName.MatchString(name) && request.Scrub(name) == name
	return name, printable.Cut(printable.Line(request.Scrub(detail)), maxDetailBytes), ok
}

// gatewaysFields are those of an error that only the gateway writes.
var gatewaysFields = []string{"error", "detail", "requestId", "retryAfterSeconds", "approvalUrl", "supported", "requested"}

// otherFields returns the rest of a quoted body, or nil if that is empty or large, or has a credential.
func otherFields(request *upstream.Request, body jsontext.Value) jsontext.Value {
	var others mcpcore.Object
	for name, value := range mcpcore.Members(body) {
		if !slices.Contains(gatewaysFields, string(name)) {
			others.Add(string(name), value)
		}
	}
	fields := others.JSON()
	if others.IsEmpty() || len(fields) > maxQuotedFieldBytes || fields.Compact() != nil || request.Scrub(string(fields)) != string(fields) {
		return nil
	}
	return fields
}

// A quotedOutage is the route's own account of why it could not check a key.
type quotedOutage struct {
	name, detail string
	fields       jsontext.Value
	retryAfter   time.Duration
}

func (o *quotedOutage) Error() string { return "the response has status 503, and the error " + o.name }

// refusal reads the body with which the route refused a request's key.
func (r *Route) refusal(request *upstream.Request, body jsontext.Value) *mcpcore.Error {
	switch name, detail, quoted := r.quote(request, body); {
	case quoted:
		return &mcpcore.Error{Kind: mcpcore.Kind{Name: name, Status: http.StatusUnauthorized}, Detail: cmp.Or(detail, errUnknownKey().Detail), Fields: otherFields(request, body)}
	case mcpcore.SelectText(body, r.ErrorCode) == mcpcore.RevokedKey.Name:
		return mcpcore.RevokedKey.Errorf("this key has been revoked; use another")
	}
	return errUnknownKey()
}

// errNamesNobody marks a response that could mean a bad key as well as a wrong route. It is followed by the status.
var errNamesNobody = errors.New("and if that is how the API answers an unknown key, set identify.refusesWith to")

// isNull reports whether a null stands at or above a path, as in {"user": null}. Unlike a missing member, that is no mistake in the path.
func isNull(body jsontext.Value, path []string) bool {
	for depth := range len(path) + 1 {
		if mcpcore.Select(body, path[:depth]).Kind() == 'n' {
			return true
		}
	}
	return false
}
