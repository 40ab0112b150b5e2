package status

import (
	"context"
	"crypto/rand"
	"slices"
	"strings"
	"time"

	"mcpgate/host/database"
	"mcpgate/host/fault"
	"mcpgate/internal/printable"
	"mcpgate/mcpcore"
)

// An Impact is how much of its components an incident takes down.
type Impact string

// The impacts.
const (
	Partial Impact = "partial"
	Major   Impact = "major"
)

// An Incident is a failure that tenants are told of.
type Incident struct {
	ID         string    `json:"id"`
	Title      string    `json:"title"`
	Impact     Impact    `json:"impact"`
	Components []string  `json:"components"`
	Since      time.Time `json:"since"`
	// probe is the component whose probe opened it. It is nil if the operator did.
	probe *string
}

func newIncident(title string, impact Impact, components []string, since time.Time) Incident {
	return Incident{ID: "inc_" + strings.ToLower(rand.Text()[:8]), Title: title, Impact: impact, Components: components, Since: since.UTC().Truncate(time.Second)}
}

// Open announces an incident, which lasts until [Service.Close].
func (s *Service) Open(ctx context.Context, title string, impact Impact, affected []string) (Incident, error) {
	title, affected = printable.Cut(printable.Line(title), 600), slices.Compact(slices.Sorted(slices.Values(affected)))
	switch {
	case title == "":
		return Incident{}, fault.ArgsInvalid.Errorf("the title is empty").With("field", "title")
	case impact != Partial && impact != Major:
		return Incident{}, fault.ArgsInvalid.Errorf("the impact must be partial or major").With("field", "impact")
	case len(affected) == 0 || slices.ContainsFunc(affected, func(name string) bool { return !slices.Contains(components, name) }):
		return Incident{}, fault.ArgsInvalid.Errorf("the components must be one or more of %s", strings.Join(components, ", ")).With("field", "components")
	}
	incident := newIncident(title, impact, affected, time.Now())
	if err := s.store(ctx, incident, nil); err != nil {
		return Incident{}, err
	}
	_ = s.refresh(ctx) // it is stored, and the chore reads it soon
	return incident, nil
}

// Close ends an incident. One whose probe still fails opens again.
func (s *Service) Close(ctx context.Context, id string) error {
	closed, err := s.change(ctx, `DELETE FROM incidents WHERE id = $1`, printable.Line(id))
	if err == nil && !closed {
		return fault.IncidentNotFound.Errorf("%s is not an open incident; /status.json lists those", mcpcore.Quote(id))
	}
	_ = s.refresh(ctx) // as in Open
	return err
}

// store keeps one incident for each probe, however many replicas see it fail.
func (s *Service) store(ctx context.Context, i Incident, failedAt *int64) error {
	_, err := s.change(ctx, `INSERT INTO incidents (id, title, impact, components, opened_at, probe, failed_at) VALUES ($1, $2, $3, $4, $5, $6, $7)
		ON CONFLICT (probe) DO UPDATE SET failed_at = excluded.failed_at WHERE excluded.failed_at > incidents.failed_at`,
		i.ID, i.Title, string(i.Impact), strings.Join(i.Components, " "), i.Since.UnixMilli(), i.probe, failedAt)
	return err
}

func (s *Service) change(ctx context.Context, statement string, args ...any) (changed bool, err error) {
	err = s.o.DB.Write(ctx, "incidents", func(tx database.Session) error {
		rows, err := tx.Exec(ctx, statement, args...)
		changed = rows > 0
		return err
	})
	return changed, err
}

func (s *Service) readIncidents(ctx context.Context) (open []Incident, _ error) {
	var rows []struct {
		ID         string  `db:"id"`
		Title      string  `db:"title"`
		Impact     Impact  `db:"impact"`
		Components string  `db:"components"`
		OpenedAt   int64   `db:"opened_at"`
		Probe      *string `db:"probe"`
	}
	err := s.o.DB.Select(ctx, &rows, `SELECT id, title, impact, components, opened_at, probe FROM incidents ORDER BY opened_at, id`)
	for _, r := range rows {
		open = append(open, Incident{r.ID, r.Title, r.Impact, strings.Fields(r.Components), time.UnixMilli(r.OpenedAt).UTC(), r.Probe})
	}
	return open, err
}

func (s *Service) hasStored(probe string) bool {
	return slices.ContainsFunc(s.stored, func(i Incident) bool { return i.probe != nil && *i.probe == probe })
}
