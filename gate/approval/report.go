package approval

import (
	"context"
	"log/slog"
	"net/http"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"mcpgate/gate/identity"
	"mcpgate/gate/store"
)

// An event is a step in the life of a request. docs/approval.md explains each.
type event string

const (
	eventRequested   event = "requested"
	eventApproved    event = "approved"
	eventDenied      event = "denied"
	eventUsed        event = "used"
	eventRefused     event = "refused"
	eventUnconfirmed event = "unconfirmed"
)

func eventOf(d *store.Decision) event {
	if d.Approved {
		return eventApproved
	}
	return eventDenied
}

// A Reporter has the log, the metrics and the webhook sender that all services share, across reloads.
type Reporter struct {
	log              *slog.Logger
	events, webhooks *prometheus.CounterVec

	lifetime     context.Context
	client       *http.Client
	webhookSlots chan struct{}
}

// NewReporter returns a reporter that gives up its webhooks when lifetime ends. The registerer may be nil.
func NewReporter(lifetime context.Context, log *slog.Logger, registerer prometheus.Registerer) *Reporter {
	factory := promauto.With(registerer)
	return &Reporter{
		log: log,
		events: factory.NewCounterVec(prometheus.CounterOpts{
			Name: "mcpgate_approvals_total", Help: "Requests for approval, decisions on them, and the calls that used one.",
		}, []string{"endpoint", "event"}),
		webhooks: factory.NewCounterVec(prometheus.CounterOpts{
			Name: "mcpgate_approval_webhooks_total", Help: "Announcements of a request for approval, by how they ended.",
		}, []string{"endpoint", "outcome"}),
		lifetime: lifetime, client: newWebhookClient(), webhookSlots: make(chan struct{}, maxWebhooksAtOnce),
	}
}

// ReportTo must be called before the service is used.
func (s *Service) ReportTo(r *Reporter) {
	s.reporter = r
	// Prometheus sees no increase in a series that first appears at 1.
	for _, e := range []event{eventRequested, eventApproved, eventDenied, eventUsed, eventRefused, eventUnconfirmed} {
		r.events.WithLabelValues(s.Endpoint, string(e))
	}
	for _, outcome := range []string{webhookSent, webhookFailed} {
		r.webhooks.WithLabelValues(s.Endpoint, outcome)
	}
}

func (s *Service) count(e event) { s.reporter.events.WithLabelValues(s.Endpoint, string(e)).Inc() }

// audit records what a person did with a request. A reason may quote the arguments, so it is left out.
func (s *Service) audit(ctx context.Context, r *Request, person *identity.Caller, a *store.Approval, e event) {
	s.count(e)
	s.reporter.log.LogAttrs(ctx, slog.LevelInfo, "audit",
		slog.String("requestId", r.RequestID),
		slog.String("endpoint", s.Endpoint),
		slog.String("actor", a.Actor["id"]),
		slog.String("address", r.Address.Unmap().String()),
		slog.String("tool", a.Tool),
		slog.String("outcome", string(e)),
		slog.String("source", a.Source),
		slog.String("method", "approval"),
		slog.String("approval", a.Reference()),
		slog.String("approver", person.Actor["id"]),
		slog.String("configVersion", s.ConfigVersion),
	)
}
