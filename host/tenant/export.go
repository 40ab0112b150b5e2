package tenant

import (
	"context"

	"mcpgate/host/api"
)

func (s *Service) export(ctx context.Context, tenant string, to api.Archive) error {
	var row struct {
		Tenant  string `json:"tenant" db:"id"`
		Name    string `json:"display_name" db:"name"`
		Plan    string `json:"plan" db:"plan"`
		Source  string `json:"source,omitzero" db:"source"`
		Address string `json:"signup_address,omitzero" db:"address"`
		Created int64  `json:"created_unix" db:"created"`
	}
	_, err := s.db.Get(ctx, &row, `SELECT id, name, plan, source, coalesce(signup_address, '') AS address, created_at / 1000 AS created FROM tenants WHERE id = $1`, tenant)
	if err != nil {
		return err
	}
	return to.AddJSON("tenant.json", row)
}
