package gate

import (
	"cmp"
	"context"
	"net/http"
	"strings"

	"mcpgate/gate/identity"
	"mcpgate/mcpcore"
)

const healthSuffix = "/health"

// route finds the endpoint that a path belongs to, and guesses from the headers
// which form of reply the client expects. It serves OAuth metadata itself.
func route(_ context.Context, c *call) *mcpcore.Reply {
	path, query, _ := strings.Cut(c.request.Target, "?")
	endpoint, kind, key := c.gate.findEndpoint(path)
	if endpoint == nil && path == registrationPath {
		return refuseRegistration()
	}
	if endpoint == nil {
		return c.refuse(mcpcore.NotFound.Errorf("there is no endpoint at %s", mcpcore.Quote(path)))
	}
	c.endpoint, c.pathKind, c.query, c.pathSecret = endpoint, kind, query, key
	c.caller = identity.Anonymous(c.request.Address)
	c.replier.Server = mcpcore.Server{Name: endpoint.ServerName, Version: c.gate.options.Version}
	c.replier.BeyondTools = len(endpoint.servers) > 0
	if endpoint.Kenwea && !c.request.declaresModern() && !c.request.Headers.AcceptsEventStream() {
		c.replier.Form = mcpcore.KenweaClient
	}
	if kind == tokenPath && (len(key) > maxPassedBytes || !identity.FitsHeader(key)) {
		return c.refuse(mcpcore.UnknownURL.Errorf("this URL is malformed; copy the whole URL again"))
	}
	if kind == metadataPath || kind == oauthMetadataPath {
		return serveMetadata(c)
	}
	return nil
}

// A pathKind is one of the paths that an endpoint has.
type pathKind int

const (
	mcpPath           pathKind = iota // PATH
	keyPath                           // Endpoint.KeyPath
	tokenPath                         // Endpoint.TokenPath
	oauthPath                         // Endpoint.OAuthPath
	oauthMetadataPath                 // its metadataPath
	healthPath                        // PATH/health
	metadataPath                      // /.well-known/oauth-protected-resource/PATH
	approvalsPath                     // PATH/approvals and PATH/approvals/ID
)

// findEndpoint also returns the key, if the path is a key path or a token path.
func (g *Gate) findEndpoint(path string) (_ *Endpoint, _ pathKind, key string) {
	endpoints := *g.endpoints.Load()
	path = strings.TrimSuffix(path, "/")
	if e := endpoints[path]; e != nil {
		return e, mcpPath, ""
	}
	if e := findOAuthPath(endpoints, path); e != nil {
		return e, oauthPath, ""
	}
	if rest, ok := strings.CutPrefix(path, identity.MetadataPrefix); ok {
		if e := findOAuthPath(endpoints, rest); e != nil {
			return e, oauthMetadataPath, ""
		}
		return endpoints[rest], metadataPath, ""
	}
	if e := findApprovals(endpoints, path); e != nil {
		return e, approvalsPath, ""
	}
	base := strings.TrimSuffix(path, healthSuffix)
	if e := cmp.Or(endpoints[base], findOAuthPath(endpoints, base)); e != nil {
		return e, healthPath, ""
	}
	if e, kind, key := findKeyPath(endpoints, path); e != nil {
		return e, kind, key
	}
	e, _, _ := findKeyPath(endpoints, base)
	return e, healthPath, ""
}

func (r Request) declaresModern() bool {
	return mcpcore.Version(r.Headers.Single(mcpcore.HeaderVersion)).Modern()
}

// serveMetadata tells a client where to get a token. A page of any origin may read it.
func serveMetadata(c *call) *mcpcore.Reply {
	c.replyHeaders.Add("access-control-allow-origin", "*")
	var scopes []string
	for _, tool := range c.endpoint.catalogTools() {
		scopes = append(scopes, tool.Scopes...)
	}
	document := c.endpoint.Auth.Metadata(c.endpoint.ServerName, c.query, scopes)
	if c.pathKind == oauthMetadataPath {
		resource := c.endpoint.OAuthPath.Resource()
		if resource == nil {
			return c.refuse(errNoOwnURL())
		}
		document = resource.Metadata(c.endpoint.ServerName, c.query, nil)
	}
	if document == nil {
		return c.refuse(mcpcore.NotFound.Errorf("the endpoint at %s does not use OAuth", c.endpoint.Path))
	}
	switch c.request.Method {
	case http.MethodOptions:
		return preflight(c.request.Headers)
	case http.MethodGet, http.MethodHead:
		return replyOK(string(document))
	}
	return c.refuseMethod(http.MethodGet)
}
