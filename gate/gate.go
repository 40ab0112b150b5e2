// Package gate decides what happens to each request. Either the gate replies
// itself, or the request passes every check and is rewritten for the upstream,
// whose response the gate then turns into the reply.
//
// Start with stages.go, which lists the checks in order. An adapter connects the
// gate to a proxy through an [Exchange]. docs/architecture.md traces one call.
package gate

import (
	"context"
	"log/slog"
	"runtime/debug"
	"sync"
	"sync/atomic"
	"time"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/maypok86/otter/v2"
	"github.com/prometheus/client_golang/prometheus"
	"go.opentelemetry.io/otel/trace"

	"mcpgate/catalog"
	"mcpgate/gate/approval"
	"mcpgate/gate/identity"
	"mcpgate/gate/relay"
	"mcpgate/gate/source"
	"mcpgate/gate/store"
	"mcpgate/gate/upstream"
	"mcpgate/mcpcore"
)

// An Endpoint is one MCP server: the tools of its sources, served at a path.
type Endpoint struct {
	// Name labels the endpoint's metrics and audit lines.
	Name, Path string
	// ServerName is the name that clients see.
	ServerName string

	Sources []*Mount
	// Routed says that the proxy's route for Path leads to the upstream of the only source.
	Routed bool
	// FixedClusters says that the proxy is not given the sources that a reload adds.
	FixedClusters bool
	// Search lists search_tools and call_tool in place of the tools, but for those that match a pattern in Listed.
	Search bool
	Listed []string
	// PortableNames lists every tool as ?names=portable does.
	PortableNames bool
	// Overrides is nil if there are none.
	Overrides *catalog.Overrides
	// ConfigVersion and the values of AuditedAttributes go into each audit line.
	ConfigVersion     string
	AuditedAttributes []string

	Auth   Authenticator
	Store  Store
	Limits Limits
	// Approval is nil if the endpoint has no approvers.
	Approval *approval.Service

	// KeyArgument names an argument, and KeyPath is a second path with a segment {key}, that may hold the caller's key.
	KeyArgument, KeyPath string
	// TokenPath is like KeyPath, but its segment never authenticates. A public server is told it, and nobody else.
	TokenPath string
	// OAuthPath is nil if the endpoint has none.
	OAuthPath *OAuthPath
	// Sessions lets clients of the older protocol versions read with a session id alone.
	Sessions bool
	// Origins are the hosts, beside loopback, whose web pages may call.
	Origins []string
	// Kenwea turns on what Kenwea's own clients expect beyond MCP.
	Kenwea bool

	// mounts are the Sources, after searchMount if there is one. Catalogs and servers are the same, by rank.
	mounts, catalogs, servers []*Mount
	searchMount               *Mount
	loggedCollisions          sync.Map
	loggedOverrides           sync.Map
	slots                     *slots
}

// Limits protect the gateway and an endpoint's upstream.
type Limits struct {
	// Rate is for each caller, across replicas.
	Rate catalog.Rate
	// InFlight and CallerInFlight cap the calls that this replica has under way.
	InFlight, CallerInFlight int
	// RequestBytes is the largest request body, if that is more than the default.
	RequestBytes int
	// UploadTools, if there are any, are the only ones whose calls may be more than the default.
	UploadTools []string
}

// A Source has tools, and knows how its upstream is called. See package source.
type Source interface {
	// List returns what a caller has, before any access rule is applied.
	List(source.Query) source.List
	// Request builds the upstream request for a checked call. It is called before
	// the idempotency key is claimed, so an error leaves the key unused.
	Request(source.Call) (*upstream.Request, *mcpcore.Error)
	// Interpret says what the upstream's response means.
	Interpret(*catalog.Tool, *identity.Caller, upstream.Response) source.Result
	// Deduplicates reports whether a write whose outcome is unknown may be sent again.
	Deduplicates() bool
}

// A Server is a source whose lists come from an MCP server. They can change at any
// time, and may have prompts and resources.
type Server interface {
	Source
	// Health returns why the server is down, or nil.
	Health() *mcpcore.Error
}

// A Follower is a source that follows redirects.
type Follower interface {
	// Follow returns the request to send to the same upstream in answer to a response's headers, or nil.
	Follow(*catalog.Tool, upstream.Response) *upstream.Request
}

// A Relay sends a request to a source's upstream, at most once. See package relay.
type Relay interface {
	Send(context.Context, *upstream.Request) relay.Response
}

// An Authenticator is one way to find out who is calling. Its errors blame the
// credential, unless the credential could not be checked. See package identity.
type Authenticator interface {
	// Credential finds the credential of a request, or returns "". Peer is the
	// URI in a client certificate that the proxy verified.
	Credential(h mcpcore.Headers, peer string) (string, *mcpcore.Error)
	// Authenticate returns the holder of a credential.
	Authenticate(context.Context, identity.Request) (*identity.Caller, *mcpcore.Error)
	// Known returns the caller that Authenticate would, if that takes no waiting. Otherwise it returns nil.
	Known(identity.Request) *identity.Caller
	// Forget drops what is cached of a credential that the upstream has rejected.
	Forget(credential string)

	// Challenge is the refusal of a request with no credential, or nil if none is
	// ever needed. Scopes are the tool's, so that a user consents only once.
	Challenge(scopes ...string) *mcpcore.Error
	// ProtectsEveryMessage reports whether messages other than tool calls need a credential.
	ProtectsEveryMessage() bool
	// CheckScopes refuses a caller that lacks one of the scopes.
	CheckScopes(caller *identity.Caller, scopes []string) *mcpcore.Error
	// Metadata is the RFC 9728 document that says where to get a credential, or nil.
	Metadata(serverName, query string, scopes []string) jsontext.Value
}

// A Store holds the state that an endpoint's replicas share. Its methods return
// within a short time limit, and finish even if the context is canceled.
// [store.Namespace] implements it, and documents each one.
type Store interface {
	Count(ctx context.Context, caller string, limit catalog.Rate) (wait time.Duration, err error)
	CountLeased(caller string, limit catalog.Rate) bool
	Take(ctx context.Context, group string, limits ...store.Limit) (exhausted int, wait time.Duration, err error)

	Claim(context.Context, store.Attempt) (*store.Claim, error)
	Settle(ctx context.Context, claim *store.Claim, outcome store.Outcome, result []byte)

	BeginKeyless(context.Context, store.Keyless) (*store.Claim, error)
	LeaveKeyless(context.Context, store.Keyless)
	CancelKeyless(ctx context.Context, actor, request string)
	EndKeyless(ctx context.Context, write store.Keyless, clientLeft bool, outcome store.Outcome, result []byte)

	NewSession(ctx context.Context, credential string) (id string, err error)
	SharedSession(ctx context.Context, credential string) (id string, err error)
	Session(ctx context.Context, id string) (credential string, err error)
	EndSession(ctx context.Context, id string) error
}

// Options configure a [Gate].
type Options struct {
	// Version is the gateway's own.
	Version string
	// Log gets the audit lines.
	Log *slog.Logger
	// Memory's zero value allows [DefaultMemoryBytes].
	Memory Memory
	// Registerer and Tracer may be nil.
	Registerer prometheus.Registerer
	Tracer     trace.Tracer
}

// A Gate serves a set of endpoints.
type Gate struct {
	options   Options
	metrics   metrics
	approvals *approval.Reporter
	endpoints atomic.Pointer[map[string]*Endpoint] // by path

	localRates localRates
	// liveSessions are the ids that this replica has lately found in the store.
	liveSessions *otter.Cache[string, struct{}]
	// unlisted are the names that a caller's fresh lists have lately lacked.
	unlisted *otter.Cache[unlistedName, struct{}]
	// Large bodies queue to be parsed, and large arguments to be decoded.
	parsing, decoding *bodyQueue
	memory            *memoryBudget

	// lifetime ends with [Gate.Abort].
	lifetime context.Context
	abort    context.CancelFunc
}

// New returns a gate with no endpoints.
func New(o Options) *Gate {
	g := &Gate{
		options:      o,
		metrics:      newMetrics(o.Registerer),
		localRates:   newLocalRates(),
		liveSessions: newSessionCache(),
		unlisted:     newUnlistedCache(),
		parsing:      newBodyQueue(),
		decoding:     newBodyQueue(),
		memory:       newMemoryBudget(o.Memory),
	}
	g.lifetime, g.abort = context.WithCancel(context.Background())
	g.approvals = approval.NewReporter(g.lifetime, o.Log, o.Registerer)
	g.endpoints.Store(&map[string]*Endpoint{})
	if o.Registerer != nil {
		o.Registerer.MustRegister(sourceStatus{g}, overrideStatus{g})
	}
	return g
}

// LogPanic is for a deferred function that has recovered from one.
func (g *Gate) LogPanic(fault any) {
	g.options.Log.Error("a request caused a panic; please report it", "panic", fault, "stack", string(debug.Stack()))
}

// Abort cuts short the writes that are being relayed. Their outcomes become unknown.
func (g *Gate) Abort() { g.abort() }

// Serve replaces the endpoints, which the gate owns from then on. A call under
// way keeps the endpoint that it began with.
func (g *Gate) Serve(endpoints ...*Endpoint) {
	before, after := *g.endpoints.Load(), map[string]*Endpoint{}
	for _, e := range endpoints {
		if old := before[e.Path]; old != nil && old.Name == e.Name && old.Limits.InFlight == e.Limits.InFlight && old.Limits.CallerInFlight == e.Limits.CallerInFlight {
			e.slots = old.slots // the calls under way still count
		} else {
			e.slots = newSlots(e.Limits, g.metrics.inFlight.WithLabelValues(e.Name))
		}
		e.arrangeMounts()
		if e.Approval != nil {
			e.Approval.ReportTo(g.approvals)
		}
		after[e.Path] = e
	}
	g.metrics.declare(endpoints)
	g.endpoints.Store(&after)
	g.ReportOverrides()
}
