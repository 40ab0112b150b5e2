//go:build kubernetes

package chart

import (
	"errors"
	"os"
	"path/filepath"
	"testing"

	"mcpgate/internal/testkit"
	"mcpgate/notary/record"
)

// sharedFolder is open to other users and has a path short enough for a socket, unlike t.TempDir.
func sharedFolder(t testing.TB) string {
	dir := testkit.ShortTempDir(t)
	if err := os.Chmod(dir, 0o755); err != nil {
		t.Fatal(err)
	}
	return dir
}

// Keys returns the contents of the notary's Secret.
func Keys(t testing.TB, ring *record.Ring) map[string]string {
	file := filepath.Join(t.TempDir(), "keys.json")
	createErr := record.KeyFile(file).Create(ring)
	text, err := os.ReadFile(file)
	if err = errors.Join(createErr, err); err != nil {
		t.Fatal(err)
	}
	return map[string]string{"keys.json": string(text)}
}
