//go:build kubernetes

package kubernetes

import (
	"regexp"
	"testing"

	"mcpgate/e2e/kubernetes/chart"
)

func TestOnlyAnExplicitWaitReplicasIsPassedOn(t *testing.T) {
	t.Parallel()
	for values, want := range map[string]string{
		"redis.url=redis:6379":                      "",
		"redis.url=redis:6379,redis.waitReplicas=0": "--redis-wait-replicas=0",
		"redis.url=redis:6379,redis.waitReplicas=2": "--redis-wait-replicas=2",
	} {
		out, err := chart.Helm(t, "template", example("istio", "--set="+values)...).CombinedOutput()
		if got := regexp.MustCompile(`--redis-wait-replicas\S*`).Find(out); err != nil || string(got) != want {
			t.Errorf("%s gives %q, %v", values, got, err)
		}
	}
}
