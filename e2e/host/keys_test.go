package host_test

import (
	"fmt"
	"strings"
	"testing"

	"mcpgate/e2e/rig"
	"mcpgate/internal/testkit"
	"mcpgate/internal/testkit/fake"
)

// The endpoint also has an API, whose reads the host never sees, and so could not refuse.
func TestKeysAndLogin(t *testing.T) {
	t.Parallel()
	api, dir := fake.NewUpstream(t), t.TempDir()
	testkit.WriteFile(t, dir, "shop.yaml", `{name: shop, tools: [{name: browse, description: Reads., route: GET /things}]}`)
	gw := newDeployment(t).run(t, "--config", testkit.WriteFile(t, dir, "mcpgate.yaml", fmt.Sprintf(`endpoints:
- {name: host, path: /mcp, auth: host, sources: [{name: host, mcp: host}, {name: shop, catalog: shop.yaml, upstream: {url: %q}}]}
`, api.URL)))
	tenant, key := newTenant(t, gw)
	own := gw.Client().Key(key)

	t.Run("each key has its own records", func(t *testing.T) {
		delegate := func(label string) rig.Client {
			return own.Key(member(own.Call(t, "host.key.delegate", `{"scopes":["write"],"ttl_s":600,"label":"`+label+`"}`).OK(t).Text, "key"))
		}
		write := func(c rig.Client) rig.Reply {
			return c.Call(t, "host.state.set", `{"key":"a","value":1,"idempotencyKey":"same"}`)
		}
		first := delegate("first")
		for i, c := range []rig.Client{own, first, delegate("second")} {
			if write(c).OK(t).Replayed() || !write(c).OK(t).Replayed() {
				t.Errorf("key %d got another's result, or not its own", i)
			}
		}
		key = member(own.Call(t, "host.key.rotate", `{}`).OK(t).Text, "key")
		if own = own.Key(key); !write(own).OK(t).Replayed() {
			t.Error("the rotation lost the tenant's records")
		}

		for _, request := range []func(rig.Client) rig.Reply{
			write,
			func(c rig.Client) rig.Reply { return c.Call(t, "shop_browse", `{}`) },
			func(c rig.Client) rig.Reply { return c.Call(t, "host.state.list", `{}`) },
			func(c rig.Client) rig.Reply { return c.RPC(t, "tools/list", `{}`) },
		} {
			request(first).OK(t)
			own.Call(t, "host.key.revoke", `{"label":"first"}`).OK(t)
			request(first).Fails(t, 401, "key_revoked")
			if first = delegate("first"); write(first).OK(t).Replayed() {
				t.Error("a label's new key got the old one's result")
			}
		}
	})

	t.Run("the official SDK signs in", func(t *testing.T) {
		base := strings.TrimSuffix(gw.URL, "/mcp")
		login, metadata := rig.NewClient(base+"/login/mcp"), `resource_metadata="`+base+`/.well-known/oauth-protected-resource/login/mcp"`
		testkit.Contains(t, login.RPC(t, "tools/list", `{}`).Fails(t, 401, "unauthorized").Header.Get("WWW-Authenticate"), metadata)
		testkit.Contains(t, login.Key(key).RPC(t, "ping", `{}`).Fails(t, 401, "bearer_invalid").Header.Get("WWW-Authenticate"), "invalid_token", metadata)

		a := agent{t, rig.ConnectSDK(t, rig.SDKTransportWithOAuth(t, login.URL, rig.ConsentWith(key)), "")}
		label := member(a.call("host.whoami", `{}`, tenant), "delegated_key", "label")
		a.call("host.tool.publish", echoOf("echo", "integer"))
		a.call(tenant+".echo", `{"n":1}`, `"n":1`)
		if !a.lists("shop_browse") || a.lists("host.key.rotate") {
			t.Error("the list is not that of the endpoint, for this key")
		}
		own.Call(t, "host.key.revoke", `{"label":"`+label+`"}`).OK(t)
		if again := member(a.call("host.whoami", `{}`, tenant), "delegated_key", "label"); again == label {
			t.Errorf("%s outlived its revocation", label)
		}
		for _, secret := range []string{key, "hostcode_", "hosttoken_", "hostrefresh_"} {
			if strings.Contains(gw.Log(), secret) {
				t.Errorf("the log has %s", secret)
			}
		}
	})
}
