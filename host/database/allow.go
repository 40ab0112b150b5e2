package database

import (
	"context"
	"time"

	"mcpgate/host/fault"
)

// Allow counts one more in a write of its own, or refuses it with rate_limited. The counter's name, a plural, is shown.
func (db *DB) Allow(ctx context.Context, c Counter, limit int64) error {
	now := time.Now()
	return db.Write(ctx, c.Subject, func(tx Session) error {
		total, err := c.Add(ctx, tx, now, 1)
		if wait := int(c.ResetsAt(now).Sub(now).Seconds()) + 1; total > limit {
			return fault.RateLimited.Errorf("you have asked for %d %s, which is the limit for now; try again in %d seconds", limit, c.Name, wait).With("retry_after_s", wait)
		}
		return err
	})
}
