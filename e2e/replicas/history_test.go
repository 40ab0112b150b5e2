package replicas

import (
	"context"
	"flag"
	"fmt"
	"math/rand/v2"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"mcpgate/e2e/rig"
	"mcpgate/internal/testkit"
	"mcpgate/internal/testkit/fake"
)

var historySeeds = flag.Uint64("histories", 2, "how many seeded histories to check")

const (
	triesPerKey    = 6
	historyCallers = 6
)

// A seed fixes each try's call, replica and response, and the order of the
// faults. How they interleave is left to the scheduler.
func TestRandomHistoriesFitTheModel(t *testing.T) {
	t.Parallel()
	redis := durableRedis(t)
	p := startPair(t, redis.Addr, "--redis-timeout=450ms") // The model allows any call to find Redis unavailable.
	for seed := range *historySeeds {
		h := &history{seed: seed, began: time.Now(), clients: [2]rig.Client{agentAt(p.a), agentAt(p.b)}}
		p.up.Respond(t, h.respond(t))
		ctx, stop := context.WithCancel(t.Context())
		var callers sync.WaitGroup
		t.Cleanup(callers.Wait)
		for range historyCallers {
			callers.Go(func() {
				for ctx.Err() == nil {
					h.call(t)
				}
			})
		}

		random := rand.New(rand.NewPCG(seed, 0))
		for _, fault := range random.Perm(4) {
			h.awaitDeliveries(t)
			n := random.IntN(2)
			switch replica := []*rig.SplitGateway{p.a, p.b}[n]; fault {
			case 0:
				redis.Freeze()
				time.Sleep(time.Duration(300+random.IntN(900)) * time.Millisecond) // on either side of the Redis timeout
				redis.Thaw()
			case 1:
				redis.Kill()
				redis.Restart()
			case 2:
				killProcessor(t, replica)
				replica.StartProcessor(t)
			case 3:
				replica.Envoy.Stop()
				replica.StartEnvoy(t)
				h.locked(func() { h.clients[n] = agentAt(replica) })
			}
		}
		h.awaitDeliveries(t)
		stop()
		callers.Wait()
		h.locked(func() { h.check(t) })
	}
}

// A history is the tries of one run. Each key gets a few in a row, and every
// other key goes to the deduplicating endpoint.
type history struct {
	seed  uint64
	began time.Time

	mu        sync.Mutex
	clients   [2]rig.Client
	tries     []try
	delivered int
}

func (h *history) locked(f func()) {
	h.mu.Lock()
	defer h.mu.Unlock()
	f()
}

func (h *history) random(id int, purpose uint64) *rand.Rand {
	return rand.New(rand.NewPCG(h.seed<<8|purpose, uint64(id)))
}

func (h *history) call(t *testing.T) {
	var id int
	var clients [2]rig.Client
	h.locked(func() {
		h.tries = append(h.tries, try{})
		id, clients = len(h.tries), h.clients
	})
	random, key := h.random(id, 1), (id-1)/triesPerKey
	c, thing, timeout := clients[random.IntN(2)], 1+random.IntN(6)/5, time.Minute
	if key%2 == 1 {
		c = deduplicating(c)
	}
	if random.IntN(10) == 0 {
		timeout = time.Duration(random.IntN(60)) * time.Millisecond
	}
	time.Sleep(time.Duration(random.IntN(100)) * time.Millisecond)

	ctx, hangUp := context.WithTimeout(t.Context(), timeout)
	defer hangUp()
	body := rig.ToolCall("rush", fmt.Sprintf(`{"thing":%d,"idempotencyKey":"%d-%d"}`, thing, h.seed, key))
	sent := time.Since(h.began)
	r, err := c.With("X-Correlation-ID", fmt.Sprint(h.seed, "-", id)).Try(ctx, http.MethodPost, strings.NewReader(body))
	h.locked(func() {
		try := &h.tries[id-1]
		try.id, try.thing, try.sent, try.returned = id, thing, sent, time.Since(h.began)
		switch {
		case err != nil:
		case r.Error == "outcome_unknown" && !strings.Contains(r.Detail, "an earlier try got"):
			try.reply = "gateway failed" // This error is about this try, and says nothing of the record.
		case r.Error != "":
			try.reply = r.Error
		case r.Replayed():
			try.reply, try.result = "replay", r.Text
		default:
			try.reply = "result"
			if try.upstream != accepted || try.result != r.Text {
				t.Errorf("seed %d: %+v got %v, which is not its upstream's response", h.seed, *try, r)
			}
		}
	})
}

// respond is the upstream, which identifies a try by its correlation id.
func (h *history) respond(t *testing.T) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		number, ours := strings.CutPrefix(r.Header.Get("X-Correlation-ID"), fmt.Sprint(h.seed, "-"))
		if !ours {
			fake.Reset(w, r) // a late request from the previous history
		}
		id, _ := strconv.Atoi(number)
		random, result := h.random(id, 2), fmt.Sprintf(`{"try":%d}`, id)
		upstream, respond := accepted, fake.JSON(http.StatusOK, result)
		switch roll := random.IntN(12); {
		case roll < 3:
			upstream, respond = rejected, fake.JSON(http.StatusPaymentRequired, `{}`)
		case roll < 6:
			upstream, respond = noResponse, []http.HandlerFunc{fake.Hang, fake.Reset, fake.JSON(http.StatusBadGateway, `{}`)}[roll-3]
		}
		h.locked(func() {
			try := &h.tries[id-1]
			if try.arrived != 0 {
				t.Errorf("seed %d: try %d was delivered twice", h.seed, id)
			}
			try.arrived, try.upstream, try.result = time.Since(h.began), upstream, result
			h.delivered++
		})
		time.Sleep(time.Duration(random.IntN(80)) * time.Millisecond)
		respond(w, r)
	}
}

// awaitDeliveries shows that the gateways have recovered, and spaces the faults.
func (h *history) awaitDeliveries(t *testing.T) {
	var goal int
	h.locked(func() { goal = h.delivered + 12 })
	testkit.Eventually(t, "writes are delivered", func() (reached bool) {
		h.locked(func() { reached = h.delivered >= goal })
		return reached
	})
}

func (h *history) check(t *testing.T) {
	for key, tries := range slices.Collect(slices.Chunk(h.tries, triesPerKey)) {
		if !linearizable(tries, key%2 == 1) {
			t.Errorf("seed %d: no record explains key %d (deduplicating: %t):", h.seed, key, key%2 == 1)
			for _, try := range tries {
				t.Logf("%+v", try)
			}
		}
	}
	replies := map[string]int{}
	for _, try := range h.tries {
		replies[try.reply]++
	}
	t.Logf("seed %d: %d tries, %d deliveries, replies: %v", h.seed, len(h.tries), h.delivered, replies)
	for _, what := range []string{"result", "replay", "idempotency_conflict"} {
		if replies[what] == 0 {
			t.Errorf("seed %d: no caller got %s, so the history shows little", h.seed, what)
		}
	}
}
