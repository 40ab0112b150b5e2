package notary

import (
	"context"
	"errors"

	"github.com/prometheus/client_golang/prometheus"
	"golang.org/x/sync/semaphore"
)

var errBusy = errors.New("the notary is busy, so nothing was run; try again in a minute")

// slots bound how much of one kind of work is under way.
type slots struct {
	*semaphore.Weighted
	inUse prometheus.Gauge
}

func newSlots(kind string, n int64) slots {
	slotsInAll.WithLabelValues(kind).Set(float64(n))
	return slots{semaphore.NewWeighted(n), slotsInUse.WithLabelValues(kind)}
}

func withSlot[T any](ctx context.Context, c *check, s slots, do func() (T, error)) (zero T, _ error) {
	waiting, cancel := context.WithTimeout(ctx, c.slotWait)
	defer cancel()
	if s.Acquire(waiting, 1) != nil {
		return zero, errBusy
	}
	defer s.Release(1)
	s.inUse.Inc()
	defer s.inUse.Dec()
	return do()
}
