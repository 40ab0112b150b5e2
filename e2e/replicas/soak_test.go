package replicas

import (
	"context"
	"flag"
	"fmt"
	"math/rand/v2"
	"net"
	"net/http"
	"os"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"mcpgate/e2e/rig"
	"mcpgate/internal/testkit"
	"mcpgate/internal/testkit/fake"
	"mcpgate/internal/testkit/redistest"
)

var soakTime = flag.Duration("soak", 10*time.Minute, "how long BenchmarkSoak runs")

// A soak is a gateway whose clients hang up at random, while its upstream misbehaves and its catalogs are reloaded.
type soak struct {
	*rig.Gateway
	up      *fake.Upstream
	dir     string
	rounds  uint64
	mu      sync.Mutex
	endings map[string]int
}

func startSoak(t testing.TB) *soak {
	s := &soak{up: fake.NewUpstream(t), dir: t.TempDir(), endings: map[string]int{}}
	s.up.Respond(t, respondAtRandom)
	s.writeCatalogs(t)
	config := testkit.WriteFile(t, s.dir, "mcpgate.yaml", shopConfig(s.up.URL))
	s.Gateway = rig.Run(t, "--config", config, "--redis", redistest.StartServer(t).Addr, longRedisTimeout, "--rate-limit", "100000/m", "--profiling")
	return s
}

func (s *soak) writeCatalogs(t testing.TB) {
	catalog := strings.Replace(shopCatalog, "Reads.", fmt.Sprint("Reads in round ", s.rounds), 1)
	writeCatalogs(t, s.dir, strings.Replace(catalog, "timeout: 5m", "timeout: 1s", 1))
}

var largeResponse = fake.JSON(http.StatusOK, `{"text":"`+strings.Repeat("x", 400<<10)+`"}`)

func respondAtRandom(w http.ResponseWriter, r *http.Request) {
	time.Sleep(rand.N(3 * time.Millisecond))
	switch rand.N(100) {
	case 0:
		fake.Reset(w, r)
	case 1:
		largeResponse(w, r)
	case 2: // half of a body
		w.Header().Set("Content-Length", "100")
		fmt.Fprint(w, `{"half":`)
		_ = http.NewResponseController(w).Flush()
		fake.Reset(w, r)
	case 3:
		http.Redirect(w, r, "/things", http.StatusTemporaryRedirect)
	case 4:
		if rand.N(20) == 0 {
			fake.Hang(w, r)
		}
	default:
		receipt(w, r)
	}
}

// round is a second of calls by sixteen clients, half of them over HTTP/2, after a reload.
func (s *soak) round(t testing.TB) {
	s.rounds++
	s.writeCatalogs(t)
	end := time.Now().Add(time.Second)
	var clients sync.WaitGroup
	// A transport keeps an HTTP/2 connection whose last reset is unconfirmed, even when told to close its idle ones.
	connected, disconnect := context.WithCancel(t.Context())
	defer disconnect()
	dial := func(_ context.Context, network, address string) (net.Conn, error) {
		conn, err := new(net.Dialer).DialContext(connected, network, address)
		if err == nil {
			context.AfterFunc(connected, func() { conn.Close() })
		}
		return conn, err
	}
	for n := range uint64(16) {
		protocols := new(http.Protocols)
		protocols.SetHTTP1(n%2 == 0)
		protocols.SetUnencryptedHTTP2(n%2 == 1)
		transport, random, key := &http.Transport{Protocols: protocols, DialContext: dial}, rand.New(rand.NewPCG(s.rounds, n)), fmt.Sprint("kw_agent_soak", n)
		s.up.Grant(key, fake.Actor{ID: key})
		clients.Go(func() {
			for time.Now().Before(end) {
				s.call(t, s.Client().Key(key).Over(transport), random)
			}
		})
	}
	clients.Wait()
	s.up.Take()
	s.up.TakeIdentifies()
}

func (s *soak) call(t testing.TB, c rig.Client, random *rand.Rand) {
	body := rig.ToolCall("look", `{}`)
	switch n := random.IntN(20); {
	case n == 0:
		body += strings.Repeat(" ", 200<<10)
	case n < 4:
		body = order("buy", fmt.Sprint(random.Uint64()))
	case n < 7:
		c, body = deduplicating(c), order("buy", fmt.Sprint(random.Uint64()))
	}
	patience := testkit.Timeout
	if random.IntN(2) == 0 {
		patience = time.Duration(random.Int64N(int64(10 * time.Millisecond)))
	}
	ctx, hangUp := context.WithTimeout(t.Context(), patience)
	defer hangUp()
	reply, err := c.Try(ctx, http.MethodPost, strings.NewReader(body))
	ending := reply.Error
	if err != nil {
		ending = "hung up"
		if patience == testkit.Timeout && ctx.Err() != nil {
			t.Errorf("a patient client got no reply: %v", err)
		}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.endings[ending]++
}

// settle waits until every call has let go of its slot and its stream, and describes what the gateway still holds.
func (s *soak) settle(t testing.TB) string {
	t.Helper()
	var metrics string
	sum := func(name string) (total float64) {
		for _, match := range regexp.MustCompile(`(?m)^`+name+`(?:\{.*\})? (\S+)$`).FindAllStringSubmatch(metrics, -1) {
			value, _ := strconv.ParseFloat(match[1], 64)
			total += value
		}
		return total
	}
	testkit.Eventually(t, "no call, stream or client's connection is open", func() bool {
		rig.Get(t, s.OpsURL+"/debug/pprof/heap?gc=1")
		metrics = rig.Get(t, s.OpsURL+"/metrics").Body + rig.Get(t, s.OpsURL+"/metrics/envoy").Body
		stacks := rig.Get(t, s.OpsURL+"/debug/pprof/goroutine?debug=1").Body
		return sum("mcpgate_calls_in_flight")+sum("envoy_cluster_upstream_rq_active")+sum(`envoy_http_downstream_rq_active\{envoy_http_conn_manager_prefix="(?:mcp|relay)"\}`) == 0 &&
			sum(`envoy_http_downstream_cx_active\{envoy_http_conn_manager_prefix="mcp"\}`) == 0 &&
			!strings.Contains(stacks, "gate.(*Exchange)")
	})
	if failures := sum("mcpgate_module_failures_total"); failures > 0 || strings.Contains(s.Log(), "panic") {
		t.Errorf("the module failed %v requests, or there was a panic", failures)
	}
	files, _ := os.ReadDir(fmt.Sprintf("/proc/%d/fd", s.EnvoyPID))
	return fmt.Sprintf("%.0f goroutines, %.0f threads, %.0f objects in %.1f MiB of Go's heap, %.1f MiB of Envoy's, %d files in Envoy",
		sum("go_goroutines"), sum("go_threads"), sum("go_memstats_heap_objects"), sum("go_memstats_heap_alloc_bytes")/(1<<20), sum("envoy_server_memory_allocated")/(1<<20), len(files))
}

func TestRandomHangUpsLeaveNoCallOpen(t *testing.T) {
	t.Parallel()
	s := startSoak(t)
	for s.rounds < 2 || s.endings[""] == 0 && s.rounds < 20 {
		s.round(t)
	}
	s.settle(t)
	if s.endings[""] == 0 || s.endings["hung up"] == 0 {
		t.Errorf("the calls ended in %v", s.endings)
	}
}

// BenchmarkSoak reports what the gateway holds after each fifth of its time. Run it with -benchtime 1x.
func BenchmarkSoak(b *testing.B) {
	s := startSoak(b)
	for b.Loop() {
		for fifth := range 5 {
			for end := time.Now().Add(*soakTime / 5); time.Now().Before(end); {
				s.round(b)
			}
			b.Logf("after %d fifths: %s", fifth+1, s.settle(b))
		}
	}
	b.Log("the calls ended in", s.endings)
}
