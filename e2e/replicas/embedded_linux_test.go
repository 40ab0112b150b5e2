package replicas

import (
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"mcpgate/e2e/rig"
	"mcpgate/internal/testkit"
)

// A limit on the size of a file fails a write part of the way through, as a full disk does.
func TestAFullDiskRefusesClaims(t *testing.T) {
	t.Parallel()
	state := t.TempDir()
	p := startPair(t, "embedded", "--state-dir", state)
	a, call := agentAt(p.a), order("buy", "full")
	limitFiles := func(size uint64) {
		if err := unix.Prlimit(p.a.GatePID(), unix.RLIMIT_FSIZE, &unix.Rlimit{Cur: size, Max: unix.RLIM_INFINITY}, nil); err != nil {
			t.Fatal(err)
		}
	}
	journals, _ := filepath.Glob(filepath.Join(state, "embedded", "config-*", "journal"))
	info, err := os.Stat(journals[0])
	if err != nil {
		t.Fatal(err)
	}

	limitFiles(uint64(info.Size()) + 900) // room for the rate limit's count, and not for the claim
	for range 2 {
		a.Post(t, call).Fails(t, http.StatusOK, "idempotency_unavailable")
	}
	p.up.None(t)
	a.Post(t, rig.ToolCall("look", `{}`)).OK(t)
	p.up.One(t)
	testkit.Eventually(t, "the log names the cause", func() bool { return strings.Contains(p.a.Log(), "file too large") })

	limitFiles(unix.RLIM_INFINITY)
	first := postAfterOutage(t, a, call).OK(t)
	killProcessor(t, p.a)
	checkReplay(t, agentAt(p.b).Post(t, call), first)
	p.checkDeliveries(t, "full", 1)
}
