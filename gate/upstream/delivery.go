package upstream

import "strings"

// A Delivery says how far a request got.
type Delivery int

// The states of a delivery.
const (
	NotSent  Delivery = iota // it certainly did not reach the upstream
	InFlight                 // nothing has come back
	TimedOut
	Broken   // the connection failed, and the upstream may have read the request
	Answered // the response is the upstream's own
	Busy     // it was not sent, because every session or process of its source is in use
)

// DeliveryOf reads Envoy's response code details. NotSent frees an idempotency
// key, so any text that is not known to mean that counts as a call that may have run.
func DeliveryOf(details string) Delivery {
	reason, reset := strings.CutPrefix(details, "upstream_reset_before_response_started{")
	if reset {
		reason, _, _ = strings.Cut(strings.TrimSuffix(reason, "}"), "|")
	}
	switch reason {
	case "via_upstream", "":
		return Answered
	case "no_healthy_upstream", "cluster_not_found", "maintenance_mode",
		"remote_connection_failure", "local_connection_failure", "connection_timeout", "overflow":
		return NotSent
	case "response_timeout", "upstream_response_timeout", "upstream_per_try_timeout", "stream_idle_timeout":
		return TimedOut
	}
	return Broken
}
