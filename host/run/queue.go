package run

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"mcpgate/host/api"
	"mcpgate/host/database"
	"mcpgate/host/fault"
	"mcpgate/host/plan"
	"mcpgate/host/tool"
	"mcpgate/host/usage"
	"mcpgate/mcpcore"
)

const (
	// maxOpen bounds a tenant's queue. Schedules may pass it, by one run each.
	maxOpen = 100
	// lease is how long a replica may be silent before its runs are taken for lost.
	lease = 30 * time.Second
	// longestRun caps a plan's job_max_s.
	longestRun = 12 * time.Hour
	// leastOutcomeBytes is what a smaller outcome counts as, which bounds how many a large one displaces.
	leastOutcomeBytes = 1 << 10
)

// A Request asks for a run. Its job has been through [tool.Service.CheckJob].
type Request struct {
	tool.Job
	Tenant, KeyID string
	TriggerID     string
	Manual        bool
}

// KeyID returns what a run or a trigger keeps of its caller's key: the id of a limited one, or else nothing.
func KeyID(caller *api.Caller) string {
	if caller.Has(api.Everything) {
		return ""
	}
	return caller.KeyID
}

// Queued is the result of a tool that starts a run.
type Queued struct {
	RunID  string `json:"run_id"`
	Status Status `json:"status"`
}

func (s *Service) queueJob(ctx context.Context, caller *api.Caller, job tool.Job) (any, error) {
	var queued Queued
	err := s.DB.Write(ctx, caller.Tenant, func(tx database.Session) (err error) {
		queued, err = s.Queue(ctx, tx, caller, job, "")
		return err
	})
	return queued, err
}

// Queue adds a run that a caller asks for, perhaps by firing a trigger, in a write of its tenant.
func (s *Service) Queue(ctx context.Context, tx database.Session, caller *api.Caller, job tool.Job, triggerID string) (Queued, error) {
	open, err := openRuns(ctx, tx, caller.Tenant)
	if err != nil {
		return Queued{}, err
	}
	if len(open) >= maxOpen {
		return Queued{}, fault.ConcurrencyExceeded.Errorf("you have %d runs queued or running, which is the limit; wait for one with host.runs.wait, or cancel some", len(open)).
			AtCapacity("tenant", int64(len(open)), maxOpen, time.Second)
	}
	if err := tool.CountJob(ctx, tx, caller); err != nil {
		return Queued{}, err
	}
	return s.add(ctx, tx, caller.Plan, Request{Job: job, Tenant: caller.Tenant, KeyID: KeyID(caller), TriggerID: triggerID, Manual: triggerID != ""})
}

// Fire adds the run of a schedule, in a write of its tenant. That is skipped if the trigger's last is under way.
func (s *Service) Fire(ctx context.Context, tx database.Session, p *plan.Plan, request Request) (Queued, error) {
	open, err := openRuns(ctx, tx, request.Tenant)
	if err != nil {
		return Queued{}, err
	}
	if !slices.ContainsFunc(open, func(r record) bool { return r.TriggerID == request.TriggerID }) {
		return s.add(ctx, tx, p, request)
	}
	skipped, err := insert(ctx, tx, request)
	if err != nil {
		return Queued{}, err
	}
	return Queued{skipped.ID, StatusSkipped}, s.end(ctx, tx, skipped, outcome{status: StatusSkipped})
}

// Start queues a piece of [Work], or returns the tenant's run of it that is still open.
func (s *Service) Start(ctx context.Context, caller *api.Caller, work string) (queued Queued, _ error) {
	err := s.DB.Write(ctx, caller.Tenant, func(tx database.Session) error {
		open, err := openRuns(ctx, tx, caller.Tenant)
		if i := slices.IndexFunc(open, func(r record) bool { return r.Tool == work }); i >= 0 {
			queued = Queued{open[i].ID, open[i].Status}
		} else if err == nil {
			queued, err = s.add(ctx, tx, caller.Plan, Request{Job: tool.Job{Name: work}, Tenant: caller.Tenant})
		}
		return err
	})
	return queued, err
}

// openRuns returns them oldest first. The engines are kept from ordering them, which they might do by reading all of the tenant's runs.
func openRuns(ctx context.Context, from database.Session, tenant string) (open []record, _ error) {
	err := from.Select(ctx, &open, `SELECT tenant, id, tool, version, trigger_id, status, job FROM runs WHERE tenant = $1 AND finished_at IS NULL`, tenant)
	slices.SortFunc(open, byAge)
	return open, err
}

func slotsTaken(ctx context.Context, from database.Session, tenant string) (taken int64, err error) {
	_, err = from.Get(ctx, &taken, `SELECT count(*) FROM runs WHERE tenant = $1 AND lease_until IS NOT NULL`, tenant)
	return taken, err
}

func insert(ctx context.Context, tx database.Session, r Request) (record, error) {
	now := time.Now()
	id := tool.NewCallID(now)
	_, err := tx.Exec(ctx, `INSERT INTO runs (tenant, id, tool, version, trigger_id, manual, key_id, status, queued_at, args) VALUES ($1, $2, $3, $4, $5, $6, $7, 'queued', $8, $9)`,
		r.Tenant, id, r.Name, r.Version, r.TriggerID, r.Manual, r.KeyID, now.UnixMilli(), []byte(r.Args))
	return record{Tenant: r.Tenant, ID: id, TriggerID: r.TriggerID, Status: StatusQueued}, err
}

func (s *Service) add(ctx context.Context, tx database.Session, p *plan.Plan, request Request) (Queued, error) {
	r, err := insert(ctx, tx, request)
	if err != nil {
		return Queued{}, err
	}
	return Queued{r.ID, StatusQueued}, s.fillSlots(ctx, tx, r.Tenant, p)
}

// fillSlots gives jobs to a tenant's oldest runs. The others have none, so its backlog is never ahead of another tenant's run.
func (s *Service) fillSlots(ctx context.Context, tx database.Session, tenant string, p *plan.Plan) error {
	taken, err := slotsTaken(ctx, tx, tenant)
	free := max(1, p.Limits[plan.JobsConcurrent]) - taken
	if err != nil || free <= 0 {
		return err
	}
	open, err := openRuns(ctx, tx, tenant)
	for _, r := range open {
		if err == nil && r.Job == nil && free > 0 {
			err = s.giveJob(ctx, tx, r)
			free--
		}
	}
	return err
}

// giveJob starts a queued run's lease. It keeps a job that no replica has taken yet, and with it the run's age.
func (s *Service) giveJob(ctx context.Context, tx database.Session, r record) error {
	place, err := s.placeOf(ctx, tx, r)
	if err != nil {
		return err
	}
	waiting := false
	if r.Job != nil {
		if waiting, err = s.Jobs.Move(ctx, tx, *r.Job, place); err != nil {
			return err
		}
	}
	if !waiting {
		id, err := s.Jobs.Insert(ctx, tx, jobArgs{r.Tenant, r.ID}, place)
		if err != nil {
			return err
		}
		r.Job = &id
	}
	_, err = tx.Exec(ctx, `UPDATE runs SET job = $3, lease_until = $4 WHERE tenant = $1 AND id = $2`, r.Tenant, r.ID, *r.Job, leaseEnd())
	return err
}

func leaseEnd() int64 { return time.Now().Add(lease).UnixMilli() }

func timeLimit(p *plan.Plan) time.Duration {
	return time.Duration(min(max(1, p.Limits[plan.JobMaxS]), int64(longestRun.Seconds()))) * time.Second
}

// An outcome is how a run ended.
type outcome struct {
	status Status
	code   fault.Code
	// value is the result, or the error's data.
	value jsontext.Value
}

func failed(failure *fault.Error) outcome {
	var data mcpcore.Object
	data.Add("detail", mcpcore.String(failure.Detail))
	for _, field := range failure.Fields {
		data.Add(field.Name, field.Value)
	}
	return outcome{statusOfFailure(failure.Code), failure.Code, data.JSON()}
}

func statusOfFailure(code fault.Code) Status {
	if code == fault.ToolTimeout || code == fault.CallTimeout || code == fault.UpstreamTimeout {
		return StatusTimeout
	}
	return StatusError
}

func errInterrupted() *fault.Error {
	return fault.RunInterrupted.Errorf("the host stopped during the run, which may have had effects and is not repeated; check what it has done before you run it again").AfterRunning()
}

// end closes an open run. That does not free its slot, since its code may not have stopped yet.
func (s *Service) end(ctx context.Context, tx database.Session, r record, o outcome) error {
	p, _, err := s.Tenants.Standing(ctx, tx, r.Tenant)
	if err != nil {
		return err
	}
	// The run outlives its row in calls, which alone would look like a plain call.
	now := time.Now()
	expires := now.Add(p.Retention() + timeLimit(p) + time.Hour)
	_, err = tx.Get(ctx, &r, `UPDATE runs SET status = $3, error_code = $4, finished_at = $5, expires_at = $6, args = NULL WHERE tenant = $1 AND id = $2
		RETURNING tool, status, started_at`, r.Tenant, r.ID, string(o.status), string(o.code), now.UnixMilli(), expires.UnixMilli())
	work := r.work(p, now)
	if err == nil {
		err = usage.Add(ctx, tx, work)
	}
	if err == nil && work.Took > 0 {
		_, err = timeHeld(r.Tenant).Add(ctx, tx, now, work.Took.Milliseconds())
	}
	if err == nil && o.value != nil {
		err = keepOutcome(ctx, tx, r, o.value, p.Limits[plan.StateBytesMax])
	}
	tx.Notify(topic(r.ID))
	if err != nil || r.TriggerID == "" {
		return err
	}
	return s.OnEnd(ctx, tx, Ended{Tenant: r.Tenant, TriggerID: r.TriggerID, RunID: r.ID, Status: o.status, ErrorCode: string(o.code)})
}

// work is what a run that has ended adds to its tenant's usage.
func (r record) work(p *plan.Plan, now time.Time) usage.Work {
	work := usage.Work{Tenant: r.Tenant, Plan: p, Tool: r.Tool, Origin: usage.Job, Status: string(r.Status), Started: now}
	if r.TriggerID != "" {
		work.Origin = usage.Scheduled
	}
	if r.StartedAt != nil {
		work.Started = time.UnixMilli(*r.StartedAt)
		work.Took = max(0, now.Sub(work.Started))
	}
	return work
}

// keepOutcome stores one, and drops the tenant's oldest to stay within a number of bytes.
func keepOutcome(ctx context.Context, tx database.Session, r record, value []byte, budget int64) error {
	var last struct {
		Offset int64 `db:"outcome_offset"`
		Size   int64 `db:"size"`
	}
	if _, err := tx.Get(ctx, &last, `SELECT outcome_offset, length(outcome) AS size FROM runs WHERE tenant = $1 AND outcome_offset IS NOT NULL ORDER BY outcome_offset DESC LIMIT 1`, r.Tenant); err != nil {
		return err
	}
	offset := last.Offset + max(last.Size, leastOutcomeBytes)
	_, err := tx.Exec(ctx, `UPDATE runs SET outcome = NULL, outcome_offset = NULL WHERE tenant = $1 AND id IN (
		SELECT id FROM runs WHERE tenant = $1 AND outcome_offset < $2 ORDER BY outcome_offset LIMIT 2000)`, r.Tenant, offset+int64(len(value))-budget)
	if err == nil {
		_, err = tx.Exec(ctx, `UPDATE runs SET outcome = $3, outcome_offset = $4 WHERE tenant = $1 AND id = $2`, r.Tenant, r.ID, value, offset)
	}
	return err
}

// release ends a run unless it has ended, and passes its slot on.
func (s *Service) release(ctx context.Context, tx database.Session, r record, o outcome) error {
	if r.Status.isOpen() {
		if err := s.end(ctx, tx, r, o); err != nil {
			return err
		}
	}
	if _, err := tx.Exec(ctx, `UPDATE runs SET job = NULL, lease_until = NULL WHERE tenant = $1 AND id = $2`, r.Tenant, r.ID); err != nil {
		return err
	}
	p, _, err := s.Tenants.Standing(ctx, tx, r.Tenant)
	if err != nil {
		return err
	}
	return s.fillSlots(ctx, tx, r.Tenant, p)
}

// recoverLapsed deals with the runs whose leases have run out. A failure with one does not hold up the others.
func (s *Service) recoverLapsed(ctx context.Context, now time.Time) (failure error) {
	var lapsed []record
	if err := s.DB.Select(ctx, &lapsed, `SELECT tenant, id FROM runs WHERE lease_until <= $1`, now.UnixMilli()); err != nil {
		return err
	}
	for _, r := range lapsed {
		err := s.DB.Write(ctx, r.Tenant, func(tx database.Session) error {
			found, err := tx.Get(ctx, &r, `SELECT `+columns+` FROM runs WHERE tenant = $1 AND id = $2 AND lease_until <= $3`, r.Tenant, r.ID, now.UnixMilli())
			switch {
			case !found:
				return err
			case r.Status == StatusQueued:
				return s.giveJob(ctx, tx, r)
			}
			return s.release(ctx, tx, r, failed(errInterrupted()))
		})
		failure = cmp.Or(failure, err)
	}
	return failure
}

// stop cancels an open run. If it is running, its replica hears of that, stops the code, and then frees the slot.
func (s *Service) stop(ctx context.Context, tx database.Session, r record) error {
	if r.Status == StatusQueued && r.Job != nil {
		return s.release(ctx, tx, r, outcome{status: StatusCancelled})
	}
	return s.end(ctx, tx, r, outcome{status: StatusCancelled})
}

func (s *Service) cancelAll(ctx context.Context, tenant string) error {
	return s.DB.Write(ctx, tenant, func(tx database.Session) error {
		open, err := openRuns(ctx, tx, tenant)
		for _, r := range slices.Backward(open) { // so that none is left to take a slot that is freed
			if err == nil {
				err = s.stop(ctx, tx, r)
			}
		}
		return err
	})
}
