package gate

import (
	"context"
	"strings"

	"mcpgate/mcpcore"
)

// The gate uses nothing of Envoy's API. But two of its safety rules depend on
// Envoy's vocabulary, and every adapter needs them, so they are in this file.

// checkProxy refuses a request that the proxy might not forward exactly once and as rewritten.
func checkProxy(_ context.Context, c *call) *mcpcore.Reply {
	if !c.request.Buffered || !c.request.Address.IsValid() {
		return c.refuse(errMisconfigured())
	}
	for _, header := range c.request.Headers {
		if steersProxy(header.Name) {
			return c.refuse(mcpcore.InvalidRequest.Errorf("the header %s would steer the proxy; leave it out", mcpcore.Quote(header.Name)))
		}
	}
	return nil
}

// steersProxy reports whether a header could make Envoy retry, or give up early.
// Our own Envoy strips these first. Another may let them in, and then forbid
// the gate to remove them.
func steersProxy(header string) bool {
	name, ok := strings.CutPrefix(header, "x-envoy-")
	return ok && (strings.Contains(name, "retr") || strings.HasPrefix(name, "hedge") || strings.HasPrefix(name, "upstream-rq-"))
}

func errMisconfigured() *mcpcore.Error {
	return mcpcore.InternalError.Errorf("Envoy's ext_proc filter must send headers, BUFFERED bodies and the attribute source.address; compare it with the output of mcpgate envoy-config")
}

// A delivery says how far a call got toward the upstream.
type delivery int

const (
	notSent  delivery = iota // it certainly never left the proxy
	inFlight                 // the proxy has it, and nothing has come back
	timedOut
	broken   // the connection failed, and the upstream may have read the request
	answered // the response is the upstream's own
)

// deliveryOf reads Envoy's response code details. notSent frees an idempotency
// key, so any text that is not known to mean that counts as a call that may have run.
func deliveryOf(details string) delivery {
	reason, reset := strings.CutPrefix(details, "upstream_reset_before_response_started{")
	if reset {
		reason, _, _ = strings.Cut(strings.TrimSuffix(reason, "}"), "|")
	}
	switch reason {
	case "via_upstream", "":
		return answered
	case "no_healthy_upstream", "cluster_not_found", "maintenance_mode",
		"remote_connection_failure", "local_connection_failure", "connection_timeout", "overflow":
		return notSent
	case "response_timeout", "upstream_response_timeout", "upstream_per_try_timeout", "stream_idle_timeout":
		return timedOut
	}
	return broken
}
