package secret

import (
	"crypto/aes"
	"crypto/cipher"
	"crypto/pbkdf2"
	"crypto/sha256"
	"encoding/base64"
	"encoding/hex"
	"errors"
	"fmt"
	"strings"
	"unicode/utf8"
)

const (
	keyBytes          = 32
	minPassphrase     = 20
	passphraseRounds  = 600_000
	passphraseSalt    = "mcpgate host master key"
	formatVersion     = 1
	adviceForANewKey  = "make one with `openssl rand -hex 32`"
	separatorsOfAList = ",\n"
)

// A key seals secrets with AES-256-GCM. Its id is a digest of it.
type key struct {
	id   string
	aead cipher.AEAD
	// signing is derived from it, for [Store.Sign].
	signing []byte
}

// parseKeys reads a list of keys, with commas or line breaks between them.
func parseKeys(list string) (keys []key, _ error) {
	for typed := range strings.FieldsFuncSeq(list, func(r rune) bool { return strings.ContainsRune(separatorsOfAList, r) }) {
		// Docker's env files keep quotes that a shell would remove.
		if typed = strings.Trim(typed, " \t\r\"'"); typed == "" {
			continue
		}
		raw, err := keyBytesOf(typed)
		if err != nil {
			return nil, fmt.Errorf("key %d: %w", len(keys)+1, err)
		}
		block, _ := aes.NewCipher(raw) // the size is right
		aead, _ := cipher.NewGCMWithRandomNonce(block)
		id := sha256.Sum256(append([]byte("mcpgate host key id\x00"), raw...))
		signing := sha256.Sum256(append([]byte("mcpgate host signing key\x00"), raw...))
		keys = append(keys, key{hex.EncodeToString(id[:8]), aead, signing[:]})
	}
	if len(keys) == 0 {
		return nil, errors.New("it holds no key")
	}
	return keys, nil
}

// keyBytesOf takes 32 bytes in hex or base64 as they are, and anything else as a passphrase.
func keyBytesOf(typed string) ([]byte, error) {
	for _, decode := range []func(string) ([]byte, error){hex.DecodeString, base64.RawStdEncoding.DecodeString, base64.RawURLEncoding.DecodeString} {
		if raw, err := decode(strings.TrimRight(typed, "=")); err == nil && len(raw) == keyBytes {
			return raw, nil
		}
	}
	if length := utf8.RuneCountInString(typed); length < minPassphrase {
		return nil, fmt.Errorf("it has %d characters and needs %d, and a comma starts another key; %s", length, minPassphrase, adviceForANewKey)
	}
	return pbkdf2.Key(sha256.New, typed, []byte(passphraseSalt), passphraseRounds, keyBytes)
}

// A record is a row of the table secrets.
type record struct {
	Tenant string `db:"tenant"`
	Name   string `db:"name"`
	KeyID  string `db:"key_id"`
	// Sealed is the format's version, the nonce, the ciphertext and the tag.
	Sealed []byte `db:"sealed"`
}

// binding is authenticated with the value, so that a copy in another row does not open.
func (r record) binding() []byte {
	return fmt.Appendf(nil, "%d\x00%s\x00%s\x00%s", formatVersion, r.KeyID, r.Tenant, r.Name)
}

func (k key) seal(tenant, name, value string) record {
	r := record{Tenant: tenant, Name: name, KeyID: k.id}
	r.Sealed = k.aead.Seal([]byte{formatVersion}, nil, []byte(value), r.binding())
	return r
}

func (k key) open(r record) (string, error) {
	if len(r.Sealed) > 0 && r.Sealed[0] == formatVersion {
		if value, err := k.aead.Open(nil, nil, r.Sealed[1:], r.binding()); err == nil {
			return string(value), nil
		}
	}
	return "", fmt.Errorf("the secret %s of %s is damaged; set it again, or delete it", r.Name, r.Tenant)
}
