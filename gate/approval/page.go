package approval

import (
	"bytes"
	"context"
	_ "embed"
	"html/template"
	"net/http"
	"net/url"
	"strings"

	"mcpgate/gate/store"
	"mcpgate/internal/printable"
	"mcpgate/internal/webpage"
	"mcpgate/mcpcore"
)

var (
	//go:embed page.html
	pageSource string

	pageTemplate = template.Must(template.New("").Funcs(template.FuncMap{
		"style":     webpage.Style,
		"runs":      runsOf,
		"lines":     Lines,
		"time":      formatTime,
		"sentence":  func(detail string) string { return strings.ToUpper(detail[:1]) + detail[1:] + "." },
		"maxReason": func() int { return maxReasonLength },
	}).Parse(pageSource))
)

// A page is the data of page.html.
type page struct {
	Endpoint string
	Problem  *mcpcore.Error
	// SignIn shows the form for a key.
	SignIn bool
	// Item is nil until a person who may decide on it has signed in.
	Item            *Item
	Person, Session string
	Reason          string

	cookie string
}

func (s *Service) servePage(ctx context.Context, r *Request) *mcpcore.Reply {
	p := s.handlePage(ctx, r)
	p.Endpoint = s.Endpoint
	var body bytes.Buffer
	if err := pageTemplate.Execute(&body, p); err != nil {
		return &mcpcore.Reply{Status: http.StatusInternalServerError}
	}
	reply := newReply("text/html; charset=utf-8", body.Bytes(), p.Problem)
	reply.Headers.Add("set-cookie", p.cookie)
	return reply
}

// handlePage looks nothing up for a stranger, who does not learn even whether the request exists.
func (s *Service) handlePage(ctx context.Context, r *Request) page {
	switch {
	case r.ID == "":
		return page{Problem: mcpcore.NotFound.Errorf("open a request's own link, or list the requests with the command mcpgate approvals")}
	case r.Method != http.MethodPost:
		return page{SignIn: true}
	case s.fromAnotherSite(r):
		return page{Problem: mcpcore.OriginRejected.Errorf("another site sent this form, so nothing was done")}
	}
	form, _ := url.ParseQuery(string(r.Body)) // A field that is damaged is absent.
	key, deciding := strings.TrimSpace(strings.TrimPrefix(strings.TrimSpace(form.Get("key")), "Bearer ")), form.Has("decision")
	if deciding {
		if key = sessionKey(r, form.Get("session")); key == "" {
			return page{SignIn: true, Problem: mcpcore.Unauthorized.Errorf("your sign-in has ended, so nothing was done; sign in again, with cookies allowed")}
		}
	}
	person, err := s.signIn(ctx, r, key)
	if err != nil {
		return page{SignIn: true, Problem: err}
	}
	a, err := s.open(ctx, r, person)
	if err != nil {
		return page{SignIn: err.Kind != mcpcore.NotFound, Problem: err}
	}

	p := page{Person: person.Actor["id"], Reason: form.Get("reason")}
	if deciding {
		p.Problem = s.decide(ctx, r, person, a, Answer{Decision: form.Get("decision"), Reason: p.Reason})
	}
	p.Item = new(itemOf(a))
	if a.State == store.ApprovalPending {
		p.Session, p.cookie = s.startSession(r, key)
	} else {
		p.cookie = s.endSession(r)
	}
	return p
}

// A run is a piece of untrusted text. If it is Invisible, Text spells out its characters.
type run struct {
	Text      string
	Invisible bool
}

func runsOf(text string) (runs []run) {
	start, invisible := 0, false
	for i, r := range text {
		if next := printable.Escape(string(r)) != string(r); next != invisible {
			runs = append(runs, run{printable.Escape(text[start:i]), invisible})
			start, invisible = i, next
		}
	}
	return append(runs, run{printable.Escape(text[start:]), invisible})
}
