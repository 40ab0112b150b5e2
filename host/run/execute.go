package run

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/riverqueue/river"

	"mcpgate/host/database"
	"mcpgate/host/fault"
	"mcpgate/host/jobs"
	"mcpgate/host/tool"
	"mcpgate/internal/wait"
)

// tick is how often a job stores its progress, and tries again what has failed.
const tick = time.Second

type jobArgs struct {
	Tenant string `json:"tenant"`
	RunID  string `json:"run"`
}

func (jobArgs) Kind() string { return "run" }

// An execution is one job's work on a run. Each of its writes first checks that the run is still that job's.
type execution struct {
	*Service
	run record
	job int64
	// light is set if the job came from [jobs.LightRuns], and so takes none of the host's slots.
	light bool
	// limit is the plan's job_max_s, once that has been read.
	limit time.Duration
	// begun is set while the run may be stored as running.
	begun    bool
	progress atomic.Pointer[jsontext.Value]
}

// held is the condition for a run that is still a job's.
const held = ` WHERE tenant = $1 AND id = $2 AND job = $3`

func (s *Service) execute(ctx context.Context, job *river.Job[jobArgs]) error {
	e := &execution{Service: s, job: job.ID, light: job.Queue == jobs.LightRuns, limit: longestRun}
	found, err := s.DB.Get(ctx, &e.run, `SELECT `+columns+`, args FROM runs`+held+` AND status = 'queued'`, job.Args.Tenant, job.Args.RunID, job.ID)
	if !found {
		return err
	}
	result, stoppedBy, err := e.performWatched(ctx)
	failure := fault.From(err)
	switch {
	case err == nil:
		return e.finish(ctx, outcome{status: StatusDone, value: result})
	case errors.Is(err, tool.ErrNotLight):
		return e.requeue(context.WithoutCancel(ctx))
	case ctx.Err() != nil && !failure.Ran: // River offers the job to another replica
		return errors.Join(ctx.Err(), e.unbegin(context.WithoutCancel(ctx)))
	case ctx.Err() != nil:
		failure = errInterrupted()
	case fault.Is(stoppedBy, fault.RunInterrupted) && !failure.Ran:
		// Unless it was cancelled, the run gets another job once its lease has run out.
		if err := e.unbegin(ctx); !fault.Is(err, fault.RunInterrupted) {
			return err
		}
	case stoppedBy != nil:
		failure = fault.From(stoppedBy)
	}
	if err := e.finish(ctx, failed(failure)); err != nil || failure.Code != fault.Internal {
		return err
	}
	return failure // for the operator's log
}

func (e *execution) performWatched(ctx context.Context) (_ jsontext.Value, stoppedBy, _ error) {
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil) // after a panic, so that the lease runs out
	var watching sync.WaitGroup
	watching.Go(func() {
		stoppedBy = e.watch(ctx)
		stop(stoppedBy)
	})
	result, err := e.performPatiently(ctx)
	stop(nil)
	watching.Wait()
	return result, stoppedBy, err
}

// performPatiently keeps a run queued while the host is full. If something else keeps it from starting, it waits for job_max_s.
func (e *execution) performPatiently(ctx context.Context) (jsontext.Value, error) {
	for since := time.Now(); ; {
		result, err := e.perform(ctx)
		if err == nil || fault.From(err).Ran {
			return result, err
		}
		switch fault.From(err).Code {
		case fault.ConcurrencyExceeded:
		case fault.ToolBuilding, fault.ExecUnavailable, fault.Storage:
			if time.Since(since) > e.limit {
				return nil, err
			}
		default:
			return nil, err
		}
		_ = e.unbegin(ctx) // if this fails, the run only looks as if it had started
		if wait.Sleep(ctx, tick) != nil {
			return nil, err
		}
	}
}

// perform finds its caller after the wait for a slot, during which a key or a plan may end.
func (e *execution) perform(ctx context.Context) (jsontext.Value, error) {
	if !e.light {
		release, err := e.Tools.AwaitJobSlot(ctx)
		if err != nil {
			return nil, err
		}
		defer release()
	}
	caller, err := e.Tenants.Resume(ctx, e.run.Tenant, e.run.KeyID)
	if err != nil {
		return nil, err
	}
	caller.RequestID, e.limit = e.run.ID, timeLimit(caller.Plan)
	work, ofHost := e.works[e.run.Tool]
	if !ofHost {
		return e.Tools.RunJob(ctx, caller, tool.Job{Name: e.run.Tool, Version: e.run.Version, Args: e.run.Args}, e.run.ID, e.limit, e)
	}
	if err := e.Begin(ctx); err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, e.limit)
	defer cancel()
	result, err := work.Do(ctx, caller, e.run.ID)
	switch {
	case err == nil:
		return json.Marshal(result)
	case errors.Is(ctx.Err(), context.DeadlineExceeded):
		err = fault.CallTimeout.Errorf("%s was stopped at your plan's job_max_s of %v", e.run.Tool, e.limit)
	}
	failure := *fault.From(err)
	return nil, failure.AfterRunning()
}

// requeue gives a run another job, since its tool has changed kind.
func (e *execution) requeue(ctx context.Context) error {
	return e.DB.Write(ctx, e.run.Tenant, func(tx database.Session) error {
		if found, err := tx.Get(ctx, new(int), `SELECT 1 FROM runs`+held+` AND status = 'queued'`, e.run.Tenant, e.run.ID, e.job); !found {
			return err
		}
		return e.giveJob(ctx, tx, e.run)
	})
}

// update changes the run if it is open and still this job's, and renews the lease.
func (e *execution) update(ctx context.Context, write database.Writer, assignments string, values ...any) error {
	return write(ctx, e.run.Tenant, func(tx database.Session) error {
		values := append([]any{e.run.Tenant, e.run.ID, e.job, leaseEnd()}, values...)
		changed, err := tx.Exec(ctx, `UPDATE runs SET lease_until = $4, `+assignments+held+` AND finished_at IS NULL`, values...)
		if err == nil && changed == 0 {
			return errInterrupted()
		}
		return err
	})
}

// Begin implements [tool.Attempt]. It waits for the disk, so that not even a power cut makes the code run twice.
func (e *execution) Begin(ctx context.Context) error {
	e.begun = true
	err := e.update(ctx, e.DB.Write, `status = 'running', started_at = $5`, time.Now().UnixMilli())
	if err == nil {
		return nil
	}
	refusal := *fault.From(err)
	refusal.Ran = false // even if the commit's outcome is unknown
	return &refusal
}

// unbegin puts back a run whose call was refused before it could have an effect.
func (e *execution) unbegin(ctx context.Context) error {
	if !e.begun {
		return nil
	}
	err := e.update(ctx, e.DB.WriteUnsynced, `status = 'queued', started_at = NULL`)
	e.begun = err != nil
	return err
}

// HasSlot implements [tool.Attempt].
func (e *execution) HasSlot() bool { return !e.light }

// Progress implements [tool.Attempt].
func (e *execution) Progress(report jsontext.Value) { e.progress.Store(&report) }

func (e *execution) latestProgress() []byte {
	if report := e.progress.Load(); report != nil {
		return *report
	}
	return nil
}

// watch renews the lease and stores the progress, until the context ends. It returns early with the reason why the run must stop.
func (e *execution) watch(ctx context.Context) error {
	ended, unsubscribe := e.DB.Subscribe(topic(e.run.ID))
	defer unsubscribe()
	renewed, stored := time.Now(), e.progress.Load()
	for {
		select {
		case <-ctx.Done():
			return nil
		case <-ended:
		case <-time.After(tick):
		}
		var run struct {
			Status   Status `db:"status"`
			Disabled bool   `db:"disabled"`
		}
		found, err := e.DB.Get(ctx, &run, `SELECT status, (SELECT disabled FROM tenants WHERE id = $1) AS disabled FROM runs`+held, e.run.Tenant, e.run.ID, e.job)
		switch {
		case run.Status == StatusCancelled:
			return tool.Cancelled.Errorf("the run was cancelled")
		case err == nil && (!found || !run.Status.isOpen()), time.Since(renewed) > lease:
			return errInterrupted()
		case run.Disabled:
			return fault.TenantDisabled.Errorf("the run was stopped because its tenant was disabled; it may have had effects")
		}
		if now, latest := time.Now(), e.progress.Load(); latest != stored || now.Sub(renewed) > lease/4 {
			if e.update(ctx, e.DB.WriteUnsynced, `progress = $5`, e.latestProgress()) == nil {
				renewed, stored = now, latest
			}
		}
	}
}

// Succeed implements [tool.Attempt].
func (e *execution) Succeed(ctx context.Context, tx database.Session, result jsontext.Value) error {
	return e.store(ctx, tx, outcome{status: StatusDone, value: result})
}

func (e *execution) store(ctx context.Context, tx database.Session, o outcome) error {
	var r record
	if found, err := tx.Get(ctx, &r, `UPDATE runs SET progress = $4`+held+` RETURNING `+columns, e.run.Tenant, e.run.ID, e.job, e.latestProgress()); !found {
		return err
	}
	return e.release(ctx, tx, r, o)
}

// finish stores an outcome, unless the run has one. It tries for as long as the lease may hold, and at least once if the host is stopping.
func (e *execution) finish(ctx context.Context, o outcome) error {
	writing := context.WithoutCancel(ctx)
	for since := time.Now(); ; {
		found, err := e.DB.Get(writing, new(int), `SELECT 1 FROM runs`+held, e.run.Tenant, e.run.ID, e.job)
		if found {
			err = e.DB.Write(writing, e.run.Tenant, func(tx database.Session) error { return e.store(writing, tx, o) })
		}
		if err == nil || time.Since(since) > lease || wait.Sleep(ctx, tick) != nil {
			return err
		}
	}
}
