package plan_test

import (
	"strings"
	"testing"

	"mcpgate/host/plan"
	"mcpgate/internal/testkit"
)

func load(t *testing.T, text string) (*plan.Set, error) {
	return plan.Load(testkit.WriteFile(t, t.TempDir(), "plans.yaml", text))
}

func TestAFileChangesAndAddsPlans(t *testing.T) {
	set, err := load(t, `
default: team
concurrent_calls_per_host: 64
plans:
  team: {extends: pro, tools_max: 0, docs_max: 5, price_usd_month: 49.5}
  trial: {network: true}
  pro: {calls_per_day: 1e6, price_usd_call: 0.0005}
`)
	if err != nil {
		t.Fatal(err)
	}
	team, trial := set.Default, set.Find("trial")
	if set.Names() != "free, pro, team, trial" || set.ConcurrentCallsPerHost != 64 || set.Find("pro").Limits[plan.ToolsMax] != 50 {
		t.Errorf("got %+v", set)
	}
	if !team.Network || team.Limits[plan.CallsPerDay] != 1_000_000 || team.Limits[plan.ToolsMax] != 0 || len(team.Limits) != len(plan.Free().Limits) {
		t.Errorf("team is %+v", team)
	}
	if team.Price != (plan.Price{USDPerMonth: 49.5, IncludedCalls: 50_000, USDPerCall: 0.0005}) || trial.Price != (plan.Price{}) {
		t.Errorf("team costs %+v, and trial %+v", team.Price, trial.Price)
	}
	if !trial.Network || trial.Limits[plan.CallsPerDay] != 500 {
		t.Errorf("trial is %+v", trial)
	}
}

func TestMistakesHaveTheirLines(t *testing.T) {
	_, err := load(t, `default: gold
plans:
  free:
    calls_per_dya: 5
    state_bytes_max: 5MiB
    versions_max: 0
    extends: pro
  team: {extends: later}
`)
	for _, want := range []string{
		`:1: "gold" is not one of the plans: free, pro, team`, ":4: calls_per_dya is not a quota; use calls_per_day",
		":5: plans.free.state_bytes_max must be an integer", ":6: plans.free.versions_max must be at least 1", ":7: free is built in", `:8: "later" is not`,
	} {
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%v\nlacks %s", err, want)
		}
	}
	if _, err := load(t, "plans: ["); err == nil {
		t.Error("broken YAML was accepted")
	}
}
