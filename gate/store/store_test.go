package store

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"mcpgate/internal/testkit"
	"mcpgate/internal/testkit/redistest"
)

func open(t *testing.T, address string) *Namespace {
	t.Helper()
	s, err := Open(t.Context(), Options{Address: address, Log: slog.New(slog.DiscardHandler)})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = s.Close(t.Context()) })
	return s.Namespace("test")
}

func (n *Namespace) keys(t *testing.T) []string {
	t.Helper()
	keys, err := n.client.Keys(t.Context(), "*").Result()
	if err != nil {
		t.Fatal(err)
	}
	for _, key := range keys {
		if n.client.PTTL(t.Context(), key).Val() == -1 {
			t.Errorf("%s never expires", key)
		}
	}
	return keys
}

func together(n int, f func()) {
	var group sync.WaitGroup
	for range n {
		group.Go(f)
	}
	group.Wait()
}

func TestSessions(t *testing.T) {
	s := open(t, redistest.Start(t))
	first, _ := s.NewSession(t.Context(), "kw_secret")
	if key, err := s.Session(t.Context(), first); key != "kw_secret" {
		t.Fatalf("Session = %q, %v", key, err)
	}
	if _, err := s.Namespace("other").Session(t.Context(), first); !errors.Is(err, ErrNoSession) {
		t.Errorf("another endpoint reads the session: %v", err)
	}
	for _, key := range s.keys(t) {
		if stored := key + s.client.Get(t.Context(), key).Val(); strings.Contains(stored, first) || strings.Contains(stored, "kw_secret") {
			t.Errorf("Redis shows a secret: %q", stored)
		}
	}

	var last string
	for range 50 {
		last, _ = s.NewSession(t.Context(), "kw_secret")
	}
	if keys := s.keys(t); len(keys) != sessionsPerKey+1 {
		t.Errorf("one caller left %d keys", len(keys))
	}
	if _, err := s.Session(t.Context(), last); err != nil {
		t.Errorf("the newest session: %v", err)
	}
	_ = s.EndSession(t.Context(), last)
	for _, id := range []string{first, last, "never issued"} {
		if _, err := s.Session(t.Context(), id); !errors.Is(err, ErrNoSession) {
			t.Errorf("Session(%q): %v", id, err)
		}
	}
}

func TestSharedSessionIsOneUntilItEnds(t *testing.T) {
	s := open(t, redistest.Start(t))
	var ids sync.Map
	together(10, func() {
		if id, err := s.SharedSession(t.Context(), "key"); err == nil {
			ids.Store(id, true)
		}
	})
	id, _ := s.SharedSession(t.Context(), "key")
	for other := range ids.Range {
		if other != id {
			t.Errorf("got both %s and %s", id, other)
		}
	}
	if keys := s.keys(t); len(keys) != 2 {
		t.Errorf("left %q", keys)
	}
	_ = s.EndSession(t.Context(), id)
	next, _ := s.SharedSession(t.Context(), "key")
	if key, _ := s.Session(t.Context(), next); next == id || key != "key" {
		t.Errorf("after the end, got session %s for %q", next, key)
	}
}

func TestLimitIsExactAndShared(t *testing.T) {
	address := redistest.Start(t)
	var admitted atomic.Int32
	for _, s := range []*Namespace{open(t, address), open(t, address)} {
		together(15, func() {
			if _, wait, err := s.Take(t.Context(), "g", Limit{"a", 20, time.Hour}); err == nil && wait == 0 {
				admitted.Add(1)
			} else if wait < 59*time.Minute {
				t.Errorf("wait = %v, %v", wait, err)
			}
		})
	}
	if admitted.Load() != 20 {
		t.Errorf("admitted %d of 30", admitted.Load())
	}
}

// A fixed window or a bucket would admit a second burst here.
func TestLimitHoldsOverEverySpan(t *testing.T) {
	s := open(t, redistest.Start(t))
	limit := Limit{"a", 3, 200 * time.Millisecond}
	var before, after []time.Time
	for len(after) < 10 {
		start := time.Now()
		if _, wait, err := s.Take(t.Context(), "g", limit); err == nil && wait == 0 {
			before, after = append(before, start), append(after, time.Now())
		}
		time.Sleep(5 * time.Millisecond)
	}
	for i := limit.Count; i < len(after); i++ {
		if span := after[i].Sub(before[i-limit.Count]); span < limit.Window {
			t.Errorf("admitted %d calls within %v", limit.Count+1, span)
		}
	}
}

func TestLimitsAreTakenAllOrNone(t *testing.T) {
	s := open(t, redistest.Start(t))
	wide, narrow := Limit{"all", 2, time.Hour}, Limit{"one", 1, time.Hour}
	_, _, _ = s.Take(t.Context(), "g", wide, narrow)
	if spent, wait, _ := s.Take(t.Context(), "g", wide, narrow); spent != 1 || wait == 0 {
		t.Errorf("second call: limit %d, wait %v", spent, wait)
	}
	if _, wait, err := s.Take(t.Context(), "g", wide); wait != 0 || err != nil {
		t.Errorf("the refused call was counted: %v, %v", wait, err)
	}
}

func TestBadAddressesAreExplainedWithoutThePassword(t *testing.T) {
	for address, want := range map[string]string{
		"localhost":                                 "host:port",
		":hunter2@localhost:1":                      "host:port",
		"redis://:hunter2%zz@localhost:1":           "percent-encode",
		"http://:hunter2@localhost:1":               "scheme",
		"redis+ring://:hunter2@localhost:1":         "+sentinel or +cluster",
		"redis+sentinel://:hunter2@localhost:1":     "master_name",
		"rediss://:hunter2@localhost:1?ca_file=/":   "ca_file",
		"rediss://:hunter2@localhost:1?cert_file=/": "cert_file",

		"redis+sentinel://:hunter2@localhost:1?master_name=m&route_randomly=true": "remove route_randomly",
	} {
		if _, err := Open(t.Context(), Options{Address: address}); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("Open(%q): %v", address, err)
		}
	}
}

// Redis asks for a client certificate unless it is told not to.
func TestRedisGetsAClientCertificate(t *testing.T) {
	server, client := testkit.NewCertificate(t, "127.0.0.1"), testkit.NewCertificate(t, "gateway")
	redis := redistest.StartTLSServer(t, server.CertFile, server.KeyFile, "--tls-auth-clients", "yes", "--tls-ca-cert-file", client.CertFile)
	address := "rediss://" + redis.Addr + "?ca_file=" + server.CertFile
	if _, err := open(t, address).Claim(t.Context(), attempt("k")); err == nil {
		t.Error("Redis needs no certificate, so this tests nothing")
	}
	open(t, address+"&cert_file="+client.CertFile+"&key_file="+client.KeyFile).expect(t, attempt("k"), StateClaimed)
}

func TestOpenWarnsOfAServerThatForgets(t *testing.T) {
	for args, want := range map[string]string{
		"--appendonly yes --maxmemory-policy volatile-lru": "set to evict",
		"--appendonly no":  "append-only",
		"--appendonly yes": "",
	} {
		var log bytes.Buffer
		s, err := Open(t.Context(), Options{Address: redistest.StartServer(t, strings.Fields(args)...).Addr, Log: slog.New(slog.NewTextHandler(&log, nil))})
		if err != nil {
			t.Fatal(err)
		}
		_ = s.Close(t.Context())
		if got := log.String(); !strings.Contains(got, want) || strings.Count(got, "\n") != min(1, len(want)) {
			t.Errorf("with %s, logged %q", args, got)
		}
	}
}

// Scripts that share a round trip each get their own answer.
func TestConcurrentLimitsStayApart(t *testing.T) {
	s := open(t, redistest.Start(t))
	var admitted [8]atomic.Int32
	var calls sync.WaitGroup
	for n := range 20 * len(admitted) {
		caller := n % len(admitted)
		calls.Go(func() {
			_, wait, err := s.Take(t.Context(), fmt.Sprint(caller), Limit{Count: caller + 1, Window: time.Hour})
			if err != nil {
				t.Error(err)
			} else if wait == 0 {
				admitted[caller].Add(1)
			}
		})
	}
	calls.Wait()
	for caller := range admitted {
		if got := int(admitted[caller].Load()); got != caller+1 {
			t.Errorf("a limit of %d admitted %d", caller+1, got)
		}
	}
}

// A pipeline outlives the timeouts of its scripts, and must not make them wait for it.
func TestTimeoutAppliesToEachPipelinedScript(t *testing.T) {
	server := redistest.StartServer(t)
	s := open(t, "redis://"+server.Addr+"?read_timeout=1h")
	server.Freeze()
	defer server.Thaw()
	together(10, func() {
		if _, _, err := s.Take(t.Context(), "g", Limit{"a", 1, time.Hour}); !errors.Is(err, context.DeadlineExceeded) && !errors.Is(err, errDown) {
			t.Errorf("Take on a frozen Redis: %v", err)
		}
	})
}

func TestACanceledContextDoesNotAbandonAnOperation(t *testing.T) {
	s := open(t, redistest.Start(t))
	canceled, cancel := context.WithCancel(t.Context())
	cancel()
	claim, err := s.Claim(canceled, attempt("k"))
	if err != nil {
		t.Fatal(err)
	}
	s.Settle(canceled, claim, OutcomeDone, nil)
	s.expect(t, attempt("k"), StateDone)
}
