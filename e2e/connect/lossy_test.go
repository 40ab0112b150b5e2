package connect

import (
	"bytes"
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"sync/atomic"
	"testing"

	"mcpgate/internal/testkit"
	"mcpgate/internal/testkit/fake"
	"mcpgate/mcpcore"
	"mcpgate/mcpcore/client"
)

// A lossyProxy forwards requests, and drops the responses to the next few tool calls.
type lossyProxy struct {
	url         string
	lose, calls atomic.Int32
}

func newLossyProxy(t *testing.T, endpoint string) *lossyProxy {
	target, _ := url.Parse(endpoint)
	proxy := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: target.Scheme, Host: target.Host})
	lossy := new(lossyProxy)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		r.Body = io.NopCloser(bytes.NewReader(body))
		if client.Text(body, "method") == "tools/call" && client.Text(body, "params", "name") != mcpcore.SearchTools {
			lossy.calls.Add(1)
			if lossy.lose.Add(-1) >= 0 {
				proxy.ServeHTTP(httptest.NewRecorder(), r)
				fake.Reset(w, r)
			}
		}
		proxy.ServeHTTP(w, r)
	}))
	t.Cleanup(server.Close)
	lossy.url = server.URL + target.Path
	return lossy
}

// testLosses counts deliveries at an API that never deduplicates.
func testLosses(t *testing.T, endpoint, era string, api *fake.Upstream) {
	proxy := newLossyProxy(t, endpoint)
	h := startHost(t, proxy.url, era)
	call := func(t *testing.T, tool, arguments string, losses, tries int32) string {
		t.Helper()
		proxy.lose.Store(losses)
		text := h.call(t.Context(), tool, arguments)
		if got := proxy.calls.Swap(0); got != tries {
			t.Errorf("%s was sent %d times, want %d", tool, got, tries)
		}
		return text
	}

	t.Run("a read is repeated", func(t *testing.T) {
		testkit.Contains(t, call(t, "shop.search", `{}`, 1, 2), ok)
		api.Take()
	})
	t.Run("a keyed write is delivered once", func(t *testing.T) {
		testkit.Contains(t, call(t, "shop.order", `{}`, 1, 2), ok)
		api.One(t)
	})
	t.Run("a write without a key is sent once", func(t *testing.T) {
		testkit.Contains(t, call(t, "shop.note", `{}`, 1, 1), "outcome_unknown", "find out whether it ran")
		api.One(t)
	})
	if era != eras[0] {
		return // Giving up takes seconds, and is the same in both.
	}
	t.Run("giving up names the key", func(t *testing.T) {
		text := call(t, "shop.order", `{}`, 9, 4)
		key := api.One(t).Header.Get("Idempotency-Key")
		testkit.Contains(t, strings.ReplaceAll(text, `\`, ""), "outcome_unknown", `idempotencyKey "`+key+`"`)

		testkit.Contains(t, call(t, "shop.order", `{"idempotencyKey":"`+key+`"}`, 0, 1), ok)
		api.None(t)
		testkit.Contains(t, call(t, "shop.order", `{}`, 0, 1), ok) // That one is settled, so this is another.
		api.One(t)
	})
}
