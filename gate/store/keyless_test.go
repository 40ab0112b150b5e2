package store

import (
	"log/slog"
	"strings"
	"testing"
	"time"

	"mcpgate/internal/testkit"
	"mcpgate/internal/testkit/redistest"
)

func keyless(id, credential string) Keyless {
	w := Keyless{Attempt: attempt(id), Request: "request " + id}
	w.Credential, w.Origin = credential, Origin{Actor: "alice", Tool: "buy", RequestID: id, Time: time.Now()}
	return w
}

func begin(t *testing.T, n *Namespace, w Keyless) *Claim {
	t.Helper()
	claim, err := n.BeginKeyless(t.Context(), w)
	if err != nil {
		t.Fatal(err)
	}
	return claim
}

func openShop(t *testing.T, address string) *Namespace {
	s, err := Open(t.Context(), Options{Address: address, Timeout: 2 * time.Second, Log: slog.New(slog.DiscardHandler)})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = s.Close(t.Context()) })
	return s.Namespace("shop")
}

func TestAKeylessResultOpensOnlyWithItsCredential(t *testing.T) {
	n := openShop(t, redistest.Start(t))
	for credential, want := range map[string]string{"kw_alice": "result", "another": ""} {
		first := keyless("first-"+credential, "kw_alice")
		begin(t, n, first)
		n.EndKeyless(t.Context(), first, true, OutcomeDone, []byte("result"))
		if got := begin(t, n, keyless("retry", credential)); got.State != StateDone || string(got.Result) != want {
			t.Errorf("with %s: %s %q", credential, got.State, got.Result)
		}
	}
}

func TestADelegatedKeyIsNoRetryOfAnother(t *testing.T) {
	n := openShop(t, redistest.Start(t))
	by := func(delegatedKey, id string) Keyless {
		w := keyless(id, "kw_alice")
		w.DelegatedKey = delegatedKey
		return w
	}
	first := by("a", "first")
	begin(t, n, first)
	n.EndKeyless(t.Context(), first, true, OutcomeDone, []byte("result"))
	for _, other := range []string{"", "b"} {
		if got := begin(t, n, by(other, "other")); got.State != StateClaimed {
			t.Errorf("the key %q got %s", other, got.State)
		}
	}
	if got := begin(t, n, by("a", "retry")); string(got.Result) != "result" {
		t.Errorf("the retry got %s %q", got.State, got.Result)
	}
}

func TestAKeylessOutcomeWaitsForRedis(t *testing.T) {
	redis := redistest.StartServer(t)
	n, first := openShop(t, redis.Addr), keyless("first", "kw_alice")
	begin(t, n, first)
	redis.Freeze()
	n.EndKeyless(t.Context(), first, true, OutcomeDone, []byte("result"))
	redis.Thaw()

	testkit.Eventually(t, "the outcome is recorded", func() bool {
		reply, _ := n.client.HGet(t.Context(), n.prefix+"keyless:{"+digest(first.Actor)+"}:"+storedForm(first.Fingerprints.Sent), "first").Result()
		return strings.Contains(reply, "recorded") && n.backlog.len() == 0
	})
	if got := begin(t, n, keyless("retry", "kw_alice")); string(got.Result) != "result" {
		t.Errorf("%s %q", got.State, got.Result)
	}
}

func TestAKeylessUnknownOutcomeIsListedAlthoughItWasDelivered(t *testing.T) {
	n, first := openShop(t, redistest.Start(t)), keyless("first", "kw_alice")
	begin(t, n, first)
	n.EndKeyless(t.Context(), first, false, OutcomeUnknown, nil)
	if listed, err := n.UnknownWrites(t.Context()); err != nil || len(listed) != 1 || listed[0].RequestID != "first" {
		t.Errorf("%+v, %v", listed, err)
	}
	if got := begin(t, n, keyless("next", "kw_alice")); got.State != StateClaimed {
		t.Errorf("the next call: %s", got.State)
	}
}
