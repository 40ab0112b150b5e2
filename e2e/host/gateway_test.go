package host_test

import (
	"fmt"
	"net/http"
	"os"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"mcpgate/e2e/rig"
	"mcpgate/host/database/databasetest"
	"mcpgate/internal/testkit"
	"mcpgate/internal/testkit/mcptest"
	"mcpgate/internal/testkit/redistest"
	"mcpgate/mcpcore"
)

var withMasterKey = "MCPHOST_SECRET_KEY=" + strings.Repeat("ab", 32)

// A deployment is the data that a host's replicas and commands share.
type deployment struct{ database, redis string }

func newDeployment(t *testing.T) deployment {
	d := deployment{databasetest.Migrated(t), "embedded"}
	if databasetest.Postgres() != "" {
		d.redis = redistest.Start(t)
	}
	return d
}

func (d deployment) run(t *testing.T, flags ...string) *rig.Gateway {
	t.Helper()
	return rig.Run(t, append([]string{withMasterKey, "MCPHOST_FLEET_IPS=127.0.0.1", "--database", d.database, "--redis", d.redis}, flags...)...)
}

func (d deployment) operate(t *testing.T, args ...string) string {
	t.Helper()
	out, err := rig.Command(t, append([]string{withMasterKey, "MCPGATE_DATABASE=" + d.database, "host"}, args...)...).CombinedOutput()
	if err != nil {
		t.Fatalf("%v: %s", err, out)
	}
	return string(out)
}

// An agent is the official SDK.
type agent struct {
	t *testing.T
	*mcp.ClientSession
}

func connectAgent(t *testing.T, url, key, version string) agent {
	t.Helper()
	return agent{t, rig.ConnectSDK(t, rig.SDKTransport(url, key), version)}
}

// call returns the result's text, which must have each of want.
func (a agent) call(tool, arguments string, want ...string) string {
	a.t.Helper()
	result, err := a.CallTool(a.t.Context(), &mcp.CallToolParams{Name: tool, Arguments: jsontext.Value(arguments)})
	if err != nil {
		a.t.Fatalf("%s: %v", tool, err)
	}
	text := result.Content[0].(*mcp.TextContent).Text
	if result.IsError && len(want) == 0 {
		a.t.Fatalf("%s: %s", tool, text)
	}
	testkit.Contains(a.t, text, want...)
	return text
}

func (a agent) lists(tool string) bool {
	a.t.Helper()
	for listed, err := range a.Tools(a.t.Context(), nil) {
		if err != nil {
			a.t.Fatal(err)
		}
		if listed.Name == tool {
			return true
		}
	}
	return false
}

func member(object string, path ...string) string { return mcpcore.SelectText([]byte(object), path) }

func newTenant(t *testing.T, gw *rig.Gateway) (id, key string) {
	t.Helper()
	text := gw.Client().Call(t, "signup", `{"name":"test"}`).OK(t).Text
	return member(text, "tenant"), member(text, "key")
}

// echoOf is the arguments that publish an echo tool whose argument n has a type.
func echoOf(name, typeOfN string) string {
	return fmt.Sprintf(`{"name":%q,"kind":"echo","spec":{"schema":{"type":"object","properties":{"n":{"type":%q}}}}}`, name, typeOfN)
}

func TestTheBuiltinHost(t *testing.T) {
	t.Parallel()
	d := newDeployment(t)
	gw := d.run(t, "--host", "--host-allow", "127.0.0.1")
	anyone := gw.Client()

	t.Run("no tool reaches the gateway", func(t *testing.T) {
		_, key := newTenant(t, gw)
		a, own := connectAgent(t, gw.URL, key, ""), []string{gw.URL, gw.OpsURL}
		if d.redis != "embedded" {
			own = append(own, "http://"+d.redis)
		}
		for _, url := range own {
			a.call("host.tool.publish", `{"name":"own","kind":"http","spec":{"method":"GET","url":"`+strings.Replace(url, "http:", "https:", 1)+`"}}`)
			a.call("host.tool.call", `{"name":"own"}`, "host_not_allowed")
		}
	})

	t.Run("signup and a bearer key", func(t *testing.T) {
		signedUp := connectAgent(t, gw.URL, "", "").call("signup", `{"name":"a"}`)
		tenant, key := member(signedUp, "tenant"), member(signedUp, "key")
		rotated := connectAgent(t, gw.URL, key, "").call("host.key_rotate", `{}`, tenant)
		anyone.Key(key).RPC(t, "tools/list", `{}`).Fails(t, 401, "bearer_invalid")
		anyone.Key(key).Call(t, "host.secret.set", `{"name":"a","value":"b"}`).Fails(t, 401, "bearer_invalid")
		anyone.Key("unknown").Call(t, "host.quickstart", `{}`).Fails(t, 401, "bearer_invalid")
		connectAgent(t, gw.URL, member(rotated, "key"), "").call("host.whoami", `{}`, tenant)
	})

	t.Run("a handoff", func(t *testing.T) {
		a := connectAgent(t, gw.URL, "", "")
		handoff := a.call("signup", `{"name":"a","handoff":true}`)
		key := member(a.call("host.redeem", `{"handoff_token":"`+member(handoff, "handoff_token")+`"}`), "key")
		a.call("host.whoami", `{"tenant_key":"`+key+`"}`, member(handoff, "tenant"))
	})

	t.Run("the implicit tenant and tenant_key", func(t *testing.T) {
		a := connectAgent(t, gw.URL, "", "2025-11-25")
		first := a.call("host.tool.publish", echoOf("echo", "integer"))
		tenant, key := member(first, "onboarding", "tenant"), member(first, "onboarding", "tenant_key")
		a.call("host.whoami", `{}`, "tenant_key_missing", tenant)
		a.call("host.whoami", `{"tenant_key":"unknown"}`, "tenant_key_invalid")
		a.call("host.whoami", `{"tenant_key":7}`, "validation_failed")
		a.call("host.whoami", `{"tenant_key":"`+key+`","Other":1}`, "unknown_argument")
		if echoed := a.call(tenant+".echo", `{"tenant_key":"`+key+`","n":1}`, `"n":1`); strings.Contains(echoed, "tenant_key") {
			t.Errorf("the tool got %s", echoed)
		}
		anyone.Key("unknown").Call(t, "host.whoami", `{"tenant_key":"`+key+`"}`).Fails(t, 401, "bearer_invalid")
		anyone.Key(key).Call(t, "host.whoami", `{"tenant_key":"unknown"}`).OK(t)
		if prompts, err := a.ListPrompts(t.Context(), nil); err != nil || len(prompts.Prompts) > 0 {
			t.Error(prompts, err)
		}
	})

	t.Run("the personal URL", func(t *testing.T) {
		first := anyone.Call(t, "host.whoami", `{}`).OK(t).Text
		url, key := member(first, "onboarding", "url"), member(first, "onboarding", "tenant_key")
		for _, version := range []string{"", "2025-11-25"} {
			connectAgent(t, url, "", version).call("host.whoami", `{}`, member(first, "tenant"))
		}
		_, other := newTenant(t, gw)
		rig.NewClient(url).Key(other).Call(t, "host.whoami", `{}`).Fails(t, 200, "auth_conflict")
		rig.NewClient(url).Key(key).Call(t, "host.whoami", `{}`).OK(t)
		rig.NewClient(url).Call(t, "host.state.set", `{"key":"k","value":1,"tenant_key":"`+other+`"}`).Fails(t, 200, "auth_conflict")
		rig.NewClient(url).Call(t, "host.whoami", `{"tenant_key":"`+key+`"}`).OK(t)
		rig.NewClient(url).Key(key).Call(t, "host.whoami", `{"tenant_key":"`+other+`"}`).OK(t)
		// The tenant's own key is good in a header, and the cache must not make it good here.
		for _, bad := range []string{key, "hosturl_unknown"} {
			rig.NewClient(strings.TrimSuffix(gw.URL, "/mcp")+"/u/"+bad+"/mcp").RPC(t, "tools/list", `{}`).Fails(t, 404, "not_found")
		}
		anyone.Key(key).Call(t, "host.whoami", `{}`).OK(t)
		if health := rig.Get(t, url+"/health"); health.Status != http.StatusOK {
			t.Error(health)
		}
	})

	t.Run("publish, then list and call at once", func(t *testing.T) {
		tenant, key := newTenant(t, gw)
		a := connectAgent(t, gw.URL, key, "")
		if a.lists(tenant + ".echo") {
			t.Error("it is listed too early")
		}
		a.call("host.tool.publish", echoOf("echo", "integer"))
		a.call(tenant+".echo", `{"n":"7"}`, `"n":7`)
		a.call("host.tool_publish", echoOf("echo", "string"))
		a.call(tenant+".echo", `{"n":"7"}`, `"n":"7"`)
		a.call(tenant+".echo", `{"n":[]}`, "args_invalid")
		a.call("host.tool.publish", echoOf("second", "string"))
		if !a.lists(tenant+".second") || connectAgent(t, gw.URL, "", "").lists(tenant+".second") {
			t.Error("it is not listed for its owner alone")
		}
		if list := anyone.RPC(t, "tools/list", `{}`).OK(t); len(list.Body) >= 40_000 {
			t.Errorf("the list has %d bytes", len(list.Body))
		}
	})

	t.Run("idempotency", func(t *testing.T) {
		tenant, key := newTenant(t, gw)
		c := anyone.Key(key)
		c.Call(t, tenant+".echo", `{"idempotencyKey":"k"}`).Fails(t, 200, "tool_not_found")
		c.Call(t, "host.tool.publish", echoOf("echo", "string")).OK(t)
		if c.Call(t, tenant+".echo", `{"idempotencyKey":"k"}`).OK(t).Replayed() {
			t.Error("a refusal kept its key")
		}
		if !anyone.Call(t, tenant+".echo", `{"idempotencyKey":"k","tenant_key":"`+key+`"}`).OK(t).Replayed() {
			t.Error("the same call with the key in an argument ran again")
		}

		// Strangers at one address share no result, with a key or without.
		anyone.Call(t, "signup", `{"name":"a","idempotencyKey":"k"}`).OK(t)
		anyone.Call(t, "signup", `{"name":"a","idempotencyKey":"k"}`).Fails(t, 200, "already_done")
		if other, _ := newTenant(t, gw); other == tenant {
			t.Error("two signups gave one tenant")
		}

		published := c.Call(t, "host.tool.publish", `{"name":"raises","kind":"js","spec":{"source":"function main() { throw new Error('no') }"}}`)
		if published.Error == "sandbox_unavailable" {
			testkit.SkipOutsideCI(t, "%s", published.Detail)
		}
		published.OK(t)
		for _, retry := range []bool{false, true} {
			if c.Call(t, tenant+".raises", `{"idempotencyKey":"r"}`).Fails(t, 200, "tool_exception").Replayed() != retry {
				t.Errorf("a call that raised: replayed is not %v", retry)
			}
		}
	})

	t.Run("200 calls at once", func(t *testing.T) {
		tenant, key := newTenant(t, gw)
		c := anyone.Key(key)
		c.Call(t, "host.tool.publish", echoOf("echo", "string")).OK(t)
		var calls sync.WaitGroup
		for range 200 {
			calls.Go(func() { c.Call(t, tenant+".echo", `{}`).Fails(t, 200, "") })
		}
		calls.Wait()
	})

	t.Run("the operator's commands", func(t *testing.T) {
		tenant, key := newTenant(t, gw)
		d.operate(t, "plan", tenant, "pro")
		testkit.Contains(t, anyone.Key(key).Call(t, "host.whoami", `{}`).OK(t).Text, `"pro"`)
		d.operate(t, "disable", tenant)
		anyone.Key(key).Call(t, "host.tool.publish", echoOf("echo", "string")).Fails(t, 401, "tenant_disabled")
		testkit.Contains(t, d.operate(t, "tenants"), tenant+"  pro   disabled")
	})

	seen := rig.Get(t, gw.OpsURL+"/metrics").Body + rig.Get(t, gw.OpsURL+"/metrics/envoy").Body
	gw.Signal(syscall.SIGTERM)
	if code := gw.Wait(t); code != 0 {
		t.Errorf("exit code %d: %s", code, gw.Log())
	}
	for line := range strings.Lines(seen + gw.Log() + gw.Stdout()) {
		if strings.Contains(line, "hosturl_") || strings.Contains(line, "hostkey_") {
			t.Errorf("a key is in %s", line)
		}
	}
}

func TestAReloadAddsTheHostBesideAnotherSource(t *testing.T) {
	t.Parallel()
	dir, wiki := t.TempDir(), mcptest.Serve(t, mcptest.Mode{Stateless: true, JSON: true})
	const plain = "endpoints:\n- {name: plain, path: /plain, auth: none, sources: [{name: wiki, mcp: {url: '%[1]s'}}]}\n"
	const withHost = plain + `
- {name: open, path: /open, auth: host, list: search, sources: [{name: host, mcp: host}, {name: wiki, mcp: {url: '%[1]s'}}]}
- {name: staff, path: /staff, auth: {keys: keys.yaml}, sources: [{name: host, mcp: host}]}
- {name: renamed, path: /renamed, auth: {keys: keys.yaml}, sources: [{name: host, mcp: host}]}
- {name: guests, path: /guests, auth: {keys: guests.yaml}, sources: [{name: host, mcp: host}]}
`
	file := testkit.WriteFile(t, dir, "mcpgate.yaml", fmt.Sprintf(plain, wiki.URL))
	gw := newDeployment(t).run(t, "--config", file)
	at := func(path string) rig.Client { return rig.NewClient(strings.TrimSuffix(gw.URL, "/plain") + path) }
	created, err := rig.Command(t, "keys", "create", "alice", "--file", dir+"/keys.yaml").Output()
	if err != nil {
		t.Fatal(err)
	}
	holders, err := os.ReadFile(dir + "/keys.yaml")
	if err != nil {
		t.Fatal(err)
	}
	testkit.WriteFile(t, dir, "guests.yaml", string(holders))
	alice := strings.TrimSpace(string(created))
	testkit.WriteFile(t, dir, "mcpgate.yaml", fmt.Sprintf(withHost, wiki.URL))
	testkit.Eventually(t, "the host answers", func() bool { return at("/open").Call(t, "host.quickstart", `{}`).Error == "" })

	signedUp := at("/open").Call(t, "signup", `{"name":"a"}`).OK(t).Text
	key := member(signedUp, "key")
	at("/open").Call(t, "wiki_echo", `{}`).Fails(t, 401, "unauthorized")
	for _, wrapper := range []string{`{"name":"wiki_echo","tenant_key":%q,"arguments":{"a":1}}`, `{"name":"wiki_echo","arguments":{"a":1,"tenant_key":%q}}`} {
		if got := at("/open").Call(t, "call_tool", fmt.Sprintf(wrapper, key)).OK(t).Text; got != `{"a":1}` {
			t.Errorf("the other source got %s", got)
		}
	}
	if got := at("/open").Key(key).Call(t, "wiki_header", `{"name":"Authorization"}`).OK(t).Text; got != "" {
		t.Errorf("the other source got the key %s", got)
	}

	at("/staff").Call(t, "signup", `{"name":"a"}`).Fails(t, 401, "unauthorized")
	tenantAt := func(path string) string {
		return member(at(path).Key(alice).Call(t, "host.whoami", `{}`).OK(t).Text, "tenant")
	}
	if first, again, elsewhere := tenantAt("/staff"), tenantAt("/renamed"), tenantAt("/guests"); first != again || first == elsewhere {
		t.Errorf("alice is %s, then %s, and %s under another key file", first, again, elsewhere)
	}
}

func TestReplicasShareEverything(t *testing.T) {
	if databasetest.Postgres() == "" {
		t.Skip("`make postgres` runs it")
	}
	t.Parallel()
	d := newDeployment(t)
	one, other := d.run(t, "--host"), d.run(t, "--host")
	tenant, key := newTenant(t, one)
	a := connectAgent(t, other.URL, key, "")
	a.call("host.secret.set", `{"name":"token","value":"hidden"}`)
	testkit.Contains(t, one.Client().Key(key).Call(t, "host.secret.list", `{}`).OK(t).Text, "token")
	one.Client().Key(key).Call(t, "host.tool.publish", echoOf("echo", "integer")).OK(t)
	a.call(tenant+".echo", `{"n":1,"idempotencyKey":"k"}`, `"n":1`)
	if !a.lists(tenant+".echo") || !one.Client().Key(key).Call(t, tenant+".echo", `{"n":1,"idempotencyKey":"k"}`).OK(t).Replayed() {
		t.Error("the replicas do not share the tool and the idempotency record")
	}

	for _, refusal := range []struct{ key, redis, want string }{
		{strings.Repeat("cd", 32), d.redis, "master key"},
		{"", d.redis, "set MCPHOST_SECRET_KEY"},
		{strings.Repeat("ab", 32), "embedded", "not embedded"},
	} {
		p := testkit.Launch(t, rig.Command(t, "MCPHOST_SECRET_KEY="+refusal.key, "extproc", "--host", "--database", d.database,
			"--redis", refusal.redis, "--listen", "127.0.0.1:0", "--ops-listen", "127.0.0.1:0"))
		if p.Wait(t) != 1 || !strings.Contains(p.Log(), refusal.want) {
			t.Errorf("want %q in %s", refusal.want, p.Log())
		}
	}
}
