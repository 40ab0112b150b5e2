package tenant

import (
	"context"

	"mcpgate/host/api"
	"mcpgate/host/database"
	"mcpgate/internal/printable"
)

// A GatewayCaller is one whom the gateway has authenticated in its own way.
type GatewayCaller struct {
	// Digest is the same for all of the caller's credentials.
	Digest string
	Name   string
}

const tenantOfGatewayCaller = `SELECT ` + standing + ` FROM tenants t WHERE gateway_caller = $1`

// Recognize makes a caller that of the gateway's caller's tenant, if there is one yet.
func (s *Service) Recognize(ctx context.Context, caller *api.Caller, who GatewayCaller) error {
	var t Tenant
	if found, err := s.db.Get(ctx, &t, tenantOfGatewayCaller, who.Digest); !found {
		return err
	}
	return s.actAs(caller, t, "")
}

// Adopt is [Service.Recognize] that makes the tenant if need be, whatever the signup policy.
func (s *Service) Adopt(ctx context.Context, caller *api.Caller, who GatewayCaller) error {
	t := s.draft(caller, printable.Cut(printable.Line(who.Name), 200), wayGateway)
	var found bool
	err := s.db.Write(ctx, "caller "+who.Digest, func(tx database.Session) (err error) {
		if found, err = tx.Get(ctx, &t, tenantOfGatewayCaller, who.Digest); found || err != nil {
			return err
		}
		return insert(ctx, tx, t, &who.Digest, nil)
	})
	if err != nil {
		return err
	}
	if !found {
		s.signups.WithLabelValues(wayGateway).Inc()
	}
	return s.actAs(caller, t, "")
}
