package tenant

import (
	"context"
	"errors"
	"fmt"
	"time"

	"mcpgate/host/credential"
	"mcpgate/host/database"
)

// NewInvitation returns a code with which a number of tenants can sign up, for a time.
func (s *Service) NewInvitation(ctx context.Context, uses int, lifetime time.Duration) (code string, _ error) {
	if uses < 1 || lifetime <= 0 {
		return "", errors.New("an invitation needs at least one use, and a time to be used in")
	}
	code = credential.New("invite_")
	return code, s.db.Write(ctx, "invitations", func(tx database.Session) error {
		_, err := tx.Exec(ctx, `INSERT INTO signup_invitations (hash, uses_left, expires_at) VALUES ($1, $2, $3)`, credential.Digest(code), uses, time.Now().Add(lifetime).UnixMilli())
		return err
	})
}

// List returns every tenant, oldest first.
func (s *Service) List(ctx context.Context) (tenants []Tenant, err error) {
	err = s.db.Select(ctx, &tenants, `SELECT id, name, plan, source, disabled, created_at FROM tenants ORDER BY created_at, id`)
	return tenants, err
}

// Count returns the number of tenants.
func (s *Service) Count(ctx context.Context) (count int64, err error) {
	_, err = s.db.Get(ctx, &count, `SELECT count(*) FROM tenants`)
	return count, err
}

// SetPlan moves a tenant to another plan, from its next call.
func (s *Service) SetPlan(ctx context.Context, tenant, plan string) error {
	if s.o.Plans.Find(plan) == nil {
		return fmt.Errorf("%q is not one of the plans: %s; a plan file adds others", plan, s.o.Plans.Names())
	}
	return s.update(ctx, tenant, "plan", plan)
}

// SetDisabled refuses a tenant's calls, or accepts them again. It erases nothing.
func (s *Service) SetDisabled(ctx context.Context, tenant string, disabled bool) error {
	return s.update(ctx, tenant, "disabled", disabled)
}

// ResetKey gives a tenant a new key. Every other way in ends: its old key, its personal URL and any handoff.
func (s *Service) ResetKey(ctx context.Context, tenant string) (key string, _ error) {
	key = newKey()
	return key, s.db.Write(ctx, tenant, func(tx database.Session) error {
		changed, err := tx.Exec(ctx, `UPDATE tenants SET expires_at = NULL WHERE id = $1 AND gateway_caller IS NULL`, tenant)
		if err != nil {
			return err
		}
		if changed == 0 {
			return fmt.Errorf("there is no tenant %q that uses a key; give its id, such as t_4kq8w2xz", tenant)
		}
		for _, table := range []string{"keys", "handoffs"} {
			if _, err := tx.Exec(ctx, `DELETE FROM `+table+` WHERE tenant = $1`, tenant); err != nil {
				return err
			}
		}
		return setKey(ctx, tx, tenant, ownKey, credential.Digest(key))
	})
}

// update also keeps the tenant from expiring, since the operator knows of it.
func (s *Service) update(ctx context.Context, tenant, column string, value any) error {
	return s.db.Write(ctx, tenant, func(tx database.Session) error {
		changed, err := tx.Exec(ctx, `UPDATE tenants SET `+column+` = $1, expires_at = NULL WHERE id = $2`, value, tenant)
		if err == nil && changed == 0 {
			return fmt.Errorf("there is no tenant %q; give its id, such as t_4kq8w2xz", tenant)
		}
		return err
	})
}
