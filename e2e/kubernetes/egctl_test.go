//go:build kubernetes && egctl

package kubernetes

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/go-json-experiment/json"

	"mcpgate/e2e/kubernetes/chart"
	"mcpgate/e2e/rig"
	"mcpgate/internal/testkit"
	"mcpgate/internal/testkit/fake"
)

// clusterObjects are the owner's Gateway, with a policy that retries, and someone else's route.
const clusterObjects = `
apiVersion: gateway.networking.k8s.io/v1
kind: GatewayClass
metadata: {name: eg}
spec: {controllerName: gateway.envoyproxy.io/gatewayclass-controller}
---
apiVersion: gateway.networking.k8s.io/v1
kind: Gateway
metadata: {name: public, namespace: gateways}
spec:
  gatewayClassName: eg
  listeners: [{name: http, protocol: HTTP, port: 80, allowedRoutes: {namespaces: {from: All}}}]
---
apiVersion: gateway.envoyproxy.io/v1alpha1
kind: BackendTrafficPolicy
metadata: {name: retries, namespace: gateways}
spec:
  targetRefs: [{group: gateway.networking.k8s.io, kind: Gateway, name: public}]
  retry: {numRetries: 2, retryOn: {triggers: [5xx, reset]}}
---
apiVersion: v1
kind: Service
metadata: {name: api, namespace: agents}
spec: {clusterIP: 192.0.2.1, ports: [{port: 8080}]}
---
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata: {name: other, namespace: agents}
spec:
  parentRefs: [{name: public, namespace: gateways}]
  hostnames: [mcp.example.com]
  rules: [{matches: [{path: {value: /other}}], backendRefs: [{name: api, port: 8080}]}]
`

func translate(t *testing.T, objects chart.Objects, others string, flags ...string) string {
	documents := []string{others}
	for _, object := range objects {
		if strings.Contains(object, "templates/envoy-gateway.yaml") || strings.Contains(object, "\nkind: Service\n") {
			// An API server would have given the Service an address.
			documents = append(documents, strings.Replace(object, "\n  selector:", "\n  clusterIP: 192.0.2.2\n  selector:", 1))
		}
	}
	manifest := file(t, strings.Join(documents, "---\n"))
	egctl := func(flags ...string) string {
		return chart.Output(t, chart.Tool(t, "egctl", append([]string{"x", "translate", "--from=gateway-api", "--file", manifest}, flags...)...))
	}
	if statuses := egctl("--to=gateway-api"); strings.Contains(statuses, `status: "False"`) {
		t.Fatalf("not everything was accepted:\n%s", statuses)
	}
	return egctl(append(flags, "--to=xds", "--output=json")...)
}

// startTranslated runs Envoy Gateway's listener, routes and clusters. Only their discovery is replaced.
func (s sharedGateway) startTranslated(t *testing.T) (base string) {
	type message = map[string]any
	var dump struct {
		XDS map[string]struct {
			Configs []struct {
				DynamicActiveClusters []struct{ Cluster message }
				DynamicRouteConfigs   []struct{ RouteConfig message }
				DynamicListeners      []struct {
					ActiveState struct {
						Listener struct{ DefaultFilterChain struct{ Filters []message } }
					}
				}
			}
		}
	}
	if err := json.Unmarshal([]byte(translate(t, s.objects, clusterObjects)), &dump, json.MatchCaseInsensitiveNames(true)); err != nil {
		t.Fatal(err)
	}
	configs := dump.XDS["gateways/public"].Configs
	dynamic, listeners, routes := configs[2].DynamicActiveClusters, configs[3].DynamicListeners, configs[4].DynamicRouteConfigs

	filter := listeners[len(listeners)-1].ActiveState.Listener.DefaultFilterChain.Filters[0]
	manager := filter["typedConfig"].(message)
	delete(manager, "rds")
	delete(routes[0].RouteConfig, "@type")
	manager["routeConfig"] = routes[0].RouteConfig

	var clusters []message
	for _, d := range dynamic {
		address := s.up.Listener.Addr().String()
		switch name := d.Cluster["name"].(string); {
		case strings.Contains(name, "/extproc/"):
			address = s.pod.Ports["grpc"]
		case strings.Contains(name, ".pages/"):
			address = s.pod.Ports["http-pages"]
		case strings.Contains(name, "notary") || strings.Contains(name, "keys"):
			address = s.pod.Notary.Ports["notary"]
		}
		delete(d.Cluster, "@type")
		delete(d.Cluster, "edsClusterConfig")
		d.Cluster["type"], d.Cluster["loadAssignment"] = "STATIC", chart.Decode[message](t, endpoint(address))
		clusters = append(clusters, d.Cluster)
	}
	return s.startEnvoy(t, fmt.Sprintf(`[{"filters":[%s]}]`, chart.JSON(t, filter)), chart.JSON(t, clusters))
}

func TestTranslatedByEnvoyGateway(t *testing.T) {
	for name, c := range map[string]struct {
		flags  []string
		client string
	}{
		"with the client policy": {nil, "198.51.100.7"},
		"without":                {[]string{"--set=envoyGateway.clientTrafficPolicy=false,clientAddress.trustedHops=0"}, "127.0.0.1"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := startShared(t, "envoy-gateway", c.flags...)
			base := s.startTranslated(t)
			t.Run("the caller's address, in a call that outlasts Envoy Gateway's own timeouts", func(t *testing.T) {
				s.up.Respond(t, func(w http.ResponseWriter, r *http.Request) {
					time.Sleep(16 * time.Second) // 10 s for gRPC, and 15 s for a route
					fake.OK(w, r)
				})
				rig.NewClient(base+"/shop").Over(viaProtocol(t, (*http.Protocols).SetHTTP1)).
					With("X-Forwarded-For", "192.0.2.9, 198.51.100.7").Call(t, "list", `{}`).OK(t)
				if got := s.up.One(t).Header.Get("X-Client"); got != c.client {
					t.Errorf("the client is %s, want %s", got, c.client)
				}
			})
			s.checkForwarding(t, base)
		})
	}

	t.Run("client certificates and the PROXY protocol", func(t *testing.T) {
		t.Parallel()
		files := testkit.NewCertificate(t, "mcp.example.com").Files(t)
		others := strings.Replace(clusterObjects, "protocol: HTTP, port: 80,", "protocol: HTTPS, port: 443, tls: {certificateRefs: [{name: tls}]},", 1) + fmt.Sprintf(`---
apiVersion: v1
kind: Secret
metadata: {name: tls, namespace: gateways}
type: kubernetes.io/tls
data: %s
`, chart.JSON(t, map[string][]byte{"tls.crt": []byte(files["tls.crt"]), "tls.key": []byte(files["tls.key"]), "ca.crt": []byte(files["tls.crt"])}))
		objects := chart.Render(t, slices.Concat(variants["envoy-gateway"], []string{"--set=tls.clientCA.secretName=tls,clientAddress.proxyProtocol=true"})...)
		listener := translate(t, objects, others, "--type=listener")
		testkit.Contains(t, listener, "connection.uri_san_peer_certificate", "alidationContextSdsSecretConfig", "envoy.filters.listener.proxy_protocol")
		if strings.Contains(listener, "ACCEPT_UNTRUSTED") || strings.Contains(listener, "allowRequestsWithoutProxyProtocol") {
			t.Errorf("the listener would believe anyone:\n%s", listener)
		}
	})
}
