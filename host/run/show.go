package run

import (
	"context"
	"regexp"
	"strings"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"mcpgate/host/api"
	"mcpgate/host/database"
	"mcpgate/host/fault"
	"mcpgate/host/plan"
	"mcpgate/mcpcore"
)

var validID = regexp.MustCompile(`^[0-9a-f]{24}$`)

// What starts a run.
const (
	byCall     = "call"
	byJob      = "job"
	bySchedule = "schedule"
)

// A view is a run as its tenant sees it.
type view struct {
	RunID      string         `json:"run_id"`
	Tool       string         `json:"tool"`
	Trigger    string         `json:"trigger"`
	TriggerID  string         `json:"trigger_ref,omitzero"`
	Status     Status         `json:"status"`
	WaitingFor string         `json:"waiting_for,omitzero"`
	Progress   jsontext.Value `json:"progress"`
	Result     jsontext.Value `json:"result,omitzero"`
	Error      *errorView     `json:"error"`
	// Purged is set if the result or the error's data has made room for newer ones.
	Purged   bool   `json:"purged,omitzero"`
	Started  *int64 `json:"started_unix"`
	Finished *int64 `json:"finished_unix"`
	Duration *int64 `json:"duration_ms"`
	Manual   bool   `json:"manual"`
}

type errorView struct {
	Kind string         `json:"kind"`
	Data jsontext.Value `json:"data"`
}

func (r record) trigger() string {
	switch {
	case r.plain:
		return byCall
	case r.TriggerID != "":
		return bySchedule
	}
	return byJob
}

// waitingFor is empty unless the run is queued.
func (r record) waitingFor() string {
	switch {
	case r.Status != StatusQueued:
		return ""
	case r.Job == nil:
		return string(plan.JobsConcurrent)
	}
	return "host"
}

// summary leaves out the result, and the error's data.
func (r record) summary() view {
	v := view{
		RunID: r.ID, Tool: strings.TrimPrefix(r.Tool, r.Tenant+"."), Trigger: r.trigger(), TriggerID: r.TriggerID, Status: r.Status, Manual: r.Manual,
		WaitingFor: r.waitingFor(), Started: Seconds(r.StartedAt), Finished: Seconds(r.FinishedAt),
	}
	if len(r.Progress) > 0 {
		v.Progress = r.Progress
	}
	if r.StartedAt != nil && r.FinishedAt != nil {
		v.Duration = new(max(0, *r.FinishedAt-*r.StartedAt))
	}
	if r.ErrorCode != "" {
		v.Error = &errorView{r.ErrorCode, jsontext.Value(`{}`)}
	}
	return v
}

func (r record) view() view {
	v := r.summary()
	v.Result = jsontext.Value(`null`)
	switch {
	case len(r.Outcome) == 0:
		v.Purged = !r.plain && (r.Status == StatusDone || v.Error != nil)
	case v.Error != nil:
		v.Error.Data = r.Outcome
	default:
		v.Result = r.Outcome
	}
	return v
}

// Seconds converts a stored time that may be absent.
func Seconds(milliseconds *int64) *int64 {
	if milliseconds == nil {
		return nil
	}
	return new(*milliseconds / 1000)
}

// isVisibleTo keeps the host's own work to the tenant's own key, and a limited key from the jobs of others, whose results are theirs.
func (r record) isVisibleTo(caller *api.Caller) bool {
	if strings.HasPrefix(r.Tool, "host.") {
		return caller.Has(api.OwnerOnly)
	}
	return caller.Has(api.Everything) || caller.MayUse(r.Tool) && (r.trigger() != byJob || r.KeyID == caller.KeyID)
}

// A plainCall is a row of the table calls.
type plainCall struct {
	ID        string `db:"id"`
	Tenant    string `db:"tenant"`
	Tool      string `db:"full_name"`
	Parent    string `db:"parent"`
	StartedAt int64  `db:"started_at"`
	SlotUntil int64  `db:"slot_until"`
	Outcome   string `db:"outcome"`
	Duration  int64  `db:"duration_ms"`
}

const callColumns = `id, tenant, coalesce(owner, tenant) || '.' || tool AS full_name, parent, started_at, coalesce(slot_until, 0) AS slot_until, outcome, duration_ms`

// isRun is false for a test, and for a call that a tool's code has made.
func (c plainCall) isRun() bool { return c.Parent == "" && !strings.HasSuffix(c.Tool, ".") }

func (c plainCall) record() record {
	r := record{Tenant: c.Tenant, ID: c.ID, Tool: c.Tool, StartedAt: &c.StartedAt, FinishedAt: new(c.StartedAt + c.Duration), Status: StatusDone, plain: true}
	switch {
	case c.Outcome == "" && c.SlotUntil > time.Now().UnixMilli():
		r.Status, r.FinishedAt = StatusRunning, nil
	case c.Outcome == "":
		r.Status, r.FinishedAt, r.ErrorCode = StatusError, nil, string(fault.RunInterrupted)
	case c.Outcome != "ok":
		r.Status, r.ErrorCode = statusOfFailure(fault.Code(c.Outcome)), c.Outcome
	}
	return r
}

func find(ctx context.Context, from database.Session, caller *api.Caller, id string) (r record, err error) {
	found := false
	if validID.MatchString(id) {
		found, err = from.Get(ctx, &r, `SELECT `+columns+`, outcome FROM runs WHERE tenant = $1 AND id = $2`, caller.Tenant, id)
		if !found && err == nil {
			var c plainCall
			found, err = from.Get(ctx, &c, `SELECT `+callColumns+` FROM calls WHERE tenant = $1 AND id = $2`, caller.Tenant, id)
			r, found = c.record(), found && c.isRun()
		}
	}
	if err == nil && (!found || !r.isVisibleTo(caller)) {
		err = fault.RunNotFound.Errorf("you have no run %s; host.runs.list shows those that are kept", mcpcore.Quote(id))
	}
	return r, err
}

func (s *Service) show(r record) (view, error) {
	v, show := r.view(), s.works[r.Tool].Show
	if show == nil || r.Status != StatusDone || v.Purged {
		return v, nil
	}
	shown, err := show(r.Tenant, r.ID, v.Result)
	if err == nil {
		v.Result, err = json.Marshal(shown)
	}
	return v, err
}

type identified struct {
	RunID string `json:"run_id"`
}

func (s *Service) get(ctx context.Context, caller *api.Caller, args identified) (view, error) {
	r, err := find(ctx, s.DB.Session, caller, args.RunID)
	if err != nil {
		return view{}, err
	}
	return s.show(r)
}

type waitArgs struct {
	identified
	Seconds float64 `json:"timeout_s,omitzero" schema:"minimum: 0, default: 20"`
}

const longestWait = 25 * time.Second

func (s *Service) wait(ctx context.Context, caller *api.Caller, args waitArgs) (view, error) {
	var r record
	timeout := time.Duration(min(args.Seconds, longestWait.Seconds()) * float64(time.Second))
	err := s.Waits.Await(ctx, caller.Tenant, topic(args.RunID), timeout, func() (_ bool, err error) {
		r, err = find(ctx, s.DB.Session, caller, args.RunID)
		return !r.Status.isOpen(), err
	})
	if err != nil {
		return view{}, err
	}
	return s.show(r)
}

func (s *Service) cancel(ctx context.Context, caller *api.Caller, args identified) (view, error) {
	var r record
	err := s.DB.Write(ctx, caller.Tenant, func(tx database.Session) (err error) {
		r, err = find(ctx, tx, caller, args.RunID)
		switch {
		case err != nil:
			return err
		case !r.Status.isOpen():
			return fault.RunNotCancellable.Errorf("the run has ended, with the status %s", r.Status).With("status", r.Status)
		case r.plain:
			return fault.RunNotCancellable.Errorf("this is a plain call, which ends when its client hangs up; a call with async can be cancelled").With("status", r.Status)
		}
		if err := s.stop(ctx, tx, r); err != nil {
			return err
		}
		r, err = find(ctx, tx, caller, args.RunID)
		return err
	})
	return r.summary(), err
}
