package npm

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"strings"

	"deps.dev/util/semver"
)

const (
	maxNameBytes = 214
	maxSpecBytes = 1024
)

var (
	// A name becomes part of a URL and of a path, so this pattern guards both.
	packageName     = regexp.MustCompile(`^(?:@[\w~!*'()-][\w.~!*'()-]*/)?[\w~!*'()-][\w.~!*'()-]*$`)
	exactVersion    = regexp.MustCompile(`^[=v\s]*(\d+\.\d+\.\d+(?:-[\w.-]+)?)(?:\+[\w.-]+)?$`)
	tagName         = regexp.MustCompile(`^[\w.~!*'()-]+$`)
	notRegistrySpec = regexp.MustCompile(`[:/\\]|^\.|\.(?:tgz|tar|tar\.gz)$`)
	pastedPrefix    = regexp.MustCompile(`^(?:\$\s+)?npm\s+(?:install|i|add)\s+`)
	pastedFlag      = regexp.MustCompile(`(?:^|\s)(?:-[gDSEOP]|--global|--save(?:-[a-z]+)?)\b`)

	errNotRegistry = errors.New("only registry packages can be checked by name, not git, file or URL specs; give a name such as left-pad@1.3.0, or a tarball's https URL as the artifact")
)

// spec asks for a registry package by exactly one of a version, a range and a tag.
type spec struct {
	name     string
	wanted   string
	versions *semver.Constraint // set if wanted is a range
	isTag    bool
}

// parseArgument reads what a person would give to npm install.
func parseArgument(text string) (spec, error) {
	if len(text) > maxSpecBytes {
		return spec{}, fmt.Errorf("the package spec is longer than %d bytes", maxSpecBytes)
	}
	text = pastedPrefix.ReplaceAllString(strings.TrimSpace(text), "")
	text = strings.Trim(pastedFlag.ReplaceAllString(text, ""), " \t\"'`")
	name, wanted := splitName(strings.TrimPrefix(text, "npm:"))
	if !strings.HasPrefix(name, "@") && notRegistrySpec.MatchString(name) {
		return spec{}, errNotRegistry
	}
	return parseDependency(name, strings.Trim(wanted, `"'`))
}

// parseDependency reads one member of a manifest's dependencies.
func parseDependency(name, wanted string) (spec, error) {
	if err := checkName(name); err != nil {
		return spec{}, err
	}
	wanted = strings.TrimSpace(wanted)
	if target, isAlias := strings.CutPrefix(wanted, "npm:"); isAlias {
		name, wanted = splitName(target)
		if err := checkName(name); err != nil {
			return spec{}, err
		}
	}
	if notRegistrySpec.MatchString(wanted) {
		return spec{}, errNotRegistry
	}
	if len(wanted) > maxSpecBytes {
		return spec{}, fmt.Errorf("the version range of %s is longer than %d bytes", name, maxSpecBytes)
	}
	if exact := exactVersion.FindStringSubmatch(wanted); exact != nil {
		return spec{name: name, wanted: exact[1]}, nil
	}
	wanted = cmp.Or(wanted, "*")
	if versions, err := semver.NPM.ParseConstraint(wanted); err == nil {
		return spec{name: name, wanted: wanted, versions: versions}, nil
	}
	if !tagName.MatchString(wanted) {
		return spec{}, fmt.Errorf("%.100q is not a version, range or tag of %s", wanted, name)
	}
	return spec{name: name, wanted: wanted, isTag: true}, nil
}

// splitName cuts at the first @ that does not open a scope.
func splitName(text string) (name, wanted string) {
	scope := len(text) - len(strings.TrimPrefix(text, "@"))
	name, wanted, _ = strings.Cut(text[scope:], "@")
	return strings.TrimSpace(text[:scope] + name), strings.TrimSpace(wanted)
}

func checkName(name string) error {
	if len(name) > maxNameBytes || name == "node_modules" || !packageName.MatchString(name) {
		return fmt.Errorf("%.100q is not the name of one npm package, such as left-pad or @scope/name", name)
	}
	return nil
}

// acceptsInstalled reports whether npm would reuse a package that is already in place. It does not compare names.
func (s spec) acceptsInstalled(m Manifest) bool {
	switch {
	case s.name == "":
		return false
	case s.isTag, s.wanted == "*":
		return true
	case s.versions != nil:
		return s.versions.Match(m.Version)
	}
	return m.Version == s.wanted
}
