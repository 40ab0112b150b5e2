package api

import (
	"context"
	"time"

	"mcpgate/host/fault"
	"mcpgate/internal/wait"
)

// maxQueueTime outlasts one query that runs to its limit.
const maxQueueTime = 10 * time.Second

// A Queue runs each tenant's queries one at a time, so that a tenant has one
// copy of its data and uses one core. It also bounds those of all tenants.
type Queue struct {
	host    chan struct{}
	tenants wait.Turns
}

// NewQueue returns a queue that serves a number of tenants at once.
func NewQueue(atOnce int) *Queue { return &Queue{host: make(chan struct{}, atOnce)} }

// Take waits for a tenant's turn, and returns the function that ends it.
func (q *Queue) Take(ctx context.Context, tenant string) (release func(), _ error) {
	ctx, cancel := context.WithTimeout(ctx, maxQueueTime)
	defer cancel()
	releaseTenant, err := q.tenants.Take(ctx, tenant)
	if err != nil {
		return nil, errWaitedTooLong("tenant", 1)
	}
	select {
	case q.host <- struct{}{}:
		return func() {
			<-q.host
			releaseTenant()
		}, nil
	case <-ctx.Done():
		releaseTenant()
		return nil, errWaitedTooLong("host", int64(cap(q.host)))
	}
}

// Run does work in a tenant's turn.
func (q *Queue) Run(ctx context.Context, tenant string, work func() error) error {
	release, err := q.Take(ctx, tenant)
	if err != nil {
		return err
	}
	defer release()
	return work()
}

func errWaitedTooLong(scope string, limit int64) error {
	return fault.ConcurrencyExceeded.Errorf("the query waited too long for others of this %s; try again shortly", scope).
		AtCapacity(scope, limit, limit, time.Second)
}
