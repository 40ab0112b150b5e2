package host

import (
	"bytes"
	"context"
	"fmt"
	"log/slog"
	"net/http/httptest"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"mcpgate/catalog"
	"mcpgate/host/api"
	"mcpgate/internal/testkit"
	"mcpgate/mcpcore"
)

func TestTheOfficialSDKListsAndCalls(t *testing.T) {
	t.Parallel()
	server := httptest.NewServer(start(t, Options{}).Handler())
	defer server.Close()
	session, err := mcp.NewClient(&mcp.Implementation{Name: "test"}, nil).Connect(t.Context(), &mcp.StreamableClientTransport{Endpoint: server.URL + "/mcp"}, nil)
	if err != nil {
		t.Fatal(err)
	}
	defer session.Close()
	if list, err := session.ListTools(t.Context(), nil); err != nil || list.Tools[0].Name != "signup" {
		t.Fatal(list, err)
	}
	for name, fails := range map[string]bool{"host_whoami": false, "host.quickstart": false, "billing.checkout": true, "nothing": true} {
		if result, err := session.CallTool(t.Context(), &mcp.CallToolParams{Name: name}); err != nil || result.IsError != fails {
			t.Errorf("%s: %+v, %v", name, result, err)
		}
	}
}

// readManual returns the pages that have rows for tools.
func readManual(t *testing.T) string {
	var manual strings.Builder
	pages, _ := filepath.Glob("../docs/host/*.md")
	for _, page := range append(pages, "../docs/host-reference.md") {
		manual.WriteString(testkit.ReadFile(t, page))
	}
	return manual.String()
}

func TestTheList(t *testing.T) {
	t.Parallel()
	h := start(t, Options{})
	list := anonymous(t, h).list()
	if len(list) >= 40_000 {
		t.Errorf("the list has %d bytes", len(list))
	}
	if _, flaws := catalog.FromServer("", h.builtin.listedWithKey, 0); len(flaws) > 0 {
		t.Errorf("the gate finds fault with the list: %v", flaws)
	}
	reference := readManual(t)
	givingAccess := []string{"signup", "billing.checkout", "host.redeem", "host.key.rotate", "host.key.delegate", "host.tool.share", "host.invite.create", "host.invite.list"}
	for tool := range mcpcore.Items(list) {
		name := mcpcore.SelectText(tool, []string{"name"})
		if takesKey := mcpcore.Select(tool, []string{"inputSchema", "properties", "tenant_key"}) != nil; takesKey != (name != "signup") {
			t.Errorf("%s declares tenant_key: %v", name, takesKey)
		}
		if !strings.Contains(reference, "| `"+name+"`") {
			t.Errorf("the reference has no row for %s", name)
		}
		if secret := strings.Contains(string(tool), `"mcpgate/secretResult":true`); secret != slices.Contains(givingAccess, name) {
			t.Errorf("%s has a secret result: %v", name, secret)
		}
	}
	if strings.Contains(string(signUp(t, h).list()), `"tenant_key":`) {
		t.Error("a caller who has sent a key is asked for one")
	}
}

func TestFailuresAreHiddenLoggedAndCounted(t *testing.T) {
	t.Parallel()
	var log bytes.Buffer
	registry := prometheus.NewRegistry()
	h := start(t, Options{Metrics: registry, Log: slog.New(slog.NewTextHandler(&log, nil))})
	h.stopChores()
	broken := api.Define(api.Tool{Name: "host.broken"}, func(context.Context, *api.Caller, struct{}) (int, error) { panic("a private cause") })
	h.parts.Add(api.Part{Tools: []*api.Tool{broken}})

	panicked := anonymous(t, h).call("host.broken", `{}`).fails("internal").has(`"requestId":"r1"`)
	if strings.Contains(string(panicked.value), "private") || strings.Contains(string(panicked.meta), "notRun") || !strings.Contains(log.String(), "a private cause") {
		t.Errorf("the panic gave %s with %s, and logged %s", panicked.value, panicked.meta, &log)
	}
	c := anonymous(t, h).withKey(panicked.text("onboarding", "tenant_key"))
	if refused := c.call("chosen_by_the_caller", `{}`).fails("tool_not_found"); !strings.Contains(string(refused.meta), `"mcpgate/notRun":true`) {
		t.Errorf("a refusal has the _meta %s", refused.meta)
	}
	execute(t, h, `ALTER TABLE keys RENAME TO lost`)
	c.call("host_whoami", `{}`).fails("storage")
	if status, _ := c.identify(); status != 503 {
		t.Errorf("identify answers %d without its database", status)
	}

	scrape := httptest.NewRecorder()
	promhttp.HandlerFor(registry, promhttp.HandlerOpts{}).ServeHTTP(scrape, httptest.NewRequest("GET", "/", nil))
	answer{t: t, value: scrape.Body.Bytes()}.has(
		`mcpgate_host_calls_total{code="storage",kind="",tool="host.whoami"} 1`, `mcpgate_host_calls_total{code="tool_not_found",kind="",tool="published"} 1`,
		`mcpgate_host_signups_total{way="implicit"} 1`, "mcpgate_host_storage_failures_total 2", "mcpgate_host_tenants 1")
	manual := testkit.ReadFile(t, "../docs/monitoring.md")
	for _, metric := range regexp.MustCompile(`# TYPE (\w+)`).FindAllStringSubmatch(scrape.Body.String(), -1) {
		if !strings.Contains(manual, "| `"+metric[1]+"`") {
			t.Errorf("the manual has no row for %s", metric[1])
		}
	}
}

func TestSecrets(t *testing.T) {
	t.Parallel()
	h := start(t, Options{})
	c := signUp(t, h)
	c.call("host.secret_set", `{"name":"token","value":"one"}`).ok().has(`{"name":"token","set":true}`)
	c.call("host.secret.set", `{"name":"TOKEN","value":"two"}`).fails("invalid_params")
	codes := atOnce(6, func(i int) answer { return c.call("host.secret.set", fmt.Sprintf(`{"name":"s%d","value":"v"}`, i)) })
	if codes[""] != 1 || codes["quota_exceeded"] != 5 {
		t.Errorf("with one secret left: %v", codes)
	}
	c.call("host.secret.set", `{"name":"token","value":"two"}`).ok()
	if values, err := h.Secrets.Values(t.Context(), c.call("host.whoami", `{}`).text("tenant")); values["token"] != "two" {
		t.Error(values, err)
	}
	signUp(t, h).call("host.secret.delete", `{"name":"token"}`).ok().has(`"deleted":false`)
	c.call("host.secret.delete", `{"name":"token"}`).ok().has(`"deleted":true`)
	c.call("billing.status", `{}`).ok().has(`"secrets_max":{"used":1,"limit":2}`)
}

func TestQuickstart(t *testing.T) {
	t.Parallel()
	c := anonymous(t, start(t, Options{}))
	c.call("host.quickstart", `{}`).ok().has(`"kind":"python"`, "call signup", "table.query(sql)", `"calls_per_day":500`)
	c.call("host.quickstart", `{"kind":"wasm"}`).ok().has("result<string, string>")
	c.call("host.quickstart", `{"kind":"ruby"}`).fails("unknown_kind")
	for _, kind := range []string{"echo", "http", "python", "js", "wasm"} {
		a := c.call("host.quickstart", `{"kind":"`+kind+`"}`).ok()
		if a.text("starter_tool", "publish_call", "arguments", "kind") != kind || a.text("starter_tool", "test_call", "arguments", "name") != a.text("starter_tool", "name") {
			t.Errorf("%s has the starter %s", kind, a.json("starter_tool"))
		}
	}
}
