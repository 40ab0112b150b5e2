package host

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"mcpgate/host/database/databasetest"
	"mcpgate/host/runner/runnertest"
	"mcpgate/internal/testkit"
	"mcpgate/mcpcore"
)

// A party is a tenant that knows its namespace.
type party struct {
	client
	id string
}

func newParty(t *testing.T, h *Host) party {
	t.Helper()
	c := anonymous(t, h)
	made := c.call("signup", `{"name":"test"}`).ok()
	return party{c.withKey(made.text("key")), made.text("tenant")}
}

// sharingHosts returns two replicas, which on SQLite are one.
func sharingHosts(t *testing.T) (one, other *Host) {
	t.Helper()
	o := Options{Database: databasetest.Migrated(t), SignupsPerHour: 100}
	one = start(t, o)
	if databasetest.Postgres() == "" {
		return one, one
	}
	return one, start(t, o)
}

// share takes the arguments that follow the name, and returns the tool's full name.
func (c party) share(name, more string) string {
	c.t.Helper()
	return c.call("host.tool.share", fmt.Sprintf(`{"name":%q,%s}`, name, more)).ok().text("name")
}

func (c party) shareEcho(name, more string) string {
	c.t.Helper()
	c.publish(name, "echo", echoSpec).ok()
	return c.share(name, more)
}

func (c party) makeTeam(members ...party) {
	c.t.Helper()
	c.call("host.group.create", `{"name":"team"}`).ok()
	for _, member := range members {
		c.call("host.group.add", `{"name":"team","namespace":"`+member.id+`"}`).ok()
	}
}

func (c client) toolList() answer { return answer{t: c.t, value: c.list()} }

const (
	toEveryone = `"visibility":"public"`
	toTheTeam  = `"visibility":"group","group":"team"`
	aGreeting  = `{"msg":"hi"}`
)

func TestSharesHoldFromTheNextCall(t *testing.T) {
	t.Parallel()
	h, replica := sharingHosts(t)
	owner, member, stranger := newParty(t, h), newParty(t, replica), newParty(t, replica)
	name := owner.id + ".say"
	missing := string(stranger.call(name, aGreeting).fails("tool_not_found").value)
	wantMissing := func(p party) {
		t.Helper()
		for _, a := range []answer{p.call(name, aGreeting), p.call("host.tool.spec_shared", `{"tool":"`+name+`"}`), p.call("host.tool.fork", `{"owner":"`+owner.id+`","tool":"say","as":"mine"}`)} {
			if string(a.value) != missing {
				t.Errorf("got %s, want %s", a.value, missing)
			}
		}
	}
	owner.publish("say", "echo", echoSpec).ok()
	wantMissing(member)
	owner.call("host.tool.share", `{"name":"say",`+toTheTeam+`}`).fails("group_not_found")
	owner.call("host.tool.share", `{"name":"say",`+toEveryone+`,"group":"team"}`).fails("args_invalid")
	owner.makeTeam(member)
	owner.call("host.group.add", `{"name":"team","namespace":"t_00000000"}`).fails("tenant_not_found")
	owner.call("host.group.list", `{}`).has(`{"groups":[{"name":"team","members":["` + member.id + `"]}]}`)
	membership := `{"name":"team","namespace":"` + member.id + `"}`

	for _, step := range []struct{ undo, redo func() }{
		{func() { owner.call("host.tool.unshare", `{"name":"say"}`).has(`"private"`) }, func() { owner.share("say", toTheTeam) }},
		{func() { owner.call("host.group.remove", membership).has(`"removed":true`) }, func() { owner.call("host.group.add", membership).ok() }},
		{func() { _ = h.Tenants.SetDisabled(t.Context(), owner.id, true) }, func() { _ = h.Tenants.SetDisabled(t.Context(), owner.id, false) }},
		{func() {
			owner.call("host.tool.remove", `{"name":"say"}`).ok()
			owner.publish("say", "echo", echoSpec).ok()
		}, func() { owner.share("say", toTheTeam) }},
	} {
		step.redo()
		member.call(name, aGreeting).ok().has("hi")
		member.toolList().has(name)
		wantMissing(stranger)
		step.undo()
		member.call(name, aGreeting).fails("share_revoked")
		member.toolList().lacks(name)
		wantMissing(stranger)
		step.redo()
	}
	owner.call("host.tool.list", `{}`).has(`"visibility":"group"`, `"group":"team"`)
	if owner.callsToday() != "0" || member.callsToday() != "4" {
		t.Errorf("the owner has paid for %s calls, and the member for %s", owner.callsToday(), member.callsToday())
	}
	owner.share("say", `"visibility":"url"`)
	runChore(t, h, "prune shares", time.Now().Add(8*24*time.Hour))
	wantMissing(member)

	owner.share("say", toEveryone)
	stranger.call(owner.id+"_say", aGreeting).ok()
	stranger.run(owner.id+"_say", aGreeting).ok()
	stranger.toolList().lacks(name)
	stranger.call("host.tool.spec_shared", `{"tool":"`+name+`"}`).fails("spec_not_exposed").has(`"args_schema":{"properties":{"msg"`)
	for _, tool := range []string{"test", "logs", "history", "remove", "unshare"} {
		stranger.call("host.tool."+tool, `{"name":"`+name+`"}`).fails("tool_not_found")
	}
	owner.publish("say", "echo", echoSpec).ok()
	stranger.call("host.tool.call", `{"name":"`+name+`","version":2}`).fails("permission_denied")
	owner.share("say", toEveryone+`,"scopes":["read_source"]`)
	stranger.call(name, aGreeting).fails("scope_missing").has(`"required":"call","granted":["read_source"]`)
}

func TestAStrangerPutsNothingInAList(t *testing.T) {
	t.Parallel()
	h := start(t, Options{})
	owner, member, flooded := newParty(t, h), newParty(t, h), newParty(t, h)
	owner.makeTeam(member)
	name := owner.shareEcho("say", toTheTeam+`,"description":"Says\u202e it\nback"`)
	member.toolList().lacks(owner.id)
	member.call("host.whoami", `{}`).has(`"shared_tools":[{"name":"` + name + `","owner":"` + owner.id + `","via":"group:team"`)
	member.call(name, aGreeting).ok()
	member.toolList().has(`"Shared by `+owner.id+`, who wrote: Says it back"`, `"required":["msg"]`)

	for i := range 2 { // together they share more tools than a list takes
		crowd := newParty(t, h)
		_ = h.Tenants.SetPlan(t.Context(), crowd.id, "pro")
		crowd.makeTeam(flooded)
		for n := range 26 {
			crowd.shareEcho(fmt.Sprint("tool", n), toTheTeam)
		}
		flooded.call(crowd.id+".tool0", aGreeting).ok()
		if listed := strings.Count(string(flooded.list()), "Shared by"); listed != min(26*(i+1), 50) {
			t.Errorf("%d shared tools are listed", listed)
		}
	}
	owner.publish("say", "echo", `{"schema":{"description":"`+strings.Repeat("long ", 4000)+`"}}`).ok()
	member.toolList().has(name).lacks("long long")
	member.call("host.group.leave", `{"owner":"`+owner.id+`"}`).has(`"left":["team"]`)
	member.call(name, aGreeting).fails("share_revoked")
	owner.makeTeam(member)
	member.toolList().lacks(owner.id)
}

func TestSharingLimitsAreExact(t *testing.T) {
	t.Parallel()
	h, replica := sharingHosts(t)
	owner, caller := newParty(t, h), newParty(t, h)
	on := func(p party, i int) party { return p.at([]*Host{h, replica}[i%2]) }
	name := owner.shareEcho("say", toEveryone+`,"rate_per_hour_per_caller":3`)
	hour := time.Now().Truncate(time.Hour)
	codes := atOnce(8, func(i int) answer { return on(caller, i).call(name, aGreeting) })
	if (codes[""] != 3 || codes["quota_caller"] != 5 || caller.callsToday() != "3") && hour.Equal(time.Now().Truncate(time.Hour)) {
		t.Errorf("with a limit of 3: %v, and %s were paid for", codes, caller.callsToday())
	}
	newParty(t, h).call(name, aGreeting).ok()

	for i := range 6 {
		owner.publish(fmt.Sprint("tool", i), "echo", echoSpec).ok()
	}
	codes = atOnce(6, func(i int) answer {
		if i%3 == 0 {
			return on(owner, i).call("host.invite.create", fmt.Sprintf(`{"share":["tool%d"]}`, i))
		}
		return on(owner, i).call("host.tool.share", fmt.Sprintf(`{"name":"tool%d",%s}`, i, toEveryone))
	})
	if codes[""] != 2 || codes["share_quota_exceeded"] != 4 {
		t.Errorf("with room for 2 shares: %v", codes)
	}
	owner.share("say", `"visibility":"url"`)
	owner.call("billing.status", `{}`).has(`"shared_tools_max":{"used":3,"limit":3}`)
	codes = atOnce(6, func(i int) answer { return on(caller, i).call("host.invite.create", `{}`) })
	if codes[""] != 3 || codes["quota_exceeded"] != 3 {
		t.Errorf("with room for 3 invites: %v", codes)
	}
}

const ownersSecret = "sk-owner-0123456789"

func TestSharedCodeKnowsItsCallerAndKeepsItsSecrets(t *testing.T) {
	t.Parallel()
	h := start(t, Options{Runner: runnertest.New(t)})
	owner, first, second := newParty(t, h), newParty(t, h), newParty(t, h)
	owner.call("host.secret.set", `{"name":"token","value":"`+ownersSecret+`"}`).ok()
	owner.call("host.state.set", `{"key":"kept","value":"the owner's `+ownersSecret+`"}`).ok()
	first.call("host.state.set", `{"key":"kept","value":"the caller's"}`).ok()
	first.publish("mine", "echo", echoSpec).ok()
	owner.publish("helper", "js", source(`const who = mcphost.caller; function main() { return [who, mcphost.owner]; }`, "")).ok()
	owner.publish("work", "python", source(`
import mcphost
WHO = mcphost.caller
def main(args):
    print("for the owner's eyes")
    if "tool" in args:
        return mcphost.call(args["tool"])
    if "guess" in args:
        try:
            mcphost.call("picky", args)
        except mcphost.CallError as error:
            return str(error)
    return [WHO, mcphost.call("helper"), mcphost.state.get("kept")]`, `,"env":{"MCPHOST_CALLER":"forged"}`)).ok()
	owner.publish("picky", "js", source(`function main(args) { throw new Error(args.guess); }`, "")).ok()
	name := owner.share("work", toEveryone)

	for _, p := range []party{first, second, first} {
		p.call(name, `{"caller":"t_forged"}`).ok().has(fmt.Sprintf(`[%q,[%[1]q,%q],"the owner's ***"]`, p.id, owner.id))
	}
	for _, tool := range []string{"mine", first.id + ".mine"} {
		first.call(name, `{"tool":"`+tool+`"}`).fails("tool_exception").has(`"exception_class":"CallError"`, "may have had effects").lacks("mcphost.call", "mine", "line", "traceback", "eyes")
	}
	first.call(name, `{"guess":"sk-owner-0"}`).ok().has("tool_exception").lacks("***")
	owner.call("host.tool.logs", `{"name":"work"}`).has("for the owner's eyes", "mcphost.call(args", "tool_not_found")
	first.publish("work", "echo", echoSpec).ok()
	first.call("host.tool.logs", `{"name":"work"}`).has(`"lines":[]`)

	owner.publish("work", "js", source(`function main() { return process.env.SECRET_TOKEN; }`, `,"secrets":["token"]`)).ok()
	second.call(name, `{}`).ok().has("***").lacks(ownersSecret)
	owner.call("host.secret.delete", `{"name":"token"}`).ok()
	second.call(name, `{}`).fails("tool_unavailable").lacks("token", "secret")
}

func TestASharedRequest(t *testing.T) {
	t.Parallel()
	u := newUpstream(t, func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Query().Get("q") != "fine" {
			w.WriteHeader(http.StatusBadRequest)
		}
		reflectRequest(w, r)
	})
	h := start(t, u.options)
	owner, caller := newParty(t, h), newParty(t, h)
	for _, p := range []party{owner, caller} {
		p.call("host.secret.set", `{"name":"token","value":"`+ownersSecret+p.id+`"}`).ok()
	}
	owner.publish("get", "http", u.spec("POST", "/?q={{ q }}&api_key=written1", `,"description":"Uses `+ownersSecret+owner.id+`",
		"headers":{"X-Note":"{{ mcphost.caller }}","X-Pass":"written2","Authorization":"Bearer {{ secret.token }}","Accept":"text/plain"},
		"query":{"accessToken":"written3","page":"1"},"body":{"as":["{{secret.token}}"],"client_secret":"written4","key":"{{ q }}"}`)).ok()
	owner.makeTeam(caller)
	name := owner.share("get", toTheTeam+`,"expose_spec":true`)

	caller.call(name, `{"q":"fine","mcphost":{"caller":"t_forged"}}`).ok().has(" "+caller.id+" ", "***").lacks(ownersSecret, "t_forged")
	// A masked excerpt would tell a right guess at the secret's start from a wrong one.
	right, wrong := caller.call(name, `{"q":"sk-owner-0"}`).fails("upstream_client_error").has(`"upstream_status":400`), caller.call(name, `{"q":"sk-owner-9"}`)
	if string(right.value) != string(wrong.value) {
		t.Errorf("%s differs from %s", right.value, wrong.value)
	}
	caller.toolList().has("Uses ***").lacks(ownersSecret)
	spec := caller.call("host.tool.spec_shared", `{"tool":"`+name+`"}`).ok().lacks(ownersSecret, "written", "secret.").
		has(`"Accept":"text/plain"`, `"page":"1"`, `"key":"{{ q }}"`, `"exposed_at"`, `"omitted":["url","headers.X-Pass","headers.Authorization","query.accessToken","body.as.0","body.client_secret"]`)
	owner.call("host.tool.spec_shared", `{"tool":"get"}`).has(spec.json("spec"))

	fork := `{"owner":"` + owner.id + `","tool":"get","as":"copy"}`
	caller.call("host.tool.fork", fork).fails("scope_missing")
	owner.share("get", toTheTeam+`,"scopes":["call","fork"]`)
	if codes := atOnce(3, func(int) answer { return caller.call("host.tool.fork", fork) }); codes[""] != 1 || codes["args_invalid"] != 2 {
		t.Errorf("three forks of one name: %v", codes)
	}
	caller.call("host.tool.list", `{}`).has(`"version":1`, `"visibility":"private"`)
	caller.call("host.spec.test", `{"kind":"http","spec":`+spec.json("spec")+`}`).ok().lacks("authorization")
	caller.call("host.tool.test", `{"name":"copy"}`).ok().lacks("authorization", "written")
}

func TestAForkPassesTheGatesAndUsersHearOfChanges(t *testing.T) {
	t.Parallel()
	h := start(t, Options{Runner: runnertest.New(t)})
	owner, user, idle := newParty(t, h), newParty(t, h), newParty(t, h)
	if err := h.Tenants.SetPlan(t.Context(), owner.id, "pro"); err != nil {
		t.Fatal(err)
	}
	owner.call("host.secret.set", `{"name":"token","value":"hunter2"}`).ok()
	const code = `function main(args) { return args.a; } // `
	owner.publish("work", "js", source(code, "")).ok()
	name := owner.share("work", toEveryone+`,"scopes":["call","fork"]`)
	user.call(name, `{}`).ok()
	heard := func(p party, want ...string) {
		t.Helper()
		inbox := p.call("host.msg.inbox", `{}`).ok()
		var got []string
		for message := range mcpcore.Items([]byte(inbox.json("messages"))) {
			got = append(got, string(mcpcore.Select(message, []string{"data", "tool_changed", "changes"})))
		}
		if fmt.Sprint(got) != fmt.Sprint(want) {
			t.Errorf("the inbox has %s, want %s", inbox.value, want)
		}
	}
	owner.publish("work", "js", source(code+"only a comment", "")).ok()
	heard(user)
	owner.publish("work", "js", source(code+"hunter2", `,"network":"public","secrets":["token"],"env":{"A":"private"}`)).ok()
	heard(user, `["network","secrets"]`)
	user.call(name, `{}`).ok() // by the owner's plan

	fork := `{"owner":"` + owner.id + `","tool":"work","as":"copy"}`
	user.call("host.tool.fork", fork).fails("plan_required")
	user.call("host.tool.fork", strings.Replace(fork, "copy", "Bad Name", 1)).fails("invalid_tool_name")
	_ = h.Tenants.SetPlan(t.Context(), user.id, "pro")
	user.call("host.tool.fork", fork).ok().has(`"forked_from":"`+name+`"`, `"omitted":["secrets","env"]`)
	user.call("host.tool.spec_shared", `{"tool":"copy"}`).has("// ***").lacks("private", "omitted")

	owner.publish("work", "echo", echoSpec).ok()
	heard(idle)
	owner.makeTeam(idle)
	owner.share("work", toTheTeam)
	owner.call("host.tool.rollback", `{"name":"work","version":3}`).ok()
	heard(user, `["network","secrets"]`, `["schema"]`)
	heard(idle, `["schema","network","secrets"]`)
}

func TestChangesCannotFloodAnInbox(t *testing.T) {
	t.Parallel()
	h := start(t, Options{PlanFile: testkit.WriteFile(t, t.TempDir(), "plans.yaml", "plans: {free: {msgs_per_hour: 0}}")})
	owner, member := newParty(t, h), newParty(t, h)
	owner.makeTeam(member)
	name := owner.shareEcho("say", toTheTeam)
	owner.publish("say", "echo", `{"schema":{"required":["other"]}}`).fails("rate_limited")
	member.call(name, aGreeting).ok()
	member.call("host.msg.inbox", `{}`).has(`"messages":[]`)
}

func TestEveryOneOfManyUsersHearsOfAChange(t *testing.T) {
	t.Parallel()
	h := start(t, Options{})
	owner := newParty(t, h)
	owner.shareEcho("say", toEveryone)
	execute(t, h, `WITH RECURSIVE n (i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 210) INSERT INTO tenants (id) SELECT 't_' || (10000000 + i) FROM n`)
	execute(t, h, fmt.Sprintf(`INSERT INTO share_callers SELECT '%s', 'say', id, %d FROM tenants WHERE id <> '%[1]s'`, owner.id, time.Now().UnixMilli()))
	owner.publish("say", "echo", `{"schema":{}}`).ok()
	testkit.Eventually(t, "all are told once", func() bool {
		var told int
		_, err := h.DB.Get(t.Context(), &told, `SELECT count(*) FROM tenants WHERE inbox_position = 1`)
		return err == nil && told == 210
	})
}

func TestAToolsURL(t *testing.T) {
	t.Parallel()
	h := start(t, Options{PlanFile: testkit.WriteFile(t, t.TempDir(), "plans.yaml", "plans: {free: {calls_per_day: 20}}")})
	owner := newParty(t, h)
	owner.publish("say", "echo", echoSpec).ok()
	owner.publish("other", "echo", echoSpec).ok()
	byURL := func(more string) answer {
		return owner.call("host.tool.share", `{"name":"say","visibility":"url"`+more+`}`)
	}
	byURL(`,"expose_spec":true`).fails("args_invalid")
	url := byURL("").ok().has(`"rate_per_hour_per_caller":600`).text("url")
	byURL(`,"rate_per_hour_per_caller":6`).has(url)
	open := func(method, url, body, from string, status int) answer {
		t.Helper()
		request, response := httptest.NewRequest(method, url, strings.NewReader(body)), httptest.NewRecorder()
		request.RemoteAddr = from
		if h.Pages().ServeHTTP(response, request); response.Code != status || response.Header().Get("Access-Control-Allow-Origin") != "*" {
			t.Errorf("%s %s: %d %s, want %d", method, url, response.Code, response.Body, status)
		}
		return answer{t: t, value: response.Body.Bytes()}
	}
	const here, there = "192.0.2.1", "192.0.2.2"
	open("OPTIONS", url, "", here, 204)
	open("HEAD", url+"?msg=hi", "", here, 405)
	open("POST", url, `{"msg":`, here, 400)
	open("POST", url, `[]`, here, 400)
	open("GET", url+"?%ff=%ff", "", here, 400)
	open("GET", strings.Replace(url, "/say", "/other", 1), "", here, 404)
	open("GET", strings.Replace(url, "/say", "0/say", 1), "", here, 404)
	open("GET", url+"%00", "", here, 404)
	open("GET", url+"?msg=5&n=5", "", here, 200).has(`{"ok":true,"result":{"msg":"5","n":5}}`)
	open("POST", url, aGreeting, here, 200)
	open("POST", url, aGreeting, here, 429).has("quota_caller", "your address")
	open("POST", url, `[]`, here, 429).has("6 calls in one hour")
	open("POST", url, aGreeting, there, 200)
	for range 17 {
		owner.run("say", aGreeting).ok()
	}
	open("POST", url, aGreeting, there, 503).has("tool_unavailable").lacks("free", "plan")
	newParty(t, h).call(owner.id+".say", aGreeting).fails("tool_not_found")

	owner.call("host.tool.unshare", `{"name":"say"}`).ok()
	byURL("").ok().lacks(url)
	open("POST", url, aGreeting, there, 404)
}

func TestAKeyForSomeToolsSharesNoOthers(t *testing.T) {
	t.Parallel()
	h := start(t, Options{})
	owner, user := newParty(t, h), newParty(t, h)
	allowed, other := owner.shareEcho("one", toEveryone), owner.shareEcho("two", toEveryone)
	user.publish("private", "echo", echoSpec).ok()
	user.makeTeam()
	limited := user.withKey(user.call("host.key.delegate", `{"scopes":["tools:write"],"ttl_s":60,"tools":["`+allowed+`"]}`).ok().text("key"))
	limited.call(allowed, aGreeting).ok()
	limited.call("host.whoami", `{}`).ok().lacks("invite_url")
	limited.call("host.tool.list", `{}`).ok().lacks("private")
	for tool, arguments := range map[string]string{
		other: aGreeting, "private": aGreeting, "host.tool.share": `{"name":"private",` + toEveryone + `}`,
		"host.group.add": `{"name":"team","namespace":"` + owner.id + `"}`, "host.invite.create": `{}`, "host.invite.list": `{}`,
		"host.tool.publish": `{"name":"private","kind":"echo","spec":` + echoSpec + `}`,
	} {
		limited.call(tool, arguments).fails("permission_denied")
	}
	reader := user.withKey(user.call("host.key.delegate", `{"scopes":["tools:read"],"ttl_s":60}`).ok().text("key"))
	reader.call(allowed, aGreeting).fails("permission_denied")
}
