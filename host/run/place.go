package run

import (
	"context"
	"time"

	"mcpgate/host/database"
	"mcpgate/host/jobs"
	"mcpgate/host/tool"
)

// timeHeld counts the milliseconds for which a tenant's runs have held workers.
func timeHeld(tenant string) database.Counter {
	return database.Counter{Subject: tenant, Name: "run_milliseconds", Window: time.Hour}
}

// priorityOf puts first those who have held workers least.
func priorityOf(held time.Duration) int {
	switch {
	case held < 10*time.Second:
		return 1
	case held < time.Minute:
		return 2
	case held < 10*time.Minute:
		return 3
	}
	return 4
}

// placeOf says where a run waits for a worker, as things stand now.
func (s *Service) placeOf(ctx context.Context, tx database.Session, r record) (jobs.Place, error) {
	held, err := timeHeld(r.Tenant).Used(ctx, tx, time.Now())
	if err != nil {
		return jobs.Place{}, err
	}
	queue, err := s.queueOf(ctx, tx, r)
	return jobs.Place{Queue: queue, Priority: priorityOf(time.Duration(held) * time.Millisecond)}, err
}

func (s *Service) queueOf(ctx context.Context, tx database.Session, r record) (string, error) {
	if _, ofHost := s.works[r.Tool]; ofHost {
		return jobs.LightRuns, nil
	}
	if light, err := tool.IsLight(ctx, tx, r.Tool, r.Version); light || err != nil {
		return jobs.LightRuns, err
	}
	p, _, err := s.Tenants.Standing(ctx, tx, r.Tenant)
	if p.Name == s.DefaultPlan {
		return jobs.DefaultPlanRuns, err
	}
	return jobs.Runs, err
}
