package host

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/anishathalye/porcupine"

	"mcpgate/host/api"
	"mcpgate/host/database"
	"mcpgate/host/database/databasetest"
	"mcpgate/host/fault"
	"mcpgate/mcpcore"
)

// A history has one poster, one worker, and this many tasks, of which two may be open.
const modelTasks, modelPoster, modelWorker = 3, 0, 1

// A taskModel is what the host should hold. An inbox has lines such as "task 2 done 7", each with a * until it is acknowledged.
type taskModel struct {
	tasks [modelTasks]struct {
		status, result string
		overdue        bool
	}
	inboxes [2]string
}

type taskOp struct {
	verb string
	// n is the number of a task, of a note, or of a message in an inbox.
	n, side, result int
	// seen counts the messages before the cursor.
	seen   int
	cursor string

	replica int
	// statements, unless it is zero, makes the database fail from that step of the call on.
	statements int32
	losesReply bool
}

// These are the outputs of a call that has failed: before any commit, after its end, or during a commit.
const opFailed, opLost, opUnknown = "failed", "lost", "unknown"

func (m *taskModel) isOpen(n int) bool {
	return m.tasks[n].status == "posted" || m.tasks[n].status == "claimed"
}

func (m *taskModel) move(n int, status string, told ...int) {
	m.tasks[n].status = status
	for _, side := range told {
		m.inboxes[side] += fmt.Sprintf("*task %d %s%s\n", n, status, m.tasks[n].result)
	}
}

func (m *taskModel) isDue(n int) bool { return m.isOpen(n) && m.tasks[n].overdue }

// apply changes the model, and returns what the call must give.
func (m *taskModel) apply(op taskOp) string {
	inbox := slices.Collect(strings.Lines(m.inboxes[op.side]))
	switch op.verb {
	case "send":
		note := fmt.Sprintf("note %d\n", op.n)
		if strings.Contains(m.inboxes[modelWorker], note) {
			return "duplicate"
		}
		m.inboxes[modelWorker] += "*" + note
		return ""
	case "read":
		return strings.ReplaceAll(strings.Join(inbox[min(op.seen, len(inbox)):], ""), "*", "")
	case "wait":
		return strings.ReplaceAll(strings.Join(slices.DeleteFunc(inbox, func(line string) bool { return line[0] != '*' }), ""), "*", "")
	case "ack":
		if op.n >= len(inbox) || inbox[op.n][0] != '*' {
			return "0"
		}
		inbox[op.n] = inbox[op.n][1:]
		m.inboxes[op.side] = strings.Join(inbox, "")
		return "1"
	case "chore":
		if slices.ContainsFunc([]int{0, 1, 2}, m.isDue) {
			return "it left an overdue task"
		}
		return ""
	case "pass deadline":
		m.tasks[op.n].overdue = m.tasks[op.n].status != ""
		return ""
	case "post":
		return m.post(op.n)
	}
	return m.step(op)
}

func (m *taskModel) post(n int) string {
	open := 0
	for i, task := range m.tasks {
		if m.isOpen(i) && !task.overdue {
			open++
		}
	}
	switch {
	case m.tasks[n].status != "":
		return m.tasks[n].status + "duplicate"
	case open == 2:
		return "quota_exceeded"
	}
	m.move(n, "posted", modelWorker)
	return "posted"
}

func (m *taskModel) step(op taskOp) string {
	task := &m.tasks[op.n]
	if m.isDue(op.n) {
		m.move(op.n, "dead", modelPoster, modelWorker)
	}
	if task.status == "" {
		return "task_not_found"
	}
	switch op.verb + " " + task.status {
	case "claim posted":
		m.move(op.n, "claimed", modelPoster)
	case "claim claimed":
		return "task_already_claimed"
	case "complete posted":
		return "task_not_claimed"
	case "complete claimed":
		task.result = fmt.Sprint(op.result)
		m.move(op.n, "done", modelPoster)
	case "complete done":
		return "done" + task.result + "duplicate"
	case "claim done", "claim dead", "complete dead":
		return "task_closed"
	}
	return task.status + task.result
}

// successors lets any overdue task die first, since each replica's chore runs when it likes.
func (m taskModel) successors(op taskOp, output string) (next []any) {
	for n := range m.tasks {
		if after := m; m.isDue(n) {
			after.move(n, "dead", modelPoster, modelWorker)
			next = append(next, after.successors(op, output)...)
		}
	}
	if output == opFailed || output == opUnknown {
		next = append(next, m)
	}
	if want := m.apply(op); output == want || output == opLost || output == opUnknown {
		next = append(next, m)
	}
	return next
}

// A failingContext ends after it has been asked a number of times. The database asks before each statement.
type failingContext struct {
	context.Context
	left atomic.Int32
}

func (c *failingContext) Err() error {
	if c.left.Add(-1) <= 0 {
		return context.Canceled
	}
	return c.Context.Err()
}

// A taskHistory makes calls on real hosts, and gives their outputs in the model's words.
type taskHistory struct {
	t *testing.T
	// db is the test's own connection, which never fails.
	db      *database.DB
	callers [2]*api.Caller
	mu      sync.Mutex
	seen    [2]int
	cursors [2]string
}

func (h *taskHistory) lookUp(query string, args ...any) (text string) {
	if _, err := h.db.Get(h.t.Context(), &text, query, args...); err != nil {
		h.t.Error(err)
	}
	return text
}

func (h *taskHistory) payload(n int) string { return fmt.Sprintf(`{"n":%d}`, n) }

func (h *taskHistory) taskID(n int) string {
	return h.lookUp(`SELECT task FROM task_contents WHERE tenant = $1 AND value = $2`, h.callers[modelPoster].Tenant, []byte(h.payload(n)))
}

func (h *taskHistory) perform(host *Host, op taskOp) string {
	ctx, cancel := context.WithCancel(h.t.Context())
	defer cancel()
	if op.verb == "wait" {
		defer time.AfterFunc(5*time.Millisecond, cancel).Stop()
	}
	failing := &failingContext{Context: ctx}
	failing.left.Store(op.statements)
	if op.statements > 0 {
		ctx = failing
	}
	result, err := h.call(ctx, host, op)
	switch failure := fault.From(err); {
	case fault.Is(err, fault.Storage) && failure.Ran:
		return opUnknown
	case fault.Is(err, fault.Storage):
		return opFailed
	case op.losesReply:
		return opLost
	case err != nil:
		return string(failure.Code)
	case op.verb == "read", op.verb == "wait":
		return h.describePage(op, result)
	case result.json("duplicate") == "true", result.json("already_complete") == "true":
		return result.text("status") + result.json("result", "r") + "duplicate"
	}
	return result.text("status") + result.json("result", "r") + result.json("acked")
}

func (h *taskHistory) call(ctx context.Context, host *Host, op taskOp) (answer, error) {
	call := func(side int, tool, format string, args ...any) (answer, error) {
		value, err := host.parts.Find(tool).Call(ctx, h.callers[side], fmt.Appendf(nil, format, args...))
		return answer{value: value}, err
	}
	worker := h.callers[modelWorker].Tenant
	switch op.verb {
	case "post":
		return call(modelPoster, "host.task.post", `{"to":%q,"payload":%s,"deadline_s":3600,"dedupe_key":"%d"}`, worker, h.payload(op.n), op.n)
	case "claim":
		return call(modelWorker, "host.task.claim", `{"task_id":%q}`, h.taskID(op.n))
	case "complete":
		return call(modelWorker, "host.task.complete", `{"task_id":%q,"result":{"r":%d}}`, h.taskID(op.n), op.result)
	case "get":
		return call(op.side, "host.task.get", `{"task_id":%q}`, h.taskID(op.n))
	case "send":
		return call(modelPoster, "host.msg.send", `{"to":[%q],"body":"note %d","dedupe_key":"%[2]d"}`, worker, op.n)
	case "read":
		return call(op.side, "host.msg.inbox", `{"cursor":%q}`, op.cursor)
	case "wait":
		return call(op.side, "host.msg.wait", `{}`)
	case "ack":
		id := h.lookUp(`SELECT id FROM messages WHERE tenant = $1 ORDER BY position LIMIT 1 OFFSET $2`, h.callers[op.side].Tenant, op.n)
		return call(op.side, "host.msg.ack", `{"message_ids":[%q]}`, id)
	case "pass deadline":
		id := h.taskID(op.n)
		return answer{}, h.db.Write(ctx, h.callers[modelPoster].Tenant, func(tx database.Session) error {
			_, err := tx.Exec(ctx, `UPDATE tasks SET deadline = 1 WHERE id = $1`, id)
			return err
		})
	}
	return answer{}, findChore(h.t, host, "end overdue tasks").Run(ctx, time.Now())
}

func (h *taskHistory) describePage(op taskOp, page answer) (lines string) {
	names := map[string]string{}
	for n := range modelTasks {
		names[h.taskID(n)] = fmt.Sprint("task ", n)
	}
	count := 0
	for item := range mcpcore.Items([]byte(page.json("messages"))) {
		m := answer{value: item}
		line := m.text("body")
		if id := m.text("data", "task", "task_id"); id != "" {
			line = names[id] + " " + m.text("data", "task", "status") + m.json("data", "task", "result", "r")
		}
		lines, count = lines+line+"\n", count+1
	}
	if op.verb == "read" {
		h.mu.Lock()
		defer h.mu.Unlock()
		h.seen[op.side], h.cursors[op.side] = op.seen+count, page.text("next_cursor")
	}
	return lines
}

// randomTaskRound returns calls to make at once. They mostly take the next step of one task, so that they race.
func randomTaskRound(random *rand.Rand, n, step int) []taskOp {
	verbs := []string{"post", "claim", "complete", "complete", "pass deadline", "chore", "get", "send", "read", "wait", "ack"}
	ops := make([]taskOp, 2+random.IntN(4))
	for i := range ops {
		op := taskOp{verb: verbs[random.IntN(len(verbs))], n: n, side: random.IntN(2), result: random.IntN(100), replica: random.IntN(2)}
		if random.IntN(5) < 2 {
			op.verb = verbs[step]
		}
		switch random.IntN(10) {
		case 0, 1, 2:
			op.statements = 1 + random.Int32N(14)
		case 3:
			op.losesReply = op.verb != "chore"
		case 4:
			op.n = random.IntN(modelTasks)
		}
		ops[i] = op
	}
	return ops
}

func TestRandomHistoriesOfTasksMatchAModel(t *testing.T) {
	t.Parallel()
	histories, restartEvery := 16, 40
	if databasetest.Postgres() != "" {
		histories, restartEvery = 40, 15
	}
	model := (&porcupine.NondeterministicModel{
		Init: func() []any { return []any{taskModel{}} },
		Step: func(m, op, output any) []any { return m.(taskModel).successors(op.(taskOp), output.(string)) },
	}).ToModel()
	o := Options{Database: databasetest.Migrated(t)}
	replicas, db := [2]*Host{start(t, o), start(t, o)}, databasetest.OpenAt(t, o.Database)
	for seed := range uint64(histories) {
		random := rand.New(rand.NewPCG(seed, 0))
		h := &taskHistory{t: t, db: db, callers: [2]*api.Caller{databasetest.NewTenant(t, db), databasetest.NewTenant(t, db)}}
		h.callers[modelPoster].Plan.Limits["tasks_open_max"] = 2
		var rounds [][]taskOp
		for i := range 4 * modelTasks {
			rounds = append(rounds, randomTaskRound(random, i/4, i%4))
		}
		rounds = append(rounds, []taskOp{{verb: "get"}, {verb: "get", n: 1}, {verb: "get", n: 2}}, []taskOp{{verb: "read"}, {verb: "read", side: modelWorker}})

		var history []porcupine.Operation
		for round, ops := range rounds {
			crashing := -1
			if random.IntN(restartEvery) == 0 {
				crashing = random.IntN(2)
				replicas[crashing].stopJobs() // without its database, that takes seconds
			}
			var calls sync.WaitGroup
			made, seen, cursors, hosts := make([]porcupine.Operation, len(ops)), h.seen, h.cursors, replicas
			for i, op := range ops {
				op.seen, op.cursor = seen[op.side], cursors[op.side]
				calls.Go(func() {
					made[i] = porcupine.Operation{Input: op, Output: h.perform(hosts[op.replica], op), Call: int64(2 * round), Return: int64(2*round + 1)}
				})
			}
			if crashing >= 0 {
				time.Sleep(time.Duration(random.IntN(2000)) * time.Microsecond)
				_ = replicas[crashing].DB.Close() // first, and under its calls, as in a crash
				_ = replicas[crashing].Close()
				replicas[crashing] = start(t, o)
			}
			calls.Wait()
			history = append(history, made...)
		}
		if !porcupine.CheckOperations(model, history) {
			for _, made := range history {
				t.Logf("round %d: %+v gave %q", made.Call/2, made.Input, made.Output)
			}
			t.Fatalf("no order of the calls explains the history of seed %d", seed)
		}
	}
}
