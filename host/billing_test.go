package host

import (
	"fmt"
	"log/slog"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"mcpgate/host/billing"
	"mcpgate/host/billing/stripetest"
	"mcpgate/host/database/databasetest"
	"mcpgate/internal/testkit"
)

// A payer is a tenant of a host that takes payments.
type payer struct {
	client
	id     string
	stripe *stripetest.Stripe
}

func newPayer(t *testing.T, o Options) payer {
	t.Helper()
	stripe := stripetest.New(t, billing.Test)
	o.Stripe = stripe.Settings
	h := start(t, o)
	h.stopChores()
	c := signUp(t, h)
	c.publish("echo", "echo", echoSpec).ok()
	return payer{c, c.call("host.whoami", `{}`).text("tenant"), stripe}
}

func (p payer) checkout() answer { return p.call("billing.checkout", `{}`) }

// pay sends no event.
func (p payer) pay() stripetest.Subscription {
	p.t.Helper()
	sub, open := p.stripe.Pay(p.checkout().ok().text("url"))
	if !open {
		p.t.Fatal("the checkout is not open")
	}
	return sub
}

func (p payer) subscribe() stripetest.Subscription {
	p.t.Helper()
	sub := p.pay()
	p.hear("checkout.session.completed", sub).isOn("pro")
	return sub
}

func (p payer) page(r *http.Request, status int) answer {
	p.t.Helper()
	response := httptest.NewRecorder()
	if p.host.Pages().ServeHTTP(response, r); response.Code != status {
		p.t.Errorf("%s gave %d, want %d: %s", r.URL, response.Code, status, response.Body)
	}
	return answer{t: p.t, value: response.Body.Bytes()}
}

func (p payer) deliver(event string) answer {
	return p.page(p.stripe.Delivery(event, time.Now()), http.StatusOK)
}

func (p payer) hear(kind string, sub stripetest.Subscription) payer {
	p.deliver(p.stripe.Event(kind, sub))
	return p
}

func (p payer) isOn(plan string) {
	p.t.Helper()
	if got := p.call("host.whoami", `{}`).ok().text("plan"); got != plan {
		p.t.Fatalf("the plan is %s, want %s", got, plan)
	}
}

func (p payer) echo(times int) {
	for range times {
		p.run("echo", `{"msg":"hi"}`).ok()
	}
}

func (p payer) isBilled(sub stripetest.Subscription, calls int64) {
	p.t.Helper()
	runChore(p.t, p.host, "emit meter", p.stripe.Pass(0))
	if got := p.stripe.Billed(sub.Customer); got != calls {
		p.t.Errorf("%d calls are billed, want %d", got, calls)
	}
}

func stripeIsDown(*http.Request) stripetest.Failure { return stripetest.Refused }

func TestStripeIsProbedAfterASuccessToo(t *testing.T) {
	t.Parallel()
	p, clock := newPayer(t, Options{Log: slog.New(slog.DiscardHandler)}), time.Now()
	p.checkout().ok()
	p.stripe.Fail(stripeIsDown)
	probeMinutes(t, &clock, 18, "operational", p.host)
	probeMinutes(t, &clock, 1, "degraded", p.host)
}

func TestACallIsBilledOnceItsEndCanBeStored(t *testing.T) {
	t.Parallel()
	u := newUpstream(t, func(http.ResponseWriter, *http.Request) {})
	p := newPayer(t, u.options)
	sub := p.subscribe()
	p.publish("fetch", "http", u.spec("GET", "/", "")).ok()
	lift := forbidden{"INSERT", "call_totals", "TRUE"}.forbid(t, p.host)
	p.run("fetch", `{}`).ok()
	p.isBilled(sub, 0)
	execute(t, p.host, lift)
	testkit.Eventually(t, "the end is stored", func() bool { return countOf(t, p.host, `calls WHERE outcome = 'ok'`) == 1 })
	p.isBilled(sub, 1)
}

func TestBillingSettingsAreWholeOrAbsent(t *testing.T) {
	t.Parallel()
	whole := stripetest.New(t, billing.Test).Settings
	o := Options{Database: databasetest.Migrated(t), SecretKeys: strings.Repeat("ab", 32), Log: slog.New(slog.DiscardHandler)}
	for want, settings := range map[string]billing.Settings{
		"MCPHOST_STRIPE_WEBHOOK_SECRET is not set":   {SecretKey: "sk_test_1", PricePro: "price_1"},
		"MCPHOST_STRIPE_METERED_PRICE_ID is not set": {MeterEventName: "calls"},
		"MCPHOST_STRIPE_SECRET_KEY must be":          {SecretKey: "pk_test_hidden"},
		"MCPHOST_STRIPE_PRICE_PRO must be":           {PricePro: "prod_hidden"},
		"MCPHOST_PUBLIC_URL is not set":              whole,
	} {
		o.Stripe = settings
		if _, err := New(t.Context(), o); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hidden") {
			t.Errorf("got %v, want %s", err, want)
		}
	}
	off := payer{client: signUp(t, start(t, Options{Database: o.Database}))}
	off.call("billing.plans", `{}`).ok().has(`"billing_mode":"off"`, `"price_usd_month":19,"included_calls_month":50000,"price_usd_call":0.001`)
	off.checkout().fails("billing_unavailable")
	off.page(httptest.NewRequest("POST", "/billing/webhook", nil), http.StatusNotFound)
}

func TestBillingWebhookTakesOnlySignedEventsOnce(t *testing.T) {
	t.Parallel()
	p := newPayer(t, Options{})
	event := p.stripe.Event("checkout.session.completed", p.pay())
	p.page(httptest.NewRequest("GET", "/billing/done", nil), http.StatusOK).has("Thank you")
	p.page(httptest.NewRequest("GET", "/billing/cancel", nil), http.StatusOK).has("Nothing was charged")
	changed := p.stripe.Delivery(event+" ", time.Now())
	changed.Header = p.stripe.Delivery(event, time.Now()).Header
	for _, r := range []*http.Request{
		changed, httptest.NewRequest("POST", "/billing/webhook", strings.NewReader(event)), p.stripe.Delivery(event, time.Now().Add(-301*time.Second)),
		p.stripe.Delivery("{", time.Now()), p.stripe.Delivery(event+strings.Repeat(" ", 1<<20), time.Now()),
	} {
		p.page(r, http.StatusBadRequest)
	}
	p.deliver(strings.Replace(event, `"livemode":false`, `"livemode":true`, 1)).has("the host is in test mode")
	p.deliver(strings.Replace(event, "cus_", "cus_other", 1)).has("no subscription of the host's")
	p.isOn("free")

	// Stripe cannot be asked just then, and does not send the event again.
	p.stripe.Fail(stripeIsDown)
	p.page(p.stripe.Delivery(event, time.Now().Add(-280*time.Second)), http.StatusOK).lacks("ignored")
	p.stripe.Fail(nil)
	p.deliver(event).has("it has come before")
	p.isOn("free")
	runChore(t, p.host, "sync subscriptions", time.Now())
	p.isOn("pro")
	runChore(t, p.host, "prune billing", time.Now().Add(46*24*time.Hour))
	p.deliver(event).lacks("ignored")
}

func TestBillingFollowsTheSubscription(t *testing.T) {
	t.Parallel()
	p := newPayer(t, Options{})
	p.stripe.Fail(stripeIsDown)
	p.checkout().fails("billing_unavailable").lacks("refused")
	p.stripe.Fail(nil)
	p.call("billing.checkout", `{"plan":"free"}`).fails("billing_unavailable")
	p.checkout().ok().has(`"mode":"test"`, `"expires_at"`)

	old := p.pay()
	p.stripe.Set(old, "active", "open") // a bank debit under way
	p.hear("checkout.session.completed", old).isOn("free")
	p.stripe.Set(old, "active", "paid")
	p.hear("invoice.paid", old).isOn("pro")
	p.checkout().fails("invalid_params")
	p.stripe.Set(old, "active", "draft") // the next month
	p.hear("customer.subscription.updated", old).isOn("pro")
	p.stripe.Set(old, "past_due", "open")
	p.hear("invoice.payment_failed", old).isOn("free")
	p.checkout().ok().has("https://invoice.example/" + old.ID)
	p.stripe.Set(old, "active", "paid")
	p.hear("invoice.paid", old).hear("invoice.payment_failed", old).isOn("pro")
	p.stripe.Set(old, "canceled", "paid")
	p.hear("customer.subscription.deleted", old).hear("checkout.session.completed", old).isOn("free")

	// No event comes for the next one.
	current := p.pay()
	runChore(t, p.host, "sync subscriptions", time.Now().Add(61*time.Minute))
	p.isOn("pro")
	p.hear("customer.subscription.deleted", old).isOn("pro")
	p.stripe.DeleteCustomer(current.Customer)
	runChore(t, p.host, "sync subscriptions", time.Now().Add(26*time.Hour))
	p.isOn("free")
	if p.subscribe().Customer == current.Customer {
		t.Error("a deleted customer was used again")
	}
}

// Events come twice, in any order and at once, on two replicas, while the subscriptions change.
func TestBillingEndsRightWhateverTheOrderOfEvents(t *testing.T) {
	t.Parallel()
	location := databasetest.Migrated(t)
	here := newPayer(t, Options{Database: location})
	there := here
	there.host = start(t, Options{Database: location, Stripe: here.stripe.Settings})
	subs, random := []stripetest.Subscription{here.subscribe()}, rand.New(rand.NewPCG(1, 1))
	for range 25 {
		var deliveries sync.WaitGroup
		for range 3 {
			sub := subs[max(0, len(subs)-1-random.IntN(2))]
			if change := random.IntN(4); change == 3 {
				subs = append(subs, here.stripe.PayAgain(sub))
			} else {
				here.stripe.Set(sub, []string{"active", "past_due", "canceled"}[change], []string{"paid", "open", "paid"}[change])
			}
			event := here.stripe.Event([]string{"checkout.session.completed", "invoice.payment_failed", "customer.subscription.deleted"}[random.IntN(3)], sub)
			deliveries.Go(func() { here.deliver(event) })
			deliveries.Go(func() { there.deliver(event) })
		}
		deliveries.Wait()
		here.hear("customer.subscription.deleted", subs[0]) // for those that the host has cancelled
		active := slices.DeleteFunc(slices.Clone(subs), func(s stripetest.Subscription) bool { return here.stripe.Current(s).Status != "active" })
		if len(active) > 1 {
			t.Fatalf("%d subscriptions are active", len(active))
		}
		there.isOn([]string{"free", "pro"}[len(active)])
	}
}

func TestBillingLeavesOneSubscription(t *testing.T) {
	t.Parallel()
	p := newPayer(t, Options{})
	urls := make([]string, 6)
	atOnce(len(urls), func(i int) answer {
		a := p.checkout()
		urls[i] = a.text("url")
		return a
	})
	if len(slices.Compact(slices.Clone(urls))) != 1 {
		t.Errorf("checkouts at once gave %v", urls)
	}
	first, _ := p.stripe.Pay(urls[0])
	p.checkout().fails("invalid_params").has("a subscription already") // before any event
	second := p.stripe.PayAgain(first)
	p.hear("checkout.session.completed", second).isOn("pro")
	if first, second = p.stripe.Current(first), p.stripe.Current(second); first.Status != "active" || second.Status != "canceled" || !second.Credited {
		t.Errorf("the subscriptions are %+v and %+v", first, second)
	}

	eager := payer{client: signUp(t, p.host)}
	if codes := atOnce(21, func(int) answer { return eager.checkout() }); codes["rate_limited"] != 1 {
		t.Errorf("21 checkouts gave %v", codes)
	}
}

func TestBillingMetersOnlySuccessfulCallsOfAPaidPlan(t *testing.T) {
	t.Parallel()
	registry := prometheus.NewRegistry()
	u := newUpstream(t, func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/fails" {
			w.WriteHeader(http.StatusInternalServerError)
		}
	})
	p := newPayer(t, Options{Egress: u.options.Egress, Metrics: registry})
	p.publish("works", "http", u.spec("GET", "/works", "")).ok()
	p.publish("fails", "http", u.spec("GET", "/fails", "")).ok()
	p.echo(1)
	sub := p.subscribe()
	p.echo(1)
	p.call("host.runs.wait", `{"run_id":"`+p.call("host.tool.call", `{"name":"works","async":true}`).ok().text("run_id")+`"}`).ok().has(`"done"`)
	p.run("works", `{}`).ok()
	p.run("fails", `{}`).fails("upstream_error")
	p.run("echo", `{}`).fails("args_invalid")
	p.call("host.tool.test", `{"name":"works"}`).ok()

	p.stripe.Fail(stripeIsDown)
	if _, err := p.host.billing.Emit(t.Context(), time.Now()); err == nil {
		t.Error("a failure was not reported")
	}
	execute(t, p.host, `UPDATE meter_events SET stamped_at = stamped_at - 3600000`)
	p.echo(1)
	scrape := httptest.NewRecorder()
	promhttp.HandlerFor(registry, promhttp.HandlerOpts{}).ServeHTTP(scrape, httptest.NewRequest("GET", "/", nil))
	testkit.Contains(t, scrape.Body.String(), "mcpgate_host_meter_overdue_calls 4")
	testkit.Contains(t, testkit.ReadFile(t, "../docs/monitoring.md"), "| `mcpgate_host_meter_overdue_calls`")
	p.stripe.Fail(nil)
	p.isBilled(sub, 4)

	// What the operator sets is neither billed nor undone.
	for _, plan := range []string{"free", "pro"} {
		if err := p.host.Tenants.SetPlan(t.Context(), p.id, plan); err != nil {
			t.Fatal(err)
		}
		p.checkout().fails("invalid_params")
		p.hear("invoice.paid", sub).isOn(plan)
		p.echo(1)
	}
	p.stripe.Set(sub, "canceled", "paid")
	p.hear("customer.subscription.deleted", sub).isOn("pro")
	p.isBilled(sub, 4)
	runChore(t, p.host, "prune billing", time.Now().Add(46*24*time.Hour))
	wantRows(t, p.host, "meter_events", 0)
}

func wantRows(t *testing.T, h *Host, table string, want int) {
	t.Helper()
	var got int
	if _, err := h.DB.Get(t.Context(), &got, `SELECT count(*) FROM `+table); got != want || err != nil {
		t.Errorf("%s has %d rows, want %d (%v)", table, got, want, err)
	}
}

func TestBillingOutlivesAnErasedTenant(t *testing.T) {
	t.Parallel()
	adminKey := strings.Repeat("operator", 4)
	p := newPayer(t, Options{AdminKey: adminKey})
	operator, sub := p.withKey(adminKey), p.subscribe()
	p.echo(3)
	p.page(httptest.NewRequest("GET", "/healthz", nil), http.StatusOK).has(`"meter_lag":3`)
	undecided := payer{client: signUp(t, p.host)}
	url := undecided.checkout().ok().text("url")
	p.stripe.Fail(stripeIsDown)
	p.call("host.self.offboard", `{}`).ok().has(`"billing_canceled":true`)
	for _, id := range []string{p.id, undecided.call("host.whoami", `{}`).text("tenant")} {
		operator.call("admin.tenant_delete", fmt.Sprintf(`{"tenant":%q}`, id)).ok()
	}
	testkit.Eventually(t, "the tenants to be erased", func() bool {
		left, err := p.host.Tenants.Count(t.Context())
		return left == 0 && err == nil
	})
	runChore(t, p.host, "prune billing", time.Now())

	p.stripe.Fail(nil)
	runChore(t, p.host, "sync subscriptions", time.Now())
	if _, open := p.stripe.Pay(url); open || !p.stripe.Current(sub).CancelAtPeriodEnd {
		t.Errorf("the checkout is open: %v; the subscription is %+v", open, p.stripe.Current(sub))
	}
	p.isBilled(sub, 3)
	p.stripe.Set(sub, "canceled", "paid")
	runChore(t, p.host, "sync subscriptions", time.Now().Add(30*24*time.Hour))
	runChore(t, p.host, "prune billing", time.Now())
	wantRows(t, p.host, "billing_customers", 0)
}

func TestBillingGoesLiveAndNotBack(t *testing.T) {
	t.Parallel()
	location := databasetest.Migrated(t)
	p := newPayer(t, Options{Database: location})
	test := p.stripe
	p.subscribe()
	p.echo(2)
	p.stripe = stripetest.New(t, billing.Live)
	p.host = start(t, Options{Database: location, Stripe: p.stripe.Settings})
	p.isOn("free")
	p.call("billing.plans", `{}`).ok().has(`"billing_mode":"live"`)
	p.isBilled(p.subscribe(), 0)
	if _, err := billing.New(t.Context(), billing.Options{DB: p.host.DB, Stripe: test.Settings}); err == nil || !strings.Contains(err.Error(), "has live customers") {
		t.Errorf("a test key gave %v", err)
	}
}
