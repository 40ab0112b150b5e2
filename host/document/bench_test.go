package document

import (
	"encoding/pem"
	"fmt"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/go-json-experiment/json"

	"mcpgate/host/database"
	"mcpgate/host/document/index"
	"mcpgate/host/fault"
	"mcpgate/host/plan"
	"mcpgate/internal/egress"
	"mcpgate/internal/testkit"
)

const benchPassages, benchDimensions = 50_000, 1536

// A language has 100,000 made-up words, whose frequencies follow Zipf's law.
type language struct {
	words     []string
	separator string
	zipf      *rand.Zipf
}

func newLanguage(japanese bool) language {
	random := rand.New(rand.NewPCG(1, 2))
	l := language{separator: " ", zipf: rand.NewZipf(random, 1.07, 2.7, 99_999)}
	kanji := rand.NewZipf(random, 1.1, 30, 2999)
	for rank := range 100_000 {
		var word []rune
		for len(word) < 2+len(fmt.Sprint(rank))+random.IntN(3) {
			word = append(word, 'a'+random.Int32N(26))
		}
		if japanese { // the commonest are kana
			l.separator, word = "", []rune{'一' + rune(kanji.Uint64()), '一' + rune(kanji.Uint64())}
			if rank < 200 {
				word = []rune{'あ' + random.Int32N(80), 'あ' + random.Int32N(80)}[:1+rank/20%2]
			}
		}
		l.words = append(l.words, string(word))
	}
	return l
}

func (l language) sentence(words int) string {
	chosen := make([]string, words)
	for i := range chosen {
		chosen[i] = l.words[l.zipf.Uint64()]
	}
	return strings.Join(chosen, l.separator)
}

func (l language) document(characters int) string {
	var text []rune
	for len(text) < characters {
		text = append(text, []rune(l.sentence(30)+".\n\n")...)
	}
	return string(text)
}

func BenchmarkSearch(b *testing.B) {
	random := rand.New(rand.NewPCG(3, 4))
	embedding := func() []float64 {
		values := make([]float64, benchDimensions)
		for i := range values {
			values[i] = random.NormFloat64()
		}
		return values
	}
	provider := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		values, _ := json.Marshal(embedding())
		fmt.Fprintf(w, `{"data":[{"embedding":%s}]}`, values)
	}))
	defer provider.Close()
	authority := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: provider.Certificate().Raw})
	reach := egress.Options{Allow: []string{"127.0.0.1"}, CAFile: testkit.WriteFile(b, b.TempDir(), "ca.pem", string(authority))}

	for _, name := range []string{"english", "japanese"} {
		b.Run(name, func(b *testing.B) {
			f, l := newFixture(b, reach), newLanguage(name == "japanese")
			f.caller.Plan = plan.Pro()
			f.caller.Plan.Limits[plan.DocsChunksMax], f.caller.Plan.Limits[plan.HTTPCallsPerMinute] = 2*benchPassages, 1<<30
			var documents []putResult
			for passages := int64(0); passages < benchPassages; passages += documents[len(documents)-1].Passages {
				documents = append(documents, f.store(fmt.Sprint(len(documents)), l.document(6000)))
			}
			question := func() string { return l.sentence(12) }
			f.measure(b, "question", question)
			f.measure(b, "common", func() string { return strings.Join(l.words[:30], l.separator) })
			f.measure(b, "after put", func() string {
				f.store("changing", l.document(6000))
				return question()
			})
			f.measure(b, "after delete", func() string {
				_, err := f.delete(b.Context(), f.caller, reference{ID: documents[0].ID})
				must(b, err)
				documents = documents[1:]
				return question()
			})

			for _, d := range documents {
				must(b, f.db.WriteUnsynced(b.Context(), "test", func(tx database.Session) (err error) {
					for number := range d.Passages {
						_, err = tx.Exec(b.Context(), `INSERT INTO passage_vectors (document, number, generation, vector) VALUES ($1, $2, 1, $3)`, d.ID, number, []byte(index.NewVector(embedding())))
					}
					return err
				}))
			}
			f.useProvider(provider.URL)
			f.measure(b, "hybrid", question)
		})
	}
}

// measure times searches, apart from making their queries. The first also has the copy catch up.
func (f fixture) measure(b *testing.B, name string, query func() string) {
	b.Run(name, func(b *testing.B) {
		var cpu float64
		search := func() float64 {
			text := query()
			start, used := time.Now(), cpuMilliseconds()
			defer func() { cpu += cpuMilliseconds() - used }()
			for {
				result, err := f.search(b.Context(), f.caller, searchArgs{Query: text, K: 5})
				if fault.Is(err, fault.CallTimeout) { // on a busy machine, the first takes more than one call
					continue
				}
				if len(result.Results) < 5 || result.Index.Mode == fallback {
					b.Fatalf("%s gave %+v, %v", text, result, err)
				}
				return time.Since(start).Seconds() * 1000
			}
		}
		first := search()
		firstCPU := cpu
		var times []float64
		for b.Loop() {
			times = append(times, search())
		}
		slices.Sort(times)
		held := f.copies.byTenant[f.caller.Tenant].size
		for unit, value := range map[string]float64{
			"ns/op": 0, "first-ms": first, "p50-ms": times[len(times)/2], "p99-ms": times[len(times)*99/100],
			"first-cpu-ms": firstCPU, "cpu-ms": (cpu - firstCPU) / float64(len(times)),
			"memory-MiB": float64(held.memory >> 20), "disk-MiB": float64(held.disk >> 20),
		} {
			b.ReportMetric(value, unit)
		}
	})
}

// cpuMilliseconds is that of the whole process, so it has the garbage collector's too.
func cpuMilliseconds() float64 {
	var usage syscall.Rusage
	_ = syscall.Getrusage(syscall.RUSAGE_SELF, &usage)
	return float64(usage.Utime.Nano()+usage.Stime.Nano()) / 1e6
}
