package usage

import (
	"context"
	"time"

	"mcpgate/host/database"
	"mcpgate/host/plan"
)

func (s *service) prune(ctx context.Context, now time.Time) error {
	// Only a tenant with totals of minutes has stored anything since the last round.
	var active []struct {
		ID   string `db:"id"`
		Plan string `db:"plan"`
	}
	if err := s.DB.Select(ctx, &active, `SELECT id, plan FROM tenants WHERE id IN (SELECT tenant FROM call_totals WHERE span = $1)`, time.Minute.Milliseconds()); err != nil {
		return err
	}
	for _, tenant := range active {
		if err := s.trim(ctx, tenant.ID, s.Plans.Of(tenant.Plan).Limits[plan.CallsBytesMax]); err != nil {
			return err
		}
	}
	if err := s.merge(ctx, now, time.Minute, time.Hour); err != nil {
		return err
	}
	if err := s.merge(ctx, now, time.Hour, day); err != nil {
		return err
	}
	return s.DB.Drain(ctx, "usage", `DELETE FROM call_totals WHERE (tenant, start) IN (SELECT tenant, start FROM call_totals WHERE expires_at <= $1 LIMIT 200) AND expires_at <= $1`, now.UnixMilli())
}

// trim deletes a tenant's oldest calls, a whole span at a time, until the rest fit in limit bytes. Their totals stay.
func (s *service) trim(ctx context.Context, tenant string, limit int64) error {
	var spans []struct {
		End   int64 `db:"span_end"`
		Bytes int64 `db:"bytes"`
	}
	err := s.DB.Select(ctx, &spans, `SELECT start + span AS span_end, CAST(sum(bytes) AS BIGINT) AS bytes FROM call_totals
		WHERE tenant = $1 GROUP BY start, span ORDER BY start DESC, span DESC`, tenant)
	for _, span := range spans {
		limit -= span.Bytes
		if limit >= 0 {
			continue
		}
		if err := s.DeleteCalls(ctx, tenant, time.UnixMilli(span.End)); err != nil {
			return err
		}
		return s.DB.Write(ctx, tenant, func(tx database.Session) error {
			_, err := tx.Exec(ctx, `UPDATE call_totals SET bytes = 0 WHERE tenant = $1 AND start < $2 AND bytes > 0`, tenant, span.End)
			return err
		})
	}
	return err
}

// merge joins the totals of short spans into long ones, once two whole long ones have passed.
func (s *service) merge(ctx context.Context, now time.Time, short, long time.Duration) error {
	var due []struct {
		Tenant string `db:"tenant"`
		Start  int64  `db:"long_start"`
	}
	err := s.DB.Select(ctx, &due, `SELECT DISTINCT tenant, start - start % $3 AS long_start FROM call_totals WHERE span = $1 AND start < $2`,
		short.Milliseconds(), now.Truncate(long).Add(-2*long).UnixMilli(), long.Milliseconds())
	for _, d := range due {
		const within = ` FROM call_totals WHERE tenant = $1 AND start >= $2 AND start < $3 AND span + 0 = $4` // the sum keeps SQLite off the index of all tenants' spans
		args := []any{d.Tenant, d.Start, d.Start + long.Milliseconds(), short.Milliseconds()}
		err := s.DB.WriteUnsynced(ctx, d.Tenant, func(tx database.Session) error {
			_, err := tx.Exec(ctx, `INSERT INTO call_totals (`+columns+`)
				SELECT tenant, CAST($2 AS BIGINT), CAST($5 AS BIGINT), owner, tool, origin, status, rounded_ms, sum(calls), sum(total_ms), sum(bytes), max(expires_at)`+within+`
				GROUP BY tenant, owner, tool, origin, status, rounded_ms`+orAdd, append(args, long.Milliseconds())...)
			if err == nil {
				_, err = tx.Exec(ctx, `DELETE`+within, args...)
			}
			return err
		})
		if err != nil {
			return err
		}
	}
	return err
}

func (s *service) storedBytes(ctx context.Context, tenant string) ([]plan.Use, error) {
	use := plan.Use{Quota: plan.CallsBytesMax}
	_, err := s.DB.Get(ctx, &use.Used, `SELECT CAST(COALESCE(sum(bytes), 0) AS BIGINT) FROM call_totals WHERE tenant = $1`, tenant)
	return []plan.Use{use}, err
}
