package tool

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"mcpgate/host/api"
	"mcpgate/host/database"
	"mcpgate/host/fault"
	"mcpgate/host/kind"
	"mcpgate/host/plan"
	"mcpgate/internal/printable"
	"mcpgate/mcpcore"
)

const (
	// maxJobArgumentBytes is less than a request may have, since these are stored.
	maxJobArgumentBytes = 256 << 10
	maxProgressBytes    = 1 << 10
)

// Cancelled is the outcome of a call whose run was cancelled. No client gets it as an error.
const Cancelled fault.Code = "cancelled"

// ErrNotLight refuses an attempt without a slot, whose tool has come to need one.
var ErrNotLight = errors.New("the tool needs a slot")

// A Job is a call that is made later, in the background.
type Job struct {
	Name string
	// Version is 0 for the one that is current then.
	Version int64
	Args    jsontext.Value
}

// An Attempt is what a job's call tells its run.
type Attempt interface {
	// HasSlot reports whether it holds one from [Service.AwaitJobSlot].
	HasSlot() bool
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

// FullNameOf returns that of a tool which the caller can call, however its name is spelled.
func (s *Service) FullNameOf(ctx context.Context, caller *api.Caller, name string) (string, error) {
	c, err := s.newClientCall(ctx, caller, name, 0)
	if err != nil {
		return "", err
	}
	return fullName(c.owner.Tenant, c.tool.name), nil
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
	limit := caller.Plan.Limits[plan.CallsPerDay]
	if err != nil || used < limit && queued <= limit {
		return err
	}
	refusal := caller.Plan.ExceededUntil(fault.QuotaExceeded, plan.CallsPerDay, used, now, calls.ResetsAt(now))
	if used < limit {
		refusal.Detail = fmt.Sprintf("you have queued %d runs today, cancelled ones included; calls without async still work, but for runs ", queued-1) + refusal.Detail
		return refusal.With("runs_queued", queued-1)
	}
	return refusal
}

// JobsAtOnce is how many of a replica's slots jobs may hold. They may be long, so they leave half to the calls that clients wait for.
func JobsAtOnce(concurrentCalls int64) int64 { return min(max(1, concurrentCalls/2), 1000) }

// IsLight reports whether a version of a tool, or for 0 its current one, needs no slot.
func IsLight(ctx context.Context, from database.Session, fullName string, number int64) (bool, error) {
	owner, name, _ := strings.Cut(fullName, ".")
	return from.Get(ctx, new(int), `SELECT 1 FROM tool_versions WHERE tenant = $1 AND name = $2 AND kind = $4
		AND version = coalesce(nullif(CAST($3 AS BIGINT), 0), (SELECT current_version FROM tools WHERE tenant = $1 AND name = $2))`, owner, name, number, kind.Echo.Name)
}

// AwaitJobSlot takes one of the host's slots, and none of a tenant's.
func (s *Service) AwaitJobSlot(ctx context.Context) (release func(), _ error) {
	if s.jobSlots.Acquire(ctx, 1) == nil {
		if s.hostSlots.Acquire(ctx, 1) == nil {
			return func() {
				s.hostSlots.Release(1)
				s.jobSlots.Release(1)
			}, nil
		}
		s.jobSlots.Release(1)
	}
	return nil, fault.CallTimeout.Errorf("the run was stopped while it waited for the host")
}

// RunJob makes a job's call, which gets the id of its run. If the context's cause is a [fault.Error], that is the outcome of a call which it stops.
func (s *Service) RunJob(ctx context.Context, caller *api.Caller, job Job, runID string, limit time.Duration, attempt Attempt) (jsontext.Value, error) {
	c, err := s.newClientCall(ctx, caller, job.Name, job.Version)
	if err != nil {
		return nil, err
	}
	if !attempt.HasSlot() && c.tool.spec.Kind != kind.Echo {
		return nil, ErrNotLight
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

// explainStop replaces the failure of a job's call with the reason why its run was stopped, if it was.
func (c *call) explainStop(ctx context.Context, err error) error {
	reason, stopped := errors.AsType[*fault.Error](context.Cause(ctx))
	if err == nil || c.background == nil || !stopped {
		return err
	}
	return &fault.Error{Code: reason.Code, Detail: reason.Detail, Ran: fault.From(err).Ran}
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
