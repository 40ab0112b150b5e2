package task

import (
	"context"
	"fmt"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"mcpgate/host/api"
	"mcpgate/host/message"
)

type summary struct {
	ID       string `json:"task_id"`
	Thread   string `json:"thread_id"`
	Status   status `json:"status"`
	Reason   string `json:"reason,omitzero"`
	Deadline int64  `json:"deadline_unix"`
}

func (t *task) summary() summary {
	return summary{t.ID, t.Thread, t.Status, t.Reason, t.Deadline / 1000}
}

type details struct {
	summary
	Role      string         `json:"role"`
	Poster    string         `json:"poster,omitzero"`
	Recipient string         `json:"recipient,omitzero"`
	Payload   jsontext.Value `json:"payload,omitzero"`
	Result    jsontext.Value `json:"result,omitzero"`
	Created   int64          `json:"created_unix"`
	Claimed   int64          `json:"claimed_unix,omitzero"`
	Done      int64          `json:"done_unix,omitzero"`
	Dead      int64          `json:"dead_unix,omitzero"`
	Cancelled int64          `json:"cancelled_unix,omitzero"`
}

func (t *task) detailsFor(tenant string) details {
	d := details{
		summary: t.summary(), Role: "recipient", Poster: t.Poster, Recipient: t.Recipient,
		Payload: t.Payload, Result: t.Result, Created: t.CreatedAt / 1000, Claimed: t.ClaimedAt / 1000,
	}
	if tenant == t.Poster {
		d.Role = "poster"
	}
	switch t.Status {
	case done:
		d.Done = t.ClosedAt / 1000
	case dead:
		d.Dead = t.ClosedAt / 1000
	case cancelled:
		d.Cancelled = t.ClosedAt / 1000
	}
	return d
}

// get stores an ending before it shows one, or a replica with a slower clock could still complete the task.
func (s service) get(ctx context.Context, caller *api.Caller, args idArgs) (details, error) {
	t, err := s.find(ctx, caller, args.ID)
	if now := time.Now(); err == nil && t.Deadline <= now.UnixMilli() {
		t, err = s.update(ctx, t, func(t *task) { t.endIfDue(now) })
	}
	return t.detailsFor(caller.Tenant), err
}

type deadLetters struct {
	Letters []details `json:"dead_letters"`
}

// deadLetters leaves out the payloads that would make its result too large.
func (s service) deadLetters(ctx context.Context, caller *api.Caller, _ struct{}) (result deadLetters, _ error) {
	var tasks []task
	err := s.db.Select(ctx, &tasks, selectTasks+` WHERE poster = $1 AND closed_at > $2 AND status = $3 ORDER BY closed_at DESC, id LIMIT 100`,
		caller.Tenant, time.Now().Add(-retention).UnixMilli(), dead)
	bytes := 0
	for _, t := range tasks {
		bytes += len(t.Payload)
		if bytes > message.MaxPageBytes {
			t.Payload = nil
		}
		result.Letters = append(result.Letters, t.detailsFor(caller.Tenant))
	}
	return result, err
}

func (s service) export(ctx context.Context, tenant string, to api.Archive) error {
	var last task
	for number := 1; ; number++ {
		var tasks []task
		err := s.db.Select(ctx, &tasks, selectTasks+` WHERE (poster = $1 OR recipient = $1) AND id > $2 ORDER BY id LIMIT 200`, tenant, last.ID)
		if err != nil || len(tasks) == 0 {
			return err
		}
		var file []details
		for _, last = range tasks {
			file = append(file, last.detailsFor(tenant))
		}
		if err := to.AddJSON(fmt.Sprintf("tasks/%04d.json", number), file); err != nil {
			return err
		}
	}
}
