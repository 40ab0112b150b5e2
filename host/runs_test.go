package host

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"mcpgate/host/api"
	"mcpgate/host/database/databasetest"
	"mcpgate/host/run"
	"mcpgate/host/runner/runnertest"
	"mcpgate/internal/testkit"
	"mcpgate/mcpcore"
)

func (c client) runLater(name, args string) answer {
	return c.call("host.tool.call", fmt.Sprintf(`{"name":%q,"args":%s,"async":true}`, name, args))
}

// queueRun returns the id of an async call.
func (c client) queueRun(name, args string) string {
	c.t.Helper()
	return c.runLater(name, args).ok().has(`"status":"queued"`).text("run_id")
}

func (c client) onRun(verb, id string) answer {
	return c.call("host.runs."+verb, fmt.Sprintf(`{"run_id":%q}`, id))
}

// runEnds waits for a run, and checks its status.
func (c client) runEnds(id, status string) answer {
	c.t.Helper()
	return c.onRun("wait", id).ok().has(`"status":"` + status + `"`)
}

// listRuns returns one field of each run.
func (c client) listRuns(arguments, field string) (values []string) {
	c.t.Helper()
	for item := range mcpcore.Items(mcpcore.Select(c.call("host.runs.list", arguments).ok().value, []string{"runs"})) {
		values = append(values, mcpcore.SelectText(item, []string{field}))
	}
	return values
}

func (c client) wantRuns(arguments, field string, want ...string) {
	c.t.Helper()
	if got := c.listRuns(arguments, field); !slices.Equal(got, want) {
		c.t.Errorf("the runs of %s have the %s %v, want %v", arguments, field, got, want)
	}
}

// A heldUpstream answers a request when it is told to.
type heldUpstream struct {
	*upstream
	arrived, hungUp chan string
	answer          chan struct{}
}

func newHeldUpstream(t *testing.T) *heldUpstream {
	u := &heldUpstream{arrived: make(chan string, 100), hungUp: make(chan string, 100), answer: make(chan struct{}, 100)}
	u.upstream = newUpstream(t, func(_ http.ResponseWriter, r *http.Request) {
		u.arrived <- r.URL.Path[1:]
		select {
		case <-u.answer:
		case <-t.Context().Done():
		case <-r.Context().Done():
			u.hungUp <- r.URL.Path[1:]
		}
	})
	return u
}

// signUp returns a tenant whose tool held asks for the path in its argument n.
func (u *heldUpstream) signUp(t *testing.T, h *Host) client {
	c := signUp(t, h)
	c.publish("held", "http", u.spec("GET", "/{{ n }}", `,"timeout_s":30`)).ok()
	return c
}

func wantNextPath(t *testing.T, from chan string, want string) {
	t.Helper()
	select {
	case got := <-from:
		if got != want {
			t.Fatalf("got the request %s, want %s", got, want)
		}
	case <-time.After(20 * time.Second):
		t.Fatalf("the request %s did not come", want)
	}
}

// runReplicas returns two on PostgreSQL, and one twice on SQLite.
func runReplicas(t *testing.T, o Options) (*Host, *Host) {
	o.Database = databasetest.Migrated(t)
	first := start(t, o)
	if databasetest.Postgres() == "" {
		return first, first
	}
	return first, start(t, o)
}

func TestEveryCallIsARun(t *testing.T) {
	t.Parallel()
	u := newUpstream(t, http.NotFound)
	h := start(t, u.options)
	c, stranger := signUp(t, h), signUp(t, h)
	c.publish("hello", "echo", echoSpec).ok()
	c.publish("lost", "http", u.spec("GET", "/", "")).ok()

	c.runLater("hello", `{}`).fails("args_invalid")
	c.runLater("hello", `{"msg":"`+strings.Repeat("x", 300<<10)+`"}`).fails("args_invalid").has("at most 262144")
	c.runLater("absent", `{}`).fails("tool_not_found")
	c.run("hello", `{"msg":"now"}`).ok()
	later := c.queueRun("hello", `{"msg":"later"}`)
	c.runEnds(later, "done").has(`"tool":"hello","trigger":"job"`, `"result":{"msg":"later"}`, `"error":null`, `"manual":false`).lacks(`_unix":null`)
	c.run("lost", `{}`).fails("upstream_client_error")
	c.runEnds(c.queueRun("lost", `{}`), "error").has(`"error":{"kind":"upstream_client_error","data":{"detail":`, `"result":null`)
	c.call("host.tool.test", `{"name":"hello"}`).ok()

	c.wantRuns(`{}`, "trigger", "job", "call", "job", "call")
	c.wantRuns(`{"tool":"hello"}`, "trigger", "job", "call")
	c.call("host.runs.list", `{}`).lacks(`"result"`)
	c.wantRuns(`{"trigger":"call"}`, "status", "error", "done")
	c.wantRuns(`{"trigger":"job","status":"done"}`, "run_id", later)
	c.wantRuns(`{"tool":"a\u0000"}`, "run_id")
	plain := c.listRuns(`{"trigger":"call"}`, "run_id")[0]
	c.runEnds(plain, "error").has(`"kind":"upstream_client_error"`).lacks("purged")
	c.onRun("cancel", plain).fails("run_not_cancellable")
	c.onRun("cancel", later).fails("run_not_cancellable")
	for _, verb := range []string{"get", "wait", "cancel"} {
		stranger.onRun(verb, later).fails("run_not_found")
		c.call("host.runs."+verb, `{"run_id":"\u0000"}`).fails("run_not_found")
	}
	if used := c.callsToday(); used != "4" {
		t.Errorf("%s calls were counted", used)
	}

	for _, chore := range []string{"prune runs", "prune calls"} {
		runChore(t, h, chore, time.Now().Add(6*24*time.Hour))
	}
	c.wantRuns(`{"trigger":"job"}`, "status", "error", "done")
	for _, chore := range []string{"prune runs", "prune calls"} {
		runChore(t, h, chore, time.Now().Add(8*24*time.Hour))
	}
	c.wantRuns(`{}`, "status")
}

func TestAListOfRunsPagesThroughBothTables(t *testing.T) {
	t.Parallel()
	h := start(t, Options{})
	c := signUp(t, h)
	// Of each three ids, one is a plain call, one a run that has called, and one a run that was skipped.
	const count = 900
	var calls, runs []string
	for i := range count {
		if i%3 != 2 {
			calls = append(calls, fmt.Sprintf(`('%024x')`, i))
		}
		if i%3 != 0 {
			runs = append(runs, fmt.Sprintf(`('%024x')`, i))
		}
	}
	execute(t, h, `WITH ids (id) AS (VALUES `+strings.Join(calls, ",")+`) INSERT INTO calls (tenant, id, parent, tool, version, started_at, expires_at, outcome)
		SELECT t.id, ids.id, '', 'hello', 1, 0, 9999999999999, 'ok' FROM ids, tenants t`)
	execute(t, h, `WITH ids (id) AS (VALUES `+strings.Join(runs, ",")+`) INSERT INTO runs (tenant, id, tool, version, trigger_id, manual, key_id, status, queued_at, finished_at)
		SELECT t.id, ids.id, t.id || '.hello', 0, '', FALSE, '', 'done', 0, 0 FROM ids, tenants t`)
	next := count - 1
	for cursor := ""; ; {
		page := c.call("host.runs.list", fmt.Sprintf(`{"limit":170,"cursor":%q}`, cursor)).ok()
		for item := range mcpcore.Items(mcpcore.Select(page.value, []string{"runs"})) {
			answer{t: t, value: item}.has(fmt.Sprintf(`"run_id":"%024x"`, next), []string{`"call"`, `"job"`, `"job"`}[next%3])
			next--
		}
		if cursor = page.text("next_cursor"); cursor == "" || t.Failed() {
			break
		}
	}
	if next != -1 {
		t.Errorf("the pages stopped before %d", next)
	}
}

func TestRunsQueueForEachTenantAndAreCancelled(t *testing.T) {
	t.Parallel()
	u := newHeldUpstream(t)
	here, there := runReplicas(t, u.options)
	c, other := u.signUp(t, here), u.signUp(t, here)
	var ids []string
	for i := range 100 {
		ids = append(ids, c.queueRun("held", fmt.Sprintf(`{"n":%d}`, i)))
	}
	c.runLater("held", `{"n":100}`).fails("concurrency_exceeded").has(`"limit":100`)
	wantNextPath(t, u.arrived, "0")
	c.call("billing.status", `{}`).has(`"jobs_concurrent":{"used":1,"limit":1}`, `"concurrent_calls_per_tenant":{"used":0`)
	c.call("host.runs.wait", fmt.Sprintf(`{"run_id":%q,"timeout_s":0.01}`, ids[0])).ok().has(`"status":"running"`)

	passing := other.queueRun("held", `{"n":"other"}`)
	wantNextPath(t, u.arrived, "other")
	other.onRun("cancel", passing).ok()
	wantNextPath(t, u.hungUp, "other")

	c.host = there
	c.onRun("cancel", ids[1]).ok().has(`"status":"cancelled"`, `"started_unix":null`)
	c.onRun("cancel", ids[0]).ok().has(`"status":"cancelled"`)
	wantNextPath(t, u.hungUp, "0")
	wantNextPath(t, u.arrived, "2")
	u.answer <- struct{}{}
	c.runEnds(ids[2], "done")
	c.runEnds(ids[0], "cancelled")
	wantNextPath(t, u.arrived, "3")

	if err := there.parts.Leave(t.Context(), c.call("host.whoami", `{}`).text("tenant")); err != nil {
		t.Fatal(err)
	}
	wantNextPath(t, u.hungUp, "3")
	c.wantRuns(`{"status":"queued"}`, "run_id")
	testkit.Eventually(t, "the slot is free", func() bool {
		return c.call("billing.status", `{}`).json("usage", "jobs_concurrent", "used") == "0"
	})
}

func TestARunWaitsForAFullHost(t *testing.T) {
	t.Parallel()
	u := newHeldUpstream(t)
	c := u.signUp(t, start(t, withFreePlan(t, u.options, "")))
	for range 3 {
		go c.run("held", `{"n":"plain"}`)
		wantNextPath(t, u.arrived, "plain")
	}
	c.onRun("cancel", c.listRuns(`{"status":"running"}`, "run_id")[0]).fails("run_not_cancellable")
	id := c.queueRun("held", `{"n":"later"}`)
	c.call("host.runs.wait", fmt.Sprintf(`{"run_id":%q,"timeout_s":0.2}`, id)).has(`"status":"queued"`)
	u.answer <- struct{}{}
	wantNextPath(t, u.arrived, "later")
	for range 3 {
		u.answer <- struct{}{}
	}
	c.runEnds(id, "done")
}

func TestAQueuedRunMeetsWhatHoldsWhenItStarts(t *testing.T) {
	t.Parallel()
	u := newHeldUpstream(t)
	h := start(t, withFreePlan(t, u.options, "calls_per_day: 5"))
	for code, change := range map[string]func(owner client){
		"tool_not_found": func(c client) { c.call("host.tool.remove", `{"name":"hello"}`).ok() },
		"key_revoked":    func(c client) { c.call("host.key.revoke", `{"label":"child"}`).ok() },
		"quota_exceeded": func(c client) {
			for range 4 {
				c.run("hello", `{"msg":"hi"}`).ok()
			}
			c.runLater("hello", `{"msg":"hi"}`).fails("quota_exceeded").has("resets_at")
		},
	} {
		c := u.signUp(t, h)
		c.publish("hello", "echo", echoSpec).ok()
		child := c.withKey(c.call("host.key.delegate", `{"scopes":["tools:call"],"ttl_s":600,"label":"child","tools":["hello"]}`).ok().text("key"))
		first := c.queueRun("held", `{"n":1}`)
		wantNextPath(t, u.arrived, "1")
		id := child.queueRun("hello", `{"msg":"hi"}`)
		child.wantRuns(`{}`, "run_id", id)
		child.onRun("cancel", first).fails("run_not_found")
		change(c)
		u.answer <- struct{}{}
		c.runEnds(id, "error").has(`"kind":"` + code + `"`)
	}
}

func TestCancelledRunsHaveACountOfTheirOwn(t *testing.T) {
	t.Parallel()
	u := newHeldUpstream(t)
	c := u.signUp(t, start(t, withFreePlan(t, u.options, "calls_per_day: 3")))
	c.queueRun("held", `{"n":1}`)
	wantNextPath(t, u.arrived, "1")
	for range 2 {
		c.onRun("cancel", c.queueRun("held", `{"n":2}`)).ok()
	}
	c.runLater("held", `{"n":3}`).fails("quota_exceeded").has(`"used":`+c.callsToday(), `"runs_queued":3`, "cancelled ones included")
}

func TestDisablingATenantEndsItsRuns(t *testing.T) {
	t.Parallel()
	u := newHeldUpstream(t)
	h := start(t, u.options)
	c := u.signUp(t, h)
	ids := []string{c.queueRun("held", `{"n":1}`), c.queueRun("held", `{"n":2}`)}
	wantNextPath(t, u.arrived, "1")
	execute(t, h, `UPDATE tenants SET disabled = TRUE`)
	testkit.Eventually(t, "both have ended", func() bool { return countOf(t, h, `runs WHERE finished_at IS NULL`) == 0 })
	execute(t, h, `UPDATE tenants SET disabled = FALSE`)
	for _, id := range ids {
		c.runEnds(id, "error").has(`"kind":"tenant_disabled"`)
	}
	if sent := u.requests.Load(); sent != 1 {
		t.Errorf("%d requests were sent", sent)
	}
}

func countOf(t *testing.T, h *Host, rows string) (count int) {
	t.Helper()
	if _, err := h.DB.Get(t.Context(), &count, `SELECT count(*) FROM `+rows); err != nil {
		t.Fatal(err)
	}
	return count
}

func TestOldResultsMakeRoom(t *testing.T) {
	t.Parallel()
	h := start(t, withFreePlan(t, Options{}, "state_bytes_max: 10000"))
	c := signUp(t, h)
	c.publish("hello", "echo", echoSpec).ok()
	var ids []string
	for range 4 {
		ids = append(ids, c.queueRun("hello", `{"msg":"`+strings.Repeat("x", 4000)+`"}`))
	}
	c.runEnds(ids[3], "done").has("xxx")
	c.runEnds(ids[2], "done").has("xxx")
	c.runEnds(ids[1], "done").has(`"purged":true`, `"result":null`)
	if kept := countOf(t, h, `runs WHERE args IS NOT NULL`); kept > 0 {
		t.Errorf("%d runs have kept their arguments", kept)
	}
}

func TestCodeInTheBackground(t *testing.T) {
	t.Parallel()
	o := withFreePlan(t, Options{Runner: runnertest.New(t)}, "")
	c := signUp(t, start(t, o))
	c.call("host.secret.set", `{"name":"token","value":"hunter2hunter2"}`).ok()
	c.publish("py", "python", source("import mcphost, os\ndef main(args):\n  mcphost.progress(150, os.environ['SECRET_TOKEN'])\n  return [os.environ['SECRET_TOKEN']]", `,"secrets":["token"]`)).ok()
	c.publish("spin", "js", source("function main(args) { mcphost.progress(12.5, 'spinning'); for (;;) {} }", "")).ok()
	c.publish("wrong", "js", source("function main(args) { mcphost.progress('half') }", "")).ok()

	spinning := c.queueRun("spin", `{}`)
	testkit.Eventually(t, "it reports", func() bool { return c.onRun("get", spinning).json("progress") == `{"pct":12.5,"msg":"spinning"}` })
	c.onRun("cancel", spinning).ok()
	// The replica has one worker for runs, so this starts only once that code has stopped.
	c.runEnds(c.queueRun("py", `{}`), "done").has(`"progress":{"pct":100,"msg":"***"}`, `"result":["***"]`)
	c.call("host.tool.logs", `{"name":"spin"}`).has("the run was cancelled", "version 1: cancelled").lacks("timeout")
	c.call("host.usage", `{}`).has(`"calls":2,"errors":0`, `"cancelled":1`)
	c.run("py", `{}`).ok()
	c.run("wrong", `{}`).fails("tool_exception").has("a number from 0 to 100")
}

func TestARunLastsJobMaxSOrTheTimeoutThatIsWritten(t *testing.T) {
	t.Parallel()
	const sleep = "function main(args) { return new Promise((wake) => setTimeout(wake, 60000)) }"
	h := start(t, Options{Runner: runnertest.New(t), PlanFile: testkit.WriteFile(t, t.TempDir(), "plans.yaml", "plans: {free: {job_max_s: 1}}")})
	pro := signUp(t, h)
	execute(t, h, `UPDATE tenants SET plan = 'pro'`)
	free := signUp(t, h)
	free.publish("sleep", "js", source(sleep, "")).ok()
	pro.publish("sleep", "js", source(sleep, `,"timeout_s":1`)).ok()
	byPlan, bySpec := free.queueRun("sleep", `{}`), pro.queueRun("sleep", `{}`)
	free.runEnds(byPlan, "timeout").has(`"kind":"tool_timeout"`, `"timeout_s":1}`)
	pro.runEnds(bySpec, "timeout").has(`"kind":"tool_timeout"`, `"timeout_s":1}`)
}

func TestTheHostsOwnWorkIsARun(t *testing.T) {
	t.Parallel()
	h := start(t, Options{})
	h.stopChores() // which read the parts
	proceed := make(chan struct{})
	h.runs.Define("host.work", run.Work{
		Do:   func(context.Context, *api.Caller, string) (any, error) { <-proceed; return "stored", nil },
		Show: func(_, _ string, stored jsontext.Value) (any, error) { return []jsontext.Value{stored}, nil },
	})
	h.parts.Add(api.Part{Tools: []*api.Tool{api.Define(api.Tool{Name: "host.work"}, func(ctx context.Context, caller *api.Caller, _ struct{}) (run.Queued, error) {
		return h.runs.Start(ctx, caller, "host.work")
	})}})
	c := signUp(t, h)
	id := c.call("host.work", `{}`).ok().text("run_id")
	c.call("host.work", `{}`).has(id)
	close(proceed)
	c.runEnds(id, "done").has(`"result":["stored"]`)
	child := c.withKey(c.call("host.key.delegate", `{"scopes":["write"],"ttl_s":600}`).ok().text("key"))
	child.onRun("get", id).fails("run_not_found")
	child.wantRuns(`{}`, "run_id")
}
