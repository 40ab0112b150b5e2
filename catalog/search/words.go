package search

import (
	"slices"
	"strings"
	"unicode"

	"github.com/kljensen/snowball/english"
	"golang.org/x/text/unicode/norm"
)

// maxWord is the length in bytes past which a word is a hash or other data.
const maxWord = 64

// split returns the words of a text in lower case, without the accents of Latin
// letters. It parts names such as getHTTPProxy and list_pull-requests.
func split(text string) (words []string) {
	var word []rune
	end := func() {
		if w := strings.ToLower(string(word)); w != "" && len(w) <= maxWord {
			words = append(words, w)
		}
		word = word[:0]
	}
	letters := []rune(plain(text))
	for i, r := range letters {
		switch {
		case unspaced(r):
			// Nothing marks where these words end, so each character and each pair is one.
			end()
			if i > 0 && unspaced(letters[i-1]) {
				words = append(words, string(letters[i-1:i+1]))
			}
			words = append(words, string(r))
		case unicode.IsLetter(r) || unicode.IsDigit(r) || unicode.IsMark(r):
			if len(word) > 0 && startsWord(letters[i-1], r, letters[i+1:]) {
				end()
			}
			word = append(word, r)
		default:
			end()
		}
	}
	end()
	return words
}

// plain spells é as e, and full-width letters as ordinary ones.
func plain(text string) string {
	var base rune
	return norm.NFC.String(strings.Map(func(r rune) rune {
		if !unicode.Is(unicode.Mn, r) {
			base = r
		} else if base <= unicode.MaxASCII {
			return -1
		}
		return r
	}, norm.NFKD.String(text)))
}

// unspaced reports whether r is of a script that runs words, or their endings, together.
func unspaced(r rune) bool {
	return r > unicode.MaxLatin1 && unicode.In(r, unicode.Han, unicode.Hiragana, unicode.Katakana, unicode.Hangul, unicode.Thai, unicode.Lao, unicode.Khmer, unicode.Myanmar)
}

// startsWord finds the changes of case in getUser and HTTPProxy, but not the one in URLs.
func startsWord(before, r rune, after []rune) bool {
	if !unicode.IsUpper(r) {
		return false
	}
	if !unicode.IsUpper(before) {
		return true
	}
	return len(after) > 1 && unicode.IsLower(after[0]) && unicode.IsLower(after[1])
}

// keywords returns the words of a text that are not stop words.
func keywords(text string) []string {
	return slices.DeleteFunc(split(text), func(word string) bool { return stopWords[word] })
}

func stem(word string) string {
	if word == "setting" || word == "settings" {
		return "setting" // not the verb
	}
	return english.Stem(word, true)
}

// A stemmer remembers stems, since a catalog repeats few words many times.
type stemmer map[string]string

func (s stemmer) stems(words []string) []string {
	stems := make([]string, len(words))
	for i, word := range words {
		if s[word] == "" {
			s[word] = stem(word)
		}
		stems[i] = s[word]
	}
	return stems
}

// pairs joins each word to the next, so that "web hook" and "webhook" meet.
func pairs(words []string) (joined []string) {
	for i := 1; i < len(words); i++ {
		joined = append(joined, words[i-1]+words[i])
	}
	return joined
}

// verbatim is the term for one form of a word. The plural tells a tool that lists from one that gets.
func verbatim(word string) string { return "=" + word }

// stopWords say nothing of what a tool does.
var stopWords = setOf(`a about an and any are as at be been but by can could d did do does for from had has have how i if in into is it its
	just ll m me my need of on or our please s should so some t that the their them there these they this those to us ve
	want was we were what when where which who whose why will with would you your aren didn doesn don hasn haven isn`)

func setOf(words string) map[string]bool {
	set := map[string]bool{}
	for word := range strings.FieldsSeq(words) {
		set[word] = true
	}
	return set
}

// clip cuts a text to at most limit bytes.
func clip(text string, limit int) string { return text[:min(len(text), limit)] }
