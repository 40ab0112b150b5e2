package store

import (
	"fmt"
	"log/slog"
	"strings"
	"testing"
	"time"

	"mcpgate/internal/testkit"
	"mcpgate/internal/testkit/redistest"
)

var largeResult = strings.Repeat("x", 200<<10)

func attemptBy(actor, key int) Attempt {
	a := attempt(fmt.Sprint(key))
	a.Actor = fmt.Sprint(actor)
	return a
}

func openPatiently(t *testing.T, address string) *Namespace {
	t.Helper()
	s, err := Open(t.Context(), Options{Address: address, Timeout: testkit.Timeout, Log: slog.New(slog.DiscardHandler)})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = s.Close(t.Context()) })
	return s.Namespace("test")
}

// checkResultsGiveWay writes several times what Redis can hold, with no actor near its own limit.
func checkResultsGiveWay(t *testing.T, s *Namespace, writes int) {
	const actors = 20
	ctx, modest := t.Context(), attempt("modest")
	s.Settle(ctx, s.expect(t, modest, StateClaimed), OutcomeDone, []byte("small"))
	for n := range writes {
		s.Settle(ctx, s.expect(t, attemptBy(n%actors, n), StateClaimed), OutcomeDone, []byte(largeResult))
		if _, _, err := s.Take(ctx, fmt.Sprint(n), Limit{"calls", 1, time.Minute}); err != nil {
			t.Fatal(err)
		}
		if _, err := s.NewSession(ctx, "key"); err != nil {
			t.Fatal(err)
		}
	}
	for n := range writes {
		s.expect(t, attemptBy(n%actors, n), StateDone)
	}
	n := writes
	testkit.Eventually(t, "old results have made room for a new one", func() bool {
		n++
		s.Settle(ctx, s.expect(t, attemptBy(0, n), StateClaimed), OutcomeDone, []byte(largeResult))
		return s.expect(t, attemptBy(0, n), StateDone).Result != nil
	})
	if got := s.expect(t, modest, StateDone).Result; string(got) != "small" {
		t.Errorf("an actor that holds little replays %q", got)
	}
}

func TestResultsGiveWayBeforeAnythingIsRefused(t *testing.T) {
	t.Parallel()
	s := openPatiently(t, redistest.StartServer(t, "--maxmemory", "16mb", "--rename-command", "CONFIG", "").Addr)
	checkResultsGiveWay(t, s, 200)
	s.keys(t)
}

func startCluster(t *testing.T) []*redistest.Server {
	t.Helper()
	if !strings.Contains(redistest.StartServer(t).Do("COMMAND", "INFO", "EVAL_RO"), "eval_ro") {
		t.Skip("the test's cluster needs Redis 7")
	}
	return redistest.StartCluster(t, 2)
}

func TestResultsGiveWayOnEveryNodeOfACluster(t *testing.T) {
	t.Parallel()
	nodes := startCluster(t)
	for _, node := range nodes {
		node.Do("CONFIG", "SET", "maxmemory", "16mb")
	}
	s := openPatiently(t, "redis+cluster://"+nodes[0].Addr)
	s.serve(t, "test=1")
	renamed := s.serve(t, "renamed=1")[0]
	checkResultsGiveWay(t, renamed, 300)

	for actor := range 10 {
		s.Settle(t.Context(), s.expect(t, attemptBy(actor, -1), StateClaimed), OutcomeUnknown, nil)
	}
	if writes, err := s.UnknownWrites(t.Context()); len(writes) != 10 || writes[0].Endpoint != "renamed" {
		t.Errorf("the cluster's unknown writes are %v, %v", writes, err)
	}
}

func TestARedisThatTheFirstReleaseFilledRecovers(t *testing.T) {
	t.Parallel()
	for name, acl := range map[string]string{"with INFO": "+info", "without INFO": "-info"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			server := redistest.StartServer(t)
			s := openPatiently(t, server.Addr)
			old := newFirstRelease(t, s)
			for n := range 80 {
				old.write(attemptBy(n%4, n), OutcomeDone, largeResult)
			}
			server.Do("ACL", "SETUSER", "default", acl)
			server.Do("CONFIG", "SET", "maxmemory", "16mb")

			testkit.Eventually(t, "a new key can be claimed", func() bool {
				_, err := s.Claim(t.Context(), attempt("new"))
				return err == nil
			})
			for n := range 80 {
				result := s.expect(t, attemptBy(n%4, n), StateDone).Result
				if n == 79 && result == nil {
					t.Error("the newest result was dropped")
				}
			}
		})
	}
}
