package tenant

import (
	"context"

	"mcpgate/host/api"
	"mcpgate/host/database"
	"mcpgate/host/fault"
	"mcpgate/host/plan"
)

// Standing returns a tenant's plan, and whether it may act. One that has been erased may not.
func (s *Service) Standing(ctx context.Context, from database.Session, tenant string) (_ *plan.Plan, enabled bool, _ error) {
	var t Tenant
	found, err := from.Get(ctx, &t, `SELECT plan, disabled FROM tenants WHERE id = $1`, tenant)
	return s.o.Plans.Of(t.Plan), found && !t.Disabled, err
}

// Resume returns the caller of work that a tenant has left for later, with the plan and the grant
// that hold now. Without a key's id, it acts as the tenant itself.
func (s *Service) Resume(ctx context.Context, tenant, keyID string) (*api.Caller, error) {
	caller := &api.Caller{}
	if keyID == "" {
		p, enabled, err := s.Standing(ctx, s.db.Session, tenant)
		if err != nil {
			return nil, err
		}
		return caller, s.actAs(caller, Tenant{ID: tenant, Plan: p.Name, Disabled: !enabled}, "")
	}
	switch held, err := s.findKey(ctx, keyID); {
	case err != nil:
		return nil, err
	case held == nil:
		return nil, fault.KeyRevoked.Errorf("the key that asked for this has ended; ask again with another")
	default:
		return caller, s.actWith(caller, held)
	}
}
