package billing_test

import (
	"context"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"net/http"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"mcpgate/host/api"
	"mcpgate/host/billing"
	"mcpgate/host/billing/stripetest"
	"mcpgate/host/database"
	"mcpgate/host/database/databasetest"
	"mcpgate/host/plan"
)

// A crashing context fails from its nth use on, and so stops the work at any step, as the death of its process would.
type crashing struct {
	context.Context
	left *atomic.Int64
}

func (c crashing) Err() error {
	if c.left.Add(-1) < 0 {
		return context.Canceled
	}
	return nil
}

func subscriber(t *testing.T, db *database.DB, customer string) *api.Caller {
	caller := databasetest.NewTenant(t, db)
	caller.Plan = plan.Pro()
	err := db.Write(t.Context(), caller.Tenant, func(tx database.Session) error {
		_, _ = tx.Exec(t.Context(), `UPDATE tenants SET plan_unpaid = 'free'`) // a failure ends the transaction
		_, err := tx.Exec(t.Context(), `INSERT INTO billing_customers (id, tenant, live, metered) VALUES ($1, $2, FALSE, TRUE)`, customer, caller.Tenant)
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
	return caller
}

// Two replicas emit at once while calls arrive. They crash, requests fail before and after
// their effect, and the host is down for longer than Stripe remembers an identifier.
func TestEveryCallIsBilledOnce(t *testing.T) {
	t.Parallel()
	for seed := range uint64(4) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			t.Parallel()
			checkLedger(t, seed)
		})
	}
}

func checkLedger(t *testing.T, seed uint64) {
	stripe, location := stripetest.New(t, billing.Test), databasetest.Migrated(t)
	var replicas []*billing.Service
	for range 2 {
		replica, err := billing.New(t.Context(), billing.Options{DB: databasetest.OpenAt(t, location), Stripe: stripe.Settings, Log: slog.New(slog.DiscardHandler)})
		if err != nil {
			t.Fatal(err)
		}
		replicas = append(replicas, replica)
	}
	db := replicas[0].DB
	customers := []string{"cus_a", "cus_b", "cus_stuck"}
	callers, made := map[string]*api.Caller{}, map[string]int64{}
	for _, id := range customers {
		callers[id] = subscriber(t, db, id)
	}
	random, fates, flaky := rand.New(rand.NewPCG(seed, 1)), rand.New(rand.NewPCG(seed, 2)), atomic.Bool{}
	flaky.Store(true)
	stripe.Fail(func(r *http.Request) stripetest.Failure {
		switch {
		case r.FormValue("payload[stripe_customer_id]") == "cus_stuck":
			return stripetest.Refused
		case !flaky.Load():
			return stripetest.None
		}
		return []stripetest.Failure{stripetest.None, stripetest.Refused, stripetest.AnswerLost}[fates.IntN(3)]
	})

	const minute, hour = time.Minute, time.Hour
	for round := range 40 {
		now := stripe.Pass([]time.Duration{0, 0, 5 * minute, 22*hour + 50*minute, 24*hour + minute, 25*hour + minute, 40 * 24 * hour}[random.IntN(7)])
		var running sync.WaitGroup
		for _, replica := range replicas {
			ctx := crashing{t.Context(), &atomic.Int64{}}
			ctx.left.Store(random.Int64N(60))
			running.Go(func() { _, _ = replica.Emit(ctx, now) })
		}
		for _, id := range customers {
			calls := random.IntN(4)
			made[id] += int64(calls)
			err := db.WriteUnsynced(t.Context(), callers[id].Tenant, func(tx database.Session) (err error) {
				for range calls {
					err = billing.Count(t.Context(), tx, callers[id])
				}
				return err
			})
			if err != nil {
				t.Error(err)
			}
		}
		running.Wait()
		for _, id := range customers {
			if billed := stripe.Billed(id); billed > made[id] {
				t.Fatalf("in round %d, %s has made %d calls and is billed for %d", round, id, made[id], billed)
			}
		}
	}

	// The customer who always fails holds up nobody, and loses nothing.
	flaky.Store(false)
	for _, stuck := range []int64{made["cus_stuck"], 0} {
		_, err := replicas[0].Emit(t.Context(), stripe.Pass(26*hour))
		if lag, _ := replicas[1].Lag(t.Context()); lag != stuck || (err != nil) != (stuck > 0) {
			t.Errorf("the lag is %d, want %d (%v)", lag, stuck, err)
		}
		for id, want := range map[string]int64{"cus_a": made["cus_a"], "cus_b": made["cus_b"], "cus_stuck": made["cus_stuck"] - stuck} {
			if billed := stripe.Billed(id); billed != want {
				t.Errorf("%s is billed for %d calls, want %d", id, billed, want)
			}
		}
		stripe.Fail(nil)
	}
}
