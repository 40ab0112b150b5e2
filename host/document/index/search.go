package index

import (
	"cmp"
	"math"
	"slices"
	"strings"
)

const (
	// These are BM25's usual k1 and b.
	saturation, lengthWeight = 1.2, 0.75
	// fusionDepth is how much of each ranking is fused, and fusionOffset the usual k of reciprocal rank fusion.
	fusionDepth, fusionOffset = 50, 60
)

// A Query asks for the best passages.
type Query struct {
	Text string
	// Vector is that of the text, or nil for a search by words alone.
	Vector Vector
	Limit  int
	// Prefix and Name choose documents by their names, unless they are empty.
	Prefix, Name string
}

func (q *Query) admits(p heldPassage) bool {
	return (q.Prefix == "" || strings.HasPrefix(p.document.Name, q.Prefix)) && (q.Name == "" || p.document.Name == q.Name)
}

// A Hit is a passage that was found.
type Hit struct {
	Document string  `json:"document_id"`
	Name     string  `json:"name"`
	Version  int64   `json:"version"`
	Number   int     `json:"chunk_no"`
	Offset   int     `json:"offset" db:"position"`
	Text     string  `json:"text" db:"text"`
	Score    float64 `json:"score"`
}

// Search returns the best first.
func (x *Index) Search(q Query) ([]Hit, error) {
	best, err := x.matching(q, max(q.Limit, fusionDepth))
	if err != nil {
		return nil, err
	}
	if q.Vector != nil {
		near, err := x.nearest(q, max(q.Limit, fusionDepth))
		if err != nil {
			return nil, err
		}
		best = x.fuse(best, near, q.Limit)
	}
	hits := make([]Hit, min(len(best), q.Limit))
	for i := range hits {
		id := best[i].passage
		d := x.passages[id].document
		hits[i] = Hit{Document: d.ID, Name: d.Name, Version: d.Version, Number: id - d.first, Score: best[i].score}
		if err := x.db.Get(&hits[i], `SELECT position, text FROM passages WHERE id = ?`, id); err != nil {
			return nil, err
		}
	}
	return hits, nil
}

// matching ranks the passages that have any of a query's terms, by BM25.
func (x *Index) matching(q Query, limit int) (best ranking, err error) {
	bucket, err := x.db.Prepare(`SELECT lists FROM postings WHERE bucket = ?`)
	if err != nil {
		return nil, err
	}
	defer bucket.Close()
	// A passage's damping grows with its length, and is zero if it has been removed.
	scores, damping := make([]float64, len(x.passages)), make([]float64, len(x.passages))
	usualTerms := float64(x.terms) / float64(x.live)
	for id, p := range x.passages {
		if p.document != nil {
			damping[id] = saturation * (1 - lengthWeight + lengthWeight*float64(p.terms)/usualTerms)
		}
	}
	var postings []posting
	for _, term := range queryTerms(q.Text) {
		if postings, err = readPostings(bucket, term, postings[:0]); err != nil {
			return nil, err
		}
		postings = slices.DeleteFunc(postings, func(p posting) bool { return damping[p.passage] == 0 })
		// This is Lucene's form, which stays above zero for a term that most passages have.
		rarity := math.Log(1 + (float64(x.live-len(postings))+0.5)/(float64(len(postings))+0.5))
		for _, p := range postings {
			scores[p.passage] += rarity * (saturation + 1) * float64(p.count) / (float64(p.count) + damping[p.passage])
		}
	}
	for id, score := range scores {
		if score > 0 && q.admits(x.passages[id]) {
			best = best.offer(scored{id, score}, limit)
		}
	}
	return best, nil
}

// fuse adds the reciprocals of a passage's ranks. One that has no vector yet counts its rank by words twice, so that it is found at once.
func (x *Index) fuse(byWords, byVector ranking, limit int) (best ranking) {
	scores := map[int]float64{}
	for _, ranked := range []ranking{byWords, byVector} {
		for rank, s := range ranked {
			scores[s.passage] += 1 / float64(fusionOffset+rank+1)
		}
	}
	for id, score := range scores {
		if x.passages[id].signs == nil {
			score *= 2
		}
		best = best.offer(scored{id, score}, limit)
	}
	return best
}

type scored struct {
	passage int
	score   float64
}

// A ranking has the best first, and of equals the oldest.
type ranking []scored

// offer adds a passage if it is among the best.
func (r ranking) offer(s scored, limit int) ranking {
	if len(r) == limit && s.score < r[limit-1].score {
		return r
	}
	i, _ := slices.BinarySearchFunc(r, s, func(a, b scored) int { return cmp.Or(cmp.Compare(b.score, a.score), a.passage-b.passage) })
	r = slices.Insert(r, i, s)
	return r[:min(len(r), limit)]
}
