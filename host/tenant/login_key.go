package tenant

import (
	"cmp"
	"context"
	"crypto/rand"
	"slices"
	"strings"
	"time"

	"mcpgate/host/api"
	"mcpgate/host/credential"
	"mcpgate/host/database"
	"mcpgate/host/fault"
)

// A sign-in by OAuth is a key that nobody holds. Its tokens name it by its id.
const (
	loginPrefix = "login:"
	maxLogins   = 20
)

func (k *storedKey) isLogin() bool { return strings.HasPrefix(k.Label, loginPrefix) }

// A Login describes a new sign-in.
type Login struct {
	// Client goes into the key's label.
	Client string
	Scopes []api.Scope
	Until  time.Time
}

// AddLogin makes the key of a sign-in, for a caller with the tenant's own key, and has record store the
// rest. If there are too many, the one that is nearest its end goes, since a client may sign in anew at any time.
func (s *Service) AddLogin(ctx context.Context, caller *api.Caller, login Login, record func(tx database.Session, keyID string) error) error {
	if err := caller.Need(api.OwnerOnly); err != nil {
		return err
	}
	return s.changeKeys(ctx, caller, func(tx database.Session, keys keyTree, _ *storedKey) error {
		if logins := keys.live().where((*storedKey).isLogin); len(logins) >= maxLogins {
			nearestItsEnd := slices.MinFunc(logins, func(a, b *storedKey) int { return cmp.Compare(*a.ExpiresAt, *b.ExpiresAt) })
			if err := revoke(ctx, tx, keys.from(nearestItsEnd)); err != nil {
				return err
			}
		}
		k := &storedKey{
			Hash: credential.Digest(newKey()), Label: loginPrefix + login.Client + ":" + strings.ToLower(rand.Text()[:8]),
			Scopes: api.JoinScopes(login.Scopes), CanDelegate: slices.Contains(login.Scopes, api.Everything), ExpiresAt: new(login.Until.UnixMilli()),
		}
		if err := addKey(ctx, tx, caller.Tenant, k); err != nil {
			return err
		}
		return record(tx, k.Hash)
	})
}

// AuthenticateLogin is [Service.Authenticate] for a caller who has proved that a sign-in is its own.
func (s *Service) AuthenticateLogin(ctx context.Context, caller *api.Caller, keyID string) error {
	switch held, err := s.findKey(ctx, keyID); {
	case err != nil:
		return err
	case held == nil || !held.Key.isLogin() || held.Key.ended():
		return fault.KeyRevoked.Errorf("this sign-in has ended; sign in again")
	default:
		return s.actWith(caller, held)
	}
}

// RenewLogin moves the end of a caller's sign-in to the time that decide returns. The zero time revokes it, with the keys below it.
func (s *Service) RenewLogin(ctx context.Context, caller *api.Caller, decide func(tx database.Session) (until time.Time, _ error)) error {
	return s.changeKeys(ctx, caller, func(tx database.Session, keys keyTree, login *storedKey) error {
		until, err := decide(tx)
		switch {
		case err != nil:
			return err
		case until.IsZero():
			return revoke(ctx, tx, keys.from(login))
		}
		_, err = tx.Exec(ctx, `UPDATE keys SET expires_at = $2 WHERE hash = $1 AND expires_at < $2`, login.Hash, until.UnixMilli())
		return err
	})
}
