//go:build kubernetes

package e2e

import (
	"strings"
	"testing"

	"mcpgate/e2e/kubernetes/chart"
	"mcpgate/e2e/rig"
	"mcpgate/notary/record"
)

// TestPod repeats, against the chart's standalone pod, the tests whose flags are values of the chart.
func TestPod(t *testing.T) {
	for name, test := range map[string]func(*testing.T, runner){
		"Tools":                               testTools,
		"Protocol":                            testProtocol,
		"Gates":                               testGates,
		"Headers":                             testHeaders,
		"TrustedHops":                         testTrustedHops,
		"ProxyProtocol":                       testProxyProtocol,
		"UpstreamResponses":                   testUpstreamResponses,
		"ResponseSizes":                       testResponseSizes,
		"RequestSizes":                        testRequestSizes,
		"EnvoysMetrics":                       testEnvoysMetrics,
		"ResourceMetadataReachesTheProcessor": testResourceMetadataReachesTheProcessor,
	} {
		t.Run(name, func(t *testing.T) { test(t, runPod) })
	}
}

// runPod turns the arguments of `mcpgate run` into values.
func runPod(t testing.TB, args ...string) *rig.Gateway {
	t.Helper()
	type variable struct {
		Name  string `json:"name"`
		Value string `json:"value"`
	}
	var env []variable
	flags := []string{"--set=image.repository=mcpgate,image.tag=test,notary.keysSecret=keys"}
	values := map[string]string{
		"--api-url": "apiURL", "--redis": "redis.url", "--rate-limit": "processor.rateLimit", "--trusted-hops": "clientAddress.trustedHops",
	}
	for i := 0; i < len(args); i++ {
		switch name, value, isVariable := strings.Cut(args[i], "="); {
		case isVariable:
			env = append(env, variable{name, value})
		case name == "--proxy-protocol":
			flags = append(flags, "--set=clientAddress.proxyProtocol=true")
		case values[name] != "":
			i++
			flags = append(flags, "--set="+values[name]+"="+args[i])
		default:
			t.Fatalf("no value of the chart is known for %s", name)
		}
	}
	cluster := chart.Cluster{Data: map[string]map[string]string{"keys": chart.Keys(t, record.NewRing())}}
	pod := cluster.Start(t, chart.Render(t, append(flags, "--set-json=extraEnv="+chart.JSON(t, env))...))
	return &rig.Gateway{
		Process: pod.Containers["processor"], EnvoyPID: pod.Containers["envoy"].PID(),
		URL: "http://" + pod.Ports["mcp"] + "/mcp/v1", OpsURL: "http://" + pod.Ports["ops"],
	}
}
