//go:build outside

package billing

import (
	"errors"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stripe/stripe-go/v85"

	"mcpgate/internal/testkit"
)

// stripe-mock checks each request against Stripe's specification, and answers with Stripe's own examples.
func TestStripeMock(t *testing.T) {
	address := testkit.FreeAddress()
	testkit.Launch(t, exec.Command(filepath.Join(testkit.Root(t), ".tools/stripe-mock"), "-http-addr", address, "-https-addr", testkit.FreeAddress()))
	testkit.Eventually(t, "stripe-mock to listen", func() bool { return testkit.Listening(address) })
	ctx, a := t.Context(), newAccount(Settings{SecretKey: "sk_test_1", PricePro: "price_1", MeteredPrice: "price_2", URL: "http://" + address})

	customer, err := a.createCustomer(ctx, "t_1")
	if !strings.HasPrefix(customer, "cus_") {
		t.Fatalf("the customer is %q: %v", customer, err)
	}
	if made, err := a.createSession(ctx, customer, "t_1", "https://host.example"); made.URL == "" || made.ExpiresAt == 0 {
		t.Errorf("the session is %+v: %v", made, err)
	}
	open, err := a.openSessions(ctx, customer)
	if len(open) == 0 || open[0].URL == "" {
		t.Errorf("the open sessions are %+v: %v", open, err)
	}
	_, _, listing := a.subscriptions(ctx, customer)
	example, err := call[subscription](ctx, a, "GET", "/v1/subscriptions/sub_1", &stripe.SubscriptionRetrieveParams{Expand: []*string{new("latest_invoice")}})
	if example.Status == "" || example.LatestInvoice.Status == "" || len(example.Items.Data) == 0 || example.Items.Data[0].Price.Recurring.UsageType == "" {
		t.Errorf("the subscription is %+v: %v", example, err)
	}
	meters, err := call[list[meter]](ctx, a, "GET", "/v1/billing/meters", &stripe.BillingMeterListParams{})
	if err != nil {
		t.Fatal(err)
	}
	a.MeterEventName = meters.Data[0].EventName
	_, summing := a.metered(ctx, customer, time.Now().Truncate(time.Minute))
	event := &meterEvent{ID: "mcpgate_1", Customer: customer, Calls: 3, StampedAt: time.Now().UnixMilli()}
	a.probesToSkip.Store(0)
	if err := errors.Join(a.probe(ctx), listing, summing, a.expire(ctx, open), a.cancelNow(ctx, example), a.cancelAtPeriodEnd(ctx, example), a.send(ctx, event)); err != nil {
		t.Error(err)
	}

	_, err = call[object](ctx, a, "POST", "/v1/billing/meter_events", &stripe.CustomerCreateParams{Description: new("no event")})
	if _, refused := errors.AsType[refusal](err); !refused {
		t.Errorf("stripe-mock let a wrong request pass: %v", err)
	}
}
