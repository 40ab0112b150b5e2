package schedule

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"mcpgate/host/database"
	"mcpgate/host/plan"
	"mcpgate/host/run"
	"mcpgate/host/tenant"
	"mcpgate/mcpcore"
)

// failuresToAnnounce is the length of a series of failures at which the owner is told, once.
const failuresToAnnounce = 3

// earliest is when a plan lets a trigger fire again. A downgrade or a change of the clock can bring its times closer than that.
func (t *trigger) earliest(p *plan.Plan) time.Time {
	return time.Unix(t.LastAt/1000+min(p.Limits[plan.ScheduleMinIntervalS], int64(horizon.Seconds())), 0)
}

// advance sets the next firing, which makes one of all that were missed before now.
func (t *trigger) advance(c *cron, p *plan.Plan, now time.Time) {
	t.NextAt = new(c.next(later(now, t.earliest(p).Add(-time.Second))).UnixMilli())
}

// fireDue goes on after a failure, so that one tenant holds up no other.
func (s *Service) fireDue(ctx context.Context, now time.Time) (failure error) {
	var due []trigger
	if err := s.DB.Select(ctx, &due, `SELECT tenant, id FROM triggers WHERE next_at <= $1 ORDER BY next_at`, now.UnixMilli()); err != nil {
		return err
	}
	for _, t := range due {
		failure = cmp.Or(failure, s.DB.Write(ctx, t.Tenant, func(tx database.Session) error { return s.fire(ctx, tx, &t, now) }))
	}
	return failure
}

// fire queues a trigger's run and advances it, unless another replica has. Since that is one write, a firing makes exactly one run.
func (s *Service) fire(ctx context.Context, tx database.Session, t *trigger, now time.Time) error {
	if found, err := tx.Get(ctx, t, selectTriggers+` AND t.id = $2 AND t.next_at <= $3`, t.Tenant, t.ID, now.UnixMilli()); !found {
		return err
	}
	p, enabled, err := s.Tenants.Standing(ctx, tx, t.Tenant)
	if err != nil {
		return err
	}
	if lasts, err := t.keyLasts(ctx, tx); err != nil {
		return err
	} else if !lasts {
		return s.pauseWithItsKey(ctx, tx, t)
	}
	if enabled && !now.Before(t.earliest(p)) {
		queued, err := s.Runs.Fire(ctx, tx, p, run.Request{Job: t.job(), Tenant: t.Tenant, KeyID: t.KeyID, TriggerID: t.ID})
		if err != nil {
			return err
		}
		t.LastAt, t.LastRunID = max(*t.NextAt, t.earliest(p).UnixMilli()), queued.RunID
	}
	t.NextAt = nil // and so it stays if its zone is gone, which host.trigger.resume then says
	if c, err := parseCron(t.Schedule, t.Timezone); err == nil {
		t.advance(c, p, now)
	}
	return t.saveState(ctx, tx)
}

func (t *trigger) keyLasts(ctx context.Context, from database.Session) (bool, error) {
	return from.Get(ctx, new(int), `SELECT 1 FROM triggers t WHERE t.tenant = $1 AND t.id = $2 AND `+tenant.KeyLasts("t.key_id", "$3"), t.Tenant, t.ID, time.Now().UnixMilli())
}

const adviceWithoutKey = "the key that set it has ended; set it again with host.trigger.set, and then call host.trigger.resume"

func (s *Service) pauseWithItsKey(ctx context.Context, tx database.Session, t *trigger) error {
	t.NextAt = nil
	if err := t.saveState(ctx, tx); err != nil {
		return err
	}
	body := fmt.Sprintf("Your trigger %s is paused, since %s.", mcpcore.Quote(t.Name), adviceWithoutKey)
	return s.Messages.Announce(ctx, tx, []string{t.Tenant}, body, struct {
		Paused named `json:"trigger_paused"`
	}{named{t.ID, t.Name}})
}

// Delay returns how long the oldest firing that is due has waited.
func (s *Service) Delay(ctx context.Context) (time.Duration, error) {
	var due int64
	if found, err := s.DB.Get(ctx, &due, `SELECT next_at FROM triggers WHERE next_at IS NOT NULL ORDER BY next_at LIMIT 1`); !found {
		return 0, err
	}
	return max(0, time.Since(time.UnixMilli(due))), nil
}

type failing struct {
	ID       string `json:"id" db:"id"`
	Name     string `json:"name" db:"name"`
	Failures int64  `json:"streak_failed" db:"failures"`
	RunID    string `json:"run_id"`
	Error    string `json:"error"`
}

// countFailures passes over runs that were skipped or cancelled.
func (s *Service) countFailures(ctx context.Context, tx database.Session, ended run.Ended) error {
	if ended.Status == run.StatusDone {
		_, err := tx.Exec(ctx, `UPDATE triggers SET failures = 0 WHERE tenant = $1 AND id = $2 AND failures > 0`, ended.Tenant, ended.TriggerID)
		return err
	}
	if ended.ErrorCode == "" {
		return nil
	}
	t := failing{RunID: ended.RunID, Error: ended.ErrorCode}
	_, err := tx.Get(ctx, &t, `UPDATE triggers SET failures = failures + 1 WHERE tenant = $1 AND id = $2 RETURNING id, name, failures`, ended.Tenant, ended.TriggerID)
	if err != nil || t.Failures != failuresToAnnounce {
		return err
	}
	body := fmt.Sprintf("Your trigger %s has failed %d times in a row, last with %s; host.runs.get shows the run %s. "+
		"It goes on firing unless you pause it, and you are not told again until it has succeeded or been changed.", mcpcore.Quote(t.Name), t.Failures, t.Error, t.RunID)
	return s.Messages.Announce(ctx, tx, []string{ended.Tenant}, body, struct {
		Trigger failing `json:"trigger"`
	}{t})
}
