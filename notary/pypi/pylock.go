package pypi

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/pelletier/go-toml/v2"

	"mcpgate/internal/bom"
	"mcpgate/internal/pip"
	"mcpgate/notary/install"
	"mcpgate/sandbox/runner"
)

// A pylock is a lock file of PEP 751.
type pylock struct {
	LockVersion    string          `json:"lock-version"`
	RequiresPython string          `json:"requires-python"`
	Environments   []string        `json:"environments"`
	DefaultGroups  []string        `json:"default-groups"`
	Packages       []lockedPackage `json:"packages"`
}

type lockedPackage struct {
	Name      string       `json:"name"`
	Marker    string       `json:"marker"`
	Wheels    []lockedFile `json:"wheels"`
	Sdist     *lockedFile  `json:"sdist"`
	Archive   *lockedFile  `json:"archive"`
	Directory *lockedFile  `json:"directory"`
}

type lockedFile struct {
	Name   string            `json:"name"`
	URL    string            `json:"url"`
	Path   string            `json:"path"`
	Hashes map[string]string `json:"hashes"`
}

// ReadPylock returns the pins that an installer would take from a pylock.toml on the runner, with the default groups and no extras.
// None is direct, because the format does not say.
func ReadPylock(path string, info runner.Info) ([]install.Pin, error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	data = bom.Decode(data)
	var lock pylock
	if err := decodeTOML(data, &lock); err != nil {
		if at, ok := errors.AsType[*toml.DecodeError](err); ok {
			line, _ := at.Position()
			path = fmt.Sprint(path, ":", line)
		}
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	t := newTarget(info)
	if err := lock.checkFor(t); err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	headers := regexp.MustCompile(`(?m)^[ \t]*\[\[\s*packages\s*\]\]`).FindAllIndex(data, -1)
	var pins []install.Pin
	line, offset := 1, 0
	for i, p := range lock.Packages {
		if i < len(headers) {
			line, offset = line+strings.Count(string(data[offset:headers[i][0]]), "\n"), headers[i][0]
		}
		holds, err := t.holds(p.Marker, selection{groups: lock.DefaultGroups})
		if err == nil && (!holds || p.Directory != nil && filepath.IsLocal(p.Directory.Path)) { // that is the project's own code
			continue
		}
		pin, unusable := p.pin(t)
		if err := cmp.Or(err, unusable); err != nil {
			return nil, fmt.Errorf("%s:%d: %w", path, line, err)
		}
		pin.Line = line
		pins = append(pins, pin)
	}
	return pins, nil
}

func (l pylock) checkFor(t *target) error {
	suits := func(marker string) bool {
		holds, _ := t.holds(marker, selection{}) // one that cannot be read does not
		return holds
	}
	switch major, _, _ := strings.Cut(l.LockVersion, "."); {
	case major != "1":
		return fmt.Errorf("its lock-version is %.20q, and only that of PEP 751, 1.0, can be read", l.LockVersion)
	case !t.meets(l.RequiresPython):
		return fmt.Errorf("it is for Python %.100s, and the runner has %s; put such a python3 first on PATH", l.RequiresPython, t.python.text)
	case len(l.Environments) > 0 && !slices.ContainsFunc(l.Environments, suits):
		return fmt.Errorf("none of its environments is the runner's, %s", t)
	}
	return nil
}

// pin picks the package's best file for the target.
func (p lockedPackage) pin(t *target) (install.Pin, error) {
	if !namePattern().MatchString(p.Name) {
		return install.Pin{}, fmt.Errorf("%.100q is not a package's name", p.Name)
	}
	var files []file
	for _, locked := range append(p.Wheels, *cmp.Or(p.Sdist, p.Archive, &lockedFile{})) {
		text := cmp.Or(locked.Name, baseName(cmp.Or(locked.URL, path.Base(locked.Path))))
		if name, ok := parseFileName(text, pip.Normalize(p.Name)); ok {
			files = append(files, file{fileName: name, url: cmp.Or(locked.URL, locked.Path), integrity: integrityOf(locked.Hashes)})
		}
	}
	if len(files) == 0 {
		return notFromIndex(p.Name), nil
	}
	files = t.usable(files)
	if len(files) == 0 {
		return install.Pin{}, fmt.Errorf("no file of %s is for %s", p.Name, t)
	}
	best := files[0]
	if best.integrity == "" {
		return install.Pin{}, fmt.Errorf("%s has no SHA-2 hash; lock the project again", best.text)
	}
	return install.Pin{Name: best.project, Version: best.version.text, File: best.text, Integrity: best.integrity, URL: best.url}, nil
}
