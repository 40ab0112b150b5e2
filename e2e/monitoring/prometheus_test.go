//go:build outside

package monitoring

import (
	"fmt"
	"net/http"
	"net/url"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/go-json-experiment/json"

	"mcpgate/e2e/rig"
	"mcpgate/internal/testkit"
)

// podJob labels its targets as a PodMonitor does, and follows the manual's bare job.
const podJob = `
  - job_name: gateways/mcpgate
    scrape_interval: 15s
    static_configs:
      - targets: [127.0.0.1:9464]
        labels: {namespace: gateways, pod: mcpgate-0, component: processor}
      - targets: [127.0.0.1:9464]
        labels: {namespace: gateways, pod: mcpgate-0, component: envoy, __metrics_path__: /metrics/envoy}
    relabel_configs:
      - {target_label: instance, replacement: "10.0.0.1:9464"}
`

// targets is the number of scrape targets in both jobs.
const targets = 4

// A prometheus is the URL of a running server.
type prometheus string

// startPrometheus scrapes one gateway twice: as the manual says, and as if it were a pod.
func startPrometheus(t *testing.T, opsURL string) prometheus {
	t.Helper()
	bare := regexp.MustCompile("(?s)```yaml\n(scrape_configs:.*?)```").FindStringSubmatch(testkit.ReadFile(t, manualFile))
	if bare == nil {
		t.Fatalf("%s has no scrape config", manualFile)
	}
	dir, address := t.TempDir(), testkit.FreeAddress()
	config := strings.NewReplacer("127.0.0.1:9464", strings.TrimPrefix(opsURL, "http://"), "15s", "1s").Replace(bare[1] + podJob)
	file := testkit.WriteFile(t, dir, "prometheus.yml", config)
	server := testkit.Launch(t, command(t, "prometheus", "--config.file", file, "--storage.tsdb.path", dir, "--web.listen-address", address, "--log.level", "warn"))
	server.Await(t, "Prometheus is ready", func() bool {
		reply, err := rig.NewClient("http://"+address+"/-/ready").Try(t.Context(), http.MethodGet, nil)
		return err == nil && reply.Status == http.StatusOK
	})
	return prometheus("http://" + address)
}

// awaitScrapes returns once every target has had a good scrape that began after the call.
func (p prometheus) awaitScrapes(t *testing.T) {
	t.Helper()
	fresh := fmt.Sprintf("timestamp(up) > %.3f and up == 1", float64(time.Now().UnixMilli())/1000)
	testkit.Eventually(t, "every target is scraped", func() bool {
		time.Sleep(100 * time.Millisecond)
		return len(p.query(t, fresh)) == targets
	})
}

// A series is its labels.
type series = map[string]string

// query returns the series that have a number for a value.
func (p prometheus) query(t *testing.T, expr string) (found []series) {
	t.Helper()
	reply := rig.NewClient(string(p)+"/api/v1/query?query="+url.QueryEscape(expr)).Do(t, http.MethodGet, nil)
	var response struct {
		Data struct {
			Result []struct {
				Metric series `json:"metric"`
				Value  [2]any `json:"value"` // the time, and the value as text
			} `json:"result"`
		} `json:"data"`
	}
	if err := json.Unmarshal([]byte(reply.Body), &response); err != nil || reply.Status != http.StatusOK {
		t.Fatalf("%s: %v", expr, reply)
	}
	for _, result := range response.Data.Result {
		if result.Value[1] != "NaN" {
			found = append(found, result.Metric)
		}
	}
	return found
}

var (
	selector     = regexp.MustCompile(`\b((?:mcpgate|envoy|process)_\w+)(\{[^}]*\})?`)
	grouping     = regexp.MustCompile(`\b(by|on) \([^)]*\)`)
	alternatives = regexp.MustCompile(`(\w+)[=!]~"(\w+(?:\|\w+)+)"`)
)

// checkSelectors tries each selector of expr alone, and each a|b in it, since
// an `or` or a regular expression would hide a misspelled one.
func (p prometheus) checkSelectors(t *testing.T, owner, expr string) {
	t.Helper()
	var queries []string
	for _, s := range selector.FindAllStringSubmatch(grouping.ReplaceAllString(expr, ""), -1) {
		queries = append(queries, s[0])
		for _, matcher := range alternatives.FindAllStringSubmatch(s[2], -1) {
			for value := range strings.SplitSeq(matcher[2], "|") {
				queries = append(queries, fmt.Sprintf("%s{%s=%q}", s[1], matcher[1], value))
			}
		}
	}
	if len(queries) == 0 {
		t.Errorf("%s reads no metric of the gateway: %s", owner, expr)
	}
	for _, query := range queries {
		if len(p.query(t, query)) == 0 {
			t.Errorf("%s: the gateway has no %s", owner, query)
		}
	}
}
