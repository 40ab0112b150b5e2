package identity_test

import (
	"os"
	"path/filepath"
	"testing"
	"testing/synctest"
	"time"

	"mcpgate/gate/identity"
	"mcpgate/gate/identity/keyfile"
	"mcpgate/internal/testkit"
)

func TestTheLifeOfAKey(t *testing.T) {
	path := filepath.Join(t.TempDir(), "keys.yaml")
	synctest.Test(t, func(t *testing.T) {
		var keys *identity.Keys
		reload := func(key string, err error) string {
			t.Helper()
			if err == nil {
				keys, err = identity.ParseKeys(path, []byte(testkit.ReadFile(t, path)))
			}
			if err != nil {
				t.Fatal(err)
			}
			return key
		}
		accepted := func(key string) (id string) {
			t.Helper()
			caller, err := keys.Authenticate(t.Context(), identity.Request{Credential: key})
			if err != nil || caller.Actor["id"] != "alice" || caller.UpstreamToken != "" || caller.SealingSecret != key {
				t.Fatalf("got %+v, %v", caller, err)
			}
			return caller.ID
		}
		refused := func(key, want string) {
			t.Helper()
			if _, err := keys.Authenticate(t.Context(), identity.Request{Credential: key}); !err.BlamesCredential() || err.Name != want {
				t.Fatalf("got %v, want %s", err, want)
			}
		}

		first := reload(keyfile.Create(path, "alice", nil, time.Now().Add(3*time.Hour)))
		id := accepted(first)
		refused(keyfile.HashOf(first).String(), "unauthorized")

		second := reload(keyfile.Rotate(path, "alice", keyfile.Rotation{Overlap: time.Hour}))
		if accepted(first) != id || accepted(second) != id {
			t.Error("a rotation changed the owner of the records")
		}
		time.Sleep(time.Hour)
		refused(first, "revoked_key")
		accepted(second)
		time.Sleep(2 * time.Hour)
		refused(second, "unauthorized")

		third := reload(keyfile.Rotate(path, "alice", keyfile.Rotation{Overlap: time.Hour, Expires: &time.Time{}}))
		refused(second, "revoked_key") // An overlap does not revive an expired key.
		accepted(third)
		fourth := reload(keyfile.Rotate(path, "alice", keyfile.Rotation{Overlap: time.Hour}))
		reload("", keyfile.Revoke(path, "alice"))
		refused(third, "revoked_key")
		refused(fourth, "revoked_key")

		if accepted(reload(keyfile.Rotate(path, "alice", keyfile.Rotation{Reinstate: true}))) != id {
			t.Error("a reinstated holder lost the records")
		}
		refused(third, "unauthorized")
		refused(fourth, "revoked_key")

		_ = os.Remove(path)
		if accepted(reload(keyfile.Create(path, "alice", nil, time.Time{}))) == id {
			t.Error("a new holder of the name got the old one's records")
		}
	})
}
