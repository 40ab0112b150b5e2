package pypi

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"sync"

	"mcpgate/internal/pip"
)

// A requirement is one of PEP 508, such as requests[socks]>=2; python_version < "3.13".
type requirement struct {
	name     string   // normalized
	extras   []string // normalized and sorted
	versions specifiers
	url      string // in place of versions
	marker   string
}

const (
	maxRequirementBytes = 4 << 10
	nameSyntax          = `[A-Za-z0-9](?:[\w.-]{0,198}[A-Za-z0-9])?`
)

var (
	namePattern        = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`^` + nameSyntax + `$`) })
	requirementPattern = sync.OnceValue(func() *regexp.Regexp {
		return regexp.MustCompile(`^(` + nameSyntax + `)\s*(?:\[([\w.,\s-]*)\])?\s*(?:@\s*(\S+:\S*)|\(([^;]*)\)|([<>=!~][^;]*))?\s*(?:;(.*))?$`)
	})
)

func parseRequirement(text string) (r requirement, err error) {
	m := requirementPattern().FindStringSubmatch(strings.TrimSpace(text))
	if m == nil || len(text) > maxRequirementBytes {
		return r, fmt.Errorf("%.100q is not a requirement, such as requests==2.32.3 or requests[socks]>=2,<3", text)
	}
	r = requirement{name: pip.Normalize(m[1]), url: m[3], marker: strings.TrimSpace(m[6])}
	for extra := range strings.FieldsSeq(strings.ReplaceAll(m[2], ",", " ")) {
		r.extras = append(r.extras, pip.Normalize(extra))
	}
	slices.Sort(r.extras)
	r.versions, err = parseSpecifiers(m[4] + m[5])
	return r, err
}

func (r requirement) String() string { return r.name + r.versions.String() }

// applicable parses requirements, and keeps those whose markers hold with an extra, or with none if that is empty.
func (t *target) applicable(texts []string, extra string) (kept []requirement, _ error) {
	for _, text := range texts {
		r, err := parseRequirement(text)
		if err != nil {
			return nil, err
		}
		holds, err := t.holds(r.marker, selection{extra: extra})
		if err != nil {
			return nil, err
		}
		if holds {
			kept = append(kept, r)
		}
	}
	return kept, nil
}
