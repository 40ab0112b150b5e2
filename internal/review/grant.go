package review

import (
	"regexp"
	"slices"
	"strings"
)

// The statuses of a grant's change, besides [InvalidInput].
const (
	Eligible = "ELIGIBLE"
	Refused  = "REFUSED"
)

const (
	notCanonical = "INVALID_CANONICAL_INPUT"
	emptyRequest = "EMPTY_REQUIRED_REQUEST"

	maxRequests = 256
)

// A GrantChange replaces one pattern with another.
type GrantChange struct {
	Before string `json:"before"`
	After  string `json:"after"`
}

// A GrantVerdict is the part that all grant decisions have.
type GrantVerdict struct {
	Status       string `json:"status"`
	Reason       string `json:"reason"`
	InvalidField string `json:"invalid_field"`
	SubsetRule   string `json:"subset_rule_id"`
	// Witness is a request that only the new pattern admits.
	Witness string `json:"witness,omitzero"`
}

func invalidGrant(field, reason string) GrantVerdict {
	return GrantVerdict{Status: InvalidInput, Reason: reason, InvalidField: field}
}

func (c GrantChange) badField() string {
	switch {
	case !wellFormed(patternText, c.Before):
		return "before"
	case !wellFormed(patternText, c.After):
		return "after"
	}
	return ""
}

func (c GrantChange) matches(r Request) (before, after bool) {
	return pattern(c.Before).admits(r), pattern(c.After).admits(r)
}

func (c GrantChange) verdict(preserved bool, eligibleReason string) GrantVerdict {
	before, after := pattern(c.Before), pattern(c.After)
	if witness := after.witness(before); witness != "" {
		return GrantVerdict{Status: Refused, Reason: "WIDENING_WITNESS", Witness: witness}
	}
	if !preserved {
		return GrantVerdict{Status: Refused, Reason: "REQUIRED_REQUEST_REMOVED", SubsetRule: after.subsetRule(before)}
	}
	return GrantVerdict{Status: Eligible, Reason: eligibleReason, SubsetRule: after.subsetRule(before)}
}

// A GrantDecision is the result of [GrantChange.Assess].
type GrantDecision struct {
	GrantVerdict
	Observed    bool `json:"required_observed"`
	BeforeMatch bool `json:"required_before_match"`
	AfterMatch  bool `json:"required_after_match"`
}

// Assess decides whether the change admits nothing new, and keeps a request that is needed.
func (c GrantChange) Assess(required Request) GrantDecision {
	if field := c.badField(); field != "" {
		return GrantDecision{GrantVerdict: invalidGrant(field, notCanonical)}
	}
	if part, reason := required.firstInvalid(); part != "" {
		return GrantDecision{GrantVerdict: invalidGrant("required_"+part, reason)}
	}
	before, after := c.matches(required)
	return GrantDecision{c.verdict(after, "SUBSET_AND_REQUIRED_REQUEST_PRESERVED"), true, before, after}
}

// A GrantListDecision is the result of [GrantChange.AssessAll]. An index is -1 if there is none.
type GrantListDecision struct {
	GrantVerdict
	InvalidIndex int  `json:"invalid_index"`
	Requests     int  `json:"request_count"`
	Checked      int  `json:"checked_count"`
	AllPreserved bool `json:"all_preserved"`
	Subset       bool `json:"supported_subset"`
	// FirstLost is the first request that is not admitted both before and after.
	FirstLost       int  `json:"first_counterexample"`
	LostBeforeMatch bool `json:"counterexample_before_match"`
	LostAfterMatch  bool `json:"counterexample_after_match"`
}

// AssessAll is [GrantChange.Assess] for a list of requests.
func (c GrantChange) AssessAll(required []Request) GrantListDecision {
	d := GrantListDecision{InvalidIndex: none, FirstLost: none, Requests: len(required)}
	switch field := c.badField(); {
	case field != "":
		d.GrantVerdict = invalidGrant(field, notCanonical)
		return d
	case len(required) == 0:
		d.GrantVerdict = invalidGrant("required_requests", "EMPTY_REQUIRED_REQUESTS")
		return d
	case len(required) > maxRequests:
		d.GrantVerdict = invalidGrant("required_requests", "REQUIRED_REQUEST_LIMIT_EXCEEDED")
		return d
	}
	d.Checked = len(required)
	for i, r := range required {
		if part, reason := r.firstInvalid(); part != "" {
			d.GrantVerdict, d.InvalidIndex = invalidGrant("required_requests", reason), i
			return d
		}
	}
	d.FirstLost = slices.IndexFunc(required, func(r Request) bool {
		before, after := c.matches(r)
		return !before || !after
	})
	d.AllPreserved = d.FirstLost == none
	if !d.AllPreserved {
		d.LostBeforeMatch, d.LostAfterMatch = c.matches(required[d.FirstLost])
	}
	d.GrantVerdict = c.verdict(d.AllPreserved, "SUBSET_AND_ALL_REQUIRED_REQUESTS_PRESERVED")
	d.Subset = d.Witness == ""
	return d
}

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

// firstInvalid names the first invalid part of a request, and the reason.
func (r Request) firstInvalid() (part, reason string) {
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

// A pattern is a set of requests, in the syntax of patternText.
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
// Two candidates are enough. If old admits two different values for p's
// wildcard, it ignores that part of the request, and so admits every value.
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
