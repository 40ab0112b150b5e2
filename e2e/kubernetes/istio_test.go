//go:build kubernetes

package kubernetes

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"

	routev3 "github.com/envoyproxy/go-control-plane/envoy/config/route/v3"
	_ "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/http/buffer/v3" // for protojson
	_ "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/http/ext_proc/v3"
	_ "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/http/header_mutation/v3"
	"github.com/go-json-experiment/json/jsontext"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"

	"mcpgate/e2e/kubernetes/chart"
	"mcpgate/internal/testkit"
)

type patch struct {
	ApplyTo string
	Match   struct {
		Cluster struct {
			Service    string
			PortNumber int
		}
		RouteConfiguration struct {
			Vhost struct{ Route struct{ Name string } }
		}
	}
	Patch struct{ Value jsontext.Value }
}

func patches(t *testing.T, objects chart.Objects) []patch {
	return chart.One[struct {
		Spec struct{ ConfigPatches []patch }
	}](t, objects, "EnvoyFilter").Spec.ConfigPatches
}

type istioRoute struct {
	Name  string
	Match []struct {
		URI struct{ Exact, Prefix, Regex string }
	}
	DirectResponse struct{ Status int }
	Headers        struct {
		Request struct{ Set map[string]string }
	}
	Route []struct {
		Destination struct {
			Host string
			Port struct{ Number int }
		}
	}
}

func istioRoutes(t *testing.T, objects chart.Objects) []istioRoute {
	return chart.One[struct{ Spec struct{ HTTP []istioRoute } }](t, objects, "VirtualService").Spec.HTTP
}

func TestIstio(t *testing.T) {
	t.Parallel()
	s := startShared(t, "istio")
	s.checkForwarding(t, s.startPatched(t))

	testkit.Eventually(t, "the access log is written", func() bool {
		return strings.Contains(testkit.ReadFile(t, s.accessLog()), "POST /other")
	})
	logged := regexp.MustCompile(`\w+ /(u|i|claim)/\S*`).FindAllString(testkit.ReadFile(t, s.accessLog()), -1)
	if want := []string{"GET /claim/", "GET /u/{key}/mcp", "POST /i/{key}/mcp", "POST /u/{key}/mcp"}; !slices.Equal(set(logged), want) {
		t.Errorf("the access log has %q, want %q", logged, want)
	}
}

// Envoy Gateway cannot set these two fields, and the processor makes up for
// them. This shows it without egctl, which is too slow to build for every run.
func TestWithoutMutationRulesOrTrailers(t *testing.T) {
	t.Parallel()
	s := startShared(t, "istio")
	fields := regexp.MustCompile(`(?m)^ *(mutation_rules|request_trailer_mode):.*\n`)
	if !slices.ContainsFunc(s.objects, fields.MatchString) {
		t.Fatal("the chart sets neither field, so there is nothing to remove")
	}
	for i, object := range s.objects {
		s.objects[i] = fields.ReplaceAllString(object, "")
	}
	s.checkForwarding(t, s.startPatched(t))
}

// startPatched stands in for istiod: it makes a gateway's routes, clusters and filters, and applies the patches.
func (s sharedGateway) startPatched(t *testing.T) (base string) {
	var filters, routes, clusters []string
	for _, p := range patches(t, s.objects) {
		if p.ApplyTo == "HTTP_FILTER" {
			filters = append(filters, string(p.Patch.Value))
		}
	}
	for _, r := range istioRoutes(t, s.objects) {
		action := fmt.Sprintf(`"direct_response":{"status":%d}`, r.DirectResponse.Status)
		for _, to := range r.Route {
			action = fmt.Sprintf(`"route":{"cluster":"outbound|%d||%s"}`, to.Destination.Port.Number, to.Destination.Host)
		}
		var headers []string
		for name, value := range r.Headers.Request.Set {
			headers = append(headers, fmt.Sprintf(`{"header":{"key":%q,"value":%q},"append_action":"OVERWRITE_IF_EXISTS_OR_ADD"}`, name, value))
		}
		action += `,"request_headers_to_add":[` + strings.Join(headers, ",") + "]"
		for _, match := range r.Match {
			path := fmt.Sprintf(`"path":%q`, match.URI.Exact)
			if match.URI.Prefix != "" {
				path = fmt.Sprintf(`"prefix":%q`, match.URI.Prefix)
			} else if match.URI.Regex != "" {
				path = fmt.Sprintf(`"safe_regex":{"regex":%q}`, match.URI.Regex)
			}
			route := parseRoute(t, fmt.Sprintf(`{"match":{%s},%s}`, path, action))
			for _, p := range patches(t, s.objects) {
				if p.Match.RouteConfiguration.Vhost.Route.Name == r.Name {
					proto.Merge(route, parseRoute(t, string(p.Patch.Value)))
				}
			}
			routes = append(routes, protojson.MarshalOptions{}.Format(route))
		}
	}
	const api = "outbound|8080||api.agents.svc.cluster.local"
	for name, address := range map[string]string{
		"outbound|9002||mcpgate.agents.svc.cluster.local":        s.pod.Ports["grpc"],
		"outbound|9004||mcpgate.agents.svc.cluster.local":        s.pod.Ports["http-pages"],
		"outbound|9003||mcpgate-notary.agents.svc.cluster.local": s.pod.Notary.Ports["notary"],
		api: s.up.Listener.Addr().String(),
	} {
		if address == "" { // without the host
			continue
		}
		cluster := fmt.Sprintf(`{"name": %q, "load_assignment": %s}`, name, endpoint(address))
		for _, p := range patches(t, s.objects) {
			if to := p.Match.Cluster; name == fmt.Sprintf("outbound|%d||%s", to.PortNumber, to.Service) {
				cluster = strings.TrimSuffix(cluster, "}") + "," + string(p.Patch.Value[1:])
			}
		}
		clusters = append(clusters, cluster)
	}
	chains := fmt.Sprintf(`[{filters: [{name: http, typed_config: {
		"@type": type.googleapis.com/envoy.extensions.filters.network.http_connection_manager.v3.HttpConnectionManager,
		stat_prefix: gateway, use_remote_address: true, http2_protocol_options: {initial_stream_window_size: 65536},
		http_filters: [%s, {name: router, typed_config: {"@type": type.googleapis.com/envoy.extensions.filters.http.router.v3.Router}}],
		access_log: [{name: file, typed_config: {"@type": type.googleapis.com/envoy.extensions.access_loggers.file.v3.FileAccessLog, path: %q}}],
		route_config: {virtual_hosts: [{name: mcp, domains: [mcp.example.com], routes: [%s, {match: {path: /other}, route: {cluster: %q}}]}]}}}]}]`,
		strings.Join(filters, ","), s.accessLog(), strings.Join(routes, ","), api)
	oneLine := strings.NewReplacer("\n", " ", "\t", "")
	return s.startEnvoy(t, oneLine.Replace(chains), oneLine.Replace("["+strings.Join(clusters, ",")+"]"))
}

func parseRoute(t *testing.T, text string) *routev3.Route {
	route := new(routev3.Route)
	if err := protojson.Unmarshal([]byte(text), route); err != nil {
		t.Fatal(err)
	}
	return route
}
