package diff

import (
	"cmp"
	"slices"
	"time"

	"mcpgate/catalog"
	"mcpgate/internal/review"
)

// entryJudges are for an entry whose tools are unknown, so a field that it does not set has no value.
var entryJudges = overrideJudges.with(judges{
	"granted": toggle(
		withoutValues(Looser, "these are now served, despite default: deny"),
		withoutValues(Breaking, "this entry no longer serves these, under default: deny")),
	"access": judgeRules, "rules": judgeRules, "quotas": judgeQuotas,
	"idempotency": judgeIdempotency, "timeout": judgeTimeout, "description": textChanged,
	"name": func(s scope, before, after any) {
		if before == nil {
			s.show(Review, "is listed under a new name, and the old one can still be called", before, after)
		} else {
			s.show(Breaking, "the name that it was given can no longer be called", before, after)
		}
	},
	"write": func(s scope, before, after any) {
		if before == true || after == false {
			s.show(Looser, "may no longer count as a write, so a key just revoked may call it, and entries for writes pass it by", before, after)
		} else {
			s.show(Breaking, "may now count as a write, so a session alone is refused, and entries for writes apply", before, after)
		}
	},
})

// serverEntries are the overrides that may match an MCP server's tools, merged by what they match.
type serverEntries struct {
	byMatch map[string]settings
	// ordered lists the matches that set a field for which the last entry wins.
	ordered []string
	// timeout is that of a tool which no entry gives one.
	timeout time.Duration
}

func (e endpoint) entriesFor(server source, timeout time.Duration) serverEntries {
	all := serverEntries{byMatch: map[string]settings{}, timeout: timeout}
	if e.Overrides == nil {
		return all
	}
	for _, o := range e.Overrides.Entries {
		for _, selector := range o.Selectors() {
			m := selector.Matcher()
			if !m.MayMatch(server.Origin()) {
				continue
			}
			if m.Sources = nil; (catalog.Matcher{Tools: m.Tools}).Covers(server.Origin()) {
				m.Tools = nil
			}
			all.add(m.String(), o, e.Overrides.Deny)
		}
	}
	return all
}

func (all *serverEntries) add(match string, o *catalog.Override, deny bool) {
	s := all.at(match)
	all.byMatch[match] = s
	addRestrictions(s, o)
	appendTo(s, "quotas", o.SharedQuotas()...)
	if deny && o.Grants() {
		s["granted"] = true
	}
	s["idempotency"], s["timeout"] = cmp.Or(string(o.Idempotency), as[string](s["idempotency"])), cmp.Or(o.Timeout, as[time.Duration](s["timeout"]))
	for field, text := range map[string]string{"name": o.Name, "description": o.Description} {
		if text != "" {
			s[field] = text
		}
	}
	if o.Write != nil {
		s["write"] = *o.Write
	}
	if o.Write != nil || o.MaxResultBytes != nil || o.Arguments != nil || o.Idempotency != "" || o.Timeout != 0 {
		all.ordered = append(all.ordered, match)
	}
}

// at returns the settings for a match, which are the server's own if no entry has it.
func (all *serverEntries) at(match string) settings {
	if s := all.byMatch[match]; s != nil {
		return s
	}
	return settings{"idempotency": string(catalog.IdempotencyOptional), "timeout": all.timeout}
}

// compareServerEntries judges entry by entry, since a config does not show an MCP server's tools.
func (s scope) compareServerEntries(old, now endpoint, before, after source) {
	timeout := after.MCP.Timeout // A change of it has its own finding.
	was, is := old.entriesFor(before, timeout), now.entriesFor(after, timeout)
	for _, match := range review.Keys(was.byMatch, is.byMatch) {
		s.tool = "(" + match + ")"
		a, b := was.at(match), is.at(match)
		if old.denies() != now.denies() { // That has its own finding.
			delete(a, "granted")
			delete(b, "granted")
		}
		s.compare(entryJudges, unknownField, a, b)
	}
	shared := func(of, other []string) []string {
		return slices.DeleteFunc(slices.Clone(of), func(match string) bool { return !slices.Contains(other, match) })
	}
	if !slices.Equal(slices.Compact(shared(was.ordered, is.ordered)), slices.Compact(shared(is.ordered, was.ordered))) {
		s.tool = ""
		s.in("overrides").add(Review, "are in another order, and the last that matches a tool sets its write, arguments, idempotency, timeout and maxResultBytes")
	}
}

func (e endpoint) denies() bool { return e.Overrides != nil && e.Overrides.Deny }
