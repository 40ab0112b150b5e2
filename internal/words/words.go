// Package words finds the words of a text in any script, for search.
package words

import (
	"iter"
	"strings"
	"unicode"
	"unicode/utf8"

	"golang.org/x/text/cases"
	"golang.org/x/text/unicode/norm"
)

// All yields the words of a text, with full-width letters and the like as ordinary ones.
// Where nothing marks the end of a word, as in Chinese, each pair of characters and each character is one.
// Those come with true, and have no case or accents to fold.
func All(text string) iter.Seq2[string, bool] {
	return func(yield func(string, bool) bool) {
		text := norm.NFKC.String(text)
		// These are where the word under way starts, and where the last character does if it may begin a pair.
		word, pair := -1, -1
		for i, r := range text {
			alone := Unspaced(r)
			if !alone && (unicode.IsLetter(r) || unicode.IsDigit(r) || r > unicode.MaxASCII && (unicode.IsMark(r) || word >= 0 && invisible(r))) {
				if word < 0 {
					word, pair = i, -1
				}
				continue
			}
			if word >= 0 && !yield(text[word:i], false) {
				return
			}
			word = -1
			if !alone {
				pair = -1
				continue
			}
			end := i + utf8.RuneLen(r)
			if pair >= 0 && !yield(text[pair:end], true) || !yield(text[i:end], true) {
				return
			}
			pair = i
		}
		if word >= 0 {
			yield(text[word:], false)
		}
	}
}

// Unspaced reports whether r is of a script that runs words, or their endings, together.
func Unspaced(r rune) bool {
	// Unicode gives the sign of a long vowel to no script.
	return r >= 'ก' && (r == 'ー' || unicode.In(r, unicode.Hiragana, unicode.Han, unicode.Katakana, unicode.Hangul, unicode.Thai, unicode.Lao, unicode.Khmer, unicode.Myanmar))
}

// invisible is true of what only guides the drawing of a word, such as a soft hyphen.
func invisible(r rune) bool {
	const zeroWidthSpace = '\u200b'
	return r != zeroWidthSpace && unicode.In(r, unicode.Cf, unicode.Variation_Selector)
}

// Parts splits a name such as getHTTPProxy where its case changes, but not one such as URLs.
func Parts(word string) (parts []string) {
	letters, start := []rune(word), 0
	for i := 1; i < len(letters); i++ {
		after := letters[i+1:]
		if unicode.IsUpper(letters[i]) && (!unicode.IsUpper(letters[i-1]) || len(after) > 1 && unicode.IsLower(after[0]) && unicode.IsLower(after[1])) {
			parts, start = append(parts, string(letters[start:i])), i
		}
	}
	return append(parts, string(letters[start:]))
}

// plainLetters has the letters that people type as others, and that Unicode does not take apart.
var plainLetters = strings.NewReplacer("ı", "i", "ø", "o", "ł", "l", "đ", "d", "æ", "ae", "œ", "oe", "ة", "ه", "ى", "ي", "ی", "ي", "ک", "ك", "ـ", "")

// Fold returns a word without case and accents, or "" if it is none, or is so long that it must be a hash or other data.
func Fold(word string) string {
	const maxLetters, firstIndic = 64, '\u0900'
	switch letters := utf8.RuneCountInString(word); {
	case letters > maxLetters:
		return ""
	case letters == len(word):
		return strings.ToLower(word)
	}
	if first, _ := utf8.DecodeRuneInString(word); Unspaced(first) {
		return word
	}
	return plainLetters.Replace(norm.NFC.String(strings.Map(func(r rune) rune {
		// Latin, Greek, Cyrillic, Hebrew and Arabic can be written without their marks. In the scripts that follow, those are letters.
		if r < firstIndic && unicode.Is(unicode.Mn, r) || invisible(r) {
			return -1
		}
		return r
	}, norm.NFD.String(cases.Fold().String(word)))))
}
