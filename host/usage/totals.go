// Package usage keeps totals of calls, and reports them. A report therefore costs the same after a thousand calls as after millions.
package usage

import (
	"cmp"
	"context"
	"math/bits"
	"time"

	"mcpgate/host/database"
	"mcpgate/host/plan"
)

const day = 24 * time.Hour

// An Origin says what is counted. Only the first are calls in a report.
type Origin string

// The origins.
const (
	// Direct is a call that counts against calls_per_day, be it a client's or a run's.
	Direct Origin = "call"
	// Nested is a call that a tool's code has made. It counts only for what it stores.
	Nested Origin = "code"
	// Job and Scheduled are background runs, which may end without making a call.
	Job       Origin = "job"
	Scheduled Origin = "schedule"
)

// Work is a call or a run that has ended.
type Work struct {
	// Tenant is who called, and Plan its plan.
	Tenant string
	Plan   *plan.Plan
	// Owner is the other tenant whose tool it was, if any. Tool is the full name.
	Owner, Tool string
	Origin      Origin
	// Status is a run's: done, error, timeout, cancelled or skipped. A call has done, error or cancelled.
	Status  string
	Started time.Time
	Took    time.Duration
	// Bytes is what it counts against calls_bytes_max.
	Bytes int
}

// Add counts work, in the transaction that stores its outcome.
func Add(ctx context.Context, tx database.Session, w Work) error {
	ms := w.Took.Milliseconds()
	_, err := tx.Exec(ctx, `INSERT INTO call_totals (`+columns+`)
		SELECT $1, $2, $3, id, $5, $6, $7, $8, 1, $9, $10, $11 FROM tenants WHERE id = $4`+orAdd, // the owner may have been erased meanwhile
		w.Tenant, w.Started.Truncate(time.Minute).UnixMilli(), time.Minute.Milliseconds(), cmp.Or(w.Owner, w.Tenant), w.Tool, string(w.Origin), w.Status,
		rounded(ms), ms, w.Bytes, w.Started.Add(w.Plan.Retention()).UnixMilli())
	return err
}

// Disown moves others' totals of a tenant's tools to each caller's own, under one name.
func Disown(ctx context.Context, db *database.DB, owner, name string) error {
	for {
		var spans []struct {
			Tenant string `db:"tenant"`
			Start  int64  `db:"start"`
		}
		if err := db.Select(ctx, &spans, `SELECT DISTINCT start, tenant FROM call_totals WHERE owner = $1 AND tenant <> $1 LIMIT 1000`, owner); len(spans) == 0 {
			return err
		}
		for _, span := range spans {
			const within = ` FROM call_totals WHERE tenant = $1 AND start = $2 AND owner = $3`
			err := db.WriteUnsynced(ctx, span.Tenant, func(tx database.Session) error {
				_, err := tx.Exec(ctx, `INSERT INTO call_totals (`+columns+`)
					SELECT tenant, start, span, tenant, tenant || '.' || $4, origin, status, rounded_ms, sum(calls), sum(total_ms), sum(bytes), max(expires_at)`+within+`
					GROUP BY tenant, start, span, origin, status, rounded_ms`+orAdd, span.Tenant, span.Start, owner, name)
				if err == nil {
					_, err = tx.Exec(ctx, `DELETE`+within, span.Tenant, span.Start, owner)
				}
				return err
			})
			if err != nil {
				return err
			}
		}
	}
}

const (
	columns = `tenant, start, span, owner, tool, origin, status, rounded_ms, calls, total_ms, bytes, expires_at`
	orAdd   = ` ON CONFLICT (tenant, start, span, owner, tool, origin, status, rounded_ms) DO UPDATE SET
		calls = call_totals.calls + excluded.calls, total_ms = call_totals.total_ms + excluded.total_ms, bytes = call_totals.bytes + excluded.bytes`
)

// rounded keeps a duration's first three binary digits, and so stays within an eighth of it. Durations up to a minute fall in 60 classes.
func rounded(ms int64) int64 {
	dropped := bits.Len64(uint64(max(ms, 0))) - 3
	if dropped <= 0 {
		return max(ms, 0)
	}
	return ms>>dropped<<dropped + 1<<(dropped-1)
}
