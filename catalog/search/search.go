// Package search finds the tools that a request in a person's words asks for,
// with no model. docs/search.md describes the ranking, and `make search` measures it.
package search

import (
	"cmp"
	"math"
	"slices"
	"strings"

	"mcpgate/catalog"
)

const (
	// coverageBonus is what a tool gains if the request has all the words of its headings.
	coverageBonus = 3
	// otherAction scales a tool that reads when the request wants a change, and the like.
	otherAction = 0.6
	// outdated scales a deprecated tool.
	outdated = 0.6
	// depthCost is for each segment of a path, since an API's common operations lie near its root.
	depthCost = 0.1
	// usualDepth stands in for a tool that has no route.
	usualDepth = 3.0
)

type hit struct {
	tool  *catalog.Tool
	score float64
}

// Find returns at most limit tools, the best first, of those that allow accepts.
// It asks allow about no more tools than it must, and a nil allow accepts all.
func Find(indexes []*Index, query string, limit int, allow func(*catalog.Tool) bool) []*catalog.Tool {
	query = strings.TrimSpace(clip(query, maxQuery))
	q := parse(indexes, query)
	var hits []hit
	for _, x := range indexes {
		scores := x.score(q)
		// A tool that the query names comes first, and its exact spelling before any other.
		for _, i := range x.named[nameKey(query)] {
			scores[i] = math.MaxFloat64
			if x.entries[i].tool.Name == query {
				scores[i] = math.Inf(1)
			}
		}
		for i, score := range scores {
			if score > 0 {
				hits = append(hits, hit{x.entries[i].tool, score})
			}
		}
	}
	slices.SortFunc(hits, func(a, b hit) int {
		if a.score != b.score {
			return cmp.Compare(b.score, a.score)
		}
		return cmp.Compare(a.tool.Name, b.tool.Name)
	})
	var found []*catalog.Tool
	for _, h := range hits {
		if len(found) >= limit {
			break
		}
		if allow == nil || allow(h.tool) {
			found = append(found, h.tool)
		}
	}
	return found
}

// score returns a score for each entry, which is 0 if it has none of the terms.
func (x *Index) score(q query) []float64 {
	n := len(x.entries)
	scores, coverage, best := make([]float64, n), make([]float64, n), make([]float64, n)
	for _, group := range q.groups {
		clear(best)
		for _, t := range group {
			for _, p := range x.postings[t.text] {
				best[p.entry] = max(best[p.entry], t.weight*t.rarity*float64(p.strength))
				coverage[p.entry] += t.weight * float64(p.share)
			}
		}
		for i, score := range best {
			scores[i] += score
		}
	}
	for i, e := range x.entries {
		scores[i] *= (1 + coverageBonus*coverage[i]) / (1 + depthCost*cmp.Or(float64(e.depth), usualDepth))
		if q.wants&e.action == 0 {
			scores[i] *= otherAction
		}
		if e.deprecated {
			scores[i] *= outdated
		}
	}
	return scores
}
