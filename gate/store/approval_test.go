package store

import (
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"mcpgate/internal/testkit"
	"mcpgate/internal/testkit/redistest"
)

func asking(arguments string) ApprovalAttempt {
	return ApprovalAttempt{
		ApprovalSummary: ApprovalSummary{Owner: "alice", Actor: map[string]string{"id": "alice"}, Source: "hr", Tool: "hr_pay", By: []string{"true"}},
		Arguments:       []byte(arguments), Secrets: []string{"shared"}, Lifetime: time.Hour, MaxPending: 2,
	}
}

func (n *Namespace) ask(t *testing.T, attempt ApprovalAttempt, want ApprovalState) *Approval {
	t.Helper()
	a, err := n.AskApproval(t.Context(), attempt)
	if err != nil || a.State != want {
		t.Fatalf("asking for %s: %+v, %v; want %s", attempt.Arguments, a, err, want)
	}
	return a
}

func (n *Namespace) decide(t *testing.T, a *Approval, approved bool, lifetime time.Duration) {
	t.Helper()
	if counts, err := n.Decide(t.Context(), a, Decision{Approved: approved, By: "carol", Reason: "because"}, lifetime); !counts {
		t.Fatalf("the decision does not count: %v", err)
	}
}

func TestApprovalOnEachTopology(t *testing.T) {
	t.Parallel()
	for name, start := range map[string]func(*testing.T) (one, other *Namespace){
		"server": func(t *testing.T) (_, _ *Namespace) {
			address := redistest.Start(t)
			return openWaiting(t, address, nil), openWaiting(t, address, nil)
		},
		"server with a replica": func(t *testing.T) (_, _ *Namespace) {
			master := redistest.StartServer(t)
			redistest.StartReplica(t, master)
			openWaiting(t, master.Addr, nil).eventuallyClaims(t)
			return openWaiting(t, master.Addr, nil), openWaiting(t, master.Addr, nil)
		},
		"cluster": func(t *testing.T) (_, _ *Namespace) {
			address := "redis+cluster://" + startCluster(t)[0].Addr
			return openPatiently(t, address), openPatiently(t, address)
		},
		"embedded": func(t *testing.T) (_, _ *Namespace) {
			dir := t.TempDir()
			return openEmbedded(t, dir, shop), openEmbedded(t, dir, shop)
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			one, other := start(t)
			checkApprovalIsUsedOnce(t, one, other)
		})
	}
}

func checkApprovalIsUsedOnce(t *testing.T, one, other *Namespace) {
	ctx, call := t.Context(), asking(`{"amount":5}`)
	count := func(want ApprovalState) (n int32, last *Approval) {
		var turn, found atomic.Int32
		together(10, func() {
			a, err := []*Namespace{one, other}[turn.Add(1)%2].AskApproval(ctx, call)
			if err != nil {
				t.Error(err)
			} else if a.State == want && found.Add(1) == 1 {
				last = a
			}
		})
		return found.Load(), last
	}
	n, asked := count(ApprovalAsked)
	if n != 1 || other.ask(t, call, ApprovalPending).ID != asked.ID {
		t.Fatalf("one call made %d requests, or has two links", n)
	}
	if pending, unreadable, err := other.PendingApprovals(ctx, call.Secrets); len(pending) != 1 || pending[0].ID != asked.ID || pending[0].Tool != "hr_pay" || unreadable != 0 {
		t.Errorf("pending: %v, %d, %v", pending, unreadable, err)
	}

	var winners atomic.Int32
	together(10, func() {
		a, err := other.Approval(ctx, asked.ID)
		if err != nil || string(a.Arguments) != `{"amount":5}` {
			t.Errorf("by its id: %+v, %v", a, err)
		} else if counts, _ := other.Decide(ctx, a, Decision{Approved: true, By: "carol"}, time.Hour); counts {
			winners.Add(1)
		}
	})
	if pending, _, _ := one.PendingApprovals(ctx, call.Secrets); winners.Load() != 1 || len(pending) != 0 {
		t.Errorf("%d decisions count, and %d requests are pending", winners.Load(), len(pending))
	}

	one.ReturnApproval(ctx, one.ask(t, call, ApprovalClaimed))
	if n, claimed := count(ApprovalClaimed); n != 1 || claimed.Decision.By != "carol" {
		t.Errorf("one approval was claimed %d times: %+v", n, claimed)
	}
	if a, err := one.Approval(ctx, asked.ID); err != nil || a.State != ApprovalUsed {
		t.Errorf("afterwards: %+v, %v", a, err)
	}
}

func TestAnApprovalBindsTheCall(t *testing.T) {
	s, call := open(t, redistest.Start(t)), asking(`{"amount":5}`)
	call.MaxPending = 10
	s.decide(t, s.ask(t, call, ApprovalAsked), true, time.Hour)
	for _, change := range []func(*ApprovalAttempt){
		func(a *ApprovalAttempt) { a.Owner = "bob" },
		func(a *ApprovalAttempt) { a.Source = "wiki" },
		func(a *ApprovalAttempt) { a.Tool = "hr_fire" },
		func(a *ApprovalAttempt) { a.By = []string{"false"} },
		func(a *ApprovalAttempt) { a.Arguments = []byte(`{"amount":50}`) },
	} {
		other := call
		change(&other)
		s.ask(t, other, ApprovalAsked)
	}
	s.ask(t, call, ApprovalClaimed)
}

func TestApprovalsAreCappedAndExpire(t *testing.T) {
	s, brief := open(t, redistest.Start(t)), asking(`{"n":1}`)
	denied := s.ask(t, asking(`{"n":2}`), ApprovalAsked)
	approved := s.ask(t, asking(`{"n":3}`), ApprovalAsked)
	s.ask(t, brief, ApprovalFull)
	s.decide(t, denied, false, time.Hour)
	if a := s.ask(t, asking(`{"n":2}`), ApprovalDenied); a.Decision.Reason != "because" {
		t.Errorf("the denial: %+v", a.Decision)
	}

	s.decide(t, approved, true, time.Millisecond)
	brief.Lifetime = time.Millisecond
	unanswered := s.ask(t, brief, ApprovalAsked)
	testkit.Eventually(t, "the request expires", func() bool {
		_, err := s.Approval(t.Context(), unanswered.ID)
		return errors.Is(err, ErrNoApproval)
	})
	if _, err := s.Decide(t.Context(), unanswered, Decision{Approved: true}, time.Hour); !errors.Is(err, ErrNoApproval) {
		t.Errorf("deciding too late: %v", err)
	}
	s.ask(t, asking(`{"n":3}`), ApprovalAsked)
	s.ask(t, asking(`{"n":4}`), ApprovalAsked)
	s.keys(t)
}

func TestOnlyAnApprovedKeyIsSentAgain(t *testing.T) {
	s, call := open(t, redistest.Start(t)), asking(`{}`)
	call.Key, call.Resending = "k1", true
	s.decide(t, s.ask(t, call, ApprovalAsked), true, time.Hour)
	first := s.ask(t, call, ApprovalClaimed)
	s.ReturnApproval(t.Context(), s.ask(t, call, ApprovalClaimed))
	s.ReturnApproval(t.Context(), first)
	s.ask(t, call, ApprovalClaimed)
	call.Key = "k2"
	s.ask(t, call, ApprovalAsked)
}

func TestRedisShowsNothingOfAnApproval(t *testing.T) {
	address, call := redistest.Start(t), asking(`{"ssn":"123-45"}`)
	s, stranger := open(t, address), open(t, address)
	s.ask(t, asking(`{"ssn":"678-90"}`), ApprovalAsked)
	a := s.ask(t, call, ApprovalAsked)
	s.decide(t, a, false, time.Hour)
	var stored strings.Builder
	for _, key := range s.keys(t) {
		fmt.Fprint(&stored, key, s.client.HGetAll(t.Context(), key).Val(), s.client.ZRange(t.Context(), key, 0, -1).Val())
	}
	for _, secret := range []string{a.ID, "123-45", "alice", "hr_pay", "carol", "because", "shared"} {
		if strings.Contains(stored.String(), secret) {
			t.Errorf("Redis shows %q", secret)
		}
	}

	// Without a secret, even the right guess of the call finds nothing.
	if pending, unreadable, _ := stranger.PendingApprovals(t.Context(), nil); len(pending) != 0 || unreadable != 1 {
		t.Errorf("a stranger lists %v, and counts %d", pending, unreadable)
	}
	call.Secrets = nil
	stranger.ask(t, call, ApprovalAsked)
}

func TestApprovalsSurviveARestartAndANewSecret(t *testing.T) {
	dir, call := t.TempDir(), asking(`{}`)
	s := openEmbedded(t, dir, shop)
	asked := s.ask(t, call, ApprovalAsked)
	for _, want := range []ApprovalState{ApprovalPending, ApprovalClaimed, ApprovalAsked} {
		_ = s.Close(t.Context())
		s = openEmbedded(t, dir, shop)
		s.secrets = Secrets{"a secret that came later"}
		if a := s.ask(t, call, want); want == ApprovalPending {
			s.decide(t, a, true, time.Hour)
		} else if (a.ID == asked.ID) != (want == ApprovalClaimed) {
			t.Errorf("%s under the id %s", want, a.ID)
		}
	}
}

// What a release stored must open in every later one.
func TestApprovalFormat1Opens(t *testing.T) {
	s := open(t, redistest.Start(t))
	s.restore(t, "testdata/approvals1.txt")
	pending, _, err := s.PendingApprovals(t.Context(), []string{"shared"})
	if len(pending) != 1 || pending[0].ID != s.ask(t, asking(`{"n":1}`), ApprovalPending).ID {
		t.Fatalf("pending: %v, %v", pending, err)
	}
	if a, err := s.Approval(t.Context(), pending[0].ID); err != nil || string(a.Arguments) != `{"n":1}` || a.Actor["id"] != "alice" || a.By[0] != "true" {
		t.Errorf("by its id: %+v, %v", a, err)
	}
	if a := s.ask(t, asking(`{"n":2}`), ApprovalClaimed); a.Decision.By != "carol" {
		t.Errorf("approved by %q", a.Decision.By)
	}
	if a := s.ask(t, asking(`{"n":3}`), ApprovalDenied); a.Decision.Reason != "because" {
		t.Errorf("denied, because %q", a.Decision.Reason)
	}
}
