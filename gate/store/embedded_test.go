package store

import (
	"crypto/rand"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"mcpgate/internal/testkit"
)

var shop = Owner{ConfigFile: "/etc/shop.yaml", Endpoints: []string{"/mcp http://shop"}}

func openEmbedded(t *testing.T, stateDir string, owner Owner) *Namespace {
	t.Helper()
	s, err := Open(t.Context(), Options{Address: Embedded, StateDir: stateDir, Owner: owner, Timeout: 30 * time.Second, Log: slog.New(slog.DiscardHandler)})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = s.Close(t.Context()) })
	return s.Namespace("test")
}

func TestEmbeddedKeepsEverythingThroughARestart(t *testing.T) {
	ctx, dir := t.Context(), t.TempDir()
	s := openEmbedded(t, dir, shop)
	s.Settle(ctx, s.expect(t, attempt("done"), StateClaimed), OutcomeDone, []byte("\xff result"))
	s.expect(t, attempt("open"), StateClaimed)
	session, _ := s.NewSession(ctx, "kw_alice")
	_, _, _ = s.Take(ctx, "g", Limit{"a", 1, time.Hour})
	_ = s.Close(ctx)

	s = openEmbedded(t, dir, shop)
	if got := s.expect(t, attempt("done"), StateDone).Result; string(got) != "\xff result" {
		t.Errorf("replayed %q", got)
	}
	s.expect(t, attempt("open"), StateInProgress)
	if key, err := s.Session(ctx, session); key != "kw_alice" {
		t.Errorf("Session = %q, %v", key, err)
	}
	if _, wait, err := s.Take(ctx, "g", Limit{"a", 1, time.Hour}); wait == 0 {
		t.Errorf("the limit forgot a call: %v", err)
	}
	s.keys(t)
}

func TestEmbeddedIsHandedOverWithoutAFailure(t *testing.T) {
	for name, dir := range map[string]string{"short": t.TempDir(), "too long for a socket": filepath.Join(t.TempDir(), strings.Repeat("x", 110))} {
		t.Run(name, func(t *testing.T) {
			old, next := openEmbedded(t, dir, shop), openEmbedded(t, dir, shop)
			claim := old.expect(t, attempt("draining"), StateClaimed)
			next.expect(t, attempt("draining"), StateInProgress)
			next.expect(t, attempt("new"), StateClaimed)
			old.Settle(t.Context(), claim, OutcomeDone, nil)
			_ = old.Close(t.Context())

			next.expect(t, attempt("draining"), StateDone)
			openEmbedded(t, dir, shop).expect(t, attempt("new"), StateInProgress)
		})
	}
}

func TestEachGatewayFindsItsOwnEmbeddedStore(t *testing.T) {
	dir, configs := t.TempDir(), t.TempDir()
	first, other := []string{"/mcp http://shop"}, []string{"/mcp http://other"}
	edited, reloaded := []string{"/mcp http://shop", "/new http://new"}, []string{"/mcp http://shop", "/live http://live"}
	original, copied := testkit.WriteFile(t, configs, "original.yaml", ""), testkit.WriteFile(t, configs, "copy.yaml", "")
	openEmbedded(t, dir, Owner{original, first}).expect(t, attempt("k"), StateClaimed)
	expect := func(name string, owner Owner, want State) {
		t.Run(name, func(t *testing.T) { openEmbedded(t, dir, owner).expect(t, attempt("k"), want) })
	}
	move := func(from, name string) string {
		to := filepath.Join(configs, name)
		if err := os.Rename(from, to); err != nil {
			t.Fatal(err)
		}
		return to
	}

	expect("a copy", Owner{copied, first}, StateInProgress)
	expect("the copy, for another API", Owner{copied, other}, StateClaimed)
	moved := move(original, "moved.yaml")
	expect("a moved config", Owner{moved, first}, StateInProgress)
	expect("moved, and then edited", Owner{moved, edited}, StateInProgress)
	Owner{moved, reloaded}.Relink(dir)
	expect("edited live, and then moved", Owner{move(moved, "moved-again.yaml"), reloaded}, StateInProgress)
	expect("the built-in config", Owner{"", []string{"/mcp http://one"}}, StateClaimed)
	expect("the built-in config for another API", Owner{"", []string{"/mcp http://two"}}, StateClaimed)
}

// A later release must look for a store where this one put it.
func TestEmbeddedFoldersKeepTheirNames(t *testing.T) {
	dir := t.TempDir()
	openEmbedded(t, dir, shop)
	openEmbedded(t, dir, Owner{Endpoints: []string{"/mcp http://kenwea"}})
	entries, _ := os.ReadDir(filepath.Join(dir, "embedded"))
	var names []string
	for _, entry := range entries {
		names = append(names, entry.Name())
	}
	if got := strings.Join(names, " "); got != "builtin-Zpen6-lqChsw0fn0f7255A config-iMBVydF5BL4jo8oB1kToPA endpoints-1qw4LyL97Q1urv4OD776kg endpoints-Zpen6-lqChsw0fn0f7255A" {
		t.Errorf("the names are %s", got)
	}
}

func TestEmbeddedIsPrivateToTheUser(t *testing.T) {
	dir := t.TempDir()
	openEmbedded(t, dir, shop)
	journals, _ := filepath.Glob(filepath.Join(dir, "embedded", "config-*", "journal"))
	if len(journals) != 1 {
		t.Fatalf("found %q", journals)
	}
	for _, path := range []string{journals[0], filepath.Dir(journals[0])} {
		if info, _ := os.Stat(path); info.Mode().Perm()&0o077 != 0 {
			t.Errorf("%s has mode %s", path, info.Mode())
		}
	}
}

// BenchmarkEmbedded claims and settles one key after another, for an actor that has some records already.
func BenchmarkEmbedded(b *testing.B) {
	for _, records := range []int{0, 10_000, 90_000} {
		b.Run(fmt.Sprint(records, " records"), func(b *testing.B) {
			ctx := b.Context()
			s, err := Open(ctx, Options{Address: Embedded, StateDir: b.TempDir(), Owner: shop, Timeout: time.Minute, Log: slog.New(slog.DiscardHandler)})
			if err != nil {
				b.Fatal(err)
			}
			defer s.Close(ctx)
			write := func() *Claim {
				claim, err := s.Namespace("test").Claim(ctx, attempt(rand.Text()))
				if err != nil || claim.State != StateClaimed {
					b.Fatal(claim, err)
				}
				s.Settle(ctx, claim, OutcomeDone, []byte(`{"order":1}`))
				return claim
			}
			const fill = `for i = 1, tonumber(ARGV[1]) do
				redis.call('HSET', KEYS[1], i, '1 done x x 0')
				redis.call('ZADD', KEYS[2], string.format('%.0f', ARGV[2] + i), i)
			end return 0`
			if err := s.client.Eval(ctx, fill, write().keys, records, time.Now().Add(time.Hour).UnixMilli()).Err(); err != nil {
				b.Fatal(err)
			}
			for b.Loop() {
				write()
			}
		})
	}
}
