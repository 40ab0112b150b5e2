package store

import (
	"crypto/rand"
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// A stored result is formatResult, one byte for the number of wrapped secrets,
// those, and the result encrypted under that secret. The secret is wrapped once
// for each form of the call's arguments, so that a retry in either form opens it.
const (
	formatResult = "2s"

	resultSecretBytes  = 32
	wrappedSecretBytes = resultSecretBytes + 28 // with GCM's nonce and tag
)

// minSecretBytes keeps a gateway's secret from being guessed.
const minSecretBytes = 16

// Secrets are the gateway's own part in the encryption of results. The first
// encrypts, and any of them decrypts. There may be none.
type Secrets []string

// ParseSecrets reads a list with commas between its secrets.
func ParseSecrets(list string) (secrets Secrets, _ error) {
	for secret := range strings.SplitSeq(list, ",") {
		switch secret = strings.TrimSpace(secret); {
		case len(secret) >= minSecretBytes:
			secrets = append(secrets, secret)
		case secret != "":
			return nil, fmt.Errorf("each secret needs at least %d characters, and a comma separates two; `openssl rand -hex 32` makes one", minSecretBytes)
		}
	}
	return secrets, nil
}

// A resultSealer encrypts and decrypts one call's result, under what Redis never sees.
type resultSealer struct {
	actor, key   string
	arguments    [][32]byte // a hash of each form
	credential   string
	secretResult bool
	gateway      Secrets
}

func (r *resultSealer) addForm(arguments [32]byte) {
	if !slices.Contains(r.arguments, arguments) {
		r.arguments = append(r.arguments, arguments)
	}
}

func (r *resultSealer) seal(result []byte) []byte {
	var gateway, credential string
	if len(r.gateway) > 0 {
		gateway = r.gateway[0]
	}
	if r.secretResult {
		credential = r.credential
	}
	secret := make([]byte, resultSecretBytes)
	rand.Read(secret)
	sealed := append([]byte(formatResult), byte(len(r.arguments)))
	for _, arguments := range r.arguments {
		sealed = sealer(r.wrappingSecret(arguments, gateway, credential)).Seal(sealed, nil, secret, nil)
	}
	return sealer(string(secret)).Seal(sealed, nil, result, nil)
}

// unseal returns nil if the result cannot be decrypted.
func (r *resultSealer) unseal(stored string) []byte {
	rest, ok := strings.CutPrefix(stored, formatResult)
	if !ok {
		result, _ := unseal(stored, r.credential) // as the first release stored it
		return result
	}
	if rest == "" || len(rest) <= int(rest[0])*wrappedSecretBytes {
		return nil
	}
	end := 1 + int(rest[0])*wrappedSecretBytes
	secret := r.unwrap([]byte(rest[1:end]))
	if secret == nil {
		return nil
	}
	result, _ := sealer(string(secret)).Open(nil, nil, []byte(rest[end:]), nil)
	return result
}

// unwrap also tries without the gateway's secret and without the credential,
// because the settings that call for those may have changed since.
func (r *resultSealer) unwrap(list []byte) []byte {
	for _, gateway := range append(slices.Clip(r.gateway), "") {
		for _, credential := range []string{"", r.credential} {
			for _, arguments := range r.arguments {
				wrapper := sealer(r.wrappingSecret(arguments, gateway, credential))
				for wrapped := range slices.Chunk(list, wrappedSecretBytes) {
					if secret, err := wrapper.Open(nil, nil, wrapped, nil); err == nil {
						return secret
					}
				}
			}
		}
	}
	return nil
}

func (r *resultSealer) wrappingSecret(arguments [32]byte, gateway, credential string) string {
	var joined strings.Builder
	for _, part := range []string{r.actor, r.key, string(arguments[:]), gateway, credential} {
		joined.WriteString(strconv.Itoa(len(part)) + ":" + part)
	}
	return joined.String()
}
