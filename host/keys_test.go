package host

import (
	"flag"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"mcpgate/host/api"
	"mcpgate/host/database/databasetest"
	"mcpgate/mcpcore"
)

// childKey returns the client of a key that c delegates for an hour, unless arguments say otherwise.
func childKey(c client, label, arguments string) client {
	c.t.Helper()
	if !strings.Contains(arguments, "ttl_s") {
		arguments += `,"ttl_s":3600`
	}
	return c.withKey(c.call("host.key.delegate", fmt.Sprintf(`{"label":%q,%s}`, label, arguments)).ok().text("key"))
}

const keyManager = `"scopes":["write","keys:manage"],"can_delegate":true`

func namesListedTo(c client) (names []string) {
	for tool := range mcpcore.Items(c.list()) {
		names = append(names, mcpcore.SelectText(tool, []string{"name"}))
	}
	return names
}

func TestKeysDelegation(t *testing.T) {
	t.Parallel()
	h := start(t, Options{})
	own := signUp(t, h)
	id := own.call("host.whoami", `{}`).text("tenant")
	for _, name := range []string{"aa", "bb"} {
		own.call("host.tool.publish", `{"name":"`+name+`","kind":"echo","spec":{"schema":{"type":"object"}}}`).ok()
	}

	made := own.call("host.key.delegate", `{"scopes":["tools:call"],"ttl_s":600,"label":" worker ","tools":["aa","`+id+`_aa"],"can_delegate":true}`).ok().
		has(`"label":"worker","parent":"own","scopes":["tools:call"],"tools":["`+id+`.aa"],"can_delegate":true,"expires_at":"20`, `"depth":1`)
	worker := own.withKey(made.text("key"))
	worker.call("host.whoami", `{}`).ok().has(id, `"delegated_key":{"label":"worker"`, made.json("expires_at"), id+".aa")
	worker.call(id+".aa", `{}`).ok()
	worker.call(id+".bb", `{}`).fails("permission_denied")
	worker.call("host.tool.call", `{"name":"bb"}`).fails("permission_denied")
	worker.call("host.state.get", `{"key":"a"}`).fails("permission_denied").has(`"scope":"state:read"`)
	if listed := namesListedTo(worker); !slices.Contains(listed, id+".aa") || slices.Contains(listed, id+".bb") {
		t.Errorf("the worker is shown %v", listed)
	}
	for label, arguments := range map[string]string{"reader": `"scopes":["read"]`, "none": `"scopes":["tools:call"],"tools":[]`} {
		c := childKey(own, label, arguments)
		if c.call(id+".aa", `{}`).fails("permission_denied"); slices.Contains(namesListedTo(c), id+".aa") {
			t.Errorf("%s is shown a tool that it cannot call", label)
		}
	}
	childKey(worker, "heir", `"scopes":["tools:read"],"ttl_s":60`).call("host.whoami", `{}`).has(`"parent":"worker"`, id+".aa", `"depth":2`)

	for _, refused := range []struct {
		by                    client
		arguments, code, says string
	}{
		{worker, `"scopes":["tools:write"],"ttl_s":60`, "scope_escalation", `"excess":{"kind":"scope","value":"tools:write"}`},
		{worker, `"scopes":["tools:call"],"ttl_s":60,"tools":["bb"]`, "scope_escalation", `"kind":"tool"`},
		{worker, `"scopes":["tools:call"],"ttl_s":601`, "scope_escalation", `"kind":"ttl"`},
		{own, `"scopes":["secrets:write"],"ttl_s":60`, "scope_escalation", "secrets"},
		{own, `"scopes":["mcp"],"ttl_s":60`, "scope_escalation", "secrets"},
		{own, `"scopes":["admin"],"ttl_s":60`, "scope_escalation", "operator"},
		{own, `"scopes":["any"],"ttl_s":60`, "args_invalid", "state:read"},
		{own, `"scopes":["can_delegate"],"ttl_s":60`, "args_invalid", "scopes"},
		{own, `"scopes":[""],"ttl_s":60`, "args_invalid", "scopes"},
		{own, `"scopes":["read"],"ttl_s":59`, "args_invalid", "ttl_s"},
		{own, `"scopes":["read"],"ttl_s":9223372036854775807`, "quota_exceeded", "delegated_ttl_max_s"},
		{own, `"scopes":["read"],"ttl_s":60,"tools":["host.state.get"]`, "args_invalid", "scopes decide"},
		{own, `"scopes":["read"],"ttl_s":60,"label":"worker"`, "label_taken", "worker"},
		{own, `"scopes":["read"],"ttl_s":60,"label":"URL"`, "label_taken", "personal URL"},
		{own, `"scopes":["read"],"ttl_s":60,"label":"login:a"`, "args_invalid", "label"},
		{own, `"scopes":["read"],"ttl_s":60,"label":"a\u0000"`, "args_invalid", "label"},
		{anonymous(t, h).with("X-Mcpgate-Caller", "a"), `"scopes":["read"],"ttl_s":60`, "permission_denied", "no keys"},
	} {
		refused.by.call("host.key.delegate", "{"+refused.arguments+"}").fails(refused.code).has(refused.says)
	}

	codes := atOnce(10, func(int) answer { return own.call("host.key.delegate", `{"scopes":["read"],"ttl_s":60}`) })
	if codes[""] != 6 || codes["quota_exceeded"] != 4 {
		t.Errorf("with six keys left: %v", codes)
	}
	own.call("billing.status", `{}`).ok().has(`"delegated_keys_max":{"used":10,"limit":10}`)
}

func TestKeysOfChildrenReachNoSecret(t *testing.T) {
	t.Parallel()
	own := signUp(t, start(t, Options{}))
	own.call("host.secret.set", `{"name":"token","value":"hunter2"}`).ok()
	child, byURL := childKey(own, "a", keyManager), own.withKey(keyInURL(t, own.call("host.key.rotate", `{}`).ok().text("url")))
	for _, secret := range []string{"token", "missing"} {
		spec := `"kind":"http","spec":{"method":"GET","url":"https://127.0.0.1/","headers":{"A":"{{ secret.` + secret + ` }}"}}`
		child.call("host.tool.publish", `{"name":"aa",`+spec+`}`).fails("permission_denied")
		child.call("host.spec.test", `{"invocations":[{}],`+spec+`}`).fails("permission_denied")
	}
	child.call("host.tool.publish", `{"name":"aa","kind":"js","spec":{"source":"function main(){}","secrets":["token"]}}`).has("name a secret")
	byURL.call("host.secret.list", `{}`).ok()
}

func TestKeysEnd(t *testing.T) {
	t.Parallel()
	h := start(t, Options{})
	own := signUp(t, h)
	rotate := func() (byURL client) {
		rotated := own.call("host.key.rotate", `{}`).ok()
		own = own.withKey(rotated.text("key"))
		return own.withKey(keyInURL(t, rotated.text("url")))
	}
	kept, byURL := childKey(own, "kept", keyManager), rotate()
	fromURL := childKey(byURL, "from-url", keyManager)
	own.call("host.key.list", `{}`).ok().has(`{"keys":[{"label":"own","scopes":["mcp"],"tools":null`, `"label":"url","parent":"own"`, `"children":[{"label":"from-url"`)
	own.call("host.key.revoke", `{"label":"own","cascade":true}`).fails("permission_denied")
	own.call("host.key.revoke", `{"label":"\u0000"}`).fails("key_not_found")

	byURL = rotate()
	kept.call("host.whoami", `{}`).ok()
	fromURL.call("host.whoami", `{}`).fails("key_revoked")
	own.call("host.key.revoke", `{"label":"url"}`).ok().has(`{"revoked":1,"labels":["url"]}`)
	own.call("host.key.revoke", `{"label":"url"}`).ok().has(`{"revoked":0,"labels":[]}`)
	byURL.with("X-Mcpgate-Key-From", "path").call("host.whoami", `{}`).fails("key_revoked")
	rotate().call("host.whoami", `{}`).ok()

	_, before := kept.identify()
	execute(t, h, `UPDATE keys SET expires_at = expires_at - 3600000 WHERE label = 'kept'`)
	kept.call("host.whoami", `{}`).fails("key_expired")
	again := childKey(own, "kept", keyManager)
	kept.call("host.whoami", `{}`).fails("bearer_invalid")
	if _, after := again.identify(); before.text("delegated_key") == "" || after.text("delegated_key") == before.text("delegated_key") {
		t.Errorf("a label's two keys are identified as %s and %s", before.value, after.value)
	}

	runChore(t, h, "prune keys", time.Now().Add(6*24*time.Hour))
	fromURL.call("host.whoami", `{}`).fails("key_revoked")
	runChore(t, h, "prune keys", time.Now().Add(8*24*time.Hour))
	fromURL.call("host.whoami", `{}`).fails("bearer_invalid")

	last := childKey(own, "last", keyManager)
	if _, err := h.Tenants.ResetKey(t.Context(), own.call("host.whoami", `{}`).ok().text("tenant")); err != nil {
		t.Fatal(err)
	}
	last.call("host.whoami", `{}`).fails("bearer_invalid")
}

func TestKeysThatHaveEndedAreBounded(t *testing.T) {
	t.Parallel()
	h := start(t, Options{})
	own := signUp(t, h)
	execute(t, h, `WITH RECURSIVE n (i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 150)
		INSERT INTO keys (tenant, label, hash, created_at, expires_at) SELECT id, 'k' || i, 'h' || i, 0, `+fmt.Sprint(time.Now().UnixMilli())+` - i FROM tenants, n`)
	childKey(own, "new", keyManager)
	var rows int
	if _, err := h.DB.Get(t.Context(), &rows, `SELECT count(*) FROM keys`); rows != 102 {
		t.Errorf("%d keys are stored (%v)", rows, err)
	}
}

// The caller is authenticated before the key ends, and delegates after: the order in which a race would do harm.
func TestKeysThatEndDuringACallLeaveNoChild(t *testing.T) {
	t.Parallel()
	h := start(t, Options{})
	own := signUp(t, h)
	id := own.call("host.whoami", `{}`).text("tenant")
	overtaken := func(c client, end func()) {
		t.Helper()
		r := readRequest(c.header)
		if err := h.authenticate(t.Context(), r); err != nil {
			t.Fatal(err)
		}
		end()
		if made, err := h.parts.Find("host.key.delegate").Call(t.Context(), &r.caller, []byte(`{"scopes":["read"],"ttl_s":60}`)); err == nil {
			t.Errorf("%s made %s", r.caller.Key, made)
		}
	}
	overtaken(childKey(childKey(own, "a", keyManager), "b", keyManager+`,"ttl_s":600`), func() { own.call("host.key.revoke", `{"label":"a","cascade":true}`).ok() })
	overtaken(childKey(own, "c", keyManager), func() {
		own.call("host.key.revoke", `{"label":"c"}`).ok()
		childKey(own, "c", keyManager)
	})
	overtaken(own, func() { _, _ = h.Tenants.ResetKey(t.Context(), id) })
}

// keyReplicas are two on PostgreSQL, and one twice on SQLite.
func keyReplicas(t *testing.T, o Options) [2]*Host {
	o.Database = databasetest.Migrated(t)
	first := start(t, o)
	if databasetest.Postgres() == "" {
		return [2]*Host{first, first}
	}
	return [2]*Host{first, start(t, o)}
}

func TestKeysRevokedWhileTheyDelegateElsewhere(t *testing.T) {
	t.Parallel()
	replicas := keyReplicas(t, Options{})
	own := signUp(t, replicas[0])
	for range 10 {
		parent, made := childKey(childKey(own, "a", keyManager), "b", keyManager+`,"ttl_s":600`), make([]answer, 5)
		parent.host = replicas[1]
		atOnce(len(made)+1, func(i int) answer {
			if i == len(made) {
				return own.call("host.key.revoke", `{"label":"a","cascade":true}`)
			}
			made[i] = parent.call("host.key.delegate", `{"scopes":["read"],"ttl_s":60}`)
			return made[i]
		})
		for _, a := range made {
			if !a.failed {
				a = parent.withKey(a.text("key")).call("host.whoami", `{}`)
			}
			a.fails("key_revoked")
		}
	}
}

// opens is what each scope's name says, written out apart from the code.
var opens = map[api.Scope]string{
	"tools:read": "tools:read", "tools:call": "tools:call tools:read", "tools:write": "tools:write tools:call tools:read",
	"state:read": "state:read", "state:write": "state:write state:read", "messages:read": "messages:read", "messages:write": "messages:write messages:read",
	"keys:manage": "keys:manage",
	"read":        "read tools:read state:read messages:read",
	"write":       "write read tools:write tools:call tools:read state:write state:read messages:write messages:read",
}

// A modelKey is what a key should be.
type modelKey struct {
	client
	label       string
	parent      *modelKey
	opens       []string
	tools       []string // nil for any
	ttl, depth  int
	canDelegate bool
	revoked     bool
}

func (k *modelKey) isAtOrBelow(other *modelKey) bool {
	return k == other || k.parent != nil && k.parent.isAtOrBelow(other)
}

// A modelTenant runs random calls, each on a random replica, and says how each must end.
type modelTenant struct {
	*rapid.T
	replicas [2]*Host
	id       string
	keys     []*modelKey
}

func (m *modelTenant) expect(k *modelKey, tool, arguments string, codes ...string) answer {
	k.host = m.replicas[rapid.IntRange(0, 1).Draw(m.T, "replica")]
	if k.revoked {
		codes = []string{"key_revoked"}
	} else if len(codes) == 0 {
		codes = []string{""}
	}
	a := k.call(tool, arguments)
	if !slices.Contains(codes, a.text("error")) {
		m.Fatalf("%s %s by %s gave %s, want one of %q", tool, arguments, k.label, a.value, codes)
	}
	return a
}

func (m *modelTenant) live(below *modelKey) []*modelKey {
	return slices.DeleteFunc(slices.Clone(m.keys), func(k *modelKey) bool { return k.revoked || !k.isAtOrBelow(below) })
}

// mostly draws from likely four times in five, so that trees grow deep and refusals still occur.
func mostly[T any](t *rapid.T, likely, all []T) T {
	if len(likely) == 0 || rapid.IntRange(0, 4).Draw(t, "stray") == 4 {
		likely = all
	}
	return likely[rapid.IntRange(0, len(likely)-1).Draw(t, "choice")]
}

func (m *modelTenant) delegate() {
	parent := mostly(m.T, m.keys[len(m.keys)-1:], m.keys)
	child := &modelKey{label: fmt.Sprint("k", len(m.keys)), parent: parent, tools: parent.tools, depth: parent.depth + 1, canDelegate: mostly(m.T, []bool{true}, []bool{true, false})}
	child.ttl = parent.ttl + mostly(m.T, []int{-1000}, []int{-1000, 1000})
	exceeds := child.ttl > parent.ttl && parent.depth > 0 || child.depth > 3

	var scopes []string
	for range rapid.IntRange(1, 3).Draw(m.T, "scopes") {
		scope := mostly(m.T, parent.opens, m.keys[0].opens)
		scopes, child.opens = append(scopes, scope), append(child.opens, strings.Fields(opens[api.Scope(scope)])...)
		exceeds = exceeds || !slices.Contains(parent.opens, scope)
	}
	arguments := fmt.Sprintf(`{"label":%q,"scopes":%s,"ttl_s":%d,"can_delegate":%v`, child.label, marshal(scopes), child.ttl, child.canDelegate)
	if rapid.Bool().Draw(m.T, "limits tools") {
		tool := mostly(m.T, parent.tools, []string{"aa", "bb"})
		child.tools, arguments = []string{tool}, arguments+`,"tools":["`+tool+`"]`
		exceeds = exceeds || parent.tools != nil && !slices.Contains(parent.tools, tool)
	}
	var codes []string
	if exceeds {
		codes = append(codes, "scope_escalation")
	}
	if len(m.live(m.keys[0])) > 10 {
		codes = append(codes, "quota_exceeded")
	}
	if !parent.canDelegate {
		codes = []string{"permission_denied"}
	}
	if made := m.expect(parent, "host.key.delegate", arguments+"}", codes...); !made.failed {
		child.client = parent.withKey(made.text("key"))
		m.keys = append(m.keys, child)
	}
}

func (m *modelTenant) revoke() {
	by, target, cascade := mostly(m.T, m.keys[:1], m.keys), mostly(m.T, m.keys[1:], m.keys), rapid.Bool().Draw(m.T, "cascade")
	ending, code := m.live(target), ""
	switch {
	case !slices.Contains(by.opens, "keys:manage"), by == target && by.depth == 0:
		code = "permission_denied"
	case !target.isAtOrBelow(by):
		code = "key_not_found"
	case len(ending) > 1 && !cascade:
		code = "has_children"
	}
	if a := m.expect(by, "host.key.revoke", fmt.Sprintf(`{"label":%q,"cascade":%v}`, target.label, cascade), code); !a.failed {
		if a.json("revoked") != fmt.Sprint(len(ending)) {
			m.Fatalf("got %s, want %d keys revoked", a.value, len(ending))
		}
		for _, k := range ending {
			k.revoked = true
			m.expect(k, "host.whoami", `{}`)
		}
	}
}

// check has every key try what it may and may not do.
func (m *modelTenant) check() {
	deniedUnless := func(allowed bool, otherwise string) string {
		if allowed {
			return otherwise
		}
		return "permission_denied"
	}
	for _, k := range m.keys {
		m.expect(k, "host.state.list", `{}`, deniedUnless(slices.Contains(k.opens, "state:read"), ""))
		m.expect(k, "host.secret.list", `{}`, deniedUnless(k.depth == 0, ""))
		for _, tool := range []string{"aa", "bb"} {
			m.expect(k, m.id+"."+tool, `{}`, deniedUnless(slices.Contains(k.opens, "tools:call") && (k.tools == nil || slices.Contains(k.tools, tool)), "tool_not_found"))
		}
		if list := m.expect(k, "host.key.list", `{}`, deniedUnless(slices.Contains(k.opens, "keys:manage"), "")); !list.failed {
			for _, other := range m.keys {
				if listed := strings.Contains(string(list.value), `"label":"`+other.label+`"`); listed != slices.Contains(m.live(k), other) {
					m.Fatalf("%s lists %s: %v", k.label, other.label, listed)
				}
			}
		}
	}
}

func init() { _ = flag.Set("rapid.seed", "1") } // A seed on the command line replaces this one.

func TestKeysInRandomTrees(t *testing.T) {
	t.Parallel()
	replicas := keyReplicas(t, Options{SignupsPerHour: 1_000_000})
	var everything []string
	for _, scope := range slices.Sorted(maps.Keys(opens)) {
		everything = append(everything, string(scope))
	}
	deepest := 0
	rapid.Check(t, func(rt *rapid.T) {
		own := &modelKey{client: signUp(t, replicas[0]), label: "own", opens: everything, ttl: 10_000, canDelegate: true}
		m := &modelTenant{T: rt, replicas: replicas, id: own.call("host.whoami", `{}`).text("tenant"), keys: []*modelKey{own}}
		for range 10 {
			mostly(rt, []func(){m.delegate}, []func(){m.revoke})()
		}
		m.check()
		deepest = max(deepest, m.keys[len(m.keys)-1].depth)
	})
	if deepest != 3 {
		t.Errorf("the deepest key lay at %d", deepest)
	}
}
