package billing

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"time"

	"github.com/stripe/stripe-go/v85"

	"mcpgate/host/api"
	"mcpgate/host/database"
	"mcpgate/host/fault"
	"mcpgate/host/web"
)

const (
	donePath   = "/billing/done"
	cancelPath = "/billing/cancel"

	// checkoutsPerHour keeps one tenant from using up the account's requests at Stripe.
	checkoutsPerHour = 20
	// sessionLifetime is Stripe's, with time to spare.
	sessionLifetime = 25 * time.Hour
)

type checkoutArgs struct {
	Plan string `json:"plan,omitzero" schema:"default: pro"`
}

type checkoutResult struct {
	URL string `json:"url"`
	// ExpiresAt is in Unix seconds. An invoice has none.
	ExpiresAt    int64  `json:"expires_at,omitzero"`
	Mode         Mode   `json:"mode"`
	Instructions string `json:"instructions"`
}

func (s *Service) checkout(ctx context.Context, caller *api.Caller, args checkoutArgs) (none checkoutResult, _ error) {
	switch {
	case s.Plans.Find(args.Plan) == nil:
		return none, fault.ArgsInvalid.Errorf("plan must be one of %s", s.Plans.Names()).With("field", "plan")
	case s.mode == Off:
		return none, fault.BillingUnavailable.Errorf("this host takes no payments; ask its operator to move the tenant %s to the plan %s", caller.Tenant, args.Plan)
	case args.Plan != paidPlan:
		return none, fault.BillingUnavailable.Errorf("only %s can be bought here; ask the operator to move the tenant %s to the plan %s", paidPlan, caller.Tenant, args.Plan)
	case caller.Plan.Name == paidPlan:
		return none, fault.InvalidParams.Errorf("the tenant is on %s already; only the operator can give it more", paidPlan)
	}
	result, err := s.paymentLink(ctx, caller.Tenant, time.Now())
	if _, own := errors.AsType[*fault.Error](err); err != nil && !own {
		s.Log.ErrorContext(ctx, "a checkout failed", "tenant", caller.Tenant, "requestId", caller.RequestID, "error", err)
		return none, fault.BillingUnavailable.Errorf("Stripe did not give a link, and nothing was charged; try again shortly, and then tell the operator")
	}
	return result, err
}

func (s *Service) paymentLink(ctx context.Context, tenant string, now time.Time) (none checkoutResult, _ error) {
	if err := s.DB.Allow(ctx, database.Counter{Subject: tenant, Name: "checkouts", Window: time.Hour}, checkoutsPerHour); err != nil {
		return none, err
	}
	c, st, err := s.syncedCustomer(ctx, tenant, now)
	if err == nil && st.deleted {
		c, st, err = s.syncedCustomer(ctx, tenant, now)
	}
	if err != nil {
		return none, err
	}
	if st.paying != nil {
		return none, fault.InvalidParams.Errorf("the tenant has a subscription already; billing.status shows its plan")
	}
	err = s.write(ctx, c, func(tx database.Session) error {
		_, err := tx.Exec(ctx, `UPDATE tenants SET plan_unpaid = COALESCE(plan_unpaid, plan) WHERE id = $1`, tenant)
		return err
	})
	if err != nil {
		return none, err
	}
	for _, unpaid := range st.others {
		if invoice := unpaid.LatestInvoice; invoice.Status == stripe.InvoiceStatusOpen && invoice.URL != "" {
			return checkoutResult{URL: invoice.URL, Mode: s.mode, Instructions: "The subscription has an unpaid invoice. " + instructions}, nil
		}
	}
	open, err := s.oneSession(ctx, c)
	return checkoutResult{open.URL, open.ExpiresAt, s.mode, instructions}, err
}

const instructions = "Give this link to the person who pays. Once the payment has arrived, billing.status shows the new plan, and your key stays the same."

// syncedCustomer makes the tenant's customer if it has none, and notes that a checkout may be open.
// The customer is stored before anyone can pay, so that every event finds its tenant.
func (s *Service) syncedCustomer(ctx context.Context, tenant string, now time.Time) (c customer, _ standing, _ error) {
	found, err := s.DB.Get(ctx, &c, selectCustomers+`WHERE tenant = $1`, tenant)
	if err == nil && !found {
		c.ID, err = s.account.createCustomer(ctx, tenant)
	}
	if err != nil {
		return c, standing{}, err
	}
	err = s.DB.Write(ctx, tenant, func(tx database.Session) error {
		if _, err := tx.Exec(ctx, `INSERT INTO billing_customers (id, tenant, live) VALUES ($1, $2, $3) ON CONFLICT DO NOTHING`, c.ID, tenant, s.mode == Live); err != nil {
			return err
		}
		_, err := tx.Exec(ctx, `UPDATE billing_customers SET leaving = FALSE, checkout_until = $2, sync_at = 0, revision = revision + 1 WHERE tenant = $1`,
			tenant, now.Add(sessionLifetime).UnixMilli())
		if err == nil {
			_, err = tx.Get(ctx, &c, selectCustomers+`WHERE tenant = $1`, tenant)
		}
		return err
	})
	if err != nil {
		return c, standing{}, err
	}
	st, err := s.sync(ctx, c, now)
	return c, st, err
}

// oneSession returns the customer's open session, or makes one, so that nobody can pay twice. Of two that were made at once, the older stays.
func (s *Service) oneSession(ctx context.Context, c customer) (session, error) {
	open, err := s.account.openSessions(ctx, c.ID)
	if err == nil && len(open) == 0 {
		if _, err = s.account.createSession(ctx, c.ID, c.Tenant, s.PublicURL); err == nil {
			open, err = s.account.openSessions(ctx, c.ID)
		}
	}
	if len(open) == 0 {
		return session{}, cmp.Or(err, errors.New("the new session is not among the open ones"))
	}
	oldest := len(open) - 1
	_ = s.account.expire(ctx, open[:oldest]) // the other checkout may have done that, and sync cancels a second subscription anyway
	return open[oldest], nil
}

// Anyone can open these pages, so they change nothing and know of no payment.

func serveDone(w http.ResponseWriter, _ *http.Request) {
	web.Notice(w, http.StatusOK, "Thank you", "Your agent gets its new plan as soon as the payment has arrived: at once with a card, "+
		"and after some days with a bank debit. It can check with billing.status. You can close this page.")
}

func serveCancel(w http.ResponseWriter, _ *http.Request) {
	web.Notice(w, http.StatusOK, "Nothing was charged", "Your agent keeps its plan. To pay after all, open the same link again, or ask the agent for a new one.")
}
