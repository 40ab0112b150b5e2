package record

import (
	"errors"
	"fmt"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"mcpgate/internal/bom"
)

// A Saved is a record as someone kept it in a file.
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
		_ = json.Unmarshal(object, &shown) // what is absent, or no object, shows nothing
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
