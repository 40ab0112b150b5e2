package approval

import (
	"context"
	"net/http"
	"strings"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"mcpgate/gate/store"
	"mcpgate/mcpcore"
)

// An Item is a request for approval, as the API shows it.
type Item struct {
	ID    string              `json:"id"`
	State store.ApprovalState `json:"state"`
	// Caller is the actor's id, or an anonymous caller's address. Actor has its attributes.
	Caller string            `json:"caller"`
	Actor  map[string]string `json:"actor"`
	Source string            `json:"source"`
	Tool   string            `json:"tool"`
	// Arguments are left out of a list.
	Arguments jsontext.Value  `json:"arguments,omitzero"`
	Asked     time.Time       `json:"asked"`
	Expires   time.Time       `json:"expires"`
	Decision  *store.Decision `json:"decision,omitzero"`
	// Reference names the request in the audit log.
	Reference string `json:"reference"`
}

// A List has the undecided requests that an approver may decide on.
type List struct {
	Approvals []Item `json:"approvals"`
	// Unreadable counts the requests that this replica can open only by their links.
	Unreadable int `json:"unreadable,omitzero"`
}

// An Answer is what an approver posts.
type Answer struct {
	Decision string `json:"decision"`
	// Reason is needed for a denial.
	Reason string `json:"reason,omitzero"`
}

// The decisions of an [Answer].
const (
	Approve = "approve"
	Deny    = "deny"
)

// A Failure is the body of any reply but a 200.
type Failure struct {
	Error  string `json:"error"`
	Detail string `json:"detail"`
}

// CallerName is the caller's id, or an anonymous caller's address.
func CallerName(a store.ApprovalSummary) string {
	if id := a.Actor["id"]; id != "" {
		return id
	}
	return "anonymous, at " + a.Owner
}

func itemOf(a *store.Approval) Item {
	decision := a.Decision
	if decision != nil {
		decision = new(*decision)
		decision.Holder = "" // which means nothing outside the gateway
	}
	return Item{
		ID: a.ID, State: a.State, Caller: CallerName(a.ApprovalSummary), Actor: a.Actor, Source: a.Source, Tool: a.Tool,
		Arguments: a.Arguments, Asked: a.Asked.UTC(), Expires: a.Expires.UTC(), Decision: decision, Reference: a.Reference(),
	}
}

// serveAPI needs the key in a header, which no page of another site can make a browser send.
func (s *Service) serveAPI(ctx context.Context, r *Request) *mcpcore.Reply {
	value, err := s.handleAPI(ctx, r)
	if err != nil {
		value = Failure{err.Name, err.Detail}
	}
	body, _ := json.Marshal(value, mcpcore.Lenient...) // Only arguments could fail, and they were parsed before they were stored.
	return newReply("application/json", body, err)
}

func (s *Service) handleAPI(ctx context.Context, r *Request) (any, *mcpcore.Error) {
	scheme, key, _ := strings.Cut(r.Headers.Single("authorization"), " ")
	if !strings.EqualFold(scheme, "Bearer") {
		return nil, mcpcore.Unauthorized.Errorf("send the header Authorization: Bearer KEY, with an approver's key")
	}
	person, err := s.signIn(ctx, r, strings.TrimSpace(key))
	if err != nil {
		return nil, err
	}
	if r.ID == "" && r.Method != http.MethodPost {
		pending, unreadable, err := s.pending(ctx, person)
		list := List{Unreadable: unreadable}
		for _, a := range pending {
			list.Approvals = append(list.Approvals, itemOf(a))
		}
		return list, err
	}

	a, err := s.open(ctx, r, person)
	if err != nil {
		return nil, err
	}
	if r.Method == http.MethodPost {
		var answer Answer
		if json.Unmarshal(r.Body, &answer) != nil {
			return nil, mcpcore.ValidationFailed.Errorf(`the body must be {"decision":"approve"} or {"decision":"deny","reason":"..."}`)
		}
		err = s.decide(ctx, r, person, a, answer)
	}
	return itemOf(a), err
}

// Lines lays out arguments with one value on each line. They are not yet safe to print.
func Lines(arguments jsontext.Value) []string {
	indented := arguments.Clone()
	// Deep nesting can multiply the size a hundredfold.
	if indented.Indent(jsontext.WithIndent("  "), jsontext.AllowInvalidUTF8(true)) != nil || len(indented) > 4*MaxArgumentBytes {
		indented = arguments
	}
	return strings.Split(string(indented), "\n")
}
