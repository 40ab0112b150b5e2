package notary

import (
	"log/slog"
	"os"
	"testing"

	"github.com/go-json-experiment/json"
	"github.com/google/go-cmp/cmp"

	"mcpgate/internal/testkit"
	"mcpgate/notary/npmtest"
	"mcpgate/notary/record"
)

// The files in testdata/stored were written by `mcpgate notary` at commit 39c55bb, and stand for what users have on
// disk. Never regenerate them. The private key among them has signed nothing else.
const stored = "testdata/stored/"

func TestStoredRecordsStillVerify(t *testing.T) {
	keys := Keys{StateDir: stored + "state", Issuer: "test"}
	for _, status := range []record.Status{record.Active, record.Retired, record.Revoked} {
		v, err := keys.VerifyFile(t.Context(), stored+"records/"+string(status)+".json", "", nil)
		if err != nil || v.KeyStatus != status || v.Valid != (status != record.Revoked) {
			t.Errorf("a record whose key is %s: %+v, %v", status, v, err)
		}
	}
}

// Ed25519 is deterministic, so equal signatures mean that the payload and the in-toto statement are unchanged.
func TestStoredFactsAreSignedAsBefore(t *testing.T) {
	var want Result
	var facts record.Facts
	if err := json.Unmarshal([]byte(testkit.ReadFile(t, stored+"records/active.json")), &want); err != nil {
		t.Fatal(err)
	}
	if err := json.Unmarshal([]byte(want.Attestation.Payload), &facts); err != nil {
		t.Fatal(err)
	}
	got := must(must(Keys{StateDir: stored + "state"}.Read()).Sign(facts))
	got.Attestation.KeyURL = KeyPath
	if diff := cmp.Diff(want.Signed, got); diff != "" {
		t.Errorf("signed (-want +got):\n%s", diff)
	}
}

// That release ran no scripts of dependencies, so its approvals must not be served again.
func TestStoredApprovalsAreVoid(t *testing.T) {
	state := t.TempDir()
	if err := os.CopyFS(state, os.DirFS(stored+"state")); err != nil {
		t.Fatal(err)
	}
	server := npmtest.NewServer(t)
	server.Publish(npmtest.Package{Metadata: testkit.ReadFile(t, stored+"metadata.json")})
	n := must(New(t.Context(), Config{
		Keys:     Keys{StateDir: state, Issuer: "test"},
		Registry: server.URL, CAFile: server.CAFile, CacheMiB: 1, Log: slog.New(slog.DiscardHandler),
	}, newCountingRunner()))

	// The registry has other bytes than the fixture was made from, which only a new download can notice.
	if got := n.mustCheck(t, Request{Package: "mcpgate-fixture"}); got.Cached || got.outcome() != "unchecked integrity_mismatch" {
		t.Errorf("want an attempt to fetch the tarball again, got %v", got)
	}
}
