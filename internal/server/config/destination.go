package config

import (
	"crypto/sha256"
	"fmt"
	"path/filepath"
)

// Destination is a digest of a source's URL, or of its command and folder.
// It leaves out headers, the query, the environment and what files supply, since secrets are rotated.
func (c *Config) Destination(s Source) [32]byte {
	if s.MCP == nil || !s.MCP.IsProcess() {
		return sha256.Sum256(fmt.Appendf(nil, "url %s", c.lasting(fmt.Sprint(s.Upstream.URL))))
	}
	// Replicas may have the config in different places.
	dir := s.MCP.Dir
	base, _ := filepath.Abs(filepath.Dir(c.file)) // After an error, dir stays whole.
	if inside, err := filepath.Rel(base, dir); err == nil && filepath.IsLocal(inside) {
		dir = inside
	}
	var command []string
	for _, word := range s.MCP.Program() {
		command = append(command, c.lasting(word))
	}
	return sha256.Sum256(fmt.Appendf(nil, "command %q %q", command, dir))
}
