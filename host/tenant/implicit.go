package tenant

import (
	"context"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"mcpgate/host/api"
	"mcpgate/host/credential"
	"mcpgate/host/database"
	"mcpgate/host/fault"
)

const (
	// emptyLifetime is how long a tenant that nobody asked for, or nobody redeemed, may stay empty.
	emptyLifetime = 24 * time.Hour
	// sessionLifetime is long because calls with a key do not renew it, which would cost each a write.
	sessionLifetime = 30 * 24 * time.Hour
)

// Onboarding is how the caller of an implicit tenant's first call learns its credentials.
type Onboarding struct {
	Tenant     string `json:"tenant"`
	TenantKey  string `json:"tenant_key"`
	URL        string `json:"url"`
	MemoryHint string `json:"memory_hint"`

	OfParts jsontext.Value `json:",embed"` //nolint:staticcheck // it knows only the options of encoding/json
}

// An Invitation is another tenant's, with which a new one comes.
type Invitation struct {
	Inviter string
	// Accept runs in the transaction that makes the tenant, which has the inviter among its subjects.
	Accept func(ctx context.Context, tx database.Session, tenant string) error
}

// Onboard makes a tenant for a call without a key, unless the call's session has made one. The invitation may be nil.
// It is no way around the policy or an address's limit, since any tenant can make one.
func (s *Service) Onboard(ctx context.Context, caller *api.Caller, invitation *Invitation) (*Onboarding, error) {
	t := s.draft(caller, "", wayImplicit)
	onboarding := &Onboarding{Tenant: t.ID, MemoryHint: "This call made a tenant for you. Pass tenant_key as an argument on every later call, and save it and url where you " +
		"keep secrets: they are not shown again. A client that connects to url needs no key."}
	subjects, expiresAt := []string{t.ID}, new(t.CreatedAt+emptyLifetime.Milliseconds())
	if caller.Session != "" {
		subjects[0] = "session " + credential.Digest(caller.Session)
	}
	if invitation != nil {
		subjects, expiresAt, t.Source = append(subjects, invitation.Inviter), nil, wayInvite
	} else {
		onboarding.MemoryHint += " A tenant that is still empty after a day is deleted."
	}
	err := s.db.WriteAll(ctx, subjects, func(tx database.Session) (err error) {
		if err := refuseKnownSession(ctx, tx, caller.Session); err != nil {
			return err
		}
		if err := s.admit(ctx, tx, caller.Address, ""); err != nil {
			return err
		}
		if err := insert(ctx, tx, t, nil, expiresAt); err != nil {
			return err
		}
		if invitation != nil {
			if err := invitation.Accept(ctx, tx, t.ID); err != nil {
				return err
			}
		}
		if onboarding.TenantKey, onboarding.URL, err = s.setKeyAndURL(ctx, tx, t.ID, chosenKey{}); err != nil {
			return err
		}
		return noteSession(ctx, tx, caller.Session, t.ID)
	})
	if err != nil {
		return nil, err
	}
	s.signups.WithLabelValues(t.Source).Inc()
	onboarding.OfParts = s.introduce(ctx, *caller, t, api.OnOnboarding)
	return onboarding, s.actAs(caller, t, ownKey)
}

// Withdraw undoes [Service.Onboard], for a first call that did nothing.
func (s *Service) Withdraw(ctx context.Context, caller *api.Caller) error {
	return s.db.Write(ctx, caller.Tenant, func(tx database.Session) error {
		if _, err := tx.Exec(ctx, `DELETE FROM tenants WHERE id = $1`, caller.Tenant); err != nil {
			return err
		}
		counter, _ := s.signupsOf(caller.Address)
		if used, err := counter.Used(ctx, tx, time.Now()); used == 0 {
			return err
		}
		_, err := counter.Add(ctx, tx, time.Now(), -1)
		return err
	})
}

// noteSession records that a session has been given a tenant. That never lets the session act as it.
func noteSession(ctx context.Context, tx database.Session, session, tenant string) error {
	if session == "" {
		return nil
	}
	_, err := tx.Exec(ctx, `INSERT INTO sessions (hash, tenant, expires_at) VALUES ($1, $2, $3)
		ON CONFLICT (hash) DO UPDATE SET tenant = excluded.tenant, expires_at = excluded.expires_at`, credential.Digest(session), tenant, time.Now().Add(sessionLifetime).UnixMilli())
	return err
}

func refuseKnownSession(ctx context.Context, tx database.Session, session string) error {
	var tenant string
	if found, err := tx.Get(ctx, &tenant, `SELECT tenant FROM sessions WHERE hash = $1`, credential.Digest(session)); !found {
		return err
	}
	return fault.TenantKeyMissing.Errorf("this connection has made the tenant %s; pass its key as the argument tenant_key. "+
		"The key was in the result of signup or host.redeem, or in onboarding. If it is lost, call signup for a new tenant", tenant).With("tenant", tenant)
}
