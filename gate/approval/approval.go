// Package approval lets a person approve or deny a call before it is sent. It has
// the page and the JSON API at PATH/approvals, and the webhook that announces a
// request. The gate's approve stage asks, and package store keeps the records.
package approval

import (
	"cmp"
	"context"
	"time"

	"mcpgate/gate/identity"
	"mcpgate/gate/store"
	"mcpgate/mcpcore"
)

// PathSuffix follows an endpoint's path. A slash and a request's id may follow it.
const PathSuffix = "/approvals"

// MaxArgumentBytes bounds what a request stores, and what a person is asked to read.
const MaxArgumentBytes = 256 << 10

// Settings are what an operator can choose.
type Settings struct {
	// URL is where people reach the gateway, without the endpoint's path. It may be empty.
	URL string
	// Expires is how long a request waits for a decision, and then how long that holds.
	Expires time.Duration
	// MaxPending caps each caller's undecided requests.
	MaxPending int
	Webhook    Webhook
}

// An Authenticator returns the holder of a key.
type Authenticator interface {
	Authenticate(context.Context, identity.Request) (*identity.Caller, *mcpcore.Error)
}

// A Service handles the approvals of one endpoint.
type Service struct {
	Settings
	// Endpoint is the endpoint's name. It and ConfigVersion are for audit lines.
	Endpoint, Path, ConfigVersion string
	// Approvers sign in with a key from one of KeyFiles, or else one that Identify accepts, if it is set.
	KeyFiles []*identity.Keys
	Identify Authenticator
	Store    *store.Namespace

	reporter *Reporter
}

// A Call is one that needs approval, and has passed every other check.
type Call struct {
	Caller       *identity.Caller
	Source, Tool string
	// By has the conditions that an approver must satisfy.
	By []string
	// Arguments are as they will be sent.
	Arguments []byte
	// Effect, Key and Resending are those of a [store.ApprovalAttempt].
	Effect, Key string
	Resending   bool
	// Headers are those of the caller's request.
	Headers mcpcore.Headers
}

// Ask uses up the call's approval, if it has one. Otherwise the error tells the agent what
// to do next. The approval is nil only if there is no request for one.
func (s *Service) Ask(ctx context.Context, call Call) (*store.Approval, *mcpcore.Error) {
	if len(call.Arguments) > MaxArgumentBytes {
		return nil, mcpcore.ValidationFailed.Errorf("%s needs a person's approval, and its arguments are over the %d KiB that a person can be shown; send less", call.Tool, MaxArgumentBytes>>10)
	}
	secrets := s.secrets()
	if own := call.Caller.SealingSecret; own != "" {
		secrets = append(secrets, own)
	}
	a, err := s.askStore(ctx, store.ApprovalAttempt{
		ApprovalSummary: store.ApprovalSummary{
			Owner: call.Caller.ID, Actor: call.Caller.Actor, CredentialDigest: credentialDigest(call.Caller),
			Source: call.Source, Tool: call.Tool, By: call.By, Asked: time.Now(),
		},
		Arguments: call.Arguments, Secrets: secrets, Lifetime: s.Expires, MaxPending: s.MaxPending,
		// An approval for one delegated key is none for another.
		Effect: call.Effect + call.Caller.DelegatedKey, Key: call.Key, Resending: call.Resending,
	})
	if err != nil {
		return nil, mcpcore.StateUnavailable.Errorf("%s needs a person's approval, which cannot be looked up just now, so the call was not sent", call.Tool).After(time.Second).CausedBy(err)
	}
	switch a.State {
	case store.ApprovalClaimed:
		return a, nil
	case store.ApprovalFull:
		return nil, mcpcore.RateLimited.Errorf("%s needs a person's approval, and %d of your calls are already waiting for one; have those approved or denied first", call.Tool, s.MaxPending).After(time.Until(a.Expires))
	case store.ApprovalDenied:
		return a, mcpcore.ApprovalDenied.Errorf("%s denied this call, so it was not sent; do not send it again, and tell your user the reason: %s", a.Decision.By, a.Decision.Reason)
	case store.ApprovalAsked:
		s.count(eventRequested)
		s.announce(a)
	}
	link := s.link(s.baseURL(call.Headers), a.ID)
	refusal := mcpcore.ApprovalRequired.Errorf("a person must approve this call, so it was not sent. Give your user this link, for an approver to open before %s: %s "+
		"When it is approved, send the same call again, with the same arguments.", formatTime(a.Expires), link)
	refusal.ApprovalURL = link
	return a, refusal
}

// askStore voids each approval that it is given whose approver could no longer give it.
func (s *Service) askStore(ctx context.Context, attempt store.ApprovalAttempt) (*store.Approval, error) {
	for {
		a, err := s.Store.AskApproval(ctx, attempt)
		if err != nil || a.State != store.ApprovalClaimed || s.stillStands(a) {
			return a, err
		}
		if err := s.Store.VoidApproval(ctx, a); err != nil {
			return nil, err
		}
	}
}

// Settle ends the try that got an approval from [Service.Ask]. Unless it is spent, the next try gets it.
func (s *Service) Settle(ctx context.Context, a *store.Approval, spent bool) {
	if spent {
		s.count(eventUsed)
		return
	}
	s.Store.ReturnApproval(ctx, a)
}

// secrets are known to every replica and not to Redis: the hashes of the oldest keys in
// each file. There are several, so that a request is still found after one key is rotated.
func (s *Service) secrets() (secrets []string) {
	const perFile = 3
	for _, file := range s.KeyFiles {
		entries := file.Entries()
		for _, entry := range entries[:min(len(entries), perFile)] {
			secrets = append(secrets, entry.Hash.String())
		}
	}
	return secrets
}

// baseURL falls back on what a request says of itself, which is fit only for the reply to that request.
func (s *Service) baseURL(h mcpcore.Headers) string {
	if s.URL != "" {
		return s.URL
	}
	if h.Single("x-forwarded-proto") == "https" || h.Get(":scheme") == "https" {
		return "https://" + hostOf(h)
	}
	return "http://" + hostOf(h)
}

func hostOf(h mcpcore.Headers) string { return cmp.Or(h.Get(":authority"), h.Get("host")) }

func (s *Service) link(baseURL, id string) string { return baseURL + s.Path + PathSuffix + "/" + id }

func formatTime(t time.Time) string { return t.UTC().Format("2006-01-02 15:04 UTC") }
