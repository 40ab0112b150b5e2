package identity

import (
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/go-jose/go-jose/v4"
	"github.com/go-jose/go-jose/v4/jwt"
	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"mcpgate/mcpcore"
)

// MetadataPrefix goes before an endpoint's path to make that of its RFC 9728 metadata.
const MetadataPrefix = "/.well-known/oauth-protected-resource"

// PortableQuery is the one query that an endpoint's URL is given with. It does
// not make another resource, but a strict client names the resource with it.
const PortableQuery = "names=portable"

// earlyLeeway forgives an issuer whose clock is ahead. Expiry has no leeway.
const earlyLeeway = time.Minute

// Only public-key algorithms: with HMAC, a published key could sign.
var algorithms = []jose.SignatureAlgorithm{
	jose.RS256, jose.RS384, jose.RS512, jose.PS256, jose.PS384, jose.PS512, jose.ES256, jose.ES384, jose.ES512, jose.EdDSA,
}

// A Resource is an endpoint as OAuth sees it.
type Resource struct {
	// URL is where clients reach the endpoint.
	URL              *url.URL
	Issuer, Audience string
	// KeysURL is empty if the issuer's metadata gives it.
	KeysURL string
	// Scopes are needed for every request.
	Scopes []string
	Mapping
}

// OAuth knows a caller by a signed access token.
type OAuth struct {
	Resource
	keys   *keySet
	meters meters
}

// NewOAuth fetches nothing until a token arrives.
func NewOAuth(endpoint string, r Resource, transport http.RoundTripper, log *slog.Logger) *OAuth {
	return &OAuth{r, newKeySet(r.Issuer, r.KeysURL, transport, log), newMeters(endpoint)}
}

// With serves r by the keys that o has fetched. It must have the same Issuer and KeysURL.
func (o *OAuth) With(r Resource) *OAuth { return &OAuth{r, o.keys, o.meters} }

// Credential implements [Authenticator].
func (o *OAuth) Credential(h mcpcore.Headers, _ string) (string, *mcpcore.Error) {
	token, err := BearerKey(h)
	if err != nil {
		err.Challenge = o.Demand().Challenge
	}
	return token, err
}

// Demand implements [Authenticator]. Its challenge starts a client's OAuth flow.
func (o *OAuth) Demand(scopes ...string) *mcpcore.Error {
	return mcpcore.Unauthorized.Errorf("send an access token from %s in the header Authorization: Bearer TOKEN", o.Issuer).
		Challenging(o.challenge("", union(o.Scopes, scopes)))
}

// Identify implements [Authenticator].
func (o *OAuth) Identify(q Question) (*Caller, *mcpcore.Error) {
	began := time.Now()
	caller, err := o.verify(q.Key)
	o.meters.duration.Observe(time.Since(began).Seconds())
	switch {
	case errors.Is(err, errNoKeys):
		o.meters.failed.Inc()
		return nil, mcpcore.UpstreamUnavailable.Errorf("the token could not be checked, because its issuer is not answering; this request was not sent").After(time.Second)
	case err != nil:
		o.meters.refused.Inc()
		return nil, mcpcore.Unauthorized.Errorf("the token was not accepted: %v", err).Challenging(o.challenge("invalid_token", o.Scopes))
	}
	o.meters.accepted.Inc()
	if err := o.Authorize(caller, o.Scopes); err != nil {
		return nil, err
	}
	return caller, nil
}

// Authorize refuses a caller that lacks one of the scopes. The challenge names
// those that it has too, or a client older than 2026-07-28 would lose them.
func (o *OAuth) Authorize(c *Caller, scopes []string) *mcpcore.Error {
	for _, scope := range scopes {
		if !slices.Contains(c.Scopes, scope) {
			held := slices.DeleteFunc(slices.Clone(c.Scopes), func(s string) bool { return s == "offline_access" }) // MCP leaves that to the client
			return mcpcore.InsufficientScope.Errorf("the token lacks the scope %s; authorize again and ask for it", scope).
				Challenging(o.challenge("insufficient_scope", union(held, scopes)))
		}
	}
	return nil
}

// Metadata is the RFC 9728 document of a server whose tools need these scopes.
// Query is that of the document's own URL, which the resource must repeat.
func (o *OAuth) Metadata(name, query string, scopes []string) jsontext.Value {
	resource := *o.URL
	if query == PortableQuery {
		resource.RawQuery = query
	}
	document, _ := json.Marshal(struct {
		Resource string   `json:"resource"`
		Name     string   `json:"resource_name"`
		Servers  []string `json:"authorization_servers"`
		Methods  []string `json:"bearer_methods_supported"`
		Scopes   []string `json:"scopes_supported,omitempty"`
	}{resource.String(), name, []string{o.Issuer}, []string{"header"}, union(o.Scopes, scopes)})
	return document
}

func union(a, b []string) []string {
	return slices.Compact(slices.Sorted(slices.Values(slices.Concat(a, b))))
}

func (o *OAuth) challenge(code string, scopes []string) string {
	challenge := "Bearer "
	if code != "" {
		challenge += fmt.Sprintf("error=%q, ", code)
	}
	if len(scopes) > 0 {
		challenge += fmt.Sprintf("scope=%q, ", strings.Join(scopes, " "))
	}
	return challenge + fmt.Sprintf("resource_metadata=%q", o.URL.Scheme+"://"+o.URL.Host+MetadataPrefix+o.URL.Path)
}

// verify returns errors for the caller to read. None quotes the token.
func (o *OAuth) verify(token string) (*Caller, error) {
	signed, err := jose.ParseSignedCompact(token, algorithms)
	if err != nil {
		return nil, errors.New("it is not a JWT signed with a public-key algorithm")
	}
	// The claims are judged first, so that a stray token never costs a fetch of the keys.
	payload := jsontext.Value(signed.UnsafePayloadWithoutVerification())
	var claims struct {
		jwt.Claims
		Scope   jsontext.Value `json:"scope"`
		Scp     jsontext.Value `json:"scp"`
		Binding jsontext.Value `json:"cnf"`
	}
	switch now := time.Now(); {
	case json.Unmarshal(payload, &claims) != nil:
		return nil, errors.New("its claims are malformed")
	case claims.Issuer != o.Issuer:
		return nil, fmt.Errorf("its issuer is %s, not %q", mcpcore.Quote(claims.Issuer), o.Issuer)
	case !claims.Audience.Contains(o.Audience) && !claims.Audience.Contains(o.Audience+"?"+PortableQuery):
		return nil, fmt.Errorf("its audience does not include %q", o.Audience)
	case claims.Expiry == nil:
		return nil, errors.New("it has no expiry")
	case !now.Before(claims.Expiry.Time()):
		return nil, errors.New("it has expired")
	case claims.NotBefore.Time().After(now.Add(earlyLeeway)):
		return nil, errors.New("it is not valid yet")
	case claims.Binding != nil:
		return nil, errors.New("it is bound to a key (cnf), and only bearer tokens are served")
	}
	if err := o.keys.verify(signed); err != nil {
		return nil, err
	}
	caller, err := o.read(payload, "token "+o.Issuer, token)
	if err == nil {
		caller.Scopes = strings.Fields(strings.Join(slices.Concat(texts(claims.Scope), texts(claims.Scp)), " "))
	}
	return caller, err
}
