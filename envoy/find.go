package envoy

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"strconv"
	"strings"
	"time"
)

const (
	// Before 1.39, ext_proc let a request through when it could not create its gRPC client.
	oldestMinor = 39
	// moduleMinor is the release whose ABI the module was tested with. Envoy itself
	// only logs a mismatch, and then calls the module with whatever arguments it has.
	moduleMinor = 40

	moduleFile = "libmcpgate.so"
)

// Find returns the path of an Envoy that is new enough: the named one or, if
// named is empty, the first on PATH, beside this program or in the user's data folder.
func Find(ctx context.Context, named string) (string, error) {
	return find(ctx, named, "Envoy 1.39 or newer", func(_ string, minor int) string {
		if minor < oldestMinor {
			return "is too old"
		}
		return ""
	})
}

// FindForModule is [Find] for an Envoy that can run the module.
func FindForModule(ctx context.Context, named string) (string, error) {
	path, err := find(ctx, named, "Envoy 1.40", func(version string, minor int) string {
		if minor != moduleMinor || strings.HasSuffix(version, ".0-dev") { // the ABI changes until a minor release
			return "has an ABI that the module was not tested with"
		}
		return ""
	})
	if err != nil {
		return "", fmt.Errorf("%w. Without --in-process, any Envoy from 1.39 on will do", err)
	}
	return path, nil
}

// find takes a function that says what is wrong with a version, if anything is.
func find(ctx context.Context, named, wanted string, fault func(version string, minor int) string) (string, error) {
	candidates := []string{named}
	if named == "" {
		candidates = searchPaths()
	}
	var tried strings.Builder
	for _, candidate := range candidates {
		path, err := exec.LookPath(candidate)
		if err != nil {
			fmt.Fprintf(&tried, "  %s: no such program\n", candidate)
			continue
		}
		switch version, minor, err := readVersion(ctx, path); {
		case err != nil:
			fmt.Fprintf(&tried, "  %s: %v\n", path, err)
		case fault(version, minor) != "":
			fmt.Fprintf(&tried, "  %s: version %s %s\n", path, version, fault(version, minor))
		default:
			return path, nil
		}
	}
	return "", fmt.Errorf("found no usable Envoy:\n%sRun `make envoy` in mcpgate's source folder, put %s on PATH, or name one with --envoy or MCPGATE_ENVOY", &tried, wanted)
}

// FindModule returns the absolute path of the module: the named file or, if named
// is empty, the one beside this program, in ../lib from there, or in the user's data folder.
func FindModule(named string) (string, error) {
	if runtime.GOOS != "linux" {
		return "", errors.New("--in-process needs Linux")
	}
	candidates := []string{named}
	if named == "" {
		self, _ := os.Executable()
		dir := filepath.Dir(self)
		candidates = []string{filepath.Join(dir, moduleFile), filepath.Join(dir, "..", "lib", moduleFile), filepath.Join(dataFolder(), moduleFile)}
	}
	for _, candidate := range candidates {
		if info, err := os.Stat(candidate); err == nil && info.Mode().IsRegular() {
			return filepath.Abs(candidate)
		}
	}
	return "", fmt.Errorf("found no module at %s\nRun `make module` in mcpgate's source folder, or name the file with --module or MCPGATE_MODULE", strings.Join(candidates, ", "))
}

// dataFolder is where `make envoy` and `make install` leave copies for a binary from `go install`.
func dataFolder() string {
	return filepath.Join(cmp.Or(os.Getenv("XDG_DATA_HOME"), filepath.Join(os.Getenv("HOME"), ".local", "share")), "mcpgate")
}

func searchPaths() []string {
	paths := []string{"envoy"}
	if self, err := os.Executable(); err == nil {
		dir := filepath.Dir(self)
		paths = append(paths, filepath.Join(dir, "..", ".tools", "envoy"), filepath.Join(dir, "envoy"))
	}
	return append(paths, filepath.Join(dataFolder(), "envoy"))
}

var versionLine = regexp.MustCompile(`version: \w+/(1\.(\d+)\.\d+(?:-dev)?)`)

func readVersion(ctx context.Context, path string) (version string, minor int, _ error) {
	ctx, cancel := context.WithTimeout(ctx, 30*time.Second)
	defer cancel()
	cmd := exec.CommandContext(ctx, path, "--version")
	cmd.Env = environment()
	out, err := cmd.CombinedOutput()
	if err != nil {
		return "", 0, fmt.Errorf("does not run: %w %.200s", err, strings.TrimSpace(string(out)))
	}
	match := versionLine.FindStringSubmatch(string(out))
	if match == nil {
		return "", 0, fmt.Errorf("is not the Envoy proxy: its version is %.80q", strings.TrimSpace(string(out)))
	}
	minor, _ = strconv.Atoi(match[2])
	return match[1], minor, nil
}
