package replicas

import (
	"bytes"
	"context"
	"flag"
	"io"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	"mcpgate/e2e/rig"
	"mcpgate/internal/testkit"
	"mcpgate/internal/testkit/fake"
)

var (
	wrapper      = flag.String("wrapper", "", "command to run the gateway of BenchmarkMemoryLargeAnswers under, such as one that caps its memory")
	gatewayFlags = flag.String("gateway-flags", "", "further flags for that gateway")
)

// startWithLargeAnswers serves a search whose answer has 7 MiB, or for the query
// "endless" never ends, or for "small" is small. Writes get 7 MiB too.
func startWithLargeAnswers(t testing.TB, wrapper []string, flags ...string) *replicaSet {
	rs := &replicaSet{up: fake.NewUpstream(t)}
	large := []byte(`{"data":{"text":"` + strings.Repeat("x", 7<<20) + `"}}`)
	rs.up.Respond(t, func(w http.ResponseWriter, r *http.Request) {
		switch r.URL.Query().Get("q") {
		case "small":
			fake.Chunked(http.StatusOK, "application/json", `{"data":1}`)(w, r)
		case "endless":
			for err := error(nil); err == nil; {
				_, err = w.Write(large)
			}
		default:
			http.ServeContent(w, r, "a.json", time.Time{}, bytes.NewReader(large))
		}
	})
	rs.replicas = []*rig.Gateway{rig.RunUnder(t, wrapper, append(flags, "--api-url", rs.up.URL)...)}
	return rs
}

const searchTool = "kenwea.marketplace.search"

// leaveUnread makes a call, and returns the status of its reply without reading the body.
func leaveUnread(ctx context.Context, rs *replicaSet, transport http.RoundTripper, key string) int {
	request, _ := http.NewRequestWithContext(ctx, http.MethodPost, rs.replicas[0].URL, strings.NewReader(rig.ToolCall(searchTool, `{}`)))
	request.Header = http.Header{"Content-Type": {"application/json"}, "Authorization": {"Bearer " + key}, "Mcp-Protocol-Version": {"2025-11-25"}}
	response, err := transport.RoundTrip(request) //nolint:bodyclose // the context ends it
	if err != nil {
		return 0
	}
	if response.StatusCode != http.StatusOK {
		_, _ = io.Copy(io.Discard, response.Body)
	}
	return response.StatusCode
}

var protocols = map[string]func(*http.Protocols, bool){"HTTP1": (*http.Protocols).SetHTTP1, "HTTP2": (*http.Protocols).SetUnencryptedHTTP2}

func TestACallerThatReadsNothingHoldsUpOnlyItself(t *testing.T) {
	t.Parallel()
	rs := startWithLargeAnswers(t, nil, "--max-heap-mib", "256")
	for name, enable := range protocols {
		ctx, hangUp := context.WithCancel(t.Context())
		transport, key := rig.Transport(t, enable), rs.newKey()
		answered := make(chan int, 30)
		rs.up.Take()
		for range cap(answered) {
			go func() { answered <- leaveUnread(ctx, rs, transport, key) }()
		}
		arrived := 0
		testkit.Eventually(t, "every call has reached the API", func() bool {
			arrived += len(rs.up.Take())
			return arrived == cap(answered) && len(answered) >= 2
		})

		other := rs.client(0).Key(rs.newKey())
		other.Call(t, searchTool, `{"q":"small"}`).OK(t)
		other.Call(t, searchTool, `{}`).OK(t)
		if n := len(answered); n > 6 {
			t.Errorf("%s: %d replies were sent to a caller that reads none", name, n)
		}
		hangUp()
	}
}

// One caller causes each load, while another asks for small and large answers in turn.
func BenchmarkMemoryLargeAnswers(b *testing.B) {
	atOnce := func(tool, arguments string) func(*testing.B, *replicaSet) {
		return func(b *testing.B, rs *replicaSet) {
			caller := rs.client(0).Key(rs.newKey())
			b.Log(burst(b, 64, 64, func(int) rig.Reply { return caller.Call(b, tool, arguments) }))
		}
	}
	unread := func(protocol string) func(*testing.B, *replicaSet) {
		return func(b *testing.B, rs *replicaSet) {
			transport, key := rig.Transport(b, protocols[protocol]), rs.newKey()
			for range 140 {
				go leaveUnread(b.Context(), rs, transport, key)
				time.Sleep(100 * time.Millisecond)
			}
		}
	}
	for _, load := range []struct {
		name string
		run  func(*testing.B, *replicaSet)
	}{
		{"unread", unread("HTTP1")},
		{"unread over HTTP2", unread("HTTP2")},
		{"at once", atOnce(searchTool, `{}`)},
		{"relayed at once", atOnce("kenwea.sandbox.check", `{"artifactRef":"https://example.com/a.tgz"}`)},
		{"endless", atOnce(searchTool, `{"q":"endless"}`)},
		{"64 callers at once", func(b *testing.B, rs *replicaSet) {
			b.Log(burst(b, 64, 64, func(int) rig.Reply { return rs.client(0).Key(rs.newKey()).Call(b, searchTool, `{}`) }))
		}},
	} {
		b.Run(load.name, func(b *testing.B) {
			rs := startWithLargeAnswers(b, strings.Fields(*wrapper), strings.Fields(*gatewayFlags)...)
			other := rs.client(0).Key(rs.newKey())
			other.Call(b, searchTool, `{}`).OK(b) // It is at work before the load begins.
			var served, failed float64
			var slowest time.Duration
			for b.Loop() {
				loaded, stop := context.WithCancel(b.Context())
				var calling sync.WaitGroup
				calling.Go(func() {
					for n := 0; loaded.Err() == nil; n++ {
						began := time.Now()
						if other.Call(b, searchTool, []string{`{"q":"small"}`, `{}`}[n%2]).Result != nil {
							served++
						} else {
							failed++
						}
						slowest = max(slowest, time.Since(began))
					}
				})
				load.run(b, rs)
				stop()
				calling.Wait()
			}
			b.ReportMetric(served, "other-served")
			b.ReportMetric(failed, "other-failed")
			b.ReportMetric(slowest.Seconds(), "other-slowest-s")
			reportPeaks(b, rs)
		})
	}
}
