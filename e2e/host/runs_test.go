//go:build linux

package host_test

import (
	"fmt"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"mcpgate/e2e/rig"
	"mcpgate/host/database/databasetest"
	"mcpgate/internal/testkit"
)

// countAndHang notes each start, and hangs at the first.
const countAndHang = `{"source":"function main(args) { const starts = mcphost.state.get('starts', 0) + 1; mcphost.state.set('starts', starts); ` +
	`return starts > 1 ? {starts} : new Promise((wake) => setTimeout(wake, 200000)) }"}`

// A firing hangs on a replica, with an async call queued behind it, and then the replica ends. On PostgreSQL a second one is
// running by then, and waits out the lease. On SQLite the host starts again, after the test has ended the lease.
func TestARunOutlivesItsReplica(t *testing.T) {
	t.Parallel()
	for _, signal := range []unix.Signal{unix.SIGKILL, unix.SIGTERM} {
		t.Run(signal.String(), func(t *testing.T) {
			t.Parallel()
			replicated := databasetest.Postgres() != ""
			if signal == unix.SIGTERM && !replicated {
				t.Skip("make postgres runs this, since it takes a while")
			}
			d := newDeployment(t)
			gw := d.run(t, "--host")
			client := gw.Client().SignUp(t)
			published := client.Call(t, "host.tool.publish", `{"name":"count","kind":"js","spec":`+countAndHang+`}`)
			if published.Error == "sandbox_unavailable" {
				testkit.SkipOutsideCI(t, "%s", published.Detail)
			}
			client.Call(t, "host.trigger.set", `{"name":"t","tool":"count","schedule":"0 0 29 2 *"}`).OK(t)
			if replicated {
				d.execute(t, `UPDATE triggers SET next_at = 1000000`)
			} else { // the chore would take five seconds to look
				client.Call(t, "host.trigger.fire", `{"name":"t"}`).OK(t)
			}
			gw.Await(t, "the code has started", func() bool {
				return strings.Contains(client.Call(t, "host.state.get", `{"key":"starts"}`).Text, `"value":1`)
			})
			fired := member(client.Call(t, "host.trigger.get", `{"name":"t"}`).OK(t).Text, "last_run_id")
			queued := member(client.Call(t, "host.tool.call", `{"name":"count","async":true}`).OK(t).Text, "run_id")

			var survivor *rig.Gateway
			if replicated {
				survivor = d.run(t, "--host")
			}
			gw.Signal(signal)
			gw.Wait(t)
			if !replicated {
				d.execute(t, `UPDATE runs SET lease_until = 1 WHERE lease_until IS NOT NULL`)
				survivor = d.run(t, "--host")
			}
			client.URL = survivor.URL
			if signal == unix.SIGTERM {
				testkit.Contains(t, client.Call(t, "host.runs.get", fmt.Sprintf(`{"run_id":%q}`, fired)).Text, `"status":"error"`)
			}
			wait := func(id string) (text string) {
				for range 3 {
					text = client.Call(t, "host.runs.wait", fmt.Sprintf(`{"run_id":%q}`, id)).OK(t).Text
				}
				return text
			}
			testkit.Contains(t, wait(fired), `"kind":"run_interrupted"`)
			testkit.Contains(t, wait(queued), `"result":{"starts":2}`)
			if runs := client.Call(t, "host.runs.list", `{}`).OK(t).Text; strings.Count(runs, `"run_id"`) != 2 {
				t.Errorf("the runs are %s", runs)
			}
		})
	}
}
