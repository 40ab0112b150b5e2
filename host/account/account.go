// Package account is how a tenant gives feedback, takes its work away, and leaves.
package account

import (
	"context"
	"log/slog"
	"net/http"
	"time"

	"mcpgate/host/api"
	"mcpgate/host/database"
	"mcpgate/host/fault"
	"mcpgate/host/run"
	"mcpgate/host/runner"
	"mcpgate/host/secret"
	"mcpgate/host/tenant"
	"mcpgate/internal/wait"
)

// Options are the parts that a [Service] uses.
type Options struct {
	DB      *database.DB
	Tenants *tenant.Service
	Secrets *secret.Store
	Runs    *run.Service
	// Parts give the files of an export, and are told of a tenant that leaves.
	Parts *api.Parts
	// Runner is nil on a host that has none.
	Runner runner.Service
	// IsSubscribed reports whether leaving would cancel a subscription.
	IsSubscribed func(ctx context.Context, tenant string) (bool, error)
	// DisownCalls keeps others' calls of a tenant's tools from being erased with it.
	DisownCalls func(ctx context.Context, owner string) error
	PublicURL   string
	Log         *slog.Logger
}

// A Service is safe for concurrent use.
type Service struct {
	o  Options
	db *database.DB
	// erasing keeps a call and the chore from erasing one tenant at once.
	erasing wait.Turns
}

// New is for before the host starts.
func New(o Options) *Service {
	s := &Service{o: o, db: o.DB}
	o.Runs.Define(exportTool, run.Work{Do: s.export, Show: s.showExport})
	return s
}

// Part has host.export, host.self.offboard and host.feedback.*.
func (s *Service) Part() api.Part {
	return api.Part{
		Tools: []*api.Tool{
			api.Define(api.Tool{
				Name: exportTool, Write: true, Keyless: true,
				Description: "Pack all that you have made in a tar.gz. host.runs.wait gives its download_url.",
			}, s.startExport),
			api.Define(api.Tool{
				Name: OffboardTool, Alias: true, Write: true, Destructive: true, Keyless: true,
				Description: "Leave for good: cancel your subscription, delete your secrets and disable your tenant. Export first.",
			}, s.offboard),
			api.Define(api.Tool{
				Name: "host.feedback.send", Scope: api.AnyKey, Write: true, Keyless: true,
				Description: "Tell the operator what is missing or wrong. It needs no key.",
			}, s.sendFeedback),
			api.Define(api.Tool{Name: "host.feedback.list", Scope: api.Read, Keyless: true, Description: "List your feedback."}, s.listFeedback),
		},
		Pages:  map[string]http.HandlerFunc{"GET /export/{token}/{file}": s.download},
		Export: s.exportFeedback,
		Chores: []api.Chore{
			api.Pruning("exports", s.pruneExports), api.Pruning("feedback", s.pruneFeedback),
			{Name: "erase tenants", Every: 10 * time.Second, Run: s.eraseMarked},
			{Name: "stop workers", Every: 5 * time.Second, Run: s.stopWorkers},
		},
	}
}

// needTenant refuses a call that has no key. An implicit tenant would let its caller believe that its own had been exported, or had left.
func needTenant(caller *api.Caller) error {
	if caller.Tenant == "" {
		return fault.TenantKeyMissing.Errorf("this acts on your own tenant; pass its key as tenant_key")
	}
	return nil
}
