//go:build kubernetes

package kubernetes

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	"mcpgate/e2e/kubernetes/chart"
	"mcpgate/e2e/rig"
	"mcpgate/gate/identity/keyfile"
	"mcpgate/internal/testkit"
	"mcpgate/internal/testkit/fake"
	"mcpgate/internal/testkit/redistest"
	"mcpgate/mcpcore"
)

func renderWithApproval(t *testing.T, mode string, flags ...string) chart.Objects {
	const config = `endpoints:
  - {name: shop, path: /shop, catalog: shop.yaml, upstream: {url: "http://api:8080/v1"}, auth: none,
     approval: {keys: approvers.yaml}, overrides: [{approval: {by: actor.id == "carol"}}]}
  - {name: notary, path: /notary, catalog: "builtin:notary", upstream: notary, auth: none}`
	return chart.Render(t, slices.Concat(example(mode, flags...), shop(t, config, shopCatalog), []string{"--set=keysSecret=approvers"})...)
}

func TestEnvoyGatewayRoutesTheApprovalPage(t *testing.T) {
	t.Parallel()
	routes := chart.JSON(t, chart.All[any](t, renderWithApproval(t, "envoy-gateway"), "HTTPRoute"))
	testkit.Contains(t, routes, `"PathPrefix"`, `"/shop/approvals"`)
	if strings.Contains(routes, "/notary/approvals") {
		t.Error("an endpoint with no approvals has a route for them")
	}
}

func TestApprovalUnderIstio(t *testing.T) {
	t.Parallel()
	s := sharedGateway{up: fake.NewUpstream(t)}
	s.objects = renderWithApproval(t, "istio", "--set=processor.drainDelaySeconds=0,redis.urlSecret.name=,redis.url="+redistest.Start(t))
	cluster := sourcesCluster(t, s.up)
	cluster.Data["approvers"] = map[string]string{"approvers.yaml": fmt.Sprintf("{version: 1, keys: [{name: carol, hash: %q}]}", keyfile.HashOf("carol_key"))}
	s.pod = cluster.Start(t, s.objects)
	base := s.startPatched(t)
	at := func(path string) rig.Client {
		return rig.NewClient(base + path).Over(viaProtocol(t, (*http.Protocols).SetHTTP1))
	}

	asked := at("/shop").Call(t, "list", `{}`).Fails(t, http.StatusOK, "approval_required")
	path := strings.TrimPrefix(mcpcore.SelectText([]byte(asked.Text), []string{"approvalUrl"}), "http://mcp.example.com")
	testkit.Contains(t, at(path).With("Accept", "text/html").Do(t, http.MethodGet, nil).Body, "Sign in")
	testkit.Contains(t, at("/shop/approvals").Key("carol_key").Do(t, http.MethodGet, nil).Body, `"tool":"list"`)
	testkit.Contains(t, at(path).Key("carol_key").Post(t, `{"decision":"approve"}`).Body, `"state":"approved"`)
	s.up.None(t)
	at("/shop").Call(t, "list", `{}`).OK(t)
	s.up.One(t)
}
