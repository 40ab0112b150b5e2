package tenant

import (
	"context"
	"strings"
	"time"

	"mcpgate/host/api"
	"mcpgate/host/credential"
	"mcpgate/host/database"
	"mcpgate/host/fault"
)

// The labels of a tenant's keys. A rotation keeps the label, so whatever refers to a key outlives it.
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

// setKey adds a tenant's key, or replaces the one with that label.
func setKey(ctx context.Context, tx database.Session, tenant, label, hash string) error {
	_, err := tx.Exec(ctx, `INSERT INTO keys (tenant, label, hash, created_at) VALUES ($1, $2, $3, $4)
		ON CONFLICT (tenant, label) DO UPDATE SET hash = excluded.hash, created_at = excluded.created_at`, tenant, label, hash, time.Now().UnixMilli())
	return err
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
)

// Authenticate makes a caller that of the tenant whose key it sent.
func (s *Service) Authenticate(ctx context.Context, caller *api.Caller, key string, place Place) error {
	var row struct {
		Tenant
		Label string `db:"label"`
	}
	found, err := s.db.Get(ctx, &row, `SELECT `+standing+`, k.label FROM keys k JOIN tenants t ON t.id = k.tenant WHERE k.hash = $1`, credential.Digest(key))
	const causes = "it may have been rotated, or its tenant stayed empty for a day and expired"
	switch found = found && len(key) >= minKeyLength; {
	case err != nil:
		return err
	case place == InPath && (!found || row.Label != urlKey):
		return fault.BearerInvalid.Errorf("this is not a personal URL; %s. host.key.rotate gives a new one", causes)
	case found:
		return s.actAs(caller, row.Tenant, row.Label)
	case place == InArgument:
		return fault.TenantKeyInvalid.Errorf("tenant_key is not a key of this host; %s. Pass the newest key whole, or call signup without one", causes)
	}
	return fault.BearerInvalid.Errorf("the bearer key is not a key of this host; %s. Send the newest key whole, or call signup without one", causes)
}

type rotated struct {
	Tenant string `json:"tenant"`
	Key    string `json:"key,omitzero"`
	URL    string `json:"url"`
}

// rotate leaves the old key good for nothing, not even a retry: with that, whoever had found it could take the tenant.
func (s *Service) rotate(ctx context.Context, caller *api.Caller, chosen chosenKey) (rotated, error) {
	result := rotated{Tenant: caller.Tenant}
	switch caller.Key {
	case ownKey:
	case "":
		return result, errHasNoKey(caller)
	default: // URLs leak, and whoever finds one must not be able to lock the owner out.
		return result, fault.PermissionDenied.Errorf("a personal URL cannot rotate the key; call this at %s with the tenant's own key", s.endpoint())
	}
	err := s.db.Write(ctx, caller.Tenant, func(tx database.Session) (err error) {
		result.Key, result.URL, err = s.setKeyAndURL(ctx, tx, caller.Tenant, chosen)
		return err
	})
	return result, err
}

func (s *Service) endpoint() string { return s.o.PublicURL + s.o.MCPPath }
