package record

import (
	"errors"
	"fmt"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

// A Saved is a record as someone kept it in a file.
type Saved struct {
	Claim
	// beside holds the unsigned members around the attestation.
	beside map[string]jsontext.Value
}

// ParseSaved finds the attestation in a check's result, in the MCP reply
// around that, or by itself.
func ParseSaved(data []byte) (Saved, error) {
	var outer struct {
		Claim
		Attestation *Claim         `json:"signedAttestation"`
		Result      jsontext.Value `json:"result"`
		Content     []struct {
			Text string `json:"text"`
		} `json:"content"`
	}
	data = Text(data)
	switch err := json.Unmarshal(data, &outer); {
	case err != nil:
		return Saved{}, fmt.Errorf("it is not the JSON of a record: %w", err)
	case outer.Attestation != nil:
		saved := Saved{Claim: Claim{Payload: outer.Attestation.Payload, Signature: outer.Attestation.Signature}}
		return saved, json.Unmarshal(data, &saved.beside)
	case outer.Payload != "" && outer.Signature != "":
		return Saved{Claim: Claim{Payload: outer.Payload, Signature: outer.Signature}}, nil
	case outer.Result != nil:
		return ParseSaved(outer.Result)
	case len(outer.Content) > 0:
		return ParseSaved([]byte(outer.Content[0].Text))
	}
	return Saved{}, errors.New("it holds no signedAttestation")
}

// Confirm makes v invalid if the file's unsigned copy of a fact was changed,
// since that copy is what people and scripts read.
func (s Saved) Confirm(v Verification) Verification {
	var facts map[string]jsontext.Value
	if !v.Valid || json.Unmarshal(v.Facts, &facts) != nil {
		return v
	}
	for name, signed := range facts {
		shown, ok := s.beside[name]
		if ok && canonical(shown) != canonical(signed) {
			return Verification{Reason: fmt.Sprintf("the file's %s differs from the one that was signed", name), KeyIssuer: v.KeyIssuer, KeyID: v.KeyID, KeyStatus: v.KeyStatus}
		}
	}
	return v
}

func canonical(v jsontext.Value) string {
	v = v.Clone()
	_ = v.Canonicalize() // it has been parsed already
	return string(v)
}
