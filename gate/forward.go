package gate

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"slices"
	"strings"
	"time"

	"mcpgate/catalog"
	"mcpgate/mcpcore"
)

// A Forward is the request that goes upstream in place of the client's.
type Forward struct {
	Method, Target string
	// Headers are the only ones to send. None of the client's may be added.
	Headers mcpcore.Headers
	Body    []byte
	Timeout time.Duration
}

func (c *call) forward(r catalog.Request) *Forward {
	headers := c.headersFor(c.endpoint.Upstream)
	if c.sendsKey() {
		headers.Add("authorization", "Bearer "+c.caller.Key)
	} else {
		c.introduce(&headers)
	}
	headers.Add("content-type", r.ContentType)
	headers.Add("idempotency-key", c.upstreamKey())
	for _, filled := range r.Headers { // an argument never joins a header of the endpoint's
		if !slices.ContainsFunc(headers, func(h mcpcore.Header) bool { return catalog.SameHeader(h.Name, filled.Name) }) {
			headers = append(headers, filled)
		}
	}
	return &Forward{r.Method, c.endpoint.Upstream.BasePath + r.Target, headers, r.Body, c.tool.Timeout}
}

func (c *call) sendsKey() bool { return c.caller.Key != "" && c.endpoint.ForwardsKey }

// introduce tells an upstream that does not see the credential who is calling.
func (c *call) introduce(headers *mcpcore.Headers) {
	for name, value := range c.caller.Actor {
		headers.Add("x-mcpgate-actor-"+strings.ReplaceAll(strings.ToLower(name), "_", "-"), escapeHeader(value))
	}
	var scopes []string
	for _, scope := range c.caller.Scopes {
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

// upstreamKey keeps two callers' equal keys apart at an upstream that cannot
// tell the callers apart.
func (c *call) upstreamKey() string {
	if c.key == "" || c.sendsKey() {
		return c.key
	}
	sum := sha256.Sum256([]byte(c.caller.ID + "\x00" + c.key))
	return hex.EncodeToString(sum[:])
}

// headersFor returns what goes with every request to an upstream, identify included.
func (x *Exchange) headersFor(upstream Upstream) mcpcore.Headers {
	headers := append(make(mcpcore.Headers, 0, 12), upstream.Headers...)
	if upstream.Headers.Get("accept") == "" {
		headers.Add("accept", "application/json")
	}
	if upstream.Headers.Get("user-agent") == "" {
		headers.Add("user-agent", "mcpgate/"+x.gate.Version)
	}
	headers.Add("accept-encoding", "identity")
	headers.Add("x-correlation-id", x.correlationID())
	x.addTrace(&headers)
	if upstream.ClientAddressHeader != "" {
		headers.Add(upstream.ClientAddressHeader, x.request.Address.Unmap().String())
	}
	return headers
}

// correlationID is the client's own, if it is fit for a header and a log line.
func (x *Exchange) correlationID() string {
	id := x.request.Headers.Single("x-correlation-id")
	if id == "" || len(id) > 128 || strings.ContainsFunc(id, func(r rune) bool { return r < ' ' || r > '~' }) {
		return x.replier.RequestID
	}
	return id
}

// NotForwarded tells the exchange that its Forward never reached the proxy.
func (x *Exchange) NotForwarded() { x.call.forwarded = false }
