package index

import (
	"regexp"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/kljensen/snowball/english"

	"mcpgate/internal/words"
)

// maxQueryTerms bounds the work of a query.
const maxQueryTerms = 128

// termsOf returns what a word is found by.
func termsOf(word string) (terms []string) {
	for _, form := range formsOf(word) {
		if term := stem(words.Fold(form)); term != "" && !slices.Contains(terms, term) {
			terms = append(terms, term)
		}
	}
	return terms
}

var (
	// numbered has only one number, so that a hash stays whole.
	numbered = regexp.MustCompile(`^(\pL{2,})(\d+)(\pL*)$`)
	// acronyms are plurals that the stemmer may not know.
	acronyms = regexp.MustCompile(`^\p{Lu}{2,}s$`)
)

// formsOf returns a word and its pieces: GitHub has Git and Hub, iPhone15 has iPhone and 15, and PDFs has PDF.
func formsOf(word string) []string {
	forms := []string{word}
	if strings.ContainsAny(word, "0123456789") {
		if pieces := numbered.FindStringSubmatch(word); pieces != nil {
			return slices.Concat(forms, formsOf(pieces[1]), pieces[2:3], formsOf(pieces[3]))
		}
	}
	for _, part := range words.Parts(word) {
		if part != word {
			forms = append(forms, part)
		}
		if strings.HasSuffix(part, "s") && acronyms.MatchString(part) {
			forms = append(forms, strings.TrimSuffix(part, "s"))
		}
	}
	return forms
}

// arabicArticles are "the", alone and after the words that are written as one with it.
var arabicArticles = []string{"ال", "وال", "بال", "كال", "فال", "لل"}

func stem(word string) string {
	if utf8.RuneCountInString(word) == len(word) {
		return english.Stem(word, true)
	}
	for _, article := range arabicArticles {
		if rest, found := strings.CutPrefix(word, article); found && utf8.RuneCountInString(rest) > 1 {
			return rest
		}
	}
	return word
}

// queryTerms returns each term of a query once.
func queryTerms(query string) (terms []string) {
	var letters []string
	for word := range words.All(query) {
		for _, term := range termsOf(word) {
			list := &terms
			if isLetter(term) {
				list = &letters
			}
			if len(*list) < maxQueryTerms && !slices.Contains(*list, term) {
				*list = append(*list, term)
			}
		}
	}
	if len(terms) == 0 {
		return letters
	}
	return terms
}

// isLetter is true of one character of kana, Thai or the like, which nearly every passage has. One of Chinese or Korean is often a word.
func isLetter(term string) bool {
	r, size := utf8.DecodeRuneInString(term)
	return size == len(term) && words.Unspaced(r) && !unicode.In(r, unicode.Han, unicode.Hangul)
}

var jsonEscape = regexp.MustCompile(`(\\u[[:xdigit:]]{4}|\\["\\/bfnrt])+`)

// unescapeJSON takes any piece of JSON. Many programs write all but ASCII as escapes.
func unescapeJSON(text string) string {
	return jsonEscape.ReplaceAllStringFunc(text, func(escapes string) string {
		plain, _ := jsontext.AppendUnquote(nil, []byte(`"`+escapes+`"`)) // half of a pair becomes U+FFFD
		return string(plain)
	})
}
