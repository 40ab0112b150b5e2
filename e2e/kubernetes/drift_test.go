//go:build kubernetes

package kubernetes

import (
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"mcpgate/e2e/kubernetes/chart"
	"mcpgate/e2e/rig"
	"mcpgate/gate/identity"
	"mcpgate/internal/testkit"
	"mcpgate/notary"
)

// These tests compare the chart's settings for Envoy Gateway and Istio with the
// configuration that envoy-config writes.

type reference struct {
	Filters []struct{ TypedConfig map[string]any }

	RequestHeadersTimeout, RequestTimeout string
	ConnectTimeout                        string
	Upstream                              struct{ IdleTimeout, MaxConnectionDuration string }
	Breakers                              struct{ MaxConnections, MaxPendingRequests, MaxRequests, MaxRetries int }
}

func readReference(t *testing.T, flags ...string) (r reference) {
	out := filepath.Join(t.TempDir(), "envoy.yaml")
	chart.Output(t, rig.Command(t, append([]string{"envoy-config", "--out", out}, flags...)...))
	text := testkit.ReadFile(t, out)
	const manager, upstream = "listeners[0].filter_chains[0].filters[0].typed_config.", "clusters[1]."
	for path, into := range map[string]any{
		manager + "http_filters":                    &r.Filters,
		manager + "request_headers_timeout":         &r.RequestHeadersTimeout,
		manager + "request_timeout":                 &r.RequestTimeout,
		upstream + "connect_timeout":                &r.ConnectTimeout,
		upstream + "circuit_breakers.thresholds[0]": &r.Breakers,
		upstream + "typed_extension_protocol_options.'envoy.extensions.upstreams.http.v3.HttpProtocolOptions'.common_http_protocol_options": &r.Upstream,
	} {
		chart.At(t, text, "$.static_resources."+path, into)
	}
	r.Filters = slices.Delete(r.Filters[:len(r.Filters)-1], 1, 2) // the router, and the filter that changes our own route
	delete(r.Filters[1].TypedConfig, "grpc_service")
	delete(r.Filters[1].TypedConfig, "metadata_options") // for our own local replies
	return r
}

// builtinPaths are those that the processor and the notary serve for the built-in endpoints.
func builtinPaths() []string {
	paths := []string{notary.KeysPath, notary.KeyPath}
	for _, path := range []string{"/mcp/v1", "/notary/v1"} {
		paths = append(paths, path, path+"/", path+"/health", identity.MetadataPrefix+path)
	}
	return set(paths)
}

func set(items []string) []string { return slices.Compact(slices.Sorted(slices.Values(items))) }

func same[T any](t *testing.T, what string, want, got T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("%s (-envoy-config +chart):\n%s", what, diff)
	}
}

var withClientCA = []string{"--tls-cert=a", "--tls-key=b", "--tls-client-ca=c"}

func TestIstioDoesNotDrift(t *testing.T) {
	t.Parallel()
	for variant, flags := range map[string][]string{"istio": nil, "istio-with-more": withClientCA} {
		want, objects := readReference(t, flags...), chart.Render(t, variants[variant]...)
		for i, filter := range want.Filters {
			got := chart.Decode[struct{ TypedConfig map[string]any }](t, string(patches(t, objects)[i].Patch.Value))
			delete(got.TypedConfig, "grpc_service")
			same(t, variant+" filters", filter, got)
		}
		var paths []string
		for _, route := range istioRoutes(t, objects) {
			for _, match := range route.Match {
				paths = append(paths, match.URI.Exact)
			}
		}
		same(t, variant+" paths", builtinPaths(), set(paths))
	}
}

func TestEnvoyGatewayDoesNotDrift(t *testing.T) {
	t.Parallel()
	for variant, flags := range map[string][]string{"envoy-gateway": nil, "envoy-gateway-with-more": withClientCA} {
		want, objects := readReference(t, flags...), chart.Render(t, variants[variant]...)
		filter, breakers := want.Filters[1].TypedConfig, want.Breakers
		modes := filter["processing_mode"].(map[string]any)
		title := func(mode any) (name string) {
			for word := range strings.SplitSeq(mode.(string), "_") {
				name += word[:1] + strings.ToLower(word[1:])
			}
			return name
		}
		idle, err := time.ParseDuration(want.Upstream.IdleTimeout)
		if err != nil {
			t.Fatal(err)
		}
		limits := map[string]any{
			"maxConnections": breakers.MaxConnections, "maxPendingRequests": breakers.MaxPendingRequests,
			"maxParallelRequests": breakers.MaxRequests, "maxParallelRetries": breakers.MaxRetries,
		}
		const extProc = "EnvoyExtensionPolicy extProc[0]."
		for field, value := range map[string]any{
			extProc + "failOpen":                                             filter["failure_mode_allow"],
			extProc + "messageTimeout":                                       filter["max_message_timeout"],
			extProc + "processingMode.request.body":                          title(modes["request_body_mode"]),
			extProc + "processingMode.response.body":                         title(modes["response_body_mode"]),
			extProc + "processingMode.request.attributes":                    filter["request_attributes"],
			extProc + "processingMode.response.attributes":                   filter["response_attributes"],
			extProc + "backendSettings.circuitBreaker":                       limits,
			"BackendTrafficPolicy circuitBreaker":                            limits,
			"BackendTrafficPolicy requestBuffer.limit":                       strconv.FormatFloat(want.Filters[0].TypedConfig["max_request_bytes"].(float64)/(1<<20), 'f', -1, 64) + "Mi",
			"BackendTrafficPolicy timeout.tcp.connectTimeout":                want.ConnectTimeout,
			"BackendTrafficPolicy timeout.http.connectionIdleTimeout":        idle.String(),
			"BackendTrafficPolicy timeout.http.maxConnectionDuration":        want.Upstream.MaxConnectionDuration,
			"ClientTrafficPolicy timeout.http.requestHeadersReceivedTimeout": want.RequestHeadersTimeout,
			"ClientTrafficPolicy timeout.http.requestReceivedTimeout":        want.RequestTimeout,
		} {
			kind, path, _ := strings.Cut(field, " ")
			var got any
			chart.At(t, chart.JSON(t, chart.One[any](t, objects, kind)), "$.spec."+path, &got)
			same(t, field, chart.JSON(t, value), chart.JSON(t, got))
		}

		var paths []string
		for _, route := range chart.All[any](t, objects, "HTTPRoute") {
			var matches []struct{ Path struct{ Value string } }
			chart.At(t, chart.JSON(t, route), "$.spec.rules[0].matches", &matches)
			for _, match := range matches {
				paths = append(paths, match.Path.Value)
			}
		}
		same(t, variant+" paths", builtinPaths(), set(paths))
	}
}

func TestRoutesOutlastEveryTool(t *testing.T) {
	t.Parallel()
	longest := file(t, shopCatalog+"timeout: 10m")
	chart.Output(t, rig.Command(t, "check", longest))
	if rig.Command(t, "check", file(t, shopCatalog+"timeout: 601s")).Run() == nil {
		t.Error("a tool may take longer than the routes allow: raise mcpgate.longestCallSeconds in the chart")
	}
	testkit.Contains(t, strings.Join(chart.Render(t, variants["istio"]...), ""), "timeout: 660s")
	testkit.Contains(t, strings.Join(chart.Render(t, variants["envoy-gateway"]...), ""), "request: 660s")
}
