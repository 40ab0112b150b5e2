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
	text  string
	query *spec.PathQuery
}

// Parse reads a JSONPath query, such as $..ssn or $.items[*].id.
func Parse(text string) (*Path, error) {
	parsed, err := jsonpath.Parse(text)
	switch {
	case err == nil:
		return &Path{text: text, query: parsed.Query()}, nil
	case !strings.HasPrefix(text, "$"):
		return nil, fmt.Errorf("%q is not a JSONPath, which starts with $: write $.name for a member at the top, or $..name for one at any depth", text)
	}
	return nil, fmt.Errorf("%q is not a JSONPath: %s; a name with a hyphen, a space or a dot goes in brackets, as in $['first-name']",
		text, strings.TrimPrefix(err.Error(), "jsonpath: "))
}

// String returns the path as it was written.
func (p *Path) String() string { return p.text }
