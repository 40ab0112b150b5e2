// Package credential makes the host's keys, tokens and codes, and the digests that are stored in their place.
package credential

import (
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
)

// New returns 256 random bits, after a prefix that says what they are for.
func New(prefix string) string {
	random := make([]byte, 32)
	rand.Read(random)
	return prefix + hex.EncodeToString(random)
}

// Digest needs no salt, and need not be slow, because credentials are too random to guess.
func Digest(credential string) string {
	sum := sha256.Sum256([]byte(credential))
	return hex.EncodeToString(sum[:])
}
