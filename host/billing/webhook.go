package billing

import (
	"context"
	"io"
	"net/http"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/stripe/stripe-go/v85/webhook"

	"mcpgate/host/database"
	"mcpgate/host/fault"
	"mcpgate/host/web"
)

const maxEventBytes = 1 << 20

// An event has only what every version of Stripe's API has. It says which customer to ask Stripe about, and no more is believed.
type event struct {
	ID   string `json:"id"`
	Live bool   `json:"livemode"`
	Data struct {
		Object struct {
			Kind     string `json:"object"`
			ID       string `json:"id"`
			Customer string `json:"customer"`
		} `json:"object"`
	} `json:"data"`
}

func (e event) customer() string {
	switch object := e.Data.Object; object.Kind {
	case "customer":
		return object.ID
	case "checkout.session", "subscription", "invoice":
		return object.Customer
	}
	return ""
}

// A receipt is shown to the operator in Stripe's dashboard.
type receipt struct {
	Received bool   `json:"received"`
	Note     string `json:"note,omitzero"`
}

func (s *Service) serveWebhook(w http.ResponseWriter, r *http.Request) {
	body, err := io.ReadAll(http.MaxBytesReader(w, r.Body, maxEventBytes))
	if err == nil {
		err = webhook.ValidatePayloadWithTolerance(body, r.Header.Get("Stripe-Signature"), s.Stripe.WebhookSecret, 300*time.Second)
	}
	var e event
	if err == nil {
		err = json.Unmarshal(body, &e)
	}
	if err != nil {
		web.JSON(w, http.StatusBadRequest, receipt{Note: err.Error()})
		return
	}
	note, err := s.take(r.Context(), e)
	if err != nil {
		s.Log.ErrorContext(r.Context(), "an event of Stripe's could not be stored, and Stripe will send it again", "event", e.ID, "error", fault.From(err).Cause)
		web.JSON(w, http.StatusServiceUnavailable, receipt{Note: "the host's database is not available"})
		return
	}
	web.JSON(w, http.StatusOK, receipt{true, note})
}

// take stores an event together with the need for a sync. It returns why it has ignored one.
func (s *Service) take(ctx context.Context, e event) (ignored string, _ error) {
	if e.Live != (s.mode == Live) {
		return "ignored, since the host is in " + string(s.mode) + " mode", nil
	}
	var c customer
	if found, err := s.DB.Get(ctx, &c, selectCustomers+`WHERE id = $1`, e.customer()); !found {
		return "ignored, since it concerns no subscription of the host's", err
	}
	var isNew int64
	err := s.write(ctx, c, func(tx database.Session) (err error) {
		isNew, err = tx.Exec(ctx, `INSERT INTO webhook_events (id, received_at) VALUES ($1, $2) ON CONFLICT DO NOTHING`, e.ID, time.Now().UnixMilli())
		if isNew > 0 {
			_, err = tx.Exec(ctx, `UPDATE billing_customers SET sync_at = 0, revision = revision + 1 WHERE id = $1`, c.ID)
		}
		return err
	})
	if err != nil || isNew == 0 {
		return "ignored, since it has come before", err
	}
	s.syncAtOnce(ctx, c.ID)
	return "", nil
}
