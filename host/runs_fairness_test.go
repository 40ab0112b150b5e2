package host

import (
	"fmt"
	"testing"
	"time"

	"mcpgate/internal/testkit"
)

// startSmall returns a host with some slots, whose tenants can sign up freely.
func (u *heldUpstream) startSmall(t *testing.T, slots int) *Host {
	o := u.options
	o.SignupsPerHour, o.PlanFile = 100, testkit.WriteFile(t, t.TempDir(), "plans.yaml", fmt.Sprint("concurrent_calls_per_host: ", slots))
	return start(t, o)
}

func TestTheDefaultPlanCannotStopOtherRuns(t *testing.T) {
	t.Parallel()
	u := newHeldUpstream(t)
	h := u.startSmall(t, 4) // two for runs, and of those one for the default plan
	pro := u.signUp(t, h)
	execute(t, h, `UPDATE tenants SET plan = 'pro'`)
	u.signUp(t, h).queueRun("held", `{"n":"first"}`)
	wantNextPath(t, u.arrived, "first")
	free := u.signUp(t, h)
	free.onRun("get", free.queueRun("held", `{"n":"second"}`)).has(`"waiting_for":"host"`)
	free.onRun("get", free.queueRun("held", `{"n":"third"}`)).has(`"waiting_for":"jobs_concurrent"`)

	pro.queueRun("held", `{"n":"pro"}`)
	wantNextPath(t, u.arrived, "pro")
	full := pro.queueRun("held", `{"n":"full"}`)
	for _, c := range []client{pro, u.signUp(t, h)} {
		c.publish("hello", "echo", echoSpec).ok()
		c.runEnds(c.queueRun("hello", `{"msg":"hi"}`), "done").lacks("waiting_for")
		c.runEnds(c.call("host.export", `{}`).ok().text("run_id"), "done")
	}
	pro.onRun("get", full).has(`"status":"queued","waiting_for":"host"`)
}

func TestWhoHasHeldWorkersLeastGoesFirst(t *testing.T) {
	t.Parallel()
	u := newHeldUpstream(t)
	h := u.startSmall(t, 2)
	greedy, modest, holder := u.signUp(t, h), u.signUp(t, h), u.signUp(t, h)
	greedy.queueRun("held", `{"n":"long"}`)
	wantNextPath(t, u.arrived, "long")
	execute(t, h, `UPDATE runs SET started_at = started_at - 280000`)
	greedy.queueRun("held", `{"n":"again"}`)
	holder.queueRun("held", `{"n":"holder"}`)
	began := time.Now()
	u.answer <- struct{}{}
	wantNextPath(t, u.arrived, "holder")
	if !time.Now().Truncate(time.Hour).Equal(began.Truncate(time.Hour)) {
		t.Skip("the count has started over")
	}
	modest.queueRun("held", `{"n":"modest"}`)
	for _, next := range []string{"modest", "again"} {
		u.answer <- struct{}{}
		wantNextPath(t, u.arrived, next)
	}
}

func TestALightRunWhoseToolChangesWaitsLikeOthers(t *testing.T) {
	t.Parallel()
	u := newHeldUpstream(t)
	h := u.startSmall(t, 2)
	u.signUp(t, h).queueRun("held", `{"n":1}`)
	wantNextPath(t, u.arrived, "1")
	c := u.signUp(t, h)
	id := c.queueRun("held", `{"n":2}`)
	// This is where its job would be, had the tool been an echo until now.
	execute(t, h, `UPDATE river_job SET queue = 'light_runs' WHERE state = 'available'`)
	other := signUp(t, h)
	other.runEnds(other.call("host.export", `{}`).ok().text("run_id"), "done")
	testkit.Eventually(t, "it has another job", func() bool {
		return countOf(t, h, `river_job WHERE queue = 'default_plan_runs' AND state = 'available'`) == 1
	})
	c.onRun("get", id).has(`"waiting_for":"host"`)
	u.answer <- struct{}{}
	u.answer <- struct{}{}
	c.runEnds(id, "done")
}
