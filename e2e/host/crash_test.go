//go:build linux

package host_test

import (
	"fmt"
	"math/rand/v2"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/go-json-experiment/json"
	"golang.org/x/sys/unix"

	"mcpgate/e2e/rig"
	"mcpgate/host/database"
	"mcpgate/host/database/databasetest"
	"mcpgate/internal/testkit"
	"mcpgate/internal/testkit/redistest"
)

const (
	rowsPerBatch = 3
	appendSpec   = `{"source":"function main(args) { return mcphost.table.append('log', args.rows) }"}`
)

// A write is a keyed call that stores one thing, under a name that no other write has.
type write struct {
	name, message string
	acknowledged  bool
}

// A writer is a tenant that remembers what it has sent.
type writer struct {
	client rig.Client
	random *rand.Rand
	writes []*write
}

func (w *writer) next() *write {
	name := func(kind string) string { return fmt.Sprintf("%s_%d", kind, len(w.writes)) }
	rows := "[" + strings.Repeat(fmt.Sprintf(`,{"batch":%q}`, name("rows")), rowsPerBatch)[1:] + "]"
	choices := []write{
		{name: name("tool"), message: rig.ToolCall("host.tool.publish", fmt.Sprintf(`{"name":%q,"kind":"echo","spec":{"schema":{"type":"object"}}}`, name("tool")))},
		{name: name("secret"), message: rig.ToolCall("host.secret.set", fmt.Sprintf(`{"name":%q,"value":"hidden"}`, name("secret")))},
		{name: name("state"), message: rig.ToolCall("host.state.set", fmt.Sprintf(`{"key":%q,"value":%[1]q}`, name("state")))},
		{name: name("rows"), message: rig.ToolCall("host.table.append", `{"table":"log","rows":`+rows+`}`)},
		{name: name("rows"), message: rig.ToolCall("host.tool.call", `{"name":"append","args":{"rows":`+rows+`}}`)},
	}
	chosen := &choices[w.random.IntN(len(choices))]
	w.writes = append(w.writes, chosen)
	return chosen
}

func (w *writer) send(t *testing.T, one *write) (rig.Reply, bool) {
	reply, err := w.client.With("Idempotency-Key", one.name).Try(t.Context(), http.MethodPost, strings.NewReader(one.message))
	succeeded := err == nil && reply.Result != nil && reply.Error == ""
	one.acknowledged = one.acknowledged || succeeded
	return reply, succeeded
}

// retry sends the last few writes again, as a client does that has lost their replies.
func (w *writer) retry(t *testing.T) {
	for _, one := range w.writes[max(0, len(w.writes)-4):] {
		wasAcknowledged := one.acknowledged
		if reply, _ := w.send(t, one); wasAcknowledged && !reply.Replayed() {
			t.Errorf("%s was acknowledged, and its retry got %v", one.name, reply)
		}
	}
}

func (w *writer) checkStored(t *testing.T) {
	var stored struct {
		Tools []struct{ Name string }
		Names []string
		Keys  []struct{ Value string }
		Rows  []struct {
			Batch string
			N     int
		}
	}
	for tool, arguments := range map[string]string{
		"host.tool.list": `{}`, "host.secret.list": `{}`, "host.state.list": `{"limit":1000}`,
		"host.table.query": `{"sql":"SELECT batch, count(*) AS n FROM log GROUP BY batch"}`,
	} {
		if err := json.Unmarshal([]byte(w.client.Call(t, tool, arguments).OK(t).Text), &stored, json.MatchCaseInsensitiveNames(true)); err != nil {
			t.Fatal(err)
		}
	}
	names := stored.Names
	for _, tool := range stored.Tools {
		names = append(names, tool.Name[strings.Index(tool.Name, ".")+1:])
	}
	for _, entry := range stored.Keys {
		names = append(names, entry.Value)
	}
	for _, batch := range stored.Rows {
		names = append(names, batch.Batch)
		if batch.N != rowsPerBatch {
			t.Errorf("%s has %d rows, want %d: its append was torn, or ran twice", batch.Batch, batch.N, rowsPerBatch)
		}
	}
	for _, one := range w.writes {
		if one.acknowledged && !slices.Contains(names, one.name) {
			t.Errorf("%s was acknowledged, and is lost", one.name)
		}
	}
}

func TestAKilledHostLosesNothingThatItAcknowledged(t *testing.T) {
	t.Parallel()
	const seed, kills = 17, 3
	d, state, random := newDeployment(t), t.TempDir(), rand.New(rand.NewPCG(seed, 0))
	plans := testkit.WriteFile(t, t.TempDir(), "plans.yaml", "plans: {free: {tools_max: 1000, secrets_max: 1000, calls_per_day: 1000}}")
	flags := []string{"--host", "--host-plans", plans, "--state-dir", state}
	gw := d.run(t, flags...)
	var writers []*writer
	for i := range uint64(3) {
		client := gw.Client().SignUp(t)
		client.Call(t, "host.table.create", `{"name":"log","columns":{"batch":"text"}}`).OK(t)
		published := client.Call(t, "host.tool.publish", `{"name":"append","kind":"js","spec":`+appendSpec+`}`)
		if published.Error == "sandbox_unavailable" {
			testkit.SkipOutsideCI(t, "%s", published.Detail)
		}
		published.OK(t)
		writers = append(writers, &writer{client: client, random: rand.New(rand.NewPCG(seed, i+1))})
	}

	for range kills {
		var underWay, stopped sync.WaitGroup
		for _, w := range writers {
			underWay.Add(1)
			stopped.Go(func() {
				for range 5 { // so that each round has writes to lose, however slow the machine is
					if reply, succeeded := w.send(t, w.next()); !succeeded {
						t.Errorf("before the kill: %v", reply)
					}
				}
				underWay.Done()
				for succeeded := true; succeeded; {
					_, succeeded = w.send(t, w.next())
				}
			})
		}
		underWay.Wait()
		time.Sleep(time.Duration(random.Int64N(int64(100 * time.Millisecond))))
		gw.Signal(unix.SIGKILL)
		gw.Wait(t)
		stopped.Wait()

		gw = d.run(t, flags...)
		for _, w := range writers {
			w.client.URL = gw.URL
			w.retry(t)
		}
	}
	for _, w := range writers {
		w.checkStored(t)
	}
}

func TestAnUnwritableDatabaseGivesStorageUntilItRecovers(t *testing.T) {
	t.Parallel()
	// The embedded store would fail with the disk, before the host could.
	d := deployment{databasetest.Location(t), redistest.Start(t)}
	gw := d.run(t, "--host")
	client := gw.Client().SignUp(t)
	client.Call(t, "host.state.set", `{"key":"k","value":"before"}`).OK(t)

	repair := refuseWrites(t, d.database, gw.GatePID())
	client.Call(t, "host.state.set", `{"key":"k","value":"during"}`).Fails(t, http.StatusOK, "storage")
	testkit.Contains(t, client.Call(t, "host.state.get", `{"key":"k"}`).OK(t).Text, "before")
	testkit.Contains(t, rig.Get(t, gw.OpsURL+"/metrics").Body, "mcpgate_host_storage_failures_total 1")

	repair()
	client.Call(t, "host.state.set", `{"key":"k","value":"after"}`).OK(t)
	testkit.Contains(t, client.Call(t, "host.state.get", `{"key":"k"}`).OK(t).Text, "after")
}

// refuseWrites has PostgreSQL refuse new state, or else lets the process write to no file, as on a full disk.
func refuseWrites(t *testing.T, location string, pid int) (repair func()) {
	must := func(err error) {
		if err != nil {
			t.Fatal(err)
		}
	}
	if database.IsPostgres(location) {
		db := databasetest.OpenAt(t, location)
		alter := func(how string) {
			must(db.Write(t.Context(), "", func(tx database.Session) error {
				_, err := tx.Exec(t.Context(), "ALTER TABLE state "+how)
				return err
			}))
		}
		alter("ADD CONSTRAINT unwritable CHECK (false) NOT VALID")
		return func() { alter("DROP CONSTRAINT unwritable") }
	}
	var usual unix.Rlimit
	must(unix.Prlimit(pid, unix.RLIMIT_FSIZE, nil, &usual))
	must(unix.Prlimit(pid, unix.RLIMIT_FSIZE, &unix.Rlimit{Max: usual.Max}, nil))
	return func() { must(unix.Prlimit(pid, unix.RLIMIT_FSIZE, &usual, nil)) }
}
