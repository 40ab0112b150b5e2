package tenant

import (
	"context"
	"slices"
	"strings"
	"time"

	"mcpgate/host/api"
	"mcpgate/host/database"
	"mcpgate/host/fault"
)

// A key that has ended is kept for a while, so that its holder is told why.
const (
	endedKeyLifetime = 7 * 24 * time.Hour
	maxEndedKeys     = 100
)

// A storedKey is a row of the table keys.
type storedKey struct {
	Hash        string  `db:"hash"`
	Label       string  `db:"label"`
	Parent      string  `db:"parent"`
	Scopes      string  `db:"scopes"`
	Tools       *string `db:"tools"`
	CanDelegate bool    `db:"can_delegate"`
	CreatedAt   int64   `db:"created_at"`
	ExpiresAt   *int64  `db:"expires_at"`
	Revoked     bool    `db:"revoked"`
}

// ended goes by Revoked first, since another replica's clock may be ahead.
func (k *storedKey) ended() bool {
	return k.Revoked || k.ExpiresAt != nil && *k.ExpiresAt <= time.Now().UnixMilli()
}

// KeyLasts returns the SQL condition that a key's id is empty, or that of a key which has not ended at a time. Both are expressions.
func KeyLasts(id, now string) string {
	return `(` + id + ` = '' OR EXISTS (SELECT 1 FROM keys k WHERE k.hash = ` + id + ` AND NOT k.revoked AND (k.expires_at IS NULL OR k.expires_at > ` + now + `)))`
}

// check refuses a key that has ended.
func (k *storedKey) check() error {
	switch {
	case k.Revoked:
		return fault.KeyRevoked.Errorf("the key %s has been revoked; ask whoever gave it to you for another", k.Label)
	case k.ended():
		return fault.KeyExpired.Errorf("the key %s expired at %s; ask whoever gave it to you for another", k.Label, k.expiry().Format(time.RFC3339))
	}
	return nil
}

// expiry is zero for a key that has none.
func (k *storedKey) expiry() time.Time {
	if k.ExpiresAt == nil {
		return time.Time{}
	}
	return time.Unix(*k.ExpiresAt/1000, 0).UTC()
}

func (k *storedKey) grant() *api.Grant {
	if k.Label == ownKey {
		return nil
	}
	grant := &api.Grant{Scopes: api.ParseScopes(k.Scopes), CanDelegate: k.CanDelegate}
	if k.Tools != nil {
		grant.Tools = append([]string{}, strings.Fields(*k.Tools)...)
	}
	return grant
}

// asParent is the Parent of the key's children. Those of the tenant's own key outlive its rotation.
func (k *storedKey) asParent() string {
	if k.Label == ownKey {
		return ""
	}
	return k.Hash
}

// A keyTree is all of one tenant's keys, oldest first.
type keyTree []*storedKey

func readKeys(ctx context.Context, from database.Session, tenant string) (keys keyTree, err error) {
	err = from.Select(ctx, &keys, `SELECT hash, label, parent, scopes, tools, can_delegate, created_at, expires_at, revoked
		FROM keys WHERE tenant = $1 ORDER BY created_at, hash`, tenant)
	return keys, err
}

func (t keyTree) where(test func(*storedKey) bool) keyTree {
	return slices.DeleteFunc(slices.Clone(t), func(k *storedKey) bool { return !test(k) })
}

// first returns nil if no key passes the test.
func (t keyTree) first(test func(*storedKey) bool) *storedKey {
	if i := slices.IndexFunc(t, test); i >= 0 {
		return t[i]
	}
	return nil
}

func (t keyTree) labeled(label string) *storedKey {
	return t.first(func(k *storedKey) bool { return k.Label == label })
}

func (t keyTree) live() keyTree { return slices.DeleteFunc(slices.Clone(t), (*storedKey).ended) }

func (t keyTree) labels() (labels []string) {
	for _, k := range t {
		labels = append(labels, k.Label)
	}
	return labels
}

func isParent(parent, child *storedKey) bool {
	return child.Label != ownKey && child.Parent == parent.asParent()
}

func (t keyTree) children(parent *storedKey) keyTree {
	return t.where(func(k *storedKey) bool { return isParent(parent, k) })
}

// below returns a key's descendants.
func (t keyTree) below(parent *storedKey) (all keyTree) {
	for _, child := range t.children(parent) {
		all = append(append(all, child), t.below(child)...)
	}
	return all
}

// from returns a key with its descendants.
func (t keyTree) from(k *storedKey) keyTree { return append(keyTree{k}, t.below(k)...) }

// above returns a key's ancestors, its parent first. Their number is its depth.
func (t keyTree) above(child *storedKey) keyTree {
	parent := t.first(func(k *storedKey) bool { return isParent(k, child) })
	if parent == nil {
		return nil
	}
	return append(keyTree{parent}, t.above(parent)...)
}

// keysOf returns a caller's tenant's keys, and among them the caller's, which must still be good.
func keysOf(ctx context.Context, from database.Session, caller *api.Caller) (_ keyTree, own *storedKey, _ error) {
	if caller.Key == "" {
		return nil, nil, fault.PermissionDenied.Errorf("your sign-in at this gateway makes you the tenant %s, which has no keys to rotate, delegate or revoke; "+
			"to let another agent use your tools, share them with its tenant", caller.Tenant)
	}
	keys, err := readKeys(ctx, from, caller.Tenant)
	if err != nil {
		return nil, nil, err
	}
	if own = keys.labeled(caller.Key); own == nil || caller.KeyID != "" && caller.KeyID != own.Hash {
		return nil, nil, fault.KeyRevoked.Errorf("the key %s has just been replaced; use the new one", caller.Key)
	}
	return keys, own, own.check()
}

// changeKeys looks at the caller's key again once it has the tenant's turn. So a key
// that another replica ends meanwhile leaves no child behind.
func (s *Service) changeKeys(ctx context.Context, caller *api.Caller, change func(tx database.Session, keys keyTree, own *storedKey) error) error {
	return s.db.Write(ctx, caller.Tenant, func(tx database.Session) error {
		keys, own, err := keysOf(ctx, tx, caller)
		if err != nil {
			return err
		}
		return change(tx, keys, own)
	})
}

// addKey takes the place of any key with the same label, and forgets the ended keys that are too many.
func addKey(ctx context.Context, tx database.Session, tenant string, k *storedKey) error {
	k.CreatedAt = time.Now().UnixMilli()
	_, err := tx.Exec(ctx, `DELETE FROM keys WHERE tenant = $1 AND (label = $2 OR expires_at <= $3 AND hash NOT IN
		(SELECT hash FROM keys WHERE tenant = $1 AND expires_at <= $3 ORDER BY expires_at DESC LIMIT $4))`, tenant, k.Label, k.CreatedAt, maxEndedKeys)
	if err != nil {
		return err
	}
	_, err = tx.Exec(ctx, `INSERT INTO keys (tenant, label, hash, parent, scopes, tools, can_delegate, created_at, expires_at) VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9)`,
		tenant, k.Label, k.Hash, k.Parent, k.Scopes, k.Tools, k.CanDelegate, k.CreatedAt, k.ExpiresAt)
	return err
}

// revoke also marks the keys that have just expired here, since they may not have on a replica whose clock is behind.
func revoke(ctx context.Context, tx database.Session, keys keyTree) error {
	now := time.Now().UnixMilli()
	for _, k := range keys {
		_, err := tx.Exec(ctx, `UPDATE keys SET revoked = TRUE, expires_at = CASE WHEN expires_at < $2 THEN expires_at ELSE $2 END WHERE hash = $1`, k.Hash, now)
		if err != nil {
			return err
		}
	}
	return nil
}

func (s *Service) pruneKeys(ctx context.Context, now time.Time) error {
	return s.db.Drain(ctx, "keys", `DELETE FROM keys WHERE hash IN (SELECT hash FROM keys WHERE expires_at <= $1 LIMIT 500)`, now.Add(-endedKeyLifetime).UnixMilli())
}
