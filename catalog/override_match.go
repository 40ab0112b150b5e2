package catalog

import (
	"fmt"
	"slices"
	"strings"
)

// A Matcher chooses tools. Each field that is set must match, by any of its values.
type Matcher struct {
	// Tools are patterns for [Match], over the listed names before any renaming.
	Tools         []string
	Sources, Tags []string
	Write         *bool
}

// String is the same for matchers that differ only in the order of their values.
// It names the count of a quota in the store, so its form must not change.
func (m Matcher) String() string {
	var parts []string
	add := func(key string, values []string) {
		if len(values) > 0 {
			parts = append(parts, key+": "+strings.Join(slices.Sorted(slices.Values(values)), ", "))
		}
	}
	add("tools", m.Tools)
	add("sources", m.Sources)
	add("tags", m.Tags)
	if m.Write != nil {
		parts = append(parts, fmt.Sprint("write: ", *m.Write))
	}
	if parts == nil {
		return "every tool"
	}
	return strings.Join(parts, "; ")
}

func anyOrNone(values []string, matches func(string) bool) bool {
	return len(values) == 0 || slices.ContainsFunc(values, matches)
}

func (m Matcher) matchesSource(from Origin) bool {
	return len(m.Sources) == 0 || slices.Contains(m.Sources, from.Name)
}

// MatchesName looks only at a tool's source and name, which need no trust.
func (m Matcher) MatchesName(from Origin, name string) bool {
	return m.matchesSource(from) && anyOrNone(m.Tools, func(pattern string) bool { return Match(pattern, name) })
}

// matchesInAnyCase is [Matcher.MatchesName] without regard to letter case.
func (m Matcher) matchesInAnyCase(from Origin, name string) bool {
	name = strings.ToLower(name)
	return m.matchesSource(from) && anyOrNone(m.Tools, func(pattern string) bool { return Match(strings.ToLower(pattern), name) })
}

// Covers reports whether the matcher chooses every tool that a source could have.
func (m Matcher) Covers(from Origin) bool {
	return len(m.Tags) == 0 && m.Write == nil && m.matchesSource(from) &&
		anyOrNone(m.Tools, func(pattern string) bool { return strings.HasSuffix(pattern, "*") && Match(pattern, from.Prefix) })
}

// CoversItems reports whether the matcher chooses a source's prompts and resources, which are reads.
func (m Matcher) CoversItems(from Origin) bool {
	if m.Write != nil && !*m.Write {
		m.Write = nil
	}
	return m.Covers(from)
}

// MayMatch reports whether a source could have a tool that the matcher chooses.
func (m Matcher) MayMatch(from Origin) bool {
	return m.matchesSource(from) && anyOrNone(m.Tools, func(pattern string) bool { return MayMatchPrefix(pattern, from.Prefix) })
}

// MayMatchPrefix reports whether some name with a prefix fits a pattern.
func MayMatchPrefix(pattern, prefix string) bool {
	prefix = PortableName(prefix)
	start, _, wildcard := strings.Cut(PortableName(pattern), "*")
	return len(start) > len(prefix) && strings.HasPrefix(start, prefix) || wildcard && strings.HasPrefix(prefix, start)
}

// TakesServersWord reports whether a tool has to say something of itself to be granted: a tag, or that it only reads.
func (m Matcher) TakesServersWord() bool { return len(m.Tags) > 0 || m.Write != nil && !*m.Write }

func (m Matcher) mayGrant(from Origin) bool {
	return m.CoversItems(from) || m.MayMatch(from) && (from.Trusted || from.Locked || !m.TakesServersWord())
}

// A Fit says how far an entry applies to a tool. The three verdicts differ only
// for a tool whose server is not believed.
type Fit struct {
	Entry *Override
	// Described is set if the tool matches as it describes itself.
	Described bool
	// Possible is set if it would match, had its server left out a tag or falsely
	// called it a read. The entry's require and approval then apply.
	Possible bool
	// Certain is set if it matches whatever its server says. Only then can the entry grant it.
	Certain bool
}

// A belief is what is known of a tool, beside its name.
type belief struct {
	tags                []string
	write               bool
	sureTags, sureWrite bool
}

func (b belief) fit(entry *Override) Fit {
	m := entry.Match
	tagged := anyOrNone(m.Tags, func(want string) bool {
		return slices.ContainsFunc(b.tags, func(tag string) bool { return strings.EqualFold(tag, want) })
	})
	asDescribed := m.Write == nil || *m.Write == b.write
	asPresumed := m.Write == nil || *m.Write == (b.write || !b.sureWrite)
	return Fit{
		Entry:     entry,
		Described: tagged && asDescribed,
		Possible:  (tagged || !b.sureTags) && (asDescribed || asPresumed),
		Certain:   (len(m.Tags) == 0 || tagged && b.sureTags) && asPresumed,
	}
}

// Fits returns the entries that apply to a tool, in their order. An entry that
// sets write sees the tool's own value, and all others see the one that is set.
func (o *Overrides) Fits(from Origin, t *Tool) (fits []Fit) {
	if o == nil {
		return nil
	}
	believed := (from.Trusted || t.Pinned) && !t.unlisted
	own := belief{tags: t.Tags, write: t.Write, sureTags: believed, sureWrite: believed}
	set := own
	// The caller spells an unlisted name, and the server may ignore its case. In another case it is restricted, but not granted.
	named := slices.DeleteFunc(slices.Clone(o.Entries), func(entry *Override) bool {
		if t.unlisted {
			return !entry.Match.matchesInAnyCase(from, t.Name)
		}
		return !entry.Match.MatchesName(from, t.Name)
	})
	fitOf := func(b belief, entry *Override) Fit {
		fit := b.fit(entry)
		fit.Certain = fit.Certain && entry.Match.MatchesName(from, t.Name)
		return fit
	}
	for _, entry := range named {
		if fit := fitOf(own, entry); entry.Write != nil && fit.Described {
			// An entry for the writes would not have matched, had the server said otherwise.
			set.write, set.sureWrite = *entry.Write, fit.Certain && (believed || entry.Match.Write == nil)
		}
	}
	for _, entry := range named {
		fit := fitOf(set, entry)
		if entry.Write != nil {
			fit = fitOf(own, entry)
		}
		if fit.Described || fit.Possible && entry.Guards() || fit.Certain && entry.Allow {
			fits = append(fits, fit)
		}
	}
	return fits
}

// Serves reports whether a tool with these fits escapes a default denial.
func (o *Overrides) Serves(fits []Fit) bool {
	return o == nil || !o.Deny || slices.ContainsFunc(fits, func(f Fit) bool { return f.Certain && f.Entry.Grants() })
}

// A Selector is one pattern of an entry, or with no Pattern, an entry that has none.
type Selector struct {
	Entry   *Override
	Pattern string
}

// Selectors lists those of the entry.
func (o *Override) Selectors() (all []Selector) {
	if len(o.Match.Tools) == 0 {
		return []Selector{{Entry: o}}
	}
	for _, pattern := range o.Match.Tools {
		all = append(all, Selector{o, pattern})
	}
	return all
}

// Matcher is the entry's, without its other patterns.
func (s Selector) Matcher() Matcher {
	m := s.Entry.Match
	if s.Pattern != "" {
		m.Tools = []string{s.Pattern}
	}
	return m
}

// Matched reports whether a selector chose a tool, when [Overrides.Apply] made this catalog.
func (c *Catalog) Matched(s Selector) bool { return c.matched[s] }

type selectorSet map[Selector]bool

// add records the selectors that choose a tool.
func (set selectorSet) add(name string, fits []Fit) {
	for _, fit := range fits {
		for _, s := range fit.Entry.Selectors() {
			if (fit.Described || fit.Certain) && (s.Pattern == "" || Match(s.Pattern, name)) {
				set[s] = true
			}
		}
	}
}
