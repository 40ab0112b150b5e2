// Package tool keeps the tools that tenants publish, and calls them within their limits.
package tool

import (
	"cmp"
	"context"
	"log/slog"
	"net/http"
	"regexp"
	"sync"
	"time"

	"github.com/maypok86/otter/v2"
	"golang.org/x/sync/semaphore"

	"mcpgate/host/api"
	"mcpgate/host/data"
	"mcpgate/host/database"
	"mcpgate/host/kind"
	"mcpgate/host/share"
	"mcpgate/internal/wait"
)

// The limits that no plan changes.
const (
	maxSpecBytes       = 64 << 10
	maxResultBytes     = 1 << 20
	maxStateOperations = 200
	maxDepth           = 4
	maxChildren        = 50
)

var validName = regexp.MustCompile(`^[a-z][a-z0-9_]{1,40}$`)

// Secrets are a tenant's, in the clear.
type Secrets interface {
	Names(ctx context.Context, tenant string) ([]string, error)
	Values(ctx context.Context, tenant string) (map[string]string, error)
}

// Options are the parts that a [Service] uses.
type Options struct {
	DB      *database.DB
	Secrets Secrets
	Shares  *share.Service
	// Parts serve the mcphost module, and Data makes the drafts that stand in for it during a test.
	Parts  *api.Parts
	Data   *data.Service
	Engine *kind.Engine
	// Bill counts a successful call of a paying tenant, in the transaction that stores it.
	Bill func(context.Context, database.Session, *api.Caller) error
	// CountURLCall adds a call at a tool's URL to the metrics.
	CountURLCall func(kind string, err error, took time.Duration)
	// ConcurrentCalls caps the sandboxed and http calls of all tenants on this replica.
	ConcurrentCalls int64
	Log             *slog.Logger
}

// A Service is safe for concurrent use.
type Service struct {
	Options
	// The parts that build on this one set these, before the host starts.
	QueueJob      func(context.Context, *api.Caller, Job) (queued any, _ error)
	PauseTriggers func(ctx context.Context, tx database.Session, tenant, fullName string) (paused int64, _ error)

	// versions are by id. What is current is read from the database at each call.
	versions    *otter.Cache[string, *version]
	schemaTurns wait.Turns
	// A job holds one of each.
	hostSlots, jobSlots *semaphore.Weighted

	// retries store the ends of calls after a failure. They make a last try once closing is closed.
	retries   sync.WaitGroup
	closing   chan struct{}
	closeOnce sync.Once
}

// New returns a Service.
func New(o Options) *Service {
	o.Log = cmp.Or(o.Log, slog.Default())
	return &Service{
		Options: o, versions: newVersionCache(), closing: make(chan struct{}),
		hostSlots: semaphore.NewWeighted(o.ConcurrentCalls), jobSlots: semaphore.NewWeighted(JobsAtOnce(o.ConcurrentCalls)),
	}
}

// Close is for when no call is under way.
func (s *Service) Close() {
	s.closeOnce.Do(func() { close(s.closing) })
	s.retries.Wait()
	s.Engine.Close()
}

// Part has host.tool.* and host.spec.test.
func (s *Service) Part() api.Part {
	return api.Part{
		Tools: s.tools(), Usage: s.Usage, Export: s.export, Chores: []api.Chore{api.Pruning("calls", s.Prune)},
		Probes: map[string]func(context.Context) error{"exec": s.Engine.Probe},
		Pages:  map[string]http.HandlerFunc{"/x/{token}/{tool}": s.serveURL},
	}
}

func (s *Service) tools() []*api.Tool {
	return []*api.Tool{
		api.Define(api.Tool{
			Name: "host.tool.publish", Scope: api.ToolsWrite, Alias: true, Write: true,
			Description: "Publish a tool, which can be called at once. Publishing a name again adds a version, and makes it current. " +
				`Specs: python or js {"source": code that defines main(args)}; http {"method": "GET", "url": "https://api.example.com/items/{{ id }}"}; ` +
				`echo {"schema": a JSON Schema}; wasm {"component": base64}. host.quickstart has the other fields.`,
		}, s.publish),
		api.Define(api.Tool{
			Name: "host.tool.call", Scope: api.ToolsCall, Alias: true, Write: true, Destructive: true,
			Description: "Call a tool that you have published, or that is shared with you, whether or not your client lists it yet.",
		}, s.callByName),
		api.Define(api.Tool{
			Name: "host.tool.test", Scope: api.ToolsCall, Alias: true, Write: true,
			Description: "Try a published tool without spending a call. Its writes to state and tables are listed, and not kept. " +
				"An http tool sends a GET, and only shows any other request. Code that has the network really uses it.",
		}, s.testTool),
		api.Define(api.Tool{
			Name: "host.spec.test", Scope: api.ToolsWrite, Alias: true, Write: true,
			Description: "Try a spec without publishing it, and see the schema and requirements that are inferred. " +
				"It stores nothing. An http spec only shows its requests.",
		}, s.testSpec),
		api.Define(api.Tool{Name: "host.tool.list", Scope: api.ToolsRead, Alias: true, Description: "List your published tools."}, s.list),
		api.Define(api.Tool{Name: "host.tool.logs", Scope: api.ToolsRead, Alias: true, Description: "Show what a tool's latest calls printed, and how each ended, oldest first."}, s.logs),
		api.Define(api.Tool{Name: "host.tool.history", Scope: api.ToolsRead, Alias: true, Description: "List the versions of a tool, newest first."}, s.history),
		api.Define(api.Tool{Name: "host.tool.diff", Scope: api.ToolsRead, Alias: true, Description: "Show how the specs of two versions of a tool differ."}, s.diff),
		api.Define(api.Tool{Name: "host.tool.rollback", Scope: api.ToolsWrite, Alias: true, Write: true, Description: "Make another version of a tool the current one."}, s.rollback),
		api.Define(api.Tool{
			Name: "host.tool.remove", Scope: api.ToolsWrite, Alias: true, Write: true, Destructive: true,
			Description: "Delete a tool, with all of its versions. State and tables stay.",
		}, s.remove),
		api.Define(api.Tool{Name: "host.tool.spec_shared", Scope: api.ToolsRead, Alias: true, Description: "Read a shared tool's spec."}, s.sharedSpec),
		api.Define(api.Tool{Name: "host.tool.fork", Scope: api.ToolsWrite, Write: true, Description: "Copy a shared tool, as one of yours."}, s.fork),
	}
}
