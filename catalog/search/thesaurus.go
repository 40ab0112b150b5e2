package search

import (
	_ "embed"
	"slices"
	"strings"
	"sync"
)

//go:embed thesaurus.txt
var thesaurusText string

const (
	gap    = "..."
	maxGap = 4
)

// A phrase is what a request may say, and the terms that a tool may have for it.
type phrase struct {
	stems []string
	terms []string
}

// thesaurus holds the phrases by their first stem.
var thesaurus = sync.OnceValue(func() map[string][]phrase {
	phrases := map[string][]phrase{}
	for line := range strings.Lines(thesaurusText) {
		if line = strings.TrimSpace(line); line == "" || line[0] == '#' {
			continue
		}
		said, meant, oneWay := strings.Cut(line, "=>")
		if !oneWay {
			meant = said
		}
		var terms []string
		for text := range strings.SplitSeq(meant, ",") {
			terms = append(terms, stem(strings.Join(split(text), "")))
		}
		for text := range strings.SplitSeq(said, ",") {
			stems := strings.Fields(text)
			for i := range stems {
				stems[i] = stem(stems[i])
			}
			phrases[stems[0]] = append(phrases[stems[0]], phrase{stems, terms})
		}
	}
	return phrases
})

// synonyms returns the terms for the longest phrase that stems starts with, and its length.
func synonyms(stems []string) (terms []string, longest int) {
	for _, p := range thesaurus()[stems[0]] {
		if len(p.stems) < longest || !startsWith(stems, p.stems) {
			continue
		}
		if len(p.stems) > longest {
			longest, terms = len(p.stems), nil
		}
		terms = append(terms, p.terms...)
	}
	return terms, longest
}

func startsWith(stems, phrase []string) bool {
	if len(phrase) == 3 && phrase[1] == gap {
		return slices.Contains(stems[1:min(len(stems), maxGap+2)], phrase[2])
	}
	return len(stems) >= len(phrase) && slices.Equal(stems[:len(phrase)], phrase)
}
