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

func (s *Service) purge(ctx context.Context, tenant, id string) error {
	return s.db.Purge(ctx, tenant, "tenant_tables", "id = $1", id)
}
