package record

import (
	"crypto/ed25519"
	"encoding/base64"
	"errors"
	"fmt"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"mcpgate/internal/bom"
)

// A Claim is a record that someone wants checked.
type Claim struct {
	Payload   string `json:"payload"`
	Signature string `json:"signature"`
	// ContentSHA256, if given, is compared with that of the artifact in the record.
	ContentSHA256 string `json:"contentSha256"`
}

// A Verification is the result of verifying a [Claim].
type Verification struct {
	Valid  bool   `json:"valid"`
	Reason string `json:"reason,omitzero"`
	// KeyIssuer is the issuer of the list that holds the matching key. The issuer
	// in Facts is only the signer's own claim.
	KeyIssuer            string         `json:"keyIssuer,omitzero"`
	KeyID                string         `json:"keyId,omitzero"`
	KeyStatus            Status         `json:"keyStatus,omitzero"`
	Facts                jsontext.Value `json:"facts,omitzero"`
	MatchesContentSHA256 *bool          `json:"matchesContentSha256,omitzero"`
	KeysURL              string         `json:"keysUrl,omitzero"`
	// Altered is set if the payload names a trusted key, which did not sign it.
	Altered bool `json:"-"`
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
					v.Reason, v.Altered = "the signature does not match the payload, which must be byte for byte as it was issued", true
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

// A Saved is a record that was read from a file.
type Saved struct {
	Claim
	// copies are the objects that repeat the facts, unsigned.
	copies []jsontext.Value
}

// ParseSaved finds the attestation in a check's result, in the MCP reply
// around that, or by itself.
func ParseSaved(data []byte) (Saved, error) {
	var outer struct {
		Claim
		Attestation *Claim         `json:"signedAttestation"`
		Result      jsontext.Value `json:"result"`
		Structured  jsontext.Value `json:"structuredContent"`
		Content     []struct {
			Text string `json:"text"`
		} `json:"content"`
	}
	data = bom.Decode(data)
	switch err := json.Unmarshal(data, &outer); {
	case err != nil:
		return Saved{}, fmt.Errorf("it is not the JSON of a record: %w", err)
	case outer.Attestation != nil:
		return Saved{Claim{Payload: outer.Attestation.Payload, Signature: outer.Attestation.Signature}, []jsontext.Value{data}}, nil
	case outer.Payload != "" && outer.Signature != "":
		return Saved{Claim: Claim{Payload: outer.Payload, Signature: outer.Signature}}, nil
	case outer.Result != nil:
		return ParseSaved(outer.Result)
	case len(outer.Content) > 0:
		saved, err := ParseSaved([]byte(outer.Content[0].Text))
		saved.copies = append(saved.copies, outer.Structured)
		return saved, err
	}
	return Saved{}, errors.New("it holds no signedAttestation")
}

// Confirm makes v invalid if any unsigned copy of a fact was changed,
// since a copy is what people and scripts read.
func (s Saved) Confirm(v Verification) Verification {
	var facts map[string]jsontext.Value
	if !v.Valid || json.Unmarshal(v.Facts, &facts) != nil {
		return v
	}
	for _, object := range s.copies {
		var shown map[string]jsontext.Value
		_ = json.Unmarshal(object, &shown) // a copy that is absent or not an object has no facts to compare
		for name, value := range shown {
			if signed, ok := facts[name]; ok && canonical(value) != canonical(signed) {
				return Verification{Reason: fmt.Sprintf("the file's %s differs from the one that was signed", name), KeyIssuer: v.KeyIssuer, KeyID: v.KeyID, KeyStatus: v.KeyStatus}
			}
		}
	}
	return v
}

func canonical(v jsontext.Value) string {
	v = v.Clone()
	_ = v.Canonicalize() // it has been parsed already
	return string(v)
}
