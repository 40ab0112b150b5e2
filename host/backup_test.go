package host

import (
	"fmt"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"mcpgate/host/database/databasetest"
	"mcpgate/internal/testkit"
)

// fillForBackup stores some of everything, and returns what checks another host for it.
func fillForBackup(t *testing.T, h *Host) (check func(*Host)) {
	c := signUp(t, h)
	c.call("host.secret.set", `{"name":"token","value":"hunter2"}`).ok()
	c.call("host.state.set", `{"key":"a\u0000","value":[1]}`).ok()
	c.call("host.table.create", `{"name":"t","columns":{"id":"integer"},"primary_key":"id"}`).ok()
	c.call("host.table.append", `{"table":"t","rows":[{"id":7}]}`).ok()
	c.call("host.tool.publish", `{"name":"ping","kind":"echo","spec":{"schema":{"type":"object"}}}`).ok()
	c.call("host.trigger.set", `{"name":"t","tool":"ping","args":{"n":2},"schedule":"0 0 29 2 *"}`).ok()
	h.stopJobs()
	queued := c.queueRun("ping", `{"n":3}`)
	tenant := c.call("host.whoami", `{}`).text("tenant")
	return func(restored *Host) {
		c.host = restored
		c.runEnds(queued, "done").has(`"n":3`)
		c.runEnds(c.fireNext(), "done").has(`"n":2`)
		c.call("host.state.get", `{"key":"a\u0000"}`).has(`"value":[1]`)
		c.call("host.table.append", `{"table":"t","rows":[{"id":7}]}`).fails("table_row_conflict")
		c.call(tenant+".ping", `{"n":1}`).ok().has(`"n":1`)
		if secrets, err := restored.Secrets.Values(t.Context(), tenant); secrets["token"] != "hunter2" {
			t.Errorf("the secrets are %v, %v", secrets, err)
		}
	}
}

func TestBackupAndRestoreOnSQLite(t *testing.T) {
	t.Parallel()
	startIn := func(o Options) *Host {
		h, err := New(t.Context(), o)
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { _ = h.Close() })
		return h
	}
	old, fresh, saved := Options{StateDir: t.TempDir()}, Options{StateDir: t.TempDir()}, t.TempDir()
	check := fillForBackup(t, startIn(old))
	backup := filepath.Join(saved, "host-backup.db")
	if err := Backup(t.Context(), old, backup); err != nil {
		t.Fatal(err)
	}
	testkit.Contains(t, fmt.Sprint(Restore(t.Context(), old, backup, "")), "stop the host")
	testkit.Contains(t, fmt.Sprint(Restore(t.Context(), fresh, backup, "")), "--master-key")
	testkit.Contains(t, fmt.Sprint(Restore(t.Context(), fresh, backup, testkit.WriteFile(t, saved, "wrong.key", strings.Repeat("cd", 32)))), "master key")
	if err := Restore(t.Context(), fresh, backup, old.MasterKeyFile()); err != nil {
		t.Fatal(err)
	}
	check(startIn(fresh))
}

// It runs the manual's own commands.
func TestBackupAndRestoreOnPostgres(t *testing.T) {
	t.Parallel()
	if databasetest.Postgres() == "" {
		t.Skip("make postgres runs this")
	}
	old, fresh := Options{Database: databasetest.Location(t)}, Options{Database: databasetest.Location(t)}
	check := fillForBackup(t, start(t, old))
	testkit.Contains(t, fmt.Sprint(Backup(t.Context(), old, "unused")), "pg_dump")

	_, steps, _ := strings.Cut(testkit.ReadFile(t, "../docs/host.md"), "```sh\npg_dump")
	steps, _, _ = strings.Cut(steps, "```")
	shell := exec.CommandContext(t.Context(), "sh", "-ec", "pg_dump"+steps)
	shell.Dir, shell.Env = t.TempDir(), append(shell.Environ(), "DATABASE="+old.Database, "NEW_DATABASE="+fresh.Database)
	if output, err := shell.CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, output)
	}
	check(start(t, fresh))
}
