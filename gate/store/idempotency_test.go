package store

import (
	"crypto/sha256"
	"fmt"
	"strings"
	"testing"
	"time"

	"mcpgate/internal/testkit/redistest"
)

func intent(key string) Intent {
	return Intent{Actor: "alice", Key: key, Fingerprint: sha256.Sum256([]byte("buy")), Lease: time.Minute}
}

func (s *Space) expect(t *testing.T, i Intent, want State) *Claim {
	t.Helper()
	c, err := s.Claim(i)
	if err != nil || c.State != want {
		t.Fatalf("Claim(%s) = %+v, %v; want %s", i.Key, c, err, want)
	}
	return c
}

func TestClaimAfterEachHistory(t *testing.T) {
	s := open(t, redistest.Start(t))
	const flying, expired Outcome = "flying", "expired"
	for n, tc := range []struct {
		deduplicates bool
		tries        []Outcome
		same, other  State // for the same call, and for another under its key
	}{
		{false, []Outcome{flying}, InProgress, Conflict},
		{false, []Outcome{Succeeded}, Done, Conflict},
		{false, []Outcome{Refused, Refused}, Claimed, Claimed},
		{false, []Outcome{Refused, Succeeded}, Done, Conflict},
		{false, []Outcome{Lost}, Unknown, Conflict},
		{false, []Outcome{expired}, Unknown, Conflict},
		{true, []Outcome{Lost}, Claimed, Conflict},
		{true, []Outcome{expired}, Claimed, Conflict},
		{true, []Outcome{Lost, flying}, InProgress, Conflict},
		{true, []Outcome{Lost, Refused}, Claimed, Conflict},
		{true, []Outcome{Lost, Succeeded}, Done, Conflict},
	} {
		t.Run(fmt.Sprint(tc.deduplicates, tc.tries), func(t *testing.T) {
			for call, want := range map[string]State{"buy": tc.same, "sell": tc.other} {
				i := intent(fmt.Sprint(n, call))
				i.Deduplicates = tc.deduplicates
				for _, outcome := range tc.tries {
					try := i
					if outcome == expired {
						try.Lease = 0
					}
					if c := s.expect(t, try, Claimed); outcome != flying && outcome != expired {
						c.Settle(outcome, nil)
					}
				}
				i.Fingerprint = sha256.Sum256([]byte(call))
				c := s.expect(t, i, want)
				if c.Doubtful != (want == Claimed && tc.deduplicates) {
					t.Errorf("Doubtful = %v", c.Doubtful)
				}
			}
		})
	}
	s.keys(t)
}

func TestALateAnswerCannotOverwriteANewerOne(t *testing.T) {
	s := open(t, redistest.Start(t))
	i := intent("k")
	i.Deduplicates, i.Lease = true, 0
	old := s.expect(t, i, Claimed)
	i.Lease = time.Minute
	newer := s.expect(t, i, Claimed)

	old.Settle(Refused, nil)
	s.expect(t, i, InProgress)
	newer.Settle(Succeeded, []byte("new"))
	old.Settle(Succeeded, []byte("old"))
	if got := s.expect(t, i, Done).Result; string(got) != "new" {
		t.Errorf("replayed %q", got)
	}
}

// resend does what the Redis client does when a reply is lost.
func resend(t *testing.T, c *Claim) State {
	t.Helper()
	again := &Claim{}
	if err := again.read(claimScript.Run(t.Context(), c.store.client, c.keys, c.with(60_000, false, 10)...)); err != nil {
		t.Fatal(err)
	}
	return again.State
}

func TestALateSuccessEndsTheTries(t *testing.T) {
	s := open(t, redistest.Start(t))
	for _, order := range []string{"before", "after"} { // the newer try's failure
		i := intent(order)
		i.Deduplicates, i.Lease = true, 0
		old, newer := s.expect(t, i, Claimed), s.expect(t, i, Claimed)
		if order == "after" {
			newer.Settle(Lost, nil)
		}
		old.Settle(Succeeded, []byte("old"))
		newer.Settle(Lost, nil)
		if got := s.expect(t, i, Done).Result; string(got) != "old" {
			t.Errorf("%s: replayed %q", order, got)
		}
	}
}

func TestAClaimSentTwiceIsStillItsOwn(t *testing.T) {
	s := open(t, redistest.Start(t))
	c := s.expect(t, intent("k"), Claimed)
	if got := resend(t, c); got != Claimed {
		t.Errorf("the second sending found %s", got)
	}
	c.Settle(Refused, nil)
	resend(t, c) // it arrives after its own release, and must not take the key
	s.expect(t, intent("k"), Claimed)
}

func TestActorsDoNotShareKeys(t *testing.T) {
	s := open(t, redistest.Start(t))
	i := intent("k")
	s.expect(t, i, Claimed).Settle(Succeeded, []byte("alice's"))
	i.Actor = "bob"
	s.expect(t, i, Claimed)
}

func TestASecretResultOpensOnlyWithItsCredential(t *testing.T) {
	s := open(t, redistest.Start(t))
	i := intent("k")
	i.Secret = "first key"
	c := s.expect(t, i, Claimed)
	c.Settle(Succeeded, []byte("issued key"))
	if stored := fmt.Sprint(s.client.HGetAll(t.Context(), c.keys[2]).Val()); strings.Contains(stored, "issued key") {
		t.Errorf("Redis holds %q", stored)
	}
	for secret, want := range map[string]string{"first key": "issued key", "second key": ""} {
		i.Secret = secret
		if got := s.expect(t, i, Done).Result; string(got) != want {
			t.Errorf("with the %s, replayed %q", secret, got)
		}
	}
}

func TestOneActorCannotFillRedis(t *testing.T) {
	s := open(t, redistest.Start(t))
	s.limits = recordLimits{lifetime: time.Hour, records: 4, resultBytes: 100, resultsBytes: 250}
	for n, size := range []int{100, 100, 100, 101} {
		s.expect(t, intent(fmt.Sprint(n)), Claimed).Settle(Succeeded, make([]byte, size))
		time.Sleep(2 * time.Millisecond) // age is kept in milliseconds
	}
	for n, want := range []int{0, 100, 100, 0} {
		if got := len(s.expect(t, intent(fmt.Sprint(n)), Done).Result); got != want {
			t.Errorf("key %d replays %d bytes, want %d", n, got, want)
		}
	}
	if wait := s.expect(t, intent("one more"), Full).Wait; wait < 59*time.Minute {
		t.Errorf("told to wait %v", wait)
	}
	if keys := s.keys(t); len(keys) != 4 {
		t.Errorf("left %q", keys)
	}
}

func TestRecordsEndWhileTheirActorStaysBusy(t *testing.T) {
	s := open(t, redistest.Start(t))
	s.limits.lifetime = 300 * time.Millisecond
	first := s.expect(t, intent("first"), Claimed)
	first.Settle(Succeeded, []byte("result"))
	eventually(t, "the first record is gone", func() bool {
		s.expect(t, intent(newToken()), Claimed).Settle(Succeeded, []byte("result"))
		return !s.client.HExists(t.Context(), first.keys[0], digest("first")).Val()
	})
	if s.client.HExists(t.Context(), first.keys[2], digest("first")).Val() {
		t.Error("its result stayed")
	}
}

func TestARecordFromALaterFormatIsNeverForwarded(t *testing.T) {
	s := open(t, redistest.Start(t))
	i := intent("k")
	i.Deduplicates = true
	s.client.HSet(t.Context(), s.expect(t, i, Claimed).keys[0], digest("k"), "2 something new")
	s.expect(t, i, Unknown)
}

func TestAFrozenRedisLosesNoOutcomeAndStrandsNoKey(t *testing.T) {
	server := redistest.StartServer(t)
	s := open(t, server.Addr)
	forwarded := s.expect(t, intent("forwarded"), Claimed)

	server.Freeze()
	if _, err := s.Claim(intent("refused")); err == nil {
		t.Fatal("claimed on a frozen Redis")
	}
	forwarded.Settle(Succeeded, []byte("result"))
	eventually(t, "the outage is noticed", func() bool { return !s.Up() })
	server.Thaw()

	eventually(t, "the backlog is recorded", func() bool {
		c, err := s.Claim(intent("forwarded"))
		return err == nil && string(c.Result) == "result"
	})
	eventually(t, "the claim that timed out is released", func() bool {
		c, err := s.Claim(intent("refused"))
		return err == nil && c.State == Claimed
	})
}
