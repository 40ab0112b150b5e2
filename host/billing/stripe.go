package billing

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/stripe/stripe-go/v85"
	"github.com/stripe/stripe-go/v85/form"
)

const (
	requestTimeout = 15 * time.Second
	// probesPerRead keeps probes, which come each minute, within what Stripe lets an account read in a month.
	probesPerRead = 15
	// planKey is the metadata that marks a subscription as the host's. A customer's others are left alone.
	planKey = "mcpgate_plan"
)

// An account makes the requests to Stripe. It uses the library's backend
// and parameters, and not its Client, which would link all of Stripe's API into the binary.
type account struct {
	Settings
	backend stripe.Backend
	// probesToSkip is above zero after a request that had a sound answer.
	probesToSkip atomic.Int64
}

func newAccount(s Settings) *account {
	s.MeterEventName = cmp.Or(s.MeterEventName, "mcphost_tool_calls")
	return &account{Settings: s, backend: stripe.GetBackendWithConfig(stripe.APIBackend, &stripe.BackendConfig{
		URL: new(cmp.Or(s.URL, stripe.APIURL)), HTTPClient: &http.Client{Timeout: requestTimeout},
		LeveledLogger: &stripe.LeveledLogger{Level: stripe.LevelNull}, EnableTelemetry: new(false),
		MaxNetworkRetries: new(int64(0)), // a chore or the tenant tries again
	})}
}

// A refusal is an error that Stripe sent.
type refusal struct {
	status  int
	message string
}

func (r refusal) Error() string { return fmt.Sprintf("Stripe answered %d: %s", r.status, r.message) }

// call returns the answer as a T, which has only the fields that are needed.
func call[T any](ctx context.Context, a *account, method, path string, params stripe.ParamsContainer) (T, error) {
	var body form.Values
	form.AppendTo(&body, params)
	var answer decoded[T]
	err := a.backend.CallRaw(method, path, a.SecretKey, []byte(body.Encode()), &stripe.Params{Context: ctx}, &answer)
	if sent, ok := errors.AsType[*stripe.Error](err); ok {
		err = refusal{sent.HTTPStatusCode, sent.Msg}
	}
	if err == nil {
		a.probesToSkip.Store(probesPerRead - 1)
	} else {
		a.probesToSkip.Store(0)
	}
	return answer.value, err
}

type decoded[T any] struct {
	stripe.APIResource
	value T
}

func (d *decoded[T]) UnmarshalJSON(data []byte) error { return json.Unmarshal(data, &d.value) }

type list[T any] struct {
	Data []T `json:"data"`
}

type object struct {
	ID string `json:"id"`
}

// probe asks nothing if a request has lately succeeded.
func (a *account) probe(ctx context.Context) error {
	if a.probesToSkip.Add(-1) >= 0 {
		return nil
	}
	_, err := call[object](ctx, a, http.MethodGet, "/v1/prices/"+a.PricePro, &stripe.PriceRetrieveParams{})
	return err
}

func (a *account) createCustomer(ctx context.Context, tenant string) (id string, _ error) {
	made, err := call[object](ctx, a, http.MethodPost, "/v1/customers", &stripe.CustomerCreateParams{Description: &tenant})
	return made.ID, err
}

type subscription struct {
	ID                string                    `json:"id"`
	Status            stripe.SubscriptionStatus `json:"status"`
	Created           int64                     `json:"created"`
	CancelAtPeriodEnd bool                      `json:"cancel_at_period_end"`
	Metadata          map[string]string         `json:"metadata"`
	Items             list[item]                `json:"items"`
	LatestInvoice     struct {
		Status stripe.InvoiceStatus `json:"status"`
		URL    string               `json:"hosted_invoice_url"`
	} `json:"latest_invoice"`
}

type item struct {
	Price struct {
		Recurring struct {
			UsageType stripe.PriceRecurringUsageType `json:"usage_type"`
		} `json:"recurring"`
	} `json:"price"`
}

func (s subscription) isMetered() bool {
	return slices.ContainsFunc(s.Items.Data, func(i item) bool { return i.Price.Recurring.UsageType == stripe.PriceRecurringUsageTypeMetered })
}

// subscriptions returns those of the host's that have not ended, oldest first, or else that the customer is deleted.
func (a *account) subscriptions(ctx context.Context, customer string) (_ []subscription, deleted bool, _ error) {
	found, err := call[struct {
		Deleted       bool               `json:"deleted"`
		Subscriptions list[subscription] `json:"subscriptions"`
	}](ctx, a, http.MethodGet, stripe.FormatURLPath("/v1/customers/%s", customer), &stripe.CustomerRetrieveParams{Expand: []*string{new("subscriptions.data.latest_invoice")}})
	own := slices.DeleteFunc(found.Subscriptions.Data, func(s subscription) bool {
		return s.Metadata[planKey] == "" || s.Status == stripe.SubscriptionStatusCanceled || s.Status == stripe.SubscriptionStatusIncompleteExpired
	})
	slices.SortFunc(own, func(a, b subscription) int { return cmp.Or(cmp.Compare(a.Created, b.Created), cmp.Compare(a.ID, b.ID)) })
	return own, found.Deleted, err
}

// cancelNow credits the customer with the rest of the month, if that was paid for.
func (a *account) cancelNow(ctx context.Context, s subscription) error {
	paid := s.LatestInvoice.Status == stripe.InvoiceStatusPaid
	_, err := call[object](ctx, a, http.MethodDelete, stripe.FormatURLPath("/v1/subscriptions/%s", s.ID), &stripe.SubscriptionCancelParams{Prorate: &paid, InvoiceNow: &paid})
	return err
}

func (a *account) cancelAtPeriodEnd(ctx context.Context, s subscription) error {
	_, err := call[object](ctx, a, http.MethodPost, stripe.FormatURLPath("/v1/subscriptions/%s", s.ID), &stripe.SubscriptionUpdateParams{CancelAtPeriodEnd: new(true)})
	return err
}

type session struct {
	ID        string `json:"id"`
	URL       string `json:"url"`
	ExpiresAt int64  `json:"expires_at"`
}

func (a *account) createSession(ctx context.Context, customer, tenant, publicURL string) (session, error) {
	items := []*stripe.CheckoutSessionCreateLineItemParams{{Price: &a.PricePro, Quantity: new(int64(1))}}
	if a.MeteredPrice != "" {
		items = append(items, &stripe.CheckoutSessionCreateLineItemParams{Price: &a.MeteredPrice})
	}
	return call[session](ctx, a, http.MethodPost, "/v1/checkout/sessions", &stripe.CheckoutSessionCreateParams{
		Mode: stripe.String(stripe.CheckoutSessionModeSubscription), Customer: &customer, ClientReferenceID: &tenant, LineItems: items,
		SubscriptionData: &stripe.CheckoutSessionCreateSubscriptionDataParams{Metadata: map[string]string{planKey: paidPlan}},
		SuccessURL:       new(publicURL + donePath), CancelURL: new(publicURL + cancelPath),
	})
}

// openSessions returns the newest first.
func (a *account) openSessions(ctx context.Context, customer string) ([]session, error) {
	found, err := call[list[session]](ctx, a, http.MethodGet, "/v1/checkout/sessions", &stripe.CheckoutSessionListParams{
		Customer: &customer, Status: stripe.String(stripe.CheckoutSessionStatusOpen), ListParams: stripe.ListParams{Limit: new(int64(100))},
	})
	return found.Data, err
}

func (a *account) expire(ctx context.Context, sessions []session) (failures error) {
	for _, s := range sessions {
		_, err := call[object](ctx, a, http.MethodPost, stripe.FormatURLPath("/v1/checkout/sessions/%s/expire", s.ID), &stripe.CheckoutSessionExpireParams{})
		failures = errors.Join(failures, err)
	}
	return failures
}

// send succeeds also if Stripe has the event already.
func (a *account) send(ctx context.Context, e *meterEvent) error {
	_, err := call[object](ctx, a, http.MethodPost, "/v1/billing/meter_events", &stripe.BillingMeterEventCreateParams{
		EventName: &a.MeterEventName, Identifier: &e.ID, Timestamp: new(e.stamp().Unix()),
		Payload: map[string]string{"stripe_customer_id": e.Customer, "value": strconv.FormatInt(e.Calls, 10)},
	})
	// Stripe gives this refusal no code.
	if r, ok := errors.AsType[refusal](err); ok && r.status == http.StatusBadRequest && strings.Contains(r.message, "already exists with identifier "+e.ID) {
		return nil
	}
	return err
}

type meter struct {
	ID        string `json:"id"`
	EventName string `json:"event_name"`
}

// metered returns the calls that Stripe has counted for a customer in one minute.
func (a *account) metered(ctx context.Context, customer string, minute time.Time) (calls int64, _ error) {
	meters, err := call[list[meter]](ctx, a, http.MethodGet, "/v1/billing/meters", &stripe.BillingMeterListParams{
		Status: stripe.String(stripe.BillingMeterStatusActive), ListParams: stripe.ListParams{Limit: new(int64(100))},
	})
	i := slices.IndexFunc(meters.Data, func(m meter) bool { return m.EventName == a.MeterEventName })
	if i < 0 {
		return 0, cmp.Or(err, fmt.Errorf("no active meter at Stripe has the event name %s; create one, or set MCPHOST_STRIPE_METER_EVENT_NAME", a.MeterEventName))
	}
	summaries, err := call[list[struct {
		Value float64 `json:"aggregated_value"`
	}]](ctx, a, http.MethodGet, stripe.FormatURLPath("/v1/billing/meters/%s/event_summaries", meters.Data[i].ID), &stripe.BillingMeterEventSummaryListParams{
		Customer: &customer, StartTime: new(minute.Unix()), EndTime: new(minute.Add(time.Minute).Unix()),
	})
	for _, summary := range summaries.Data {
		calls += int64(summary.Value)
	}
	return calls, err
}
