package host

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"mcpgate/host/database/databasetest"
)

func (c party) postTask(to party, payload string) answer {
	return c.callf("host.task.post", `{"to":%q,"payload":%s,"deadline_s":600}`, to.id, payload)
}

func (c party) onTask(verb, id string) answer {
	return c.callf("host.task."+verb, `{"task_id":"%s"}`, id)
}

func (c party) completeTask(id, result string) answer {
	return c.callf("host.task.complete", `{"task_id":"%s","result":%s}`, id, result)
}

func (c party) wasTold(want string) {
	c.t.Helper()
	if got := strings.Join(c.readInbox().ofMessages("data", "task", "status"), " "); got != want {
		c.t.Errorf("the inbox has the steps %q, want %q", got, want)
	}
}

func TestATaskIsCompletedOnce(t *testing.T) {
	t.Parallel()
	h := start(t, Options{})
	lead, worker, outsider := newParty(t, h), newParty(t, h), newParty(t, h)
	const post = `{"to":%q,"payload":{"n":%d},"deadline_s":600,"dedupe_key":"k"}`
	posted := lead.callf("host.task.post", post, worker.id, 1).ok().has(`"status":"posted"`)
	id := posted.text("task_id")
	worker.readInbox().has(`"task":{"task_id":"`+id, `"payload":{"n":1}`, `"from_address":"`+lead.id, posted.text("thread_id"))

	for _, id := range []string{id, "task_none", `\u0000`} {
		outsider.onTask("get", id).fails("task_not_found")
		outsider.onTask("claim", id).fails("task_not_found")
		outsider.completeTask(id, `{}`).fails("task_not_found")
		lead.onTask("claim", id).fails("task_not_found")
	}
	worker.completeTask(id, `{}`).fails("task_not_claimed")
	if codes := atOnce(4, func(int) answer { return worker.onTask("claim", id) }); codes[""] != 1 || codes["task_already_claimed"] != 3 {
		t.Error(codes)
	}
	lead.completeTask(id, `{}`).fails("task_not_found")
	worker.completeTask(id, `{"a":"`+strings.Repeat("x", 16<<10)+`"}`).fails("invalid_params")
	worker.completeTask(id, `{"sum":2}`).ok().has(`"status":"done"`, `"already_complete":false`)
	worker.completeTask(id, `{"sum":3}`).ok().has(`"result":{"sum":2},"already_complete":true`)
	worker.onTask("claim", id).fails("task_closed").has(`"status":"done"`)
	lead.callf("host.task.post", post, worker.id, 1).ok().has(id, `"status":"done"`, `"duplicate":true`)
	lead.callf("host.task.post", post, worker.id, 2).fails("dedupe_conflict")

	runChore(t, h, "end overdue tasks", time.Now().Add(time.Hour))
	lead.onTask("get", id).ok().has(`"status":"done"`, `"role":"poster"`, `"payload":{"n":1},"result":{"sum":2}`, "claimed_unix", "done_unix")
	lead.wasTold("claimed done")
	lead.readInbox().has(`"result":{"sum":2}`, `"seq":3`)
	worker.callf("host.msg.reply", `{"thread_id":%s,"body":"by the way"}`, posted.json("thread_id")).ok().has(lead.id)
	lead.postTask(party{id: "t_nobody"}, `{}`).fails("agent_not_found")

	own := outsider.postTask(outsider, `{}`).ok().text("task_id")
	outsider.onTask("claim", own).ok().has(`"payload":{}`)
	runChore(t, h, "prune tasks", time.Now().Add(8*24*time.Hour))
	lead.onTask("get", id).fails("task_not_found")
	outsider.completeTask(own, `{}`).ok()
	outsider.wasTold("posted claimed done")
}

func TestATaskDiesAtItsDeadlineAndBothAreToldDespiteFullInboxes(t *testing.T) {
	t.Parallel()
	h := start(t, withFreePlan(t, Options{}, "inbox_rows_max: 1"))
	h.stopChores()
	lead, worker := newParty(t, h), newParty(t, h)
	id := lead.postTask(worker, `{"n":1}`).ok().text("task_id")
	lead.postTask(worker, `{"n":2}`).fails("recipient_inbox_full")
	lead.call("billing.status", `{}`).has(`"tasks_open_max":{"used":1,`)
	worker.postTask(lead, `{"n":3}`).ok()
	worker.onTask("claim", id).ok()
	runChore(t, h, "end overdue tasks", time.Now().Add(590*time.Second))
	lead.call("host.task.dead_letters", `{}`).ok().has(`"dead_letters":[]`)

	execute(t, h, `UPDATE tasks SET deadline = 1 WHERE id = '`+id+`'`)
	worker.completeTask(id, `{"late":true}`).fails("task_closed").has(`"status":"dead","reason":"deadline"`)
	lead.wasTold("posted claimed dead")
	runChore(t, h, "end overdue tasks", time.Now().Add(time.Hour))
	lead.wasTold("posted claimed dead dead")
	worker.wasTold("posted dead dead")
	worker.readInbox().has(`"from_address":"host"`, `"reason":"deadline"`)
	lead.call("host.task.dead_letters", `{}`).ok().has(id, `"payload":{"n":1}`, "dead_unix").lacks("late", `"n":3`)
}

func TestOpenTasksAreCountedExactlyAndDeadLettersFitAResult(t *testing.T) {
	t.Parallel()
	o := Options{Database: databasetest.Migrated(t)}
	replicas := []*Host{start(t, o), start(t, o)}
	lead, worker := newParty(t, replicas[0]), newParty(t, replicas[0])
	payload := `{"a":"` + strings.Repeat(`\"`, 8000) + `"}`
	if codes := atOnce(24, func(i int) answer { return lead.at(replicas[i%2]).postTask(worker, payload) }); codes[""] != 20 || codes["quota_exceeded"] != 4 {
		t.Error(codes)
	}
	runChore(t, replicas[1], "end overdue tasks", time.Now().Add(time.Hour))
	letters := string(lead.call("host.task.dead_letters", `{}`).ok().value)
	if all, whole := strings.Count(letters, `"task_id"`), strings.Count(letters, `"payload"`); all != 20 || whole != 16 {
		t.Errorf("there are %d dead letters, and %d with a payload", all, whole)
	}
	lead.postTask(worker, `{}`).ok()
}

// mailArchive keeps an export's files as one text.
type mailArchive struct{ strings.Builder }

func (a *mailArchive) Add(path string, content []byte) error {
	_, err := fmt.Fprintf(a, "%s: %s\n", path, content)
	return err
}

func (a *mailArchive) AddJSON(path string, value any) error { return a.Add(path, marshal(value)) }

func TestATenantThatLeavesTakesItsWordsAndCancelsItsTasks(t *testing.T) {
	t.Parallel()
	h := start(t, Options{})
	leaver, other := newParty(t, h), newParty(t, h)
	thread := leaver.callf("host.msg.send", `{"to":[%q],"body":"private text","dedupe_key":"private"}`, other.id).ok().text("thread_id")
	other.tell(leaver, "an answer")
	given, taken := leaver.postTask(other, `{"private":1}`).text("task_id"), other.postTask(leaver, `{"kept":1}`).text("task_id")
	finished := other.postTask(leaver, `{"kept":2}`).text("task_id")
	leaver.onTask("claim", finished).ok()
	leaver.completeTask(finished, `{"private":2}`).ok()

	var archive mailArchive
	for _, part := range h.parts.All {
		if len(part.Tools) == 0 || part.Tools[0].Scope != "messages:write" {
			continue
		}
		if err := part.Export(t.Context(), leaver.id, &archive); err != nil {
			t.Fatal(err)
		}
		if part.Leave != nil {
			if err := part.Leave(t.Context(), leaver.id); err != nil {
				t.Fatal(err)
			}
		}
	}
	answer{t: t, value: []byte(archive.String())}.has(`messages/inbox-0001.json: [{"to":"`+leaver.id, "an answer", `messages/sent-0001.json: [{"to":"`+other.id, "private text",
		"tasks/0001.json", `"payload":{"kept":2},"result":{"private":2}`)
	late := leaver.postTask(other, `{"private":3}`).ok().text("task_id")
	execute(t, h, `DELETE FROM tenants WHERE id = '`+leaver.id+`'`)

	other.onTask("get", given).ok().has(`"status":"cancelled","reason":"poster_left"`).lacks("private", leaver.id)
	other.onTask("get", taken).ok().has(`"status":"cancelled","reason":"recipient_left"`, `"kept":1`)
	other.onTask("get", finished).ok().has(`"status":"done"`, `"kept":2`).lacks("private")
	other.onTask("claim", late).fails("task_closed").has("poster_left")
	other.wasTold("cancelled cancelled cancelled")
	other.callf("host.msg.reply", `{"thread_id":%q,"body":"x"}`, thread).fails("agent_not_found")
	wantNoRowsIn(t, h, "dedupe_keys", "messages WHERE sender IS NOT NULL", "task_contents WHERE tenant <> '"+other.id+"'")
}
