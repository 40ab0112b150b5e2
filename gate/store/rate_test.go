package store

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"mcpgate/catalog"
	"mcpgate/internal/testkit"
	"mcpgate/internal/testkit/redistest"
)

func (n *Namespace) admits(t *testing.T, limit catalog.Rate) bool {
	t.Helper()
	wait, err := n.Count(t.Context(), "alice", limit)
	if err != nil {
		t.Error(err)
	}
	return wait == 0
}

// counted is how many calls Redis has in alice's log.
func (n *Namespace) counted(t *testing.T) int {
	return int(n.client.LLen(t.Context(), n.rateLog("alice")).Val())
}

// holdLease calls until the replica has a lease, and returns how many calls that took.
func (n *Namespace) holdLease(t *testing.T, limit catalog.Rate) (calls int) {
	testkit.Eventually(t, "a lease is held", func() bool {
		calls++
		return n.CountLeased("alice", limit) || !n.admits(t, limit)
	})
	return calls
}

func eachStore(t *testing.T, test func(t *testing.T, s *Namespace)) {
	t.Run("Redis", func(t *testing.T) { test(t, openPatiently(t, redistest.Start(t))) })
	t.Run("embedded", func(t *testing.T) { test(t, openPatiently(t, Embedded)) })
}

func TestALeaseIsCountedAheadAndItsRestIsGivenBack(t *testing.T) {
	t.Parallel()
	eachStore(t, func(t *testing.T, s *Namespace) {
		limit := catalog.Rate{Count: 1000, Window: time.Hour}
		if !s.admits(t, limit) || s.counted(t) != 1 || s.CountLeased("alice", limit) {
			t.Errorf("a lone call left %d counted", s.counted(t))
		}
		calls := 1 + s.holdLease(t, limit)
		if other := (catalog.Rate{Count: 999, Window: time.Hour}); s.CountLeased("alice", other) || s.CountLeased("bob", limit) {
			t.Error("the lease serves another limit, or another caller")
		}
		testkit.Eventually(t, "only the calls that were made are counted", func() bool { return s.counted(t) == calls })
		if s.CountLeased("alice", limit) {
			t.Error("a lease that was given back still admits")
		}
		s.keys(t)
	})
}

func TestOneReplicaAdmitsExactlyTheLimit(t *testing.T) {
	eachStore(t, func(t *testing.T, s *Namespace) {
		var admitted atomic.Int32
		together(16, func() {
			for range 20 {
				if s.admits(t, catalog.Rate{Count: 200, Window: time.Hour}) {
					admitted.Add(1)
				}
			}
		})
		if admitted.Load() != 200 {
			t.Errorf("admitted %d of 320", admitted.Load())
		}
	})
}

func TestNothingIsLeasedPastHalfOfTheLimit(t *testing.T) {
	address, limit := redistest.Start(t), catalog.Rate{Count: 80, Window: time.Hour}
	for range 8 { // Each replica makes two calls, and keeps whatever it was leased.
		s := openPatiently(t, address)
		before := s.counted(t)
		s.admits(t, limit)
		s.admits(t, limit)
		if after := s.counted(t); after > max(limit.Count/2, before+2) {
			t.Errorf("the count went from %d to %d", before, after)
		}
	}
}

func TestClosingGivesBackAndASecondReturnTakesNothing(t *testing.T) {
	address, limit := redistest.Start(t), catalog.Rate{Count: 1000, Window: time.Hour}
	s, other := openPatiently(t, address), openPatiently(t, address)
	calls := s.holdLease(t, limit)
	r, _ := s.rates.GetIfPresent(rateKey{s.endpoint, "alice", limit})
	for range 5 {
		calls++
		s.admits(t, limit)
	}
	r.mu.Lock()
	keys, again := r.lease.keys, []any{r.lease.id, r.lease.time, firstLease - 1}
	r.mu.Unlock()
	_ = s.Close(t.Context())
	if err := giveBackScript.Run(t.Context(), other.client, keys, again...).Err(); err != nil || other.counted(t) != calls {
		t.Errorf("%d calls are counted as %d: %v", calls, other.counted(t), err)
	}
}

func TestARefusalKnowsOfAnotherReplicasLease(t *testing.T) {
	t.Parallel()
	address, limit := redistest.Start(t), catalog.Rate{Count: 256, Window: time.Hour}
	idle, busy := openPatiently(t, address), openPatiently(t, address)
	admitted := idle.holdLease(t, limit)
	for admitted < limit.Count {
		wait, err := busy.Count(t.Context(), "alice", limit)
		if err != nil || wait > 2*longestLease {
			t.Fatalf("after %d calls, the wait is %s: %v", admitted, wait, err)
		}
		if time.Sleep(wait); wait == 0 {
			admitted++
		}
	}
	if wait, err := busy.Count(t.Context(), "alice", limit); wait < 59*time.Minute {
		t.Errorf("at the limit, the wait is %s: %v", wait, err)
	}
}

func TestALeaseFollowsWhatTheLastOneServed(t *testing.T) {
	limit := catalog.Rate{Count: 1_000_000, Window: time.Minute}
	for used, want := range map[int]int{1: 2, 100: 200, largestLease: largestLease} {
		r := &callerRate{lease: &lease{used: used}, lastCall: time.Now().Add(time.Hour)}
		if got := r.nextSize(limit); got != want {
			t.Errorf("after a lease that served %d, it asks for %d", used, got)
		}
	}
	if got := (&callerRate{lease: &lease{used: 100}, lastCall: time.Now().Add(-longestLease)}).nextSize(limit); got != 1 {
		t.Errorf("after a pause, it asks for %d", got)
	}
}

// The first release adds the time of its call, even in front of a lease's later ones.
func TestALeaseOutlastsTheFirstReleasesEarlierTimes(t *testing.T) {
	s, limit := openPatiently(t, redistest.Start(t)), catalog.Rate{Count: 256, Window: time.Minute}
	windowStart := s.client.Time(t.Context()).Val().Add(-limit.Window).UnixMilli()
	s.client.LPush(t.Context(), s.rateLog("alice"), slices.Repeat([]any{windowStart + 990}, 32)...)
	s.client.LPush(t.Context(), s.rateLog("alice"), slices.Repeat([]any{windowStart - 10}, 70)...)
	s.admits(t, limit)
	s.admits(t, limit)
	left := s.client.LRange(t.Context(), s.rateLog("alice"), -1, -1).Val()
	if late := s.client.Time(t.Context()).Val().Add(-limit.Window).UnixMilli() > windowStart+990; !late && left[0] != fmt.Sprint(windowStart+990) {
		t.Error("the leased calls were dropped inside their window")
	}
}

// Three replicas call in seeded bursts, some through claims, for several windows.
func TestLeasesNeverAdmitMoreThanTheLimitInAnySpan(t *testing.T) {
	t.Parallel()
	address, limit := redistest.Start(t), catalog.Rate{Count: 160, Window: 600 * time.Millisecond}
	var (
		mu            sync.Mutex
		before, after []time.Time // of each call that was admitted
		leased        int
		replicas      sync.WaitGroup
	)
	for replica := range 3 {
		s, random := openPatiently(t, address), rand.New(rand.NewPCG(7, uint64(replica)))
		replicas.Go(func() {
			for burst := range 30 {
				for n := range random.IntN(60) {
					start, fromLease := time.Now(), s.CountLeased("alice", limit)
					admitted := fromLease
					if !admitted && n%5 == 4 {
						write := attempt(fmt.Sprint(replica, burst, n))
						write.Rate = limit
						claim, err := s.Claim(t.Context(), write)
						admitted = err == nil && claim.State == StateClaimed
					} else if !admitted {
						admitted = s.admits(t, limit)
					}
					if admitted {
						mu.Lock()
						before, after = append(before, start), append(after, time.Now())
						if fromLease {
							leased++
						}
						mu.Unlock()
					}
				}
				time.Sleep(time.Duration(random.IntN(150)) * time.Millisecond)
			}
		})
	}
	replicas.Wait()
	slices.SortFunc(before, time.Time.Compare)
	slices.SortFunc(after, time.Time.Compare)
	for i := range len(before) - limit.Count {
		if span := after[i+limit.Count].Sub(before[i]); span < limit.Window-time.Millisecond { // Redis counts in milliseconds
			t.Fatalf("%d calls were admitted within %s", limit.Count+1, span)
		}
	}
	if len(before) <= limit.Count {
		t.Errorf("only %d calls were admitted, %d of them from leases", len(before), leased)
	}
}

func TestAWriteIsCountedByItsOwnTrip(t *testing.T) {
	eachStore(t, func(t *testing.T, s *Namespace) {
		counting := func(key string) Attempt {
			a := attempt(key)
			a.Rate = catalog.Rate{Count: 3, Window: time.Hour}
			return a
		}
		s.expect(t, counting("a"), StateClaimed)
		s.expect(t, counting("a"), StateInProgress)
		for _, want := range []State{StateClaimed, StateUncounted} {
			if got, err := s.BeginKeyless(t.Context(), Keyless{Attempt: counting(string(want))}); err != nil || got.State != want {
				t.Errorf("a keyless write got %v, %v; want %s", got, err, want)
			}
		}
		s.expect(t, counting("b"), StateUncounted)
		s.expect(t, attempt("b"), StateClaimed) // so the refused try had not claimed it
		if s.counted(t) != 3 || s.admits(t, counting("").Rate) {
			t.Errorf("%d calls are counted", s.counted(t))
		}
	})
}
