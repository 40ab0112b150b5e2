// Package sources tests endpoints with several sources, through a real Envoy.
package sources

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/google/go-cmp/cmp"

	"mcpgate/e2e/rig"
	"mcpgate/internal/testkit"
	"mcpgate/internal/testkit/fake"
	"mcpgate/mcpcore"
)

const shopCatalog = `name: shop
instructions: Buy with care.
access: {member: {require: actor.id == "alice"}}
tools:
- {name: listOrders, description: Lists the orders of a customer., route: GET /orders}
- {name: refundOrder, description: Refunds an order., route: POST /refunds, access: [member]}
`

// A gateway has the REST source shop, which identifies alice and bob, beside the sources of a test.
type gateway struct {
	*rig.Gateway
	shop       *fake.Upstream
	alice, bob rig.Client
	write      func(settings string, sources ...string)
}

func start(t *testing.T, settings string, sources ...string) gateway {
	t.Helper()
	g, dir := gateway{shop: fake.NewUpstream(t)}, t.TempDir()
	g.shop.Grant("alice", fake.Actor{ID: "alice"})
	g.shop.Grant("bob", fake.Actor{ID: "bob"})
	g.write = func(settings string, sources ...string) {
		testkit.WriteVolume(t, dir, map[string]string{"shop.yaml": shopCatalog, "mcpgate.yaml": fmt.Sprintf(`endpoints:
- name: corp
  path: /mcp
  auth: {identify: {path: %s, actor: {id: data.actor.id}}}
  %s
  sources:
  - {name: shop, catalog: shop.yaml, upstream: {url: %q}}
  - %s
`, fake.IdentifyPath, settings, g.shop.URL, strings.Join(sources, "\n  - "))})
	}
	g.write(settings, sources...)
	g.Gateway = rig.Run(t, "--config", dir+"/mcpgate.yaml")
	g.alice, g.bob = g.Client().Key("alice"), g.Client().Key("bob")
	return g
}

func urlSource(name, url string) string { return fmt.Sprintf("{name: %s, mcp: {url: %q}}", name, url) }

func (g gateway) metrics(t *testing.T) string { return rig.Get(t, g.OpsURL+"/metrics").Body }

func (g gateway) awaitMetric(t *testing.T, line string) {
	t.Helper()
	g.Await(t, "the metrics have "+line, func() bool { return strings.Contains(g.metrics(t), line) })
}

// audited waits for the audit line of a reply.
func (g gateway) audited(t *testing.T, reply rig.Reply) (line string) {
	t.Helper()
	g.Await(t, "the call is audited", func() bool {
		for line = range strings.Lines(g.Log()) {
			if strings.Contains(line, `"msg":"audit"`) && strings.Contains(line, reply.Header.Get("X-Request-Id")) {
				return true
			}
		}
		return false
	})
	return line
}

// modern sends a request as a client of 2026-07-28 that can be asked for input. Params has no braces.
func modern(t *testing.T, c rig.Client, method, name, params string) rig.Reply {
	t.Helper()
	meta := `"_meta":{"io.modelcontextprotocol/protocolVersion":"2026-07-28","io.modelcontextprotocol/clientCapabilities":{"elicitation":{},"extensions":{"x":{}}}}`
	return c.With("Mcp-Protocol-Version", "2026-07-28").With("Mcp-Method", method).With("Mcp-Name", name).
		RPC(t, method, "{"+strings.TrimPrefix(params+","+meta, ",")+"}")
}

func member(value jsontext.Value, path ...string) string { return string(mcpcore.Select(value, path)) }

// listed returns one field of each item in a list's result.
func listed(t *testing.T, reply rig.Reply, list, field string) (values []string) {
	t.Helper()
	for item := range mcpcore.Items(mcpcore.Select(reply.OK(t).Result, []string{list})) {
		values = append(values, mcpcore.SelectText(item, []string{field}))
	}
	return values
}

func toolNames(t *testing.T, c rig.Client) []string {
	t.Helper()
	return listed(t, c.RPC(t, "tools/list", "{}"), "tools", "name")
}

func equal[T any](t *testing.T, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("-want +got:\n%s", diff)
	}
}

// A scripted server is a stateless one of 2026-07-28 whose every byte a test chooses,
// as no SDK would let it. An empty answer is "method not found".
type scripted struct {
	URL string

	mu       sync.Mutex
	answers  map[string]func(request) string
	requests []request
}

type request struct {
	ID     jsontext.Value `json:"id"`
	Method string         `json:"method"`
	Params jsontext.Value `json:"params"`
	header http.Header
	w      http.ResponseWriter
}

func newScripted(t *testing.T, tools ...string) *scripted {
	s := &scripted{answers: map[string]func(request) string{}}
	s.answer("server/discover", `"result":{"resultType":"complete","supportedVersions":["2026-07-28"],"ttlMs":0,"cacheScope":"public",`+
		`"capabilities":{"tools":{},"prompts":{},"resources":{}},"instructions":"Be brief."}`)
	s.list(tools...)
	server := httptest.NewServer(s)
	t.Cleanup(server.Close)
	t.Cleanup(server.CloseClientConnections)
	s.URL = server.URL
	return s
}

func toolList(scope string, tools ...string) string {
	return fmt.Sprintf(`"result":{"resultType":"complete","ttlMs":3600000,"cacheScope":%q,"tools":[%s]}`, scope, strings.Join(tools, ","))
}

func tool(name string) string {
	return fmt.Sprintf(`{"name":%q,"inputSchema":{"type":"object"}}`, name)
}

func textResult(text string) string {
	return fmt.Sprintf(`"result":{"resultType":"complete","content":[{"type":"text","text":%q}]}`, text)
}

func (s *scripted) list(tools ...string) { s.answer("tools/list", toolList("public", tools...)) }

func (s *scripted) answer(method, answer string) {
	s.handle(method, func(request) string { return answer })
}

func (s *scripted) handle(method string, answer func(request) string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.answers[method] = answer
}

// take returns the requests of one method since it was last called for that method.
func (s *scripted) take(method string) (taken []request) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.requests = slices.DeleteFunc(s.requests, func(r request) bool {
		if r.Method == method {
			taken = append(taken, r)
		}
		return r.Method == method
	})
	return taken
}

// written is the answer of a handler that has used the ResponseWriter itself.
const written = "written"

func (s *scripted) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	body, _ := io.ReadAll(r.Body)
	got := request{header: r.Header, w: w}
	_ = json.Unmarshal(body, &got)
	s.mu.Lock()
	s.requests = append(s.requests, got)
	handler := s.answers[got.Method]
	s.mu.Unlock()

	answer := `"error":{"code":-32601,"message":"no such method"}`
	if handler != nil {
		answer = handler(got)
	}
	if answer != written {
		w.Header().Set("Content-Type", "application/json")
		fmt.Fprintf(w, `{"jsonrpc":"2.0","id":%s,%s}`, got.ID, answer)
	}
}
