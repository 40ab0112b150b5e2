//go:build kubernetes

package kubernetes

import (
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"mcpgate/e2e/kubernetes/chart"
	"mcpgate/e2e/rig"
	"mcpgate/host/api"
	"mcpgate/internal/testkit"
)

// checkHost becomes a tenant, and publishes and calls a Python tool at its personal URL, which it returns.
func checkHost(t *testing.T, at func(path string) rig.Client) *url.URL {
	first := chart.Decode[struct{ Onboarding struct{ URL string } }](t, at("/mcp").Call(t, "host.whoami", `{}`).OK(t).Text)
	personal, err := url.Parse(first.Onboarding.URL)
	if err != nil {
		t.Fatal(err)
	}
	tenant := at(personal.Path)
	if r := tenant.Do(t, http.MethodGet, nil); r.Status != http.StatusMethodNotAllowed {
		t.Errorf("a request for a stream got %v", r)
	}
	testkit.Contains(t, at("/help/tool_not_found").Do(t, http.MethodGet, nil).Body, "<html", "tool_not_found")
	testkit.Contains(t, at("/claim/unknown").Do(t, http.MethodGet, nil).Body, "<html")
	at("/i/unknown/mcp").Call(t, "host.whoami", `{}`).Fails(t, http.StatusOK, "invite_invalid")
	published := tenant.Call(t, "host.tool.publish", `{"name":"double","kind":"python","spec":{"source":"def main(args):\n    return {'twice': args['n'] * 2}"}}`)
	if published.Error == "sandbox_unavailable" {
		testkit.SkipOutsideCI(t, "%s", published.Detail)
	}
	name := chart.Decode[struct{ Name string }](t, published.OK(t).Text).Name
	testkit.Contains(t, tenant.Call(t, name, `{"n":21}`).OK(t).Text, `"twice":42`)
	return personal
}

func TestTheHostInAStandalonePod(t *testing.T) {
	t.Parallel()
	objects := chart.Render(t, example("host", "--set=processor.drainDelaySeconds=0,host.plans.concurrent_calls_per_host=1")...)
	pod := chart.Cluster{Services: map[string]string{"mcpgate-redis:6379": startBundledRedis(t, objects)}}.Start(t, objects)
	at := func(path string) rig.Client { return rig.NewClient("http://" + pod.Ports["mcp"] + path) }

	personal := checkHost(t, at)
	testkit.Contains(t, personal.String(), "https://mcp.example.com/u/")
	testkit.Contains(t, at(personal.Path).Call(t, "billing.status", `{}`).OK(t).Text, `"limit":2000`)
	for _, name := range []string{"host.db", "master.key"} {
		if _, err := os.Stat(filepath.Join(pod.Volumes["host-state"], "host", name)); err != nil {
			t.Errorf("not on the claim's volume: %v", err)
		}
	}

	tenant := at(personal.Path)
	tenant.Call(t, "host.tool.publish", `{"name":"nap","kind":"python","spec":{"source":"import time\ndef main(args):\n    time.sleep(1)"}}`).OK(t)
	nap := func() rig.Reply { return tenant.Call(t, "host.tool.call", `{"name":"nap","args":{}}`) }
	testkit.Eventually(t, "one of two calls at once is shed", func() bool {
		other := make(chan rig.Reply)
		go func() { other <- nap() }()
		return nap().Error+(<-other).Error == "concurrency_exceeded"
	})
	testkit.Contains(t, scrape(t, objects, pod), `mcpgate_host_calls_shed_total{cause="capacity"} 1`, "mcpgate_host_runner_up 1")

	pod.Containers["host-runner"].Kill()
	nap().Fails(t, http.StatusOK, "exec_unavailable")
	tenant.Call(t, "host.state.set", `{"key":"k","value":1}`).OK(t)
	testkit.Contains(t, rig.Get(t, "http://"+pod.Ports["ops"]+"/metrics").Body, `mcpgate_host_calls_shed_total{cause="runner"} 1`)
}

func TestTheHostsRunnerIsKeptApart(t *testing.T) {
	t.Parallel()
	withCommand := "endpoints: [{name: a, path: /mcp, auth: host, sources: [{name: host, mcp: host}, {name: b, mcp: {command: [b]}}]}]"
	for name, c := range map[string]struct {
		flags    []string
		strategy string
	}{
		"SQLite":     {variants["host"], "Recreate"},
		"PostgreSQL": {append(slices.Clone(variants["istio-with-host"]), "--set=extraEnv[0].name=TOKEN"), ""},
		"a command":  {example("host", shop(t, withCommand, shopCatalog)...), "Recreate"},
	} {
		objects := chart.Render(t, c.flags...)
		deployment := chart.Deployment(t, objects, chart.Release).Spec
		pod := deployment.Template.Spec
		runner, processor := pod.InitContainers[0], pod.Containers[0]
		var mounts []string
		for _, mount := range runner.VolumeMounts {
			mounts = append(mounts, mount.Name)
		}
		if runner.Env != nil || strings.Join(mounts, " ") != "host-runner host-scratch" || runner.SecurityContext == processor.SecurityContext {
			t.Errorf("%s: the runner has more than its socket and its scratch folder, or the processor's user: %+v", name, runner)
		}
		if token := pod.AutomountServiceAccountToken; pod.ShareProcessNamespace || token == nil || *token {
			t.Errorf("%s: the runner sees the processor's processes, or has a token", name)
		}
		claims := chart.All[any](t, objects, "PersistentVolumeClaim")
		if deployment.Strategy.Type != c.strategy || (claims == nil) != (name == "PostgreSQL") {
			t.Errorf("%s: the strategy is %q, and the claims are %v", name, deployment.Strategy.Type, claims)
		}
	}
}

func TestTheChartRoutesEveryPage(t *testing.T) {
	t.Parallel()
	var paths []string
	for _, route := range istioRoutes(t, chart.Render(t, variants["istio-with-host"]...)) {
		if strings.HasSuffix(route.Name, "..pages") {
			paths = append(paths, route.Match[0].URI.Exact+route.Match[0].URI.Prefix)
		}
	}
	same(t, "pages", api.PagePaths, paths)
}

func TestPathsWithAKeyAreRouted(t *testing.T) {
	t.Parallel()
	own := strings.Replace(shopConfig, "auth: none", "auth: {identify: {path: /me, keyPath: '/v1.0/{key}/shop'}}", 1)
	for want, flags := range map[string][]string{
		`{type: RegularExpression, value: "/u/[^/]+/mcp(/|/health)?"}`:            variants["envoy-gateway-with-host"],
		`{type: Exact, value: "/.well-known/oauth-protected-resource/login/mcp"}`: variants["envoy-gateway-with-host"],
		`{regex: "/v1\\.0/[^/]+/shop(/|/health)?"}`:                               example("istio", shop(t, own, shopCatalog)...),
	} {
		testkit.Contains(t, strings.Join(chart.Render(t, flags...), ""), want)
	}
}
