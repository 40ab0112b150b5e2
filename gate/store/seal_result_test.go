package store

import (
	"fmt"
	"strings"
	"testing"

	"mcpgate/internal/testkit/redistest"
)

func TestAResultOpensOnlyWithAllThatSealedIt(t *testing.T) {
	one, two := form("one").Arguments, form("two").Arguments
	original := resultSealer{actor: "alice", key: "k", arguments: [][32]byte{one, two}, credential: "kw", secretResult: true, gateway: Secrets{"first"}}
	stored := string(original.seal([]byte("result")))
	for name, tc := range map[string]struct {
		change func(*resultSealer)
		opens  bool
	}{
		"the first form":      {func(r *resultSealer) { r.arguments = [][32]byte{one} }, true},
		"the second form":     {func(r *resultSealer) { r.arguments = [][32]byte{two} }, true},
		"a rotated secret":    {func(r *resultSealer) { r.gateway = Secrets{"second", "first"} }, true},
		"no longer secret":    {func(r *resultSealer) { r.secretResult = false }, true},
		"another actor":       {func(r *resultSealer) { r.actor = "bob" }, false},
		"another key":         {func(r *resultSealer) { r.key = "l" }, false},
		"the parts cut apart": {func(r *resultSealer) { r.actor, r.key = "alic", "ek" }, false},
		"the stored hash":     {func(r *resultSealer) { r.arguments = [][32]byte{form("one").Call} }, false},
		"another credential":  {func(r *resultSealer) { r.credential = "other" }, false},
		"another secret":      {func(r *resultSealer) { r.gateway = Secrets{"second"} }, false},
		"no secret":           {func(r *resultSealer) { r.gateway = nil }, false},
	} {
		r := original
		tc.change(&r)
		if got := r.unseal(stored); (string(got) == "result") != tc.opens || (got == nil) == tc.opens {
			t.Errorf("%s: got %q", name, got)
		}
	}
	for n := range len(stored) {
		if got := original.unseal(stored[:n]); got != nil {
			t.Errorf("its first %d bytes open as %q", n, got)
		}
	}
}

func TestNoChangeOfSecretFreesAKey(t *testing.T) {
	s := open(t, redistest.Start(t))
	for _, tc := range []struct{ before, after, want string }{
		{"", "", "result"},
		{"", "the-first-secret", "result"},
		{"the-first-secret", " the-second-secret , the-first-secret,", "result"},
		{"the-first-secret", "the-second-secret", ""},
		{"the-first-secret", "", ""},
	} {
		a := attempt(tc.before + "|" + tc.after)
		s.secrets, _ = ParseSecrets(tc.before)
		claim := s.expect(t, a, StateClaimed)
		s.Settle(t.Context(), claim, OutcomeDone, []byte("result"))
		if stored := fmt.Sprint(s.client.HVals(t.Context(), claim.keys[2]).Val()); strings.Contains(stored, "result") {
			t.Errorf("Redis holds %q", stored)
		}
		s.secrets, _ = ParseSecrets(tc.after)
		if got := s.expect(t, a, StateDone).Result; string(got) != tc.want {
			t.Errorf("from %q to %q: replayed %q", tc.before, tc.after, got)
		}
	}
	if _, err := ParseSecrets("the-first-secret,hunter2"); err == nil || strings.Contains(err.Error(), "hunter2") {
		t.Errorf("a short secret: %v", err)
	}
}
