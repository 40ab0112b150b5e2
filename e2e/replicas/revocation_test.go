package replicas

import (
	"net/http"
	"testing"
	"time"

	"mcpgate/e2e/rig"
)

func TestARevokedKeyStopsWritingAtOnceAndReadingInFiveSeconds(t *testing.T) {
	t.Parallel()
	f := fleetOf(t, 2)
	// A key for each way in, since one refusal tells a replica about all of a key's uses.
	writer, reader, inSession := f.newKey(), f.newKey(), f.newKey()
	session := f.session(t, inSession)
	var readers []rig.Client
	for n := range f.replicas {
		fleetCall(t, f.client(n).Key(writer), fleetWrite, fleetOrder).OK(t)
		readers = append(readers, f.client(n).Key(reader), f.client(n).With("Mcp-Session-Id", session))
	}
	for _, c := range readers {
		fleetCall(t, c, fleetRead, `{}`).OK(t)
	}

	for _, key := range []string{writer, reader, inSession} {
		f.up.Revoke(key)
	}
	promised := time.Now().Add(5 * time.Second)
	f.up.Take()
	for n := range f.replicas {
		fleetCall(t, f.client(n).Key(writer), fleetWrite, fleetOrder).Fails(t, http.StatusUnauthorized, "revoked_key")
	}
	f.up.None(t)

	// Reading all the while, in case use keeps an old answer alive.
	for ; time.Now().Before(promised); time.Sleep(min(500*time.Millisecond, time.Until(promised))) {
		for _, c := range readers {
			c.Call(t, fleetRead, `{}`)
		}
	}
	f.up.Take()
	for _, c := range readers {
		fleetCall(t, c, fleetRead, `{}`).Fails(t, http.StatusUnauthorized, "revoked_key")
	}
	f.up.None(t)
}
