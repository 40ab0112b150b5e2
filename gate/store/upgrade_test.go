package store

import (
	"crypto/rand"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"mcpgate/internal/testkit"
	"mcpgate/internal/testkit/redistest"
)

// A firstRelease is a replica that has not been upgraded. It runs that release's
// own scripts, which are in testdata/release1 and must never be edited.
type firstRelease struct {
	t             *testing.T
	client        redis.UniversalClient
	claim, settle *redis.Script
}

func newFirstRelease(t *testing.T, n *Namespace) firstRelease {
	script := func(name string) *redis.Script {
		return redis.NewScript(clockSource + testkit.ReadFile(t, "testdata/release1/records.lua") + testkit.ReadFile(t, "testdata/release1/"+name))
	}
	return firstRelease{t, n.client, script("claim.lua"), script("settle.lua")}
}

func (r firstRelease) run(script *redis.Script, a Attempt, token string, more ...any) *redis.Cmd {
	r.t.Helper()
	args := append([]any{digest(a.Key), storedForm(a.Fingerprints.Normalized), token, (24 * time.Hour).Milliseconds()}, more...)
	cmd := script.Run(r.t.Context(), r.client, recordKeys("mcpgate:test:idempotency:{"+digest(a.Actor)+"}:"), args...)
	if cmd.Err() != nil {
		r.t.Fatal(cmd.Err())
	}
	return cmd
}

func (r firstRelease) expect(a Attempt, want State) (token string) {
	r.t.Helper()
	token = rand.Text()
	if reply, _ := r.run(r.claim, a, token, a.Lease.Milliseconds(), a.Deduplicates, 100_000).StringSlice(); reply[0] != string(want) {
		r.t.Fatalf("the first release finds %s under %s, want %s", reply[0], a.Key, want)
	}
	return token
}

func (r firstRelease) write(a Attempt, outcome Outcome, result string) {
	r.t.Helper()
	r.run(r.settle, a, r.expect(a, StateClaimed), string(outcome), formatPlain+result, defaultRecordLimits.resultsBytes)
}

func TestReleasesSeeEachOthersClaims(t *testing.T) {
	ctx, s := t.Context(), open(t, redistest.Start(t))
	old := newFirstRelease(t, s)
	for outcome, want := range map[Outcome]State{OutcomeDone: StateDone, OutcomeUnknown: StateUnknown, OutcomeRefused: StateClaimed} {
		a := attempt("new " + string(outcome))
		a.Origin = Origin{Actor: "a name, with\tspaces", Tool: "buy", RequestID: "R", Time: time.Now()}
		claim := s.expect(t, a, StateClaimed)
		old.expect(a, StateInProgress)
		other := a
		other.Fingerprints = fingerprints("sell")
		old.expect(other, StateConflict)
		s.Settle(ctx, claim, outcome, []byte("new"))
		old.expect(a, want)

		a = attempt("old " + string(outcome))
		token := old.expect(a, StateClaimed)
		s.expect(t, a, StateInProgress)
		old.run(old.settle, a, token, string(outcome), formatPlain+"old", 1<<20)
		if got := s.expect(t, a, want); want == StateDone && string(got.Result) != "old" {
			t.Errorf("replayed %q", got.Result)
		}
	}

	// Each takes over an unknown outcome from the other, where the API deduplicates.
	a := attempt("shared")
	a.Deduplicates = true
	s.Settle(ctx, s.expect(t, a, StateClaimed), OutcomeUnknown, nil)
	old.write(a, OutcomeUnknown, "")
	s.Settle(ctx, s.expect(t, a, StateClaimed), OutcomeDone, []byte("at last"))
	old.expect(a, StateDone)
	s.keys(t)
}

func TestReleasesCleanUpAfterEachOther(t *testing.T) {
	ctx, s := t.Context(), open(t, redistest.Start(t))
	old := newFirstRelease(t, s)
	write := map[string]func(Attempt){
		"old": func(a Attempt) { old.write(a, OutcomeDone, "result") },
		"new": func(a Attempt) { s.Settle(ctx, s.expect(t, a, StateClaimed), OutcomeDone, []byte("result")) },
	}
	for first, second := range map[string]string{"old": "new", "new": "old"} {
		expired, live := attempt("expired"), attempt("live")
		expired.Actor, live.Actor = first, first
		keys := s.newClaim(s.prefix, live).keys
		write[first](expired)
		s.client.ZAdd(ctx, keys[1], redis.Z{Score: 1, Member: digest("expired")})
		write[second](live)

		results := s.client.HGetAll(ctx, keys[2]).Val()
		if len(results) != 2 || results["bytes"] != fmt.Sprint(len(results[digest("live")])) {
			t.Errorf("after %s, the results are %q", second, results)
		}
		for _, names := range [][]string{s.client.HKeys(ctx, keys[0]).Val(), s.client.ZRange(ctx, keys[1], 0, -1).Val(), s.client.ZRange(ctx, keys[3], 0, -1).Val()} {
			if !slices.Equal(names, []string{digest("live")}) {
				t.Errorf("%s left %q", second, names)
			}
		}
	}
	s.keys(t)
}
