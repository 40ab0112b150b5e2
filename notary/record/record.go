// Package record signs and verifies a notary's findings, and stores its keys.
//
// A record is a JSON payload with a plain Ed25519 signature over its bytes,
// which is Kenwea's format 2. The same facts go into an in-toto statement in a
// DSSE envelope, for standard tools.
package record

import (
	"crypto/ed25519"
	"encoding/base64"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/secure-systems-lab/go-securesystemslib/dsse"

	"mcpgate/notary/install"
	"mcpgate/notary/scan"
)

const (
	// Format is the version of the payload.
	Format = 2
	// Algorithm is the only one that keys have.
	Algorithm = "ed25519"
	// PredicateType names the facts in an in-toto statement.
	PredicateType = "urn:mcpgate:notary:check:v1"
)

// A Verdict is the notary's judgement of an artifact.
type Verdict string

// Approved means that nothing of concern was observed. It does not mean that the artifact is safe.
const (
	Approved     Verdict = "approved"
	ManualReview Verdict = "manual_review"
	Rejected     Verdict = "rejected"
	Notarized    Verdict = "notarized"   // hashed, and not run, because it is not code
	NotChecked   Verdict = "not_checked" // only in a project: the pinned bytes could not be had
)

// Facts are the content of a payload: everything that the signature covers.
type Facts struct {
	Issuer  string `json:"issuer"`
	Format  int    `json:"format"`
	KeyID   string `json:"keyId"`
	Checker string `json:"checker"`
	Findings
	IssuedAt time.Time `json:"issuedAt"`
}

// Findings are the facts about the artifact.
type Findings struct {
	ArtifactRef      string     `json:"artifactRef"`
	Package          string     `json:"package,omitzero"`
	ContentSHA256    string     `json:"contentSha256"`
	ContentSizeBytes int64      `json:"contentSizeBytes"`
	Verdict          Verdict    `json:"verdict"`
	ReasonCode       string     `json:"reasonCode"`
	PackageAtFault   string     `json:"packageAtFault,omitzero"`
	Ran              bool       `json:"ran"`
	InstallSteps     []string   `json:"installSteps"`
	Observed         Observed   `json:"observed"`
	SecretHits       []scan.Hit `json:"secretHits"`
	DangerHits       []scan.Hit `json:"dangerHits"`
	Sandbox          string     `json:"sandbox"`
	Dependencies     []string   `json:"dependencies"`

	Ecosystem string `json:"ecosystem,omitzero"`
	// Installed is every archive of the installation, the checked one too. It is a lock file for [install.PlanLocked].
	Installed  []install.Pin `json:"installed,omitzero"`
	Commands   []Command     `json:"commands,omitzero"`
	HiddenText []HiddenText  `json:"hiddenText,omitzero"`

	// Packages is not nil in the summary of a project, whose artifact is its lock file. The worst come first.
	Packages []Package `json:"packages,omitzero"`
	Omitted  []string  `json:"omitted,omitzero"` // the kinds of dependency that were left out, such as dev
}

// A Package is one of a project's dependencies, and its own verdict.
type Package struct {
	Package       string     `json:"package"`
	Line          int        `json:"line"` // in the lock file
	Direct        bool       `json:"direct"`
	ContentSHA256 string     `json:"contentSha256,omitzero"`
	Verdict       Verdict    `json:"verdict"`
	ReasonCode    string     `json:"reasonCode"`
	Ran           bool       `json:"ran"` // whether it had a step of its own
	Observed      *Observed  `json:"observed,omitzero"`
	SecretHits    []scan.Hit `json:"secretHits,omitempty"`
	DangerHits    []scan.Hit `json:"dangerHits,omitempty"`
}

// A Command is one of a package's programs, and what it did when it was started.
type Command struct {
	Name    string `json:"name"`
	Package string `json:"package,omitzero"` // unless it is the checked one
	SameAs  string `json:"sameAs,omitzero"`  // the name under which its program was started, if that is another
	// Args and Env are what the request gave it.
	Args     []string          `json:"args,omitempty"`
	Env      map[string]string `json:"env,omitempty"`
	Outcome  Outcome           `json:"outcome"`
	ExitCode int               `json:"exitCode,omitzero"`
	Server   Server            `json:"server,omitzero"`
	Tools    []Tool            `json:"tools,omitzero"`
}

// An Outcome says how a command behaved.
type Outcome string

// A command ends by itself, waits for input, has to be stopped, answers as an MCP server, or is not seen to its end.
const (
	Exited  Outcome = "exited"
	Waited  Outcome = "waited"
	Stopped Outcome = "stopped"
	MCP     Outcome = "mcp"
	Failed  Outcome = "failed"
)

// A Server is what an MCP server says of itself.
type Server struct {
	Name               string `json:"name"`
	Version            string `json:"version"`
	ProtocolVersion    string `json:"protocolVersion"`
	InstructionsDigest string `json:"instructionsDigest,omitzero"` // the SHA-256 of their text, in hex
}

// A Tool is a definition that a server listed, by the digest that the gateway pins.
type Tool struct {
	Name   string `json:"name"`
	Digest string `json:"digest"` // in hex
}

// HiddenText says where a definition hides text from people. It never holds the text.
type HiddenText struct {
	Command string `json:"command"`
	Tool    string `json:"tool,omitzero"` // empty for the handshake, which has the instructions
	Field   string `json:"field"`         // a JSON pointer
	Rule    string `json:"rule"`
}

// Observed is what the sandbox saw, over all steps.
type Observed struct {
	DNS           []string `json:"dns"`
	Network       []string `json:"network"`
	Programs      []string `json:"programs"`
	Missing       []string `json:"missing"`
	Credentials   []string `json:"credentials"`
	Writes        []string `json:"writes"`
	StartupWrites []string `json:"startupWrites"`
	Truncated     bool     `json:"truncated"`
}

// An Attestation is a signed payload.
type Attestation struct {
	Payload   string `json:"payload"`
	Signature string `json:"signature"`
	Algorithm string `json:"algorithm"`
	KeyID     string `json:"keyId"`
	KeyURL    string `json:"keyUrl,omitzero"`
}

// A Signed is one set of facts, signed in both formats.
type Signed struct {
	Attestation Attestation   `json:"signedAttestation,omitzero"`
	Envelope    dsse.Envelope `json:"dsseEnvelope,omitzero"`
}

// Sign signs facts with the active key.
//
// One key can serve both formats because neither can be mistaken for the other: a
// payload is a JSON object, and what DSSE signs begins with "DSSEv1".
func (r *Ring) Sign(facts Facts) (Signed, error) {
	key := r.active()
	facts.Format, facts.KeyID = Format, key.KeyID
	lenient := jsontext.AllowInvalidUTF8(true) // an archive's file names need not be UTF-8
	payload, err := json.Marshal(facts, lenient, json.Deterministic(true))
	if err != nil {
		return Signed{}, err
	}
	statement, err := json.Marshal(statementOf(facts), lenient, json.Deterministic(true))
	if err != nil {
		return Signed{}, err
	}
	const inToto = "application/vnd.in-toto+json"
	encode := base64.StdEncoding.EncodeToString
	sign := func(message []byte) string { return encode(ed25519.Sign(ed25519.NewKeyFromSeed(key.Seed), message)) }
	return Signed{
		Attestation{Payload: string(payload), Signature: sign(payload), Algorithm: Algorithm, KeyID: key.KeyID},
		// No keyid: cosign would skip a signature whose id is not the one that it computes.
		dsse.Envelope{PayloadType: inToto, Payload: encode(statement), Signatures: []dsse.Signature{{Sig: sign(dsse.PAE(inToto, statement))}}},
	}, nil
}

type statement struct {
	Type          string    `json:"_type"`
	Subject       []subject `json:"subject"`
	PredicateType string    `json:"predicateType"`
	Predicate     Facts     `json:"predicate"`
}

type subject struct {
	Name   string            `json:"name"`
	Digest map[string]string `json:"digest"`
}

func statementOf(f Facts) statement {
	return statement{
		Type:          "https://in-toto.io/Statement/v1",
		Subject:       []subject{{Name: f.ArtifactRef, Digest: map[string]string{"sha256": f.ContentSHA256}}},
		PredicateType: PredicateType,
		Predicate:     f,
	}
}
