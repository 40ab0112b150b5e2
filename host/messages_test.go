package host

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"mcpgate/host/api"
	"mcpgate/host/database"
	"mcpgate/host/database/databasetest"
	"mcpgate/host/message"
	"mcpgate/host/runner/runnertest"
	"mcpgate/mcpcore"
)

func (c party) at(h *Host) party {
	c.host = h
	return c
}

func (c party) callf(tool, format string, args ...any) answer {
	return c.call(tool, fmt.Sprintf(format, args...))
}

func (c party) tell(to party, body string) answer {
	return c.callf("host.msg.send", `{"to":[%q],"body":%q}`, to.id, body)
}

func (c party) readInbox() answer { return c.call("host.msg.inbox", `{"limit":100}`).ok() }

func (c party) ackAll() {
	ids := c.call("host.msg.wait", `{"timeout_s":0}`).ok().ofMessages("message_id")
	c.callf("host.msg.ack", `{"message_ids":%s}`, marshal(ids)).ok().has(fmt.Sprintf(`"acked":%d`, len(ids)))
}

// ofMessages returns one text from each message of a page.
func (a answer) ofMessages(path ...string) (texts []string) {
	for m := range mcpcore.Items([]byte(a.json("messages"))) {
		texts = append(texts, mcpcore.SelectText(m, path))
	}
	return texts
}

func (a answer) hasBodies(want ...string) answer {
	a.t.Helper()
	if got := a.ok().ofMessages("body"); !slices.Equal(got, want) {
		a.t.Errorf("got the messages %q, want %q", got, want)
	}
	return a
}

func announceAll(t *testing.T, h *Host, to []string, bodies ...string) {
	err := h.DB.Write(t.Context(), "another subject", func(tx database.Session) error {
		for _, body := range bodies {
			if err := message.New(h.DB, h.Plans, h.waits).Announce(t.Context(), tx, to, body, map[string]int{"n": 1}); err != nil {
				return err
			}
		}
		return nil
	})
	if err != nil {
		t.Error(err)
	}
}

func wantNoRowsIn(t *testing.T, h *Host, tables ...string) {
	t.Helper()
	for _, table := range tables {
		var count int
		if _, err := h.DB.Get(t.Context(), &count, `SELECT count(*) FROM `+table); err != nil || count > 0 {
			t.Errorf("%s has %d rows (%v)", table, count, err)
		}
	}
}

func TestMessagesAndThreads(t *testing.T) {
	t.Parallel()
	h := start(t, withFreePlan(t, Options{}, "recipients_per_msg_max: 3"))
	ann, bob, cy, dee := newParty(t, h), newParty(t, h), newParty(t, h), newParty(t, h)

	thread := ann.callf("host.msg.send", `{"to":[%q,%q,%[1]q],"body":"hé\u0000","data":{"n":9007199254740993}}`, bob.id, cy.id).ok().has(`"seq":1`, `"refused":[]`).text("thread_id")
	first := bob.call("host.msg.wait", `{}`).hasBodies("hé\x00").has(`"from_address":"`+ann.id, `"data":{"n":9007199254740993}`)
	bob.callf("host.msg.reply", `{"thread_id":%q,"body":"to all"}`, thread).ok().has(`"seq":2`, ann.id, cy.id).lacks(bob.id)
	ann.readInbox().hasBodies("to all").has(`"data":null`)

	for _, id := range []string{thread, "thread_none", `\u0000`} {
		dee.callf("host.msg.reply", `{"thread_id":"%s","body":"x"}`, id).fails("thread_not_found")
		dee.callf("host.msg.send", `{"to":[%q],"thread_id":"%s","body":"x"}`, ann.id, id).fails("thread_not_found")
	}
	dee.callf("host.msg.ack", `{"message_ids":[%q,"\u0000"]}`, first.ofMessages("message_id")[0]).ok().has(`"acked":0`)
	ann.callf("host.msg.send", `{"to":[%q,"t_another"],"thread_id":%q,"body":"x"}`, dee.id, thread).fails("quota_exceeded").has("recipients_per_msg_max")
	ann.callf("host.msg.send", `{"to":[%q],"thread_id":%q,"body":"join"}`, dee.id, thread).ok().has(`"seq":3`)
	dee.readInbox().hasBodies("join")
	dee.callf("host.msg.reply", `{"thread_id":%q,"body":"joined"}`, thread).ok()

	bob.call("host.msg.wait", `{}`).hasBodies("hé\x00", "joined")
	bob.callf("host.msg.wait", `{"cursor":%q}`, first.text("next_cursor")).hasBodies("joined")
	bob.ackAll()
	last := bob.call("host.msg.wait", `{"timeout_s":0}`).hasBodies().has(`"messages":[]`).text("next_cursor")
	bob.callf("host.msg.inbox", `{"cursor":%q}`, last).hasBodies()
	bob.call("host.msg.inbox", `{"unread_only":true}`).hasBodies()
	bob.call("host.msg.inbox", `{"limit":1}`).hasBodies("hé\x00").has(`"has_more":true`, first.json("next_cursor"))
	for _, cursor := range []string{"1", cy.id + ":1", bob.id + ":99", bob.id + ":x"} {
		bob.callf("host.msg.wait", `{"cursor":%q}`, cursor).fails("args_invalid").has(`"field":"cursor"`)
	}

	execute(t, h, `UPDATE tenants SET disabled = TRUE WHERE id = '`+cy.id+`'`)
	ann.callf("host.msg.send", `{"to":["host","\u0000",%q],"body":"x"}`, cy.id).ok().
		has(`"delivered_to":[]`, `{"address":"host","code":"agent_not_found"}`, cy.id+`","code":"agent_not_found"`).lacks("message_id")
	ann.call("billing.status", `{}`).has(`"msgs_per_hour":{"used":2,`, `"inbox_rows_max":{"used":2,`)
	for more, code := range map[string]string{
		`"body":" "`: "args_invalid", `"body":"x","from_address":"host"`: "unknown_argument",
		`"body":"x","data":{"task":{}}`: "args_invalid", `"body":"x","data":{"\u0054ask":{}}`: "args_invalid",
		`"body":"x","data":{"a":"` + strings.Repeat("x", 16<<10) + `"}`: "invalid_params",
	} {
		ann.callf("host.msg.send", `{"to":[%q],%s}`, bob.id, more).fails(code).ran(false)
	}

	ann.callf("host.msg.send", `{"to":[%q],"body":"x","data":{"a":"%s"}}`, dee.id, strings.Repeat(`\u65e5`, 5000)).ok()

	runChore(t, h, "prune messages", time.Now().Add(6*24*time.Hour))
	bob.readInbox().hasBodies("hé\x00", "joined")
	bob.callf("host.msg.reply", `{"thread_id":%q,"body":"still here","dedupe_key":"k"}`, thread).ok()
	runChore(t, h, "prune messages", time.Now().Add(8*24*time.Hour))
	wantNoRowsIn(t, h, "messages", "threads", "thread_members", "dedupe_keys")
}

func TestMessageQuotasAndDedupeKeysAreExact(t *testing.T) {
	t.Parallel()
	o := withFreePlan(t, Options{Database: databasetest.Migrated(t)}, "msgs_per_hour: 4")
	replicas := []*Host{start(t, o), start(t, o)}
	ann, bob := newParty(t, replicas[0]), newParty(t, replicas[0])
	const once = `{"to":[%q],"body":"once","dedupe_key":"k\u0000","data":%s}`
	if codes := atOnce(6, func(i int) answer { return ann.at(replicas[i%2]).callf("host.msg.send", once, bob.id, `{"a":1,"b":2}`) }); codes[""] != 6 {
		t.Error(codes)
	}
	id := bob.readInbox().hasBodies("once").ofMessages("message_id")[0]
	ann.callf("host.msg.send", once, bob.id, `{"a":1,"b":3}`).fails("dedupe_conflict")
	bob.callf("host.msg.send", once, ann.id, `{}`).ok().lacks("duplicate")

	execute(t, replicas[0], `UPDATE counters SET resets_at = resets_at + 3600000 WHERE name = 'messages'`) // the hour may be about to end
	if codes := atOnce(8, func(i int) answer { return ann.at(replicas[i%2]).tell(bob, "more") }); codes[""] != 3 || codes["quota_exceeded"] != 5 {
		t.Errorf("with three messages left: %v", codes)
	}
	ann.callf("host.msg.send", once, bob.id, `{"b":2.0,"a":1}`).ok().has(id, `"duplicate":true`)
	execute(t, replicas[0], `UPDATE dedupe_keys SET expires_at = 1`)
	bob.callf("host.msg.send", once, ann.id, `{"a":1}`).ok().lacks("duplicate")
}

func TestAFloodLeavesRoomInAnInbox(t *testing.T) {
	t.Parallel()
	h := start(t, withFreePlan(t, Options{}, "inbox_rows_max: 4"))
	victim, stranger, friend, other, late := newParty(t, h), newParty(t, h), newParty(t, h), newParty(t, h), newParty(t, h)
	atOnce(8, func(int) answer { return stranger.tell(victim, "spam") })
	stranger.tell(victim, "spam").has("recipient_inbox_full")
	friend.tell(victim, "hello").has(`"refused":[]`)
	atOnce(2, func(i int) answer { return []party{other, late}[i].tell(victim, "last") })
	victim.readInbox().hasBodies("spam", "spam", "hello", "last")

	victim.ackAll()
	friend.tell(victim, "1").has(`"refused":[]`)
	friend.tell(victim, "2").has(`"refused":[]`)
	victim.readInbox().hasBodies("hello", "last", "1", "2")

	var notices []string
	for i := range 105 {
		notices = append(notices, fmt.Sprint("notice ", i))
	}
	announceAll(t, h, []string{victim.id, "t_erased", victim.id}, notices...)
	page := victim.readInbox().hasBodies(append([]string{"1", "2"}, notices[5:103]...)...).has(`"from_address":"host","body":"notice 5","data":{"n":1}`)
	victim.callf("host.msg.reply", `{"thread_id":%q,"body":"x"}`, page.ofMessages("thread_id")[2]).fails("thread_not_found")
	other.tell(victim, "notices take no room").has(`"refused":[]`)
}

func TestAPageOfMessagesFitsAResult(t *testing.T) {
	t.Parallel()
	h := start(t, Options{})
	c := newParty(t, h)
	announceAll(t, h, []string{c.id}, slices.Repeat([]string{strings.Repeat("\x01", 16<<10), strings.Repeat(`"`, 16<<10)}, 5)...)
	for _, tool := range []string{"host.msg.inbox", "host.msg.wait"} {
		if reply := c.rpc("tools/call", `{"name":"`+tool+`","arguments":{}}`); len(reply) >= 1<<20 {
			t.Errorf("%s gave %d bytes", tool, len(reply))
		}
	}
	read := 0
	for page := c.readInbox().has(`"has_more":true`); page.json("messages") != "[]"; page = c.callf("host.msg.inbox", `{"cursor":%s}`, page.json("next_cursor")).ok() {
		read += len(page.ofMessages("body"))
	}
	if read != 10 {
		t.Errorf("the pages have %d messages", read)
	}
}

func TestACursorDoesNotPassAMessageThatCommitsLate(t *testing.T) {
	t.Parallel()
	if databasetest.Postgres() == "" {
		t.Skip("SQLite has one writer")
	}
	h := start(t, Options{})
	ann, bob := newParty(t, h), newParty(t, h)
	var sending sync.WaitGroup
	var cursor string
	err := h.DB.Write(t.Context(), "another subject", func(tx database.Session) error {
		err := message.New(h.DB, h.Plans, h.waits).Announce(t.Context(), tx, []string{bob.id}, "slow", nil)
		sending.Go(func() { ann.tell(bob, "quick") })
		cursor = bob.call("host.msg.wait", `{"timeout_s":1}`).hasBodies().text("next_cursor")
		return err
	})
	sending.Wait()
	if err != nil {
		t.Fatal(err)
	}
	bob.callf("host.msg.inbox", `{"cursor":%q}`, cursor).hasBodies("slow", "quick")
}

// overflowWaits starts more waits than a tenant may have, and returns once the last is refused.
func overflowWaits(c party, allowed int, scope string) <-chan answer {
	answers := make(chan answer, allowed+1)
	for range allowed + 1 {
		go func() { answers <- c.call("host.msg.wait", `{"timeout_s":25}`) }()
	}
	(<-answers).fails("concurrency_exceeded").has(`"scope":"` + scope + `"`)
	return answers
}

func TestWaitsAreBoundedWokenAndEnded(t *testing.T) {
	t.Parallel()
	h := start(t, Options{WaitLimits: func() api.WaitLimits { return api.WaitLimits{Tenant: 5, Host: 8} }})
	ann, bob, cy := newParty(t, h), newParty(t, h), newParty(t, h)
	anns, bobs, cys := overflowWaits(ann, 5, "tenant"), overflowWaits(bob, 2, "tenant"), overflowWaits(cy, 1, "host")
	ann.call("billing.status", `{}`).has(`"concurrent_calls_per_tenant":{"used":0,`)
	ann.call("host.msg.wait", `{"timeout_s":0}`).hasBodies()

	bob.tell(ann, "wake up").ok()
	for range 5 {
		(<-anns).hasBodies("wake up")
	}
	h.EndWaits()
	(<-bobs).hasBodies()
	(<-bobs).hasBodies()
	(<-cys).hasBodies()
}

func TestCodeSendsMessagesButNotInATest(t *testing.T) {
	t.Parallel()
	h := start(t, Options{Runner: runnertest.New(t)})
	for kind, code := range map[string]string{
		"python": `import mcphost
def main(args):
    mcphost.msg.send(args["to"], {"n": 1}, args["thread"])
    page = mcphost.msg.inbox(limit=1)
    try:
        mcphost.msg.send([args["to"]], "x", "thread_none")
    except mcphost.msg.MsgError as error:
        return [mcphost.msg.ack([m["message_id"] for m in page["messages"]]), error.code]`,
		"js": `function main(args) {
  mcphost.msg.send(args.to, {n: 1}, args.thread)
  const page = mcphost.msg.inbox(1)
  try { mcphost.msg.send([args.to], "x", "thread_none") }
  catch (error) { return [mcphost.msg.ack(page.messages.map(m => m.message_id)), error.code] }
}`,
	} {
		owner, friend := newParty(t, h), newParty(t, h)
		args := fmt.Sprintf(`{"to":%q,"thread":%q}`, friend.id, friend.tell(owner, "hello").ok().text("thread_id"))
		const result = `[{"acked":1},"thread_not_found"]`
		owner.publish("relay", kind, source(code, "")).ok()
		owner.callf("host.tool.test", `{"name":"relay","args":%s}`, args).ok().has(result, `{"store":"msg","op":"send","arguments":{"to":["`+friend.id, `"op":"ack"`)
		owner.callf("host.spec.test", `{"kind":%q,"spec":%s,"invocations":[%s]}`, kind, source(code, ""), args).ok().has(result, `"op":"send"`)
		friend.readInbox().hasBodies()
		owner.call("billing.status", `{}`).has(`"msgs_per_hour":{"used":0,`)

		owner.run("relay", args).ok().has(result)
		friend.readInbox().hasBodies("See data.").has(`"seq":2`, `"data":{"n":1}`, owner.id)
	}
}

// BenchmarkWakingAWait measures from the start of a send to the return of a wait. On PostgreSQL they are on different replicas.
func BenchmarkWakingAWait(b *testing.B) {
	o := Options{Database: databasetest.Migrated(b)}
	sending := start(b, o)
	waiting := sending
	if databasetest.Postgres() != "" {
		waiting = start(b, o)
	}
	sender, receiver := databasetest.NewTenant(b, sending.DB), databasetest.NewTenant(b, sending.DB)
	sender.Plan.Limits["msgs_per_hour"] = 1 << 30
	call := func(h *Host, caller *api.Caller, tool, format string, args ...any) answer {
		value, err := h.parts.Find(tool).Call(context.Background(), caller, fmt.Appendf(nil, format, args...))
		if err != nil {
			b.Error(err)
		}
		return answer{value: value}
	}
	var delays []time.Duration
	for b.Loop() {
		woken := make(chan answer)
		go func() { woken <- call(waiting, receiver, "host.msg.wait", `{}`) }()
		time.Sleep(10 * time.Millisecond) // until it is waiting
		sent := time.Now()
		var send sync.WaitGroup
		send.Go(func() { call(sending, sender, "host.msg.send", `{"to":[%q],"body":"hello"}`, receiver.Tenant) })
		ids := (<-woken).ofMessages("message_id")
		delays = append(delays, time.Since(sent))
		send.Wait()
		if len(ids) != 1 {
			b.Fatalf("the wait gave %d messages", len(ids))
		}
		call(waiting, receiver, "host.msg.ack", `{"message_ids":[%q]}`, ids[0])
	}
	slices.Sort(delays)
	b.ReportMetric(0, "ns/op")
	for name, percent := range map[string]int{"p50-ms": 50, "p99-ms": 99, "max-ms": 100} {
		b.ReportMetric(delays[(len(delays)-1)*percent/100].Seconds()*1000, name)
	}
}
