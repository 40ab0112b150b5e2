package replicas

import (
	"context"
	"flag"
	"fmt"
	"math/rand/v2"
	"net/http"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"mcpgate/e2e/rig"
	"mcpgate/internal/testkit"
	"mcpgate/internal/testkit/fake"
	"mcpgate/internal/testkit/redistest"
)

var historySeeds = flag.Uint64("histories", 1, "how many seeded histories each test checks")

const (
	triesPerKey    = 6
	historyCallers = 6
)

// modelRedisTimeout is the default. The model allows any call to find Redis unavailable.
const modelRedisTimeout = "--redis-timeout=450ms"

// A disturbance breaks or changes something, and repairs it. It may pick on replica n.
type disturbance func(h *history, n int)

func TestRandomHistoriesFitTheModel(t *testing.T) {
	t.Parallel()
	redis := durableRedis(t)
	p := startPair(t, redis.Addr, modelRedisTimeout)
	p.checkHistories(t,
		func(h *history, _ int) {
			redis.Freeze()
			h.pause()
			redis.Thaw()
		},
		func(*history, int) {
			redis.Kill()
			redis.Restart()
		},
		func(_ *history, n int) {
			killProcessor(t, p.replica(n))
			p.replica(n).StartProcessor(t)
		},
		func(h *history, n int) {
			p.replica(n).KillEnvoy(t)
			p.replica(n).StartEnvoy(t)
			h.locked(func() { h.clients[n] = agentAt(p.replica(n)) })
		},
	)
}

// The two processors share one embedded store, as they do when a restart overlaps a drain.
func TestRandomHistoriesOfTheEmbeddedStoreFitTheModel(t *testing.T) {
	t.Parallel()
	p := startPair(t, "embedded", modelRedisTimeout, "--state-dir", t.TempDir())
	restartEach := func(signal syscall.Signal) disturbance { // One of the two owns the store.
		return func(_ *history, n int) {
			for _, replica := range []*rig.SplitGateway{p.replica(n), p.replica(1 - n)} {
				replica.Signal(signal)
				replica.Wait(t)
				replica.StartProcessor(t)
			}
		}
	}
	p.checkHistories(t, restartEach(syscall.SIGKILL), restartEach(syscall.SIGTERM), func(_ *history, n int) {
		killProcessor(t, p.a)
		killProcessor(t, p.b)
		p.replica(n).StartProcessor(t)
		p.replica(1 - n).StartProcessor(t)
	})
}

// Nothing fails here, so a hang-up loses no result, and an edit makes no retry a new call.
func TestRandomHistoriesOfHangUpsAndEditsFitTheModel(t *testing.T) {
	t.Parallel()
	for seed := range *historySeeds {
		p := startPair(t, redistest.StartServer(t).Addr)
		edit := func(old, edited string) disturbance {
			return func(*history, int) { p.edit(t, old, edited) }
		}
		h := p.newHistory(t, seed)
		h.healthy = true
		h.run(t, []disturbance{
			edit("name: buy, description: Buys., route: POST /orders, input: *order, idempotency: required, aliases: [purchase]",
				"name: order, description: Buys., route: POST /orders, input: *order, idempotency: required, aliases: [purchase, buy]"),
			edit("note: {type: string}", "note: {type: string, default: none}"),
			edit("- name: plain\n", "- name: renamed\n"),
		})
	}
}

// edit changes the pair's files, and waits until both replicas have reloaded them.
func (p *pair) edit(t *testing.T, old, edited string) {
	reloads := func(n int) int { return strings.Count(p.replica(n).Log(), "config reloaded") }
	before := []int{reloads(0), reloads(1)}
	for _, name := range []string{"mcpgate.yaml", "plain.yaml", "deduplicating.yaml"} {
		testkit.WriteFile(t, p.dir, name, strings.ReplaceAll(testkit.ReadFile(t, filepath.Join(p.dir, name)), old, edited))
	}
	testkit.Eventually(t, "both replicas reload", func() bool { return reloads(0) > before[0] && reloads(1) > before[1] })
}

func (p *pair) replica(n int) *rig.SplitGateway { return []*rig.SplitGateway{p.a, p.b}[n] }

func (p *pair) checkHistories(t *testing.T, disturbances ...disturbance) {
	for seed := range *historySeeds {
		p.newHistory(t, seed).run(t, disturbances)
	}
}

func (p *pair) newHistory(t *testing.T, seed uint64) *history {
	h := &history{seed: seed, began: time.Now(), clients: [2]rig.Client{agentAt(p.a), agentAt(p.b)}}
	p.up.Respond(t, h.respond(t))
	return h
}

// run makes calls during each disturbance, then retries every key once more, and checks
// what was seen. The seed fixes each try's call, replica and response, and the order of
// the disturbances. How they interleave is left to the scheduler.
func (h *history) run(t *testing.T, disturbances []disturbance) {
	ctx, stop := context.WithCancel(t.Context())
	var callers sync.WaitGroup
	t.Cleanup(callers.Wait)
	for range historyCallers {
		callers.Go(func() {
			for ctx.Err() == nil {
				h.callAtRandom(t)
			}
		})
	}
	random := h.random(0, 0)
	for _, i := range random.Perm(len(disturbances)) {
		h.awaitDeliveries(t)
		disturbances[i](h, random.IntN(2))
	}
	h.awaitDeliveries(t)
	stop()
	callers.Wait()

	// A key's own tries are close together, so only these show what outlived a later disturbance.
	for key := range (len(h.tries) + triesPerKey - 1) / triesPerKey {
		callers.Go(func() { h.retry(t, key) })
		if key%historyCallers == 0 {
			callers.Wait()
		}
	}
	callers.Wait()
	h.locked(func() { h.check(t) })
}

// retry calls under a key again. In a healthy history, it goes on while the key is in progress.
func (h *history) retry(t *testing.T, key int) {
	ctx, cancel := context.WithTimeout(t.Context(), testkit.Timeout)
	defer cancel()
	if testkit.Poll(ctx, func() bool {
		return h.call(t, h.nextID(), key, 1, time.Minute) != "idempotency_in_progress" || !h.healthy
	}) != nil {
		t.Errorf("seed %d: key %d stays in progress", h.seed, key)
	}
}

// pause lasts for a time on either side of the Redis timeout.
func (h *history) pause() {
	time.Sleep(time.Duration(300+h.random(0, 3).IntN(900)) * time.Millisecond)
}

// A history is the tries of one run. Each key gets a few in a row, and every
// other key goes to the deduplicating endpoint.
type history struct {
	seed  uint64
	began time.Time
	// healthy is set for a history with no failure of a gateway or Redis. More callers hang up in it.
	healthy bool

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

func (h *history) nextID() (id int) {
	h.locked(func() {
		h.tries = append(h.tries, try{})
		id = len(h.tries)
	})
	return id
}

func (h *history) callAtRandom(t *testing.T) {
	id := h.nextID()
	random, timeout := h.random(id, 1), time.Minute
	if roll := random.IntN(10); roll == 0 || h.healthy && roll < 5 {
		timeout = time.Duration(random.IntN(60)) * time.Millisecond
	}
	time.Sleep(time.Duration(random.IntN(100)) * time.Millisecond)
	h.call(t, id, (id-1)/triesPerKey, 1+random.IntN(6)/5, timeout)
}

// call makes one try, and hangs up after the timeout.
func (h *history) call(t *testing.T, id, key, thing int, timeout time.Duration) (reply string) {
	var c rig.Client
	h.locked(func() { c = h.clients[h.random(id, 4).IntN(2)] })
	if key%2 == 1 {
		c = deduplicating(c)
	}
	ctx, hangUp := context.WithTimeout(t.Context(), timeout)
	defer hangUp()
	tool := "rush"
	if h.healthy {
		tool = "buy"
	}
	body := rig.ToolCall(tool, fmt.Sprintf(`{"thing":%d,"idempotencyKey":"%d-%d"}`, thing, h.seed, key))
	sent := time.Since(h.began)
	r, err := c.With("X-Correlation-ID", fmt.Sprint(h.seed, "-", id)).Try(ctx, http.MethodPost, strings.NewReader(body))
	h.locked(func() {
		try := &h.tries[id-1]
		try.id, try.key, try.thing, try.sent, try.returned = id, key, thing, sent, time.Since(h.began)
		try.healthy = h.healthy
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
		reply = try.reply
	})
	return reply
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
		case roll == 3 && h.healthy: // Only a time limit would end a hang.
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
	const hungUpOnASuccess = "no reply to a success"
	byKey := map[int][]try{}
	for _, try := range h.tries {
		byKey[try.key] = append(byKey[try.key], try)
	}
	for key, tries := range byKey {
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
		if try.reply == "" && try.upstream == accepted {
			replies[hungUpOnASuccess]++
		}
	}
	t.Logf("seed %d: %d tries, %d deliveries, replies: %v", h.seed, len(h.tries), h.delivered, replies)
	expected := []string{"result", "replay", "idempotency_conflict"}
	if h.healthy {
		expected = append(expected, hungUpOnASuccess)
	}
	for _, what := range expected {
		if replies[what] == 0 {
			t.Errorf("seed %d: no caller got %s, so the history shows little", h.seed, what)
		}
	}
}
