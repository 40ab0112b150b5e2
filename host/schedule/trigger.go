package schedule

import (
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"mcpgate/host/api"
	"mcpgate/host/database"
	"mcpgate/host/fault"
	"mcpgate/host/plan"
	"mcpgate/host/run"
	"mcpgate/host/tool"
	"mcpgate/internal/printable"
	"mcpgate/mcpcore"
)

const (
	onlyKind         = "schedule"
	maxNameBytes     = 128
	maxScheduleBytes = 256
	// maxListedArgumentBytes keeps a list short. host.trigger.get shows larger arguments.
	maxListedArgumentBytes = 2 << 10
)

func isValidName(name string) bool { return len(name) <= maxNameBytes && printable.Blank(name) == name }

type setArgs struct {
	Tool     string     `json:"tool"`
	Schedule string     `json:"schedule" jsonschema:"Cron, such as 0 9 * * mon-fri"`
	Timezone string     `json:"timezone,omitzero" jsonschema:"IANA name; by default UTC"`
	Args     api.Object `json:"args,omitzero"`
	Name     string     `json:"name,omitzero"`
	Kind     string     `json:"kind,omitzero"`
}

type setResult struct {
	view
	IsNew   bool     `json:"created"`
	Changed []string `json:"changed"`
}

// complete names the trigger. If there is one of that name, what the arguments leave out stays as it is, but another tool does not get its args.
func (s *Service) complete(ctx context.Context, caller *api.Caller, args *setArgs) (err error) {
	if args.Tool, err = s.Tools.FullNameOf(ctx, caller, args.Tool); err != nil {
		return err
	}
	args.Name = cmp.Or(args.Name, onlyKind+":"+strings.TrimPrefix(args.Tool, caller.Tenant+"."))
	var old trigger
	_, err = s.DB.Get(ctx, &old, selectTriggers+` AND t.name = $2`, caller.Tenant, args.Name)
	args.Timezone = cmp.Or(args.Timezone, old.Timezone)
	if args.Args.IsZero() && args.Tool == old.Tool {
		args.Args.Value = old.Args
	}
	return err
}

// check returns the trigger that the arguments describe.
func (s *Service) check(ctx context.Context, caller *api.Caller, args setArgs) (*trigger, *cron, error) {
	args.Name, args.Timezone = strings.TrimSpace(args.Name), strings.TrimSpace(args.Timezone)
	switch {
	case cmp.Or(args.Kind, onlyKind) != onlyKind:
		return nil, nil, errInvalid("kind", "this host has only triggers of the kind schedule; leave kind out")
	case !isValidName(args.Name):
		return nil, nil, errInvalid("name", "a trigger's name is one line of at most %d bytes", maxNameBytes)
	case len(args.Schedule) > maxScheduleBytes:
		return nil, nil, errInvalid("schedule", "a schedule has at most %d bytes; use ranges and steps", maxScheduleBytes)
	}
	if err := s.complete(ctx, caller, &args); err != nil {
		return nil, nil, err
	}
	c, err := parseCron(args.Schedule, args.Timezone)
	if err != nil {
		return nil, nil, err
	}
	if gap := int64(c.shortestGap().Seconds()); gap < caller.Plan.Limits[plan.ScheduleMinIntervalS] {
		return nil, nil, caller.Plan.Exceeded(fault.TriggerIntervalTooShort, plan.ScheduleMinIntervalS, gap,
			fmt.Sprintf("two of the schedule's times are %d s apart. A step starts over each hour, so use one that divides 60, such as */5", gap))
	}
	job, err := s.Tools.CheckJob(ctx, caller, tool.Job{Name: args.Tool, Args: args.Args.Value})
	return &trigger{
		Tenant: caller.Tenant, ID: "trg_" + strings.ToLower(rand.Text()[:12]), Name: args.Name,
		Tool: job.Name, Args: job.Args, Schedule: strings.Join(strings.Fields(args.Schedule), " "), Timezone: c.zone.String(),
		KeyID: run.KeyID(caller), CreatedAt: time.Now().UnixMilli(),
	}, c, err
}

func (s *Service) set(ctx context.Context, caller *api.Caller, args setArgs) (result setResult, _ error) {
	t, c, err := s.check(ctx, caller, args)
	if err != nil {
		return result, err
	}
	err = s.DB.Write(ctx, caller.Tenant, func(tx database.Session) error {
		var old trigger
		found, err := tx.Get(ctx, &old, selectTriggers+` AND t.name = $2`, t.Tenant, t.Name)
		if err != nil {
			return err
		}
		if !found {
			result.IsNew = true
			return add(ctx, tx, caller.Plan, t, c)
		}
		if err := caller.NeedTool(old.Tool); err != nil {
			return err
		}
		result.Changed, err = replace(ctx, tx, caller.Plan, &old, t, c)
		return err
	})
	result.view = t.view()
	return result, err
}

func add(ctx context.Context, tx database.Session, p *plan.Plan, t *trigger, c *cron) error {
	count, err := countTriggers(ctx, tx, t.Tenant)
	if err != nil {
		return err
	}
	if count >= p.Limits[plan.SchedulesMax] {
		return p.Exceeded(fault.TriggerQuotaExceeded, plan.SchedulesMax, count, "remove a trigger with host.trigger.remove, or give the name of one to change it")
	}
	t.advance(c, p, time.Now())
	_, err = tx.Exec(ctx, `INSERT INTO triggers (tenant, id, name, tool, schedule, timezone, key_id, created_at, next_at, args) VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10)`,
		t.Tenant, t.ID, t.Name, t.Tool, t.Schedule, t.Timezone, t.KeyID, t.CreatedAt, t.NextAt, t.Args)
	return err
}

// replace keeps a trigger paused, and keeps its next firing unless its times have changed.
func replace(ctx context.Context, tx database.Session, p *plan.Plan, old, t *trigger, c *cron) (changed []string, _ error) {
	for field, differs := range map[string]bool{
		"tool": old.Tool != t.Tool, "schedule": old.Schedule != t.Schedule, "timezone": old.Timezone != t.Timezone,
		"args": !bytes.Equal(canonical(old.Args), canonical(t.Args)), "delegated": old.KeyID != t.KeyID,
	} {
		if differs {
			changed = append(changed, field)
		}
	}
	slices.Sort(changed)
	t.ID, t.CreatedAt, t.NextAt, t.LastAt, t.LastRunID, t.LastStatus = old.ID, old.CreatedAt, old.NextAt, old.LastAt, old.LastRunID, old.LastStatus
	if len(changed) == 0 {
		t.Failures = old.Failures
	}
	if t.NextAt != nil && (old.Schedule != t.Schedule || old.Timezone != t.Timezone) {
		t.advance(c, p, time.Now())
	}
	_, err := tx.Exec(ctx, `UPDATE triggers SET tool = $3, schedule = $4, timezone = $5, key_id = $6, args = $7, next_at = $8, failures = $9 WHERE tenant = $1 AND id = $2`,
		t.Tenant, t.ID, t.Tool, t.Schedule, t.Timezone, t.KeyID, t.Args, t.NextAt, t.Failures)
	return changed, err
}

func canonical(arguments []byte) []byte {
	sorted, _ := jsontext.AppendFormat(nil, arguments, jsontext.ReorderRawObjects(true)) // they were valid
	return sorted
}

type listArgs struct {
	Tool string `json:"tool,omitzero"`
}

type listResult struct {
	Triggers []view `json:"triggers"`
}

func (s *Service) list(ctx context.Context, caller *api.Caller, args listArgs) (result listResult, _ error) {
	triggers, err := s.all(ctx, caller.Tenant)
	for _, t := range triggers {
		if len(t.Args) > maxListedArgumentBytes {
			t.Args = nil
		}
		if caller.MayUse(t.Tool) && (args.Tool == "" || run.FullName(caller, args.Tool) == t.Tool) {
			result.Triggers = append(result.Triggers, t.view())
		}
	}
	return result, err
}

type named struct {
	ID   string `json:"id,omitzero"`
	Name string `json:"name,omitzero"`
}

// find takes an id or a name in either argument.
func find(ctx context.Context, from database.Session, caller *api.Caller, args named) (_ *trigger, err error) {
	t, given, found := new(trigger), strings.TrimSpace(cmp.Or(args.ID, args.Name)), false
	if given == "" {
		return t, fault.ArgsInvalid.Errorf("give the trigger's id or its name, which host.trigger.list shows").With("field", "id")
	}
	if isValidName(given) {
		found, err = from.Get(ctx, t, selectTriggers+` AND (t.id = $2 OR t.name = $2) ORDER BY t.id = $2 DESC`, caller.Tenant, given)
	}
	if err == nil && (!found || !caller.MayUse(t.Tool)) {
		err = fault.TriggerNotFound.Errorf("you have no trigger %s; host.trigger.list shows yours, and one that was given no name is called schedule:TOOL", mcpcore.Quote(given))
	}
	return t, err
}

func (s *Service) get(ctx context.Context, caller *api.Caller, args named) (view, error) {
	t, err := find(ctx, s.DB.Session, caller, args)
	return t.view(), err
}

// change applies an edit to a trigger, and stores its state.
func (s *Service) change(ctx context.Context, caller *api.Caller, args named, edit func(database.Session, *trigger) error) (view, error) {
	t := new(trigger)
	err := s.DB.Write(ctx, caller.Tenant, func(tx database.Session) (err error) {
		if t, err = find(ctx, tx, caller, args); err != nil {
			return err
		}
		if err := edit(tx, t); err != nil {
			return err
		}
		return t.saveState(ctx, tx)
	})
	return t.view(), err
}

// checkCallable refuses a trigger whose tool is gone, or no longer takes its arguments.
func (s *Service) checkCallable(ctx context.Context, caller *api.Caller, args named) error {
	t, err := find(ctx, s.DB.Session, caller, args)
	if err == nil {
		_, err = s.Tools.CheckJob(ctx, caller, t.job())
	}
	return err
}

func (s *Service) pause(ctx context.Context, caller *api.Caller, args named) (view, error) {
	return s.change(ctx, caller, args, func(_ database.Session, t *trigger) error {
		t.NextAt = nil
		return nil
	})
}

// resume does not make up for what a trigger has missed while it was paused.
func (s *Service) resume(ctx context.Context, caller *api.Caller, args named) (view, error) {
	if err := s.checkCallable(ctx, caller, args); err != nil {
		return view{}, err
	}
	return s.change(ctx, caller, args, func(tx database.Session, t *trigger) error {
		if lasts, err := t.keyLasts(ctx, tx); !lasts {
			return cmp.Or(err, error(fault.KeyRevoked.Errorf("the trigger cannot run, since %s", adviceWithoutKey)))
		}
		c, err := parseCron(t.Schedule, t.Timezone)
		if err == nil && t.NextAt == nil {
			t.Failures = 0
			t.advance(c, caller.Plan, time.Now())
		}
		return err
	})
}

func (s *Service) fireNow(ctx context.Context, caller *api.Caller, args named) (queued run.Queued, _ error) {
	if err := s.checkCallable(ctx, caller, args); err != nil {
		return queued, err
	}
	_, err := s.change(ctx, caller, args, func(tx database.Session, t *trigger) (err error) {
		queued, err = s.Runs.Queue(ctx, tx, caller, t.job(), t.ID)
		t.LastRunID = queued.RunID
		return err
	})
	return queued, err
}

type removeResult struct {
	Removed string `json:"removed"`
	Name    string `json:"name"`
}

func (s *Service) remove(ctx context.Context, caller *api.Caller, args named) (removeResult, error) {
	removed, err := s.change(ctx, caller, args, func(tx database.Session, t *trigger) error {
		_, err := tx.Exec(ctx, `DELETE FROM triggers WHERE tenant = $1 AND id = $2`, t.Tenant, t.ID)
		return err
	})
	return removeResult{removed.ID, removed.Name}, err
}
