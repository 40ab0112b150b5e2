package printable

import (
	"regexp"
	"slices"
	"strings"
	"unicode"
)

// The ways in which a text can show a model more than it shows a person.
const (
	TagCharacters       = "tag_characters"
	BidiControl         = "bidi_control"
	TerminalControl     = "terminal_control"
	InvisibleCharacters = "invisible_characters"
	BlankSpace          = "blank_space"
	HTMLComment         = "html_comment"
)

var (
	// The flags of England, Scotland and Wales are the only emoji that are spelled with tag characters.
	withoutFlags = strings.NewReplacer(flag("gbeng"), "🏴", flag("gbsct"), "🏴", flag("gbwls"), "🏴")
	// The runs are longer than any indentation or gap between paragraphs.
	blankRun = regexp.MustCompile(`(?:[\p{Zs}\x{2800}\t]{100}|[\s\p{Zs}\x{2800}]{200}|\t{20}|(?:\n[\s\p{Zs}\x{2800}]*){10})[^\s\p{Zs}\x{2800}]`)
	// A comment with nothing in it is how a description speaks of comments.
	htmlComment = regexp.MustCompile(`<!--(?:[\s.…-]*[^\s.…>-]|(?:[\s.…-]*[\s.…])?-?>)`)
	// Markdown has no comments, so people write a link's definition that leads nowhere.
	markdownComment = regexp.MustCompile(`(?m)^ {0,3}\[[^\]]*\]:\s*(?:#|<>)\s+[("']`)

	rightToLeft = []*unicode.RangeTable{unicode.Arabic, unicode.Hebrew, unicode.Syriac, unicode.Thaana, unicode.Nko}
	// These scripts are spelled with joiners, or mark the ends of words with a space of no width.
	joining = []*unicode.RangeTable{
		unicode.Arabic, unicode.Syriac, unicode.Mongolian, unicode.Devanagari, unicode.Bengali, unicode.Gurmukhi, unicode.Gujarati, unicode.Oriya,
		unicode.Tamil, unicode.Telugu, unicode.Kannada, unicode.Malayalam, unicode.Sinhala, unicode.Thai, unicode.Lao, unicode.Khmer, unicode.Myanmar,
	}
)

func flag(region string) string {
	return "🏴" + strings.Map(func(r rune) rune { return 0xe0000 + r }, region+"\x7f")
}

// Hiding returns the ways in which a text hides something from its reader. An
// invisible character does not count where an emoji or a script is spelled with it.
func Hiding(text string) (ways []string) {
	note := func(way string) {
		if way != "" && !slices.Contains(ways, way) {
			ways = append(ways, way)
		}
	}
	runes := []rune(" " + withoutFlags.Replace(text) + " ")
	hasRightToLeft := slices.ContainsFunc(runes, func(r rune) bool { return unicode.IsLetter(r) && unicode.In(r, rightToLeft...) })
	for i := 1; i < len(runes)-1; i++ {
		if !visible(runes[i]) {
			note(hidingOf(runes[i-1], runes[i], runes[i+1], hasRightToLeft))
		}
	}
	if blankRun.MatchString(text) {
		note(BlankSpace)
	}
	if htmlComment.MatchString(text) || markdownComment.MatchString(text) {
		note(HTMLComment)
	}
	return ways
}

// hidingOf judges an invisible character by its neighbours, so that no run of them is ever taken for spelling.
func hidingOf(before, r, after rune, hasRightToLeft bool) string {
	const zeroWidthSpace, joiner, textSelector, emojiSelector = '\u200b', '\u200d', '\ufe0e', '\ufe0f'
	isSelector := r == textSelector || r == emojiSelector
	switch {
	case r == '\n', r == '\t', r == '\r' && after == '\n':
		return ""
	case unicode.IsControl(r):
		return TerminalControl
	case r >= 0xe0000 && r <= 0xe007f:
		return TagCharacters
	case strings.ContainsRune("\u200e\u200f\u061c", r) && hasRightToLeft && visible(before): // these marks reorder only punctuation
		return ""
	case unicode.Is(unicode.Bidi_Control, r):
		return BidiControl
	case isSelector && (isEmoji(before) || after == '\u20e3' && visible(before)), // the latter is a keycap
		r == joiner && (isEmoji(before) || before == emojiSelector) && isEmoji(after),
		unicode.Is(unicode.Variation_Selector, r) && visible(before) && unicode.In(before, unicode.Han, unicode.Mongolian),
		(r == zeroWidthSpace || unicode.Is(unicode.Join_Control, r)) && visible(before) && (unicode.In(before, joining...) || unicode.In(after, joining...)),
		unicode.Is(unicode.Prepended_Concatenation_Mark, r):
		return ""
	case unicode.In(r, unicode.Cf, unicode.Zl, unicode.Zp, unicode.Variation_Selector, unicode.Other_Default_Ignorable_Code_Point):
		return InvisibleCharacters
	}
	return "" // a space of another width, or a character that is newer than Go's tables
}

func isEmoji(r rune) bool {
	return r >= 0x1f000 && r <= 0x1faff || r > unicode.MaxASCII && unicode.IsSymbol(r) || strings.ContainsRune("‼⁉ℹ〰〽", r)
}
