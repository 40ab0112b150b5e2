package source

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"net/netip"
	"net/url"
	"slices"
	"strings"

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
	// Origin has the scheme and host of the API's base URL.
	Origin url.URL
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
	request := requestFor(call.Caller, call.Address, s.Defaults, filled.Method, s.BasePath+filled.Target)
	request.Cluster, request.Body, request.Timeout = s.Cluster, filled.Body, call.Tool.Timeout
	headers := request.Headers
	if wanted := call.Tool.Response.Accept; wanted != "" {
		headers = slices.DeleteFunc(headers, func(h mcpcore.Header) bool { return h.Name == "accept" })
		headers.Add("accept", s.Defaults.Accept(wanted))
	}
	headers.Add("content-type", filled.ContentType)
	headers.Add("idempotency-key", upstreamKey(call))
	for _, header := range filled.Headers {
		// An argument never adds to a header that the gateway or the operator set.
		if !slices.ContainsFunc(headers, func(h mcpcore.Header) bool { return catalog.SameHeader(h.Name, header.Name) }) {
			headers = append(headers, header)
		}
	}
	request.Headers = headers
	return request, nil
}

// requestFor starts a request that has the caller's key or, if the caller has
// none for this upstream, says who it is. The caller is nil for the gateway itself.
func requestFor(caller *identity.Caller, address netip.Addr, defaults upstream.Defaults, method, target string) *upstream.Request {
	if caller == nil {
		return defaults.NewRequest(method, target, address, "")
	}
	request := defaults.NewRequest(method, target, address, caller.UpstreamToken)
	if caller.UpstreamToken == "" {
		addActor(&request.Headers, caller)
	} else {
		request.Headers.Add(identity.PlaceHeader, string(caller.KeyFrom))
	}
	return request
}

func addActor(headers *mcpcore.Headers, caller *identity.Caller) {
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
	name := call.Caller.ID + "\x00" + call.IdempotencyKey
	if call.Caller.DelegatedKey != "" {
		name += "\x00" + call.Caller.DelegatedKey
	}
	sum := sha256.Sum256([]byte(name))
	return hex.EncodeToString(sum[:])
}
