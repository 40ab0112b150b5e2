// Package stripetest is a Stripe on loopback that keeps state, which stripe-mock does not.
package stripetest

import (
	"crypto/rand"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/stripe/stripe-go/v85/webhook"

	"mcpgate/host/billing"
)

// A Failure is what goes wrong with a request.
type Failure int

// The failures.
const (
	None Failure = iota
	// Refused has no effect.
	Refused
	// AnswerLost has its effect, and then the connection ends.
	AnswerLost
)

// A Stripe is one account. Its methods are safe for concurrent use.
type Stripe struct {
	Settings billing.Settings

	mu        sync.Mutex
	fail      func(*http.Request) Failure
	ahead     time.Duration
	customers map[string]*customer
	sessions  []*session
	events    []meterEvent
}

type customer struct {
	deleted       bool
	subscriptions []*Subscription
}

type session struct {
	id, customer, plan, status string
	metered                    bool
}

// A Subscription has Stripe's statuses, for itself and for its latest invoice.
type Subscription struct {
	ID, Customer, Status, Invoice string
	CancelAtPeriodEnd, Credited   bool

	plan    string
	metered bool
}

type meterEvent struct {
	id, customer    string
	value           int64
	stamp, received time.Time
}

// New starts an account, whose mode is test or live.
func New(t testing.TB, mode billing.Mode) *Stripe {
	s := &Stripe{customers: map[string]*customer{}}
	mux := http.NewServeMux()
	for pattern, handle := range map[string]func(*http.Request) (any, error){
		"GET /v1/prices/price_pro":                     always(object{"id": "price_pro"}),
		"POST /v1/customers":                           s.createCustomer,
		"GET /v1/customers/{id}":                       s.getCustomer,
		"POST /v1/checkout/sessions":                   s.createSession,
		"GET /v1/checkout/sessions":                    s.listSessions,
		"POST /v1/checkout/sessions/{id}/expire":       s.expireSession,
		"/v1/subscriptions/{id}":                       s.cancel,
		"POST /v1/billing/meter_events":                s.takeEvent,
		"GET /v1/billing/meters":                       always(meters),
		"GET /v1/billing/meters/mtr_1/event_summaries": s.summarize,
	} {
		mux.HandleFunc(pattern, func(w http.ResponseWriter, r *http.Request) { s.serve(w, r, handle) })
	}
	server := httptest.NewServer(mux)
	t.Cleanup(server.Close)
	s.Settings = billing.Settings{
		SecretKey: "sk_" + string(mode) + "_1", WebhookSecret: "whsec_1", PricePro: "price_pro", MeteredPrice: "price_calls", URL: server.URL,
	}
	return s
}

type object = map[string]any

func (s *Stripe) serve(w http.ResponseWriter, r *http.Request, handle func(*http.Request) (any, error)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	failure := None
	if s.fail != nil {
		failure = s.fail(r)
	}
	var answer any
	err := errors.New("this request is refused")
	if failure != Refused && r.Header.Get("Authorization") == "Bearer "+s.Settings.SecretKey {
		answer, err = handle(r)
	}
	if failure == AnswerLost {
		panic(http.ErrAbortHandler)
	}
	if err != nil {
		w.WriteHeader(http.StatusBadRequest)
		answer = object{"error": object{"type": "invalid_request_error", "message": err.Error()}}
	}
	_ = json.MarshalWrite(w, answer)
}

// Fail decides the fate of each later request, one at a time. Nil ends the failures.
func (s *Stripe) Fail(fate func(*http.Request) Failure) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.fail = fate
}

// Pass moves Stripe's clock on, and returns its time.
func (s *Stripe) Pass(d time.Duration) time.Time {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.ahead += d
	return s.now()
}

func (s *Stripe) now() time.Time { return time.Now().Add(s.ahead) }

func (s *Stripe) createCustomer(*http.Request) (any, error) {
	id := "cus_" + rand.Text()
	s.customers[id] = &customer{}
	return object{"id": id}, nil
}

func (s *Stripe) getCustomer(r *http.Request) (any, error) {
	c := s.customers[r.PathValue("id")]
	if c == nil {
		return nil, errors.New("no such customer")
	}
	if c.deleted {
		return object{"deleted": true}, nil
	}
	var current []object
	for created, sub := range slices.Backward(c.subscriptions) {
		usage := map[bool]string{true: "metered", false: "licensed"}[sub.metered]
		if sub.Status != "canceled" {
			current = append(current, object{
				"id": sub.ID, "status": sub.Status, "created": created, "cancel_at_period_end": sub.CancelAtPeriodEnd, "metadata": object{"mcpgate_plan": sub.plan},
				"items":          object{"data": []object{{"price": object{"recurring": object{"usage_type": usage}}}}},
				"latest_invoice": object{"status": sub.Invoice, "hosted_invoice_url": "https://invoice.example/" + sub.ID},
			})
		}
	}
	return object{"subscriptions": object{"data": current}}, nil
}

func (s *Stripe) createSession(r *http.Request) (any, error) {
	s.sessions = append(s.sessions, &session{
		id: "cs_" + rand.Text(), customer: r.FormValue("customer"), status: "open",
		plan: r.FormValue("subscription_data[metadata][mcpgate_plan]"), metered: r.FormValue("line_items[1][price]") == "price_calls",
	})
	return object{}, nil
}

func (s *Stripe) listSessions(r *http.Request) (any, error) {
	var found []object
	for _, cs := range slices.Backward(s.sessions) {
		if cs.customer == r.FormValue("customer") && cs.status == r.FormValue("status") {
			found = append(found, object{"id": cs.id, "url": "https://checkout.example/" + cs.id, "expires_at": s.now().Add(24 * time.Hour).Unix()})
		}
	}
	return object{"data": found}, nil
}

func (s *Stripe) openSession(idOrURL string) *session {
	for _, cs := range s.sessions {
		if strings.HasSuffix(idOrURL, cs.id) && cs.status == "open" {
			return cs
		}
	}
	return nil
}

func (s *Stripe) expireSession(r *http.Request) (any, error) {
	cs := s.openSession(r.PathValue("id"))
	if cs == nil {
		return nil, errors.New("only an open session can be expired")
	}
	cs.status = "expired"
	return object{}, nil
}

func (s *Stripe) find(id string) *Subscription {
	for _, c := range s.customers {
		if i := slices.IndexFunc(c.subscriptions, func(sub *Subscription) bool { return sub.ID == id }); i >= 0 {
			return c.subscriptions[i]
		}
	}
	return nil
}

func (s *Stripe) cancel(r *http.Request) (any, error) {
	switch sub := s.find(r.PathValue("id")); {
	case sub == nil || sub.Status == "canceled":
		return nil, errors.New("no such subscription")
	case r.Method == http.MethodDelete:
		sub.Status, sub.Credited = "canceled", r.FormValue("prorate") == "true"
	default:
		sub.CancelAtPeriodEnd = r.FormValue("cancel_at_period_end") == "true"
	}
	return object{}, nil
}

func unix(text string) time.Time {
	seconds, _ := strconv.ParseInt(text, 10, 64)
	return time.Unix(seconds, 0)
}

// takeEvent forgets an identifier as soon as Stripe may.
func (s *Stripe) takeEvent(r *http.Request) (any, error) {
	e := meterEvent{id: r.FormValue("identifier"), customer: r.FormValue("payload[stripe_customer_id]"), stamp: unix(r.FormValue("timestamp")), received: s.now()}
	e.value, _ = strconv.ParseInt(r.FormValue("payload[value]"), 10, 64)
	switch age := e.received.Sub(e.stamp); {
	case r.FormValue("event_name") != "mcphost_tool_calls" || e.value <= 0:
		return nil, errors.New("no active meter takes this event")
	case age > 35*24*time.Hour || age < -5*time.Minute:
		return nil, errors.New("the timestamp is out of range")
	case slices.ContainsFunc(s.events, func(old meterEvent) bool { return old.id == e.id && e.received.Sub(old.received) < 24*time.Hour }):
		return nil, fmt.Errorf("An event already exists with identifier %s.", e.id) //nolint:revive,staticcheck // Stripe's own words
	}
	s.events = append(s.events, e)
	return object{}, nil
}

var meters = object{"data": []object{{"id": "mtr_0", "event_name": "other"}, {"id": "mtr_1", "event_name": "mcphost_tool_calls"}}}

func always(answer object) func(*http.Request) (any, error) {
	return func(*http.Request) (any, error) { return answer, nil }
}

// summarize lags by an hour.
func (s *Stripe) summarize(r *http.Request) (any, error) {
	from, to, total := unix(r.FormValue("start_time")), unix(r.FormValue("end_time")), int64(0)
	if from.Second() != 0 || to.Second() != 0 {
		return nil, errors.New("the times must be whole minutes")
	}
	for _, e := range s.events {
		if e.customer == r.FormValue("customer") && !e.stamp.Before(from) && e.stamp.Before(to) && s.now().Sub(e.received) > time.Hour {
			total += e.value
		}
	}
	return object{"data": []object{{"aggregated_value": total}}}, nil
}

// Billed returns the calls of a customer.
func (s *Stripe) Billed(customer string) (calls int64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, e := range s.events {
		if e.customer == customer {
			calls += e.value
		}
	}
	return calls
}

// Pay completes the checkout at a URL. It reports false if that is no longer open.
func (s *Stripe) Pay(url string) (_ Subscription, open bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	cs := s.openSession(url)
	if cs == nil {
		return Subscription{}, false
	}
	cs.status = "complete"
	return s.add(Subscription{Customer: cs.customer, plan: cs.plan, metered: cs.metered}), true
}

// PayAgain adds a subscription like another.
func (s *Stripe) PayAgain(like Subscription) Subscription {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.add(like)
}

func (s *Stripe) add(sub Subscription) Subscription {
	sub.ID, sub.Status, sub.Invoice = "sub_"+rand.Text(), "active", "paid"
	s.customers[sub.Customer].subscriptions = append(s.customers[sub.Customer].subscriptions, &sub)
	return sub
}

// Set changes a subscription's status, and that of its latest invoice. One that is cancelled stays so.
func (s *Stripe) Set(sub Subscription, status, invoice string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if stored := s.find(sub.ID); stored.Status != "canceled" {
		stored.Status, stored.Invoice = status, invoice
	}
}

// Current returns a subscription as it is now.
func (s *Stripe) Current(sub Subscription) Subscription {
	s.mu.Lock()
	defer s.mu.Unlock()
	return *s.find(sub.ID)
}

// DeleteCustomer does what the dashboard's button does.
func (s *Stripe) DeleteCustomer(id string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.customers[id].deleted = true
}

// Event returns the body of a new event about a subscription, in an old version of the API.
func (s *Stripe) Event(kind string, sub Subscription) string {
	about := map[string]string{"checkout": "checkout.session", "customer": "subscription", "invoice": "invoice"}[strings.Split(kind, ".")[0]]
	return fmt.Sprintf(`{"id":"evt_%s","object":"event","api_version":"2020-08-27","type":%q,"livemode":%t,"data":{"object":{"object":%q,"id":"x_1","customer":%q}}}`,
		rand.Text(), kind, s.Settings.Mode() == billing.Live, about, sub.Customer)
}

// Delivery returns the request that brings an event to the webhook.
func (s *Stripe) Delivery(event string, signedAt time.Time) *http.Request {
	r := httptest.NewRequest(http.MethodPost, "/billing/webhook", strings.NewReader(event))
	r.Header.Set("Stripe-Signature", fmt.Sprintf("t=%d,v1=%x", signedAt.Unix(), webhook.ComputeSignature(signedAt, []byte(event), s.Settings.WebhookSecret)))
	return r
}
