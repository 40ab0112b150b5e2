package upstream

import "testing"

func TestDeliveryOf(t *testing.T) {
	const reset = "upstream_reset_before_response_started"
	for _, tc := range []struct {
		details string
		want    Delivery
	}{
		{"via_upstream", Answered},
		{"no_healthy_upstream", NotSent},
		{reset + "{overflow}", NotSent},
		{reset + "{remote_connection_failure|delayed_connect_error:_Connection_refused}", NotSent},
		{reset + "{connection_termination}", Broken},
		{reset + "{protocol_error|overflow}", Broken},
		{"response_timeout", TimedOut},
		{"something new", Broken},
	} {
		if got := DeliveryOf(tc.details); got != tc.want {
			t.Errorf("DeliveryOf(%q) = %v, want %v", tc.details, got, tc.want)
		}
	}
}
