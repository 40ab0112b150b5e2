package review

import (
	"regexp"
	"strings"
)

const (
	maxGrantText = 128

	typeSyntax = `[A-Za-z][A-Za-z0-9+.-]*`
	nameSyntax = `[\w-]+(?:\.[\w-]+)*`
)

var (
	typeText    = regexp.MustCompile(`^` + typeSyntax + `$`)
	nameText    = regexp.MustCompile(`^` + nameSyntax + `$`)
	patternText = regexp.MustCompile(`^(?:|\*|` + typeSyntax + `://(?:\*|\*\.` + nameSyntax + `|` + nameSyntax + `(?:\.\*)?))$`)
)

func wellFormed(syntax *regexp.Regexp, text string) bool {
	return len(text) <= maxGrantText && syntax.MatchString(text)
}

// A Request asks for one service, such as mcp://weather.
type Request struct {
	Type string `json:"type"`
	Name string `json:"name"`
}

// fault names the first bad part of a request, and the reason.
func (r Request) fault() (part, reason string) {
	switch {
	case r.Type == "":
		return "type", emptyRequest
	case !wellFormed(typeText, r.Type):
		return "type", notCanonical
	case r.Name == "":
		return "name", emptyRequest
	case !wellFormed(nameText, r.Name):
		return "name", notCanonical
	}
	return "", ""
}

// A pattern is a set of requests, written as patternText demands.
type pattern string

func (p pattern) parts() (kind, names string) {
	kind, names, _ = strings.Cut(string(p), "://")
	return kind, names
}

func (p pattern) admits(r Request) bool {
	kind, names := p.parts()
	prefix, suffix, wild := strings.Cut(names, "*")
	if !wild {
		return p == "*" || kind == r.Type && names == r.Name
	}
	return kind == r.Type && strings.HasPrefix(r.Name, prefix) && strings.HasSuffix(r.Name, suffix)
}

// witness is a request that p admits and old does not, or "" if there is none.
//
// Two tries are enough. A pattern that admits both ways of filling p's
// wildcard does not look at that part of the request, so it admits every way.
func (p pattern) witness(old pattern) string {
	if p == "" {
		return ""
	}
	for _, filler := range []string{"x", "y"} {
		kind, names := p.parts()
		r := Request{kind, strings.Replace(names, "*", filler, 1)}
		if p == "*" {
			r = Request{filler, filler}
		}
		if !old.admits(r) {
			return r.Type + "://" + r.Name
		}
	}
	return ""
}

// subsetRule names the reason why p, which has no witness, lies within old.
func (p pattern) subsetRule(old pattern) string {
	switch _, names := old.parts(); {
	case p == "":
		return "CANDIDATE_EMPTY"
	case p == old:
		return "IDENTICAL_PATTERNS"
	case old == "*":
		return "OLD_GLOBAL"
	case names == "*":
		return "OLD_TYPED_ALL"
	case !strings.Contains(string(p), "*"):
		return "EXACT_CANDIDATE_ACCEPTED_BY_OLD"
	case strings.HasSuffix(names, "*"):
		return "PREFIX_HIERARCHY"
	default:
		return "SUFFIX_HIERARCHY"
	}
}
