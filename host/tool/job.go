package tool

import (
	"context"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"mcpgate/host/api"
	"mcpgate/host/database"
	"mcpgate/host/fault"
	"mcpgate/host/plan"
	"mcpgate/internal/printable"
	"mcpgate/mcpcore"
)

const (
	// maxJobArgumentBytes is less than a request may have, since these are stored.
	maxJobArgumentBytes = 256 << 10
	maxProgressBytes    = 1 << 10
)

// A Job is a call that is made later, in the background.
type Job struct {
	Name string
	// Version is 0 for the one that is current then.
	Version int64
	Args    jsontext.Value
}

// An Attempt is what a job's call tells its run.
type Attempt interface {
	// Begin is the last step before the tool can have an effect. If it fails, the tool is not called.
	Begin(ctx context.Context) error
	// Progress must not block.
	Progress(report jsontext.Value)
	// Succeed is part of the transaction that stores and meters the call.
	Succeed(ctx context.Context, tx database.Session, result jsontext.Value) error
}

// A background is set on the tree of a job.
type background struct {
	Attempt
	runID string
}

func (s *Service) callLater(ctx context.Context, caller *api.Caller, job Job) (jsontext.Value, error) {
	job, err := s.CheckJob(ctx, caller, job)
	if err != nil {
		return nil, err
	}
	queued, err := s.QueueJob(ctx, caller, job)
	if err != nil {
		return nil, err
	}
	return json.Marshal(queued)
}

// CheckJob refuses a job that the caller could not call now, and returns it with its tool's full name.
func (s *Service) CheckJob(ctx context.Context, caller *api.Caller, job Job) (Job, error) {
	if len(job.Args) == 0 {
		job.Args = jsontext.Value(`{}`)
	}
	if len(job.Args) > maxJobArgumentBytes {
		return job, fault.ArgsInvalid.Errorf("the arguments of a background run are at most %s; keep the rest in state or a table", mcpcore.Size(maxJobArgumentBytes)).With("field", "args")
	}
	c, err := s.newClientCall(ctx, caller, job.Name, job.Version)
	if err != nil {
		return job, err
	}
	job.Name = fullName(c.owner.Tenant, c.tool.name)
	_, err = s.checkArguments(ctx, c, job.Args)
	return job, err
}

// CountJob refuses a job on a day whose calls are used up. Jobs that never start spend no call, so they have a count of their own.
func CountJob(ctx context.Context, tx database.Session, caller *api.Caller) error {
	now, calls := time.Now(), callsToday(caller.Tenant)
	used, err := calls.Used(ctx, tx, now)
	if err != nil {
		return err
	}
	queued, err := database.Counter{Subject: caller.Tenant, Name: "jobs", Window: day}.Add(ctx, tx, now, 1)
	if used = max(used, queued-1); err == nil && used >= caller.Plan.Limits[plan.CallsPerDay] {
		return caller.Plan.ExceededUntil(fault.QuotaExceeded, plan.CallsPerDay, used, now, calls.ResetsAt(now))
	}
	return err
}

// RunJob makes a job's call, which gets the id of its run. It waits for one of the host's slots, and takes none of its tenant's.
func (s *Service) RunJob(ctx context.Context, caller *api.Caller, job Job, runID string, limit time.Duration, attempt Attempt) (jsontext.Value, error) {
	if s.hostSlots.Acquire(ctx, 1) != nil {
		return nil, fault.CallTimeout.Errorf("the run was stopped while it waited for the host")
	}
	defer s.hostSlots.Release(1)
	c, err := s.newClientCall(ctx, caller, job.Name, job.Version)
	if err != nil {
		return nil, err
	}
	c.background = &background{attempt, runID}
	// A spec's default is for a client that waits. What its author wrote holds here too.
	if isCode := c.tool.spec.Kind.Runtime != ""; c.timeout > limit || isCode && mcpcore.Select(c.tool.text, []string{"timeout_s"}).Kind() != '0' {
		c.timeout = limit
	}
	if err := attempt.Begin(ctx); err != nil {
		return nil, err
	}
	result, err := s.run(ctx, c, job.Args)
	if failure := fault.From(err); fault.Is(err, fault.ToolTimeout) {
		failure.Detail += ". In the background, code whose spec has no timeout_s may last job_max_s, which billing.status shows, and no longer"
	}
	return result, err
}

// reportProgress does nothing in a call that a client waits for, so that the same code serves both.
func (c *call) reportProgress(arguments jsontext.Value) (jsontext.Value, error) {
	var report struct {
		Percent *float64 `json:"pct"`
		Message *string  `json:"msg"`
	}
	if err := json.Unmarshal(arguments, &report); err != nil {
		return nil, fault.ArgsInvalid.Errorf("mcphost.progress takes a number from 0 to 100, and optionally a string")
	}
	if c.background == nil {
		return jsontext.Value(`null`), nil
	}
	if report.Percent != nil {
		*report.Percent = min(max(*report.Percent, 0), 100)
	}
	if report.Message != nil {
		*report.Message = printable.Cut(c.maskWith(nil).Text(*report.Message), maxProgressBytes)
	}
	encoded, err := json.Marshal(report, mcpcore.Lenient...)
	if err == nil {
		c.background.Progress(encoded)
	}
	return jsontext.Value(`null`), err
}
