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

// openWaiting opens a store that waits a second for replicas.
func openWaiting(t *testing.T, address string, replicas *int) *Namespace {
	t.Helper()
	s, err := Open(t.Context(), Options{Address: address, Replicas: replicas, Timeout: 1500 * time.Millisecond, Log: slog.New(slog.DiscardHandler)})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = s.Close(t.Context()) })
	return s.Namespace("test")
}

// eventuallyClaims allows for a new replica's first acknowledgement, which can take a second.
func (n *Namespace) eventuallyClaims(t *testing.T) {
	t.Helper()
	tries := 0
	testkit.Eventually(t, "a claim is confirmed", func() bool {
		tries++
		_, err := n.Claim(t.Context(), attempt(fmt.Sprint("try ", tries)))
		return err == nil
	})
}

func TestByDefaultAClaimWaitsForAReplicaThatIsOnline(t *testing.T) {
	t.Parallel()
	master := redistest.StartServer(t)
	s := openWaiting(t, master.Addr, nil)
	s.expect(t, attempt("alone"), StateClaimed)
	if strings.Contains(master.Do("INFO", "commandstats"), "cmdstat_wait") {
		t.Error("it waited with no replica")
	}

	replica := redistest.StartReplica(t, master)
	replica.Freeze()
	if _, err := s.Claim(t.Context(), attempt("unconfirmed")); err == nil {
		t.Error("the first claim after a replica attached did not wait for it")
	}
	openWaiting(t, master.Addr, new(0)).expect(t, attempt("told not to wait"), StateClaimed)
	replica.Thaw()
	s.eventuallyClaims(t)
	s.expect(t, attempt("confirmed"), StateClaimed)

	master.Kill()
	replica.Do("REPLICAOF", "NO", "ONE")
	promoted := openWaiting(t, replica.Addr, nil)
	promoted.expect(t, attempt("confirmed"), StateInProgress)
	promoted.expect(t, attempt("after the failover"), StateClaimed)
}

func TestAReplicaThatDiesDuringTheWaitRefusesNoClaim(t *testing.T) {
	t.Parallel()
	master := redistest.StartServer(t)
	replica := redistest.StartReplica(t, master)
	s := openWaiting(t, master.Addr, nil)
	replica.Freeze()
	failure := make(chan error, 1)
	go func() {
		_, err := s.Claim(t.Context(), attempt("k"))
		failure <- err
	}()
	testkit.Eventually(t, "the claim waits", func() bool { return strings.Contains(master.Do("INFO", "clients"), "blocked_clients:1") })
	replica.Kill()
	if err := <-failure; err != nil {
		t.Error(err)
	}
}

func TestARedisThatForbidsCommandsStillTakesClaims(t *testing.T) {
	t.Parallel()
	for _, forbid := range [][]string{{"--rename-command", "WAIT", ""}, {"--user", "default", "on", "nopass", "~*", "+@all", "-wait"}} {
		master := redistest.StartServer(t, forbid...)
		redistest.StartReplica(t, master)
		openWaiting(t, master.Addr, nil).expect(t, attempt("k"), StateClaimed)
		if _, err := openWaiting(t, master.Addr, new(1)).Claim(t.Context(), attempt("told to wait")); err == nil {
			t.Errorf("with %q, a claim that must be confirmed was not", forbid)
		}
		master.Do("ACL", "SETUSER", "default", "-info")
		openWaiting(t, master.Addr, nil).expect(t, attempt("without INFO"), StateClaimed)
	}
}
