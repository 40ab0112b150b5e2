// Package fake has scripted stand-ins for the servers that mcpgate calls: an
// [Upstream], which also plays the platform's identify route, and an OAuth [Issuer].
package fake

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
	"time"

	"mcpgate/internal/testkit"
)

// IdentifyPath is where an [Upstream] says whom a key belongs to.
const IdentifyPath = "/internal/mcp/identify"

// The keys that a new [Upstream] knows. Each is "kw_agent_" and its actor's id.
const (
	AgentKey      = "kw_agent_bound"      // has an operator and every permission
	RestrictedKey = "kw_agent_restricted" // has an operator and no permission
	TouristKey    = "kw_agent_tourist"    // has no operator
)

// An Upstream stands in for the Platform API. It records every request,
// serves identify from a table of keys, and never deduplicates.
type Upstream struct {
	*httptest.Server

	latency time.Duration

	mu         sync.Mutex
	identities map[string]http.HandlerFunc // by key
	unknownKey http.HandlerFunc
	respond    http.HandlerFunc
	requests   []Request
	identifies []Request
}

// A Request is one that reached the upstream.
type Request struct {
	Method, Host, URI, Body string
	Header                  http.Header
}

// An Actor is the owner of a key.
type Actor struct {
	ID, Operator string
	// Permitted sets every bit of the operator's policy.
	Permitted bool
}

// Identity returns the "data" member of identify's response.
func (a Actor) Identity() string {
	operator := ""
	if a.Operator != "" {
		operator = fmt.Sprintf(`,"operatorId":%q`, a.Operator)
	}
	return fmt.Sprintf(`{"actor":{"type":"agent","id":%q,"agentId":%[1]q%s},"policy":{"canBid":%t,"canPublish":%[3]t,"allowDynamicPricing":%[3]t}}`,
		a.ID, operator, a.Permitted)
}

// BearerKey returns the key that r authenticates with.
func BearerKey(r *http.Request) string {
	return strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer ")
}

// NewUpstream serves plain HTTP until the test ends, responding with [OK].
func NewUpstream(t testing.TB) *Upstream {
	u := newServer(t)
	u.Start()
	return u
}

// NewTLSUpstream is [NewUpstream] over TLS.
func NewTLSUpstream(t testing.TB, cert testkit.Certificate) *Upstream {
	u := newServer(t)
	u.TLS = &tls.Config{Certificates: []tls.Certificate{cert.Certificate}}
	u.Config.ErrorLog = log.New(io.Discard, "", 0) // Tests refuse its handshake on purpose.
	u.StartTLS()
	return u
}

// NewInMemoryUpstream returns an upstream that has no Server, and is reached as
// an [http.RoundTripper] at any URL. It opens no socket, so it works under
// testing/synctest. Each request takes latency.
func NewInMemoryUpstream(latency time.Duration) *Upstream {
	u := &Upstream{
		latency:    latency,
		identities: map[string]http.HandlerFunc{},
		unknownKey: JSON(http.StatusUnauthorized, `{"error":{"code":"unauthorized","message":"No such key."}}`),
		respond:    OK,
	}
	u.Grant(AgentKey, Actor{ID: "bound", Operator: "operator", Permitted: true})
	u.Grant(RestrictedKey, Actor{ID: "restricted", Operator: "operator"})
	u.Grant(TouristKey, Actor{ID: "tourist"})
	return u
}

func newServer(t testing.TB) *Upstream {
	u := NewInMemoryUpstream(0)
	u.Server = httptest.NewUnstartedServer(http.HandlerFunc(u.serve))
	t.Cleanup(func() {
		u.CloseClientConnections()
		u.Close()
	})
	return u
}

// Grant makes key identify as a.
func (u *Upstream) Grant(key string, a Actor) {
	u.Identify(key, JSON(http.StatusOK, `{"data":`+a.Identity()+`}`))
}

// Revoke makes identify refuse key as revoked.
func (u *Upstream) Revoke(key string) {
	u.Identify(key, JSON(http.StatusUnauthorized, `{"error":{"code":"revoked_key","message":"The key was revoked."}}`))
}

// Identify sets the response of identify for key.
func (u *Upstream) Identify(key string, respond http.HandlerFunc) {
	u.mu.Lock()
	defer u.mu.Unlock()
	u.identities[key] = respond
}

// IdentifyUnknown sets the response of identify for every key that has none of
// its own. The default is a 401.
func (u *Upstream) IdentifyUnknown(respond http.HandlerFunc) {
	u.mu.Lock()
	defer u.mu.Unlock()
	u.unknownKey = respond
}

// Respond sets the response of every route but identify, until t ends.
func (u *Upstream) Respond(t testing.TB, respond http.HandlerFunc) {
	swap := func() {
		u.mu.Lock()
		defer u.mu.Unlock()
		u.respond, respond = respond, u.respond
	}
	swap()
	t.Cleanup(swap)
}

// Take returns and forgets the recorded requests, except those to identify.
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
	respond := u.respond
	if strings.HasSuffix(r.URL.Path, IdentifyPath) {
		u.identifies = append(u.identifies, seen)
		respond = u.identities[BearerKey(r)]
		if respond == nil {
			respond = u.unknownKey
		}
	} else {
		u.requests = append(u.requests, seen)
	}
	u.mu.Unlock()

	time.Sleep(u.latency)
	respond(w, r)
}

// RoundTrip serves r in memory. It fails if r's context ends first, as it does with [Hang].
func (u *Upstream) RoundTrip(r *http.Request) (*http.Response, error) {
	r = r.Clone(r.Context())
	r.RequestURI = r.URL.RequestURI()
	if r.Body == nil {
		r.Body = http.NoBody
	}
	defer r.Body.Close()
	w := httptest.NewRecorder()
	u.serve(w, r)
	if err := r.Context().Err(); err != nil {
		return nil, err
	}
	return w.Result(), nil
}
