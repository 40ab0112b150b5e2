package pypi

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"sync"

	"mcpgate/internal/pip"
)

// A selection holds the variables of a marker that depend on what was asked for, and not on the machine.
type selection struct {
	extra  string
	groups []string // a lock file's dependency groups
}

var markerToken = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`"[^"]*"|'[^']*'|[\w.]+|[<>=!~]+|\S`) })

// holds evaluates an environment marker of PEP 508. The empty one holds.
func (t *target) holds(marker string, s selection) (bool, error) {
	if marker == "" {
		return true, nil
	}
	p := markerParser{target: t, selection: s, tokens: markerToken().FindAllString(marker, maxRequirementBytes)}
	holds := p.or()
	if p.malformed || len(p.tokens) > 0 || len(marker) > maxRequirementBytes {
		return false, fmt.Errorf("%.100q is not an environment marker", marker)
	}
	return holds, nil
}

// A markerParser evaluates as it parses.
type markerParser struct {
	*target
	selection
	tokens    []string
	malformed bool
}

func (p *markerParser) next() (token string) {
	if len(p.tokens) > 0 {
		token, p.tokens = p.tokens[0], p.tokens[1:]
	}
	return token
}

func (p *markerParser) accept(token string) bool {
	return len(p.tokens) > 0 && p.tokens[0] == token && p.next() != ""
}

func (p *markerParser) or() bool {
	holds := p.and()
	for p.accept("or") {
		holds = p.and() || holds
	}
	return holds
}

func (p *markerParser) and() bool {
	holds := p.term()
	for p.accept("and") {
		holds = p.term() && holds
	}
	return holds
}

func (p *markerParser) term() bool {
	if p.accept("(") {
		holds := p.or()
		p.malformed = !p.accept(")") || p.malformed
		return holds
	}
	left := p.next()
	negated := p.accept("not")
	operator, right := p.next(), p.next()
	if operator != "in" && (negated || !slices.Contains(operators, operator)) {
		p.malformed = true
	}
	either := func(names ...string) bool { return slices.Contains(names, left) || slices.Contains(names, right) }
	a, b := p.value(left), p.value(right)
	switch {
	case either("platform_release", "platform_version"):
		return true // a record does not depend on the kernel's build, so it covers what any build would get
	case either("extras"):
		return negated
	case either("dependency_groups"):
		return slices.ContainsFunc(p.groups, func(group string) bool { return pip.Normalize(group) == pip.Normalize(a) }) != negated
	case either("extra"):
		a, b = pip.Normalize(a), pip.Normalize(b)
	}
	return compareValues(a, operator, b) != negated
}

func (p *markerParser) value(token string) string {
	if len(token) > 1 && (token[0] == '"' || token[0] == '\'') {
		return token[1 : len(token)-1]
	}
	if token == "extra" {
		return p.extra
	}
	value, known := p.variables[strings.ReplaceAll(token, ".", "_")] // PEP 345 wrote os.name
	p.malformed = p.malformed || !known
	return value
}

// compareValues compares versions if both are, and else strings.
func compareValues(a, operator, b string) bool {
	if s, ok := parseSpecifier(operator + b); ok {
		if v, ok := parseVersion(a); ok {
			return s.allows(v)
		}
	}
	switch operator {
	case "in":
		return strings.Contains(b, a)
	case "!=":
		return a != b
	}
	return a == b && strings.HasSuffix(operator, "=") || a < b && strings.HasPrefix(operator, "<") || a > b && strings.HasPrefix(operator, ">")
}
