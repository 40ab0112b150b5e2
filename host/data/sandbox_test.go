package data_test

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"mcpgate/host/data"
	"mcpgate/host/database"
	"mcpgate/host/database/databasetest"
	"mcpgate/host/fault"
	"mcpgate/host/plan"
	"mcpgate/host/runner"
	"mcpgate/host/runner/runnertest"
)

func TestMain(m *testing.M) {
	runner.Init()
	os.Exit(m.Run())
}

func TestQueriesRunInTheSandbox(t *testing.T) {
	c := newClient(t, runnertest.New(t))
	c.call("table.create", `{"name":"t","columns":{"a":"text","j":"json"}}`)
	c.call("table.append", `{"table":"t","rows":[{"a":"<é\u2028\u0000>","j":{"n":1.10}}]}`)
	c.appendWide("t", 7, "a")
	c.wantRows("SELECT count(*) AS n, (SELECT j FROM t LIMIT 1) AS j FROM t", `[{"n":8,"j":{"n":1.10}}]`)
	c.refused("table.query", sql("SELECT * FROM other"), fault.TableNotFound, "you have t(a, j)")

	// This sorts 400 MB.
	c.refused("table.query", sql(counting+"SELECT zeroblob(2000000) FROM (SELECT i FROM n LIMIT 200) ORDER BY -i"), fault.TableBoundExceeded)
	c.wantRows("SELECT count(*) AS n FROM t", `[{"n":8}]`)
}

// BenchmarkLargestTable queries as many rows and bytes as the pro plan allows, with no copy made yet.
func BenchmarkLargestTable(b *testing.B) {
	db := databasetest.Open(b)
	c := client{TB: b, db: db, tools: data.New(db, nil).Part().Tools, caller: databasetest.NewTenant(b, db)}
	c.caller.Plan = plan.Pro()
	c.call("table.create", `{"name":"t","primary_key":"id","columns":{"id":"integer","at":"timestamp","a":"text"}}`)
	row := fmt.Sprintf(`{"at":1798761600,"a":%q}`, strings.Repeat("x", 2580))
	for range 500 {
		c.call("table.append", `{"table":"t","rows":[`+strings.Join(slices.Repeat([]string{row}, 400), ",")+`]}`)
	}
	for b.Loop() {
		c.tools = data.New(db, runnertest.New(b)).Part().Tools
		for range 10 { // a busy machine takes more than one try
			if _, err := c.try("table.query", sql("SELECT 1 FROM t LIMIT 1")); !fault.Is(err, fault.TableBoundExceeded) {
				break
			}
		}
		c.wantRows("SELECT count(*) AS n, max(id) AS last FROM t", `[{"n":200000,"last":200000}]`)
	}
	micros, _ := database.CPUThisHour(c.caller.Tenant).Used(b.Context(), db.Session, time.Now())
	b.ReportMetric(float64(micros)/1e6/float64(b.N), "worker-cpu-s/op")
}
