package billing

import (
	"context"
	"crypto/rand"
	"errors"
	"math"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"mcpgate/host/api"
	"mcpgate/host/database"
)

// A call is always in exactly one place: the customer's unsent count, or one row of meter_events. An event is stored before
// it is sent, and never changes. A customer has at most one that Stripe has not confirmed.
const (
	// resendFor is how long an event is safe to send again. Stripe refuses a repeated identifier for 24 hours.
	resendFor = 23 * time.Hour
	// settleAfter is when Stripe's totals are asked instead. They lag, so the last try must be well past.
	settleAfter = 25 * time.Hour
	// recent is the age of calls that would have been sent by now, had nothing failed.
	recent = 15 * time.Minute
)

type meterEvent struct {
	ID        string `db:"id"`
	Customer  string `db:"customer"`
	Calls     int64  `db:"calls"`
	StampedAt int64  `db:"stamped_at"`
}

func (e *meterEvent) stamp() time.Time { return time.UnixMilli(e.StampedAt) }

// Count bills a successful call, in the transaction that stores its outcome, if a subscription pays for the caller's plan.
func Count(ctx context.Context, tx database.Session, caller *api.Caller) error {
	if caller.Plan.Name != paidPlan {
		return nil
	}
	_, err := tx.Exec(ctx, `UPDATE billing_customers SET unsent = unsent + 1, last_call_at = $2
		WHERE tenant = $1 AND metered AND EXISTS (SELECT 1 FROM tenants WHERE id = $1 AND plan_unpaid IS NOT NULL)`, caller.Tenant, time.Now().UnixMilli())
	return err
}

// Emit sends each customer's calls to Stripe as one event, and returns how many calls it has sent. Any number of processes may do it at once.
func (s *Service) Emit(ctx context.Context, now time.Time) (calls int64, _ error) {
	if s.mode == Off {
		return 0, errors.New("MCPHOST_STRIPE_SECRET_KEY is not set; give this command the host's settings of Stripe")
	}
	var sent atomic.Int64
	began := time.Now()
	err := s.forEach(ctx, func(c customer) error {
		// The first round may only finish an earlier event.
		for range 2 {
			now := now.Add(time.Since(began))
			e, isNew, err := s.nextEvent(ctx, c, now)
			if e == nil || err != nil {
				return err
			}
			delivered, err := s.deliver(ctx, c, e, now)
			sent.Add(delivered)
			if isNew || err != nil {
				return err
			}
		}
		return nil
	}, `WHERE unsent > 0 OR id IN (SELECT customer FROM meter_events WHERE NOT sent)`)
	return sent.Load(), err
}

// nextEvent returns the customer's unconfirmed event, or else moves its unsent calls into a new one. It is nil if there are none.
func (s *Service) nextEvent(ctx context.Context, c customer, now time.Time) (next *meterEvent, isNew bool, _ error) {
	err := s.write(ctx, c, func(tx database.Session) error {
		var e meterEvent
		if found, err := tx.Get(ctx, &e, `SELECT id, customer, calls, stamped_at FROM meter_events WHERE customer = $1 AND NOT sent`, c.ID); found || err != nil {
			next = &e
			return err
		}
		if found, err := tx.Get(ctx, &e, `SELECT id AS customer, unsent AS calls, last_call_at AS stamped_at FROM billing_customers WHERE id = $1 AND unsent > 0`, c.ID); !found {
			return err
		}
		// The time of the last call puts them in the right billing period. Long after it, that period may be invoiced.
		if now.Sub(e.stamp()) > recent {
			e.StampedAt = now.UnixMilli()
		}
		e.ID, next, isNew = "mcpgate_"+rand.Text(), &e, true
		if _, err := tx.Exec(ctx, `INSERT INTO meter_events (id, customer, calls, stamped_at) VALUES ($1, $2, $3, $4)`, e.ID, c.ID, e.Calls, e.StampedAt); err != nil {
			return err
		}
		return addUnsent(ctx, tx, c, -e.Calls)
	})
	return next, isNew, err
}

func addUnsent(ctx context.Context, tx database.Session, c customer, calls int64) error {
	_, err := tx.Exec(ctx, `UPDATE billing_customers SET unsent = unsent + $2 WHERE id = $1`, c.ID, calls)
	return err
}

// deliver returns the calls that it has marked as sent.
func (s *Service) deliver(ctx context.Context, c customer, e *meterEvent, now time.Time) (calls int64, err error) {
	arrived := true
	switch age := now.Sub(e.stamp()); {
	case age < resendFor:
		err = s.account.send(ctx, e)
	case age < settleAfter:
		return 0, nil
	default:
		arrived, err = s.hasArrived(ctx, e)
	}
	if err != nil {
		return 0, err
	}
	err = s.write(ctx, c, func(tx database.Session) error {
		if arrived {
			_, err := tx.Get(ctx, &calls, `UPDATE meter_events SET sent = TRUE WHERE id = $1 AND NOT sent RETURNING calls`, e.ID)
			return err
		}
		if removed, err := tx.Exec(ctx, `DELETE FROM meter_events WHERE id = $1 AND NOT sent`, e.ID); removed == 0 {
			return err
		}
		return addUnsent(ctx, tx, c, e.Calls)
	})
	return calls, err
}

// hasArrived reports whether Stripe's total for the event's minute has more than the confirmed events explain.
func (s *Service) hasArrived(ctx context.Context, e *meterEvent) (bool, error) {
	minute := e.stamp().Truncate(time.Minute)
	counted, err := s.account.metered(ctx, e.Customer, minute)
	if err != nil {
		return false, err
	}
	var confirmed int64
	_, err = s.DB.Get(ctx, &confirmed, `SELECT CAST(COALESCE(sum(calls), 0) AS BIGINT) FROM meter_events WHERE customer = $1 AND sent AND stamped_at >= $2 AND stamped_at < $3`,
		e.Customer, minute.UnixMilli(), minute.Add(time.Minute).UnixMilli())
	return counted > confirmed, err
}

// Lag returns the billed calls that Stripe has not confirmed yet.
func (s *Service) Lag(ctx context.Context) (calls int64, err error) {
	_, err = s.DB.Get(ctx, &calls, `SELECT CAST(
		(SELECT COALESCE(sum(unsent), 0) FROM billing_customers) + (SELECT COALESCE(sum(calls), 0) FROM meter_events WHERE NOT sent) AS BIGINT)`)
	return calls, err
}

// registerMetric leaves out the calls that merely wait for the next round, so that anything above zero is a fault.
func (s *Service) registerMetric() {
	promauto.With(s.Metrics).NewGaugeFunc(prometheus.GaugeOpts{
		Name: "mcpgate_host_meter_overdue_calls", Help: "Billed calls that wait behind a meter event which Stripe has not taken for 15 minutes.",
	}, func() float64 {
		ctx, cancel := context.WithTimeout(context.Background(), 2*time.Second)
		defer cancel()
		var calls int64
		_, err := s.DB.Get(ctx, &calls, `SELECT CAST(COALESCE(sum(e.calls + c.unsent), 0) AS BIGINT)
			FROM meter_events e JOIN billing_customers c ON c.id = e.customer WHERE NOT e.sent AND e.stamped_at < $1`, time.Now().Add(-recent).UnixMilli())
		if err != nil {
			return math.NaN()
		}
		return float64(calls)
	})
}
