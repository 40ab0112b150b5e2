package billing

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/stripe/stripe-go/v85"

	"mcpgate/host/database"
)

// A standing is what Stripe says of a customer.
type standing struct {
	deleted bool
	// paying is the subscription that earns the plan, if any. The others have not ended either.
	paying *subscription
	others []subscription
}

// pays reports whether a subscription earns the plan. With a bank debit it is active before any
// money has arrived, so it must be seen paid once. After that, an invoice that is merely open changes nothing.
func (c customer) pays(s subscription) bool {
	running := s.Status == stripe.SubscriptionStatusActive || s.Status == stripe.SubscriptionStatusTrialing
	return running && (s.ID == c.Subscription || s.LatestInvoice.Status == stripe.InvoiceStatusPaid)
}

func (s *Service) standingOf(ctx context.Context, c customer) (standing, error) {
	all, deleted, err := s.account.subscriptions(ctx, c.ID)
	i := slices.IndexFunc(all, func(s subscription) bool { return s.ID == c.Subscription && c.pays(s) })
	if i < 0 {
		i = slices.IndexFunc(all, c.pays)
	}
	if i < 0 {
		return standing{deleted: deleted, others: all}, err
	}
	paying := all[i]
	return standing{paying: &paying, others: slices.Delete(all, i, i+1)}, nil
}

// unwanted returns the subscriptions to cancel: at once those beside the one that pays, and with its period that of a tenant who leaves.
func (st standing) unwanted(leaving bool) (atOnce, atPeriodEnd []subscription) {
	kept := st.others
	if st.paying != nil {
		atOnce, kept = st.others, []subscription{*st.paying}
	}
	for _, s := range kept {
		if leaving && !s.CancelAtPeriodEnd && s.Status != stripe.SubscriptionStatusIncomplete { // that cannot be changed, and expires in a day
			atPeriodEnd = append(atPeriodEnd, s)
		}
	}
	return atOnce, atPeriodEnd
}

// sync makes a tenant's plan follow its subscriptions as they are now, and cancels those that
// it should not have. It is safe to repeat at any time, so the order of Stripe's events does not matter.
func (s *Service) sync(ctx context.Context, c customer, now time.Time) (standing, error) {
	st, err := s.standingOf(ctx, c)
	if err != nil {
		return st, err
	}
	if st.deleted {
		s.Log.WarnContext(ctx, "a customer was deleted at Stripe, so its plan ends and its unsent calls are not billed", "customer", c.ID, "tenant", c.Tenant)
		return st, s.forget(ctx, c)
	}
	atOnce, atPeriodEnd := st.unwanted(c.Leaving)
	mayCheckOut := now.UnixMilli() < c.CheckoutUntil
	var next *int64
	switch {
	case len(atOnce)+len(atPeriodEnd) > 0: // to see that they were cancelled
		next = new(now.UnixMilli())
	case mayCheckOut && st.paying == nil: // in case an event is lost
		next = new(now.Add(time.Hour).UnixMilli())
	case st.paying != nil || len(st.others) > 0:
		next = new(now.Add(24 * time.Hour).UnixMilli())
	}
	// Of two syncs at once, only the one that is stored cancels. They could else cancel each other's choice.
	if stored, err := s.store(ctx, c, st.paying, next); !stored {
		return st, err
	}
	for _, second := range atOnce {
		s.Log.WarnContext(ctx, "a second subscription is cancelled; what was paid for it becomes the customer's credit", "customer", c.ID, "subscription", second.ID)
		err = errors.Join(err, s.account.cancelNow(ctx, second))
	}
	for _, last := range atPeriodEnd {
		err = errors.Join(err, s.account.cancelAtPeriodEnd(ctx, last))
	}
	if c.Leaving && mayCheckOut {
		open, failure := s.account.openSessions(ctx, c.ID)
		err = errors.Join(err, failure, s.account.expire(ctx, open))
	}
	return st, err
}

// store does nothing if the row has changed since it was read: whoever changed it asks Stripe later, and so knows better.
func (s *Service) store(ctx context.Context, c customer, paying *subscription, syncAt *int64) (stored bool, _ error) {
	id, metered := "", false
	if paying != nil {
		id, metered = paying.ID, paying.isMetered()
	}
	err := s.write(ctx, c, func(tx database.Session) error {
		changed, err := tx.Exec(ctx, `UPDATE billing_customers SET subscription = $3, metered = $4, sync_at = $5, revision = revision + 1 WHERE id = $1 AND revision = $2`,
			c.ID, c.Revision, id, metered, syncAt)
		stored = changed > 0
		if !stored {
			return err
		}
		return setPaid(ctx, tx, c.Tenant, paying != nil)
	})
	return stored && err == nil, err
}

// setPaid leaves alone a plan that the operator has set.
func setPaid(ctx context.Context, tx database.Session, tenant string, paid bool) error {
	_, err := tx.Exec(ctx, `UPDATE tenants SET plan = CASE WHEN $2 THEN $3 ELSE plan_unpaid END WHERE id = $1 AND plan_unpaid IS NOT NULL`, tenant, paid, paidPlan)
	return err
}

// syncWhere syncs the customers that a condition selects.
func (s *Service) syncWhere(ctx context.Context, now time.Time, where string, args ...any) error {
	return s.forEach(ctx, func(c customer) error {
		_, err := s.sync(ctx, c, now)
		return err
	}, where, args...)
}

func (s *Service) syncDue(ctx context.Context, now time.Time) error {
	return s.syncWhere(ctx, now, `WHERE sync_at <= $1`, now.UnixMilli())
}

// syncAtOnce is for a customer whose sync is stored as due, so that a failure costs only time.
func (s *Service) syncAtOnce(ctx context.Context, id string) {
	if err := s.syncWhere(ctx, time.Now(), `WHERE id = $1`, id); err != nil {
		s.Log.ErrorContext(ctx, "a subscription could not be synced, which will be tried again", "error", err)
	}
}

// leave ends the subscription with the month that is paid for. Stripe counts meter events some time after it has taken
// them, so the invoice of a subscription that was cancelled at once would lack the last calls. It does not fail if Stripe does.
func (s *Service) leave(ctx context.Context, tenant string) error {
	var id string
	err := s.DB.Write(ctx, tenant, func(tx database.Session) error {
		_, err := tx.Get(ctx, &id, `UPDATE billing_customers SET leaving = TRUE, sync_at = 0, revision = revision + 1 WHERE tenant = $1 RETURNING id`, tenant)
		return err
	})
	if err == nil && id != "" && s.mode != Off {
		s.syncAtOnce(ctx, id)
	}
	return err
}

// Subscribed reports whether a subscription pays for a tenant.
func (s *Service) Subscribed(ctx context.Context, tenant string) (bool, error) {
	return s.DB.Get(ctx, new(string), `SELECT id FROM billing_customers WHERE tenant = $1 AND subscription <> ''`, tenant)
}
