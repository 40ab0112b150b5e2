package usage

import (
	"context"
	"testing"
	"time"

	"mcpgate/host/database"
	"mcpgate/host/database/databasetest"
	"mcpgate/host/plan"
)

// BenchmarkReport has the totals of 9 million calls in 90 days: 50 tools, each with 10 durations in every span.
func BenchmarkReport(b *testing.B) {
	db := databasetest.Open(b)
	caller, now := databasetest.NewTenant(b, db), time.Now()
	for span, count := range map[time.Duration]int{time.Minute: 180, time.Hour: 72, day: 87} {
		for i := range count {
			err := db.WriteUnsynced(b.Context(), caller.Tenant, func(tx database.Session) error {
				_, err := tx.Exec(b.Context(), `WITH RECURSIVE n (i) AS (SELECT 0 UNION ALL SELECT i + 1 FROM n WHERE i < 499)
					INSERT INTO call_totals (`+columns+`) SELECT $1, $2, $3, $1, 'tool' || (i / 10), 'call', 'done', i % 10, $4, 0, 0, $2 FROM n`,
					caller.Tenant, now.Truncate(span).Add(-time.Duration(i)*span).UnixMilli(), span.Milliseconds(), max(1, int64(200*span/day)))
				return err
			})
			if err != nil {
				b.Fatal(err)
			}
		}
	}
	s := &service{Options{DB: db, DataUsage: func(context.Context, string) ([]plan.Use, error) { return nil, nil }}}
	for _, window := range []string{"1h", "24h", "90d"} {
		b.Run(window, func(b *testing.B) {
			for b.Loop() {
				if report, err := s.ofTenant(b.Context(), caller, tenantArgs{windowed{window}, "tool"}); len(report.Rows) != 50 {
					b.Fatal(report, err)
				}
			}
		})
	}
	b.Run("stored bytes", func(b *testing.B) {
		for b.Loop() {
			if _, err := s.storedBytes(b.Context(), caller.Tenant); err != nil {
				b.Fatal(err)
			}
		}
	})
}

// BenchmarkAdd is what the totals add to each call's transaction.
func BenchmarkAdd(b *testing.B) {
	db := databasetest.Open(b)
	caller := databasetest.NewTenant(b, db)
	err := db.Write(b.Context(), caller.Tenant, func(tx database.Session) (err error) {
		for b.Loop() {
			err = Add(b.Context(), tx, Work{Tenant: caller.Tenant, Plan: caller.Plan, Tool: "tool", Origin: Direct, Status: "done", Started: time.Now()})
		}
		return err
	})
	if err != nil {
		b.Fatal(err)
	}
}
