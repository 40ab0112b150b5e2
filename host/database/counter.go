package database

import (
	"context"
	"time"
)

// A Counter counts what a subject, such as a tenant or an address, has used in
// a fixed window of time. Windows are aligned to UTC.
type Counter struct {
	Subject, Name string
	Window        time.Duration
	// afterwards is set if it counts a tenant's work once that has ended. The tenant may have been erased by then, and must leave no row.
	afterwards bool
}

// CPUThisHour counts the microseconds that a tenant's code and queries have used.
func CPUThisHour(tenant string) Counter {
	return Counter{Subject: tenant, Name: "cpu_microseconds", Window: time.Hour, afterwards: true}
}

// HTTPCallsThisMinute counts the requests that the host has sent for a tenant's calls.
func HTTPCallsThisMinute(tenant string) Counter {
	return Counter{Subject: tenant, Name: "http_calls", Window: time.Minute}
}

// ResetsAt returns the end of the window that now is in.
func (c Counter) ResetsAt(now time.Time) time.Time { return now.Truncate(c.Window).Add(c.Window) }

// Add counts an amount, and returns the window's new total. A change that finds
// the total over its limit returns an error, which undoes this.
func (c Counter) Add(ctx context.Context, tx Session, now time.Time, amount int64) (total int64, err error) {
	_, err = tx.Get(ctx, &total, `
		INSERT INTO counters (subject, name, resets_at, used)
		SELECT $1, $2, CAST($3 AS BIGINT), CAST($4 AS BIGINT) WHERE NOT $5 OR EXISTS (SELECT 1 FROM tenants WHERE id = $1)
		ON CONFLICT (subject, name) DO UPDATE SET
			used = CASE WHEN counters.resets_at < excluded.resets_at THEN 0 ELSE counters.used END + excluded.used,
			resets_at = CASE WHEN counters.resets_at < excluded.resets_at THEN excluded.resets_at ELSE counters.resets_at END
		RETURNING used`, c.Subject, c.Name, c.ResetsAt(now).UnixMilli(), amount, c.afterwards)
	return total, err
}

// Used returns the total of the window that now is in.
func (c Counter) Used(ctx context.Context, s Session, now time.Time) (total int64, err error) {
	_, err = s.Get(ctx, &total, `SELECT used FROM counters WHERE subject = $1 AND name = $2 AND resets_at > $3`, c.Subject, c.Name, now.UnixMilli())
	return total, err
}

// PruneCounters deletes the counters whose windows have ended. That keeps the table to those
// in use, so it needs no index of resets_at, which every counted call would have to write.
func (db *DB) PruneCounters(ctx context.Context, now time.Time) error {
	return db.Write(ctx, "counters", func(tx Session) error {
		_, err := tx.Exec(ctx, `DELETE FROM counters WHERE resets_at <= $1`, now.UnixMilli())
		return err
	})
}
