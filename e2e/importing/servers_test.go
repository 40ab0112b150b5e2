package importing

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"regexp"
	"strings"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"mcpgate/e2e/rig"
	"mcpgate/internal/testkit"
)

// wikiServer has a tool, a prompt and a resource, for a caller that sends the token in a header and in the query.
func wikiServer(t *testing.T, token string) (url string) {
	server := mcp.NewServer(&mcp.Implementation{Name: "wiki", Version: "1"}, &mcp.ServerOptions{Instructions: "A wiki."})
	server.AddTool(&mcp.Tool{Name: "ping", InputSchema: map[string]string{"type": "object"}}, func(context.Context, *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
		return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: "pong"}}}, nil
	})
	server.AddPrompt(&mcp.Prompt{Name: "greet"}, func(context.Context, *mcp.GetPromptRequest) (*mcp.GetPromptResult, error) {
		return &mcp.GetPromptResult{Description: "hello", Messages: []*mcp.PromptMessage{}}, nil
	})
	server.AddResource(&mcp.Resource{Name: "home", URI: "page:///home"}, func(context.Context, *mcp.ReadResourceRequest) (*mcp.ReadResourceResult, error) {
		return &mcp.ReadResourceResult{Contents: []*mcp.ResourceContents{{Text: "welcome"}}}, nil
	})
	handler := mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return server }, &mcp.StreamableHTTPOptions{Stateless: true})
	web := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Authorization") != "Bearer "+token || r.URL.RawQuery != "key="+token {
			http.Error(w, "wrong token", http.StatusUnauthorized)
			return
		}
		handler.ServeHTTP(w, r)
	}))
	t.Cleanup(web.Close)
	return web.URL
}

func TestFromAHostsFileToACall(t *testing.T) {
	t.Parallel()
	const token = "s3cr3t$x"
	dir := t.TempDir()
	file := testkit.WriteFile(t, dir, ".mcp.json", fmt.Sprintf(`{"mcpServers": {
		// It starts only if its secret arrives whole.
		"review": {"command": "sh", "args": ["-c", "test \"$WORD\" = 'a \"b\" #$c' && exec \"$0\" review", %q], "env": {"WORD": "a \"b\" #$c"}},
		"My Wiki": {"url": "%s/mcp?key=%s", "headers": {"Authorization": "Bearer %[3]s"}},
		"broken": {"command": "false"},
	}}`, testkit.Binary(t), wikiServer(t, token), token))

	report, err := rig.Command(t, "import", file, "--out", dir).CombinedOutput()
	next := regexp.MustCompile(`Next: +mcpgate run (.*)`).FindSubmatch(report)
	key := regexp.MustCompile(`export (MCPGATE_API_KEY=(\w+))`).FindStringSubmatch(string(report))
	if err != nil || next == nil || key == nil {
		t.Fatalf("%v\n%s", err, report)
	}
	gateway := rig.Run(t, strings.Fields(string(next[1]))...)
	gateway.Client().RPC(t, "tools/list", `{}`).Fails(t, http.StatusUnauthorized, "unauthorized")
	if got := mustCall(t, connect(t, gateway.URL, key[2]), "My-Wiki_ping", nil); got != "pong" {
		t.Errorf("the call gave %s", got)
	}

	bridged := rig.ConnectSDK(t, &mcp.CommandTransport{Command: rig.Command(t, key[1], "bridge", gateway.URL)}, "")
	if prompt, err := bridged.GetPrompt(t.Context(), &mcp.GetPromptParams{Name: "My-Wiki_greet"}); err != nil || prompt.Description != "hello" {
		t.Errorf("through the bridge, the prompt is %v (%v)", prompt, err)
	}
	listed, err := bridged.ListResources(t.Context(), nil)
	if err != nil || len(listed.Resources) != 1 {
		t.Fatalf("through the bridge, the resources are %v (%v)", listed, err)
	}
	if page, err := bridged.ReadResource(t.Context(), &mcp.ReadResourceParams{URI: listed.Resources[0].URI}); err != nil || page.Contents[0].Text != "welcome" {
		t.Errorf("through the bridge, the resource is %v (%v)", page, err)
	}
	manifest, _ := rig.Command(t, key[1], "manifest", "--name=com.example/tools", gateway.URL).CombinedOutput()
	testkit.Contains(t, string(manifest), "pass one with --description") // One source's instructions do not describe the endpoint.

	findings, err := rig.Command(t, key[1], "doctor", gateway.URL).CombinedOutput()
	if err == nil || strings.Count(string(findings), "FAIL") != 1 {
		t.Errorf("want one failure:\n%s", findings)
	}
	testkit.Contains(t, string(findings), "5 listed, in ", "FAIL  source      broken: ")
	if strings.Contains(string(report)+string(findings)+gateway.Log(), token) {
		t.Error("the token was printed")
	}
}
