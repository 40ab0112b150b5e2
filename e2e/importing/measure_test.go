//go:build outside

package importing

import (
	"fmt"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"mcpgate/e2e/rig"
	"mcpgate/internal/testkit"
	"mcpgate/internal/testkit/fake"
)

// measure runs mcpgate for each round of a benchmark, and returns what it last printed.
func measure(b *testing.B, args ...string) (out []byte) {
	testkit.Binary(b) // Build it before the timer starts.
	var cpu time.Duration
	var peak int64
	for b.Loop() {
		cmd := rig.Command(b, args...)
		var err error
		out, err = cmd.CombinedOutput()
		if err != nil {
			b.Fatalf("%v\n%s", err, out)
		}
		cpu += cmd.ProcessState.UserTime() + cmd.ProcessState.SystemTime()
		peak = max(peak, cmd.ProcessState.SysUsage().(*syscall.Rusage).Maxrss)
	}
	b.ReportMetric(cpu.Seconds()/float64(b.N), "cpu-s/op")
	b.ReportMetric(float64(peak)/1024, "peak-MiB") // Linux counts in KiB
	return out
}

func BenchmarkImportGitHub(b *testing.B) {
	dir := b.TempDir()
	out := measure(b, "import", tool(b, "importing/github.json"), "--upstream", fake.NewUpstream(b).URL, "--out", dir, "--auth", "none", "--list", "all")
	counts := regexp.MustCompile(`(\d+) of (\d+) operations`).FindSubmatch(out)
	tools, _ := strconv.Atoi(string(counts[1]))
	operations, _ := strconv.Atoi(string(counts[2]))
	b.ReportMetric(100*float64(tools)/float64(operations), "%tools")

	config := filepath.Join(dir, "mcpgate.yaml")
	checked, err := rig.Command(b, "check", config).CombinedOutput()
	if err != nil {
		b.Fatalf("%v\n%s", err, checked)
	}
	inspect(b, rig.Run(b, "--config", config).URL, tools)
	report, _, _ := strings.Cut(string(out), "Wrote:")
	b.Logf("%s\n%s%s", counts[0], report, checked)
}

// BenchmarkLoad2000Tools checks GitHub's tools, and copies of them whose schemas
// differ, since the loader compiles equal ones once.
func BenchmarkLoad2000Tools(b *testing.B) {
	const item = "\n  - name: "
	file := filepath.Join(filepath.Dir(importSpec(b, tool(b, "importing/github.json"), fake.NewUpstream(b).URL)), "catalog.yaml")
	entries := strings.Split(testkit.ReadFile(b, file), item)
	for i := 1; len(entries) <= 2000; i++ {
		entries = append(entries, "copy_"+strings.Replace(entries[i], "    input:\n", "    input:\n      title: Copy\n", 1))
	}
	testkit.WriteFile(b, filepath.Dir(file), filepath.Base(file), strings.Join(entries, item))
	if out := measure(b, "check", file); !strings.Contains(string(out), "2000 tools") {
		b.Fatalf("%s", out)
	}
}

// BenchmarkCall calls the last tool of a catalog through Envoy. The two gateways
// alternate, so that other load on the host affects both equally.
func BenchmarkCall(b *testing.B) {
	api, sizes := fake.NewUpstream(b), []int{20, 2000}
	var clients []rig.Client
	for _, size := range sizes {
		config := importSpec(b, manyOperations(size), api.URL, "--auth", "none", "--list", "all")
		clients = append(clients, rig.Run(b, "--config", config, "--rate-limit", "1000000/m").Client())
	}
	spent := make([]time.Duration, len(sizes))
	for b.Loop() {
		for i, size := range sizes {
			start := time.Now()
			clients[i].Call(b, fmt.Sprint("op", size), `{"id":"x"}`).OK(b)
			spent[i] += time.Since(start)
			api.One(b)
		}
	}
	b.ReportMetric(0, "ns/op")
	for i, size := range sizes {
		b.ReportMetric(float64(spent[i].Microseconds())/float64(b.N), fmt.Sprintf("µs/call-of-%d", size))
	}
}
