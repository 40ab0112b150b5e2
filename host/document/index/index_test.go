package index

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"mcpgate/host/document/passage"
)

// indexOf has a document for each text, whose id is its place.
func indexOf(t *testing.T, texts []string) *Index {
	x, err := New()
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = x.Close() })
	var sources []Source
	for i, text := range texts {
		sources = append(sources, Source{Document: Document{ID: fmt.Sprint(i)}, Text: text, Spans: passage.Split(text)})
	}
	for some := range slices.Chunk(sources, 700) {
		if err := x.Add(some); err != nil {
			t.Fatal(err)
		}
	}
	return x
}

func TestScoresAreThoseOfBM25(t *testing.T) {
	t.Parallel()
	random := rand.New(rand.NewPCG(1, 2))
	zipf := rand.NewZipf(random, 1.1, 1, 200)
	texts := make([]string, blockPassages+300)
	for i := range texts {
		for range 1 + random.IntN(20) {
			texts[i] += fmt.Sprint(zipf.Uint64(), " ")
		}
	}
	x := indexOf(t, texts)
	var kept []string
	for i, text := range texts {
		if i%3 == 0 {
			x.Remove(fmt.Sprint(i))
		} else {
			kept = append(kept, " "+strings.ReplaceAll(text, " ", "  "))
		}
	}

	all, usual := float64(len(kept)), float64(len(strings.Fields(strings.Join(kept, ""))))/float64(len(kept))
	for _, query := range []string{"0", "1 7 150", "199 3 none"} {
		want := make([]float64, len(kept))
		for word := range strings.FieldsSeq(query) {
			word = " " + word + " "
			without := float64(len(slices.DeleteFunc(slices.Clone(kept), func(text string) bool { return strings.Contains(text, word) })))
			for i, text := range kept {
				count := float64(strings.Count(text, word))
				want[i] += math.Log(1+(without+0.5)/(all-without+0.5)) * count * 2.2 / (count + 1.2*(0.25+0.75*float64(len(strings.Fields(text)))/usual))
			}
		}
		slices.Sort(want)
		slices.Reverse(want)
		hits, err := x.Search(Query{Text: query, Limit: 20})
		if err != nil || !slices.EqualFunc(hits, want[:20], func(hit Hit, score float64) bool { return math.Abs(hit.Score-score) < 1e-9 }) {
			t.Errorf("%s found %v (%v), want the scores %v", query, hits, err, want[:20])
		}
	}
}

func TestTheNearestVectorSurvivesTheShortlist(t *testing.T) {
	t.Parallel()
	random := rand.New(rand.NewPCG(1, 2))
	// near adds as much noise as a point is long.
	near := func(to []float64) []float64 {
		values := slices.Clone(to)
		for i := range values {
			values[i] += 1.5 * random.NormFloat64()
		}
		return values
	}
	x, origin := indexOf(t, slices.Repeat([]string{"text"}, 4*shortlist)), make([]float64, 100)
	var points [][]float64
	var embeddings []Embedding
	for i := range x.live {
		points = append(points, near(origin))
		embeddings = append(embeddings, Embedding{Document: fmt.Sprint(i), Vector: NewVector(points[i])})
	}
	if err := x.AddVectors(embeddings); err != nil {
		t.Fatal(err)
	}
	for i := 0; i < len(points); i += 199 {
		if hits, err := x.Search(Query{Vector: NewVector(near(points[i])), Limit: 1}); err != nil || hits[0].Document != fmt.Sprint(i) {
			t.Errorf("near %d is %v (%v)", i, hits, err)
		}
	}
}
