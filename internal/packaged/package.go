// Package packaged prepares an MCP server that a config names by its package. docs/notary/gateway.md is its manual.
//
// An [Installer] first finds the package's [Record], and verifies it. From that it makes a [Tree],
// the installed files, which gives the command to run. Errors are for the operator, and may name files.
package packaged

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"deps.dev/util/semver"

	"mcpgate/notary"
	"mcpgate/notary/install"
)

// The ecosystems, as records name them.
const (
	npm  = "npm"
	pypi = "pypi"
)

// A Package is what a config says of a server's package.
type Package struct {
	Spec
	// Bin chooses among the package's commands. It may be empty.
	Bin string
	// Args and Env are as they are written, with each ${NAME} in place of its value, so they may go into a record.
	Args []string
	Env  map[string]string
	// RecordFile is empty if the gateway is to check the package itself. Record is its content,
	// unless Unreadable says why there is none.
	RecordFile string
	Record     []byte
	Unreadable string

	isKept bool // RecordFile is the gateway's own, in the state folder
}

// launch is how the notary is to start the package. It leaves out the variables that the sandbox sets itself.
func (p *Package) launch() notary.Launch {
	launch := notary.Launch{Command: p.Bin, Args: p.Args, Env: map[string]string{}}
	for name, value := range p.Env {
		if (notary.Launch{Env: map[string]string{name: value}}).Validate() == nil {
			launch.Env[name] = value
		}
	}
	return launch
}

var variable = regexp.MustCompile(`\$\{[^}]*\}`)

// hasArgs reports whether the arguments are the signed ones. A variable stands for any text, since a record must hold no secret.
func (p *Package) hasArgs(signed []string) bool {
	return slices.EqualFunc(p.Args, signed, func(written, signed string) bool {
		parts := variable.Split(written, -1)
		for i, part := range parts {
			parts[i] = regexp.QuoteMeta(part)
		}
		matches, _ := regexp.MatchString("(?s)^"+strings.Join(parts, ".*")+"$", signed) // an error is no match
		return matches
	})
}

// A Spec names a package, and one version of it or none.
type Spec struct {
	Ecosystem, Name, Version string
	extras                   string // with their brackets
}

var (
	npmSpec  = regexp.MustCompile(`^(?:npm:)?((?:@[\w~-][\w.~-]*/)?[\w~][\w.~-]*)()(?:@[=v]?(\d+\.\d+\.\d+(?:-[\w.-]+)?))?$`)
	pypiSpec = regexp.MustCompile(`^(?i:pypi):\s*([A-Za-z0-9][\w.-]*)\s*(\[[\w.,\s-]+\])?\s*(?:(?:==|@)\s*(\d[\w.!+-]*))?$`)
	// PyPI takes these for one character in a name.
	pypiSeparators = regexp.MustCompile(`[-_.]+`)
)

// ParseSpec refuses a range or a tag, under which a restart could run other code.
func ParseSpec(text string) (Spec, error) {
	text = strings.TrimSpace(text)
	if m := pypiSpec.FindStringSubmatch(text); m != nil {
		return Spec{pypi, pypiName(m[1]), m[3], m[2]}, nil
	}
	if m := npmSpec.FindStringSubmatch(text); m != nil {
		return Spec{npm, m[1], m[3], m[2]}, nil
	}
	if pypiSpec.MatchString("pypi:"+text) && strings.Contains(text, "==") {
		return Spec{}, fmt.Errorf("a package of PyPI has a prefix: write pypi:%s", text)
	}
	return Spec{}, errors.New("package must be NAME@1.2.3 or pypi:NAME==1.2.3, with no range or tag, and its arguments go in args: `mcpgate notary check NAME` shows the latest version")
}

func pypiName(name string) string {
	return strings.ToLower(pypiSeparators.ReplaceAllString(name, "-"))
}

// String is what `mcpgate notary check` takes.
func (s Spec) String() string {
	name, separator := s.Name, "@"
	if s.Ecosystem == pypi {
		name, separator = "pypi:"+s.Name+s.extras, "=="
	}
	if s.Version == "" {
		return name
	}
	return name + separator + s.Version
}

func (s Spec) names(ecosystem string, pin install.Pin) bool {
	if ecosystem == pypi {
		return s.Ecosystem == pypi && s.Name == pypiName(pin.Name) && (s.Version == "" || semver.PyPI.Compare(s.Version, pin.Version) == 0)
	}
	return s.Ecosystem == ecosystem && s.Name == pin.Name && (s.Version == "" || s.Version == pin.Version)
}
