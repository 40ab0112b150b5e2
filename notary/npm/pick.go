package npm

import (
	"fmt"
	"slices"
	"strings"

	"deps.dev/util/semver"
)

// packument is a registry's list of a package's versions. They stay raw until
// one is wanted, as there can be thousands.
type packument struct {
	Tags     object `json:"dist-tags"`
	Versions object `json:"versions"`
}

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
		return Release{}, fmt.Errorf("%s has no %s %.100q", s.name, missing, s.wanted)
	}
	return parseRelease(s.name, version, p.Versions[version])
}

// How well a version suits an installation. Fitting the engine counts for more.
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
	if m.fitsNode(nodeVersion) {
		score += fitsEngine
	}
	return score
}

func (m Manifest) fitsNode(version string) bool {
	if version == "" || m.Engines["node"] == "" {
		return true
	}
	engines, err := semver.NPM.ParseConstraint(m.Engines["node"])
	return err == nil && engines.Match(strings.TrimPrefix(strings.TrimSpace(version), "v"))
}
