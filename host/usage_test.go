package host

import (
	"fmt"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	"mcpgate/host/database"
	"mcpgate/host/database/databasetest"
	"mcpgate/host/plan"
	"mcpgate/host/usage"
)

func TestUsageCountsCalls(t *testing.T) {
	t.Parallel()
	u := newUpstream(t, func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusBadGateway) })
	u.options.AdminKey = strings.Repeat("operator", 4)
	h := start(t, u.options)
	c, stranger := signUp(t, h), signUp(t, h)
	id := c.call("host.whoami", `{}`).text("tenant")
	c.publish("greet", "echo", echoSpec).ok()
	c.publish("broken", "http", u.spec("GET", "/", "")).ok()
	c.call("host.state.set", `{"key":"k","value":12}`).ok()
	for range 3 {
		c.run("greet", `{"msg":"hi"}`).ok()
	}
	c.run("broken", `{}`).fails("upstream_error")
	c.run("greet", `{}`).fails("args_invalid")
	c.call("host.tool.test", `{"name":"greet"}`).ok()

	c.call("host.usage", `{}`).ok().has(`"window":"24h","calls":4,"errors":1`, `"state_bytes":3`).lacks("rows")
	c.call("host.usage", `{"by":"tool","window":"5M"}`).ok().has(`"rows":[{"tool":"`+id+`.greet","calls":3,"errors":0`, `.broken","calls":1,"errors":1`)
	stranger.call("host.usage", `{"by":"caller"}`).ok().has(`"calls":0`, `"rows":[]`)
	c.call("host.usage", `{"window":"a week"}`).fails("args_invalid")
	limited := c.withKey(c.call("host.key.delegate", `{"scopes":["read"],"tools":["broken"],"ttl_s":60}`).ok().text("key"))
	limited.call("host.usage", `{"by":"tool"}`).ok().has(`"24h","calls":1`).lacks("greet")
	anonymous(t, h).withKey(u.options.AdminKey).call("admin.usage", `{}`).ok().has(`{"tenant":"` + id + `","tool":"` + id + `.greet","calls":3`)
	c.call("admin.usage", `{}`).fails("forbidden")

	c.call("host.trigger.set", `{"tool":"broken","schedule":"0 0 1 1 *","name":"yearly"}`).ok()
	for _, queued := range []answer{c.call("host.tool.call", `{"name":"greet","args":{"msg":"hi"},"async":true}`), c.call("host.trigger.fire", `{"name":"yearly"}`)} {
		c.call("host.runs.wait", `{"run_id":"`+queued.ok().text("run_id")+`"}`).ok()
	}
	c.call("host.usage", `{}`).ok().has(`"calls":6,"errors":2`, `"jobs":{"done":1,"error":0`, `"scheduled":{"done":0,"error":1`)
}

func TestUsageKeepsItsTotalsAsTheyAge(t *testing.T) {
	t.Parallel()
	h := start(t, Options{})
	h.stopChores()
	owner, caller := signUp(t, h), signUp(t, h)
	ownerID, callerID := owner.call("host.whoami", `{}`).text("tenant"), caller.call("host.whoami", `{}`).text("tenant")
	// 100 calls of 10 ms to 1 s over the last few minutes, and as many five hours and five days before.
	now := time.Now()
	err := h.DB.Write(t.Context(), callerID, func(tx database.Session) (err error) {
		for i := range 300 {
			started := now.Add(-[]time.Duration{0, 5 * time.Hour, 120 * time.Hour}[i/100] - time.Duration(i%10)*time.Minute)
			err = usage.Add(t.Context(), tx, usage.Work{
				Tenant: callerID, Plan: plan.Free(), Owner: ownerID, Tool: ownerID + ".x", Origin: usage.Direct, Status: "done",
				Started: started, Took: time.Duration(i%100+1) * 10 * time.Millisecond,
			})
		}
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
	for range 2 {
		for window, calls := range map[string]int{"1h": 100, "24h": 200, "7d": 300} {
			want := fmt.Sprintf(`"calls":%d,"errors":0,"p50_ms":480,"p95_ms":960`, calls)
			owner.call("host.usage", `{"by":"caller","window":"`+window+`"}`).ok().has(`"caller":"`+callerID+`",`+want, fmt.Sprintf(`"calls_by_others":%d`, calls))
			caller.call("host.usage", `{"window":"`+window+`"}`).ok().has(want, `"calls_by_others":0`)
		}
		runChore(t, h, "prune usage", now)
	}
	wantRows(t, h, fmt.Sprintf(`call_totals WHERE span = 60000 AND start < %d OR span = 3600000 AND start < %d`, now.Add(-3*time.Hour).UnixMilli(), now.Add(-72*time.Hour).UnixMilli()), 0)
	runChore(t, h, "prune usage", now.Add(72*time.Hour))
	caller.call("host.usage", `{"window":"30d"}`).ok().has(`"calls":200`)
	runChore(t, h, "prune usage", now.Add(8*24*time.Hour))
	wantRows(t, h, "call_totals", 0)
}

func TestUsageBoundsTheCallsThatAreStored(t *testing.T) {
	t.Parallel()
	h := start(t, withFreePlan(t, Options{}, "calls_bytes_max: 1000"))
	h.stopChores()
	c, other := signUp(t, h), signUp(t, h)
	for _, c := range []client{c, other} {
		c.publish("greet", "echo", echoSpec).ok()
		c.run("greet", `{"msg":"hi"}`).ok()
		c.run("greet", `{"msg":"hi"}`).ok()
	}
	execute(t, h, `UPDATE calls SET id = '0' || id`)
	execute(t, h, `UPDATE call_totals SET start = start - 600000`)
	c.run("greet", `{"msg":"hi"}`).ok()
	c.run("greet", `{"msg":"hi"}`).ok()
	runChore(t, h, "prune usage", time.Now())
	wantRows(t, h, "calls WHERE id LIKE '0%'", 2)
	wantRows(t, h, "calls", 4)
	c.call("billing.status", `{}`).ok().has(`"calls_bytes_max":{"used":600,"limit":1000}`)
	c.call("host.usage", `{}`).ok().has(`"calls":4`)
}

// Twelve calls race on two replicas for what is left of each quota.
func TestQuotasAreExactOnTwoReplicas(t *testing.T) {
	t.Parallel()
	var held sync.WaitGroup
	u := newUpstream(t, func(http.ResponseWriter, *http.Request) { held.Wait() })
	o := withFreePlan(t, u.options, "tools_max: 3, secrets_max: 3, calls_per_day: 3, state_bytes_max: 30, table_tables_max: 3, table_rows_max: 3, "+
		"concurrent_calls_per_tenant: 3, delegated_keys_max: 3, tasks_open_max: 3, invites_max: 3, schedules_max: 3, docs_max: 3")
	o.Database, o.SignupsPerHour = databasetest.Migrated(t), 100
	replicas := []*Host{start(t, o), start(t, o)}
	race := func(c client, tool, arguments string, after func(answer)) map[string]int {
		return atOnce(12, func(i int) answer {
			c := c
			c.host = replicas[i%2]
			a := c.call(tool, strings.ReplaceAll(arguments, "#", string(rune('a'+i))))
			after(a)
			return a
		})
	}
	peer := signUp(t, replicas[0]).call("host.whoami", `{}`).text("tenant")
	for _, tc := range []struct{ first, firstArguments, tool, arguments, refusal string }{
		{"host.whoami", `{}`, "host.tool.publish", `{"name":"tool_#","kind":"echo","spec":` + echoSpec + `}`, "quota_exceeded"},
		{"host.whoami", `{}`, "host.secret.set", `{"name":"#","value":"v"}`, "quota_exceeded"},
		{"host.whoami", `{}`, "host.state.set", `{"key":"#","value":123456789}`, "state_quota_exceeded"},
		{"host.whoami", `{}`, "host.table.create", `{"name":"#","columns":{"n":"integer"}}`, "quota_exceeded"},
		{"host.table.create", `{"name":"t","columns":{"n":"integer"}}`, "host.table.append", `{"table":"t","rows":[{"n":1}]}`, "quota_exceeded"},
		{"host.tool.publish", `{"name":"get","kind":"http","spec":` + u.spec("GET", "/", "") + `}`, "host.tool.call", `{"name":"get"}`, "quota_exceeded"},
		{"host.whoami", `{}`, "host.key.delegate", `{"scopes":["read"],"ttl_s":60}`, "quota_exceeded"},
		{"host.whoami", `{}`, "host.invite.create", `{}`, "quota_exceeded"},
		{"host.tool.publish", `{"name":"get","kind":"echo","spec":` + echoSpec + `}`, "host.trigger.set", `{"name":"#","tool":"get","args":{"msg":""},"schedule":"0 0 1 1 *"}`, "trigger_quota_exceeded"},
		{"host.whoami", `{}`, "host.docs.put", `{"name":"#","content":"text"}`, "quota_docs"},
		{"host.whoami", `{}`, "host.task.post", `{"to":"` + peer + `","payload":{},"deadline_s":60}`, "quota_exceeded"},
	} {
		c := signUp(t, replicas[0])
		c.call(tc.first, tc.firstArguments).ok()
		if codes := race(c, tc.tool, tc.arguments, func(answer) {}); codes[""] != 3 || codes[tc.refusal] != 9 {
			t.Errorf("%s gave %v", tc.tool, codes)
		}
	}

	// Tests spend no calls. Those that get a slot keep it until the rest are refused.
	c := signUp(t, replicas[0])
	c.publish("get", "http", u.spec("GET", "/", "")).ok()
	held.Add(9)
	codes := race(c, "host.tool.test", `{"name":"get"}`, func(a answer) {
		if a.text("scope") == "tenant" {
			held.Done()
		}
	})
	if codes[""] != 3 || codes["concurrency_exceeded"] != 9 {
		t.Errorf("calls in flight gave %v", codes)
	}
}
