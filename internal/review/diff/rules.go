package diff

import (
	"cmp"
	"slices"
	"strings"

	"mcpgate/catalog"
)

// A rule is one of a tool's rules, or an access rule that it names.
type rule struct {
	name, require string
	rest          settings
}

func readRule(name string, written any, usualError string) rule {
	fields := as[settings](written)
	rest := settingsOf(fields)
	rest["error"], rest["detail"] = cmp.Or(as[string](fields["error"]), usualError), strings.TrimSpace(as[string](fields["detail"]))
	delete(rest, "require")
	return rule{name, strings.TrimSpace(as[string](fields["require"])), rest}
}

var ruleJudges = judges{"detail": reworded, "error": shown(Review, "a refusal has another name, which programs may branch on")}

// The ways to tell that two rules are one, the surest first.
var pairings = []func(a, b rule) bool{
	func(a, b rule) bool { return a.require == b.require },
	func(a, b rule) bool { return catalog.SameExpression(a.require, b.require) },
	func(a, b rule) bool { return a.name != "" && a.name == b.name },
	func(a, b rule) bool { return a.rest["detail"] != "" && a.rest["detail"] == b.rest["detail"] },
	func(rule, rule) bool { return true },
}

// judgeRules ignores order: a call must meet every rule, whichever comes first.
func judgeRules(s scope, before, after any) {
	gone, fresh := slices.Clone(as[[]rule](before)), slices.Clone(as[[]rule](after))
	for _, paired := range pairings {
		gone = slices.DeleteFunc(gone, func(old rule) bool {
			i := slices.IndexFunc(fresh, func(now rule) bool { return paired(old, now) })
			if i >= 0 {
				s.about(old).compareRule(old, fresh[i])
				fresh = slices.Delete(fresh, i, i+1)
			}
			return i >= 0
		})
	}
	for _, r := range gone {
		s.about(r).show(Looser, "a rule no longer applies", r.require, nil)
	}
	for _, r := range fresh {
		s.about(r).show(Breaking, "a new rule applies, and refuses the calls that fail it", nil, r.require)
	}
}

func (s scope) about(r rule) scope {
	if r.name == "" {
		return s
	}
	return s.in(r.name)
}

func (s scope) compareRule(old, now rule) {
	expression("a rule was edited")(s, old.require, now.require)
	table := judges{}
	for field, judge := range ruleJudges {
		table[s.in(field).field] = judge
	}
	s.compare(table, unjudged, old.rest, now.rest)
}
