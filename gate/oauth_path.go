package gate

import (
	"context"

	"mcpgate/gate/identity"
	"mcpgate/mcpcore"
)

// An OAuthPath is a further path of an endpoint, for clients that can get a key only by OAuth. The
// endpoint's authenticator checks their access tokens as it does any key, and is told where they came.
type OAuthPath struct {
	Path string
	// Resource says where tokens come from. It returns nil if the gateway does not know its own URL.
	Resource func() *identity.Resource
}

// findOAuthPath returns the endpoint that has one at a path, or nil.
func findOAuthPath(endpoints map[string]*Endpoint, path string) *Endpoint {
	for _, e := range endpoints {
		if e.OAuthPath != nil && e.OAuthPath.Path == path {
			return e
		}
	}
	return nil
}

func errNoOwnURL() *mcpcore.Error {
	return mcpcore.NotFound.Errorf("nobody can sign in here until the operator has given the gateway its public URL")
}

// authenticateByOAuth refuses any message without a good token, because most clients start to authorize only when their first is refused.
func authenticateByOAuth(ctx context.Context, c *call) *mcpcore.Error {
	resource := c.endpoint.OAuthPath.Resource()
	if resource == nil {
		return errNoOwnURL()
	}
	if token, _ := c.endpoint.Auth.Credential(c.request.Headers, c.request.Peer); token != "" {
		return c.identify(ctx, identity.Request{Credential: token, From: identity.ByOAuth})
	}
	return resource.Challenge()
}
