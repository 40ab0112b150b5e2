package tenant

import (
	"context"
	"time"

	"mcpgate/host/database"
	"mcpgate/host/fault"
)

// A Reason says why a tenant is disabled. It is empty for one that is not.
type Reason string

// The reasons.
const (
	ByOperator Reason = "admin_disable"
	ByItself   Reason = "self_offboard"
	// ForErasing cannot be undone.
	ForErasing Reason = "erasing"
)

// SetDisabled refuses a tenant's calls, or accepts them again. It erases nothing.
func (s *Service) SetDisabled(ctx context.Context, tenant string, disabled bool) error {
	return s.change(ctx, tenant, func(tx database.Session, t Tenant) error {
		switch {
		case t.DisabledReason == ForErasing:
			return fault.InvalidParams.Errorf("%s is being erased, which cannot be undone", t.ID)
		case disabled:
			return setReason(ctx, tx, t.ID, ByOperator)
		}
		return setReason(ctx, tx, t.ID, "")
	})
}

// Offboard disables a tenant at its own wish, and deletes its secrets. It never overrides the operator.
func (s *Service) Offboard(ctx context.Context, tenant string) error {
	return s.change(ctx, tenant, func(tx database.Session, t Tenant) error {
		if _, err := tx.Exec(ctx, `DELETE FROM secrets WHERE tenant = $1`, t.ID); err != nil || t.Disabled {
			return err
		}
		return setReason(ctx, tx, t.ID, ByItself)
	})
}

// MarkForErasing disables a tenant for good, and returns its id. Any running host then erases it.
func (s *Service) MarkForErasing(ctx context.Context, tenant string) (id string, err error) {
	err = s.change(ctx, tenant, func(tx database.Session, t Tenant) error {
		id = t.ID
		return setReason(ctx, tx, t.ID, ForErasing)
	})
	return id, err
}

// MarkedForErasing returns the tenants that have yet to be erased.
func (s *Service) MarkedForErasing(ctx context.Context) (ids []string, err error) {
	err = s.db.Select(ctx, &ids, `SELECT id FROM tenants WHERE disabled_reason = 'erasing'`)
	return ids, err
}

// IsMarkedForErasing is false once the tenant has been erased.
func (s *Service) IsMarkedForErasing(ctx context.Context, tenant string) (bool, error) {
	return s.db.Get(ctx, new(int), `SELECT 1 FROM tenants WHERE id = $1 AND disabled_reason = 'erasing'`, tenant)
}

// setReason also keeps the tenant from expiring, since someone knows of it.
func setReason(ctx context.Context, tx database.Session, tenant string, reason Reason) error {
	_, err := tx.Exec(ctx, `UPDATE tenants SET disabled = $2, disabled_reason = $3, disabled_at = $4, expires_at = NULL WHERE id = $1`,
		tenant, reason != "", string(reason), time.Now().UnixMilli())
	return err
}

// An OffboardedError refuses the own key of a tenant that has offboarded, which may still repeat that call.
type OffboardedError struct {
	Tenant  string
	At      time.Time
	refusal *fault.Error
}

func (e *OffboardedError) Error() string { return e.refusal.Error() }
func (e *OffboardedError) Unwrap() error { return e.refusal }

func (s *Service) errDisabled(t Tenant, keyLabel string) error {
	if t.DisabledReason != ByItself {
		return fault.TenantDisabled.Errorf("the operator has disabled the tenant %s; %s", t.ID, s.askTheOperator())
	}
	refusal := fault.TenantDisabled.Errorf("the tenant %s has offboarded; to have it back, %s", t.ID, s.askTheOperator())
	if keyLabel != ownKey && keyLabel != "" {
		return refusal
	}
	return &OffboardedError{t.ID, time.UnixMilli(t.DisabledAt), refusal}
}
