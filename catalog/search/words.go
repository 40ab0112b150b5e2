package search

import (
	"slices"
	"strings"

	"github.com/kljensen/snowball/english"

	"mcpgate/internal/words"
)

// split returns the words of a text without case and accents. It parts names such as getHTTPProxy and list_pull-requests.
func split(text string) (all []string) {
	for word := range words.All(text) {
		for _, part := range words.Parts(word) {
			if part = words.Fold(part); part != "" {
				all = append(all, part)
			}
		}
	}
	return all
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
