//go:build linux

package host_test

import (
	"fmt"
	"net/url"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"mcpgate/e2e/rig"
	"mcpgate/host/database"
	"mcpgate/host/database/databasetest"
	"mcpgate/internal/testkit"
)

// tally notes who has called it, and tries to hand back its owner's secret.
const tally = `{"secrets":["token"],"source":"function main(args) { const callers = [...mcphost.state.get('callers', []), mcphost.caller]; ` +
	`mcphost.state.set('callers', callers); return {callers, token: process.env.SECRET_TOKEN} }"}`

// Three agents, each the official SDK, work together while a replica is killed. On PostgreSQL a second one runs
// from the start. On SQLite the host starts again.
func TestThreeAgentsWorkTogetherThroughACrash(t *testing.T) {
	t.Parallel()
	d := newDeployment(t)
	flags := []string{"--host", "--state-dir", t.TempDir()}
	doomed := d.run(t, flags...)
	survivor := doomed
	if databasetest.Postgres() != "" {
		survivor = d.run(t, "--host")
	}

	// The lead publishes a tool.
	leadID, leadKey := newTenant(t, doomed)
	lead, tool := connectAgent(t, doomed.URL, leadKey, ""), leadID+".tally"
	lead.call("host.secret.set", `{"name":"token","value":"the lead's own token"}`)
	if published := lead.call("host.tool.publish", `{"name":"tally","kind":"js","spec":`+tally+`}`, ""); member(published, "error") == "sandbox_unavailable" {
		testkit.SkipOutsideCI(t, "%s", published)
	}

	// It invites a helper, who has nothing but the URL.
	invite := at(t, survivor, member(lead.call("host.invite.create", `{"share":["tally"],"max_uses":1}`), "url"))
	newcomer := connectAgent(t, invite, "", "")
	if !newcomer.lists(tool) {
		t.Fatal("the invite's tool is not listed")
	}
	joined := newcomer.call(tool, `{}`, `"token":"***"`, `"invited_by":"`+leadID)
	helperID, helperKey := member(joined, "onboarding", "tenant"), member(joined, "onboarding", "tenant_key")
	connectAgent(t, invite, "", "").call(tool, `{}`, "invite_invalid")

	// It delegates a key to a reporter, who may call that tool and do nothing else.
	reporterKey := member(lead.call("host.key.delegate", `{"label":"reporter","scopes":["tools:call"],"tools":["tally"],"ttl_s":600}`), "key")
	const reportersCall = `{"idempotencyKey":"report-1"}`
	report := connectAgent(t, doomed.URL, reporterKey, "").call(tool, reportersCall)

	// It schedules the tool and hands over a task, which the helper claims.
	lead.call("host.trigger.set", `{"name":"leap day","tool":"tally","schedule":"0 9 29 2 *","timezone":"Asia/Tokyo"}`)
	task := fmt.Sprintf(`"task_id":%q`, member(lead.call("host.task.post", `{"to":"`+helperID+`","payload":{"do":"count"},"deadline_s":600}`), "task_id"))
	helper := connectAgent(t, survivor.URL, helperKey, "")
	helper.call("host.msg.wait", `{}`, task, `"do":"count"`)
	helper.call("host.task.claim", "{"+task+"}")
	seen := member(lead.call("host.msg.wait", `{}`, `"status":"claimed"`), "next_cursor")

	// The replica dies, and then the schedule falls due.
	doomed.Signal(unix.SIGKILL)
	doomed.Wait(t)
	d.execute(t, `UPDATE triggers SET next_at = 1000000`)
	if survivor == doomed {
		survivor = d.run(t, flags...)
	}
	lead, helper = connectAgent(t, survivor.URL, leadKey, ""), connectAgent(t, survivor.URL, helperKey, "")
	reporter := connectAgent(t, survivor.URL, reporterKey, "")

	// The schedule fires once, and the reporter's retry runs nothing.
	var fired string
	survivor.Await(t, "the schedule has fired", func() bool {
		fired = member(lead.call("host.trigger.get", `{"name":"leap day"}`), "last_run_id")
		return fired != ""
	})
	lead.call("host.runs.wait", fmt.Sprintf(`{"run_id":%q}`, fired), `"status":"done"`, `"trigger":"schedule"`)
	reporter.call(tool, reportersCall, report)
	reporter.call("host.state.get", `{"key":"callers"}`, "permission_denied")

	// The helper does its task, once, and the lead is told.
	helper.call(tool, `{}`, fmt.Sprintf(`"callers":[%q,%q,%[2]q,%[1]q]`, helperID, leadID))
	helper.call("host.task.complete", "{"+task+`,"result":{"calls":4}}`, `"already_complete":false`)
	helper.call("host.task.complete", "{"+task+`,"result":{"calls":5}}`, `"already_complete":true`, `"calls":4`)
	if told := lead.call("host.msg.wait", fmt.Sprintf(`{"cursor":%q}`, seen), `"status":"done"`, `"calls":4`); strings.Count(told, `"message_id"`) != 1 {
		t.Errorf("the lead was told %s", told)
	}

	// The lead takes back what it has given.
	lead.call("host.key.revoke", `{"label":"reporter"}`)
	onlooker := connectAgent(t, at(t, survivor, invite), "", "")
	listedBefore := onlooker.lists(tool)
	lead.call("host.tool.unshare", `{"name":"tally"}`)
	if !listedBefore || onlooker.lists(tool) {
		t.Errorf("at the invite's URL the tool was listed: %t, and should be gone now", listedBefore)
	}
	survivor.Client().Key(reporterKey).Call(t, tool, reportersCall).Fails(t, 401, "key_revoked")
	helper.call(tool, `{}`, "share_revoked")
}

// at returns a URL that one replica has given, as it is on another.
func at(t *testing.T, replica *rig.Gateway, given string) string {
	t.Helper()
	parsed, err := url.Parse(given)
	if err != nil {
		t.Fatal(err)
	}
	return strings.TrimSuffix(replica.URL, "/mcp") + parsed.Path
}

// execute changes the database behind the replicas' backs, in place of waiting.
func (d deployment) execute(t *testing.T, statement string) {
	t.Helper()
	err := databasetest.OpenAt(t, d.database).Write(t.Context(), "", func(tx database.Session) error {
		_, err := tx.Exec(t.Context(), statement)
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
}
