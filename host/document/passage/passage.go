// Package passage cuts a document into the pieces that a search finds.
package passage

import (
	"strings"
	"unicode"
	"unicode/utf8"
)

// These count characters, which are Unicode's code points.
const (
	MaxLength = 800
	Overlap   = 100
)

// A Span is where a passage lies in its document. The host's database stores it in this form.
type Span struct {
	// Start and End count bytes, and Offset is Start in characters.
	Start  int `json:"s"`
	End    int `json:"e"`
	Offset int `json:"o"`
}

// Split packs paragraphs into passages. Together those hold all of a text but some of its white space.
func Split(text string) (spans []Span) {
	var last Span
	text = strings.TrimRightFunc(text, unicode.IsSpace)
	for start := 0; last.End < len(text); {
		start = len(text) - len(strings.TrimLeftFunc(text[start:], unicode.IsSpace))
		end := start + cut(text[start:])
		next := Span{start, start + len(strings.TrimRightFunc(text[start:end], unicode.IsSpace)), last.Offset + utf8.RuneCountInString(text[last.Start:start])}
		if next.End > last.End { // before a long gap, it may be only the overlap
			spans, last = append(spans, next), next
		}
		start += overlapStart(text[start:end])
	}
	return spans
}

// breaks are the places at which a passage may end, best first.
var breaks = [][]string{{"\n\n", "\n\r\n"}, {"\n"}, {". ", "? ", "! ", "。", "？", "！", "।", "؟"}, {" ", "\t", "\u3000", "、", "，", ","}}

// cut returns the size of a text's first passage. That has at least half of the greatest length, unless the text ends.
func cut(text string) int {
	shortest, longest := skip(text, MaxLength/2), skip(text, MaxLength)
	if longest == len(text) {
		return longest
	}
	for _, marks := range breaks {
		end := 0
		for _, mark := range marks {
			if i := strings.LastIndex(text[shortest:longest], mark); i >= 0 {
				end = max(end, shortest+i+len(mark))
			}
		}
		if end > 0 {
			return end
		}
	}
	return shortest + max(0, strings.LastIndexFunc(text[shortest:skip(text, MaxLength+1)], standsAlone))
}

// overlapStart returns where in a passage the next one starts: at a word, if one starts soon enough.
func overlapStart(passage string) int {
	start := skip(passage, utf8.RuneCountInString(passage)-Overlap)
	near := passage[start:][:skip(passage[start:], Overlap/2)]
	if i := strings.IndexFunc(near, unicode.IsSpace); i >= 0 {
		return start + i
	}
	return start + max(0, strings.IndexFunc(near, standsAlone))
}

// standsAlone is false for a character that is drawn as part of the one before it.
func standsAlone(r rune) bool { return !unicode.IsMark(r) && r != '\u200d' }

// skip returns the size of a text's first characters.
func skip(text string, characters int) int {
	for i := range text {
		if characters--; characters < 0 {
			return i
		}
	}
	return len(text)
}
