package store

import (
	"crypto/rand"
	"crypto/sha256"
	"fmt"
	"strings"
	"testing"
	"time"

	"mcpgate/catalog"
	"mcpgate/internal/testkit"
	"mcpgate/internal/testkit/redistest"
)

func attempt(key string) Attempt {
	return Attempt{Actor: "alice", Key: key, Fingerprints: fingerprints("buy"), Lease: time.Minute}
}

func form(call string) catalog.Fingerprint {
	return catalog.Fingerprint{Call: sha256.Sum256([]byte(call)), Arguments: sha256.Sum256([]byte("arguments of " + call))}
}

func fingerprints(call string) catalog.Fingerprints {
	return catalog.Fingerprints{Sent: form(call + " as sent"), Normalized: form(call)}
}

func (n *Namespace) expect(t *testing.T, i Attempt, want State) *Claim {
	t.Helper()
	c, err := n.Claim(t.Context(), i)
	if err != nil || c.State != want {
		t.Fatalf("Claim(%s) = %+v, %v; want %s", i.Key, c, err, want)
	}
	return c
}

func TestClaimAfterEachHistory(t *testing.T) {
	s := open(t, redistest.Start(t))
	const inFlight, expired Outcome = "inFlight", "expired"
	for n, tc := range []struct {
		deduplicates bool
		tries        []Outcome
		same, other  State // for the same call, and for another under its key
	}{
		{false, []Outcome{inFlight}, StateInProgress, StateConflict},
		{false, []Outcome{OutcomeDone}, StateDone, StateConflict},
		{false, []Outcome{OutcomeRefused, OutcomeRefused}, StateClaimed, StateClaimed},
		{false, []Outcome{OutcomeRefused, OutcomeDone}, StateDone, StateConflict},
		{false, []Outcome{OutcomeUnknown}, StateUnknown, StateConflict},
		{false, []Outcome{expired}, StateUnknown, StateConflict},
		{true, []Outcome{OutcomeUnknown}, StateClaimed, StateConflict},
		{true, []Outcome{expired}, StateClaimed, StateConflict},
		{true, []Outcome{OutcomeUnknown, inFlight}, StateInProgress, StateConflict},
		{true, []Outcome{OutcomeUnknown, OutcomeRefused}, StateClaimed, StateConflict},
		{true, []Outcome{OutcomeUnknown, OutcomeDone}, StateDone, StateConflict},
	} {
		t.Run(fmt.Sprint(tc.deduplicates, tc.tries), func(t *testing.T) {
			for call, want := range map[string]State{"buy": tc.same, "sell": tc.other} {
				i := attempt(fmt.Sprint(n, call))
				i.Deduplicates = tc.deduplicates
				for _, outcome := range tc.tries {
					try := i
					if outcome == expired {
						try.Lease = 0
					}
					if c := s.expect(t, try, StateClaimed); outcome != inFlight && outcome != expired {
						s.Settle(t.Context(), c, outcome, nil)
					}
				}
				i.Fingerprints = fingerprints(call)
				c := s.expect(t, i, want)
				if c.EarlierOutcomeUnknown != (want == StateClaimed && tc.deduplicates) {
					t.Errorf("EarlierOutcomeUnknown = %v", c.EarlierOutcomeUnknown)
				}
			}
		})
	}
	s.keys(t)
}

func TestALateAnswerCannotOverwriteANewerOne(t *testing.T) {
	s := open(t, redistest.Start(t))
	i := attempt("k")
	i.Deduplicates, i.Lease = true, 0
	old := s.expect(t, i, StateClaimed)
	i.Lease = time.Minute
	newer := s.expect(t, i, StateClaimed)

	s.Settle(t.Context(), old, OutcomeRefused, nil)
	s.expect(t, i, StateInProgress)
	s.Settle(t.Context(), newer, OutcomeDone, []byte("new"))
	s.Settle(t.Context(), old, OutcomeDone, []byte("old"))
	if got := s.expect(t, i, StateDone).Result; string(got) != "new" {
		t.Errorf("replayed %q", got)
	}
}

// resend does what the Redis client does when a reply is lost.
func (n *Namespace) resend(t *testing.T, c *Claim) State {
	t.Helper()
	reply, err := claimScript.Run(t.Context(), n.client, c.keys, c.argsWith(60_000, false, 10)...).StringSlice()
	if err != nil {
		t.Fatal(err)
	}
	return State(reply[0])
}

func TestALateSuccessEndsTheTries(t *testing.T) {
	s := open(t, redistest.Start(t))
	for _, order := range []string{"before", "after"} { // the newer try's failure
		i := attempt(order)
		i.Deduplicates, i.Lease = true, 0
		old, newer := s.expect(t, i, StateClaimed), s.expect(t, i, StateClaimed)
		if order == "after" {
			s.Settle(t.Context(), newer, OutcomeUnknown, nil)
		}
		s.Settle(t.Context(), old, OutcomeDone, []byte("old"))
		s.Settle(t.Context(), newer, OutcomeUnknown, nil)
		if got := s.expect(t, i, StateDone).Result; string(got) != "old" {
			t.Errorf("%s: replayed %q", order, got)
		}
	}
}

func TestAClaimSentTwiceIsStillItsOwn(t *testing.T) {
	s := open(t, redistest.Start(t))
	c := s.expect(t, attempt("k"), StateClaimed)
	if got := s.resend(t, c); got != StateClaimed {
		t.Errorf("the second sending found %s", got)
	}
	s.Settle(t.Context(), c, OutcomeRefused, nil)
	s.resend(t, c) // it arrives after its own release, and must not take the key
	s.expect(t, attempt("k"), StateClaimed)
}

func TestActorsDoNotShareKeys(t *testing.T) {
	s := open(t, redistest.Start(t))
	i := attempt("k")
	s.Settle(t.Context(), s.expect(t, i, StateClaimed), OutcomeDone, []byte("alice's"))
	i.Actor = "bob"
	s.expect(t, i, StateClaimed)
}

func TestASecretResultOpensOnlyWithItsCredential(t *testing.T) {
	s := open(t, redistest.Start(t))
	i := attempt("k")
	i.Credential, i.SecretResult = "first key", true
	c := s.expect(t, i, StateClaimed)
	s.Settle(t.Context(), c, OutcomeDone, []byte("issued key"))
	if stored := fmt.Sprint(s.client.HGetAll(t.Context(), c.keys[2]).Val()); strings.Contains(stored, "issued key") {
		t.Errorf("Redis holds %q", stored)
	}
	for secret, want := range map[string]string{"first key": "issued key", "second key": ""} {
		i.Credential = secret
		if got := s.expect(t, i, StateDone).Result; string(got) != want {
			t.Errorf("with the %s, replayed %q", secret, got)
		}
	}
}

func TestOneActorCannotFillRedis(t *testing.T) {
	s := open(t, redistest.Start(t))
	s.limits = recordLimits{lifetime: time.Hour, records: 4, resultBytes: 100, resultsBytes: 600}
	for n, size := range []int{100, 100, 100, 101} {
		s.Settle(t.Context(), s.expect(t, attempt(fmt.Sprint(n)), StateClaimed), OutcomeDone, make([]byte, size))
		time.Sleep(2 * time.Millisecond) // age is kept in milliseconds
	}
	for n, want := range []int{0, 100, 100, 0} {
		if got := len(s.expect(t, attempt(fmt.Sprint(n)), StateDone).Result); got != want {
			t.Errorf("key %d replays %d bytes, want %d", n, got, want)
		}
	}
	if wait := s.expect(t, attempt("one more"), StateFull).Wait; wait < 59*time.Minute {
		t.Errorf("told to wait %v", wait)
	}
	if keys := s.keys(t); len(keys) != 4 {
		t.Errorf("left %q", keys)
	}
}

func TestRecordsEndWhileTheirActorStaysBusy(t *testing.T) {
	s := open(t, redistest.Start(t))
	s.limits.lifetime = 300 * time.Millisecond
	first := s.expect(t, attempt("first"), StateClaimed)
	s.Settle(t.Context(), first, OutcomeDone, []byte("result"))
	testkit.Eventually(t, "the first record is gone", func() bool {
		s.Settle(t.Context(), s.expect(t, attempt(rand.Text()), StateClaimed), OutcomeDone, []byte("result"))
		return !s.client.HExists(t.Context(), first.keys[0], digest("first")).Val()
	})
	if s.client.HExists(t.Context(), first.keys[2], digest("first")).Val() {
		t.Error("its result stayed")
	}
}

func TestARecordFromALaterFormatIsNeverForwarded(t *testing.T) {
	s := open(t, redistest.Start(t))
	i := attempt("k")
	i.Deduplicates = true
	s.client.HSet(t.Context(), s.expect(t, i, StateClaimed).keys[0], digest("k"), "2 something new")
	s.expect(t, i, StateUnknown)
}

func TestAFrozenRedisLosesNoOutcomeAndStrandsNoKey(t *testing.T) {
	server := redistest.StartServer(t)
	s := open(t, server.Addr)
	forwarded := s.expect(t, attempt("forwarded"), StateClaimed)

	server.Freeze()
	if _, err := s.Claim(t.Context(), attempt("refused")); err == nil {
		t.Fatal("claimed on a frozen Redis")
	}
	s.Settle(t.Context(), forwarded, OutcomeDone, []byte("result"))
	testkit.Eventually(t, "the outage is noticed", func() bool { return !s.Up() })
	server.Thaw()

	testkit.Eventually(t, "the backlog is recorded", func() bool {
		c, err := s.Claim(t.Context(), attempt("forwarded"))
		return err == nil && string(c.Result) == "result"
	})
	testkit.Eventually(t, "the claim that timed out is released", func() bool {
		c, err := s.Claim(t.Context(), attempt("refused"))
		return err == nil && c.State == StateClaimed
	})
}
