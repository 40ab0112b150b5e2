package host

import (
	"cmp"
	"context"

	"mcpgate/host/account"
	"mcpgate/host/admin"
	"mcpgate/host/billing"
	"mcpgate/host/claim"
	"mcpgate/host/data"
	"mcpgate/host/document"
	"mcpgate/host/kind"
	"mcpgate/host/login"
	"mcpgate/host/message"
	"mcpgate/host/pages"
	"mcpgate/host/quickstart"
	"mcpgate/host/registry"
	"mcpgate/host/run"
	"mcpgate/host/schedule"
	"mcpgate/host/share"
	"mcpgate/host/status"
	"mcpgate/host/task"
	"mcpgate/host/tool"
	"mcpgate/host/usage"
	"mcpgate/internal/egress"
)

// addParts builds the host's features. Their tools are listed in this order.
func (h *Host) addParts(ctx context.Context, o Options, guard *egress.Guard) error {
	messages := message.New(h.DB, h.Plans, h.waits)
	h.documents = document.New(h.DB, h.Secrets, h.jobs, guard)
	tenantData := data.New(h.DB, o.Runner)
	shares := share.New(share.Options{
		DB: h.DB, Jobs: h.jobs, Plans: h.Plans, Signer: h.Secrets, Messages: messages, PublicURL: h.publicURL, MCPPath: o.MCPPath,
		OwnTool: tool.FindOwn, ShareableTool: tool.FindShareable, Traits: tool.CurrentTraits,
	})
	h.tools = tool.New(tool.Options{
		DB: h.DB, Secrets: h.Secrets, Shares: shares, Parts: &h.parts, Data: tenantData, Engine: kind.NewEngine(o.Runner, guard),
		Bill: billing.Count, CountURLCall: h.metrics.countURLCall, ConcurrentCalls: h.Plans.ConcurrentCallsPerHost, Log: h.log,
	})
	h.runs = run.New(run.Options{DB: h.DB, Jobs: h.jobs, Waits: h.waits, Tenants: h.Tenants, Tools: h.tools, DefaultPlan: h.Plans.Default.Name})
	schedules := schedule.New(schedule.Options{DB: h.DB, Tenants: h.Tenants, Tools: h.tools, Runs: h.runs, Messages: messages})
	reportDelay(o.Metrics, "job", h.jobs.Delay)
	reportDelay(o.Metrics, "firing", schedules.Delay)
	h.status = status.New(status.Options{DB: h.DB, Parts: &h.parts, PublicURL: h.publicURL, Log: h.log, Metrics: o.Metrics})
	claims, err := claim.Part(claim.Options{
		DB: h.DB, Secrets: h.Secrets, Plans: h.Plans, Parts: &h.parts, Messages: messages,
		Mail: o.Mail, PublicURL: h.publicURL, SupportURL: o.SupportURL, Log: h.log,
	})
	if err != nil {
		return err
	}
	if h.billing, err = billing.New(ctx, billing.Options{DB: h.DB, Plans: h.Plans, Stripe: o.Stripe, PublicURL: h.publicURL, Log: h.log, Metrics: o.Metrics}); err != nil {
		return err
	}
	payments, err := h.billing.Part(&h.parts)
	if err != nil {
		return err
	}
	listings, err := registry.Part(registry.Options{DB: h.DB, Registry: o.Registry, PublicURL: h.publicURL, MCPPath: o.MCPPath})
	if err != nil {
		return err
	}
	accounts := account.New(account.Options{
		DB: h.DB, Tenants: h.Tenants, Secrets: h.Secrets, Runs: h.runs, Parts: &h.parts, Runner: o.Runner,
		IsSubscribed: h.billing.Subscribed, DisownCalls: h.tools.DisownCalls, PublicURL: h.publicURL, Log: h.log,
	})
	strangers, err := egress.New(o.egressForStrangers())
	if err != nil {
		return err
	}
	h.login = login.New(login.Options{
		DB: h.DB, Tenants: h.Tenants, Secrets: h.Secrets, Parts: &h.parts, Signup: o.Signup, PublicURL: h.publicURL, Transport: strangers.Transport(), Off: o.NoKeys,
	})
	h.parts.Add(
		h.Tenants.Part(&h.parts),
		h.Tenants.KeysPart(),
		h.login.Part(),
		quickstart.Part(h.Plans, o.Runner, h.Tenants.HowToGetAKey()),
		h.tools.Part(),
		shares.Part(),
		h.Secrets.Part(),
		tenantData.Part(),
		h.documents.Part(),
		schedules.Part(),
		h.runs.Part(),
		messages.Part(),
		task.Part(h.DB, messages),
		usage.Part(usage.Options{DB: h.DB, Plans: h.Plans, DataUsage: tenantData.Usage, DeleteCalls: h.tools.DeleteCalls}),
		payments,
		listings,
		claims,
		accounts.Part(),
		admin.Part(admin.Options{Key: h.adminKey, DB: h.DB, Tenants: h.Tenants, Accounts: accounts, Status: h.status, MeterLag: h.billing.Lag, Log: h.log}),
		pages.Part(pages.Options{
			Parts: &h.parts, Status: h.status.Current, PublicURL: h.publicURL, MCPPath: cmp.Or(o.MCPPath, "/mcp"),
			SupportURL: o.SupportURL, Signup: o.Signup, HowToGetAKey: h.Tenants.HowToGetAKey(),
		}),
		h.status.Part(),
	)
	h.status.NoteProbes()
	return nil
}
