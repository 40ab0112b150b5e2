package approval

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"net/http"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/maypok86/otter/v2"

	"mcpgate/catalog"
	"mcpgate/gate/identity"
	"mcpgate/gate/identity/keyfile"
	"mcpgate/gate/store"
	"mcpgate/internal/printable"
	"mcpgate/mcpcore"
)

const maxReasonLength = 500

var (
	badKeyRate   = catalog.Rate{Count: 20, Window: time.Minute}  // for each network
	approverRate = catalog.Rate{Count: 120, Window: time.Minute} // for each person

	notAllowed     = mcpcore.Kind{Name: "not_an_approver", Status: http.StatusForbidden}
	alreadyDecided = mcpcore.Kind{Name: "already_decided", Status: http.StatusConflict}
)

// signIn returns the holder of a key, which no cache vouches for.
func (s *Service) signIn(ctx context.Context, r *Request, key string) (*identity.Caller, *mcpcore.Error) {
	if key == "" || strings.ContainsFunc(key, func(r rune) bool { return r <= ' ' || r > '~' }) {
		return nil, mcpcore.Unauthorized.Errorf("give your key, which is one word in ASCII")
	}
	request := identity.Request{Credential: key, Address: r.Address, Arrived: r.Arrived, TraceHeaders: func() mcpcore.Headers { return nil }}
	person, err := s.authenticate(ctx, request)
	if err.BlamesCredential() {
		if wait := r.Throttle("bad approver keys from "+identity.Network(r.Address), badKeyRate); wait > 0 {
			return nil, mcpcore.RateLimited.Errorf("too many bad keys came from this address; wait a minute").After(wait)
		}
	}
	if err != nil {
		return nil, err
	}
	// The limit comes between the two checks, so that a good key cannot flood identify either.
	if wait := r.Throttle("approver "+person.ID, approverRate); wait > 0 {
		return nil, mcpcore.RateLimited.Errorf("you are over the limit of %s requests; wait a moment", approverRate).After(wait)
	}
	request.Fresh = true
	return s.authenticate(ctx, request)
}

// authenticate tries the files first, so that identify is never shown a key that one of them knows.
func (s *Service) authenticate(ctx context.Context, r identity.Request) (*identity.Caller, *mcpcore.Error) {
	hash := keyfile.HashOf(r.Credential)
	for _, file := range s.KeyFiles {
		if slices.ContainsFunc(file.Entries(), func(e keyfile.Entry) bool { return e.Hash == hash || e.Previous != nil && e.Previous.Hash == hash }) {
			return file.Authenticate(ctx, r)
		}
	}
	if s.Identify != nil {
		return s.Identify.Authenticate(ctx, r)
	}
	return nil, mcpcore.Unauthorized.Errorf("the key was not accepted; check that it is whole and meant for this server")
}

// mayDecide refuses the caller itself, a key that an approver has given away, and a person who does not satisfy every condition.
func mayDecide(person *identity.Caller, a *store.Approval) *mcpcore.Error {
	// Two key files, or a file and an identity provider, share nothing but the name.
	sameName := strings.EqualFold(person.Actor["id"], a.Actor["id"])
	if sameName || person.ID == a.Owner || credentialDigest(person) == a.CredentialDigest {
		return notAllowed.Errorf("this call is your own, so someone else must decide on it")
	}
	if person.DelegatedKey != "" {
		return notAllowed.Errorf("a delegated key cannot decide on calls; sign in with your own")
	}
	if !satisfiesAll(person, a.By) {
		return notAllowed.Errorf("you are signed in as %s, who may not decide on this call", printable.Escape(person.Actor["id"]))
	}
	return nil
}

// stillStands reports whether the approver is still admitted, and satisfies every condition.
// Identify cannot be asked again, since that takes the approver's key, which is not stored.
func (s *Service) stillStands(a *store.Approval) bool {
	return a.Decision.Holder == "" || slices.ContainsFunc(s.KeyFiles, func(file *identity.Keys) bool {
		person := file.Holder(a.Decision.Holder)
		return person != nil && satisfiesAll(person, a.By)
	})
}

func satisfiesAll(person *identity.Caller, by []string) bool {
	return !slices.ContainsFunc(by, func(text string) bool { return !satisfies(person, text) })
}

// conditions spares a list from compiling the same condition for each request.
var conditions = otter.Must(&otter.Options[string, *catalog.Condition]{MaximumSize: 1000})

func satisfies(person *identity.Caller, text string) bool {
	condition, ok := conditions.ComputeIfAbsent(text, func() (_ *catalog.Condition, cancel bool) {
		condition, err := catalog.NewCondition(text)
		return condition, err != nil
	})
	if !ok {
		return false
	}
	holds, err := condition.Holds(person.Caller)
	return err == nil && holds
}

func credentialDigest(c *identity.Caller) string {
	sum := sha256.Sum256([]byte("approval\x00" + c.Credential))
	return hex.EncodeToString(sum[:])
}

// open returns the request in r's path, if the person may decide on it.
func (s *Service) open(ctx context.Context, r *Request, person *identity.Caller) (*store.Approval, *mcpcore.Error) {
	a, err := s.Store.Approval(ctx, r.ID)
	if err != nil {
		return nil, errFromStore(err)
	}
	if refusal := mayDecide(person, a); refusal != nil {
		s.audit(ctx, r, person, a, eventRefused)
		return nil, refusal
	}
	return a, nil
}

// decide records the person's answer to a request from [Service.open], and updates that.
func (s *Service) decide(ctx context.Context, r *Request, person *identity.Caller, a *store.Approval, answer Answer) *mcpcore.Error {
	decision := store.Decision{Approved: answer.Decision == Approve, By: printable.Line(person.Actor["id"]), Reason: printable.Line(answer.Reason), Time: time.Now()}
	if person.FromKeyFile {
		decision.Holder = person.ID
	}
	switch {
	case answer.Decision != Approve && answer.Decision != Deny:
		return mcpcore.ValidationFailed.Errorf("the decision must be %s or %s", Approve, Deny)
	case answer.Decision == Deny && decision.Reason == "":
		return mcpcore.ValidationFailed.Errorf("give a reason to deny the call; the agent is told it")
	case utf8.RuneCountInString(decision.Reason) > maxReasonLength:
		return mcpcore.ValidationFailed.Errorf("the reason is over %d characters; shorten it", maxReasonLength)
	}
	counts, err := s.Store.Decide(ctx, a, decision, s.Expires)
	switch {
	case errors.Is(err, store.ErrNoApproval):
		return errFromStore(err)
	case err != nil:
		s.audit(ctx, r, person, a, eventUnconfirmed)
		return mcpcore.StateUnavailable.Errorf("the store did not confirm your decision; open the request again to see whether it counts").After(time.Second)
	case !counts:
		return alreadyDecided.Errorf("%s has already %s this call, and a decision is final", a.Decision.By, eventOf(a.Decision))
	}
	s.audit(ctx, r, person, a, eventOf(a.Decision))
	return nil
}

// pending returns the undecided requests that the person may decide on, and how many this replica cannot read.
func (s *Service) pending(ctx context.Context, person *identity.Caller) (_ []*store.Approval, unreadable int, _ *mcpcore.Error) {
	all, unreadable, err := s.Store.PendingApprovals(ctx, s.secrets())
	if err != nil {
		return nil, 0, errFromStore(err)
	}
	return slices.DeleteFunc(all, func(a *store.Approval) bool { return mayDecide(person, a) != nil }), unreadable, nil
}

func errFromStore(err error) *mcpcore.Error {
	if errors.Is(err, store.ErrNoApproval) {
		return mcpcore.NotFound.Errorf("this request has expired, or its link is incomplete; the agent can ask again")
	}
	return mcpcore.StateUnavailable.Errorf("approvals cannot be reached just now; try again").After(time.Second)
}
