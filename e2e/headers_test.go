package e2e

import (
	"io"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"mcpgate/e2e/rig"
	"mcpgate/internal/testkit"
	"mcpgate/internal/testkit/fake"
)

func TestHeaders(t *testing.T) { testHeaders(t, rig.Run) }

func testHeaders(t *testing.T, run runner) {
	t.Parallel()
	f := newFixture(t, run, "KENWEA_INTERNAL_FORWARD_TOKEN=token\r\n")

	f.step(t, "to the upstream by allowlist", func(t *testing.T) {
		c := f.agent.With("Idempotency-Key", "k1").With("X-Correlation-ID", "c1")
		for _, name := range []string{
			"Cookie", "Mcp-Session-Id", "X-Kenwea-Forward-Token", "X-Kenwea-Client-IP", "X-Kenwea-Actor", "X-Forwarded-For",
			"X-Forwarded-Host", "X-Request-Id", "X-Http-Method-Override", "X-Envoy-Original-Path", "X-Envoy-External-Address", "X-Envoy-New",
		} {
			c = c.With(name, "192.0.2.1")
		}
		id := c.Call(t, purchase, purchaseArguments).OK(t).Header.Get("X-Request-Id")

		got := f.up.One(t)
		want := http.Header{
			"Accept":                 {"application/json"},
			"Accept-Encoding":        {"identity"},
			"Authorization":          {"Bearer " + fake.AgentKey},
			"Content-Length":         {"25"},
			"Content-Type":           {"application/json"},
			"Idempotency-Key":        {"k1"},
			"User-Agent":             {"mcpgate/dev"},
			"X-Correlation-Id":       {"c1"},
			"X-Kenwea-Client-Ip":     {"127.0.0.1"},
			"X-Kenwea-Forward-Token": {"token"},
			"X-Request-Id":           {id},
		}
		if diff := cmp.Diff(want, got.Header); diff != "" {
			t.Errorf("(-want +got):\n%s", diff)
		}
		if got.Host != f.up.Listener.Addr().String() {
			t.Errorf("Host is %s, not the upstream's", got.Host)
		}
		if identifies := f.up.TakeIdentifies(); len(identifies) != 1 || identifies[0].Header.Get("X-Kenwea-Forward-Token") != "token" {
			t.Errorf("identify got %v, want one request with the token", identifies)
		}
	})

	f.step(t, "to the client by allowlist", func(t *testing.T) {
		f.up.Respond(t, func(w http.ResponseWriter, r *http.Request) {
			for _, name := range []string{"Set-Cookie", "Server", "Location", "Mcp-Session-Id", "Access-Control-Allow-Origin", "X-Envoy-Inner", "X-Inner"} {
				w.Header().Set(name, "inner")
			}
			fake.OK(w, r)
		})
		allowed := []string{"Cache-Control", "Content-Length", "Content-Type", "Date", "Vary", "X-Correlation-Id", "X-Request-Id"}
		for _, r := range []rig.Reply{f.agent.Call(t, balance, `{}`).OK(t), f.agent.RPC(t, "ping", `{}`), rig.Get(t, f.URL+"/elsewhere")} {
			for name := range r.Header {
				if !slices.Contains(allowed, name) {
					t.Errorf("%s: %s came with %v", name, r.Header.Get(name), r)
				}
			}
		}
	})

	f.step(t, "Envoy's own errors have a request id, which no client chooses", func(t *testing.T) {
		notFound := rig.NewClient(f.URL+"/elsewhere").With("X-Request-Id", `"mine`).Post(t, `{}`).Fails(t, http.StatusNotFound, "not_found")
		if id := notFound.Header.Get("X-Request-Id"); len(id) < 20 || !strings.Contains(notFound.Body, `"requestId":"`+id+`"`) {
			t.Errorf("the id is %q in %v", id, notFound)
		}
		f.up.Respond(t, func(w http.ResponseWriter, r *http.Request) {
			fake.Chunked(http.StatusOK, "application/json", "{")(w, r)
			w.(http.Flusher).Flush()
			fake.Reset(w, r)
		})
		broken := f.agent.Call(t, balance, `{}`)
		testkit.Contains(t, broken.Body, `"requestId":"`+f.up.One(t).Header.Get("X-Request-Id")+`"`)
	})

	f.step(t, "a client cannot ask for retries", func(t *testing.T) {
		c := f.agent.With("X-Envoy-Retry-On", "5xx,reset").With("X-Envoy-Max-Retries", "3")
		for _, respond := range []http.HandlerFunc{fake.JSON(http.StatusServiceUnavailable, `{}`), fake.Reset} {
			f.up.Respond(t, respond)
			c.NewIdempotencyKey().Call(t, purchase, purchaseArguments).Fails(t, http.StatusOK, "outcome_unknown")
			f.up.One(t)
		}
	})

	f.step(t, "a client cannot set timeouts", func(t *testing.T) {
		f.up.Respond(t, func(w http.ResponseWriter, r *http.Request) {
			time.Sleep(50 * time.Millisecond)
			fake.OK(w, r)
		})
		f.agent.NewIdempotencyKey().With("X-Envoy-Upstream-Rq-Timeout-Ms", "1").With("X-Envoy-Upstream-Rq-Per-Try-Timeout-Ms", "1").
			With("X-Envoy-Hedge-On-Per-Try-Timeout", "true").Call(t, purchase, purchaseArguments).OK(t)
		f.up.One(t)
	})

	f.step(t, "headers and then trailers", func(t *testing.T) {
		// A reader of unknown length makes HTTP/2 send the trailers with no DATA frame before them.
		req, err := http.NewRequestWithContext(t.Context(), http.MethodPost, f.URL, io.MultiReader())
		if err != nil {
			t.Fatal(err)
		}
		req.Header = http.Header{"Content-Type": {"application/json"}, "Authorization": {"Bearer " + fake.AgentKey}}
		req.Trailer = http.Header{"X-Last": {"1"}}
		resp, err := rig.Transport(t, (*http.Protocols).SetUnencryptedHTTP2).RoundTrip(req)
		if err != nil {
			t.Fatal(err)
		}
		defer resp.Body.Close()
		if resp.StatusCode != http.StatusBadRequest || !strings.HasPrefix(resp.Proto, "HTTP/2") {
			t.Errorf("got %s %s, want 400 over HTTP/2", resp.Proto, resp.Status)
		}
		f.up.None(t)
	})
}

func TestTrustedHops(t *testing.T) { testTrustedHops(t, rig.Run) }

func testTrustedHops(t *testing.T, run runner) {
	t.Parallel()
	f := newFixture(t, run, "MCPGATE_FORWARD_TOKEN=token", "--trusted-hops", "1")
	f.agent.With("X-Forwarded-For", "192.0.2.1, 198.51.100.7").Call(t, balance, `{}`).OK(t)
	if got := f.up.One(t).Header.Get("X-Kenwea-Client-IP"); got != "198.51.100.7" {
		t.Errorf("the client is %s, want the address that the proxy appended", got)
	}
}
