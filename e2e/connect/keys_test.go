package connect

import (
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"

	"mcpgate/e2e/rig"
	"mcpgate/internal/testkit"
	"mcpgate/internal/testkit/fake"
)

func TestAKeyGoesOnlyToTheURLThatItWasNamedFor(t *testing.T) {
	t.Parallel()
	gw := rig.Run(t, "--config", shopConfig(t, fake.NewUpstream(t)))
	var keys sync.Map // by path and key
	// Every path of the front leads to the gateway, which is asked with a key that it accepts.
	front := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if key, sent := strings.CutPrefix(r.Header.Get("Authorization"), "Bearer "); sent {
			keys.Store(r.URL.Path+":"+key, true)
		}
		if r.URL.Path == "/moved" {
			http.Redirect(w, r, "/b", http.StatusTemporaryRedirect)
			return
		}
		request, _ := http.NewRequestWithContext(r.Context(), r.Method, gw.URL, r.Body)
		request.Header = r.Header
		request.Header.Set("Authorization", "Bearer "+fake.AgentKey)
		response, err := http.DefaultClient.Do(request)
		if err != nil {
			t.Error(err)
			return
		}
		defer response.Body.Close()
		w.Header().Set("Content-Type", "application/json")
		w.WriteHeader(response.StatusCode)
		_, _ = io.Copy(w, response.Body)
	}))
	defer front.Close()

	for _, c := range []struct{ line, sent, says string }{
		{"diff @/a @/b", "", "neither URL"},
		{"diff @/a @/a?names=portable", "/a:key-1", ""},
		{"diff builtin:notary @/a", "/a:key-1", ""},
		{"diff builtin:notary @/moved", "/moved:key-1", "cannot use NEW"},
		{"MCPGATE_URL=@/b diff @/a @/b", "/b:key-1", "No changes."},
		{"MCPGATE_URL=@/b diff builtin:notary @/a", "", "other than MCPGATE_URL"},
		{"OTHER=key-2 diff @/a @/b --new-key-env OTHER", "/b:key-2", "No changes."},
		{"OTHER=key-2 MCPGATE_URL=@/b diff @/a @/b --old-key-env OTHER", "/a:key-2 /b:key-1", "No changes."},
		{"diff @/a @/b --old-key-env UNSET", "", "is not set"},
		{"MCPGATE_URL=@/b doctor @/a", "", "it was not sent"},
		{"MCPGATE_URL=@/b bridge @/a", "", "going on without the key"},
		{"MCPGATE_URL=@/b bridge @/b", "/b:key-1", "shop.search"},
		{"KENWEA_API_KEY=key-2 bridge @/a", "/a:key-1", "shop.search"},
		{"MCPGATE_API_KEY= KENWEA_API_KEY=key-2 bridge @/a", "/a:key-2", "shop.search"},
		{"MCPGATE_API_KEY= KENWEA_API_KEY=key-2 KENWEA_MCP_URL=@/b bridge", "/b:key-2", "shop.search"},
		{"MCPGATE_API_KEY= KENWEA_API_KEY=key-2 MCPGATE_URL=@/a bridge", "", "KENWEA_API_KEY is not sent to the URL in MCPGATE_URL"},
		{"MCPGATE_API_KEY= KENWEA_API_KEY=key-2 KENWEA_MCP_URL=@/b MCPGATE_URL=@/a bridge", "", "belongs to the endpoint in KENWEA_MCP_URL"},
		{"KENWEA_MCP_URL=@/b bridge", "", "MCPGATE_API_KEY is not sent to the URL in KENWEA_MCP_URL"},
		{"MCPGATE_API_KEY= KENWEA_API_KEY=key-2 KENWEA_MCP_URL=@/b init codex", "", "env-var KENWEA_API_KEY"},
		{"MCPGATE_API_KEY= KENWEA_API_KEY=key-2 KENWEA_MCP_URL=@/b init codex @/a", "", "env-var MCPGATE_API_KEY"},
		{"MCPGATE_URL=@/b manifest @/a --auth oauth --name a/b", "", "A shop for tests"},
	} {
		keys.Clear()
		args := strings.Fields("MCPGATE_API_KEY=key-1 " + strings.ReplaceAll(c.line, "@", front.URL))
		stdout, stderr, _ := run(t, rig.Message("tools/list", "{}")+"\n", args...)
		testkit.Contains(t, stdout+stderr, c.says)
		for pair := range strings.FieldsSeq(c.sent) {
			if _, sent := keys.LoadAndDelete(pair); !sent {
				t.Errorf("%s did not send %s", c.line, pair)
			}
		}
		for pair := range keys.Range {
			t.Errorf("%s sent %s", c.line, pair)
		}
	}
}
