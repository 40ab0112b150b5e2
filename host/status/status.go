// Package status probes the host's components, and keeps its incidents.
package status

import (
	"cmp"
	"context"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"mcpgate/host/api"
	"mcpgate/host/database"
	"mcpgate/host/fault"
)

// A State is that of the host, or of one component.
type State string

// The states, from best to worst.
const (
	Operational State = "operational"
	Degraded    State = "degraded"
	Outage      State = "outage"
)

// components are those of the status page.
var components = []string{"mcp", "exec", "billing", "claim"}

// A Report is the content of /status.json. It is shared, and must not be changed.
type Report struct {
	State      State       `json:"state"`
	Components []Component `json:"components"`
	// Incidents are the open ones, oldest first.
	Incidents []Incident `json:"incidents_open"`
}

// A Component is a part of the host that can fail by itself.
type Component struct {
	Name  string `json:"name"`
	State State  `json:"state"`
}

// Options configure a [Service]. The operator's commands need only DB.
type Options struct {
	DB *database.DB
	// Parts have the probes.
	Parts     *api.Parts
	PublicURL string
	Log       *slog.Logger
	Metrics   prometheus.Registerer
}

// A Service is safe for concurrent use.
type Service struct {
	o      Options
	report atomic.Pointer[Report]

	// mu guards the rest. It is held over a read of the database, so that an older one never replaces a newer.
	mu     sync.Mutex
	stored []Incident
	// probed are the components that are switched on.
	probed []string
	// streaks are this replica's, by component.
	streaks map[string]*streak
}

// New returns the status of the host whose database this is.
func New(o Options) *Service {
	o.Log = cmp.Or(o.Log, slog.Default())
	s := &Service{o: o, streaks: map[string]*streak{}}
	for _, name := range components {
		s.streaks[name] = &streak{}
	}
	s.publish()
	promauto.With(o.Metrics).NewGaugeFunc(prometheus.GaugeOpts{Name: "mcpgate_host_incidents_open", Help: "Incidents on the host's status page."},
		func() float64 { return float64(len(s.Current().Incidents)) })
	return s
}

// Part keeps [Service.Current] up to date.
func (s *Service) Part() api.Part {
	return api.Part{
		Probes: map[string]func(context.Context) error{"mcp": s.beat},
		Chores: []api.Chore{
			{Name: "probe", Every: probeInterval, Run: s.probe},
			{Name: "read incidents", Every: 5 * time.Second, Run: func(ctx context.Context, _ time.Time) error { return s.refresh(ctx) }},
		},
	}
}

// NoteProbes is for when the parts are complete. A component that has no probe is switched off, and is shown only during an incident.
func (s *Service) NoteProbes() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, part := range s.o.Parts.All {
		s.probed = slices.AppendSeq(s.probed, maps.Keys(part.Probes))
	}
	s.publish()
}

// Current answers from memory, so it works while the database does not. It is at most a few seconds old.
func (s *Service) Current() *Report { return s.report.Load() }

// refresh keeps the incidents that it last read if it cannot read them now.
func (s *Service) refresh(ctx context.Context) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	stored, err := s.readIncidents(ctx)
	if err == nil {
		s.stored = stored
	}
	s.publish()
	return err
}

func (s *Service) publish() {
	open := slices.Clone(s.stored)
	for _, name := range components {
		if unsaved := s.streaks[name].unsaved; unsaved != nil && !s.hasStored(name) {
			open = append(open, *unsaved)
		}
	}
	report := &Report{State: stateOf(open), Incidents: open}
	for _, name := range components {
		own := slices.DeleteFunc(slices.Clone(open), func(i Incident) bool { return !slices.Contains(i.Components, name) })
		if len(own) > 0 || slices.Contains(s.probed, name) {
			report.Components = append(report.Components, Component{name, stateOf(own)})
		}
	}
	s.report.Store(report)
}

func isMajor(i Incident) bool { return i.Impact == Major }

func stateOf(open []Incident) State {
	switch {
	case slices.ContainsFunc(open, isMajor):
		return Outage
	case len(open) > 0:
		return Degraded
	}
	return Operational
}

// RetryAfter is how long a client should wait during an incident.
const RetryAfter = time.Minute

// codesOfAnIncident are those that a failure of the host can explain.
var codesOfAnIncident = []fault.Code{fault.Storage, fault.Internal, fault.ExecUnavailable, fault.CallTimeout, fault.RateLimitedHost}

// Annotate returns an error with the worst open incident, if there is one that may explain it.
func (s *Service) Annotate(failure *fault.Error) *fault.Error {
	open := s.Current().Incidents
	if len(open) == 0 || !slices.Contains(codesOfAnIncident, failure.Code) {
		return failure
	}
	worst, annotated := open[max(0, slices.IndexFunc(open, isMajor))], *failure
	annotated.Fields = slices.Clip(annotated.Fields)
	return annotated.With("incident", struct {
		ID         string    `json:"id"`
		Since      time.Time `json:"since"`
		StatusURL  string    `json:"status_url"`
		Impact     Impact    `json:"impact"`
		RetryAfter float64   `json:"retry_after_s"`
	}{worst.ID, worst.Since, s.o.PublicURL + "/status", worst.Impact, RetryAfter.Seconds()})
}
