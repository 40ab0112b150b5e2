package tenant

import (
	"context"
	"strings"

	"mcpgate/host/api"
	"mcpgate/host/credential"
	"mcpgate/host/database"
	"mcpgate/host/fault"
)

// The labels of the keys that a tenant does not name. A rotation keeps the label, so whatever refers to a key outlives it.
const (
	ownKey = "own"
	urlKey = "url"
)

// minKeyLength keeps out a guessable key that a tenant chose.
const minKeyLength = 32

func newKey() string { return credential.New("hostkey_") }

// A chosenKey is the argument with which a tenant sets a key that it has made itself.
type chosenKey struct {
	KeySHA256 string `json:"key_sha256,omitzero" jsonschema:"The SHA-256, in hex, of a random key of your own with 32 characters or more and no line break. Then the result holds no key." schema:"pattern: '^[0-9a-fA-F]{64}$'"`
}

// orNew returns the digest to store, and a new key if none was chosen.
func (c chosenKey) orNew() (key, hash string) {
	if c.KeySHA256 != "" {
		return "", strings.ToLower(c.KeySHA256)
	}
	key = newKey()
	return key, credential.Digest(key)
}

func refuseKeyInUse(ctx context.Context, tx database.Session, hash string) error {
	taken, err := tx.Get(ctx, new(int), `SELECT 1 FROM keys WHERE hash = $1`, hash)
	if taken {
		return fault.ArgsInvalid.Errorf("key_sha256 is that of a key in use; make a new random key").With("field", "key_sha256")
	}
	return err
}

// setKey gives a tenant its own key or its personal URL. Any that it had ends.
func setKey(ctx context.Context, tx database.Session, tenant, label, hash string) error {
	keys, err := readKeys(ctx, tx, tenant)
	if err != nil {
		return err
	}
	if old := keys.labeled(label); old != nil && label != ownKey {
		if err := revoke(ctx, tx, keys.below(old)); err != nil {
			return err
		}
	}
	return addKey(ctx, tx, tenant, &storedKey{Hash: hash, Label: label, Scopes: string(api.Everything), CanDelegate: true})
}

// setKeyAndURL gives a tenant a new key and a new personal URL.
func (s *Service) setKeyAndURL(ctx context.Context, tx database.Session, tenant string, chosen chosenKey) (key, url string, _ error) {
	key, hash := chosen.orNew()
	if err := refuseKeyInUse(ctx, tx, hash); err != nil {
		return "", "", err
	}
	if err := setKey(ctx, tx, tenant, ownKey, hash); err != nil {
		return "", "", err
	}
	inURL := credential.New("hosturl_")
	return key, s.o.PublicURL + "/u/" + inURL + s.o.MCPPath, setKey(ctx, tx, tenant, urlKey, credential.Digest(inURL))
}

// A Place is where in its request a client put a key.
type Place string

// The places that differ from the Authorization header.
const (
	InArgument Place = "argument"
	InPath     Place = "path"
	// ByOAuth is the header of a request to the path at which clients sign in.
	ByOAuth Place = "oauth"
)

// A heldKey is a key with its tenant.
type heldKey struct {
	Tenant
	Key storedKey `db:"key"`
}

// findKey returns nil if there is none.
func (s *Service) findKey(ctx context.Context, hash string) (*heldKey, error) {
	var held heldKey
	found, err := s.db.Get(ctx, &held, `SELECT `+standing+`, k.hash AS "key.hash", k.label AS "key.label", k.scopes AS "key.scopes",
		k.tools AS "key.tools", k.can_delegate AS "key.can_delegate", k.expires_at AS "key.expires_at", k.revoked AS "key.revoked"
		FROM keys k JOIN tenants t ON t.id = k.tenant WHERE k.hash = $1`, hash)
	if !found {
		return nil, err
	}
	return &held, nil
}

// Authenticate makes a caller that of the tenant whose key it sent, within what that key may do.
func (s *Service) Authenticate(ctx context.Context, caller *api.Caller, key string, place Place) error {
	held, err := s.findKey(ctx, credential.Digest(key))
	const causes = "it may have been rotated or revoked, or its tenant stayed empty for a day and expired"
	switch found := held != nil && len(key) >= minKeyLength; {
	case err != nil:
		return err
	case place == InPath && (!found || held.Key.Label != urlKey):
		return fault.BearerInvalid.Errorf("this is not a personal URL; %s. host.key.rotate gives a new one", causes)
	case found:
		return s.actWith(caller, held)
	case place == InArgument:
		return fault.TenantKeyInvalid.Errorf("tenant_key is not a key of this host; %s. Pass the newest key whole, or call signup without one", causes)
	}
	return fault.BearerInvalid.Errorf("the bearer key is not a key of this host; %s. Send the newest key whole, or call signup without one", causes)
}

func (s *Service) actWith(caller *api.Caller, held *heldKey) error {
	if err := held.Key.check(); err != nil {
		return err
	}
	caller.KeyID, caller.Grant = held.Key.Hash, held.Key.grant()
	return s.actAs(caller, held.Tenant, held.Key.Label)
}

type rotated struct {
	Tenant string `json:"tenant"`
	Key    string `json:"key,omitzero"`
	URL    string `json:"url"`
}

// rotate leaves the old key good for nothing, not even a retry: with that, whoever had found it could take the tenant.
func (s *Service) rotate(ctx context.Context, caller *api.Caller, chosen chosenKey) (rotated, error) {
	result := rotated{Tenant: caller.Tenant}
	err := s.changeKeys(ctx, caller, func(tx database.Session, _ keyTree, _ *storedKey) (err error) {
		result.Key, result.URL, err = s.setKeyAndURL(ctx, tx, caller.Tenant, chosen)
		return err
	})
	return result, err
}

func (s *Service) endpoint() string { return s.o.PublicURL + s.o.MCPPath }
