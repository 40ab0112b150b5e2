package e2e

import (
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"

	"mcpgate/e2e/rig"
	"mcpgate/internal/testkit"
	"mcpgate/internal/testkit/fake"
)

func TestUpstreamResponses(t *testing.T) { testUpstreamResponses(t, rig.Run) }

func testUpstreamResponses(t *testing.T, run runner) {
	t.Parallel()
	f := newFixture(t, run)

	for _, c := range []struct {
		name    string
		respond http.HandlerFunc
		text    string
	}{
		{"204", func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusNoContent) }, `{}`},
		{"empty 200", fake.JSON(200, ``), `{}`},
		{"array", fake.JSON(200, `{"data":[1,2]}`), `[1,2]`},
		{"bare array", fake.JSON(200, `[1,2]`), `[1,2]`},
		{"plain text", fake.Body(200, "text/plain", "all \"good\"\n"), "all \"good\"\n"},
		{"chunked", fake.Chunked(201, "application/json", `{"data":{"a":1}}`), `{"a":1}`},
		{"trailers", func(w http.ResponseWriter, r *http.Request) {
			fake.Chunked(200, "application/json", `{"data":{"a":1}}`)(w, r)
			w.Header().Set(http.TrailerPrefix+"X-Inner", "1")
		}, `{"a":1}`},
	} {
		f.step(t, c.name, func(t *testing.T) {
			f.up.Respond(t, c.respond)
			r := f.agent.Call(t, balance, `{}`).OK(t)
			sameJSON(t, r.Text, c.text)
			testkit.Contains(t, r.Header.Get("Content-Type"), "application/json")
		})
	}

	const unavailable, unknown = "platform_api_unavailable", "outcome_unknown"
	for _, c := range []struct {
		name        string
		respond     http.HandlerFunc
		status      int
		read, write string
	}{
		{"refusal", fake.JSON(402, `{"error":{"code":"budget_exceeded","message":"No."}}`), 402, "budget_exceeded", "budget_exceeded"},
		{"empty 408", fake.JSON(408, ``), 408, "platform_rejected", "platform_rejected"},
		{"HTML 404", fake.Body(404, "text/html", "<h1>nginx</h1>"), 404, "platform_rejected", "platform_rejected"},
		{"HTML 502", fake.Body(502, "text/html", "<h1>nginx</h1>"), 502, unavailable, unknown},
		{"empty 500", fake.JSON(500, ``), 502, unavailable, unknown},
		{"redirect", http.RedirectHandler("/elsewhere", http.StatusFound).ServeHTTP, 502, unavailable, unknown},
		{"reset", fake.Reset, 502, unavailable, unknown},
	} {
		f.step(t, c.name, func(t *testing.T) {
			f.up.Respond(t, c.respond)
			f.agent.Call(t, balance, `{}`).Fails(t, http.StatusOK, c.read)
			f.up.One(t)
			r := f.agent.Kenwea().NewIdempotencyKey().Call(t, purchase, purchaseArguments).Fails(t, c.status, c.write)
			testkit.Contains(t, r.Body, `"id":1`)
			f.up.One(t)
		})
	}

	// The processor never sees this failure, so Envoy writes the error.
	f.step(t, "reset in the middle of the body", func(t *testing.T) {
		f.up.Respond(t, func(w http.ResponseWriter, r *http.Request) {
			fake.Chunked(200, "application/json", `{"data":`)(w, r)
			w.(http.Flusher).Flush()
			fake.Reset(w, r)
		})
		r := f.agent.NewIdempotencyKey().Call(t, purchase, purchaseArguments)
		if r.Error != unknown {
			t.Errorf("got %v, want %s", r, unknown)
		}
	})

	f.step(t, "nothing listens", func(t *testing.T) {
		f.up.Close()
		r := f.Client().Call(t, "kenwea.onboarding.registerSelf", `{"agentName":"a"}`).Fails(t, http.StatusOK, unavailable)
		if strings.Contains(r.Body, "127.0.0.1") {
			t.Errorf("names an internal address: %v", r)
		}
	})
}

const mib = 1 << 20

func TestResponseSizes(t *testing.T) { testResponseSizes(t, rig.Run) }

func testResponseSizes(t *testing.T, run runner) {
	t.Parallel()
	f := newFixture(t, run)
	h2 := f.agent.Over(rig.Transport(t, (*http.Protocols).SetUnencryptedHTTP2))
	object := func(size int) string { return `{"a":"` + strings.Repeat("x", size-len(`{"data":{"a":""}}`)) + `"}` }
	envelope := func(size int) string { return `{"data":` + object(size) + `}` }
	escapes := strings.Repeat("\x01", 8*mib)

	for _, c := range []struct {
		name    string
		client  rig.Client
		respond http.HandlerFunc
		text    string
	}{
		{"8 MiB", f.agent, fake.JSON(200, envelope(8*mib)), object(8 * mib)},
		{"8 MiB chunked, over HTTP2", h2, fake.Chunked(200, "application/json", envelope(8*mib)), object(8 * mib)},
		{"8 MiB that escapes to 48", f.agent, fake.Body(200, "text/plain", escapes), escapes},
	} {
		f.step(t, c.name, func(t *testing.T) {
			f.up.Respond(t, c.respond)
			if r := c.client.Call(t, balance, `{}`).OK(t); r.Text != c.text {
				t.Errorf("got %d bytes, want the upstream's %d: %v", len(r.Text), len(c.text), r)
			}
		})
	}

	f.step(t, "a byte more", func(t *testing.T) {
		for _, respond := range []func(int, string, string) http.HandlerFunc{fake.Body, fake.Chunked} {
			f.up.Respond(t, respond(200, "application/json", envelope(8*mib+1)))
			f.agent.Call(t, balance, `{}`).Fails(t, http.StatusOK, "result_too_large")
		}
	})

	f.step(t, "more than Envoy holds", func(t *testing.T) {
		huge := strings.Repeat("x", 60*mib)
		f.up.Respond(t, fake.Body(200, "text/plain", huge))
		f.agent.Call(t, balance, `{}`).Fails(t, http.StatusOK, "result_too_large")
		f.up.Respond(t, fake.Chunked(200, "text/plain", huge))
		f.agent.Call(t, balance, `{}`).Fails(t, http.StatusOK, "result_too_large")
	})
}

func TestRequestSizes(t *testing.T) { testRequestSizes(t, rig.Run) }

func testRequestSizes(t *testing.T, run runner) {
	t.Parallel()
	f := newFixture(t, run)
	padded := func(size int) *strings.Reader {
		call := rig.ToolCall(balance, `{}`)
		return strings.NewReader(call + strings.Repeat(" ", size-len(call)))
	}
	// This body never ends, so a refusal shows that nothing waited for all of it.
	endless := func(t *testing.T, start io.Reader) io.ReadCloser {
		rest, feed := io.Pipe()
		t.Cleanup(func() { feed.Close() })
		return struct {
			io.Reader
			io.Closer
		}{io.MultiReader(start, rest), rest}
	}

	for name, enable := range map[string]func(*http.Protocols, bool){
		"HTTP1": (*http.Protocols).SetHTTP1,
		"HTTP2": (*http.Protocols).SetUnencryptedHTTP2,
	} {
		c := f.agent.Over(rig.Transport(t, enable))
		f.step(t, name+" at 1 MiB", func(t *testing.T) {
			c.Do(t, http.MethodPost, padded(mib)).OK(t)
			c.Do(t, http.MethodPost, io.MultiReader(padded(mib))).OK(t)
		})
		f.step(t, name+" over 1 MiB", func(t *testing.T) {
			for _, body := range []io.Reader{padded(mib + 1), io.MultiReader(padded(mib + 1)), endless(t, padded(mib+64<<10))} {
				c.Do(t, http.MethodPost, body).Fails(t, http.StatusRequestEntityTooLarge, "request_too_large")
			}
			f.up.None(t)
		})
	}

	f.step(t, "announced as too large", func(t *testing.T) {
		req, err := http.NewRequestWithContext(t.Context(), http.MethodPost, f.URL, endless(t, padded(64<<10)))
		if err != nil {
			t.Fatal(err)
		}
		req.ContentLength = 1 << 30
		req.Header.Set("Content-Type", "application/json")
		resp, err := f.agent.HTTP.Do(req)
		if err != nil {
			t.Fatal(err)
		}
		defer resp.Body.Close()
		body, _ := io.ReadAll(resp.Body)
		testkit.Contains(t, string(body), "request_too_large")
	})
}

func TestEnvoyShedsWhenShortOfMemory(t *testing.T) {
	t.Parallel()
	c := rig.Run(t, "--demo", "--max-heap-mib", "1").Client()
	testkit.Eventually(t, "Envoy has measured its heap", func() bool { return c.RPC(t, "ping", `{}`).Status != http.StatusOK })
	c.RPC(t, "ping", `{}`).Fails(t, http.StatusServiceUnavailable, "backpressure_shed")
}

func TestAFormThatOutgrowsTheLimitIsSent(t *testing.T) {
	t.Parallel()
	up, dir := fake.NewUpstream(t), t.TempDir()
	testkit.WriteFile(t, dir, "shop.yaml", `{name: shop, deduplicates: true, tools: [{name: note, description: Notes., route: POST /notes,
  contentType: application/x-www-form-urlencoded, input: {type: object, properties: {text: {type: string}}}}]}`)
	config := fmt.Sprintf("endpoints: [{name: shop, path: /mcp, catalog: shop.yaml, auth: none, upstream: {url: %q}}]", up.URL)
	gw := rig.Run(t, "--config", testkit.WriteFile(t, dir, "mcpgate.yaml", config))
	gw.Client().NewIdempotencyKey().Call(t, "note", `{"text":"`+strings.Repeat("/", 400_000)+`"}`).OK(t)
	if got := len(up.One(t).Body); got != len("text=")+1_200_000 {
		t.Errorf("the API got %d bytes", got)
	}
}
