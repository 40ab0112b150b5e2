package billing

import (
	"errors"
	"fmt"
	"regexp"
	"strings"
)

// Settings are those of the operator's Stripe account. With none, the host takes no payments.
type Settings struct {
	SecretKey, WebhookSecret string
	// PricePro is the monthly price. MeteredPrice is that of calls, which are free without it.
	PricePro, MeteredPrice string
	// MeterEventName is mcphost_tool_calls by default.
	MeterEventName string
	// URL is that of a stand-in for Stripe's API, such as stripe-mock.
	URL string
}

// SettingsFrom reads the settings from the environment.
func SettingsFrom(getenv func(name string) string) (s Settings) {
	for _, v := range s.variables() {
		*v.value = getenv(v.name)
	}
	return s
}

type variable struct {
	name     string
	value    *string
	required bool
	pattern  string
	// what tells the operator which value belongs there.
	what string
}

func (s *Settings) variables() []variable {
	return []variable{
		{"MCPHOST_STRIPE_SECRET_KEY", &s.SecretKey, true, `^[sr]k_(test|live)_\w+$`, "a secret or restricted key, such as sk_test_..."},
		{"MCPHOST_STRIPE_WEBHOOK_SECRET", &s.WebhookSecret, true, `^whsec_\S+$`, "the webhook's signing secret, whsec_..."},
		{"MCPHOST_STRIPE_PRICE_PRO", &s.PricePro, true, `^(price|plan)_\w+$`, "the id of the monthly price, price_..."},
		{"MCPHOST_STRIPE_METERED_PRICE_ID", &s.MeteredPrice, s.MeterEventName != "", `^(price|plan)_\w+$`, "the id of the price of calls, price_..."},
		{"MCPHOST_STRIPE_METER_EVENT_NAME", &s.MeterEventName, false, `^[^"'\s]{1,100}$`, "the meter's event name"},
		{"MCPGATE_HOST_STRIPE_URL", &s.URL, false, `^https?://\S+$`, "the URL of a stand-in for Stripe's API"},
	}
}

// check names each variable that is missing or wrong. It never shows a value, which may be a key in the wrong place.
func (s Settings) check() error {
	if s == (Settings{}) {
		return nil
	}
	var mistakes []error
	for _, v := range s.variables() {
		switch {
		case *v.value == "" && v.required:
			mistakes = append(mistakes, fmt.Errorf("%s is not set, though other settings of Stripe are; give it %s", v.name, v.what))
		case *v.value != "" && !regexp.MustCompile(v.pattern).MatchString(*v.value):
			mistakes = append(mistakes, fmt.Errorf("%s must be %s", v.name, v.what))
		}
	}
	return errors.Join(mistakes...)
}

// A Mode says whether the host takes payments, and whether they are real.
type Mode string

// The modes.
const (
	Off  Mode = "off"
	Test Mode = "test"
	Live Mode = "live"
)

// Mode follows from the key.
func (s Settings) Mode() Mode {
	switch {
	case s.SecretKey == "":
		return Off
	case strings.Contains(s.SecretKey, "k_live_"):
		return Live
	}
	return Test
}
