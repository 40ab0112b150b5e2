package store

import (
	"crypto/aes"
	"crypto/cipher"
	"crypto/sha256"
	"encoding/base64"
)

// A stored value starts with two bytes: the format's version, and whether the
// rest is sealed. A value with any other start reads as absent.
const (
	formatPlain  = "1p"
	formatSealed = "1s"
)

// digest hashes a secret, or any text that a caller chose, for use in a Redis key.
func digest(text string) string {
	sum := derive(text, "name")
	return base64.RawURLEncoding.EncodeToString(sum[:16])
}

// derive gives each purpose its own hash, so that the digest of a secret, which
// Redis holds, says nothing of its encryption key.
func derive(secret, purpose string) [sha256.Size]byte {
	return sha256.Sum256([]byte(purpose + "\x00" + secret))
}

// seal encrypts a value so that only the holder of secret can read it.
func seal(value []byte, secret string) []byte {
	return sealer(secret).Seal([]byte(formatSealed), nil, value, nil)
}

// unseal reverses [seal]. It also reads the plain results of the first release.
func unseal(stored, secret string) (value []byte, ok bool) {
	switch format := stored[:min(len(stored), len(formatPlain))]; format {
	case formatPlain:
		return []byte(stored[len(format):]), true
	case formatSealed:
		value, err := sealer(secret).Open(nil, nil, []byte(stored[len(format):]), nil)
		return value, err == nil
	}
	return nil, false
}

func sealer(secret string) cipher.AEAD {
	// Neither call fails with a 32-byte key.
	key := derive(secret, "seal")
	block, _ := aes.NewCipher(key[:])
	aead, _ := cipher.NewGCMWithRandomNonce(block)
	return aead
}
