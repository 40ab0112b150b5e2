package tenant

import (
	"context"
	"fmt"
	"slices"
	"time"

	"mcpgate/host/database"
)

// Prune deletes what has expired: empty tenants, sessions, handoffs and invitations.
func (s *Service) Prune(ctx context.Context, now time.Time) error {
	err := s.db.Write(ctx, "tenants", func(tx database.Session) error {
		// For a day, a late token is still told apart from a wrong one.
		before := now.Add(-emptyLifetime).UnixMilli()
		for _, table := range []string{"sessions", "handoffs", "signup_invitations"} {
			if _, err := tx.Exec(ctx, `DELETE FROM `+table+` WHERE expires_at <= $1`, before); err != nil {
				return err
			}
		}
		return nil
	})
	if err != nil {
		return err
	}
	var due []string
	if err := s.db.Select(ctx, &due, `SELECT id FROM tenants WHERE expires_at <= $1`, now.UnixMilli()); len(due) == 0 {
		return err
	}
	deleteIfEmpty, err := s.deleteIfEmpty(ctx)
	if err != nil {
		return err
	}
	for _, id := range due {
		err := s.db.Write(ctx, id, func(tx database.Session) error {
			if _, err := tx.Exec(ctx, deleteIfEmpty, id); err != nil {
				return err
			}
			_, err := tx.Exec(ctx, `UPDATE tenants SET expires_at = NULL WHERE id = $1`, id)
			return err
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// deleteIfEmpty builds its statement from the schema, so that a new table cannot be forgotten here and its rows lost.
func (s *Service) deleteIfEmpty(ctx context.Context) (statement string, _ error) {
	references, err := s.db.References(ctx)
	statement = `DELETE FROM tenants WHERE id = $1 AND expires_at IS NOT NULL`
	for _, r := range references {
		if r.Parent == "tenants" && !slices.Contains([]string{"keys", "sessions", "handoffs", "claim_codes"}, r.Table) {
			statement += fmt.Sprintf(` AND NOT EXISTS (SELECT 1 FROM %s WHERE %s = $1)`, r.Table, r.Columns)
		}
	}
	return statement, err
}
