package task

import (
	"context"
	"fmt"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"mcpgate/host/api"
	"mcpgate/host/database"
	"mcpgate/host/fault"
	"mcpgate/host/message"
	"mcpgate/host/plan"
)

type postArgs struct {
	To        string     `json:"to"`
	Payload   api.Object `json:"payload"`
	Seconds   int64      `json:"deadline_s" schema:"minimum: 60, maximum: 86400"`
	DedupeKey string     `json:"dedupe_key,omitzero"`
}

type postResult struct {
	summary
	// Duplicate says that an earlier call with the same dedupe_key posted the task.
	Duplicate bool `json:"duplicate,omitzero"`
}

func (s service) post(ctx context.Context, caller *api.Caller, args postArgs) (result postResult, _ error) {
	if err := message.CheckSize("payload", "", &args.Payload); err != nil {
		return result, err
	}
	err := s.db.Write(ctx, caller.Tenant, func(tx database.Session) (err error) {
		id, key := message.NewID("task"), message.Key{Tenant: caller.Tenant, Kind: "task", Text: args.DedupeKey}
		result.Duplicate, err = message.Once(ctx, tx, key, args, &id, func() error { return s.create(ctx, tx, caller, id, args) })
		if err != nil {
			return err
		}
		t, err := load(ctx, tx, id)
		result.summary = t.summary()
		return err
	})
	return result, err
}

func (s service) create(ctx context.Context, tx database.Session, caller *api.Caller, id string, args postArgs) error {
	open, err := countOpen(ctx, tx, caller.Tenant)
	if err != nil {
		return err
	}
	if open >= caller.Plan.Limits[plan.TasksOpenMax] {
		return caller.Plan.Exceeded(fault.QuotaExceeded, plan.TasksOpenMax, open, "wait until one of your tasks is completed, or reaches its deadline")
	}
	now := time.Now().UnixMilli()
	t := task{ID: id, Thread: message.NewID("thread"), Status: posted, Deadline: now + args.Seconds*1000, Payload: args.Payload.Value}
	receipt, err := s.messages.Send(ctx, tx, caller, t.news(caller.Tenant, args.To))
	switch {
	case err != nil:
		return err
	case len(receipt.Refused) == 0:
	case receipt.Refused[0].Code == fault.RecipientInboxFull:
		return fault.RecipientInboxFull.Errorf("%s has too many unacknowledged messages; post again after it has called host.msg.ack", args.To)
	default:
		return fault.AgentNotFound.Errorf("to must be the namespace of a tenant, as its host.whoami shows it; no active tenant has this one")
	}
	_, err = tx.Exec(ctx, `INSERT INTO tasks (id, thread, poster, recipient, status, created_at, deadline) VALUES ($1, $2, $3, $4, $5, $6, $7)`,
		t.ID, t.Thread, caller.Tenant, args.To, t.Status, now, t.Deadline)
	if err != nil {
		return err
	}
	return addContent(ctx, tx, t.ID, "payload", caller.Tenant, t.Payload)
}

type idArgs struct {
	ID string `json:"task_id"`
}

type claimResult struct {
	summary
	Payload jsontext.Value `json:"payload"`
}

func (s service) claim(ctx context.Context, caller *api.Caller, args idArgs) (claimResult, error) {
	t, moved, err := s.advance(ctx, caller, args.ID, posted, func(t *task, now time.Time) {
		t.Status, t.ClaimedAt = claimed, now.UnixMilli()
	})
	switch {
	case err != nil:
		return claimResult{}, err
	case moved:
		return claimResult{t.summary(), t.Payload}, nil
	case t.Status == claimed:
		return claimResult{}, t.refuse(fault.TaskAlreadyClaimed, "if that was you, host.task.get has its payload")
	}
	return claimResult{}, t.refuse(fault.TaskClosed, "it can no longer be claimed")
}

type completeArgs struct {
	idArgs
	Result api.Object `json:"result"`
}

type completeResult struct {
	summary
	Result          jsontext.Value `json:"result"`
	AlreadyComplete bool           `json:"already_complete"`
}

func (s service) complete(ctx context.Context, caller *api.Caller, args completeArgs) (completeResult, error) {
	if err := message.CheckSize("result", "", &args.Result); err != nil {
		return completeResult{}, err
	}
	t, moved, err := s.advance(ctx, caller, args.ID, claimed, func(t *task, now time.Time) {
		t.Status, t.ClosedAt, t.Result = done, now.UnixMilli(), args.Result.Value
	})
	switch {
	case err != nil:
		return completeResult{}, err
	case t.Status == done:
		return completeResult{t.summary(), t.Result, !moved}, nil
	case t.Status == posted:
		return completeResult{}, t.refuse(fault.TaskNotClaimed, "call host.task.claim first")
	}
	return completeResult{}, t.refuse(fault.TaskClosed, "your result was not kept")
}

func (t *task) refuse(code fault.Code, advice string) error {
	failure := code.Errorf("the task is %s; %s", t.Status, advice).With("task_id", t.ID).With("status", t.Status)
	if t.Reason != "" {
		failure = failure.With("reason", t.Reason)
	}
	return failure
}

// advance takes a step of the recipient's, if the task has the status from.
func (s service) advance(ctx context.Context, caller *api.Caller, id string, from status, step func(*task, time.Time)) (_ task, moved bool, _ error) {
	t, err := s.find(ctx, caller, id)
	if err != nil {
		return t, false, err
	}
	if t.Recipient != caller.Tenant {
		return t, false, fault.TaskNotFound.Errorf("you posted this task, and only its recipient claims and completes it; follow it with host.msg.wait")
	}
	t, err = s.update(ctx, t, func(t *task) {
		now := time.Now()
		t.endIfDue(now)
		if moved = t.Status == from; moved {
			step(t, now)
		}
	})
	return t, moved, err
}

// update is the only way to change a task. It reads the task again under its lock, and lets
// change see it if it is still open. A new status is stored with the message that tells of it.
func (s service) update(ctx context.Context, t task, change func(*task)) (task, error) {
	if !t.isOpen() {
		return t, nil
	}
	// With its sides as subjects too, neither is erased meanwhile.
	err := s.db.WriteAll(ctx, append(t.sides(), t.ID), func(tx database.Session) (err error) {
		if t, err = load(ctx, tx, t.ID); err != nil || !t.isOpen() {
			return err
		}
		before := t.Status
		if change(&t); t.Status == before {
			return nil
		}
		return s.store(ctx, tx, &t)
	})
	return t, err
}

func (s service) store(ctx context.Context, tx database.Session, t *task) error {
	_, err := tx.Exec(ctx, `UPDATE tasks SET status = $2, reason = $3, claimed_at = NULLIF(CAST($4 AS BIGINT), 0), closed_at = NULLIF(CAST($5 AS BIGINT), 0) WHERE id = $1`,
		t.ID, t.Status, t.Reason, t.ClaimedAt, t.ClosedAt)
	if err == nil && t.Status == done {
		err = addContent(ctx, tx, t.ID, "result", t.Recipient, t.Result)
	}
	switch {
	case err != nil:
		return err
	case t.Status == claimed, t.Status == done:
		return s.messages.Notify(ctx, tx, t.news(t.Recipient, t.Poster))
	}
	return s.messages.Notify(ctx, tx, t.news("", t.sides()...))
}

// sides returns those that have not been erased.
func (t *task) sides() (sides []string) {
	for _, side := range []string{t.Poster, t.Recipient} {
		if side != "" {
			sides = append(sides, side)
		}
	}
	return sides
}

// news is the message of a task's latest step.
func (t *task) news(from string, to ...string) message.Message {
	var data struct {
		Task struct {
			summary
			Result jsontext.Value `json:"result,omitzero"`
		} `json:"task"`
		Payload jsontext.Value `json:"payload,omitzero"`
	}
	data.Task.summary, data.Task.Result = t.summary(), t.Result
	if t.Status == posted {
		data.Payload = t.Payload
	}
	encoded, _ := json.Marshal(data) // its raw values have been checked
	return message.Message{From: from, To: to, Thread: t.Thread, Body: fmt.Sprintf("Task %s is %s.", t.ID, t.Status), Data: encoded}
}
