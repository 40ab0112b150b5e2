package replicas

import (
	"fmt"
	"net"
	"net/http"
	"net/url"
	"os"
	"strings"
	"sync/atomic"
	"testing"

	"mcpgate/e2e/rig"
	"mcpgate/internal/testkit/fake"
)

// These benchmarks report the peak memory of one replica under a fixed load.
// Run them with -benchtime 1x.

const watchTool = "kenwea.dependencies.watch"

// largeArguments returns arguments that bring a request close to 1 MiB.
func largeArguments(open, unit, end string) string {
	return `{"productId":"p","payload":{"v":` + open + strings.Repeat(unit, (1<<20-256)/len(unit)) + end + `}}`
}

func BenchmarkMemoryIdle(b *testing.B) {
	rs := startReplicas(b, 1)
	for b.Loop() {
		keyedCall(b, rs.client(0).Key(fake.AgentKey), readTool, `{}`).OK(b)
	}
	reportPeaks(b, rs)
}

func BenchmarkMemoryLargeBodies(b *testing.B) {
	for _, shape := range []struct{ name, arguments string }{
		{"string", largeArguments(`"`, `x`, `"`)},
		{"numbers", largeArguments(`[`, `0,`, `0]`)},
		{"objects", largeArguments(`[`, `{"":0},`, `0]`)},
		{"exponents", largeArguments(`[`, `1e22,`, `0]`)},
	} {
		b.Run(shape.name, func(b *testing.B) {
			rs := startReplicas(b, 1)
			var counts map[string]int
			for b.Loop() {
				counts = burst(b, 200, 200, func(int) rig.Reply {
					return rs.client(0).Key(rs.newKey()).With("Idempotency-Key", "k").Call(b, watchTool, shape.arguments)
				})
			}
			if counts[""] == 0 || counts["validation_failed"]+counts["no result"] > 0 {
				b.Errorf("replies: %v", counts)
			}
			b.Log(counts)
			b.ReportMetric(float64(counts[""]), "forwarded")
			reportPeaks(b, rs)
		})
	}
}

// Each sender stops one byte short of its 1 MiB, while another caller goes on.
func BenchmarkMemorySlowSenders(b *testing.B) {
	rs := startReplicas(b, 1)
	endpoint, _ := url.Parse(rs.replicas[0].URL)
	request := fmt.Sprintf("POST %s HTTP/1.1\r\nHost: %s\r\nContent-Type: application/json\r\nContent-Length: %d\r\n\r\n%s",
		endpoint.Path, endpoint.Host, 1<<20, strings.Repeat(" ", 1<<20-1))
	for b.Loop() {
		for range 200 {
			conn, err := net.Dial("tcp", endpoint.Host)
			if err != nil {
				b.Fatal(err)
			}
			b.Cleanup(func() { conn.Close() })
			if _, err := conn.Write([]byte(request)); err != nil {
				b.Fatal(err)
			}
			keyedCall(b, rs.client(0).Key(fake.AgentKey), readTool, `{}`).OK(b)
		}
	}
	reportPeaks(b, rs)
}

// Each call has a new actor, API key and idempotency key.
func BenchmarkMemoryDistinctKeys(b *testing.B) {
	const keys = 100_000
	rs := startReplicas(b, 1)
	var ended atomic.Int64
	var halfway float64
	for b.Loop() {
		counts := burst(b, keys, 32, func(int) rig.Reply {
			rs.up.Take()
			rs.up.TakeIdentifies()
			if ended.Add(1) == keys/2 {
				halfway = peakMiB(b, rs.replicas[0].GatePID())
			}
			return keyedCall(b, rs.client(0).Key(rs.newKey()), writeTool, writeArguments)
		})
		if counts[""] != keys {
			b.Errorf("replies: %v", counts)
		}
	}
	b.ReportMetric(halfway, "processor-halfway-MiB")
	reportPeaks(b, rs)
}

func reportPeaks(b *testing.B, rs *replicaSet) {
	replica := rs.replicas[0]
	if ready := rig.Get(b, replica.OpsURL+"/readyz"); ready.Status != http.StatusOK {
		b.Errorf("/readyz after the load: %v", ready)
	}
	b.ReportMetric(peakMiB(b, replica.GatePID()), "processor-MiB")
	b.ReportMetric(peakMiB(b, replica.EnvoyPID), "envoy-MiB")
}

func peakMiB(b *testing.B, pid int) float64 {
	status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	_, peak, _ := strings.Cut(string(status), "VmHWM:")
	var kib float64
	if _, err := fmt.Sscan(peak, &kib); err != nil {
		b.Errorf("the peak memory of process %d cannot be read, which needs Linux: %v", pid, err)
	}
	return kib / 1024
}
