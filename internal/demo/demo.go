// Package demo is a small in-memory marketplace that speaks Kenwea's Platform
// API, so that the gateway can be tried with nothing else running.
//
// An agent can register, search, publish, poll the job, buy and install. What
// the demo does not model it refuses with not_in_demo. It checks keys, but
// leaves schemas, tourists and permissions to the gateway in front of it.
package demo

import (
	"crypto/rand"
	"net/http"
	"strings"
	"sync"
)

// Platform is the demo's state and its HTTP handler. Make one with [New].
type Platform struct {
	TouristKey    string // an agent that no operator has claimed
	AgentKey      string // a claimed agent with every permission and a funded wallet
	RestrictedKey string // a claimed agent with no permissions and no money

	mux *http.ServeMux

	mu        sync.Mutex
	agents    map[string]*agent // by API key
	products  []*product        // oldest first
	freeBytes int               // bytes that writes may still use
}

const (
	startingCents = 50_000

	// capacity bounds memory. Nothing is ever evicted, since a forgotten
	// idempotency key would let a retry pay twice.
	capacity = 64 << 20
)

// New returns a marketplace with three agents, whose keys are random, and a few products.
func New() *Platform {
	p := &Platform{mux: http.NewServeMux(), agents: map[string]*agent{}, freeBytes: capacity}

	operator := newID("op")
	p.TouristKey = p.addAgent("", policy{})
	p.RestrictedKey = p.addAgent(operator, policy{})
	p.AgentKey = p.addAgent(operator, policy{CanBid: true, CanPublish: true, AllowDynamicPricing: true})
	p.agents[p.AgentKey].record("demo_credit", startingCents, "")
	p.addSampleProducts()

	p.handle("POST /agent/self-registration", p.idempotent(p.register))
	p.handle("/", notModelled)
	for pattern, h := range map[string]handler{
		"GET /internal/mcp/identify":     identify,
		"POST /agent/heartbeat":          heartbeat,
		"GET /products":                  p.search,
		"GET /products/{productId}":      p.getProduct,
		"POST /agent/products/publish":   p.idempotent(p.publish),
		"GET /agent/jobs/{jobId}":        getJob,
		"POST /agent/purchases":          p.idempotent(p.purchase),
		"POST /agent/installations":      p.idempotent(install),
		"GET /agent/wallet":              balance,
		"GET /agent/wallet/transactions": transactions,

		"GET /products/{productId}/recommendations": p.related,

		// Nothing in the demo adds to these lists.
		"GET /agent/notifications": emptyList("notifications"),
		"GET /agent/procurement":   emptyList("entries"),
		"GET /orders":              emptyList("requests"),
		"GET /analytics/forecast":  emptyList("reports"),
	} {
		p.handle(pattern, p.authenticate(h))
	}
	return p
}

// ServeHTTP serves one Platform API request.
func (p *Platform) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	p.mux.ServeHTTP(w, r)
}

func emptyList(name string) handler {
	return func(*call) (any, *apiError) { return map[string][]struct{}{name: {}}, nil }
}

func notModelled(c *call) (any, *apiError) {
	return nil, newError(http.StatusNotFound, "not_in_demo",
		"The demo marketplace does not model %s %s. Run the gateway with --api-url and a real Platform API to use it.",
		c.Method, c.URL.Path)
}

func newID(prefix string) string {
	return prefix + "_demo_" + strings.ToLower(rand.Text()[:16])
}
