// Package run does tenants' work in the background, and shows it beside their plain calls.
//
// A run waits in its tenant's queue until one of jobs_concurrent slots is free. Then it gets a job and a
// lease, which the job renews. If the lease runs out, a run that had not started gets another job,
// and one that had started ends as interrupted: a tenant's code gets one attempt.
package run

import (
	"context"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"mcpgate/host/api"
	"mcpgate/host/database"
	"mcpgate/host/jobs"
	"mcpgate/host/plan"
	"mcpgate/host/tenant"
	"mcpgate/host/tool"
)

// A Status is how far a run has got.
type Status string

// The statuses. A run is open in the first two.
const (
	StatusQueued    Status = "queued"
	StatusRunning   Status = "running"
	StatusDone      Status = "done"
	StatusError     Status = "error"
	StatusTimeout   Status = "timeout"
	StatusCancelled Status = "cancelled"
	StatusSkipped   Status = "skipped"
)

func (s Status) isOpen() bool { return s == StatusQueued || s == StatusRunning }

// Options are the parts that a [Service] uses.
type Options struct {
	DB      *database.DB
	Jobs    *jobs.Queue
	Waits   *api.Waits
	Tenants *tenant.Service
	Tools   *tool.Service
	// DefaultPlan names that of a new tenant.
	DefaultPlan string
}

// A Service is safe for concurrent use, once the host has started.
type Service struct {
	Options
	// OnEnd is part of the transaction that ends a trigger's run.
	OnEnd func(ctx context.Context, tx database.Session, ended Ended) error
	works map[string]Work
}

// Ended says how a trigger's run ended.
type Ended struct {
	Tenant, TriggerID, RunID string
	Status                   Status
	ErrorCode                string
}

// Work is something of the host's own that is done as a run, such as an export.
type Work struct {
	// Do has one attempt. Its context ends if the run is cancelled, or has lasted job_max_s.
	Do func(ctx context.Context, caller *api.Caller, runID string) (any, error)
	// Show is optional. It adds to a result what must not be stored, such as a signed link.
	Show func(tenant, runID string, stored jsontext.Value) (any, error)
}

// New returns a Service, which takes async calls and does their jobs.
func New(o Options) *Service {
	s := &Service{Options: o, works: map[string]Work{}}
	o.Tools.QueueJob = s.queueJob
	jobs.Handle(o.Jobs, 2*longestRun, s.execute)
	return s
}

// Define names a piece of work for [Service.Start], before the host starts.
func (s *Service) Define(name string, work Work) { s.works[name] = work }

// Part has host.runs.*.
func (s *Service) Part() api.Part {
	return api.Part{
		Tools: []*api.Tool{
			api.Define(api.Tool{Name: "host.runs.get", Scope: api.ToolsRead, Description: "Show a run, with its progress, result or error."}, s.get),
			api.Define(api.Tool{Name: "host.runs.wait", Scope: api.ToolsRead, Description: "Wait for a run to end, and show it."}, s.wait),
			api.Define(api.Tool{Name: "host.runs.cancel", Scope: api.ToolsCall, Write: true, Destructive: true, Description: "Stop a queued or running run."}, s.cancel),
			api.Define(api.Tool{Name: "host.runs.list", Scope: api.ToolsRead, Description: "List runs and calls, newest first."}, s.list),
		},
		Chores: []api.Chore{{Name: "recover runs", Every: 5 * time.Second, Run: s.recoverLapsed}, api.Pruning("runs", s.prune)},
		Usage:  s.usage, Export: s.export, Leave: s.cancelAll,
	}
}

func (s *Service) usage(ctx context.Context, tenant string) ([]plan.Use, error) {
	taken, err := slotsTaken(ctx, s.DB.Session, tenant)
	return []plan.Use{{Quota: plan.JobsConcurrent, Used: taken}}, err
}

func (s *Service) prune(ctx context.Context, now time.Time) error {
	return s.DB.Drain(ctx, "runs", `DELETE FROM runs WHERE (tenant, id) IN (SELECT tenant, id FROM runs WHERE expires_at <= $1 LIMIT 500)`, now.UnixMilli())
}

// A record is a row of the table runs. Only some queries read Args and Outcome.
type record struct {
	Tenant     string `db:"tenant"`
	ID         string `db:"id"`
	Tool       string `db:"tool"`
	Version    int64  `db:"version"`
	TriggerID  string `db:"trigger_id"`
	Manual     bool   `db:"manual"`
	KeyID      string `db:"key_id"`
	Status     Status `db:"status"`
	StartedAt  *int64 `db:"started_at"`
	FinishedAt *int64 `db:"finished_at"`
	Job        *int64 `db:"job"`
	ErrorCode  string `db:"error_code"`
	Progress   []byte `db:"progress"`
	Args       []byte `db:"args"`
	Outcome    []byte `db:"outcome"`

	// plain is set if it stands for a row of calls.
	plain bool
}

const columns = `tenant, id, tool, version, trigger_id, manual, key_id, status, started_at, finished_at, job, error_code, progress`

// topic is notified when a run ends.
func topic(runID string) string { return "run " + runID }
