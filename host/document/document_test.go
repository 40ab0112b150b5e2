package document

import (
	"context"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/go-json-experiment/json"

	"mcpgate/host/api"
	"mcpgate/host/database"
	"mcpgate/host/database/databasetest"
	"mcpgate/host/jobs"
	"mcpgate/internal/egress"
	"mcpgate/internal/testkit"
)

// A fixture is one tenant of a service that does no jobs.
type fixture struct {
	testing.TB
	*Service
	caller *api.Caller
}

func newFixture(t testing.TB, o egress.Options) fixture {
	db := databasetest.Open(t)
	queue, err := jobs.New(db, 1, slog.Default())
	must(t, err)
	guard, err := egress.New(o)
	must(t, err)
	s := New(db, nil, queue, guard)
	t.Cleanup(s.Close)
	return fixture{t, s, databasetest.NewTenant(t, db)}
}

func must(t testing.TB, err error) {
	if t.Helper(); err != nil {
		t.Fatal(err)
	}
}

func (f fixture) store(name, text string) putResult {
	result, err := f.put(f.Context(), f.caller, putArgs{Name: name, Content: &text})
	must(f, err)
	return result
}

func (f fixture) find(query string) searchResult {
	result, err := f.search(f.Context(), f.caller, searchArgs{Query: query, K: 5})
	must(f, err)
	return result
}

func (f fixture) finds(query string, want ...string) {
	f.Helper()
	var texts []string
	for _, hit := range f.find(query).Results {
		texts = append(texts, hit.Text)
	}
	if !slices.Equal(texts, want) {
		f.Errorf("%s found %q, want %q", query, texts, want)
	}
}

func (f fixture) execute(statements ...string) {
	must(f, f.db.Write(f.Context(), "test", func(tx database.Session) error {
		for _, statement := range statements {
			_, _ = tx.Exec(f.Context(), statement) // a failure fails the write
		}
		return nil
	}))
}

func TestACopyFollowsARestore(t *testing.T) {
	t.Parallel()
	f := newFixture(t, egress.Options{})
	var backup, restore []string
	for _, table := range []string{"document_totals", "documents", "document_contents"} {
		backup = append(backup, "CREATE TABLE saved_"+table+" AS SELECT * FROM "+table)
		restore = append(restore, "DELETE FROM "+table, "INSERT INTO "+table+" SELECT * FROM saved_"+table)
	}
	f.store("a", "old tea")
	f.execute(backup...)
	f.store("a", "lost tea")
	f.finds("tea", "lost tea")
	f.execute(restore...)
	f.store("a", "other tea") // with the same version and seq as the lost one
	f.finds("tea", "other tea")
	f.execute(restore...)
	f.finds("tea", "old tea")
}

func TestCopiesAreDropped(t *testing.T) {
	t.Parallel()
	first := newFixture(t, egress.Options{})
	second := fixture{t, first.Service, databasetest.NewTenant(t, first.db)}
	first.store("a", "green tea")
	second.store("a", "black tea")
	holds := func(when string, want ...string) {
		t.Helper()
		if got := slices.Collect(maps.Keys(first.copies.lastUses())); !slices.Equal(got, want) {
			t.Errorf("%s, there are copies for %v", when, got)
		}
	}
	usual := first.copies.limit
	for _, limit := range []size{{1, usual.memory, usual.disk}, {usual.copies, 1, usual.disk}, {usual.copies, usual.memory, 1}} {
		first.copies.limit = limit
		first.finds("tea", "green tea")
		second.finds("tea", "black tea")
		holds(fmt.Sprint("within ", limit), second.caller.Tenant)
	}
	must(t, first.dropUnneededCopies(t.Context(), time.Now().Add(maxIdleTime+time.Second)))
	holds("after a day")

	first.copies.limit = usual
	first.find("tea")
	second.find("tea")
	first.execute(`DELETE FROM tenants WHERE id = '` + first.caller.Tenant + `'`)
	must(t, first.dropUnneededCopies(t.Context(), time.Now()))
	holds("after erasing one", second.caller.Tenant)

	must(t, second.copies.use(second.caller.Tenant, func(c *localCopy) error { return c.Close() }))
	if _, err := second.search(t.Context(), second.caller, searchArgs{Query: "tea", K: 1}); err == nil {
		t.Error("a closed index was searched")
	}
	second.finds("tea", "black tea")
}

func TestALargeCopyCatchesUpAndShrinks(t *testing.T) {
	t.Parallel()
	f := newFixture(t, egress.Options{})
	f.store("large", strings.Repeat(strings.Repeat(".", 700)+"\n", pageBytes/700)+"\n")
	f.store("small", "green tea")
	f.finds("tea", "green tea")
	before := f.copies.byTenant[f.caller.Tenant].size
	f.store("large", "black tea")
	f.finds("black", "black tea")
	f.store("small", "white tea")
	f.finds("tea", "black tea", "white tea")
	if after := f.copies.byTenant[f.caller.Tenant].size; after.disk > before.disk/2 {
		t.Errorf("the copy went from %+v to %+v", before, after)
	}
}

func TestSearchesDuringWritesFindOneVersion(t *testing.T) {
	t.Parallel()
	f := newFixture(t, egress.Options{})
	var writers sync.WaitGroup
	for _, name := range []string{"a", "b", "c", "d"} {
		writers.Go(func() {
			for version := range 10 {
				text := fmt.Sprintf("word%s %d", name, version)
				f.store(name, text)
				f.finds("word"+name, text)
				if version%3 == 0 {
					_, err := f.delete(context.Background(), f.caller, reference{Name: name})
					must(t, err)
					f.finds("word" + name)
				}
			}
		})
	}
	writers.Wait()
}

type archive map[string]string

func (a archive) Add(path string, content []byte) error {
	a[path] = string(content)
	return nil
}

func (a archive) AddJSON(path string, value any) error {
	content, err := json.Marshal(value)
	a[path] = string(content)
	return err
}

func TestExport(t *testing.T) {
	t.Parallel()
	f, files := newFixture(t, egress.Options{}), archive{}
	id := f.store("../notes/茶.md", "Green tea").ID
	f.useProvider("https://embeddings.example/v1/embeddings")
	must(t, f.export(t.Context(), f.caller.Tenant, files))
	if len(files) != 3 || files["documents/"+id+".md"] != "Green tea" {
		t.Errorf("the archive has %v", files)
	}
	testkit.Contains(t, files["documents/list-1.json"], `"id":"`+id+`","name":"../notes/茶.md"`)
	testkit.Contains(t, files["documents/index_config.json"], `"model":"model"`)
}

// useProvider sets one that has embedded everything.
func (f fixture) useProvider(endpoint string) {
	must(f, f.db.Write(f.Context(), "test", func(tx database.Session) error {
		_, err := tx.Exec(f.Context(), `INSERT INTO embedding_providers (tenant, endpoint, model, secret, generation, ticket, configured_at, next_seq)
			SELECT tenant, $1, $2, '', 1, 1, 0, seq + 1 FROM document_totals`, []byte(endpoint), []byte("model"))
		return err
	}))
}
