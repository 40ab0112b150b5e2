package search

import (
	"math"
	"regexp"
	"slices"
	"strings"

	"github.com/hbollon/go-edlib"
)

// What a term weighs, beside 1 for the stem of a word that the request has.
const (
	asSynonym    = 0.85
	asCorrection = 0.6
	asPair       = 0.5
	asVerbatim   = 0.2
)

const (
	maxQuery       = 1000 // bytes
	maxQueryWords  = 64
	maxCorrections = 8
	// minCorrected is the length below which nearly any word is one letter from another.
	minCorrected = 4
)

// A query is a request as terms.
type query struct {
	wants action
	// Each group holds the terms for one idea, of which a tool's best one scores.
	groups [][]term
}

type term struct {
	text           string
	weight, rarity float64
}

// rewrites put the kind of a value, which is what a tool names, beside the value or in its place.
var rewrites = []struct {
	pattern *regexp.Regexp
	with    string
}{
	{regexp.MustCompile(`https?://\S+`), " url "},
	{regexp.MustCompile(`[\w.+-]+@[\w-]+\.[\w.-]+`), " email "},
	{regexp.MustCompile(`\B@[\w-]+`), " user "},
	{regexp.MustCompile(`[\w./-]*\.(md|txt|json|ya?ml|toml|xml|csv|pdf|docx?|xlsx?|png|jpe?g|html|css|[jt]sx?|go|py|rs|rb|java|sh)\b`), " file $0"},
	{regexp.MustCompile(` [\w-]+/[\w-]+([ ?,]|$)`), " repo $0"},
	// This "me" is not about the caller's own things.
	{regexp.MustCompile(`(?i)\b(show|tell|give|get) me\b`), "show"},
}

// preamble is what comes before a request's verb.
var preamble = regexp.MustCompile(`^((please|help me|let s|(can|could|would|will) you|how to|(how (do|can|would|should)|can) (i|we|you)|` +
	`(i|we) (want|need|would like|d like|have) to|(a )?(tool|way) (to|that)) )+`)

func requestWords(request string) []string {
	for _, r := range rewrites {
		request = r.pattern.ReplaceAllString(request, r.with)
	}
	words := strings.Fields(preamble.ReplaceAllString(strings.Join(split(request), " "), ""))
	return words[:min(len(words), maxQueryWords)]
}

func parse(indexes []*Index, request string) query {
	words := requestWords(request)
	stems := stemmer{}.stems(words)
	q := query{wantedAction(words, stems), make([][]term, len(words))}

	// A term counts once, however many words lead to it, so the request's own words are taken first.
	taken := map[string]bool{}
	take := func(weight float64, texts ...string) (terms []term) {
		for _, text := range texts {
			if r := rarity(indexes, text); r > 0 && !taken[text] {
				taken[text] = true
				terms = append(terms, term{text, weight, r})
			}
		}
		return terms
	}
	var said []string
	for i, word := range words {
		if stopWords[word] {
			continue
		}
		said = append(said, word)
		if own := take(1, stems[i]); own != nil {
			q.groups[i] = own
			q.groups = append(q.groups, []term{{verbatim(word), asVerbatim, own[0].rarity}})
		}
	}
	for i, word := range words {
		others, _ := synonyms(stems[i:])
		verb, undoes := strings.CutPrefix(word, "un")
		switch {
		case len(others) > 0 || stopWords[word] || taken[stems[i]]:
			q.groups[i] = append(q.groups[i], take(asSynonym, others...)...)
		case undoes && isCommand(words[i:]): // such as "unregister the runner"
			q.groups[i] = take(asSynonym, "delet", "remov", stem(verb))
		default:
			q.groups[i] = take(asCorrection, corrections(indexes, word)...)
		}
	}
	for _, pair := range pairs(said) {
		q.groups = append(q.groups, take(asPair, stem(pair)))
	}
	return q
}

// rarity is a term's inverse document frequency, or 0 if no tool has it. A passing mention counts for less than a heading.
func rarity(indexes []*Index, term string) float64 {
	var tools, holders float64
	for _, x := range indexes {
		tools += float64(len(x.entries))
		for _, p := range x.postings[term] {
			holders += float64(p.strength)
		}
	}
	if holders == 0 {
		return 0
	}
	return math.Log(1 + tools/(holders+1))
}

// corrections returns the stems of the words that start with word, or that are one slip from it after its first letter.
func corrections(indexes []*Index, word string) (stems []string) {
	if len(word) < minCorrected {
		return nil
	}
	for _, x := range indexes {
		first, _ := slices.BinarySearch(x.vocabulary, word[:1])
		for _, known := range x.vocabulary[first:] {
			if known[0] != word[0] {
				break
			}
			near := len(known) >= len(word)-1 && len(known) <= len(word)+1
			if strings.HasPrefix(known, word) || near && edlib.OSADamerauLevenshteinDistance(known, word) == 1 {
				stems = append(stems, stem(known))
			}
		}
	}
	slices.Sort(stems)
	stems = slices.Compact(stems)
	return stems[:min(len(stems), maxCorrections)]
}
