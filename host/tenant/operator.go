package tenant

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"mcpgate/host/credential"
	"mcpgate/host/database"
	"mcpgate/host/fault"
	"mcpgate/internal/printable"
	"mcpgate/mcpcore"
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

// A Query chooses a page of tenants.
type Query struct {
	// Prefix is the start of a name, or of an id.
	Prefix string
	// Synthetic, if it is set, leaves only the test tenants or only the others.
	Synthetic *bool
	// Cursor is the last page's, or empty for the first.
	Cursor string
	Limit  int
}

// List returns a page of tenants, oldest first. Its cursor is empty after the last.
func (s *Service) List(ctx context.Context, q Query) (tenants []Tenant, cursor string, _ error) {
	at, after, _ := strings.Cut(printable.Blank(q.Cursor), ".")
	createdAt, err := strconv.ParseInt(at, 10, 64)
	if err != nil && q.Cursor != "" {
		return nil, "", fault.ArgsInvalid.Errorf("cursor is not a next_cursor of this list").With("field", "cursor")
	}
	err = s.db.Select(ctx, &tenants, `SELECT id, name, owner_email, plan, source, synthetic, disabled, disabled_reason, created_at FROM tenants
		WHERE (created_at, id) > ($1, $2) AND (synthetic <> '') IN ($3, $4)
			AND CAST($5 AS TEXT) IN (substr(name, 1, length($5)), substr(id, 1, length($5)))
		ORDER BY created_at, id LIMIT $6`,
		createdAt, after, q.Synthetic == nil || *q.Synthetic, q.Synthetic != nil && *q.Synthetic, printable.Blank(q.Prefix), q.Limit+1)
	if len(tenants) > q.Limit {
		tenants = tenants[:q.Limit]
		cursor = fmt.Sprintf("%d.%s", tenants[q.Limit-1].CreatedAt, tenants[q.Limit-1].ID)
	}
	return tenants, cursor, err
}

// Count returns the number of tenants.
func (s *Service) Count(ctx context.Context) (count int64, err error) {
	_, err = s.db.Get(ctx, &count, `SELECT count(*) FROM tenants`)
	return count, err
}

// SetPlan moves a tenant to another plan, from its next call. No subscription undoes that.
func (s *Service) SetPlan(ctx context.Context, tenant, plan string) error {
	if s.o.Plans.Find(plan) == nil {
		return fault.InvalidParams.Errorf("%s is not one of the plans: %s; a plan file adds others", mcpcore.Quote(plan), s.o.Plans.Names())
	}
	return s.change(ctx, tenant, func(tx database.Session, t Tenant) error {
		_, err := tx.Exec(ctx, `UPDATE tenants SET plan = $2, plan_unpaid = NULL, expires_at = NULL WHERE id = $1`, t.ID, plan)
		return err
	})
}

// ResetKey gives a tenant a new key. Every other way in ends: its old key, its personal URL, its delegated keys, its sign-ins, any handoff,
// its tools' URLs and its invites.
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
		if err := s.o.EndLinks(ctx, tx, tenant); err != nil {
			return err
		}
		return setKey(ctx, tx, tenant, ownKey, credential.Digest(key))
	})
}

// change runs an operator's change of a tenant, which must exist.
func (s *Service) change(ctx context.Context, id string, apply func(tx database.Session, t Tenant) error) error {
	id = printable.Line(id)
	return s.db.Write(ctx, id, func(tx database.Session) error {
		var t Tenant
		switch found, err := tx.Get(ctx, &t, `SELECT `+standing+` FROM tenants t WHERE t.id = $1`, id); {
		case err != nil:
			return err
		case !found:
			return fault.TenantNotFound.Errorf("there is no tenant %s; give its id, such as t_4kq8w2xz", mcpcore.Quote(id))
		}
		return apply(tx, t)
	})
}

// PauseSignup makes every way to a new tenant fail, on all replicas. Those who try get the message, and are told when to try again.
func (s *Service) PauseSignup(ctx context.Context, message string, retryAfter time.Duration) error {
	return s.db.Write(ctx, "signup pause", func(tx database.Session) error {
		_, err := tx.Exec(ctx, `INSERT INTO signup_pause (one, message, retry_after_s) VALUES (1, $1, $2)
			ON CONFLICT (one) DO UPDATE SET message = excluded.message, retry_after_s = excluded.retry_after_s`,
			printable.Cut(printable.Line(message), 500), max(1, int64(retryAfter.Seconds())))
		return err
	})
}

// ResumeSignup undoes [Service.PauseSignup].
func (s *Service) ResumeSignup(ctx context.Context) error {
	return s.db.Drain(ctx, "signup pause", `DELETE FROM signup_pause`)
}

func refuseIfPaused(ctx context.Context, tx database.Session) error {
	var pause struct {
		Message    string `db:"message"`
		RetryAfter int64  `db:"retry_after_s"`
	}
	if paused, err := tx.Get(ctx, &pause, `SELECT message, retry_after_s FROM signup_pause`); !paused {
		return err
	}
	if pause.Message != "" {
		pause.Message = " (" + pause.Message + ")"
	}
	return fault.SignupPaused.Errorf("the operator has paused signup%s; use your key if you have one, or try again in %d seconds", pause.Message, pause.RetryAfter).
		With("retry_after_secs", pause.RetryAfter)
}
