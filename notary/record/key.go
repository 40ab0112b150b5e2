package record

import (
	"crypto/ed25519"
	"crypto/sha256"
	"crypto/x509"
	"encoding/base64"
	"encoding/hex"
	"encoding/pem"
	"errors"
	"fmt"

	"github.com/go-json-experiment/json"

	"mcpgate/internal/bom"
)

// A Status says what a key may still be used for.
type Status string

// A retired key no longer signs. A revoked one no longer verifies either.
const (
	Active  Status = "active"
	Retired Status = "retired"
	Revoked Status = "revoked"
)

// A KeyList is an issuer's public keys, as its well-known path serves them.
type KeyList struct {
	Issuer string `json:"issuer"`
	Keys   []Key  `json:"keys"`
}

// A Key is a public key and its status. Its times are kept as the text that the issuer wrote.
type Key struct {
	KeyID     string `json:"keyId"`
	Algorithm string `json:"algorithm"`
	Public    []byte `json:"publicKeyBase64"`
	Status    Status `json:"status"`
	Since     string `json:"since,omitzero"`
	RevokedAt string `json:"revokedAt,omitzero"`
	Reason    string `json:"reason,omitzero"`
}

// keyID hashes the key's base64 text and not its bytes, as Kenwea does.
func keyID(public []byte) string {
	sum := sha256.Sum256([]byte(base64.StdEncoding.EncodeToString(public)))
	return hex.EncodeToString(sum[:8])
}

// PEM returns the key as openssl and cosign read it.
func (k Key) PEM() string {
	der, _ := x509.MarshalPKIXPublicKey(ed25519.PublicKey(k.Public)) // never fails for this type
	return string(pem.EncodeToMemory(&pem.Block{Type: "PUBLIC KEY", Bytes: der}))
}

// check refuses a status that it does not know, which might mean revoked.
func (k Key) check() error {
	switch {
	case len(k.Public) != ed25519.PublicKeySize:
		return fmt.Errorf("the key %q is not an Ed25519 key", k.KeyID)
	case k.KeyID != keyID(k.Public):
		return fmt.Errorf("the key %q should have the id %s", k.KeyID, keyID(k.Public))
	case k.Status != Active && k.Status != Retired && k.Status != Revoked:
		return fmt.Errorf("the key %s has the status %q, and not active, retired or revoked", k.KeyID, k.Status)
	}
	return nil
}

// ParseKeyList reads an issuer's published keys.
func ParseKeyList(data []byte) (KeyList, error) {
	var list KeyList
	if json.Unmarshal(bom.Decode(data), &list) != nil || len(list.Keys) == 0 {
		return list, errors.New(`it is not a key list, which is JSON like {"issuer": ..., "keys": [...]}`)
	}
	for _, key := range list.Keys {
		if err := key.check(); err != nil {
			return list, err
		}
	}
	return list, nil
}
