package config

import (
	"slices"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"mcpgate/gate/identity"
)

// An endpointIdentity is an endpoint's path, upstream and auth. It has no name,
// and no certificate authority, which only verifies a server and does not choose it.
//
// Redis holds a digest of its JSON, so a field that is added must be omitted when empty.
type endpointIdentity struct {
	Path     string
	Upstream service
	Identify *identifyIdentity `json:",omitzero"`
	OAuth    *oauthIdentity    `json:",omitzero"`
	SPIFFE   []string          `json:",omitempty"`
}

// A service includes its headers, since one may choose the account or tenant.
type service struct {
	URL     string
	Headers map[string]string
}

type identifyIdentity struct {
	Route              service
	ForwardKey, SameAs bool
	Mapping            identity.Mapping
}

type oauthIdentity struct {
	Issuer, Audience, KeysURL string
	Scopes                    []string
	Mapping                   identity.Mapping
}

// Identity is equal for two endpoints, of any configs, if their path, upstream and
// auth are the same. By it a renamed endpoint finds its idempotency records. It holds secrets.
func (c *Config) Identity(e Endpoint) string {
	id := endpointIdentity{Path: e.Path}
	if u := e.Sources[0].Upstream; u.URL != nil {
		id.Upstream = service{u.URL.String(), u.Headers}
	}
	source := e
	if i := slices.IndexFunc(c.Endpoints, func(other Endpoint) bool { return other.Name == e.Auth.SameAs }); i >= 0 {
		source = c.Endpoints[i]
	}
	switch auth := source.Auth; {
	case auth.Identify != nil:
		route := service{auth.Identify.URL, auth.Identify.Headers}
		if auth.Identify.Path != "" {
			route.URL = source.Source(auth.Identify.Source).Upstream.URL.String() + auth.Identify.Path
		}
		id.Identify = &identifyIdentity{route, auth.Identify.ForwardKey, e.Auth.SameAs != "", auth.Identify.Mapping}
	case auth.OAuth != nil:
		o := auth.OAuth
		id.OAuth = &oauthIdentity{o.Issuer, o.Audience, o.KeysURL, slices.Sorted(slices.Values(o.Scopes)), o.Mapping}
	case auth.SPIFFE != nil:
		id.SPIFFE = slices.Sorted(slices.Values(auth.SPIFFE.Allow))
	}
	text, _ := json.Marshal(id, json.Deterministic(true), jsontext.AllowInvalidUTF8(true)) // Nothing else in these types can fail.
	return string(text)
}
