//go:build kubernetes

package kubernetes

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"mcpgate/e2e/kubernetes/chart"
	"mcpgate/internal/testkit"
)

func TestLint(t *testing.T) {
	t.Parallel()
	for _, flags := range variants {
		chart.Output(t, chart.Tool(t, "helm", append([]string{"lint", "--strict", chart.Path("helm/mcpgate")}, flags...)...))
	}
}

func TestMistakesSayWhatToDo(t *testing.T) {
	t.Parallel()
	own := func(mode, old, wrong string) []string {
		return example(mode, shop(t, strings.Replace(shopConfig, old, wrong, 1), shopCatalog)...)
	}
	source := func(mode, source string) []string {
		return example(mode, shop(t, "endpoints: [{name: corp, path: /mcp, auth: none, sources: ["+source+"]}]", shopCatalog)...)
	}
	set := func(mode, values string) []string { return example(mode, "--set="+values) }
	for want, flags := range map[string][]string{
		"set image.repository":                 nil,
		"'replicaCount' not allowed":           set("standalone", "replicaCount=3"),
		"'standalone', 'envoyGateway'":         set("standalone", "mode=envoy-gateway"),
		"--set-file config=mcpgate.yaml":       set("standalone", "apiURL="),
		"remove apiURL, or remove config":      example("standalone", "--set-file=config="+file(t, shopConfig)),
		"--set-file config=FILE":               set("standalone", "apiURL=,config=mcpgate.yaml"),
		"needs a name, a path":                 own("standalone", "path:", "paths:"),
		"--set-file catalogs.store.yaml=":      own("standalone", "shop.yaml", "tools/store.yaml"),
		"reads ${API}: add it to extraEnv":     own("standalone", "http://api:8080", "${API}"),
		"set tls.clientCA to the trust":        own("standalone", "auth: none", "auth: {spiffe: {}}"),
		"set keysSecret=":                      own("standalone", "auth: none", "auth: {keys: keys.yaml}"),
		"call it keys.yaml there":              own("istio", "auth: none", "auth: {keys: secret/keys.yaml}"),
		"either mcp or a catalog":              source("istio", "{name: a, catalog: shop.yaml}"),
		"--set-file catalogs.hr.yaml=":         source("istio", "{name: a, catalog: hr.yaml, upstream: {url: 'http://a'}}"),
		"--set-file catalogs.ca.pem=":          source("istio", "{name: a, mcp: {url: 'https://a', caFile: ca.pem}}"),
		"add `record: a.json`":                 source("istio", "{name: a, mcp: {package: a@1.0.0}}"),
		"--set-file catalogs.a.json=a.json":    example("istio", append(shop(t, "endpoints: [{name: corp, path: /mcp, auth: none, sources: [{name: a, mcp: {package: a, record: a.json}}]}]", shopCatalog), "--set=processor.trust={shop.yaml}")...),
		"needs a trusted key":                  source("istio", "{name: a, mcp: {package: a, record: shop.yaml}}"),
		"reads ${TOKEN}":                       source("istio", "{name: a, mcp: {command: [a, '$${LITERAL}', '${HOME}', '${TOKEN}']}}"),
		"give it an endpoint of its own":       source("istio", "{name: a, catalog: 'builtin:notary', upstream: notary}"),
		"save it as UTF-8":                     own("standalone", "endpoints", "\xff\xfee\x00n\x00"),
		"set exactly one of redis.url":         set("standalone", "redis.url=redis:6379"),
		"put the URL in a Secret":              set("istio", "redis.url=redis://:hunter2@redis"),
		"set redis.bundled.enabled in its":     set("istio", "redis.url=embedded"),
		"remove redis.waitReplicas":            set("standalone", "redis.waitReplicas=1"),
		"set notary.keysSecret":                set("standalone", "notary.keysSecret="),
		"set notary.proxy.urlSecret.name":      set("standalone", "notary.proxy.url=http://me:hunter2@proxy"),
		"set networkPolicy.enabled":            set("standalone", "notary.loginsFor={team=a},networkPolicy.enabled=false"),
		"minReplicas is above maxReplicas":     set("standalone", "autoscaling.minReplicas=11"),
		"or tls.offloaded":                     set("istio", "mode=standalone,standalone.service.type=LoadBalancer"),
		"client certificates need TLS":         set("istio", "mode=standalone,tls.clientCA.secretName=ca"),
		"keep secretName or configMapName":     set("standalone", "tls.clientCA.secretName=a,tls.clientCA.configMapName=b"),
		"set hostnames":                        example("istio", "--set-json=hostnames=[]"),
		"set config too":                       set("istio", "apiURL=,existingConfigMap=own"),
		"remove standalone.inProcess":          set("istio", "standalone.inProcess=true"),
		"the Gateway ends TLS":                 set("istio", "tls.secretName=tls"),
		"set istio.gateway.name":               set("istio", "istio.gateway.name="),
		"set its gatewayTopology":              set("istio", "clientAddress.trustedHops=1"),
		"set istio.destinations.kenwea":        set("istio", "apiURL=https://api.platform.svc"),
		"set envoyGateway.backendRefs.kenwea":  set("envoy-gateway", "apiURL=http://example.com"),
		"set envoyGateway.clientTrafficPolicy": set("envoy-gateway", "envoyGateway.clientTrafficPolicy=false"),
		"set host.enabled, for its storage":    source("istio", "{name: a, mcp: host}"),
		"to be served together":                set("host", "apiURL=http://api"),
		"add the source {name: host":           own("host", "", ""),
		"or host.publicURL":                    example("host", "--set-json=hostnames=[]"),
		"SQLite serves one pod":                set("host", "replicas=2"),
		"without autoscaling":                  set("host", "autoscaling.enabled=true"),
		"set host.masterKeySecret.name":        set("host", "host.databaseSecret.name=database"),
		"the host has two databases":           example("host", onPostgres, "--set=host.storage.existingClaim=own"),
		"write it out":                         append(own("istio", "api:8080", "${API}"), "--set=extraEnv[0].name=API"),
	} {
		if out, err := chart.Helm(t, "template", flags...).CombinedOutput(); err == nil || !strings.Contains(string(out), want) {
			t.Errorf("want a failure that says %q, got %v: %.400s", want, err, out)
		}
	}
}

func TestWhatRollsThePods(t *testing.T) {
	t.Parallel()
	template := func(mode, config, catalog string, flags ...string) any {
		objects := chart.Render(t, example(mode, append(shop(t, config, catalog), flags...)...)...)
		if files := chart.All[struct{ Data map[string]string }](t, objects, "ConfigMap"); !slices.ContainsFunc(files, func(f struct{ Data map[string]string }) bool {
			return f.Data["mcpgate.yaml"] == config && f.Data["shop.yaml"] == catalog
		}) {
			t.Errorf("no ConfigMap holds the files as they were given: %.300q", files)
		}
		return chart.One[struct{ Spec struct{ Template any } }](t, objects, "Deployment")
	}
	asWindowsSaves := "\ufeff" + strings.ReplaceAll(shopConfig, "\n", "\r\n")
	for mode, rolls := range map[string]bool{"standalone": false, "istio": true} {
		first := template(mode, shopConfig, shopCatalog)
		if diff := cmp.Diff(first, template(mode, asWindowsSaves, shopCatalog+"instructions: Use {{ .this }}.\n")); diff != "" {
			t.Errorf("%s: the pods would roll for a catalog:\n%s", mode, diff)
		}
		if cmp.Equal(first, template(mode, strings.Replace(shopConfig, "/shop/", "/store", 1), shopCatalog)) == rolls {
			t.Errorf("%s: rolling for a new path should be %t", mode, rolls)
		}
		if cmp.Equal(first, template(mode, shopConfig, shopCatalog, "--set-file=catalogs.ca.pem="+testkit.NewCertificate(t, "api").CertFile)) == rolls {
			t.Errorf("%s: rolling for a new CA file should be %t", mode, rolls)
		}
	}
	const secret = "--set=extraEnvFrom[0].secretRef.name=env"
	if cmp.Equal(template("standalone", shopConfig, shopCatalog, secret), template("standalone", strings.Replace(shopConfig, "/v1", "/${VERSION}", 1), shopCatalog, secret)) {
		t.Error("the pods would not roll for a new variable")
	}
}

func TestOnlyTheSignerMountsTheKeys(t *testing.T) {
	t.Parallel()
	for name, flags := range variants {
		notary := chart.Deployment(t, chart.Render(t, flags...), chart.Notary)
		if (notary == nil) != (strings.HasSuffix(name, "sources") || strings.HasSuffix(name, "host")) {
			t.Fatalf("%s: the notary's Deployment is %v", name, notary)
		} else if notary == nil {
			continue
		}
		pod := notary.Spec.Template.Spec
		mounts := map[string][]string{}
		for _, container := range slices.Concat(pod.InitContainers, pod.Containers) {
			for _, mount := range container.VolumeMounts {
				mounts[mount.Name] = append(mounts[mount.Name], container.Name)
			}
			if container.Name == "runner" && (len(container.VolumeMounts) != 2 || container.Env != nil) {
				t.Errorf("%s: the runner has more than its socket and its scratch folder: %+v", name, container)
			}
		}
		if !slices.Equal(mounts["keys"], []string{"signer"}) || !slices.Equal(mounts["runner"], []string{"runner", "signer"}) {
			t.Errorf("%s: the volumes' users are %v", name, mounts)
		}
	}
}

func TestEachRouteBuffersItsOwnLimit(t *testing.T) {
	t.Parallel()
	var config strings.Builder
	config.WriteString("endpoints:")
	for name, size := range map[string]string{"a": "1MiB", "b": "8 MB", "c": "8388608", "d": "1536KiB"} {
		fmt.Fprintf(&config, "\n- {name: %s, path: /%[1]s, catalog: shop.yaml, upstream: {url: 'http://api'}, auth: none, limits: {requestBytes: %s}}", name, size)
	}
	type policy struct {
		Spec struct {
			TargetRefs    []struct{ Name string }
			RequestBuffer struct{ Limit string }
		}
	}
	got := map[string][]string{}
	for _, p := range chart.All[policy](t, chart.Render(t, example("envoy-gateway", shop(t, config.String(), shopCatalog)...)...), "BackendTrafficPolicy") {
		for _, route := range p.Spec.TargetRefs {
			got[route.Name] = append(got[route.Name], p.Spec.RequestBuffer.Limit)
		}
	}
	same(t, "limits", map[string][]string{"mcpgate-a": {"1Mi"}, "mcpgate-b": {"8Mi"}, "mcpgate-c": {"8Mi"}, "mcpgate-d": {"1572864"}}, got)
}
