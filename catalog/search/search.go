// Package search finds the tools that a request in a person's words asks for.
package search

import (
	"cmp"
	"math"
	"slices"
	"strings"
	"unicode"

	"github.com/kljensen/snowball/english"

	"mcpgate/catalog"
)

// An Index holds the words of one catalog's tools. It never changes, and is safe for concurrent use.
type Index struct {
	tools    []*catalog.Tool
	postings map[string]map[int]float64
}

// NewIndex indexes tools.
func NewIndex(tools []*catalog.Tool) *Index {
	x := &Index{tools: tools, postings: map[string]map[int]float64{}}
	for i, t := range tools {
		for text, weight := range map[string]float64{t.Description: 1, t.Name + " " + t.Title: 3} {
			for _, term := range terms(text) {
				if x.postings[term] == nil {
					x.postings[term] = map[int]float64{}
				}
				x.postings[term][i] += weight
			}
		}
	}
	return x
}

// Find returns at most limit tools, the best first, of those that allow accepts.
// A nil allow accepts every tool.
func Find(indexes []*Index, query string, limit int, allow func(*catalog.Tool) bool) []*catalog.Tool {
	scores := map[*catalog.Tool]float64{}
	for _, term := range terms(query) {
		var all, holders float64
		for _, x := range indexes {
			all += float64(len(x.tools))
			holders += float64(len(x.postings[term]))
		}
		for _, x := range indexes {
			for i, count := range x.postings[term] {
				scores[x.tools[i]] += math.Log(1+all/holders) * count / (count + 1.2)
			}
		}
	}
	var found []*catalog.Tool
	for t := range scores {
		if allow == nil || allow(t) {
			found = append(found, t)
		}
	}
	slices.SortFunc(found, func(a, b *catalog.Tool) int {
		return cmp.Or(cmp.Compare(scores[b], scores[a]), cmp.Compare(a.Name, b.Name))
	})
	return found[:max(0, min(limit, len(found)))]
}

func terms(text string) []string {
	var spaced strings.Builder
	var last rune
	for _, r := range text[:min(len(text), 1000)] {
		if unicode.IsLower(last) && unicode.IsUpper(r) {
			spaced.WriteByte(' ')
		}
		spaced.WriteRune(r)
		last = r
	}
	words := strings.FieldsFunc(spaced.String(), func(r rune) bool { return !unicode.IsLetter(r) && !unicode.IsDigit(r) })
	for i, word := range words {
		words[i] = english.Stem(word, true)
	}
	return words
}
