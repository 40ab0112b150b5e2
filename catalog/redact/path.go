// Package redact takes values out of JSON: those that a caller may not see,
// and those that there is no room for. What remains keeps its order and digits.
package redact

import (
	"fmt"
	"strings"

	"github.com/theory/jsonpath"
	"github.com/theory/jsonpath/spec"
)

// Path is a JSONPath query, as RFC 9535 defines it.
type Path struct {
	text     string
	segments []*spec.Segment
}

// Parse reads a JSONPath query, such as $..ssn or $.items[*].id.
func Parse(text string) (*Path, error) {
	parsed, err := jsonpath.Parse(text)
	switch {
	case err == nil:
		return &Path{text: text, segments: parsed.Query().Segments()}, nil
	case !strings.HasPrefix(text, "$"):
		return nil, fmt.Errorf("%q is not a JSONPath, which starts with $: write $.name for a member at the top, or $..name for one at any depth", text)
	}
	return nil, fmt.Errorf("%q is not a JSONPath: %s; a name with a hyphen, a space or a dot goes in brackets, as in $['first-name']",
		text, strings.TrimPrefix(err.Error(), "jsonpath: "))
}

// String returns the path as it was written.
func (p *Path) String() string { return p.text }

// readsRoot may be true of a path whose tests do not refer to $, but is never false of one whose tests do.
func (p *Path) readsRoot() bool { return strings.Count(p.text, "$") > 1 }

// lastNames returns the names of the members that a path selects. It reports
// false if the path may also select other members, or the items of an array.
func (p *Path) lastNames() (names []string, only bool) {
	if len(p.segments) == 0 {
		return nil, false
	}
	for _, selector := range p.segments[len(p.segments)-1].Selectors() {
		name, isName := selector.(spec.Name)
		if !isName {
			return nil, false
		}
		names = append(names, string(name))
	}
	return names, true
}
