//go:build kubernetes

package kubernetes

import (
	"crypto/tls"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/redis/go-redis/v9"

	"mcpgate/e2e/kubernetes/chart"
	"mcpgate/e2e/rig"
	"mcpgate/internal/testkit"
	"mcpgate/internal/testkit/fake"
	"mcpgate/internal/testkit/redistest"
	"mcpgate/notary"
	"mcpgate/notary/npmtest"
	"mcpgate/notary/record"
)

// TestStandalonePod covers what is particular to a pod. TestPod in e2e runs the general tests against one.
func TestStandalonePod(t *testing.T) {
	t.Parallel()
	for _, inProcess := range []string{"false", "true"} {
		t.Run("inProcess="+inProcess, func(t *testing.T) { testStandalonePod(t, "--set=standalone.inProcess="+inProcess) })
	}
}

func testStandalonePod(t *testing.T, mode string) {
	t.Parallel()
	up, registry, cert, ring := fake.NewUpstream(t), npmtest.NewServer(t), testkit.NewCertificate(t, "127.0.0.1"), record.NewRing()
	registry.Publish(npmtest.Package{Files: map[string]string{
		"package.json": `{"name":"quiet","version":"1.0.0","scripts":{"install":"echo token=$MCPGATE_FORWARD_TOKEN"}}`, "index.js": "",
	}})
	registry.RequireLogin("/", "Bearer token")
	objects := chart.Render(t, example("standalone", mode, "--set=processor.drainDelaySeconds=0,tls.clientCA.configMapName=ca",
		"--set=extraVolumes[0].name=registry,extraVolumes[0].configMap.name=ca", "--set=notary.registrySecret=logins,notary.loginsFor={id=bound}",
		"--set=notary.signer.extraVolumeMounts[0].name=registry,notary.signer.extraVolumeMounts[0].mountPath=/etc/registry",
		"--set=notary.signer.extraArgs={--registry="+registry.URL+",--ca=/etc/registry/ca.crt}")...)
	pod := chart.Cluster{
		Data: map[string]map[string]string{
			"mcpgate-tls": cert.Files(t), "notary-keys": chart.Keys(t, ring), "platform": {"forward-token": "secret\n"}, "ca": {"ca.crt": testkit.ReadFile(t, registry.CAFile)},
			"logins": {".npmrc": strings.TrimPrefix(registry.URL, "https:") + "/:_authToken=token"},
		},
		Services: map[string]string{"api.platform.svc:8080": up.Listener.Addr().String(), "mcpgate-redis:6379": startBundledRedis(t, objects)},
	}.Start(t, objects)
	transport := &http.Transport{TLSClientConfig: &tls.Config{RootCAs: cert.Roots}}
	at := func(path string) rig.Client {
		return rig.NewClient("https://" + pod.Ports["mcp"] + path).Over(transport)
	}
	agent := at("/mcp/v1").Key(fake.AgentKey)

	t.Run("a Secret reaches the upstream", func(t *testing.T) {
		agent.Call(t, "kenwea.wallet.getBalance", `{}`).OK(t)
		if got := up.One(t).Header.Get("X-Kenwea-Forward-Token"); got != "secret" {
			t.Errorf("the token is %q", got)
		}
	})

	t.Run("the notary runs a package and signs", func(t *testing.T) {
		result := chart.Decode[struct {
			Verdict, Output, ReasonCode string
			SignedAttestation           struct{ KeyID string }
		}](t, at("/notary/v1").Key(fake.AgentKey).Call(t, "kenwea.notary.check", `{"package":"quiet"}`).OK(t).Text)
		if result.ReasonCode == "trace_unavailable" {
			testkit.SkipOutsideCI(t, "this kernel cannot run the sandbox")
		}
		if result.Verdict != "approved" || !strings.Contains(result.Output, "token=\n") || result.SignedAttestation.KeyID != ring.Active().KeyID {
			t.Errorf("got %+v", result)
		}
	})

	t.Run("changed Secrets need no restart", func(t *testing.T) {
		ring.Rotate()
		testkit.WriteVolume(t, pod.Notary.Volumes["keys"], chart.Keys(t, ring))
		testkit.Contains(t, at(notary.KeysPath).Do(t, http.MethodGet, nil).Body, ring.Active().KeyID, "retired")

		renewed := testkit.NewCertificate(t, "127.0.0.1")
		cert.Roots.AddCert(renewed.Leaf)
		testkit.WriteVolume(t, pod.Volumes["tls"], renewed.Files(t))
		testkit.Eventually(t, "the renewed certificate is served", func() bool { return renewed.Served(pod.Ports["mcp"]) })
	})

	t.Run("the PodMonitor finds metrics", func(t *testing.T) {
		testkit.Contains(t, scrape(t, objects, pod), "mcpgate_notary_checks_total{", "envoy_listener_ssl_certificate_expiration_unix_time_seconds{")
	})

	t.Run("the gateway outlives the notary", func(t *testing.T) {
		pod.Notary.Stop(t)
		at("/notary/v1").Call(t, "kenwea.notary.getPublicKey", `{}`).Fails(t, http.StatusOK, "platform_api_unavailable")
		agent.Call(t, "kenwea.wallet.getBalance", `{}`).OK(t)
		if r := rig.Get(t, "http://"+pod.Ports["ops"]+"/readyz"); r.Status != http.StatusOK {
			t.Errorf("the gateway's pod is not ready: %v", r)
		}
	})

	t.Run("a call in flight outlasts the signal", func(t *testing.T) {
		held, arrived, release := fake.Hold(fake.OK)
		up.Respond(t, held)
		reply, stopped := make(chan rig.Reply), make(chan struct{})
		go func() { reply <- agent.Call(t, "kenwea.wallet.getBalance", `{}`) }()
		<-arrived
		go func() {
			pod.Stop(t)
			close(stopped)
		}()
		testkit.Eventually(t, "the listener closes", func() bool { return !testkit.Listening(pod.Ports["mcp"]) })
		close(release)
		r := <-reply
		<-stopped
		r.OK(t)
	})
}

// scrape returns all that the PodMonitor's targets serve.
func scrape(t *testing.T, objects chart.Objects, pod *chart.Pod) string {
	var scraped strings.Builder
	for _, target := range chart.One[struct {
		Spec struct{ PodMetricsEndpoints []struct{ Port, Path string } }
	}](t, objects, "PodMonitor").Spec.PodMetricsEndpoints {
		address := pod.Ports[target.Port]
		if address == "" {
			address = pod.Notary.Ports[target.Port]
		}
		r := rig.Get(t, "http://"+address+target.Path)
		if r.Status != http.StatusOK {
			t.Errorf("%v: %v", target, r)
		}
		scraped.WriteString(r.Body)
	}
	return scraped.String()
}

// startBundledRedis runs a local server with the arguments of the chart's, and checks that it would keep a claim.
func startBundledRedis(t *testing.T, objects chart.Objects) (address string) {
	args := chart.One[chart.Workload](t, objects, "StatefulSet").Spec.Template.Spec.Containers[0].Args
	args[slices.Index(args, "/data")] = t.TempDir()
	address = redistest.StartServer(t, args...).Addr
	client := redis.NewClient(&redis.Options{Addr: address})
	defer client.Close()
	testkit.Contains(t, fmt.Sprint(client.ConfigGet(t.Context(), "*").Val()), " appendonly:yes", " appendfsync:always", " maxmemory-policy:noeviction")
	return address
}

func TestOwnEndpointsInAPod(t *testing.T) {
	t.Parallel()
	cert := testkit.NewCertificate(t, "127.0.0.1")
	up := fake.NewTLSUpstream(t, cert)
	config := strings.Replace(shopConfig, `"http://api:8080/v1"`, `"${API}", caFile: ca.pem`, 1)
	objects := chart.Render(t, example("istio", append(shop(t, config, shopCatalog),
		"--set=mode=standalone,existingConfigMap=ca,extraEnv[0].name=API,extraEnv[0].value="+up.URL+",redis.url="+redistest.Start(t))...)...)
	pod := chart.Cluster{Data: map[string]map[string]string{"ca": {"ca.pem": cert.Files(t)["tls.crt"]}}}.Start(t, objects)

	client := rig.NewClient("http://" + pod.Ports["mcp"] + "/shop")
	client.Call(t, "list", `{}`).OK(t)
	if got := up.One(t).URI; got != "/orders" || pod.Notary != nil {
		t.Errorf("the upstream got %s, and the notary is %v", got, pod.Notary)
	}

	moved := fake.NewUpstream(t)
	testkit.WriteVolume(t, pod.Volumes["config"], map[string]string{
		"mcpgate.yaml": strings.Replace(shopConfig, "http://api:8080/v1", moved.URL, 1), "shop.yaml": strings.Replace(shopCatalog, "name: list", "name: browse", 1),
	})
	testkit.Eventually(t, "the new catalog is served", func() bool { return client.Call(t, "browse", `{}`).Error == "" })
	moved.One(t)
	up.None(t)
}
