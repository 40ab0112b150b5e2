package host

import (
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"mcpgate/host/runner/runnertest"
)

// nextFiring returns that of a trigger.
func (c client) nextFiring(name string) time.Time {
	c.t.Helper()
	seconds, err := strconv.ParseInt(c.onTrigger("get", name).ok().json("next_unix"), 10, 64)
	if err != nil {
		c.t.Fatal(err)
	}
	return time.Unix(seconds, 0)
}

func (c client) onTrigger(verb, name string) answer {
	return c.call("host.trigger."+verb, fmt.Sprintf(`{"name":%q}`, name))
}

// fireNext moves time on to the next firing of the trigger t, and returns its last run.
func (c client) fireNext() string {
	c.t.Helper()
	runChore(c.t, c.host, "fire triggers", c.nextFiring("t"))
	return c.onTrigger("get", "t").text("last_run_id")
}

func TestTriggersAreSetAndChanged(t *testing.T) {
	t.Parallel()
	h := start(t, Options{})
	h.stopChores()
	c := signUp(t, h)
	c.publish("hello", "echo", echoSpec).ok()
	set := func(schedule, more string) answer {
		return c.call("host.trigger.set", fmt.Sprintf(`{"tool":"hello","args":{"msg":"hi"},"schedule":%q%s}`, schedule, more))
	}
	set("0 0 30 2 *", ``).fails("trigger_invalid").has(`"field":"schedule"`, "never fires")
	set("@daily", `,"timezone":"Mars/Olympus"`).fails("trigger_invalid").has(`"field":"timezone"`)
	set("@daily", `,"kind":"webhook"`).fails("trigger_invalid").has(`"field":"kind"`)
	set("@daily", `,"name":"a\u0000"`).fails("trigger_invalid").has(`"field":"name"`)
	set("*/7 * * * *", ``).fails("trigger_interval_too_short").has(`"used":240`)
	c.call("host.trigger.set", `{"tool":"hello","schedule":"@daily"}`).fails("args_invalid")
	c.call("host.trigger.set", `{"tool":"absent","schedule":"@daily"}`).fails("tool_not_found")

	id := set("@daily", ``).ok().has(`"name":"schedule:hello"`, `"created":true,"changed":[]`, `"enabled":true`, `"last_run_id":null`).text("id")
	set("@daily", ``).ok().has(id, `"created":false,"changed":[]`)
	set("30 9 * * *", `,"timezone":"Asia/Kolkata"`).ok().has(id, `"changed":["schedule","timezone"]`, `T09:30:00+05:30"`)
	c.call("host.trigger.set", `{"tool":"hello","schedule":"30 9 * * sun"}`).ok().has(id, `"changed":["schedule"]`, `"timezone":"Asia/Kolkata","args":{"msg":"hi"}`)
	c.call("host.trigger.set", `{"tool":"hello","schedule":"@daily","args":{}}`).fails("args_invalid")
	if at := c.nextFiring(id).UTC(); at.Hour() != 4 || at.Minute() != 0 {
		t.Errorf("it fires at %v", at)
	}
	codes := atOnce(6, func(i int) answer { return set("@weekly", fmt.Sprintf(`,"name":"n%d"`, i)) })
	if codes[""] != 2 || codes["trigger_quota_exceeded"] != 4 {
		t.Errorf("with room for two: %v", codes)
	}
	c.call("billing.status", `{}`).has(`"schedules_max":{"used":3,"limit":3}`)
	c.call("host.trigger.list", `{"tool":"hello"}`).ok().has(id)
	c.call("host.trigger.list", `{"tool":"other"}`).ok().has(`"triggers":[]`)
	signUp(t, h).onTrigger("remove", id).fails("trigger_not_found")
	c.call("host.trigger.get", `{"id":"\u0000"}`).fails("trigger_not_found")
	c.call("host.trigger.get", `{}`).fails("args_invalid")

	c.onTrigger("pause", "schedule:hello").ok().has(`"enabled":false,"next_unix":null`)
	set("@hourly", ``).ok().has(`"enabled":false`)
	c.runEnds(c.onTrigger("fire", id).ok().text("run_id"), "done").has(`"trigger":"schedule"`, `"manual":true`, `"result":{"msg":"hi"}`)
	c.onTrigger("resume", id).ok().has(`"enabled":true`, `"last_status":"done"`)

	c.call("host.tool.remove", `{"name":"hello"}`).ok().has(`"triggers_disabled":3`)
	runChore(t, h, "fire triggers", time.Now().AddDate(1, 0, 0))
	c.wantRuns(`{}`, "status", "done")
	c.onTrigger("resume", id).fails("tool_not_found")
	c.onTrigger("remove", id).ok().has(`"removed":"` + id)
	c.onTrigger("get", id).fails("trigger_not_found")
}

func TestAFiringMakesOneRun(t *testing.T) {
	t.Parallel()
	u := newHeldUpstream(t)
	here, there := runReplicas(t, u.options)
	here.stopChores()
	there.stopChores()
	c := u.signUp(t, here)
	c.call("host.trigger.set", `{"name":"t","tool":"held","args":{"n":1},"schedule":"*/5 * * * *"}`).ok()
	due := c.nextFiring("t")
	runChore(t, here, "fire triggers", due.Add(-time.Second))
	c.wantRuns(`{}`, "status")

	var replicas sync.WaitGroup
	for _, h := range []*Host{here, there, here, there} {
		replicas.Go(func() { runChore(t, h, "fire triggers", due.Add(time.Hour+time.Second)) })
	}
	replicas.Wait()
	if next := c.nextFiring("t"); next.Sub(due) != 65*time.Minute {
		t.Errorf("after an hour of missed firings from %v, the next is at %v", due, next)
	}
	wantNextPath(t, u.arrived, "1")
	c.runEnds(c.fireNext(), "skipped")
	c.wantRuns(`{"trigger":"schedule"}`, "status", "skipped", "running")
	u.answer <- struct{}{}
	c.runEnds(c.listRuns(`{}`, "run_id")[1], "done")

	due = c.nextFiring("t")
	execute(t, here, `UPDATE tenants SET disabled = TRUE`)
	runChore(t, here, "fire triggers", due)
	execute(t, here, `UPDATE tenants SET disabled = FALSE`)
	runChore(t, here, "fire triggers", due)
	c.wantRuns(`{}`, "status", "skipped", "done")
	runChore(t, here, "prune runs", time.Now().AddDate(0, 0, 8))
	c.wantRuns(`{"trigger":"schedule"}`, "status")
}

func TestADowngradeThinsASchedule(t *testing.T) {
	t.Parallel()
	h := start(t, Options{})
	h.stopChores()
	c := signUp(t, h)
	c.publish("hello", "echo", echoSpec).ok()
	execute(t, h, `UPDATE tenants SET plan = 'pro'`)
	c.call("host.trigger.set", `{"name":"t","tool":"hello","args":{"msg":"hi"},"schedule":"* * * * *"}`).ok()
	first := c.nextFiring("t")
	last := c.runEnds(c.fireNext(), "done").text("run_id")
	execute(t, h, `UPDATE tenants SET plan = 'free'`)
	var fired []int
	for minute := 1; minute <= 11; minute++ {
		runChore(t, h, "fire triggers", first.Add(time.Duration(minute)*time.Minute+3*time.Second))
		if id := c.onTrigger("get", "t").text("last_run_id"); id != last {
			fired, last = append(fired, minute), id
		}
	}
	if fmt.Sprint(fired) != "[5 10]" {
		t.Errorf("it fired in the minutes %v", fired)
	}
}

func TestTheOwnerIsToldOnceOfRepeatedFailures(t *testing.T) {
	t.Parallel()
	var status atomic.Int64
	u := newUpstream(t, func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(int(status.Load())) })
	h := start(t, u.options)
	h.stopChores()
	c := signUp(t, h)
	c.publish("flaky", "http", u.spec("GET", "/", "")).ok()
	c.call("host.trigger.set", `{"name":"t","tool":"flaky","schedule":"@hourly"}`).ok()
	const outcomes, told = "xx.xxxxx.xxx", "000001111112"
	for i, outcome := range outcomes {
		status.Store(map[rune]int64{'x': 500, '.': 200}[outcome])
		c.onRun("wait", c.fireNext()).ok()
		inbox := c.call("host.msg.inbox", `{}`).ok()
		if got := strings.Count(string(inbox.value), `"from_address":"host"`); got != int(told[i]-'0') {
			t.Fatalf("after %s the inbox is %s", outcomes[:i+1], inbox.value)
		}
	}
	c.call("host.msg.inbox", `{}`).has(`"name":"t","streak_failed":3`, `"error":"upstream_error"`)
}

func TestATriggerKeepsToTheKeyThatSetIt(t *testing.T) {
	t.Parallel()
	h := start(t, Options{})
	h.stopChores()
	c := signUp(t, h)
	set := func(by client, name, tool string) answer {
		return by.call("host.trigger.set", fmt.Sprintf(`{"name":%q,"tool":%q,"args":{"msg":"hi"},"schedule":"@daily"}`, name, tool))
	}
	c.publish("hello", "echo", echoSpec).ok()
	c.publish("private", "echo", echoSpec).ok()
	set(c, "owners", "private").ok()
	child := c.withKey(c.call("host.key.delegate", `{"scopes":["tools:write"],"ttl_s":600,"label":"child","tools":["hello"]}`).ok().text("key"))
	set(child, "t", "private").fails("permission_denied")
	child.runLater("private", `{"msg":"hi"}`).fails("permission_denied")
	set(child, "owners", "hello").fails("permission_denied")
	child.onTrigger("fire", "owners").fails("trigger_not_found")
	set(child, "t", "hello").ok().has(`"delegated":true`)
	child.call("host.trigger.list", `{}`).ok().lacks("private")
	child.runEnds(c.fireNext(), "done")
	child.onRun("get", c.queueRun("hello", `{"msg":"hi"}`)).fails("run_not_found")

	c.call("host.key.revoke", `{"label":"child"}`).ok()
	c.call("host.key.delegate", `{"scopes":["tools:write"],"ttl_s":600,"label":"child"}`).ok()
	c.fireNext()
	c.call("host.msg.inbox", `{}`).has("the key that set it has ended", `"trigger_paused"`)
	c.onTrigger("resume", "t").fails("key_revoked")
	set(c, "t", "hello").ok().has(`"changed":["delegated"]`, `"enabled":false`)
	c.onTrigger("resume", "t").ok()
	c.runEnds(c.fireNext(), "done")
}

func TestASharedToolIsCheckedAtEachRun(t *testing.T) {
	t.Parallel()
	h := start(t, Options{Runner: runnertest.New(t)})
	h.stopChores()
	owner, c := signUp(t, h), signUp(t, h)
	shared := owner.publish("risky", "js", source("function main(args) { if (args.fail) throw new Error('private'); return {fine: true} }", "")).ok().text("name")
	set := fmt.Sprintf(`{"name":"t","tool":%q,"schedule":"@daily"}`, shared)
	c.call("host.trigger.set", set).fails("tool_not_found")
	owner.call("host.tool.share", `{"name":"risky","visibility":"public"}`).ok()
	c.call("host.trigger.set", set).ok()

	id := c.runEnds(c.fireNext(), "done").has(`"tool":"`+shared, `"fine":true`).text("run_id")
	c.runEnds(c.queueRun(shared, `{"fail":true}`), "error").has("tool_exception").lacks("traceback", "throw")
	c.run(shared, `{}`).ok()
	c.wantRuns(fmt.Sprintf(`{"tool":%q}`, shared), "trigger", "call", "job", "schedule")
	c.wantRuns(`{"tool":"risky"}`, "trigger")
	owner.onRun("get", id).fails("run_not_found")
	if used := [2]string{c.callsToday(), owner.callsToday()}; used != [2]string{"3", "0"} {
		t.Errorf("the caller and the owner have made %v calls", used)
	}
	owner.call("host.tool.unshare", `{"name":"risky"}`).ok()
	c.runEnds(c.fireNext(), "error").has("share_revoked")
}
