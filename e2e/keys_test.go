package e2e

import (
	"fmt"
	"net/http"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"mcpgate/e2e/rig"
	"mcpgate/gate/identity/keyfile"
	"mcpgate/internal/testkit"
	"mcpgate/internal/testkit/fake"
)

func TestKeysOfTheGatewaysOwn(t *testing.T) {
	t.Parallel()
	up, dir := fake.NewUpstream(t), t.TempDir()
	file := filepath.Join(dir, "keys.yaml")
	must := func(key string, err error) string {
		if err != nil {
			t.Fatal(err)
		}
		return key
	}
	aliceKey := must(keyfile.Create(file, "alice", map[string]string{"team": "support"}, time.Time{}))
	bobKey := must(keyfile.Create(file, "bob", nil, time.Time{}))
	testkit.WriteFile(t, dir, "shop.yaml", `name: shop
access: {teamless: {require: actor.team == ""}}
tools:
- {name: browse, description: Reads., route: GET /things}
- {name: join, description: Reads., route: GET /teams, access: [teamless]}
- {name: buy, description: Writes., route: POST /orders, idempotency: required}
`)
	gw := rig.Run(t, "--config", testkit.WriteFile(t, dir, "mcpgate.yaml", fmt.Sprintf(`endpoints:
- {name: shop, path: /mcp, catalog: shop.yaml, sessions: true, auth: {keys: keys.yaml}, upstream: {url: %q, headers: {Authorization: Bearer shared}}}
- {name: other, path: /other, catalog: shop.yaml, auth: {sameAs: shop}, upstream: {url: %[1]q}}`, up.URL)))
	stranger, origin := gw.Client(), strings.TrimSuffix(gw.URL, "/mcp")
	alice, bob, bobElsewhere := stranger.Key(aliceKey), stranger.Key(bobKey), rig.NewClient(origin+"/other").Key(bobKey)
	const hello, order = `{"protocolVersion":"2025-11-25","capabilities":{},"clientInfo":{"name":"t","version":"1"}}`, `{"idempotencyKey":"a1"}`

	for method, params := range map[string]string{"initialize": hello, "tools/list": `{}`, "ping": `{}`, "tools/call": `{"name":"absent"}`} {
		stranger.RPC(t, method, params).Fails(t, http.StatusUnauthorized, "unauthorized")
	}
	testkit.Contains(t, rig.NewClient(origin+"/register").Post(t, `{}`).Body, `"error_description"`, "Bearer KEY")

	alice.Call(t, "buy", order).OK(t)
	if h := up.One(t).Header; h.Get("Authorization") != "Bearer shared" || h.Get("X-Mcpgate-Actor-Id") != "alice" || h.Get("X-Mcpgate-Actor-Team") != "support" || strings.Contains(fmt.Sprint(h), aliceKey) {
		t.Errorf("the API got %v", h)
	}
	if alice.Call(t, "join", `{}`).Error == "" {
		t.Error("a rule did not see the key's attribute")
	}
	bobElsewhere.Call(t, "join", `{}`).OK(t)
	if h := up.One(t).Header; h.Get("Authorization") != "" {
		t.Errorf("the API got %v", h)
	}
	session := stranger.With("Mcp-Session-Id", bob.RPC(t, "initialize", hello).OK(t).Header.Get("Mcp-Session-Id"))
	session.Call(t, "browse", `{}`).OK(t)

	rotated := stranger.Key(must(keyfile.Rotate(file, "alice", keyfile.Rotation{})))
	testkit.Eventually(t, "the new key works", func() bool { return rotated.RPC(t, "ping", `{}`).Status == http.StatusOK })
	alice.Call(t, "buy", order).Fails(t, http.StatusUnauthorized, "revoked_key")
	if !rotated.Call(t, "buy", order).OK(t).Replayed() {
		t.Error("a retry with the new key ran again")
	}

	testkit.WriteFile(t, dir, "shop.yaml", "tools: [")
	must("", keyfile.Revoke(file, "bob"))
	testkit.Eventually(t, "the key is revoked, in spite of the catalog", func() bool { return bob.RPC(t, "ping", `{}`).Status != http.StatusOK })
	for _, client := range []rig.Client{bob, session, bobElsewhere} {
		client.Call(t, "browse", `{}`).Fails(t, http.StatusUnauthorized, "revoked_key")
	}
	if strings.Contains(gw.Log()+gw.Stdout(), bobKey) {
		t.Error("a key was logged")
	}
}
