// Package status probes the host's components, and keeps its incidents.
package status

import (
	"context"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"mcpgate/host/api"
	"mcpgate/host/database"
)

// A State is that of the host, or of one component.
type State string

// The states, from best to worst.
const (
	Operational State = "operational"
	Degraded    State = "degraded"
	Outage      State = "outage"
)

// An Impact is how much of its components an incident takes down.
type Impact string

// The impacts.
const (
	Partial Impact = "partial"
	Major   Impact = "major"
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

// An Incident is a failure that tenants are told of.
type Incident struct {
	ID         string    `json:"id"`
	Title      string    `json:"title"`
	Impact     Impact    `json:"impact"`
	Components []string  `json:"components"`
	Since      time.Time `json:"since"`
}

// A Service is safe for concurrent use.
type Service struct {
	db     *database.DB
	report atomic.Pointer[Report]
}

// New returns the status of the host whose database this is.
func New(db *database.DB) *Service {
	s := &Service{db: db}
	s.report.Store(reportOf(nil))
	return s
}

// Part keeps [Service.Current] up to date.
func (s *Service) Part() api.Part {
	return api.Part{Chores: []api.Chore{{Name: "read incidents", Every: 5 * time.Second, Run: s.refresh}}}
}

// Current answers from memory, so it works while the database does not. It is at most a few seconds old.
func (s *Service) Current() *Report { return s.report.Load() }

func (s *Service) refresh(ctx context.Context, _ time.Time) error {
	var rows []struct {
		ID         string `db:"id"`
		Title      string `db:"title"`
		Impact     Impact `db:"impact"`
		Components string `db:"components"`
		OpenedAt   int64  `db:"opened_at"`
	}
	if err := s.db.Select(ctx, &rows, `SELECT id, title, impact, components, opened_at FROM incidents ORDER BY opened_at, id`); err != nil {
		return err
	}
	var open []Incident
	for _, row := range rows {
		open = append(open, Incident{row.ID, row.Title, row.Impact, strings.Fields(row.Components), time.UnixMilli(row.OpenedAt).UTC().Truncate(time.Second)})
	}
	s.report.Store(reportOf(open))
	return nil
}

func reportOf(open []Incident) *Report {
	report := &Report{State: stateOf(open), Incidents: open}
	for _, name := range components {
		own := slices.DeleteFunc(slices.Clone(open), func(i Incident) bool { return !slices.Contains(i.Components, name) })
		report.Components = append(report.Components, Component{name, stateOf(own)})
	}
	return report
}

func stateOf(open []Incident) State {
	switch {
	case slices.ContainsFunc(open, func(i Incident) bool { return i.Impact == Major }):
		return Outage
	case len(open) > 0:
		return Degraded
	}
	return Operational
}
