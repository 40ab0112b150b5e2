// Package schedule keeps tenants' triggers, which call a tool at the times of a cron expression.
package schedule

import (
	"context"
	"strings"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"mcpgate/host/api"
	"mcpgate/host/database"
	"mcpgate/host/plan"
	"mcpgate/host/run"
	"mcpgate/host/tenant"
	"mcpgate/host/tool"
)

// An Announcer sends the host's own messages, as part of a transaction.
type Announcer interface {
	Announce(ctx context.Context, tx database.Session, to []string, body string, data any) error
}

// Options are the parts that a [Service] uses.
type Options struct {
	DB       *database.DB
	Tenants  *tenant.Service
	Tools    *tool.Service
	Runs     *run.Service
	Messages Announcer
}

// A Service is safe for concurrent use.
type Service struct{ Options }

// New returns a Service, which hears of runs that end and of tools that are removed.
func New(o Options) *Service {
	s := &Service{o}
	o.Runs.OnEnd, o.Tools.PauseTriggers = s.countFailures, pauseTriggersOf
	return s
}

// Part has host.trigger.*.
func (s *Service) Part() api.Part {
	return api.Part{
		Tools: []*api.Tool{
			api.Define(api.Tool{Name: "host.trigger.set", Scope: api.ToolsWrite, Write: true, Description: "Call a tool on a schedule. The same name updates."}, s.set),
			api.Define(api.Tool{Name: "host.trigger.list", Scope: api.ToolsRead, Description: "List your triggers."}, s.list),
			api.Define(api.Tool{Name: "host.trigger.get", Scope: api.ToolsRead, Description: "Show a trigger, by id or name."}, s.get),
			api.Define(api.Tool{Name: "host.trigger.pause", Scope: api.ToolsWrite, Write: true, Description: "Pause a trigger."}, s.pause),
			api.Define(api.Tool{Name: "host.trigger.resume", Scope: api.ToolsWrite, Write: true, Description: "Resume a trigger."}, s.resume),
			api.Define(api.Tool{Name: "host.trigger.remove", Scope: api.ToolsWrite, Write: true, Destructive: true, Description: "Delete a trigger."}, s.remove),
			api.Define(api.Tool{Name: "host.trigger.fire", Scope: api.ToolsCall, Write: true, Destructive: true, Description: "Run a trigger's call now."}, s.fireNow),
		},
		Chores: []api.Chore{{Name: "fire triggers", Every: 5 * time.Second, Run: s.fireDue}},
		Usage:  s.usage, Export: s.export, Leave: s.pauseAll,
	}
}

// A trigger is a row of the table triggers, with the status of its last run.
type trigger struct {
	Tenant     string  `db:"tenant"`
	ID         string  `db:"id"`
	Name       string  `db:"name"`
	Tool       string  `db:"tool"`
	Schedule   string  `db:"schedule"`
	Timezone   string  `db:"timezone"`
	KeyID      string  `db:"key_id"`
	CreatedAt  int64   `db:"created_at"`
	NextAt     *int64  `db:"next_at"`
	LastAt     int64   `db:"last_at"`
	LastRunID  string  `db:"last_run_id"`
	Failures   int64   `db:"failures"`
	Args       []byte  `db:"args"`
	LastStatus *string `db:"last_status"`
}

const selectTriggers = `SELECT t.tenant, t.id, t.name, t.tool, t.schedule, t.timezone, t.key_id, t.created_at, t.next_at, t.last_at, t.last_run_id, t.failures, t.args,
	r.status AS last_status FROM triggers t LEFT JOIN runs r ON r.tenant = t.tenant AND r.id = t.last_run_id WHERE t.tenant = $1`

// saveState stores what changes without host.trigger.set.
func (t *trigger) saveState(ctx context.Context, tx database.Session) error {
	_, err := tx.Exec(ctx, `UPDATE triggers SET next_at = $3, last_at = $4, last_run_id = $5, failures = $6 WHERE tenant = $1 AND id = $2`,
		t.Tenant, t.ID, t.NextAt, t.LastAt, t.LastRunID, t.Failures)
	return err
}

func (t *trigger) job() tool.Job { return tool.Job{Name: t.Tool, Args: t.Args} }

// A view is a trigger as its tenant sees it.
type view struct {
	ID         string         `json:"id"`
	Name       string         `json:"name"`
	Tool       string         `json:"tool"`
	Kind       string         `json:"kind"`
	Schedule   string         `json:"schedule"`
	Timezone   string         `json:"timezone"`
	Args       jsontext.Value `json:"args,omitzero"`
	Delegated  bool           `json:"delegated,omitzero"`
	Enabled    bool           `json:"enabled"`
	Next       *int64         `json:"next_unix"`
	NextLocal  string         `json:"next_local,omitzero"`
	LastRunID  *string        `json:"last_run_id"`
	LastStatus *string        `json:"last_status"`
	Failures   int64          `json:"streak_failed"`
	Created    int64          `json:"created_unix"`
}

func (t *trigger) view() view {
	v := view{
		ID: t.ID, Name: t.Name, Tool: strings.TrimPrefix(t.Tool, t.Tenant+"."), Kind: onlyKind, Schedule: t.Schedule, Timezone: t.Timezone, Args: t.Args, Delegated: t.KeyID != "",
		Enabled: t.NextAt != nil, Next: run.Seconds(t.NextAt), LastStatus: t.LastStatus, Failures: t.Failures, Created: t.CreatedAt / 1000,
	}
	if zone, err := loadZone(t.Timezone); err == nil && v.Enabled {
		v.NextLocal = time.UnixMilli(*t.NextAt).In(zone).Format("Mon " + time.RFC3339)
	}
	if t.LastRunID != "" {
		v.LastRunID = &t.LastRunID
	}
	return v
}

func countTriggers(ctx context.Context, from database.Session, tenant string) (count int64, err error) {
	_, err = from.Get(ctx, &count, `SELECT count(*) FROM triggers WHERE tenant = $1`, tenant)
	return count, err
}

func (s *Service) usage(ctx context.Context, tenant string) ([]plan.Use, error) {
	count, err := countTriggers(ctx, s.DB.Session, tenant)
	return []plan.Use{{Quota: plan.SchedulesMax, Used: count}}, err
}

func (s *Service) all(ctx context.Context, tenant string) (triggers []trigger, err error) {
	err = s.DB.Select(ctx, &triggers, selectTriggers+` ORDER BY t.created_at, t.id`, tenant)
	return triggers, err
}

func (s *Service) export(ctx context.Context, tenant string, to api.Archive) error {
	triggers, err := s.all(ctx, tenant)
	if err != nil {
		return err
	}
	views := make([]view, len(triggers))
	for i, t := range triggers {
		views[i] = t.view()
	}
	return to.AddJSON("triggers.json", views)
}

func (s *Service) pauseAll(ctx context.Context, tenant string) error {
	return s.DB.Write(ctx, tenant, func(tx database.Session) error {
		_, err := tx.Exec(ctx, `UPDATE triggers SET next_at = NULL WHERE tenant = $1`, tenant)
		return err
	})
}

func pauseTriggersOf(ctx context.Context, tx database.Session, tenant, tool string) (paused int64, _ error) {
	return tx.Exec(ctx, `UPDATE triggers SET next_at = NULL WHERE tenant = $1 AND tool = $2 AND next_at IS NOT NULL`, tenant, tool)
}
