package extproc

import (
	"net/netip"
	"strconv"
	"strings"

	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	extprocv3 "github.com/envoyproxy/go-control-plane/envoy/service/ext_proc/v3"

	"mcpgate/gate"
	"mcpgate/mcpcore"
)

func readRequest(m *extprocv3.ProcessingRequest) gate.Request {
	headers := readHeaders(m.GetRequestHeaders().GetHeaders())
	// Envoy's own view of the client, after its trust settings. No header is believed here.
	source, _ := netip.ParseAddrPort(attribute(m, "source.address"))
	return gate.Request{
		Method: headers.Get(":method"), Target: headers.Get(":path"), Headers: headers,
		Address: source.Addr(), Peer: attribute(m, "connection.uri_san_peer_certificate"),
	}
}

func readResponse(m *extprocv3.ProcessingRequest) gate.Response {
	headers := readHeaders(m.GetResponseHeaders().GetHeaders())
	status, _ := strconv.Atoi(headers.Get(":status"))
	return gate.Response{Status: status, Headers: headers, Delivery: delivery(attribute(m, "response.code_details"))}
}

func readHeaders(m *corev3.HeaderMap) mcpcore.Headers {
	headers := make(mcpcore.Headers, len(m.GetHeaders()))
	for i, header := range m.GetHeaders() {
		headers[i] = mcpcore.Header{Name: header.GetKey(), Value: string(header.GetRawValue())}
	}
	return headers
}

func attribute(m *extprocv3.ProcessingRequest, name string) string {
	return m.GetAttributes()["envoy.filters.http.ext_proc"].GetFields()[name].GetStringValue()
}

// delivery reads Envoy's account of a response. NotSent frees an idempotency
// key, so anything not known to mean that counts as a request that may have run.
func delivery(details string) gate.Delivery {
	reason, reset := strings.CutPrefix(details, "upstream_reset_before_response_started{")
	if reset {
		reason, _, _ = strings.Cut(strings.TrimSuffix(reason, "}"), "|")
	}
	switch reason {
	case "via_upstream", "":
		return gate.Answered
	case "no_healthy_upstream", "cluster_not_found", "maintenance_mode",
		"remote_connection_failure", "local_connection_failure", "connection_timeout", "overflow":
		return gate.NotSent
	case "response_timeout", "upstream_response_timeout", "upstream_per_try_timeout", "stream_idle_timeout":
		return gate.TimedOut
	}
	return gate.Broken
}

// steeringHeader returns a header by which a client could make Envoy retry or
// give up early. Our own Envoy strips these first. Another may let them in, and
// then forbid the processor to remove them.
func steeringHeader(headers mcpcore.Headers) string {
	for _, header := range headers {
		if name, ok := strings.CutPrefix(header.Name, "x-envoy-"); ok &&
			(strings.Contains(name, "retr") || strings.HasPrefix(name, "hedge") || strings.HasPrefix(name, "upstream-rq-")) {
			return header.Name
		}
	}
	return ""
}
