package record

import (
	"crypto/ed25519"
	"encoding/base64"
	"fmt"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

// A Claim is a record that someone wants checked.
type Claim struct {
	Payload   string `json:"payload"`
	Signature string `json:"signature"`
	// ContentSHA256, if given, is compared with that of the artifact in the record.
	ContentSHA256 string `json:"contentSha256"`
}

// A Verification is the answer to a [Claim].
type Verification struct {
	Valid  bool   `json:"valid"`
	Reason string `json:"reason,omitzero"`
	// KeyIssuer is whose list holds the key that matched. The issuer among the
	// facts is only what that signer says of itself.
	KeyIssuer            string         `json:"keyIssuer,omitzero"`
	KeyID                string         `json:"keyId,omitzero"`
	KeyStatus            Status         `json:"keyStatus,omitzero"`
	Facts                jsontext.Value `json:"facts,omitzero"`
	MatchesContentSHA256 *bool          `json:"matchesContentSha256,omitzero"`
	KeysURL              string         `json:"keysUrl,omitzero"`
}

// Mismatch reports whether the claim gave a content hash that differs from the record's.
func (v Verification) Mismatch() bool {
	return v.MatchesContentSHA256 != nil && !*v.MatchesContentSHA256
}

// Verify checks a claim with the key that its payload names or, if it names
// none, with every key. A key that any list revokes is revoked.
func Verify(claim Claim, trusted []KeyList) Verification {
	var named struct {
		KeyID         string `json:"keyId"`
		ContentSHA256 string `json:"contentSha256"`
	}
	payload := jsontext.Value(claim.Payload)
	if payload.Kind() != '{' || json.Unmarshal(payload, &named) != nil {
		return Verification{Reason: "the payload is not the JSON text of a record"}
	}
	signature, err := base64.StdEncoding.Strict().DecodeString(strings.TrimSpace(claim.Signature))
	if err != nil || len(signature) != ed25519.SignatureSize {
		return Verification{Reason: "the signature is not 64 bytes in padded standard base64"}
	}

	v := Verification{Reason: "the payload names no key, and no trusted key made this signature"}
	if named.KeyID != "" {
		v.Reason = fmt.Sprintf("the payload names the key %.64q, which is not among the trusted ones", named.KeyID)
	}
	for _, list := range trusted {
		for _, key := range list.Keys {
			switch {
			case named.KeyID != "" && named.KeyID != key.KeyID:
			case !ed25519.Verify(key.Public, payload, signature):
				if named.KeyID != "" {
					v.Reason = "the signature does not match the payload, which must be byte for byte as it was issued"
				}
			case key.Status == Revoked:
				reason := strings.TrimSuffix("the key has been revoked: "+key.Reason, ": ")
				return Verification{Reason: reason, KeyIssuer: list.Issuer, KeyID: key.KeyID, KeyStatus: Revoked}
			case !v.Valid:
				v = Verification{Valid: true, KeyIssuer: list.Issuer, KeyID: key.KeyID, KeyStatus: key.Status, Facts: payload}
			}
		}
	}
	if asked := strings.TrimSpace(claim.ContentSHA256); v.Valid && asked != "" {
		v.MatchesContentSHA256 = new(strings.EqualFold(strings.TrimPrefix(asked, "sha256:"), named.ContentSHA256))
	}
	return v
}
