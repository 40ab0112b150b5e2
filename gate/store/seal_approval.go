package store

import (
	"encoding/base64"
	"fmt"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"

	"mcpgate/mcpcore"
)

// A request for approval is encrypted under its id, which is random and is in its
// link. The same call must lead to the same link, and approvers can list requests,
// so Redis also holds the id, encrypted under secrets that it never sees. The call
// is identified under those too: a plain hash would give away arguments that can be guessed.

// absent stands for a missing part of a record: see approval.lua.
const absent = "-"

// approvalSecrets returns the secrets for a new request, and all that an earlier
// one may have had. The gateway's own are best, since nobody else has them.
func (s *Store) approvalSecrets(others []string) (sealing, known []string) {
	others = append(slices.Clip(others), s.ownSecret)
	if len(s.secrets) == 0 {
		return others, others
	}
	return s.secrets[:1], slices.Concat(s.secrets, others)
}

// tags identifies the call under each of the secrets.
func (a ApprovalAttempt) tags(secrets []string) string {
	call := derive(fmt.Sprintf("%q %q %q %q %s%s", a.Owner, a.Source, a.Tool, a.By, a.Arguments, a.Effect), "approval")
	var tags []string
	for _, secret := range secrets {
		tags = append(tags, digest(string(call[:])+secret))
	}
	return strings.Join(tags, ",")
}

func lockID(id string, secrets []string) string {
	var locks []string
	for _, secret := range secrets {
		locks = append(locks, encodePart(seal([]byte(id), "approval "+secret)))
	}
	return strings.Join(locks, ",")
}

// unlockID returns "" if none of the secrets opens a lock.
func unlockID(locks string, secrets []string) string {
	for lock := range strings.SplitSeq(locks, ",") {
		for _, secret := range secrets {
			if id, ok := unsealStrictly(decodePart(lock), "approval "+secret); ok {
				return string(id)
			}
		}
	}
	return ""
}

// unsealStrictly is [unseal] for data that no release has stored in the clear.
func unsealStrictly(stored, secret string) (value []byte, ok bool) {
	if !strings.HasPrefix(stored, formatSealed) {
		return nil, false
	}
	return unseal(stored, secret)
}

func sealJSON(value any, id string) []byte {
	text, _ := json.Marshal(value, mcpcore.Lenient...) // Nothing in a summary or a decision can fail.
	return seal(text, id)
}

func unsealJSON(stored, id string, into any) bool {
	text, ok := unsealStrictly(stored, id)
	return ok && json.Unmarshal(text, into, mcpcore.Lenient...) == nil
}

// encodePart writes no space and no comma, which separate the parts of a record.
func encodePart(part []byte) string { return base64.RawURLEncoding.EncodeToString(part) }

func decodePart(text string) string {
	part, _ := base64.RawURLEncoding.DecodeString(text) // A damaged part does not decrypt.
	return string(part)
}
