package gate

import (
	"context"
	"errors"
	"net/http"
	"slices"
	"time"

	"github.com/maypok86/otter/v2"

	"mcpgate/catalog"
	"mcpgate/gate/identity"
	"mcpgate/gate/store"
	"mcpgate/mcpcore"
)

// authenticate finds out who is calling, from a credential or else from a session.
//
// Usually it only records a failure, in authErr. Whether that refuses the request
// depends on the method and the tool, so [dispatch] and [requireCaller] decide.
func authenticate(ctx context.Context, c *call) *mcpcore.Reply {
	if c.noWait {
		return authenticateKnown(c)
	}
	if c.pathKind == keyPath || c.pathKind == oauthPath {
		require := authenticateByPath
		if c.pathKind == oauthPath {
			require = authenticateByOAuth
		}
		if err := require(ctx, c); err != nil {
			return c.refuse(err)
		}
		return nil
	}
	protected := c.endpoint.Auth.ProtectsEveryMessage()
	if !protected && !dependsOnCaller(c) {
		return nil
	}
	credential, err := findCredential(ctx, c)
	if credential != "" {
		err = c.identify(ctx, identity.Request{Credential: credential})
	}
	c.authErr = err
	if protected {
		return requireCredential(c)
	}
	return nil
}

// authenticateKnown is [authenticate] for the two plain cases of a tool call: a
// credential that was accepted lately, and none on an endpoint that takes none.
func authenticateKnown(c *call) *mcpcore.Reply {
	auth := c.endpoint.Auth
	if c.pathKind != mcpPath || !c.callsTool() {
		return wouldWait
	}
	credential, err := auth.Credential(c.request.Headers, c.request.Peer)
	if err != nil {
		return wouldWait
	}
	if credential == "" {
		if auth.Challenge() == nil && c.sessionID() == "" {
			return nil
		}
		return wouldWait
	}
	caller := auth.Known(identity.Request{Credential: credential, Address: c.request.Address, Arrived: c.arrived})
	if caller == nil {
		return wouldWait
	}
	c.caller = caller
	return nil
}

// dependsOnCaller is false for a message that gets the same reply whoever sent it.
func dependsOnCaller(c *call) bool {
	switch c.message.Method {
	case mcpcore.MethodCallTool, mcpcore.MethodListTools, mcpcore.MethodInitialize, mcpcore.MethodPing, mcpcore.MethodCancelled:
		return true
	case mcpcore.MethodDiscover: // for its instructions
		return c.endpoint.Overrides.LimitCallers()
	}
	_, isList := mcpcore.ListKindOf(c.message.Method)
	return c.direct || c.replier.BeyondTools && (isList || readsItem(c.message.Method))
}

// findCredential returns the request's own credential or, if it has none, the
// one that its session stands for. With neither, it returns "".
func findCredential(ctx context.Context, c *call) (string, *mcpcore.Error) {
	credential, err := c.endpoint.Auth.Credential(c.request.Headers, c.request.Peer)
	if credential != "" || err != nil {
		return credential, err
	}
	id := c.sessionID()
	if id == "" || c.message.Method == mcpcore.MethodInitialize { // which must work after a session has ended
		return "", nil
	}
	c.bySession = true
	if err := limitSessionLookups(c, id); err != nil {
		return "", err
	}
	switch credential, err := c.endpoint.Store.Session(ctx, id); {
	case errors.Is(err, store.ErrNoSession):
		c.gate.liveSessions.Invalidate(id)
		return "", mcpcore.InvalidSession.Errorf("this session has ended; send your key, or initialize again")
	case err != nil:
		return "", errSessionsUnavailable()
	default:
		c.gate.liveSessions.Set(id, struct{}{})
		return credential, nil
	}
}

// limitSessionLookups keeps requests that no rate limit has counted from flooding
// the store. Made-up ids count against their address, and never delay a live session.
func limitSessionLookups(c *call, id string) *mcpcore.Error {
	subject := "sessions from " + identity.Network(c.request.Address)
	if _, live := c.gate.liveSessions.GetIfPresent(id); live {
		if c.record.method == mcpcore.MethodCallTool {
			return nil // limitRate counts it
		}
		subject = "session " + id
	}
	if wait := c.takeLocalRate(subject); wait > 0 {
		return mcpcore.RateLimited.Errorf("you are over the limit of %s requests that name a session; send your key instead", c.endpoint.Limits.Rate).After(wait)
	}
	return nil
}

func newSessionCache() *otter.Cache[string, struct{}] {
	return otter.Must(&otter.Options[string, struct{}]{
		MaximumSize:      100_000,
		ExpiryCalculator: otter.ExpiryWriting[string, struct{}](30 * time.Minute),
	})
}

// identify sets the caller, if the authenticator accepts the credential.
func (c *call) identify(ctx context.Context, r identity.Request) *mcpcore.Error {
	c.keyFrom = r.From
	r.Address, r.Arrived, r.TraceHeaders = c.request.Address, c.arrived, c.traceHeaders
	caller, err := c.endpoint.Auth.Authenticate(ctx, r)
	if err == nil {
		c.caller = caller
	}
	return err
}

// forKeyPlace keeps a 401 for a key in a header. It sends a client off to sign in, which
// cannot mend a URL, and it would hide a bad argument from the model that wrote it.
func (c *call) forKeyPlace(err *mcpcore.Error) *mcpcore.Error {
	switch {
	case !err.BlamesCredential() || c.keyFrom == identity.InHeader:
		return err
	case c.keyFrom == identity.ByOAuth:
		return c.endpoint.OAuthPath.Resource().Reject(err)
	case c.keyFrom == identity.InPath:
		return mcpcore.UnknownURL.Errorf("%s", err.Detail)
	}
	return &mcpcore.Error{Kind: mcpcore.Kind{Name: err.Name, Status: http.StatusForbidden}, Detail: err.Detail, Fields: err.Fields}
}

// requireCredential lets a message through without a credential only if some tool
// is public. It never lets one through with a bad credential: a caller whose token
// has just expired would retry anonymously, and miss its idempotency record.
func requireCredential(c *call) *mcpcore.Reply {
	if c.authErr != nil {
		return c.refuse(c.authErr)
	}
	if !c.caller.IsAnonymous() || c.endpoint.hasPublicServer() {
		return nil
	}
	if !slices.ContainsFunc(c.endpoint.catalogTools(), func(t *catalog.Tool) bool { return t.Public }) {
		return c.refuse(c.endpoint.Auth.Challenge())
	}
	return nil
}

func errSessionsUnavailable() *mcpcore.Error {
	return mcpcore.StateUnavailable.Errorf("sessions cannot be reached just now; requests that carry a key can still read").After(time.Second)
}
