package notary

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"mcpgate/internal/bom"
	"mcpgate/notary/install"
	"mcpgate/notary/npm"
	"mcpgate/notary/pypi"
)

// lockFiles are what a folder is searched for. Of one ecosystem's, its installer prefers the first.
var lockFiles = [][]string{{"npm-shrinkwrap.json", "package-lock.json"}, {"pylock.toml", "requirements.txt"}}

const (
	makeNpmLock = "Make a package-lock.json with `npm install --package-lock-only`, and install from it with `npm ci`"
	makePyLock  = "Make a pylock.toml with `pip lock` or `uv export -o pylock.toml`"
)

// otherFiles are mistaken for lock files that can be checked. Each has its advice.
var otherFiles = map[string]string{
	"package.json": makeNpmLock, "yarn.lock": makeNpmLock, "pnpm-lock.yaml": makeNpmLock, "bun.lock": makeNpmLock, "bun.lockb": makeNpmLock,
	"pyproject.toml": makePyLock, "uv.lock": makePyLock, "pdm.lock": makePyLock, "Pipfile.lock": makePyLock,
	"poetry.lock": "Make a requirements.txt with `poetry export -o requirements.txt`",
}

var (
	// These are never taken for packages, or a missing file would have a stranger's package of that name checked.
	lockFileName = regexp.MustCompile(`^(package-lock\.json|npm-shrinkwrap\.json|pylock(\..+)?\.toml|.*requirements.*\.txt)$`)
	explicitPath = regexp.MustCompile(`^(\.|/|\\|~/|[A-Za-z]:[/\\])`)
	hasScheme    = regexp.MustCompile(`^[A-Za-z][A-Za-z+]+:`)
)

// FindLockFile returns the lock file that an argument of `mcpgate notary check` stands for, or
// nothing if it names a package or a URL. It returns an error for a name that could be either.
func FindLockFile(argument string) (string, error) {
	name := filepath.Base(argument)
	info, statErr := os.Stat(argument)
	isNamed := lockFileName.MatchString(name) || otherFiles[name] != ""
	couldBePackage := !explicitPath.MatchString(argument) && (name == argument || strings.HasPrefix(argument, "@"))
	switch {
	case hasScheme.MatchString(argument):
		return "", nil
	case statErr != nil && (isNamed && !strings.HasPrefix(argument, "@") || explicitPath.MatchString(argument)):
		return "", fmt.Errorf("%s: %w\nCheck the path. For a package of that name, write npm:NAME or pypi:NAME", argument, errors.Unwrap(statErr))
	case statErr != nil:
		return "", nil
	}

	file, err := argument, refusalOf(argument)
	if info.IsDir() {
		file, err = lockFileIn(argument)
	}
	switch {
	case !couldBePackage || isNamed:
		return file, err
	case errors.Is(err, errNoLockFile), !info.IsDir() && !slices.Contains([]string{".json", ".toml", ".txt", ".lock"}, filepath.Ext(name)):
		return "", nil
	}
	return "", fmt.Errorf("%s could be a package, or the project in this folder\nWrite ./%[1]s for the project, or npm:%[1]s for the package", argument)
}

var errNoLockFile = errors.New("has no lock file")

func refusalOf(file string) error {
	shrinkwrap := filepath.Join(filepath.Dir(file), "npm-shrinkwrap.json")
	if _, err := os.Stat(shrinkwrap); err == nil && filepath.Base(file) == "package-lock.json" {
		return fmt.Errorf("npm ignores %s, because there is a shrinkwrap beside it\nCheck %s", file, shrinkwrap)
	}
	if advice := otherFiles[filepath.Base(file)]; advice != "" {
		return fmt.Errorf("%s cannot be checked: only package-lock.json, npm-shrinkwrap.json, pylock.toml and requirements.txt can\n%s", file, advice)
	}
	return nil
}

func lockFileIn(dir string) (string, error) {
	var found []string
	for _, names := range lockFiles {
		for _, name := range names {
			if _, err := os.Stat(filepath.Join(dir, name)); !errors.Is(err, fs.ErrNotExist) {
				found = append(found, filepath.Join(dir, name))
				break
			}
		}
	}
	switch len(found) {
	case 0:
	case 1:
		return found[0], nil
	default:
		return "", fmt.Errorf("%s has lock files of two kinds\nCheck each by its name: %s", dir, strings.Join(found, " and "))
	}
	entries, _ := os.ReadDir(dir)
	for _, entry := range entries {
		if err := refusalOf(filepath.Join(dir, entry.Name())); err != nil && strings.Contains(entry.Name(), "lock") {
			return "", err
		}
	}
	return "", fmt.Errorf("%s %w\n%s\n%s", dir, errNoLockFile, makeNpmLock, makePyLock)
}

// readPins also chooses the ecosystem.
func (c *check) readPins(p Project, content []byte) ([]install.Pin, error) {
	text := bom.Decode(content)
	if len(bytes.TrimSpace(text)) == 0 { // pip takes it for no requirements, but a failed export leaves one too
		return nil, fmt.Errorf("%s is empty\nWrite the lock file again", p.LockFile)
	}
	if filepath.Ext(p.LockFile) == ".json" || bytes.HasPrefix(text, []byte("{")) {
		installer := npm.Installer{Registry: c.registry}
		c.ecosystem = installer
		packageJSON, _ := os.ReadFile(filepath.Join(filepath.Dir(p.LockFile), "package.json")) // a lock file may be checked by itself
		pins, err := installer.ReadLock(text, bom.Decode(packageJSON), p.Omit)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", p.LockFile, err)
		}
		return pins, nil
	}
	c.ecosystem = c.index
	if len(p.Omit) > 0 {
		return nil, errors.New("--omit is for npm's lock files\nLeave it out, and export the lock file without those groups")
	}
	read := pypi.ReadRequirements
	if filepath.Ext(p.LockFile) == ".toml" {
		read = pypi.ReadPylock
	}
	pins, err := read(p.LockFile, c.info)
	for i, pin := range pins {
		pins[i].Flaw = cmp.Or(pin.Flaw, c.index.SourceFlaw(pin))
	}
	return pins, err
}
