package replicas

import (
	"net/http"
	"testing"
	"time"

	"mcpgate/e2e/rig"
)

func TestARevokedKeyStopsWritingAtOnceAndReadingInFiveSeconds(t *testing.T) {
	t.Parallel()
	rs := startReplicas(t, 2)
	// Each way to authenticate gets its own key, since one refusal evicts the key from a replica's cache.
	writer, reader, inSession := rs.newKey(), rs.newKey(), rs.newKey()
	session := rs.session(t, inSession)
	var readers []rig.Client
	for n := range rs.replicas {
		keyedCall(t, rs.client(n).Key(writer), writeTool, writeArguments).OK(t)
		readers = append(readers, rs.client(n).Key(reader), rs.client(n).With("Mcp-Session-Id", session))
	}
	for _, c := range readers {
		keyedCall(t, c, readTool, `{}`).OK(t)
	}

	for _, key := range []string{writer, reader, inSession} {
		rs.up.Revoke(key)
	}
	deadline := time.Now().Add(5 * time.Second)
	rs.up.Take()
	for n := range rs.replicas {
		keyedCall(t, rs.client(n).Key(writer), writeTool, writeArguments).Fails(t, http.StatusUnauthorized, "revoked_key")
	}
	rs.up.None(t)

	// Keep reading, to show that use does not extend the life of a cached identity.
	for ; time.Now().Before(deadline); time.Sleep(min(500*time.Millisecond, time.Until(deadline))) {
		for _, c := range readers {
			c.Call(t, readTool, `{}`)
		}
	}
	rs.up.Take()
	for _, c := range readers {
		keyedCall(t, c, readTool, `{}`).Fails(t, http.StatusUnauthorized, "revoked_key")
	}
	rs.up.None(t)
}
