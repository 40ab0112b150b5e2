package gate

import (
	"net/http"

	"mcpgate/gate/identity"
	"mcpgate/mcpcore"
)

// resourceMetadata tells a client where to get a token. Any page may read it.
func (x *Exchange) resourceMetadata() *mcpcore.Reply {
	e := x.endpoint
	x.extra.Add("access-control-allow-origin", "*")
	oauth, ok := e.Auth.(*identity.OAuth)
	switch method := x.request.Method; {
	case !ok:
		return x.Fail(mcpcore.NotFound.Errorf("the endpoint at %s does not use OAuth", e.Path))
	case method == http.MethodOptions:
		return x.preflight()
	case method != http.MethodGet && method != http.MethodHead:
		return x.refuseMethod("GET")
	}
	var scopes []string
	for _, tool := range e.Catalog.Tools {
		scopes = append(scopes, tool.Scopes...)
	}
	return x.status(string(oauth.Metadata(e.Catalog.Name, x.query, scopes)))
}

// checkScopes is apart from the access rules, which hide a tool. One that only
// lacks a scope is listed, since calling it is how a client comes to ask for more.
func (c *call) checkScopes() *mcpcore.Error {
	if oauth, ok := c.endpoint.Auth.(*identity.OAuth); ok {
		return oauth.Authorize(c.caller, c.tool.Scopes)
	}
	return nil
}
