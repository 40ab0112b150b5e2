package scan

import (
	"bytes"
	"regexp"
)

// A rule runs its pattern only where one of its literals occurs, which keeps a
// scan near the speed of a substring search.
type rule struct {
	name     string
	literals []string
	pattern  *regexp.Regexp // anchored at the literal
	// accept has the last word. It gets the line up to the match, and the match.
	accept func(before, match []byte) bool
}

// effort counts the slow steps of a scan. Without a bound on it, a package made
// of near misses would hold a scan up for an hour.
type effort int

const (
	patternEffort effort = 1
	acceptEffort  effort = 10
	maxEffort     effort = 100_000
)

func anchored(pattern string) *regexp.Regexp {
	return regexp.MustCompile(`^(?:` + pattern + `)`)
}

// find returns the offset of the first match in w.
func (r rule) find(w window, spent *effort) (offset int, found bool) {
	end := w.to
	for _, literal := range r.literals {
		needle := []byte(literal)
		for at := w.from; at < end && *spent <= maxEffort; at += len(needle) {
			skip := bytes.Index(w.text[at:], needle)
			if at += skip; skip < 0 || at >= end {
				break
			}
			if r.matchesAt(w.text, at, spent) {
				end, found = at, true
			}
		}
	}
	return end, found
}

func (r rule) matchesAt(text []byte, at int, spent *effort) bool {
	before := text[max(0, at-reach):at]
	if endsInWord(before) {
		return false
	}
	*spent += patternEffort
	match := r.pattern.Find(text[at:min(len(text), at+reach)])
	if match == nil {
		return false
	}
	*spent += acceptEffort
	return r.accept(before[bytes.LastIndexByte(before, '\n')+1:], match)
}

// endsInWord reports whether what follows text would be the middle of a word.
// The n of an escaped line break is no part of one.
func endsInWord(text []byte) bool {
	if len(text) == 0 || bytes.HasSuffix(text, []byte(`\n`)) {
		return false
	}
	c := text[len(text)-1]
	return '0' <= c && c <= '9' || 'a' <= c && c <= 'z' || 'A' <= c && c <= 'Z'
}
