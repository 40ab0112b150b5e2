package rig

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"testing"
)

// Project puts files in dir as the kubelet does for a Secret or a ConfigMap:
// each is a link through ..data, and one rename replaces them all.
func Project(t testing.TB, dir string, files map[string]string) {
	t.Helper()
	version := must(t, func() (string, error) { return os.MkdirTemp(dir, "..version") })
	errs := []error{os.Chmod(version, 0o755)}
	for name, text := range files {
		errs = append(errs, os.WriteFile(filepath.Join(version, name), []byte(text), 0o644))
		if err := os.Symlink(filepath.Join("..data", name), filepath.Join(dir, name)); !errors.Is(err, fs.ErrExist) {
			errs = append(errs, err)
		}
	}
	next := filepath.Join(dir, "..data_tmp")
	errs = append(errs, os.Symlink(filepath.Base(version), next), os.Rename(next, filepath.Join(dir, "..data")))
	if err := errors.Join(errs...); err != nil {
		t.Fatal(err)
	}
}
