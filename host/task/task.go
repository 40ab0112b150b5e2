// Package task lets a tenant hand work to another, who claims and completes it before its deadline.
// Each step is stored in one transaction with the message that tells of it.
package task

import (
	"context"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"mcpgate/host/api"
	"mcpgate/host/database"
	"mcpgate/host/fault"
	"mcpgate/host/message"
	"mcpgate/host/plan"
)

// retention is how long a task is kept after it has ended.
const retention = 7 * 24 * time.Hour

type status string

const (
	posted    status = "posted"
	claimed   status = "claimed"
	done      status = "done"
	dead      status = "dead"
	cancelled status = "cancelled"
)

type service struct {
	db       *database.DB
	messages *message.Service
}

// Part has host.task.*.
func Part(db *database.DB, messages *message.Service) api.Part {
	s := service{db, messages}
	return api.Part{
		Tools: []*api.Tool{
			api.Define(api.Tool{Name: "host.task.post", Scope: api.MessagesWrite, Write: true, Description: "Hand work to a tenant; its result comes as a message."}, s.post),
			api.Define(api.Tool{Name: "host.task.claim", Scope: api.MessagesWrite, Write: true, Description: "Take a task posted to you."}, s.claim),
			api.Define(api.Tool{Name: "host.task.complete", Scope: api.MessagesWrite, Write: true, Description: "Give a claimed task's result."}, s.complete),
			api.Define(api.Tool{Name: "host.task.get", Scope: api.MessagesRead, Description: "Show a task."}, s.get),
			api.Define(api.Tool{Name: "host.task.dead_letters", Scope: api.MessagesRead, Description: "List your tasks that missed their deadline."}, s.deadLetters),
		},
		Chores: []api.Chore{{Name: "end overdue tasks", Every: 5 * time.Second, Run: s.endOverdue}, api.Pruning("tasks", s.prune)},
		Usage:  s.usage,
		Export: s.export,
		Leave:  s.leave,
	}
}

// A task's times are Unix milliseconds, or zero. A side that was erased is empty, and so is what it wrote.
type task struct {
	ID        string `db:"id"`
	Thread    string `db:"thread"`
	Poster    string `db:"poster"`
	Recipient string `db:"recipient"`
	Status    status `db:"status"`
	Reason    string `db:"reason"`
	CreatedAt int64  `db:"created_at"`
	Deadline  int64  `db:"deadline"`
	ClaimedAt int64  `db:"claimed_at"`
	ClosedAt  int64  `db:"closed_at"`
	Payload   []byte `db:"payload"`
	Result    []byte `db:"result"`
}

const selectTasks = `SELECT id, thread, coalesce(poster, '') AS poster, coalesce(recipient, '') AS recipient, status, reason,
	created_at, deadline, coalesce(claimed_at, 0) AS claimed_at, coalesce(closed_at, 0) AS closed_at,
	(SELECT value FROM task_contents WHERE task = id AND field = 'payload') AS payload,
	(SELECT value FROM task_contents WHERE task = id AND field = 'result') AS result FROM tasks`

func (t *task) isOpen() bool { return t.Status == posted || t.Status == claimed }

func load(ctx context.Context, from database.Session, id string) (t task, err error) {
	if message.IsID(id) {
		_, err = from.Get(ctx, &t, selectTasks+` WHERE id = $1`, id)
	}
	if err == nil && t.ID == "" {
		err = errNotFound()
	}
	return t, err
}

// find returns a task to either of its sides.
func (s service) find(ctx context.Context, caller *api.Caller, id string) (task, error) {
	t, err := load(ctx, s.db.Session, id)
	if err == nil && caller.Tenant != t.Poster && caller.Tenant != t.Recipient {
		return task{}, errNotFound()
	}
	return t, err
}

func errNotFound() error {
	return fault.TaskNotFound.Errorf("you have no task with that id; use the task_id from host.task.post, or from data.task of a message")
}

func addContent(ctx context.Context, tx database.Session, id, field, author string, value jsontext.Value) error {
	_, err := tx.Exec(ctx, `INSERT INTO task_contents (task, field, tenant, value) VALUES ($1, $2, $3, $4)`, id, field, author, []byte(value))
	return err
}

// countOpen leaves out the overdue tasks that have yet to be ended.
func countOpen(ctx context.Context, from database.Session, poster string) (open int64, err error) {
	_, err = from.Get(ctx, &open, `SELECT count(*) FROM tasks WHERE poster = $1 AND closed_at IS NULL AND deadline > $2`, poster, time.Now().UnixMilli())
	return open, err
}

func (s service) usage(ctx context.Context, tenant string) ([]plan.Use, error) {
	open, err := countOpen(ctx, s.db.Session, tenant)
	return []plan.Use{{Quota: plan.TasksOpenMax, Used: open}}, err
}

func (s service) prune(ctx context.Context, now time.Time) error {
	return s.db.Drain(ctx, "tasks", `DELETE FROM tasks WHERE id IN (SELECT id FROM tasks WHERE closed_at <= $1 LIMIT 100)`, now.Add(-retention).UnixMilli())
}
