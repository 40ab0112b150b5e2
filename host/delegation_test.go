package host

import (
	"fmt"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"mcpgate/host/runner/runnertest"
	"mcpgate/internal/testkit"
)

func (c party) shareByURL(name string) string {
	c.t.Helper()
	return c.call("host.tool.share", `{"name":"`+name+`","visibility":"url"}`).ok().text("url")
}

// greetAt calls a tool's URL from an address.
func greetAt(t *testing.T, h *Host, url, from string, status int) answer {
	t.Helper()
	request, response := httptest.NewRequest("POST", url, strings.NewReader(aGreeting)), httptest.NewRecorder()
	request.RemoteAddr = from
	if h.Pages().ServeHTTP(response, request); response.Code != status {
		t.Errorf("got %d %s, want %d", response.Code, response.Body, status)
	}
	return answer{t: t, value: response.Body.Bytes()}
}

func TestCodeDoesNoMoreThanItsPublisher(t *testing.T) {
	t.Parallel()
	h := start(t, Options{Runner: runnertest.New(t)})
	own := newParty(t, h)
	own.call("host.state.set", `{"key":"a","value":"kept"}`).ok()
	code := source(`function main(args) { return args.tool ? mcphost.call(args.tool, {}) : args.set ? mcphost.state.set("a", 1) : mcphost.state.get("a"); }`, "")
	own.publish("reader", "js", code).ok()
	own.publish("private", "js", code).ok()
	child := childKey(own.client, "a", `"scopes":["tools:write"],"tools":["scratch","reader","copy"]`)
	child.publish("scratch", "js", code).ok()
	child.call("host.tool.fork", `{"owner":"`+own.id+`","tool":"reader","as":"copy"}`).ok()
	for _, a := range []answer{
		child.run("scratch", `{}`), own.run("scratch", `{}`), child.run("copy", `{}`),
		child.call("host.tool.test", `{"name":"scratch","args":{}}`), child.call("host.spec.test", `{"kind":"js","spec":`+code+`,"invocations":[{}]}`),
	} {
		a.has("lacked the scope state:read").lacks("kept")
	}
	child.run("scratch", `{"tool":"private"}`).fails("tool_exception").has("was limited to the tools")
	child.run("scratch", `{"tool":"reader"}`).ok().has("kept")
	own.call("host.tool.history", `{"name":"scratch"}`).has(`"limited_to":{"scopes":["tools:write"],"tools":["` + own.id)

	childKey(own.client, "b", `"scopes":["tools:write","state:read"]`).publish("scratch", "js", code).ok()
	own.run("scratch", `{"tool":"private"}`).ok().has("kept")
	own.run("scratch", `{}`).ok().has("kept")
	own.run("scratch", `{"set":true}`).has("lacked the scope state:write")
}

func TestSharesEndWithTheirKey(t *testing.T) {
	t.Parallel()
	h, replica := sharingHosts(t)
	for _, ending := range []string{"revoked", "expired", "rotated"} {
		own, user := newParty(t, h), newParty(t, replica)
		key := party{childKey(own.client, ending, keyManager), own.id}
		if ending == "rotated" {
			rotated := own.call("host.key.rotate", `{}`).ok()
			own.client, key.client = own.withKey(rotated.text("key")), own.withKey(keyInURL(t, rotated.text("url")))
		}
		public, kept := key.shareEcho("open", toEveryone), own.shareEcho("kept", toEveryone)
		key.publish("say", "echo", echoSpec).ok()
		url, invite := key.shareByURL("say"), key.call("host.invite.create", `{"share":["say"]}`).ok().text("url")
		user.atInvite(invite).call(own.id+".say", aGreeting).ok()
		user.call(public, aGreeting).ok()
		greetAt(t, replica, url, "192.0.2.1", 200)

		switch ending {
		case "revoked":
			own.call("host.key.revoke", `{"label":"revoked"}`).ok()
		case "expired":
			execute(t, h, `UPDATE keys SET expires_at = expires_at - 3600000 WHERE label = 'expired'`)
		default:
			own.client = own.withKey(own.call("host.key.rotate", `{}`).ok().text("key"))
		}
		greetAt(t, replica, url, "192.0.2.1", 404)
		user.call(public, aGreeting).fails("share_revoked")
		user.call(own.id+".say", aGreeting).fails("share_revoked")
		user.call("host.whoami", `{}`).lacks(own.id)
		user.toolList().lacks(own.id)
		user.call(kept, aGreeting).ok()
		anonymous(t, h).atInvite(invite).call("host.whoami", `{}`).fails("invite_invalid")
		own.call("host.invite.list", `{}`).ok().lacks(invite)
		own.call("billing.status", `{}`).has(`"invites_max":{"used":0,`, `"shared_tools_max":{"used":1,`)
		runChore(t, h, "prune shares", time.Now())
		own.call("host.group.list", `{}`).ok().lacks(user.id)
	}
}

func TestLinksPassToNoOtherKey(t *testing.T) {
	t.Parallel()
	h := start(t, Options{})
	own := newParty(t, h)
	child := party{childKey(own.client, "a", keyManager), own.id}
	own.publish("say", "echo", echoSpec).ok()
	childs := child.shareByURL("say")
	url, invite := own.shareByURL("say"), own.call("host.invite.create", `{"share":["say"]}`).ok().text("url")
	greetAt(t, h, childs, "192.0.2.1", 404)
	child.call("host.invite.list", `{}`).ok().has(`"share":["say"]`).lacks(invite)

	standing := own.call("host.whoami", `{}`).text("invite_url")
	if _, err := h.Tenants.ResetKey(t.Context(), own.id); err != nil {
		t.Fatal(err)
	}
	greetAt(t, h, url, "192.0.2.1", 404)
	for _, ended := range []string{invite, standing} {
		anonymous(t, h).atInvite(ended).call("host.whoami", `{}`).fails("invite_invalid")
	}
}

func TestVersionsWithSecretsAreClosedToADelegatedKey(t *testing.T) {
	t.Parallel()
	u := newUpstream(t, reflectRequest)
	own := newParty(t, start(t, u.options))
	own.call("host.secret.set", `{"name":"token","value":"hunter2"}`).ok()
	own.publish("get", "http", u.spec("GET", "/", `,"headers":{"A":"{{ secret.token }}"}`)).ok()
	child := childKey(own.client, "a", keyManager)
	child.call("host.tool.call", `{"name":"get","version":1}`).ok()
	child.call("host.tool.share", `{"name":"get",`+toEveryone+`}`).fails("permission_denied")
	child.call("host.invite.create", `{"share":["get"]}`).fails("permission_denied")
	child.call("host.tool.unshare", `{"name":"get"}`).ok()

	own.publish("get", "echo", echoSpec).ok()
	for tool, more := range map[string]string{"call": `"version":1`, "rollback": `"version":1`, "diff": `"from":1,"to":2`} {
		child.call("host.tool."+tool, `{"name":"get",`+more+`}`).fails("permission_denied").lacks("token")
	}
	own.call("host.tool.rollback", `{"name":"get","version":1}`).ok()
	child.call("host.tool.rollback", `{"name":"get","version":2}`).ok()
}

func TestURLsLeaveTheOwnerItsShare(t *testing.T) {
	t.Parallel()
	u := newUpstream(t, reflectRequest)
	registry := prometheus.NewRegistry()
	u.options.Metrics, u.options.PlanFile = registry, testkit.WriteFile(t, t.TempDir(), "plans.yaml", "plans: {free: {calls_per_day: 10}}")
	h := start(t, u.options)
	own := newParty(t, h)
	own.publish("say", "echo", echoSpec).ok()
	own.publish("get", "http", u.spec("GET", "/?q={{ msg }}", "")).ok()
	say, get := own.shareByURL("say"), own.shareByURL("get")

	execute(t, h, fmt.Sprintf(`INSERT INTO calls (tenant, id, parent, tool, version, started_at, slot_until, expires_at, outcome)
		SELECT '%s', column1, '', '', 0, 0, %d, %[2]d, '' FROM (VALUES ('a'), ('b'), ('c')) AS ids`, own.id, time.Now().Add(time.Hour).UnixMilli()))
	greetAt(t, h, get, "192.0.2.1", 429).has("concurrency_exceeded")
	own.run("get", aGreeting).ok()
	execute(t, h, `DELETE FROM calls`)

	for i := range 5 {
		from := fmt.Sprint("192.0.2.", i)
		greetAt(t, h, say, from, 200)
		greetAt(t, h, get, from, 429).has("your address")
	}
	greetAt(t, h, say, "192.0.2.9", 429).has("URLs have had their calls")
	own.run("say", aGreeting).ok()
	scrape := httptest.NewRecorder()
	promhttp.HandlerFor(registry, promhttp.HandlerOpts{}).ServeHTTP(scrape, httptest.NewRequest("GET", "/", nil))
	testkit.Contains(t, scrape.Body.String(), `mcpgate_host_calls_total{code="ok",kind="echo",tool="url"} 5`)
}

func TestAChangeInPrivateIsAnnounced(t *testing.T) {
	t.Parallel()
	h := start(t, Options{})
	owner, member, scheduler := newParty(t, h), newParty(t, h), newParty(t, h)
	notices := func(p party, want int) {
		t.Helper()
		if inbox := p.call("host.msg.inbox", `{}`).ok().value; strings.Count(string(inbox), "tool_changed") != want {
			t.Errorf("the inbox has %s, want %d notices", inbox, want)
		}
	}
	owner.makeTeam(member)
	owner.publish("say", "echo", `{"schema":{}}`).ok()
	owner.shareEcho("say", toTheTeam)
	owner.share("say", toTheTeam)
	notices(member, 0)
	for i, hide := range []string{"unshare", "remove"} {
		owner.call("host.tool."+hide, `{"name":"say"}`).ok()
		owner.publish("say", "echo", `{"schema":{"title":"`+hide+`"}}`).ok()
		notices(member, i)
		owner.share("say", toTheTeam)
		notices(member, i+1)
	}
	scheduler.call("host.trigger.set", `{"schedule":"@yearly","tool":"`+owner.share("say", toEveryone)+`"}`).ok()
	owner.publish("say", "echo", echoSpec).ok()
	notices(scheduler, 1)
}

func TestSharingAsPeopleTryIt(t *testing.T) {
	t.Parallel()
	h := start(t, Options{})
	owner, member := newParty(t, h), newParty(t, h)
	owner.makeTeam(member)
	owner.publish("say", "echo", echoSpec).ok()
	name := owner.share(owner.id+"_say", toTheTeam)
	owner.call("host.tool.share", `{"name":"say","visibility":"private"}`).fails("args_invalid").has("host.tool.unshare")
	owner.call("host.group.remove", `{"name":"team"}`).fails("args_invalid").has("has members")
	owner.call("host.group.remove", `{"name":"team","namespace":"`+member.id+`"}`).ok()
	owner.call("host.group.remove", `{"name":"team"}`).has(`{"name":"team","removed":true}`)
	owner.call("host.group.list", `{}`).has(`"groups":[]`)
	owner.makeTeam(member)
	member.call(name, aGreeting).fails("tool_not_found")
}

func TestSignupIsListedOnlyWhereItsKeyCanBeUsed(t *testing.T) {
	t.Parallel()
	c := signUp(t, start(t, Options{}))
	c.toolList().lacks(`"name":"signup"`, `"name":"host.redeem"`, "tenant_key")
	c.with("X-Mcpgate-Key-From", "argument").toolList().has(`"name":"signup"`, `"name":"host.redeem"`)
	c.call("signup", `{"name":"a"}`).ok().has("in its place").lacks("tenant_key")
}

func TestStatusLeavesOutWhatIsOff(t *testing.T) {
	t.Parallel()
	answer{t: t, value: marshal(start(t, Options{}).status.Current())}.has(`"mcp"`, `"exec"`).lacks("billing", "claim")
}
