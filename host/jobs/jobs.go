// Package jobs does work in the background, on River. A job is added in the transaction of the
// change that calls for it, so there is never one without the other. Any replica may do it.
//
// A job can start again after a crash, so it must be safe to repeat. Its arguments hold
// only ids, never a tenant's content, since they outlive the erasing of a tenant.
package jobs

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/riverqueue/river"
	"github.com/riverqueue/river/rivertype"

	"mcpgate/host/database"
	"mcpgate/host/fault"
)

// The queues. Each has its own workers on a replica, so that long jobs never hold up short ones.
const (
	Short     = river.QueueDefault
	Embedding = "embedding"
	// LightRuns are the host's own work, and calls that need no sandbox and no server.
	LightRuns = "light_runs"
	// DefaultPlanRuns has half as many workers as Runs, since anyone may be able to make tenants on that plan.
	DefaultPlanRuns = "default_plan_runs"
	Runs            = "runs"
)

const (
	shortTimeout = 30 * time.Second
	// stopTimeout is how long running jobs get to end when the host stops.
	stopTimeout = 5 * time.Second
)

// pollInterval bounds the wait of a job that is tried again, or whose signal was lost. Polls are most of what an idle host does.
var pollInterval = 30 * time.Second

// A Queue is safe for concurrent use, once it has started.
type Queue struct {
	client  *river.Client[*sql.Tx]
	workers *river.Workers
	log     *slog.Logger
}

// New returns the queue in a database. Jobs can be added at once, and are done once it has started.
func New(db *database.DB, runsAtOnce int, log *slog.Logger) (*Queue, error) {
	workers, log := river.NewWorkers(), slog.New(quietLog{log.Handler(), new(sync.Map)})
	queues := map[string]river.QueueConfig{
		Short: {MaxWorkers: 8}, Embedding: {MaxWorkers: 16},
		LightRuns: {MaxWorkers: 4}, DefaultPlanRuns: {MaxWorkers: max(1, runsAtOnce/2)}, Runs: {MaxWorkers: runsAtOnce},
	}
	client, err := river.NewClient(signalled{db.JobDriver(), db, slices.Collect(maps.Keys(queues))}, &river.Config{
		Workers: workers, Logger: log, Queues: queues,
		FetchCooldown: 10 * time.Millisecond, FetchPollInterval: pollInterval,
		// The job of a replica that has died is tried again once this, or its own longer timeout, has passed.
		JobTimeout: shortTimeout, RescueStuckJobsAfter: shortTimeout + 10*time.Second,
		// With River's backoff, the last is about four hours after the first.
		MaxAttempts:                 10,
		CompletedJobRetentionPeriod: time.Minute, CancelledJobRetentionPeriod: time.Minute, DiscardedJobRetentionPeriod: 24 * time.Hour,
		SoftStopTimeout: stopTimeout,
	})
	return &Queue{client: client, workers: workers, log: log}, err
}

// Handle says how to do one kind of job, before the queue starts. Args may choose
// its queue and its attempts, as [river.JobArgsWithInsertOpts]. A zero timeout is 30 seconds.
func Handle[Args river.JobArgs](q *Queue, timeout time.Duration, work func(context.Context, *river.Job[Args]) error) {
	river.AddWorker(q.workers, &worker[Args]{timeout: timeout, work: work, log: q.log})
}

type worker[Args river.JobArgs] struct {
	river.WorkerDefaults[Args]
	timeout time.Duration
	work    func(context.Context, *river.Job[Args]) error
	log     *slog.Logger
}

func (w *worker[Args]) Timeout(*river.Job[Args]) time.Duration { return w.timeout }

func (w *worker[Args]) Work(ctx context.Context, job *river.Job[Args]) error {
	err := w.work(ctx, job)
	if _, snoozed := errors.AsType[*river.JobSnoozeError](err); err != nil && !snoozed && !errors.Is(ctx.Err(), context.Canceled) {
		w.log.ErrorContext(ctx, "a job of the kind "+job.Kind+" failed", "job", job.ID, "attempt", job.Attempt, "error", cmp.Or(fault.From(err).Cause, err))
	}
	return err
}

// Add makes a job part of a transaction.
func (q *Queue) Add(ctx context.Context, tx database.Session, args river.JobArgs) error {
	_, err := q.Insert(ctx, tx, args, Place{})
	return err
}

// A Place is where a job waits. Priority 1 goes first, and 4 last. What is zero is left to the job's arguments.
type Place struct {
	Queue    string
	Priority int
}

// Insert is [Queue.Add] with a place, and returns the job's id.
func (q *Queue) Insert(ctx context.Context, tx database.Session, args river.JobArgs, place Place) (id int64, _ error) {
	err := tx.Lend(ctx, func(ctx context.Context, lent *sql.Tx) error {
		inserted, err := q.client.InsertTx(ctx, lent, args, &river.InsertOpts{Queue: place.Queue, Priority: place.Priority})
		if err == nil {
			id = inserted.Job.ID
			tx.Notify(topic(inserted.Job.Queue))
		}
		return err
	})
	return id, err
}

// Move gives a job another place if no worker has taken it, and reports whether that is so. The job keeps its age.
func (q *Queue) Move(ctx context.Context, tx database.Session, id int64, to Place) (waiting bool, _ error) {
	moved, err := tx.Exec(ctx, `UPDATE river_job SET queue = $2, priority = $3 WHERE id = $1 AND state = 'available'`, id, to.Queue, to.Priority)
	tx.Notify(topic(to.Queue))
	return moved > 0, err
}

// Start returns a function that stops the work, and waits for that.
func (q *Queue) Start() (stop func(), _ error) {
	return func() { _ = q.client.Stop(context.Background()) }, q.client.Start(context.Background())
}

// Delay returns how long the oldest job that is due has waited for a worker.
func (q *Queue) Delay(ctx context.Context) (time.Duration, error) {
	oldest, err := q.client.JobList(ctx, river.NewJobListParams().States(rivertype.JobStateAvailable).OrderBy(river.JobListOrderByScheduledAt, river.SortOrderAsc).First(1))
	if err != nil || len(oldest.Jobs) == 0 {
		return 0, err
	}
	return max(0, time.Since(oldest.Jobs[0].ScheduledAt)), nil
}
