package message

import (
	"bytes"
	"context"
	"crypto/sha256"
	"time"

	"github.com/go-json-experiment/json"

	"mcpgate/host/database"
	"mcpgate/host/fault"
	"mcpgate/internal/jsontree"
)

const maxKeyBytes = 256

// A Key is a tenant's dedupe_key for one kind of thing. Its Text may be empty.
type Key struct{ Tenant, Kind, Text string }

// Once calls do, which sets result, unless the key was used in the last 24 hours. Then it gives the first
// result again, or fails if the arguments differ. The transaction's subject must be the key's tenant.
func Once(ctx context.Context, tx database.Session, key Key, arguments, result any, do func() error) (duplicate bool, _ error) {
	if key.Text == "" {
		return false, do()
	}
	if len(key.Text) > maxKeyBytes {
		return false, fault.ArgsInvalid.Errorf("dedupe_key may have %d bytes", maxKeyBytes).With("field", "dedupe_key")
	}
	digest, err := digestOf(arguments)
	if err != nil {
		return false, err
	}
	var first struct {
		Digest []byte `db:"content_digest"`
		Result []byte `db:"result"`
	}
	now, name := time.Now(), []byte(key.Kind+" "+key.Text)
	switch found, err := tx.Get(ctx, &first, `SELECT content_digest, result FROM dedupe_keys WHERE tenant = $1 AND key = $2 AND expires_at > $3`, key.Tenant, name, now.UnixMilli()); {
	case err != nil:
		return false, err
	case found && !bytes.Equal(first.Digest, digest):
		return false, fault.DedupeConflict.Errorf("this dedupe_key was used for another %s in the last 24 hours, so nothing was sent; use a new key", key.Kind)
	case found:
		return true, json.Unmarshal(first.Result, result)
	}
	if err := do(); err != nil {
		return false, err
	}
	encoded, err := json.Marshal(result)
	if err != nil {
		return false, err
	}
	_, err = tx.Exec(ctx, `INSERT INTO dedupe_keys (tenant, key, expires_at, content_digest, result) VALUES ($1, $2, $3, $4, $5) ON CONFLICT (tenant, key)
		DO UPDATE SET expires_at = excluded.expires_at, content_digest = excluded.content_digest, result = excluded.result`,
		key.Tenant, name, now.Add(day).UnixMilli(), digest, encoded)
	return false, err
}

// digestOf is the same for equal JSON, however it was written.
func digestOf(arguments any) ([]byte, error) {
	encoded, err := json.Marshal(arguments)
	if err != nil {
		return nil, err
	}
	tree, err := jsontree.Decode(encoded)
	digest := sha256.Sum256(jsontree.Canonical(tree))
	return digest[:], err
}
