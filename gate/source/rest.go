package source

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"mcpgate/catalog"
	"mcpgate/gate/identity"
	"mcpgate/gate/upstream"
	"mcpgate/mcpcore"
)

// REST serves a catalog's tools by calling an HTTP API.
type REST struct {
	Fixed
	// Cluster is the proxy's name for the API.
	Cluster string
	// BasePath goes before the path of each route.
	BasePath string
	Defaults upstream.Defaults
	Envelope Envelope
	// HonorsIdempotencyKey says that the API runs a write only once for each Idempotency-Key.
	HonorsIdempotencyKey bool
}

// An Envelope has the paths to the parts of an API's JSON responses. A path is
// nil if the API has no such part.
type Envelope struct {
	Result, ErrorCode, ErrorMessage []string
}

// Deduplicates reports whether a write may safely be sent again under its key.
func (s *REST) Deduplicates() bool { return s.HonorsIdempotencyKey }

// Request fills the tool's route from the checked arguments. It has no access
// to the client's request, so nothing unchecked can cross.
func (s *REST) Request(call Call) (*upstream.Request, *mcpcore.Error) {
	filled, err := call.Tool.Request(call.Arguments)
	if err != nil {
		return nil, err
	}
	headers := s.Defaults.Headers(call.Address)
	addCaller(&headers, call.Caller)
	headers.Add("content-type", filled.ContentType)
	headers.Add("idempotency-key", upstreamKey(call))
	for _, header := range filled.Headers {
		// An argument never adds to a header that the gateway or the operator set.
		if !slices.ContainsFunc(headers, func(h mcpcore.Header) bool { return catalog.SameHeader(h.Name, header.Name) }) {
			headers = append(headers, header)
		}
	}
	return &upstream.Request{
		Cluster: s.Cluster,
		Method:  filled.Method,
		Target:  s.BasePath + filled.Target,
		Headers: headers,
		Body:    filled.Body,
		Timeout: call.Tool.Timeout,
	}, nil
}

// addCaller sends the caller's token or, if it has none for this API, says who it is.
func addCaller(headers *mcpcore.Headers, caller *identity.Caller) {
	if caller.UpstreamToken != "" {
		headers.Add("authorization", "Bearer "+caller.UpstreamToken)
		return
	}
	for name, value := range caller.Actor {
		headers.Add("x-mcpgate-actor-"+strings.ReplaceAll(strings.ToLower(name), "_", "-"), escapeHeader(value))
	}
	var scopes []string
	for _, scope := range caller.Scopes {
		scopes = append(scopes, escapeHeader(scope))
	}
	headers.Add("x-mcpgate-scopes", strings.Join(scopes, " "))
}

// escapeHeader percent-encodes what a header could not carry unchanged, and no
// more, so that ids and addresses stay as they are.
func escapeHeader(value string) string {
	var out strings.Builder
	for _, b := range []byte(value) {
		if b <= ' ' || b > '~' || b == '%' {
			fmt.Fprintf(&out, "%%%02X", b)
		} else {
			out.WriteByte(b)
		}
	}
	return out.String()
}

// upstreamKey is the Idempotency-Key for the API. An API that gets no token
// sees all callers as one, so two callers' equal keys must be made to differ.
func upstreamKey(call Call) string {
	if call.IdempotencyKey == "" || call.Caller.UpstreamToken != "" {
		return call.IdempotencyKey
	}
	sum := sha256.Sum256([]byte(call.Caller.ID + "\x00" + call.IdempotencyKey))
	return hex.EncodeToString(sum[:])
}

// Interpret takes a 2xx to mean that the call ran, and a 4xx that it did not.
// The body of any other response is withheld, since it may name internal addresses.
func (s *REST) Interpret(tool *catalog.Tool, caller *identity.Caller, r upstream.Response) Result {
	unknown := func(format string) Result {
		return Result{Outcome: Unknown, Err: mcpcore.UpstreamUnavailable.Errorf(format, r.Status).After(retryAfter(r.Headers))}
	}
	switch r.Status / 100 {
	case 2:
		return s.success(tool, r)
	case 3:
		return unknown("the API answered with a redirect (%d), which is not followed")
	case 4:
		return s.Envelope.refusal(tool, caller, r)
	}
	return unknown("the API failed with status %d")
}

// success takes the tool's value out of the envelope.
func (s *REST) success(tool *catalog.Tool, r upstream.Response) Result {
	body, err := decodeBody(r)
	if s.isProxyPage(tool, r, body) {
		return Result{Outcome: Unknown, Err: mcpcore.UpstreamUnavailable.Errorf("a web page came back in place of the API's answer").After(retryAfter(r.Headers))}
	}
	var failure *mcpcore.Error
	switch {
	case err == nil:
		if inner := mcpcore.Select(body, s.Envelope.Result); inner != nil {
			body = inner
		}
		return Result{Outcome: Done, Value: body}
	case tool.Write:
		failure = mcpcore.AlreadyDone.Errorf("the API accepted the call, but %v; do not repeat it", err)
	case errors.Is(err, upstream.ErrTooLarge):
		failure = mcpcore.ResultTooLarge.Errorf("the API replied, but %v; ask for less", err)
	default:
		failure = mcpcore.UpstreamUnavailable.Errorf("the API replied, but %v", err)
	}
	return Result{Outcome: DoneWithError, Err: failure}
}

// isProxyPage reports whether a 2xx is a maintenance or login page from something
// in front of the API. Value is the decoded body, or nil if there is none.
func (s *REST) isProxyPage(tool *catalog.Tool, r upstream.Response, value jsontext.Value) bool {
	labelledHTML := mediaType(r.Headers) == "text/html"
	switch {
	case s.Defaults.Accepts("text/html"):
		return false
	case value == nil:
		return labelledHTML || looksLikeProxyPage(string(r.Body[:min(len(r.Body), pageStartBytes)]))
	case value.Kind() != '"' || claimsJSON(r.Headers):
		return false
	case s.Envelope.Result != nil: // this API always answers in JSON
		return labelledHTML || looksLikeProxyPage(mcpcore.SelectText(value, nil))
	case !tool.Write: // a read may well be of a page
		return false
	}
	// The label alone proves nothing: Flask gives it to any text.
	return labelledHTML && r.Headers.Get("retry-after") != "" || looksLikeProxyPage(mcpcore.SelectText(value, nil))
}

// maxMessageBytes limits what is passed on of an upstream's error.
const maxMessageBytes = 4096

// refusal passes on the API's own error code and message.
func (e Envelope) refusal(tool *catalog.Tool, caller *identity.Caller, r upstream.Response) Result {
	status := r.Status
	ownCredential := status == http.StatusUnauthorized && caller.UpstreamToken == ""
	if ownCredential {
		status = http.StatusForbidden // a 401 would blame the caller for the gateway's credential
	}
	body, _ := decodeBody(r) // without a readable body, the status is enough
	return Result{
		Outcome:       Refused,
		TokenRejected: status == http.StatusUnauthorized,
		// An anonymous caller may simply have needed a key of its own.
		OwnCredentialRejected: ownCredential && (!tool.Public || !caller.IsAnonymous()),
	}.complain(Complaint{Body: body, ResultAt: e.Result, describe: func(_ string, body jsontext.Value) *mcpcore.Error {
		code, message := e.readError(r, body)
		kind := mcpcore.Kind{Name: cmp.Or(truncate(code, 128), "platform_rejected"), Status: status}
		return kind.Errorf("%s", truncate(message, maxMessageBytes)).After(retryAfter(r.Headers))
	}})
}

// readError finds the code and the message in what remains of a response's body.
func (e Envelope) readError(r upstream.Response, body jsontext.Value) (code, message string) {
	if e.ErrorCode != nil {
		code = mcpcore.SelectText(body, e.ErrorCode)
	}
	if e.ErrorMessage != nil {
		message = mcpcore.SelectText(body, e.ErrorMessage)
	}
	if message == "" {
		message = fmt.Sprintf("the API refused the call with status %d", r.Status)
		text := cmp.Or(mcpcore.SelectText(body, nil), string(body))
		if text != "" && text != noContent && mediaType(r.Headers) != "text/html" {
			message += ": " + text
		}
	}
	return code, message
}

func retryAfter(h mcpcore.Headers) time.Duration {
	value := h.Get("retry-after")
	if seconds, err := strconv.ParseUint(value, 10, 31); err == nil {
		return time.Duration(seconds) * time.Second
	}
	if date, err := http.ParseTime(value); err == nil {
		return max(0, time.Until(date))
	}
	return 0
}

func truncate(text string, maxBytes int) string {
	if len(text) > maxBytes {
		return text[:maxBytes] + "..."
	}
	return text
}
