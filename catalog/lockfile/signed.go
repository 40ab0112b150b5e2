package lockfile

import "crypto/sha256"

// Signed is what a notary's record pins of one MCP server. It has digests, where a lock file has the text.
type Signed struct {
	// Package is the server's name and version, and Record the id of the record.
	Package, Record string
	Tools           DigestSet
	// Instructions is zero if the server gave none.
	Instructions Digest
}

// Pins reports whether a tool has the definition that was signed for its name.
func (s *Signed) Pins(name string, definition Digest) bool {
	return definition != Digest{} && s.Tools[name] == definition
}

// PinsInstructions reports whether a text is the one that was signed.
func (s *Signed) PinsInstructions(text string) bool {
	return sha256.Sum256([]byte(text)) == s.Instructions
}
