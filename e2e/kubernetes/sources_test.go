//go:build kubernetes

package kubernetes

import (
	"net/http"
	"net/url"
	"path/filepath"
	"slices"
	"testing"

	"mcpgate/e2e/kubernetes/chart"
	"mcpgate/e2e/rig"
	"mcpgate/internal/testkit"
	"mcpgate/internal/testkit/fake"
	"mcpgate/internal/testkit/mcptest"
	"mcpgate/internal/testkit/redistest"
	"mcpgate/notary"
	"mcpgate/notary/record"
)

// corpSources has one source of each kind. The command first shows that it can write to HOME.
const corpSources = `
      {name: shop, catalog: shop.yaml, upstream: {url: "http://api:8080/v1"}},
      {name: stateless, mcp: {url: "http://stateless:8080/mcp"}},
      {name: sessions, mcp: {url: "http://sessions:8080/mcp"}},
      {name: command, mcp: {command: [sh, -c, 'echo ran > "$HOME/state" && exec mcp-server -mcptest.serve='], shared: true}}`

// sourcesCluster has what corpSources and the notary need.
func sourcesCluster(t *testing.T, api *fake.Upstream) chart.Cluster {
	serve := func(mode mcptest.Mode) string {
		address, _ := url.Parse(mcptest.Serve(t, mode).URL)
		return address.Host
	}
	return chart.Cluster{
		Data: map[string]map[string]string{"notary-keys": chart.Keys(t, record.NewRing())},
		Services: map[string]string{
			"api:8080": api.Listener.Addr().String(), "stateless:8080": serve(mcptest.Mode{Stateless: true}), "sessions:8080": serve(mcptest.Mode{}),
		},
		Programs: map[string]string{"mcp-server": mcptest.Command("")[0]},
	}
}

func checkSources(t *testing.T, corp rig.Client, pod *chart.Pod, api *fake.Upstream) {
	testkit.Contains(t, corp.RPC(t, "tools/list", `{}`).OK(t).Body, `"shop_list"`, `"stateless_echo"`, `"sessions_echo"`, `"command_echo"`)

	api.Respond(t, fake.OK)
	corp.Call(t, "shop_list", `{}`).OK(t)
	if got := api.One(t); got.Method != http.MethodGet || got.URI != "/v1/orders" {
		t.Errorf("the API got %+v", got)
	}
	for _, source := range []string{"stateless", "sessions", "command"} {
		if got := corp.Call(t, source+"_echo", `{"a":1}`).OK(t).Text; got != `{"a":1}` {
			t.Errorf("%s echoed %s", source, got)
		}
		if got := corp.Call(t, source+"_count", `{}`).OK(t).Text; got != "1" {
			t.Errorf("%s counted %s writes", source, got)
		}
	}
	api.None(t)
	testkit.Contains(t, testkit.ReadFile(t, filepath.Join(pod.Volumes["command-home"], "state")), "ran")
}

func TestSourcesInAStandalonePod(t *testing.T) {
	t.Parallel()
	config := `endpoints:
  - {name: corp, path: /corp, auth: none, sources: [{name: notary, catalog: "builtin:notary", upstream: notary}, ` + corpSources + `]}`
	api := fake.NewUpstream(t)
	pod := sourcesCluster(t, api).Start(t, chart.Render(t, example("istio", append(shop(t, config, shopCatalog),
		"--set=mode=standalone,processor.drainDelaySeconds=0,redis.url="+redistest.Start(t))...)...))

	corp := rig.NewClient("http://" + pod.Ports["mcp"] + "/corp")
	checkSources(t, corp, pod, api)
	testkit.Contains(t, corp.Call(t, "notary_kenwea.notary.getPublicKey", `{}`).OK(t).Text, notary.KeysPath)
	pod.Stop(t)
}

func TestOnlyAPodWithCommandsCanWriteToTmp(t *testing.T) {
	t.Parallel()
	for name, want := range map[string]bool{"standalone": false, "istio": false, "istio-with-sources": true, "standalone-with-more": true} {
		processor := chart.Deployment(t, chart.Render(t, variants[name]...), chart.Release).Spec.Template.Spec.Containers[0]
		if slices.ContainsFunc(processor.VolumeMounts, func(m struct{ Name, MountPath string }) bool { return m.MountPath == "/tmp" }) != want {
			t.Errorf("%s: the mounts are %v", name, processor.VolumeMounts)
		}
	}
}

func TestTheExampleOfSourcesIsAValidConfig(t *testing.T) {
	t.Parallel()
	files := chart.One[struct{ Data map[string]string }](t, chart.Render(t, variants["sources"]...), "ConfigMap").Data
	dir := t.TempDir()
	testkit.WriteFile(t, dir, "hr.yaml", shopCatalog)
	chart.Output(t, rig.Command(t, "WIKI_TOKEN=secret", "check", testkit.WriteFile(t, dir, "mcpgate.yaml", files["mcpgate.yaml"])))
}
