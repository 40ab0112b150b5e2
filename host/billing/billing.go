// Package billing shows tenants the plans and what they have used, and sells the pro plan through Stripe.
//
// Stripe holds the truth about subscriptions, and the database holds the truth about calls.
package billing

import (
	"context"
	"errors"
	"log/slog"
	"net/http"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"mcpgate/host/api"
	"mcpgate/host/database"
	"mcpgate/host/plan"
)

// paidPlan is the one that a subscription pays for.
const paidPlan = "pro"

// Options configure a [Service].
type Options struct {
	DB     *database.DB
	Plans  *plan.Set
	Stripe Settings
	// PublicURL is where a checkout returns to. It has no slash at its end.
	PublicURL string
	Log       *slog.Logger
	Metrics   prometheus.Registerer
}

// A Service keeps nothing of a tenant in memory.
type Service struct {
	Options
	mode    Mode
	account *account
}

// New refuses settings that are half done, or do not fit the database.
func New(ctx context.Context, o Options) (*Service, error) {
	if err := o.Stripe.check(); err != nil {
		return nil, err
	}
	s := &Service{Options: o, mode: o.Stripe.Mode(), account: newAccount(o.Stripe)}
	if s.mode == Off {
		return s, nil
	}
	return s, s.keepToOneMode(ctx)
}

// Part has billing.*, and with Stripe its webhook, its pages and its chores.
func (s *Service) Part(parts *api.Parts) (api.Part, error) {
	part := api.Part{Leave: s.leave, Tools: []*api.Tool{
		api.Define(api.Tool{Name: "billing.plans", Scope: api.AnyKey, Keyless: true, Description: "List the plans, with their prices and limits."}, s.list),
		api.Define(api.Tool{Name: "billing.status", Scope: api.Read, Description: "Show your plan, and how much of each quota you have used."}, statusOf(parts)),
		api.Define(api.Tool{Name: "billing.checkout", Write: true, SecretResult: true, Description: "Get a link at which a person pays for a plan."}, s.checkout),
	}}
	s.registerMetric()
	if s.mode == Off {
		return part, nil
	}
	if s.PublicURL == "" {
		return part, errors.New("MCPHOST_PUBLIC_URL is not set, and Stripe's checkout needs it to return to")
	}
	part.Pages = map[string]http.HandlerFunc{"POST /billing/webhook": s.serveWebhook, "GET " + donePath: serveDone, "GET " + cancelPath: serveCancel}
	part.Probes = map[string]func(context.Context) error{"billing": s.account.probe}
	part.Chores = []api.Chore{
		{Name: "sync subscriptions", Every: time.Minute, Run: s.syncDue},
		{Name: "emit meter", Every: 5 * time.Minute, Run: func(ctx context.Context, now time.Time) error {
			_, err := s.Emit(ctx, now)
			return err
		}},
		api.Pruning("billing", s.prune),
	}
	return part, nil
}

type planList struct {
	Plans []*plan.Plan `json:"plans"`
	Mode  Mode         `json:"billing_mode"`
}

func (s *Service) list(context.Context, *api.Caller, struct{}) (planList, error) {
	return planList{s.Plans.All, s.mode}, nil
}

type status struct {
	Plan  string             `json:"plan"`
	Usage map[plan.Quota]use `json:"usage"`
}

type use struct {
	Used     int64     `json:"used"`
	Limit    int64     `json:"limit"`
	ResetsAt time.Time `json:"resets_at,omitzero"`
}

func statusOf(parts *api.Parts) func(context.Context, *api.Caller, struct{}) (status, error) {
	return func(ctx context.Context, caller *api.Caller, _ struct{}) (status, error) {
		result := status{caller.Plan.Name, map[plan.Quota]use{}}
		uses, err := parts.Usage(ctx, caller.Tenant)
		for _, u := range uses {
			result.Usage[u.Quota] = use{u.Used, caller.Plan.Limits[u.Quota], u.ResetsAt.UTC()}
		}
		return result, err
	}
}

// prune keeps sent events for longer than a billing period, and Stripe's own for as long as it can send them again.
func (s *Service) prune(ctx context.Context, now time.Time) error {
	before := now.Add(-45 * 24 * time.Hour).UnixMilli()
	return errors.Join(
		s.DB.Drain(ctx, "billing", `DELETE FROM webhook_events WHERE id IN (SELECT id FROM webhook_events WHERE received_at < $1 LIMIT 1000)`, before),
		s.DB.Drain(ctx, "billing", `DELETE FROM meter_events WHERE id IN (SELECT id FROM meter_events
			WHERE stamped_at < $1 AND customer NOT IN (SELECT customer FROM meter_events WHERE NOT sent) LIMIT 1000)`, before),
		s.DB.Drain(ctx, "billing", `DELETE FROM billing_customers
			WHERE tenant IS NULL AND sync_at IS NULL AND unsent = 0 AND id NOT IN (SELECT customer FROM meter_events WHERE NOT sent)`),
	)
}
