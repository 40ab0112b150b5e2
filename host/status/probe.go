package status

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"time"

	"mcpgate/host/database"
	"mcpgate/host/fault"
)

const (
	probeInterval    = time.Minute
	probeTimeout     = 10 * time.Second
	failuresToOpen   = 5
	successesToClose = 10
)

// titles say what tenants notice. A probe's own error is only logged, since it may name the operator's servers.
var titles = map[string]string{
	"mcp":     "Calls fail, because the host cannot use its database",
	"exec":    "Python, JavaScript and WebAssembly tools cannot run",
	"billing": "Payments are unavailable",
	"claim":   "Mail for claiming a tenant cannot be sent",
}

// A streak is what one replica's probes of a component have lately found.
type streak struct {
	failures, successes       int
	firstFailure, lastFailure time.Time
	// unsaved is an incident that the database has not taken yet. Until it does, this replica shows it by itself.
	unsaved *Incident
}

// beat probes what every call needs. A database that is full or read-only still answers reads.
func (s *Service) beat(ctx context.Context) error {
	return s.o.DB.WriteUnsynced(ctx, "heartbeat", func(tx database.Session) error {
		_, err := tx.Exec(ctx, `INSERT INTO heartbeat (one, beats) VALUES (1, 1) ON CONFLICT (one) DO UPDATE SET beats = heartbeat.beats + 1`)
		return err
	})
}

func (s *Service) probe(ctx context.Context, now time.Time) error {
	failures := make([]error, len(components))
	var probes sync.WaitGroup
	for i, name := range components {
		probes.Go(func() { failures[i] = s.check(ctx, name) })
	}
	if probes.Wait(); ctx.Err() != nil {
		return ctx.Err()
	}
	var err error
	for i, name := range components {
		if failures[i] != nil {
			s.o.Log.WarnContext(ctx, "a probe failed", "component", name, "error", cmp.Or(fault.From(failures[i]).Cause, failures[i]))
		}
		err = errors.Join(err, s.note(ctx, name, failures[i] != nil, now))
	}
	return errors.Join(err, s.refresh(ctx))
}

// check passes a component that has no probe, since that is switched off.
func (s *Service) check(ctx context.Context, component string) error {
	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	for _, part := range s.o.Parts.All {
		if probe := part.Probes[component]; probe != nil {
			if err := probe(ctx); err != nil {
				return err
			}
		}
	}
	return nil
}

// note opens an incident once any replica has failed often enough, and closes it once none has failed for long enough.
func (s *Service) note(ctx context.Context, component string, failed bool, now time.Time) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	run, stored := s.streaks[component], s.hasStored(component)
	run.add(failed, now)
	switch {
	case run.unsaved == nil && failed && (stored || run.failures >= failuresToOpen):
		impact := Partial
		if component == "mcp" {
			impact = Major
		}
		run.unsaved = new(newIncident(titles[component], impact, []string{component}, run.firstFailure))
		run.unsaved.probe = &component
		if !stored {
			s.o.Log.ErrorContext(ctx, "probes have opened an incident", "component", component)
		}
		s.publish()
	case run.unsaved == nil && stored && run.successes >= successesToClose:
		closed, err := s.change(ctx, `DELETE FROM incidents WHERE probe = $1 AND failed_at <= $2`, component, now.Add(-successesToClose*probeInterval).UnixMilli())
		if closed {
			s.o.Log.InfoContext(ctx, "probes have closed an incident", "component", component)
		}
		return err
	}
	if run.unsaved == nil {
		return nil
	}
	err := s.store(ctx, *run.unsaved, new(run.lastFailure.UnixMilli()))
	if err == nil {
		run.unsaved = nil
	}
	return err
}

func (run *streak) add(failed bool, now time.Time) {
	if !failed {
		run.failures, run.successes = 0, run.successes+1
		return
	}
	if run.failures == 0 {
		run.firstFailure = now
	}
	run.failures, run.successes, run.lastFailure = run.failures+1, 0, now
}
