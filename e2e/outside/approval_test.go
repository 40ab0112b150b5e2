//go:build outside

package outside

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"mcpgate/e2e/rig"
	"mcpgate/internal/testkit"
	"mcpgate/internal/testkit/fake"
)

// TestApprovalPage has Chromium approve one call and deny another. It saves screenshots in $SCREENSHOTS, if that is set.
func TestApprovalPage(t *testing.T) {
	t.Parallel()
	chromium, api, dir := testkit.NeedProgram(t, "chromium"), fake.NewUpstream(t), t.TempDir()
	newKey := func(name, team string) string {
		key, err := rig.Command(t, "keys", "create", name, "--file", dir+"/keys.yaml", "--attr", "team="+team).Output()
		if err != nil {
			t.Fatal(err)
		}
		return strings.TrimSpace(string(key))
	}
	agentKey, approverKey := newKey("support-agent", "support"), newKey("carol", "finance")
	testkit.WriteFile(t, dir, "hr.yaml", `{name: hr, tools: [{name: pay, description: Pays a bonus., route: POST /bonuses}]}`)
	gateway := rig.Run(t, "--config", testkit.WriteFile(t, dir, "mcpgate.yaml", fmt.Sprintf(`endpoints:
- name: corp
  path: /mcp
  auth: {keys: keys.yaml}
  sources: [{name: hr, catalog: hr.yaml, upstream: {url: %q}}]
  overrides: [{approval: {by: 'actor.team == "finance"'}}]
`, api.URL)))

	const plain = `{"employeeId":4711,"amount":1250.5,"currency":"EUR","note":"Bonus for the fourth quarter, as agreed with Dana"}`
	hostile := `{"<b>name</b>":"</pre><script>document.title='run'</script><img src=x onerror=alert(1)>","payee":"bob\u202egro.live\u200b",` +
		`"long":"` + strings.Repeat("0123456789", 30) + `end"}`
	agent := gateway.Client().Key(agentKey)
	link := func(arguments string) string {
		return decode[struct {
			URL string `json:"approvalUrl"`
		}](t, []byte(agent.Call(t, "hr_pay", arguments).Fails(t, 200, "approval_required").Text)).URL
	}
	browser := command(t, node, "node/approval.ts", link(plain), link(hostile))
	browser.Env = append(browser.Env, "PATH="+os.Getenv("PATH"), "CHROMIUM="+chromium, "AGENT_KEY="+agentKey, "APPROVER_KEY="+approverKey, "SCREENSHOTS="+os.Getenv("SCREENSHOTS"))
	if out, err := browser.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}

	testkit.Contains(t, agent.Call(t, "hr_pay", hostile).Fails(t, 200, "approval_denied").Detail, "carol", "This is not <i>our</i> payee.")
	agent.Call(t, "hr_pay", plain).OK(t)
	api.One(t)
	if strings.Contains(gateway.Log(), approverKey) {
		t.Error("the log has the approver's key")
	}
}
