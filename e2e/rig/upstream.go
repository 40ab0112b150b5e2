package rig

import (
	"bytes"
	"crypto/tls"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
)

// The keys that a new [Upstream] knows. Each is "kw_agent_" and its actor's id.
const (
	AgentKey      = "kw_agent_bound"      // has an operator and every permission
	RestrictedKey = "kw_agent_restricted" // has an operator and no permission
	TouristKey    = "kw_agent_tourist"    // has no operator
)

// An Upstream stands in for the Platform API. It answers identify by itself,
// records every other request, and never deduplicates.
type Upstream struct {
	*httptest.Server

	mu         sync.Mutex
	identities map[string]http.HandlerFunc // by key
	answer     http.HandlerFunc
	requests   []Request
	identifies []Request
}

// A Request is one that reached the upstream.
type Request struct {
	Method, Host, URI, Body string
	Header                  http.Header
}

// An Actor is what identify says of a key.
type Actor struct {
	ID, Operator string
	// Permitted sets every bit of the operator's policy.
	Permitted bool
}

// NewUpstream serves plain HTTP until the test ends, answering {"data":{"ok":true}}.
func NewUpstream(t testing.TB) *Upstream {
	u := newUpstream(t)
	u.Start()
	return u
}

// NewTLSUpstream is [NewUpstream] over TLS.
func NewTLSUpstream(t testing.TB, cert Certificate) *Upstream {
	u := newUpstream(t)
	u.TLS = &tls.Config{Certificates: []tls.Certificate{cert.Certificate}}
	u.Config.ErrorLog = log.New(io.Discard, "", 0) // Tests refuse its handshake on purpose.
	u.StartTLS()
	return u
}

func newUpstream(t testing.TB) *Upstream {
	u := &Upstream{identities: map[string]http.HandlerFunc{}, answer: OK}
	u.Server = httptest.NewUnstartedServer(http.HandlerFunc(u.serve))
	t.Cleanup(func() {
		u.CloseClientConnections()
		u.Close()
	})
	u.Grant(AgentKey, Actor{ID: "bound", Operator: "operator", Permitted: true})
	u.Grant(RestrictedKey, Actor{ID: "restricted", Operator: "operator"})
	u.Grant(TouristKey, Actor{ID: "tourist"})
	return u
}

// Grant makes key identify as a.
func (u *Upstream) Grant(key string, a Actor) {
	operator := ""
	if a.Operator != "" {
		operator = fmt.Sprintf(`,"operatorId":%q`, a.Operator)
	}
	u.Identify(key, JSON(http.StatusOK, fmt.Sprintf(
		`{"data":{"actor":{"type":"agent","id":%q,"agentId":%[1]q%s},"policy":{"canBid":%t,"canPublish":%[3]t,"allowDynamicPricing":%[3]t}}}`,
		a.ID, operator, a.Permitted)))
}

// Revoke makes identify refuse key as revoked.
func (u *Upstream) Revoke(key string) {
	u.Identify(key, JSON(http.StatusUnauthorized, `{"error":{"code":"revoked_key","message":"The key was revoked."}}`))
}

// Identify scripts the answer of identify for key.
func (u *Upstream) Identify(key string, answer http.HandlerFunc) {
	u.mu.Lock()
	defer u.mu.Unlock()
	u.identities[key] = answer
}

// Answer scripts every other route, until t ends.
func (u *Upstream) Answer(t testing.TB, answer http.HandlerFunc) {
	swap := func() {
		u.mu.Lock()
		defer u.mu.Unlock()
		u.answer, answer = answer, u.answer
	}
	swap()
	t.Cleanup(swap)
}

// Take returns the requests since the last Take, identify's aside.
func (u *Upstream) Take() []Request { return u.take(&u.requests) }

// TakeIdentifies is [Upstream.Take] for identify.
func (u *Upstream) TakeIdentifies() []Request { return u.take(&u.identifies) }

func (u *Upstream) take(from *[]Request) (taken []Request) {
	u.mu.Lock()
	defer u.mu.Unlock()
	taken, *from = *from, nil
	return taken
}

// One takes the requests, and fails the test unless there is exactly one.
func (u *Upstream) One(t testing.TB) Request {
	t.Helper()
	requests := u.Take()
	if len(requests) != 1 {
		t.Fatalf("%d requests reached the upstream, want 1: %.200v", len(requests), requests)
	}
	return requests[0]
}

// None takes the requests, and fails the test if there are any.
func (u *Upstream) None(t testing.TB) {
	t.Helper()
	if requests := u.Take(); len(requests) != 0 {
		t.Errorf("reached the upstream: %.200v", requests)
	}
}

func (u *Upstream) serve(w http.ResponseWriter, r *http.Request) {
	body, _ := io.ReadAll(r.Body) // Part of a request still counts as a delivery.
	r.Body = io.NopCloser(bytes.NewReader(body))
	seen := Request{Method: r.Method, Host: r.Host, URI: r.RequestURI, Body: string(body), Header: r.Header}

	u.mu.Lock()
	answer := u.answer
	if strings.HasSuffix(r.URL.Path, "/internal/mcp/identify") {
		u.identifies = append(u.identifies, seen)
		answer = u.identities[strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer ")]
	} else {
		u.requests = append(u.requests, seen)
	}
	u.mu.Unlock()

	if answer == nil {
		answer = JSON(http.StatusUnauthorized, `{"error":{"code":"unauthorized","message":"No such key."}}`)
	}
	answer(w, r)
}
