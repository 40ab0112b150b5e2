package data

import (
	"context"
	"time"
)

// Prune deletes the rows of tables whose dropping was interrupted.
func (s *Service) Prune(ctx context.Context, _ time.Time) error {
	var dropped []struct {
		Tenant string `db:"tenant"`
		ID     string `db:"id"`
	}
	if err := s.db.Select(ctx, &dropped, `SELECT tenant, id FROM tenant_tables WHERE dropped`); err != nil {
		return err
	}
	for _, t := range dropped {
		if err := s.purge(ctx, t.Tenant, t.ID); err != nil {
			return err
		}
	}
	return nil
}

// purge deletes a dropped table in small steps, since on SQLite all other writes wait for each.
func (s *Service) purge(ctx context.Context, tenant, id string) error {
	for _, statement := range []string{
		`DELETE FROM table_keys WHERE table_id = $1 AND digest IN (SELECT digest FROM table_keys WHERE table_id = $1 LIMIT 5000)`,
		`DELETE FROM table_batches WHERE table_id = $1 AND start IN (SELECT start FROM table_batches WHERE table_id = $1
			AND start < 2000000 + (SELECT min(start) FROM table_batches WHERE table_id = $1) LIMIT 5000)`,
		`DELETE FROM tenant_tables WHERE id = $1`,
	} {
		if err := s.db.Drain(ctx, tenant, statement, id); err != nil {
			return err
		}
	}
	return nil
}
