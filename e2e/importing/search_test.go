//go:build outside

package importing

import (
	"cmp"
	"crypto/sha256"
	"math"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/kljensen/snowball/english"

	"mcpgate/catalog"
	"mcpgate/catalog/catalogfile"
	"mcpgate/catalog/search"
	"mcpgate/e2e/importing/gitea"
	"mcpgate/internal/testkit"
	"mcpgate/internal/testkit/fake"
)

// A request is what a person might ask, and the tools that would each do it.
type request struct {
	text  string
	tools []string
}

// heldOut marks the half that the ranking is never tuned on. Do not look at its misses.
func (r request) heldOut() bool { return sha256.Sum256([]byte(r.text))[0]%2 == 1 }

func (r request) metBy(found []*catalog.Tool) bool {
	return slices.ContainsFunc(found, func(t *catalog.Tool) bool { return slices.Contains(r.tools, t.Name) })
}

// loadAPI imports a specification, and reads the requests for it.
func loadAPI(t testing.TB, name, spec string) (tools []*catalog.Tool, requests []request) {
	path := filepath.Join(filepath.Dir(importSpec(t, spec, fake.NewUpstream(t).URL, "--auth", "none")), "catalog.yaml")
	file, err := catalogfile.Load(path, []byte(testkit.ReadFile(t, path)))
	if err != nil {
		t.Fatal(err)
	}
	for line := range strings.Lines(testkit.ReadFile(t, "testdata/requests/"+name+".txt")) {
		text, labels, _ := strings.Cut(line, " | ")
		r := request{text, strings.Fields(labels)}
		if len(r.tools) == 0 || slices.ContainsFunc(r.tools, func(name string) bool { return file.Lookup(name) == nil }) {
			t.Fatalf("no such tool: %s", line)
		}
		requests = append(requests, r)
	}
	return file.Tools, requests
}

// TestSearch prints how often the right tool is among the first five, for docs/performance.md.
func TestSearch(t *testing.T) {
	giteaURL, _ := gitea.Start(t)
	for _, api := range []struct {
		name, spec string
		floor      float64 // for the held-out half
	}{
		{"github", tool(t, "importing/github.json"), 0.8},
		{"gitea", giteaURL + "/swagger.v1.json", 0.8},
		{"stripe", tool(t, "importing/directory/stripe.com.json"), 0.8},
		{"slack", tool(t, "importing/directory/slack.com.json"), 0.7},
	} {
		tools, requests := loadAPI(t, api.name, api.spec)
		indexes, plain := []*search.Index{search.NewIndex(tools)}, newBM25(tools)
		for _, half := range []string{"tuning", "held-out"} {
			var asked, met, first, metByPlain float64
			for _, r := range requests {
				if r.heldOut() != (half == "held-out") {
					continue
				}
				asked++
				found := search.Find(indexes, r.text, 5, nil)
				if r.metBy(found) {
					met++
					if r.metBy(found[:1]) {
						first++
					}
				} else if !r.heldOut() {
					t.Logf("%s misses %q", api.name, r.text)
				}
				if r.metBy(plain.firstFive(r.text)) {
					metByPlain++
				}
			}
			t.Logf("%s, %d tools, %s half: %.0f of %.0f in the first five (%.0f%%), first %.0f%%; plain BM25 in the first five %.0f%%",
				api.name, len(tools), half, met, asked, 100*met/asked, 100*first/asked, 100*metByPlain/asked)
			if half == "held-out" && met/asked < api.floor {
				t.Errorf("%s is below its floor of %.0f%%", api.name, 100*api.floor)
			}
		}
	}
}

func BenchmarkSearch(b *testing.B) {
	tools, requests := loadAPI(b, "github", tool(b, "importing/github.json"))
	indexes := []*search.Index{search.NewIndex(tools)}
	b.Run("index", func(b *testing.B) {
		for b.Loop() {
			search.NewIndex(tools)
		}
	})
	b.Run("requests", func(b *testing.B) {
		var times []time.Duration
		for b.Loop() {
			start := time.Now()
			search.Find(indexes, requests[len(times)%len(requests)].text, 5, nil)
			times = append(times, time.Since(start))
		}
		slices.Sort(times)
		b.ReportMetric(float64(times[len(times)*99/100]), "p99-ns")
	})
	b.Run("longest", func(b *testing.B) {
		var all strings.Builder
		for _, r := range requests {
			all.WriteString(r.text + " ")
		}
		for b.Loop() {
			search.Find(indexes, all.String(), 5, nil)
		}
	})
}

// bm25 is the baseline: the textbook formula over the stems of each tool's name and description, without stop words.
type bm25 struct {
	tools   []*catalog.Tool
	counts  map[string]map[int]float64 // by stem, then by tool
	lengths []float64
	mean    float64
}

var plainWord = regexp.MustCompile(`[A-Z]?[a-z0-9]+|[A-Z]+`)

func plainStems(text string) (stems []string) {
	for _, word := range plainWord.FindAllString(text, -1) {
		if word = strings.ToLower(word); !english.IsStopWord(word) {
			stems = append(stems, english.Stem(word, true))
		}
	}
	return stems
}

func newBM25(tools []*catalog.Tool) bm25 {
	x := bm25{tools: tools, counts: map[string]map[int]float64{}}
	for i, t := range tools {
		stems := plainStems(t.Name + " " + t.Title + " " + t.Description)
		for _, stem := range stems {
			if x.counts[stem] == nil {
				x.counts[stem] = map[int]float64{}
			}
			x.counts[stem][i]++
		}
		x.lengths = append(x.lengths, float64(len(stems)))
		x.mean += float64(len(stems)) / float64(len(tools))
	}
	return x
}

func (x bm25) firstFive(query string) []*catalog.Tool {
	const k1, b = 1.2, 0.75
	scores := map[*catalog.Tool]float64{}
	for _, stem := range plainStems(query) {
		holders := float64(len(x.counts[stem]))
		idf := math.Log(1 + (float64(len(x.tools))-holders+0.5)/(holders+0.5))
		for i, count := range x.counts[stem] {
			scores[x.tools[i]] += idf * count * (k1 + 1) / (count + k1*(1-b+b*x.lengths[i]/x.mean))
		}
	}
	found := slices.DeleteFunc(slices.Clone(x.tools), func(t *catalog.Tool) bool { return scores[t] == 0 })
	slices.SortStableFunc(found, func(a, b *catalog.Tool) int { return cmp.Compare(scores[b], scores[a]) })
	return found[:min(5, len(found))]
}
