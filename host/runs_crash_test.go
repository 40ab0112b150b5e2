package host

import (
	"fmt"
	"log/slog"
	"math/rand/v2"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	"mcpgate/host/database/databasetest"
	"mcpgate/internal/testkit"
)

// A forbidden is a change that the database refuses.
type forbidden struct{ change, table, condition string }

// forbid returns the statement that lifts the ban.
func (f forbidden) forbid(t *testing.T, h *Host) (lift string) {
	trigger := fmt.Sprintf(`CREATE TRIGGER no_%s BEFORE %s ON %[1]s FOR EACH ROW WHEN (%[3]s) `, f.table, f.change, f.condition)
	if databasetest.Postgres() == "" {
		execute(t, h, trigger+`BEGIN SELECT RAISE(ABORT, 'forbidden'); END`)
		return `DROP TRIGGER no_` + f.table
	}
	execute(t, h, `CREATE OR REPLACE FUNCTION refuse() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RAISE ''forbidden''; END'`)
	execute(t, h, trigger+`EXECUTE FUNCTION refuse()`)
	return fmt.Sprintf(`DROP TRIGGER no_%s ON %[1]s`, f.table)
}

// Each step of a firing is refused in turn. Once the replica has got that far, it loses its database for good, and others take over.
func TestAFiringMakesOneRunWhereverItsReplicaDies(t *testing.T) {
	t.Parallel()
	for i, step := range []struct {
		name string
		bans []forbidden
		// reached has rows once the step before has been stored.
		reached  string
		requests int64
		status   string
	}{
		{"queue the run", []forbidden{{"INSERT", "runs", "TRUE"}}, "triggers", 1, "done"},
		{"add the job", []forbidden{{"INSERT", "river_job", "NEW.kind = 'run'"}}, "triggers", 1, "done"},
		{"start the lease", []forbidden{{"UPDATE", "runs", "TRUE"}}, "triggers", 1, "done"},
		{"advance the schedule", []forbidden{{"UPDATE", "triggers", "NEW.last_run_id <> ''"}}, "triggers", 1, "done"},
		{"take the job", []forbidden{{"UPDATE", "river_job", "TRUE"}}, "runs", 1, "done"},
		{"start the run", []forbidden{{"UPDATE", "runs", "NEW.status = 'running'"}}, "river_job WHERE kind = 'run' AND state = 'running'", 1, "done"},
		{"count the call", []forbidden{{"INSERT", "calls", "TRUE"}, {"UPDATE", "runs", "OLD.status = 'running'"}}, "runs WHERE status = 'running'", 0, "error"},
		{"store the result", []forbidden{{"UPDATE", "runs", "NEW.status = 'done'"}}, "calls", 1, "error"},
		{"complete the job", []forbidden{{"UPDATE", "river_job", "NEW.state = 'completed'"}}, "runs WHERE status = 'done'", 1, "done"},
	} {
		t.Run(step.name, func(t *testing.T) {
			t.Parallel()
			random := rand.New(rand.NewPCG(18, uint64(i)))
			u := newUpstream(t, func(http.ResponseWriter, *http.Request) {})
			o := u.options
			o.Database, o.Log = databasetest.Migrated(t), slog.New(slog.DiscardHandler)
			doomed, err := New(t.Context(), Options{Database: o.Database, Log: o.Log, Egress: o.Egress, SecretKeys: strings.Repeat("ab", 32)})
			if err != nil {
				t.Fatal(err)
			}
			doomed.stopChores()
			c := signUp(t, doomed)
			c.publish("effect", "http", u.spec("POST", "/", "")).ok()
			c.call("host.trigger.set", `{"name":"t","tool":"effect","schedule":"0 0 29 2 *"}`).ok()
			execute(t, doomed, fmt.Sprintf(`UPDATE triggers SET next_at = %d`, time.Now().AddDate(-random.IntN(20), 0, 0).UnixMilli()))
			var lifts []string
			for _, ban := range step.bans {
				lifts = append(lifts, ban.forbid(t, doomed))
			}

			if err := findChore(t, doomed, "fire triggers").Run(t.Context(), time.Now()); (err != nil) != (step.reached == "triggers") {
				t.Fatalf("the firing gave %v", err)
			}
			testkit.Eventually(t, "the step is reached", func() bool {
				return countOf(t, doomed, step.reached) > 0 && (step.status == "done" || u.requests.Load() == step.requests)
			})
			_ = doomed.DB.Close()
			go doomed.Close() // River keeps trying for a while, and reaches nothing

			outside := &Host{Store: &Store{DB: databasetest.OpenAt(t, o.Database)}}
			for _, statement := range append(lifts, `UPDATE runs SET lease_until = 1 WHERE lease_until IS NOT NULL`) {
				execute(t, outside, statement)
			}
			survivors := []*Host{start(t, o)}
			if databasetest.Postgres() != "" {
				survivors = append(survivors, start(t, o))
			}
			var chores sync.WaitGroup
			for range 8 {
				h, name := survivors[random.IntN(len(survivors))], []string{"fire triggers", "recover runs"}[random.IntN(2)]
				chores.Go(func() { runChore(t, h, name, time.Now()) })
			}
			chores.Wait()

			c.host = survivors[0]
			testkit.Eventually(t, "it has fired", func() bool { return countOf(t, outside, "runs") > 0 })
			if ended := c.runEnds(c.onTrigger("get", "t").text("last_run_id"), step.status); step.status == "error" {
				ended.has(`"kind":"run_interrupted"`, "may have had effects")
			}
			c.wantRuns(`{}`, "status", step.status)
			if sent, succeeded := u.requests.Load(), countOf(t, outside, `calls WHERE outcome = 'ok'`); sent != step.requests || (succeeded == 1) != (step.status == "done") {
				t.Errorf("%d requests were sent, and %d calls are stored as successful", sent, succeeded)
			}
			c.runEnds(c.fireNext(), "done")
		})
	}
}

func TestARunThatHasLostItsLeaseIsStopped(t *testing.T) {
	t.Parallel()
	u := newHeldUpstream(t)
	here, there := runReplicas(t, u.options)
	c := u.signUp(t, here)
	lost, next := c.queueRun("held", `{"n":1}`), c.queueRun("held", `{"n":2}`)
	wantNextPath(t, u.arrived, "1")
	runChore(t, there, "recover runs", time.Now().Add(20*time.Second))
	c.onRun("get", lost).has(`"status":"running"`)
	runChore(t, there, "recover runs", time.Now().Add(31*time.Second))
	wantNextPath(t, u.hungUp, "1")
	wantNextPath(t, u.arrived, "2")
	u.answer <- struct{}{}
	c.runEnds(next, "done")
	c.runEnds(lost, "error").has("run_interrupted")
}

func TestARunKeepsItsPlaceWhileNoWorkerIsFree(t *testing.T) {
	t.Parallel()
	u := newHeldUpstream(t)
	h := start(t, withFreePlan(t, u.options, "")) // with one worker for runs
	u.signUp(t, h).queueRun("held", `{"n":1}`)
	wantNextPath(t, u.arrived, "1")
	c := u.signUp(t, h)
	id := c.queueRun("held", `{"n":2}`)
	execute(t, h, `UPDATE runs SET lease_until = 1 WHERE status = 'queued'`)
	runChore(t, h, "recover runs", time.Now())
	if delay, err := h.jobs.Delay(t.Context()); delay <= 0 || countOf(t, h, `river_job WHERE kind = 'run'`) != 2 {
		t.Errorf("the run got a second job, or has waited %v (%v)", delay, err)
	}
	u.answer <- struct{}{}
	u.answer <- struct{}{}
	c.runEnds(id, "done")
}
