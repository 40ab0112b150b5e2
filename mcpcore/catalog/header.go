package catalog

import (
	"slices"
	"strings"
	"unicode"

	"mcpgate/mcpcore"
)

// maxHeaderBytes bounds the values that arguments put in headers, together.
const maxHeaderBytes = 8 << 10

// These headers are set by the gateway or by HTTP itself, say who is calling,
// or would make a request another one.
var (
	reservedHeaders = []string{
		"accept", "accept-encoding", "authorization", "connection", "content-encoding", "content-length", "content-type",
		"cookie", "expect", "forwarded", "host", "idempotency-key", "keep-alive", "proxy", "te", "traceparent", "tracestate",
		"trailer", "transfer-encoding", "upgrade", "user-agent", "x-correlation-id", "x-http-method", "x-http-method-override",
		"x-method-override", "x-original-url", "x-real-ip", "x-request-id", "x-rewrite-url",
	}
	reservedPrefixes = []string{"proxy-", "x-envoy-", "x-forwarded-", "x-mcpgate-"}
)

// ReservedHeader reports whether a header is one that no argument may fill.
func ReservedHeader(name string) bool {
	name = foldHeader(name)
	return slices.Contains(reservedHeaders, name) ||
		slices.ContainsFunc(reservedPrefixes, func(prefix string) bool { return strings.HasPrefix(name, prefix) })
}

// SameHeader reports whether some server would take two names for one header.
func SameHeader(a, b string) bool { return foldHeader(a) == foldHeader(b) }

// foldHeader reads a name as CGI and its heirs do, to whom X_User is X-User.
func foldHeader(name string) string {
	return strings.Map(func(r rune) rune {
		if r == '_' || r == '.' {
			return '-'
		}
		return unicode.ToLower(r)
	}, name)
}

func (r *route) fillHeaders(values object) (headers mcpcore.Headers, _ *mcpcore.Error) {
	size := 0
	for _, f := range r.headers {
		if absent(values[f.argument]) {
			continue
		}
		text, err := f.text(values[f.argument], "a header")
		switch size += len(text); {
		case err != nil:
			return nil, err
		case size > maxHeaderBytes:
			return nil, mcpcore.ValidationFailed.Errorf("the arguments that go in headers are longer than %d bytes: send a shorter %s", maxHeaderBytes, f.argument)
		case strings.ContainsFunc(text, unicode.IsControl):
			return nil, mcpcore.ValidationFailed.Errorf("%s goes in a header, so it must not hold a line break or another control character", f.argument)
		case text == "" || text != strings.TrimSpace(text): // what arrived would not be what was checked
			return nil, mcpcore.ValidationFailed.Errorf("%s goes in a header, so it must not be empty, or start or end with a blank", f.argument)
		}
		headers.Add(f.name, text)
	}
	return headers, nil
}
