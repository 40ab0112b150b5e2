package config

import (
	"crypto/sha256"
	"fmt"
	"path/filepath"
)

// Destination is a digest of a source's URL, or of its command and folder.
// It leaves out headers and the environment, whose secrets are rotated.
func (c *Config) Destination(s Source) [32]byte {
	if s.MCP == nil || len(s.MCP.Command) == 0 {
		return sha256.Sum256(fmt.Appendf(nil, "url %v", s.Upstream.URL))
	}
	// Replicas may have the config in different places.
	dir := s.MCP.Dir
	base, _ := filepath.Abs(filepath.Dir(c.file)) // After an error, dir stays whole.
	if inside, err := filepath.Rel(base, dir); err == nil && filepath.IsLocal(inside) {
		dir = inside
	}
	return sha256.Sum256(fmt.Appendf(nil, "command %q %q", s.MCP.Command, dir))
}
