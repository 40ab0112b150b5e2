package task

import (
	"context"
	"errors"
	"time"
)

// The reasons for which the host ends a task.
const (
	deadlinePassed = "deadline"
	posterLeft     = "poster_left"
	recipientLeft  = "recipient_left"
)

// endIfDue ends an open task that cannot be completed any more. A side may have been erased just after the task was posted.
func (t *task) endIfDue(now time.Time) {
	switch {
	case t.Poster == "", t.Recipient == "":
		t.cancelFor("", now)
	case t.Deadline <= now.UnixMilli():
		t.Status, t.Reason, t.ClosedAt = dead, deadlinePassed, now.UnixMilli()
	}
}

func (t *task) cancelFor(leaver string, now time.Time) {
	t.Status, t.Reason, t.ClosedAt = cancelled, recipientLeft, now.UnixMilli()
	if t.Poster == leaver {
		t.Reason = posterLeft
	}
}

func (s service) endOverdue(ctx context.Context, now time.Time) error {
	return s.endAll(ctx, `deadline <= $1`, now.UnixMilli(), func(t *task) { t.endIfDue(now) })
}

func (s service) leave(ctx context.Context, tenant string) error {
	return s.endAll(ctx, `(poster = $1 OR recipient = $1)`, tenant, func(t *task) { t.cancelFor(tenant, time.Now()) })
}

// endAll ends the open tasks that meet a condition. A failure does not hold up the rest of its batch.
func (s service) endAll(ctx context.Context, condition string, arg any, end func(*task)) error {
	for {
		var tasks []task
		err := s.db.Select(ctx, &tasks, selectTasks+` WHERE closed_at IS NULL AND `+condition+` LIMIT 100`, arg)
		for _, t := range tasks {
			_, failure := s.update(ctx, t, end)
			err = errors.Join(err, failure)
		}
		if err != nil || len(tasks) == 0 {
			return err
		}
	}
}
