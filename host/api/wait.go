package api

import (
	"context"
	"sync"
	"time"

	"mcpgate/host/database"
	"mcpgate/host/fault"
)

// waitsWhenBusy is each tenant's limit while over half of the host's waits are taken, so that a few tenants cannot take them all.
const waitsWhenBusy = 2

// WaitLimits bound the waits on one replica.
type WaitLimits struct{ Tenant, Host int64 }

// WaitLimitsBehind leaves half of a gate's calls in flight, and half of each caller's, to the calls that do work.
func WaitLimitsBehind(inFlight, callerInFlight int) WaitLimits {
	return WaitLimits{Tenant: min(16, int64(callerInFlight/2)), Host: int64(inFlight / 2)}
}

// Waits are the calls that wait for a change, such as host.msg.wait. They take none of a tenant's calls in flight.
type Waits struct {
	db     *database.DB
	limits func() WaitLimits
	// ended is done once the host is stopping.
	ended context.Context
	end   context.CancelFunc

	mu       sync.Mutex
	byTenant map[string]int64
	total    int64
}

// NewWaits returns the waits of one replica. Without limits, they are those behind a gate's defaults.
func NewWaits(db *database.DB, limits func() WaitLimits) *Waits {
	if limits == nil {
		limits = func() WaitLimits { return WaitLimitsBehind(1024, 64) }
	}
	w := &Waits{db: db, limits: limits, byTenant: map[string]int64{}}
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
	limits := w.limits()
	if w.total > limits.Host/2 {
		limits.Tenant = min(limits.Tenant, waitsWhenBusy)
	}
	switch {
	case w.total >= limits.Host:
		return errTooManyWaits("host", w.total, limits.Host)
	case w.byTenant[tenant] >= limits.Tenant:
		return errTooManyWaits("tenant", w.byTenant[tenant], limits.Tenant)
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

func errTooManyWaits(scope string, waiting, limit int64) error {
	return fault.ConcurrencyExceeded.Errorf("the %s is at its limit of %d waiting calls; call again when one has ended", scope, limit).
		AtCapacity(scope, waiting, limit, time.Second)
}
