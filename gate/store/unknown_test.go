package store

import (
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"mcpgate/internal/testkit/redistest"
)

func attemptWithOrigin(key string) Attempt {
	a := attempt(key)
	a.Origin = Origin{Actor: "ada, of 100% & co", Tool: "buy", RequestID: key, Time: time.UnixMilli(1000)}
	return a
}

func (n *Namespace) unknownWrites(t *testing.T, want int) []UnknownWrite {
	t.Helper()
	writes, err := n.UnknownWrites(t.Context())
	if err != nil || len(writes) != want {
		t.Fatalf("listed %+v, %v; want %d", writes, err, want)
	}
	return writes
}

func TestUnknownWritesAreListedAndResolved(t *testing.T) {
	for name, address := range map[string]string{"server": redistest.Start(t), "embedded": Embedded} {
		t.Run(name, func(t *testing.T) {
			ctx, s := t.Context(), openPatiently(t, address)
			old := newFirstRelease(t, s)
			for _, outcome := range []Outcome{OutcomeDone, OutcomeRefused, OutcomeUnknown} {
				s.Settle(ctx, s.expect(t, attemptWithOrigin(string(outcome)), StateClaimed), outcome, nil)
			}
			s.expect(t, attemptWithOrigin("in flight"), StateClaimed)
			died := attemptWithOrigin("died")
			died.Lease = 0
			s.expect(t, died, StateClaimed)
			expired := s.expect(t, attemptWithOrigin("expired"), StateClaimed)
			s.Settle(ctx, expired, OutcomeUnknown, nil)
			old.write(attempt("old"), OutcomeUnknown, "")
			s.client.ZAdd(ctx, expired.keys[1], redis.Z{Score: 1, Member: digest("expired")})

			writes := s.unknownWrites(t, 3)
			for i, id := range []string{"died", "lost"} {
				if w := writes[i]; w.ID != id || w.Endpoint != "test" || w.Origin != attemptWithOrigin(id).Origin {
					t.Errorf("listed %+v, want %s", w, id)
				}
			}
			if w := writes[2]; !strings.HasPrefix(w.ID, "record-") || w.Endpoint != "test" || time.Since(w.Time).Abs() > time.Hour {
				t.Errorf("listed %+v for the first release", w)
			}

			if err := errors.Join(s.Release(ctx, writes[0]), s.MarkDone(ctx, writes[1]), s.MarkDone(ctx, writes[2])); err != nil {
				t.Fatal(err)
			}
			s.unknownWrites(t, 0)
			s.expect(t, attemptWithOrigin("died"), StateClaimed)
			for _, key := range []string{"lost", "old"} {
				s.expect(t, attempt(key), StateDone)
				old.expect(attempt(key), StateDone)
			}
			edited := attempt("lost")
			edited.Fingerprints.Normalized = form("with a new default")
			s.expect(t, edited, StateDone)

			// A verdict on what was listed must not touch the attempt that came after it.
			if err := s.Release(ctx, writes[0]); !errors.Is(err, ErrWriteChanged) {
				t.Errorf("the second release: %v", err)
			}
			s.expect(t, attempt("died"), StateInProgress)
			s.keys(t)
		})
	}
}

func TestAnOriginIsOfTheFirstAttemptAndEndsWithTheDoubt(t *testing.T) {
	ctx, s := t.Context(), open(t, redistest.Start(t))
	a := attemptWithOrigin("first")
	a.Deduplicates = true
	s.Settle(ctx, s.expect(t, a, StateClaimed), OutcomeUnknown, nil)
	a.Origin.RequestID = "second"
	s.Settle(ctx, s.expect(t, a, StateClaimed), OutcomeRefused, nil)
	if id := s.unknownWrites(t, 1)[0].ID; id != "first" {
		t.Errorf("listed %s", id)
	}
	claim := s.expect(t, a, StateClaimed)
	s.Settle(ctx, claim, OutcomeDone, []byte("result"))
	if record := s.client.HGet(ctx, claim.keys[0], digest("first")).Val(); strings.Contains(record, "ada") {
		t.Errorf("the record of a result names its actor: %s", record)
	}
}
