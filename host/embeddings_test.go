package host

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/go-json-experiment/json"

	"mcpgate/host/database/databasetest"
	"mcpgate/internal/testkit"
)

const embeddingsKey = "sk-0123456789abcdef"

// An embedder is a provider whose dimensions are pets, drinks and the rest.
type embedder struct {
	*upstream
	texts atomic.Int64
	// before may answer in its place.
	before atomic.Pointer[func(w http.ResponseWriter, r *http.Request, input []string) (answered bool)]
}

func newEmbedder(t *testing.T) *embedder {
	e := &embedder{}
	e.upstream = newUpstream(t, func(w http.ResponseWriter, r *http.Request) {
		var request struct {
			Input []string `json:"input"`
		}
		if err := json.UnmarshalRead(r.Body, &request); err != nil || r.URL.Path != "/v1/embeddings" || r.Header.Get("Authorization") != "Bearer "+embeddingsKey {
			http.Error(w, "wrong key "+r.Header.Get("Authorization")[:15], http.StatusUnauthorized)
			return
		}
		if before := e.before.Load(); before != nil && (*before)(w, r, request.Input) {
			return
		}
		e.texts.Add(int64(len(request.Input)))
		var data []string
		for i, text := range slices.Backward(request.Input) {
			pets, drinks := strings.Count(text, "kitten")+strings.Count(text, "puppy"), strings.Count(text, "tea")+strings.Count(text, "coffee")
			data = append(data, fmt.Sprintf(`{"index":%d,"embedding":[%d,%d,-0.1]}`, i, pets, drinks))
		}
		fmt.Fprintf(w, `{"data":[%s]}`, strings.Join(data, ","))
	})
	e.options.Database = databasetest.Migrated(t)
	return e
}

func (e *embedder) intercept(before func(http.ResponseWriter, *http.Request, []string) bool) {
	e.before.Store(&before)
}

func (c client) useEmbedder(url, model string) answer {
	c.call("host.secret.set", `{"name":"key","value":"`+embeddingsKey+`\n"}`).ok()
	return c.call("host.docs.index_config", fmt.Sprintf(`{"provider":"openai-compatible","endpoint":%q,"model":%q,"secret":"key"}`, url, model))
}

func (c client) awaitIndex(want string) (status answer) {
	c.t.Helper()
	testkit.Eventually(c.t, "the index has "+want, func() bool {
		status = c.call("host.docs.status", `{}`)
		return strings.Contains(status.json("index"), want)
	})
	return status
}

func TestEmbeddingsFindByMeaning(t *testing.T) {
	t.Parallel()
	e := newEmbedder(t)
	c := signUp(t, start(t, e.options))
	c.putDocument("pets", "A kitten sleeps.").ok()
	c.putDocument("drinks", "Green tea is bitter.").ok()
	c.useEmbedder(e.URL+"/v1/", "small").ok().has(`"rebuilding":true`)
	c.awaitIndex(`"pending_documents":0`)
	c.searchDocuments("puppy", "").findsDocuments("pets", "drinks").has(`"mode":"hybrid"`)
	c.searchDocuments("puppy", `,"filter":{"name":"drinks"}`).findsDocuments("drinks")

	second := client{t, start(t, e.options), c.header}
	second.useEmbedder(e.URL, "small").ok().has(`"rebuilding":false`)
	second.searchDocuments("coffee", `,"k":1`).findsDocuments("drinks")
	if got := e.texts.Load(); got != 5 {
		t.Errorf("two passages and three queries took %d texts", got)
	}

	e.intercept(func(w http.ResponseWriter, _ *http.Request, _ []string) bool {
		http.Error(w, `{"error":{"message":"no credit for `+embeddingsKey+`"}}`, http.StatusTooManyRequests)
		return true
	})
	c.searchDocuments("kitten", "").findsDocuments("pets").has(`"mode":"lexical-fallback"`, "429", "no credit for ***")
	c.call("host.secret.set", `{"name":"key","value":"sk-revoked-key"}`).ok()
	c.searchDocuments("kitten", "").findsDocuments("pets").has("401").lacks("sk-")
	c.call("host.secret.delete", `{"name":"key"}`).ok()
	c.searchDocuments("kitten", "").findsDocuments("pets").has("has been deleted")

	c.call("host.docs.index_config", `{"provider":"none"}`).ok().has(`"rebuilding":false`)
	second.searchDocuments("puppy", "").findsDocuments().has(`"mode":"lexical"`)
	if found, err := c.host.DB.Get(t.Context(), new(int), `SELECT 1 FROM passage_vectors`); found || err != nil {
		t.Errorf("vectors are left (%v)", err)
	}
}

func TestEmbeddingsGoOnAfterAJobIsLost(t *testing.T) {
	t.Parallel()
	e := newEmbedder(t)
	var givenUp atomic.Bool
	e.intercept(func(_ http.ResponseWriter, r *http.Request, _ []string) bool {
		if e.texts.Load() == 0 {
			return false
		}
		e.before.Store(nil)
		<-r.Context().Done()
		givenUp.Store(true)
		return true
	})
	h := start(t, e.options)
	c := signUp(t, h)
	passages := c.putDocument("long", strings.Repeat("Some tea.\n", 5000)).ok().json("chunks")
	c.putDocument("new", "A zebra and a kitten.").ok()
	c.useEmbedder(e.URL, "small").ok()
	testkit.Eventually(t, "the second request hangs", func() bool { return e.before.Load() == nil })
	execute(t, h, `UPDATE embedding_providers SET configured_at = configured_at - 60000`)
	execute(t, h, `UPDATE documents SET updated_at = updated_at - 3600000`)
	c.searchDocuments("zebra", `,"k":1`).findsDocuments("new").has(`"mode":"hybrid","lag_seconds":6`, `"pending_documents":2`)

	runChore(t, h, "embed documents", time.Now().Add(2*time.Minute))
	c.awaitIndex(`"lag_seconds":0,"pending_documents":0`)
	testkit.Eventually(t, "the first job is stopped", givenUp.Load)
	c.searchDocuments("puppy", `,"k":1`).findsDocuments("new")
	if got := fmt.Sprint(e.texts.Load() - 3); got != passages {
		t.Errorf("%s passages took %s texts", passages, got)
	}
}

func TestEmbeddingsNameWhatTheProviderRefuses(t *testing.T) {
	t.Parallel()
	e := newEmbedder(t)
	e.intercept(func(w http.ResponseWriter, _ *http.Request, input []string) bool {
		refused := len(input) > 2 || slices.Contains(input, "text 3")
		if refused {
			http.Error(w, "too long", http.StatusBadRequest)
		}
		return refused
	})
	h := start(t, e.options)
	c := signUp(t, h)
	for i := range 5 {
		c.putDocument(fmt.Sprint("doc", i), fmt.Sprint("text ", i)).ok()
	}
	c.useEmbedder(e.URL, "small").ok()
	runChore(t, h, "index documents", time.Now())
	c.awaitIndex("lexical-fallback").has(`"pending_documents":2`, "doc3", "too long")

	c.call("host.docs.delete", `{"name":"doc3"}`).ok()
	runChore(t, h, "embed documents", time.Now().Add(time.Minute))
	c.awaitIndex(`"pending_documents":0`).has(`"mode":"hybrid"`).lacks("error")
}

func TestEmbeddingsPassTheAddressChecks(t *testing.T) {
	t.Parallel()
	e := newEmbedder(t)
	c := signUp(t, start(t, withFreePlan(t, e.options, "http_calls_per_minute: 0")))
	c.useEmbedder(strings.Replace(e.URL, "https", "http", 1), "small").fails("host_not_allowed")
	c.useEmbedder(strings.Replace(e.URL, "//", "//me:password@", 1), "small").fails("args_invalid")
	c.useEmbedder(e.URL, "").fails("args_invalid")
	c.call("host.docs.index_config", `{"provider":"openai-compatible","endpoint":"`+e.URL+`","model":"m","secret":"`+embeddingsKey+`"}`).fails("secret_missing").lacks(embeddingsKey)
	c.useEmbedder(e.URL, "small").ok()
	c.host.stopJobs()

	// This replica does not allow loopback.
	strict := client{t, start(t, Options{Database: e.options.Database}), c.header}
	strict.useEmbedder(e.URL, "small").fails("host_not_allowed")
	strict.putDocument("pets", "A kitten.").ok()
	strict.searchDocuments("kitten", "").findsDocuments("pets").has("lexical-fallback", "non-public")
	strict.awaitIndex("non-public")
	c.searchDocuments("kitten", "").findsDocuments("pets").has("lexical-fallback", "http_calls_per_minute")
	if c.useEmbedder(e.URL, "large").fails("quota_exceeded"); e.requests.Load() > 0 {
		t.Error("the provider was reached")
	}
}
