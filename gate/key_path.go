package gate

import (
	"context"
	"net/url"
	"strings"

	"mcpgate/gate/identity"
	"mcpgate/mcpcore"
)

// KeySegment stands for the key in [Endpoint.KeyPath], and the token in [Endpoint.TokenPath].
const KeySegment = "{key}"

// findKeyPath returns the endpoint whose key path or token path this is, or nil. If there are several, the latest segment wins.
func findKeyPath(endpoints map[string]*Endpoint, path string) (found *Endpoint, kind pathKind, key string) {
	longest := 0
	for _, e := range endpoints {
		for patternKind, pattern := range map[pathKind]string{keyPath: e.KeyPath, tokenPath: e.TokenPath} {
			before, after, _ := strings.Cut(pattern, KeySegment)
			rest, starts := strings.CutPrefix(path, before)
			segment, ends := strings.CutSuffix(rest, after)
			if starts && ends && len(before) > longest && segment != "" && !strings.Contains(segment, "/") {
				found, kind, key, longest = e, patternKind, segment, len(before)
			}
		}
	}
	return found, kind, key
}

// authenticateByPath refuses any message whose path has a bad key. A key in a header
// must be the same actor's, and then takes its place, since it may be good for more.
func authenticateByPath(ctx context.Context, c *call) *mcpcore.Error {
	key, err := url.PathUnescape(c.pathSecret)
	if err != nil || !identity.FitsHeader(key) {
		return mcpcore.UnknownURL.Errorf("the key in this URL is malformed; copy the whole URL again")
	}
	if err := c.identify(ctx, identity.Request{Credential: key, From: identity.InPath}); err != nil {
		return err
	}
	inHeader, refusal := c.endpoint.Auth.Credential(c.request.Headers, c.request.Peer)
	if refusal == nil && inHeader == "" {
		return nil
	}
	owner := c.caller.ID
	if c.keyFrom = identity.InHeader; refusal == nil {
		refusal = c.identify(ctx, identity.Request{Credential: inHeader})
	}
	if refusal == nil && c.caller.ID != owner {
		return mcpcore.AuthConflict.Errorf("the key in this URL and the one in the header belong to different callers; send only one")
	}
	return refusal
}
