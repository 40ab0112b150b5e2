package testkit

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"testing"
)

// ReadFile returns the contents of a file that must exist.
func ReadFile(t testing.TB, path string) string {
	t.Helper()
	text, err := os.ReadFile(path)
	check(t, err)
	return string(text)
}

// WriteFile writes a file in dir, and returns its path.
func WriteFile(t testing.TB, dir, name, text string) string {
	t.Helper()
	path := filepath.Join(dir, name)
	check(t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

// ShortTempDir is like t.TempDir, whose path can be too long for a Unix socket.
func ShortTempDir(t testing.TB) string {
	t.Helper()
	dir, err := os.MkdirTemp("", "test")
	check(t, err)
	t.Cleanup(func() { os.RemoveAll(dir) })
	return dir
}

// WriteVolume puts files in dir as the kubelet does for a Secret or a ConfigMap:
// each is a link through ..data, and one rename replaces them all.
func WriteVolume(t testing.TB, dir string, files map[string]string) {
	t.Helper()
	version, err := os.MkdirTemp(dir, "..version")
	check(t, err)
	errs := []error{os.Chmod(version, 0o755)}
	for name, text := range files {
		errs = append(errs, os.WriteFile(filepath.Join(version, name), []byte(text), 0o644))
		if err := os.Symlink(filepath.Join("..data", name), filepath.Join(dir, name)); !errors.Is(err, fs.ErrExist) {
			errs = append(errs, err)
		}
	}
	next := filepath.Join(dir, "..data_tmp")
	errs = append(errs, os.Symlink(filepath.Base(version), next), os.Rename(next, filepath.Join(dir, "..data")))
	check(t, errors.Join(errs...))
}
