package gate

import (
	"fmt"
	"net/netip"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"mcpgate/catalog"
	"mcpgate/internal/testkit/redistest"
	"mcpgate/mcpcore"
)

var unlimited = Limits{Rate: catalog.Rate{Count: 1_000_000, Window: time.Minute}, InFlight: 100, CallerInFlight: 100}

func TestTenThousandCallsLeaveFewKeys(t *testing.T) {
	address := redistest.Start(t)
	b := newBenchOn(t, unlimited, address)
	methods := []string{"initialize", "shop.search", "shop.buy", "shop.feed", "shop.join"}
	var workers sync.WaitGroup
	var next, forwarded atomic.Int64
	for range 4 {
		workers.Go(func() {
			for n := next.Add(1); n <= 10_000; n = next.Add(1) {
				x, verdict := b.send("POST", "/mcp", mcpcore.Headers{{Name: "authorization", Value: "Bearer alice"}, {Name: "idempotency-key", Value: fmt.Sprint(n)}},
					fmt.Sprintf(`{"jsonrpc":"2.0","id":1,"method":%q}`, methods[n%5]))
				if verdict.Forward != nil {
					forwarded.Add(1)
					respond(x, Response{Status: []int{200, 409, 500}[n%3]}, `{"data":1}`)
				}
			}
		})
	}
	workers.Wait()

	client := redis.NewClient(&redis.Options{Addr: address})
	defer client.Close()
	keys := client.Keys(t.Context(), "*").Val()
	// Eleven are for sessions, four for idempotency records, two for limits, and one marks the key as in use.
	if len(keys) < 8 || len(keys) > 24 || forwarded.Load() < 3000 {
		t.Errorf("%d forwarded calls left %d keys: %.1000s", forwarded.Load(), len(keys), strings.Join(keys, " "))
	}
	t.Logf("%d keys", len(keys))
	for _, key := range keys {
		if client.PTTL(t.Context(), key).Val() == -1 {
			t.Errorf("%s never expires", key)
		}
	}
}

// BenchmarkBodySize takes a keyed write from its head to its forward, with a real claim.
func BenchmarkBodySize(b *testing.B) {
	gate := newBench(b, unlimited).gate
	head := Request{Method: "POST", Target: "/mcp", Headers: mcpcore.Headers{{Name: "content-type", Value: "application/json"}, {Name: "authorization", Value: "Bearer alice"}}, Address: netip.MustParseAddr("192.0.2.1")}
	for _, shape := range []struct{ name, open, unit, end string }{
		{"string", `"`, `x`, `"`},
		{"numbers", `[`, `0,`, `0]`},
		{"objects", `[`, `{"":0},`, `0]`},
		{"exponents", `[`, `1e22,`, `0]`},
	} {
		for _, size := range []int{1000, 100_000, 1_000_000} {
			body := []byte(`{"jsonrpc":"2.0","id":1,"method":"shop.buy","params":{"idempotencyKey":"k","v":` +
				shape.open + strings.Repeat(shape.unit, size/len(shape.unit)) + shape.end + `}}`)
			b.Run(fmt.Sprintf("%s/%dKB", shape.name, size/1000), func(b *testing.B) {
				b.ReportAllocs()
				for b.Loop() {
					x := gate.Begin()
					x.Head(head)
					if verdict := x.Body(b.Context(), body); verdict.Forward == nil {
						b.Fatalf("%s", verdict.Reply.Body)
					}
					x.NotForwarded() // which frees the key for the next round
					x.Close()
				}
			})
		}
	}
}
