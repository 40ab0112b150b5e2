package billing

import (
	"context"
	"errors"
	"fmt"
	"sync"

	"golang.org/x/sync/errgroup"

	"mcpgate/host/database"
)

// A customer is a row of billing_customers. A tenant has one from its first checkout.
type customer struct {
	ID string `db:"id"`
	// Tenant is empty once that is erased.
	Tenant        string `db:"tenant"`
	Subscription  string `db:"subscription"`
	Leaving       bool   `db:"leaving"`
	CheckoutUntil int64  `db:"checkout_until"`
	Revision      int64  `db:"revision"`
}

const selectCustomers = `SELECT id, COALESCE(tenant, '') AS tenant, subscription, (leaving OR tenant IS NULL) AS leaving, checkout_until, revision FROM billing_customers `

// write takes the tenant's turn too, since a change may be one of its plan.
func (s *Service) write(ctx context.Context, c customer, change func(tx database.Session) error) error {
	return s.DB.WriteAll(ctx, []string{c.ID, c.Tenant}, change)
}

// forEach works on the customers that a condition selects, a few at a time. One's failure stops no other.
func (s *Service) forEach(ctx context.Context, work func(customer) error, where string, args ...any) error {
	var customers []customer
	if err := s.DB.Select(ctx, &customers, selectCustomers+where, args...); err != nil {
		return err
	}
	var group errgroup.Group
	var mu sync.Mutex
	var failures []error
	group.SetLimit(4)
	for _, c := range customers {
		group.Go(func() error {
			if err := work(c); err != nil {
				mu.Lock()
				defer mu.Unlock()
				failures = append(failures, fmt.Errorf("the customer %s: %w", c.ID, err))
			}
			return nil
		})
	}
	_ = group.Wait()
	if len(failures) > 5 {
		failures = append(failures[:5], fmt.Errorf("and %d more", len(failures)-5))
	}
	return errors.Join(failures...)
}

// forget is for a customer who can no longer be billed. Its tenant can check out anew.
func (s *Service) forget(ctx context.Context, c customer) error {
	return s.write(ctx, c, func(tx database.Session) error {
		if removed, err := tx.Exec(ctx, `DELETE FROM billing_customers WHERE id = $1`, c.ID); removed == 0 {
			return err
		}
		return setPaid(ctx, tx, c.Tenant, false)
	})
}

// keepToOneMode lets a host go from test payments to real ones, which ends the plans that tests paid for, and never back.
func (s *Service) keepToOneMode(ctx context.Context) error {
	if s.mode == Live {
		return s.forEach(ctx, func(c customer) error { return s.forget(ctx, c) }, `WHERE NOT live`)
	}
	found, err := s.DB.Get(ctx, new(string), `SELECT id FROM billing_customers WHERE live LIMIT 1`)
	if found {
		return errors.New("MCPHOST_STRIPE_SECRET_KEY is a test key, and the host's database has live customers; give the live key, or test on another database")
	}
	return err
}
