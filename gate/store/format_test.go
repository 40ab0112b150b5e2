package store

import (
	"os"
	"strconv"
	"strings"
	"testing"
	"time"

	"mcpgate/internal/testkit/redistest"
)

// What a release stored must open in every later one.
func TestFormat1Opens(t *testing.T) {
	ctx, s := t.Context(), open(t, redistest.Start(t))
	s.restore(t, "testdata/format1.txt")

	secret := attempt("secret")
	secret.Credential = "kw_alice"
	for want, a := range map[string]Attempt{`{"order":1}`: attempt("done"), `{"key":"k"}`: secret} {
		if got := s.expect(t, a, StateDone).Result; string(got) != want {
			t.Errorf("the key %s replays %q, want %s", a.Key, got, want)
		}
	}
	s.expect(t, attempt("lost"), StateUnknown)

	if credential, err := s.Session(ctx, "LGBV2Y6JHEGAPQF2H7YUOSEC7S"); credential != "kw_alice" {
		t.Errorf("the session stands for %q, %v", credential, err)
	}
	if id, err := s.SharedSession(ctx, "kw_alice"); id != "E5OLJO6DKM3GVOVYBZT6MRSI6G" {
		t.Errorf("the shared session is %q, %v", id, err)
	}
	if _, wait, err := s.Take(ctx, "alice", Limit{"calls", 1, time.Hour}); wait == 0 {
		t.Errorf("the rate limit forgot a call: %v", err)
	}
	if !s.InUse(ctx, "kw_alice") {
		t.Error("the key is not in use")
	}
}

func (n *Namespace) restore(t *testing.T, file string) {
	t.Helper()
	commands, err := os.ReadFile(file)
	if err != nil {
		t.Fatal(err)
	}
	for line := range strings.Lines(string(commands)) {
		if line[0] == '#' {
			continue
		}
		start := strings.IndexByte(line, '"')
		last, err := strconv.Unquote(strings.TrimSpace(line[start:]))
		if err != nil {
			t.Fatal(err)
		}
		var command []any
		for word := range strings.FieldsSeq(line[:start]) {
			command = append(command, word)
		}
		if err := n.client.Do(t.Context(), append(command, last)...).Err(); err != nil {
			t.Fatal(err)
		}
	}
}
