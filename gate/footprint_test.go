package gate_test

import (
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/redis/go-redis/v9"

	"mcpgate/gate"
	"mcpgate/gate/gatetest"
	"mcpgate/internal/testkit/redistest"
	"mcpgate/mcpcore"
)

func TestTenThousandCallsLeaveFewKeys(t *testing.T) {
	address := redistest.Start(t)
	s := shop{t, gatetest.NewGate(t, address, gatetest.HighLimits())}
	methods := []string{"initialize", "shop.search", "shop.buy", "shop.feed", "shop.join"}
	var workers sync.WaitGroup
	var next, forwarded atomic.Int64
	for range 4 {
		workers.Go(func() {
			for n := next.Add(1); n <= 10_000; n = next.Add(1) {
				body := fmt.Sprintf(`{"jsonrpc":"2.0","id":1,"method":%q}`, methods[n%5])
				x := s.post("/mcp", body, bearer("alice"), mcpcore.Header{Name: "idempotency-key", Value: fmt.Sprint(n)})
				if x.forwarded != nil {
					forwarded.Add(1)
					x.respond(t.Context(), gate.Response{Status: []int{200, 409, 500}[n%3]}, `{"data":1}`)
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

// BenchmarkBodySize takes a keyed write from its headers until it is forwarded, with a real claim.
func BenchmarkBodySize(b *testing.B) {
	g := newShop(b, gatetest.HighLimits()).gate
	head := gatetest.NewRequest("POST", "/mcp", bearer("alice"))
	notSent := errors.New("not sent") // which frees the key for the next round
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
					x := &exchange{forwardErr: notSent, replied: make(chan struct{})}
					x.Exchange = g.Begin(x)
					_ = x.RequestHeaders(b.Context(), head)
					_ = x.RequestBody(b.Context(), body)
					if x.forwarded == nil {
						b.Fatalf("%s", x.reply.Body)
					}
					x.Close(b.Context())
				}
			})
		}
	}
}
