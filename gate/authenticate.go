package gate

import (
	"errors"
	"slices"
	"time"

	"mcpgate/catalog"
	"mcpgate/gate/identity"
	"mcpgate/gate/store"
	"mcpgate/mcpcore"
)

// authenticate returns the caller that the request's key stands for or, if it
// has no key, its session. With neither, the caller is nil.
func (x *Exchange) authenticate() (*identity.Caller, *mcpcore.Error) {
	if caller, err := x.keyHolder(); caller != nil || err != nil {
		return caller, err
	}
	id := x.sessionID()
	if id == "" {
		return nil, nil
	}
	switch key, err := x.endpoint.Store.Session(id); {
	case errors.Is(err, store.ErrNoSession):
		return nil, mcpcore.InvalidSession.Errorf("this session has ended; send your key, or initialize again")
	case err != nil:
		return nil, errSessionsUnavailable()
	default:
		x.bySession = true
		return x.endpoint.Auth.Identify(x.question(key))
	}
}

// keyHolder is authenticate without sessions.
func (x *Exchange) keyHolder() (*identity.Caller, *mcpcore.Error) {
	auth := x.endpoint.Auth
	if auth == nil || x.caller != nil {
		return x.caller, nil
	}
	key, err := auth.Credential(x.request.Headers, x.request.Peer)
	if key == "" {
		return nil, err
	}
	return auth.Identify(x.question(key))
}

// demandCredential lets a message through without one only if some tool is
// public, and never with a bad one: a caller whose token has just expired would
// retry as a stranger, and miss its idempotency record.
func (x *Exchange) demandCredential() (err *mcpcore.Error) {
	public := func(t *catalog.Tool) bool { return t.Public }
	if x.caller, err = x.keyHolder(); x.caller == nil && err == nil && !slices.ContainsFunc(x.endpoint.Catalog.Tools, public) {
		return x.endpoint.Auth.Demand()
	}
	return err
}

func (x *Exchange) question(key string) identity.Question {
	return identity.Question{Key: key, Address: x.request.Address, Arrived: x.arrived, Headers: func() mcpcore.Headers {
		return x.headersFor(x.endpoint.Asked)
	}}
}

func (x *Exchange) hasSessions() bool { return x.endpoint.Sessions && !x.replier.Version.Modern() }

func (x *Exchange) sessionID() string {
	if !x.hasSessions() {
		return ""
	}
	return x.request.Headers.Single(mcpcore.HeaderSession)
}

// wantsSession is false for a request that names a session, alive or not: some
// clients die when they are answered with a different id.
func (x *Exchange) wantsSession() bool { return x.hasSessions() && x.sessionID() == "" }

func (x *Exchange) offerSession(id string, err error) {
	if err == nil {
		x.extra.Add(mcpcore.HeaderSession, id)
	}
}

func (x *Exchange) endSession() *mcpcore.Reply {
	id := x.sessionID()
	if id == "" {
		return x.Fail(mcpcore.InvalidRequest.Errorf("DELETE ends a session, and needs the Mcp-Session-Id header"))
	}
	if x.endpoint.Store.EndSession(id) != nil {
		return x.Fail(errSessionsUnavailable())
	}
	return x.status(`{"status":"session_terminated"}`)
}

func errSessionsUnavailable() *mcpcore.Error {
	return mcpcore.StateUnavailable.Errorf("sessions cannot be reached just now; requests that carry a key can still read").After(time.Second)
}
