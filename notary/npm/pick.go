package npm

import (
	"cmp"
	"fmt"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"sync"

	"deps.dev/util/semver"
)

// packument is a registry's list of a package's versions. They stay raw until
// one is wanted, as there can be thousands.
type packument struct {
	Tags     object `json:"dist-tags"`
	Versions object `json:"versions"`
}

// plainRange matches the ranges that npm is sure to read as this package does. It may find a version for any other.
var plainRange = regexp.MustCompile(`^(\*|(>=|[~^])?(0|[1-9]\d*)(\.(0|[1-9]\d*)){0,2}(-[\w.-]+)?)$`)

// pick chooses the version that npm would.
func (p packument) pick(s spec, nodeVersion string) (Release, error) {
	version, missing := s.wanted, "version"
	switch {
	case s.isTag:
		version, missing = lenient[string](p.Tags[s.wanted]), "tag"
	case s.versions != nil:
		version, missing = p.bestInRange(s, nodeVersion), "version that matches"
	}
	if p.Versions[version] == nil {
		err := fmt.Errorf("%s has no %s %.100q", s.name, missing, s.wanted)
		if plainRange.MatchString(s.wanted) {
			err = absentError{err}
		}
		return Release{}, err
	}
	return parseRelease(s.name, version, p.Versions[version])
}

// How well a version suits an installation. Matching the versions of Node and npm counts for more.
const (
	notDeprecated = 1
	fitsEngine    = 2
	ideal         = notDeprecated + fitsEngine
)

func (p packument) bestInRange(s spec, nodeVersion string) string {
	latest := lenient[string](p.Tags["latest"])
	if p.Versions[latest] != nil && (s.wanted == "*" || s.versions.Match(latest)) && p.suitability(latest, nodeVersion) == ideal {
		return latest
	}
	var candidates []*semver.Version
	for version := range p.Versions {
		if v, err := semver.NPM.Parse(version); err == nil && s.versions.MatchVersion(v) {
			candidates = append(candidates, v)
		}
	}
	slices.SortFunc(candidates, func(a, b *semver.Version) int { return b.Compare(a) })
	best, bestScore := "", -1
	for _, v := range candidates {
		if score := p.suitability(v.String(), nodeVersion); score > bestScore {
			best, bestScore = v.String(), score
		}
		if bestScore == ideal {
			break
		}
	}
	return best
}

func (p packument) suitability(version, nodeVersion string) int {
	m := lenient[object](p.Versions[version]).manifest()
	score := 0
	if !m.Deprecated {
		score += notDeprecated
	}
	if m.fitsEngine("node", nodeVersion) && m.fitsEngine("npm", npmVersion) {
		score += fitsEngine
	}
	return score
}

func (m Manifest) fitsEngine(engine, version string) bool {
	if version == "" || m.Engines[engine] == "" {
		return true
	}
	engines, err := semver.NPM.ParseConstraint(m.Engines[engine])
	return err == nil && engines.Match(strings.TrimPrefix(strings.TrimSpace(version), "v"))
}

// platform is a machine, with the names that Node uses.
type platform struct{ os, cpu, libc string }

var thisPlatform = sync.OnceValue(func() platform {
	nodeNames := map[string]string{"windows": "win32", "amd64": "x64", "386": "ia32", "ppc64le": "ppc64"}
	p := platform{os: cmp.Or(nodeNames[runtime.GOOS], runtime.GOOS), cpu: cmp.Or(nodeNames[runtime.GOARCH], runtime.GOARCH)}
	if p.os == "linux" {
		p.libc = "musl"
		if loaders, _ := filepath.Glob("/lib*/ld-linux*"); len(loaders) > 0 {
			p.libc = "glibc"
		}
	}
	return p
})

func (p platform) supports(m Manifest) bool {
	return permits(m.OS, p.os) && permits(m.CPU, p.cpu) && permits(m.Libc, p.libc)
}

// permits reads a list such as ["linux", "darwin"] or ["!win32"].
func permits(list []string, value string) bool {
	if slices.Contains(list, "!"+value) {
		return false
	}
	namesSome := slices.ContainsFunc(list, func(entry string) bool { return !strings.HasPrefix(entry, "!") })
	return !namesSome || slices.Contains(list, value) || slices.Equal(list, []string{"any"})
}
