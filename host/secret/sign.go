package secret

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"strings"
)

// signatureBytes is half of SHA-256, which keeps links short.
const signatureBytes = 16

// Sign returns text with a signature after a dot: a token that can be shown again, and is stored nowhere.
// It is good for one purpose, and for as long as the master key that signed it is listed.
func (s *Store) Sign(purpose, text string) string { return (*s.keys.Load())[0].sign(purpose, text) }

// Verify returns the text of a token from [Store.Sign].
func (s *Store) Verify(purpose, token string) (text string, ok bool) {
	text = token[:max(0, strings.LastIndexByte(token, '.'))]
	for _, k := range *s.keys.Load() {
		if hmac.Equal([]byte(k.sign(purpose, text)), []byte(token)) {
			return text, true
		}
	}
	return "", false
}

func (k key) sign(purpose, text string) string {
	mac := hmac.New(sha256.New, k.signing)
	mac.Write([]byte(purpose + "\x00" + text))
	return text + "." + hex.EncodeToString(mac.Sum(nil)[:signatureBytes])
}
