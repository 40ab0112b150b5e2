package message

import (
	"context"
	"fmt"

	"mcpgate/host/api"
)

// export adds a tenant's inbox, and the copies of its messages that are in others'.
func (s *Service) export(ctx context.Context, tenant string, to api.Archive) error {
	if err := s.exportWhere(ctx, "tenant", tenant, "messages/inbox", to); err != nil {
		return err
	}
	return s.exportWhere(ctx, "sender", tenant, "messages/sent", to)
}

func (s *Service) exportWhere(ctx context.Context, column, tenant, name string, to api.Archive) error {
	type addressed struct {
		To string `json:"to"`
		shown
	}
	var last stored
	for number := 1; ; number++ {
		var rows []stored
		err := s.db.Select(ctx, &rows, selectStored+` WHERE `+column+` = $1 AND (tenant, position) > ($2, $3) ORDER BY tenant, position LIMIT 200`, tenant, last.Tenant, last.Position)
		if err != nil || len(rows) == 0 {
			return err
		}
		var file []addressed
		for _, last = range rows {
			file = append(file, addressed{last.Tenant, last.show()})
		}
		if err := to.AddJSON(fmt.Sprintf("%s-%04d.json", name, number), file); err != nil {
			return err
		}
	}
}
