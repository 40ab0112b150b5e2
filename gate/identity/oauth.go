package identity

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/go-jose/go-jose/v4"
	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/maypok86/otter/v2"

	"mcpgate/mcpcore"
)

// MetadataPrefix goes before an endpoint's path to make that of its RFC 9728 metadata.
const MetadataPrefix = "/.well-known/oauth-protected-resource"

// PortableQuery is the one query that an endpoint's URL is given with. It does
// not make another resource, but a strict client names the resource with it.
const PortableQuery = "names=portable"

// Only public-key algorithms: with HMAC, a published key could sign.
var algorithms = []jose.SignatureAlgorithm{
	jose.RS256, jose.RS384, jose.RS512, jose.PS256, jose.PS384, jose.PS512, jose.ES256, jose.ES384, jose.ES512, jose.EdDSA,
}

// A Resource is an endpoint as OAuth sees it.
type Resource struct {
	// URL is where clients reach the endpoint.
	URL    *url.URL
	Issuer string
	// IssuerAliases are other names that the same issuer has in its tokens.
	IssuerAliases []string
	// KeysURL is empty if the issuer's metadata gives it.
	KeysURL string

	// A token must be for one of Audiences, of which there is at least one. With AudienceOptional, it may also name none.
	Audiences        []string
	AudienceOptional bool
	// Clients, unless empty, are the only ones whose tokens are accepted.
	Clients []string

	// Scopes are needed for every request.
	Scopes []string
	// ScopePrefix goes before a scope when a client asks for it. A token may have it or not.
	ScopePrefix string
	// RolesAsScopes takes the roles in an application's own token as its scopes.
	RolesAsScopes bool
	// Implies has the scopes that each scope includes.
	Implies map[string][]string
	Mapping
}

// OAuth authenticates a caller by an access token.
type OAuth struct {
	bearer
	Resource
	// Either keys verify a token, or introspected asks the issuer about it.
	keys         *KeySet
	verified     *otter.Cache[string, verifiedToken]
	metrics      EndpointMetrics
	introspected *Identifier
}

// NewOAuth verifies tokens with keys, which must be those of the resource's issuer.
func NewOAuth(r Resource, keys *KeySet, metrics EndpointMetrics) *OAuth {
	return &OAuth{Resource: r, keys: keys, verified: newVerifiedTokens(), metrics: metrics}
}

// ProtectsEveryMessage is true, because most clients start to authorize only
// when their first message is refused.
func (*OAuth) ProtectsEveryMessage() bool { return true }

// Credential returns the bearer token.
func (o *OAuth) Credential(h mcpcore.Headers, peer string) (string, *mcpcore.Error) {
	token, err := o.bearer.Credential(h, peer)
	if err != nil {
		err.Challenge = o.Challenge().Challenge
	}
	return token, err
}

// Challenge is the resource's.
func (o *OAuth) Challenge(scopes ...string) *mcpcore.Error { return o.Resource.Challenge(scopes...) }

// Metadata is the resource's.
func (o *OAuth) Metadata(name, query string, scopes []string) jsontext.Value {
	return o.Resource.Metadata(name, query, scopes)
}

// Challenge starts a client's OAuth flow.
func (r *Resource) Challenge(scopes ...string) *mcpcore.Error {
	return mcpcore.Unauthorized.Errorf("send an access token from %s in the header Authorization: Bearer TOKEN", r.Issuer).
		Challenging(r.wwwAuthenticate("", r.Scopes, scopes))
}

// Reject returns a copy of a token's refusal, which may be cached, that tells the client to get another.
func (r *Resource) Reject(refusal *mcpcore.Error) *mcpcore.Error {
	return new(*refusal).Challenging(r.wwwAuthenticate("invalid_token", r.Scopes))
}

// Authenticate checks a token, and that it has the scopes that every request needs.
func (o *OAuth) Authenticate(ctx context.Context, r Request) (*Caller, *mcpcore.Error) {
	authenticate := o.bySignature
	if o.introspected != nil {
		authenticate = o.byIntrospection
	}
	switch caller, err := authenticate(ctx, r); {
	case err == nil:
		if err := o.CheckScopes(caller, o.Scopes); err != nil {
			return nil, err
		}
		return caller, nil
	case err.Kind == mcpcore.Unauthorized:
		return nil, o.Reject(err)
	case err.Kind == mcpcore.UpstreamUnavailable:
		return nil, err.Errorf("the token could not be checked, because its issuer is not answering; this request was not sent").After(time.Second).CausedBy(err.Cause)
	default:
		return nil, err
	}
}

// Known returns the holder of a token that was checked lately.
func (o *OAuth) Known(r Request) (caller *Caller) {
	if o.introspected == nil {
		caller = o.alreadyVerified(r.Credential)
	} else if caller = o.introspected.Known(r); caller != nil && hasExpired(caller) {
		return nil
	}
	if caller == nil || o.CheckScopes(caller, o.Scopes) != nil {
		return nil
	}
	return caller
}

// hasExpired is for an introspected token, which may have no expiry, or pass it while it is cached.
func hasExpired(c *Caller) bool {
	return !c.AccessToken.Expires.IsZero() && !time.Now().Before(c.AccessToken.Expires)
}

func errBadToken(why error) *mcpcore.Error {
	return mcpcore.Unauthorized.Errorf("the token was not accepted: %v", why)
}

func (o *OAuth) bySignature(ctx context.Context, r Request) (*Caller, *mcpcore.Error) {
	if caller := o.alreadyVerified(r.Credential); caller != nil {
		return caller, nil
	}
	o.metrics.misses.Inc()
	began := time.Now()
	caller, err := o.verify(ctx, r.Credential)
	o.metrics.duration.Observe(time.Since(began).Seconds())
	switch {
	case errors.Is(err, errNoKeys):
		o.metrics.failed.Inc()
		return nil, mcpcore.UpstreamUnavailable.Errorf("%v", err)
	case err != nil:
		o.metrics.refused.Inc()
		return nil, errBadToken(err)
	}
	o.metrics.accepted.Inc()
	return caller, nil
}

func (o *OAuth) byIntrospection(ctx context.Context, r Request) (*Caller, *mcpcore.Error) {
	caller, err := o.introspected.Authenticate(ctx, r)
	if err != nil {
		return nil, err
	}
	if hasExpired(caller) {
		return nil, errBadToken(errExpired)
	}
	return caller, nil
}

// CheckScopes refuses a caller that lacks one of the scopes. The challenge names
// those that it has too, or a client older than 2026-07-28 would lose them.
func (o *OAuth) CheckScopes(c *Caller, scopes []string) *mcpcore.Error {
	for _, scope := range scopes {
		if !o.grants(c.Scopes, strings.TrimPrefix(scope, o.ScopePrefix)) {
			held := slices.DeleteFunc(slices.Clone(c.Scopes), func(s string) bool { return s == "offline_access" }) // MCP leaves that to the client
			return mcpcore.InsufficientScope.Errorf("the token lacks the scope %s; authorize again and ask for it", scope).
				Challenging(o.wwwAuthenticate("insufficient_scope", held, scopes))
		}
	}
	return nil
}

// Metadata is the RFC 9728 document of a server whose tools need these scopes.
// Query is that of the document's own URL, which the resource must repeat.
func (r *Resource) Metadata(name, query string, scopes []string) jsontext.Value {
	resource := *r.URL
	if query == PortableQuery {
		resource.RawQuery = query
	}
	document, _ := json.Marshal(struct {
		Resource string   `json:"resource"`
		Name     string   `json:"resource_name"`
		Servers  []string `json:"authorization_servers"`
		Methods  []string `json:"bearer_methods_supported"`
		Scopes   []string `json:"scopes_supported,omitempty"`
	}{resource.String(), name, []string{r.Issuer}, []string{"header"}, r.requested(r.Scopes, scopes)})
	return document
}

func (r *Resource) wwwAuthenticate(code string, scopes ...[]string) string {
	challenge := "Bearer "
	if code != "" {
		challenge += fmt.Sprintf("error=%q, ", code)
	}
	if scopes := r.requested(scopes...); len(scopes) > 0 {
		challenge += fmt.Sprintf("scope=%q, ", strings.Join(scopes, " "))
	}
	return challenge + fmt.Sprintf("resource_metadata=%q", r.URL.Scheme+"://"+r.URL.Host+MetadataPrefix+r.URL.Path)
}

// verify returns errors that the client will see, so none quotes the token.
func (o *OAuth) verify(ctx context.Context, token string) (*Caller, error) {
	signed, err := jose.ParseSignedCompact(token, algorithms)
	if err != nil {
		return nil, errors.New("it is not a JWT signed with a public-key algorithm")
	}
	// The claims are checked first, so that a stray token never costs a fetch of the keys.
	claims, err := parseClaims(signed.UnsafePayloadWithoutVerification())
	if err != nil {
		return nil, err
	}
	if err := o.check(claims); err != nil {
		return nil, err
	}
	if claims.Expiry == nil {
		return nil, errors.New("it has no expiry")
	}
	keys, err := o.keys.verify(ctx, signed)
	if err != nil {
		return nil, err
	}
	caller, err := o.holder(token, claims)
	if err == nil {
		o.verified.Set(token, verifiedToken{caller, keys})
	}
	return caller, err
}
