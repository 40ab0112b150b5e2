// Package document keeps a tenant's documents, and searches them.
package document

import (
	"context"
	"net/http"
	"runtime"
	"sync"
	"time"

	"github.com/maypok86/otter/v2"

	"mcpgate/host/api"
	"mcpgate/host/database"
	"mcpgate/host/jobs"
	"mcpgate/host/plan"
	"mcpgate/host/secret"
	"mcpgate/internal/egress"
)

const maxSearchesPerHost, maxLargeReadsPerHost = 8, 8

// A Service is safe for concurrent use.
type Service struct {
	db      *database.DB
	secrets *secret.Store
	jobs    *jobs.Queue
	guard   *egress.Guard
	client  *http.Client
	// silentAt says when a tenant's provider last let a query time out.
	silentAt *otter.Cache[string, time.Time]
	// stopJob has a *context.CancelFunc for each tenant whose job runs here.
	stopJob sync.Map

	copies *copies
	// behind has a time.Time for each tenant whose copy is to catch up in the background.
	behind sync.Map
	// Indexing has a queue of its own, so that it holds up no search of a copy that is up to date.
	searches, indexing *api.Queue
	largeReads         *api.Queue
}

// New returns the service, and has the queue do its jobs.
func New(db *database.DB, secrets *secret.Store, queue *jobs.Queue, guard *egress.Guard) *Service {
	s := &Service{
		db: db, secrets: secrets, jobs: queue, guard: guard,
		// A redirect could take the secret elsewhere.
		client:   &http.Client{Transport: guard.Transport(), CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }},
		silentAt: otter.Must(&otter.Options[string, time.Time]{MaximumSize: 1000}),
		copies:   newCopies(),
		searches: api.NewQueue(maxSearchesPerHost), indexing: api.NewQueue(min(max(runtime.GOMAXPROCS(0)/2, 1), 4)),
		largeReads: api.NewQueue(maxLargeReadsPerHost),
	}
	jobs.Handle(queue, embedLease, s.embedPending)
	return s
}

// Close frees the copies, and ends idle connections.
func (s *Service) Close() {
	for tenant := range s.copies.lastUses() {
		s.copies.drop(tenant)
	}
	s.client.CloseIdleConnections()
}

// Part has host.docs.*.
func (s *Service) Part() api.Part {
	return api.Part{
		Tools: []*api.Tool{
			api.Define(api.Tool{Name: "host.docs.put", Scope: api.StateWrite, Write: true, Destructive: true, Description: "Store or replace a text, Markdown, JSON or CSV document, of up to 2 MiB."}, s.put),
			api.Define(api.Tool{Name: "host.docs.search", Scope: api.StateRead, InModule: true, Description: "Find passages of your documents. Cite one as name:offset."}, s.search),
			api.Define(api.Tool{Name: "host.docs.get", Scope: api.StateRead, InModule: true, Description: "Read a whole document."}, s.get),
			api.Define(api.Tool{Name: "host.docs.list", Scope: api.StateRead, Description: "List your documents."}, s.list),
			api.Define(api.Tool{Name: "host.docs.delete", Scope: api.StateWrite, Write: true, Destructive: true, Description: "Delete a document."}, s.delete),
			api.Define(api.Tool{Name: "host.docs.status", Scope: api.StateRead, Description: "Show your documents' totals and index."}, s.status),
			// It sends a secret somewhere.
			api.Define(api.Tool{Name: "host.docs.index_config", Scope: api.SecretsWrite, Write: true, Description: "Also search by meaning, with an embeddings API."}, s.configure),
		},
		Chores: []api.Chore{
			{Name: "embed documents", Every: 5 * time.Second, Run: s.resumeEmbedding},
			{Name: "index documents", Every: time.Second, Run: s.catchUpBehind},
			{Name: "drop copies of documents", Every: 30 * time.Second, Run: s.dropUnneededCopies},
		},
		Usage:  s.usage,
		Export: s.export,
	}
}

func (s *Service) usage(ctx context.Context, tenant string) ([]plan.Use, error) {
	t, err := readTotals(ctx, s.db.Session, tenant)
	return []plan.Use{{Quota: plan.DocsMax, Used: t.Documents}, {Quota: plan.DocsBytesMax, Used: t.Bytes}, {Quota: plan.DocsChunksMax, Used: t.Passages}}, err
}
