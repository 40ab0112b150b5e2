package store

import (
	"strings"
	"testing"

	"mcpgate/internal/testkit"
	"mcpgate/internal/testkit/redistest"
)

// serve takes a config as words of the form NAME=IDENTITY.
func (n *Namespace) serve(t *testing.T, config string) []*Namespace {
	var endpoints []Endpoint
	for word := range strings.FieldsSeq(config) {
		name, identity, _ := strings.Cut(word, "=")
		endpoints = append(endpoints, Endpoint{name, identity})
	}
	return n.Namespaces(t.Context(), endpoints...)
}

// owner returns the label of whoever first used these records. If nobody has, that is label.
func (n *Namespace) owner(t *testing.T, label string) string {
	t.Helper()
	claim, err := n.Claim(t.Context(), attempt("owner"))
	if err != nil {
		t.Fatal(err)
	}
	if claim.State == StateClaimed {
		n.Settle(t.Context(), claim, OutcomeDone, []byte(label))
		return label
	}
	return string(claim.Result)
}

func TestWhoseRecordsAnEndpointGets(t *testing.T) {
	address := redistest.Start(t)
	for _, tc := range []struct {
		name    string
		configs []string
		want    string // for each endpoint of the last config, the one that began its records
	}{
		{"renamed", []string{"a=1", "b=1"}, "a=1"},
		{"renamed twice, and back", []string{"a=1", "b=1", "c=1", "a=1"}, "a=1"},
		{"changed", []string{"a=1", "a=2"}, "a=1"},
		{"changed, then renamed", []string{"a=1", "a=2", "b=2"}, "a=1"},
		{"renamed, then changed", []string{"a=1", "b=1", "b=2"}, "a=1"},
		{"renamed and changed", []string{"a=1", "b=2"}, "b=2"},
		{"removed and restored", []string{"a=1 b=2", "b=2", "c=1 b=2"}, "a=1 b=2"},
		{"swapped", []string{"a=1 b=2", "a=2 b=1"}, "b=2 a=1"},
		{"a name reused at once", []string{"a=1", "a=2 b=1"}, "a=2 a=1"},
		{"a name reused later", []string{"a=1", "b=1", "a=2"}, "a=2"},
		{"a name reused twice", []string{"a=1", "b=1 a=2", "b=1 c=2 a=3"}, "a=1 a=2 a=3"},
		{"an identity reused", []string{"a=1", "a=2", "b=1 a=2"}, "b=1 a=1"},
		{"a name taken over, then changed", []string{"a=1 b=2", "b=1", "b=3"}, "a=1"},
	} {
		for _, how := range []string{"live", "restarted"} {
			t.Run(tc.name+"/"+how, func(t *testing.T) {
				s := open(t, address)
				s.client.FlushAll(t.Context())
				var got []string
				for _, config := range tc.configs {
					if how == "restarted" {
						_ = s.Close(t.Context())
						s = open(t, address)
					}
					got = nil
					for i, n := range s.serve(t, config) {
						got = append(got, n.owner(t, strings.Fields(config)[i]))
					}
				}
				if strings.Join(got, " ") != tc.want {
					t.Errorf("got the records of %q, want %s", got, tc.want)
				}
				s.keys(t)
			})
		}
	}
}

func TestReplicasAgreeDuringARollout(t *testing.T) {
	ctx, address := t.Context(), redistest.Start(t)
	behind, ahead := open(t, address), open(t, address)
	old := behind.serve(t, "a=1")[0]
	old.owner(t, "first")
	for _, config := range []string{"b=1 a=2", "b=3 a=2"} {
		next := ahead.serve(t, config)
		for range 2 {
			behind.keepRegistered(ctx)
			ahead.keepRegistered(ctx)
		}
		if got := old.owner(t, "") + " " + next[0].owner(t, "") + " " + next[1].owner(t, "other"); got != "first first other" {
			t.Errorf("%s: got the records of %q", config, got)
		}
	}
}

func TestReplicasAgreeAgainAfterAFlush(t *testing.T) {
	address := redistest.Start(t)
	s := open(t, address)
	s.serve(t, "a=1")
	running := s.serve(t, "b=1")[0]
	s.client.FlushAll(t.Context())
	started := open(t, address).serve(t, "b=1")[0]
	testkit.Eventually(t, "both use one space", func() bool { return spaceInUse(running) == spaceInUse(started) })
}

func TestARenameWhileRedisIsAway(t *testing.T) {
	server := redistest.StartServer(t, "--appendonly", "yes", "--appendfsync", "always")
	before := open(t, server.Addr)
	newFirstRelease(t, before).write(attempt("owner"), OutcomeDone, "first") // which registers nothing
	server.Kill()

	s := open(t, server.Addr)
	s.serve(t, "test=1")
	next := s.serve(t, "renamed=1 test=2")
	if _, err := next[0].Claim(t.Context(), attempt("owner")); err == nil {
		t.Error("claimed without Redis")
	}
	server.Restart()
	testkit.Eventually(t, "Redis is back", s.Up)
	if got := next[0].owner(t, "") + " " + next[1].owner(t, "other"); got != "first other" {
		t.Errorf("got the records of %q", got)
	}
}
