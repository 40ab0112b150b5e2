package api

import (
	"context"
	"sync"
	"time"

	"mcpgate/host/database"
	"mcpgate/host/fault"
)

// These bound one replica, whose memory a wait uses.
const (
	maxWaitsOfTenant = 16
	maxWaits         = 2000
)

// Waits are the calls that wait for a change, such as host.msg.wait. They take none of a tenant's calls in flight.
type Waits struct {
	db *database.DB
	// ended is done once the host is stopping.
	ended context.Context
	end   context.CancelFunc

	mu       sync.Mutex
	byTenant map[string]int64
	total    int64
}

// NewWaits returns the waits of one replica.
func NewWaits(db *database.DB) *Waits {
	w := &Waits{db: db, byTenant: map[string]int64{}}
	w.ended, w.end = context.WithCancel(context.Background())
	return w
}

// End makes every wait, now and later, return as if its time were up.
func (w *Waits) End() { w.end() }

// Await is [database.DB.Await] for a tenant. With too many waits under way, it fails unless ready is true at once.
func (w *Waits) Await(ctx context.Context, tenant, topic string, timeout time.Duration, ready func() (bool, error)) error {
	if refusal := w.enter(tenant); refusal != nil {
		if done, err := ready(); done || err != nil || timeout <= 0 {
			return err
		}
		return refusal
	}
	defer w.leave(tenant)
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(w.ended, cancel)()
	return w.db.Await(ctx, topic, timeout, ready)
}

func (w *Waits) enter(tenant string) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	switch {
	case w.byTenant[tenant] >= maxWaitsOfTenant:
		return errTooManyWaits("tenant", maxWaitsOfTenant)
	case w.total >= maxWaits:
		return errTooManyWaits("host", maxWaits)
	}
	w.byTenant[tenant]++
	w.total++
	return nil
}

func (w *Waits) leave(tenant string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.total--
	w.byTenant[tenant]--
	if w.byTenant[tenant] == 0 {
		delete(w.byTenant, tenant)
	}
}

func errTooManyWaits(scope string, limit int64) error {
	return fault.ConcurrencyExceeded.Errorf("the %s is at its limit of %d waiting calls; call again when one has ended", scope, limit).
		AtCapacity(scope, limit, limit, time.Second)
}
