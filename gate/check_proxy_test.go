package gate

import "testing"

func TestDeliveryOf(t *testing.T) {
	const reset = "upstream_reset_before_response_started"
	for _, tc := range []struct {
		details string
		want    delivery
	}{
		{"via_upstream", answered},
		{"no_healthy_upstream", notSent},
		{reset + "{overflow}", notSent},
		{reset + "{remote_connection_failure|delayed_connect_error:_Connection_refused}", notSent},
		{reset + "{connection_termination}", broken},
		{reset + "{protocol_error|overflow}", broken},
		{"response_timeout", timedOut},
		{"something new", broken},
	} {
		if got := deliveryOf(tc.details); got != tc.want {
			t.Errorf("deliveryOf(%q) = %v, want %v", tc.details, got, tc.want)
		}
	}
}
