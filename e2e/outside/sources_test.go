//go:build outside

package outside

import (
	"bytes"
	"compress/gzip"
	"crypto/rand"
	"io"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"mcpgate/e2e/importing/gitea"
	"mcpgate/internal/testkit"
)

// TestSources puts five servers behind one endpoint, and uses them with each official SDK.
func TestSources(t *testing.T) {
	t.Parallel()
	d := deploy(t)
	alice, bob := goSDK("")(t, d.URL, d.keys["alice"]), goSDK(november2025)(t, d.URL, d.keys["bob"])
	result[struct{}](t, alice, "gitea_createCurrentUserRepo", arguments{"name": "demo"})

	t.Run("SDKs", func(t *testing.T) {
		d.connectDirectly(t)
		for name, c := range map[string]client{
			"Go":                 {connect: goSDK(""), version: july2026},
			"Go, legacy":         {connect: goSDK(june2025), version: june2025},
			"TypeScript 1":       {connect: relay(node, "node/sdk1.ts"), version: november2025},
			"TypeScript 2":       {connect: relay(node, "node/sdk2.ts"), version: november2025},
			"TypeScript 2, auto": {connect: relay(node, "node/sdk2.ts", "auto"), version: july2026},
			"Python 1":           {connect: relay(python1, "python/sdk1.py"), version: november2025},
			"Python 2":           {connect: relay(python2, "python/sdk2.py", "auto"), version: july2026},
			"Python 2, legacy":   {connect: relay(python2, "python/sdk2.py", "legacy"), version: november2025},
		} {
			t.Run(name, func(t *testing.T) {
				t.Parallel()
				conn := c.connect(t, d.URL, d.keys["alice"])
				if conn.Version != c.version {
					t.Fatalf("negotiated %q, want %s", conn.Version, c.version)
				}
				d.checkTools(t, conn)
				d.checkResults(t, conn)
				d.checkPrompts(t, conn)
				d.checkResources(t, conn)
				checkLinks(t, conn, bob)
				d.checkKeyedWrites(t, conn)
				d.checkRequestForInput(t, conn)
				d.checkSearch(t, c.connect(t, d.searchURL(), d.keys["alice"]))
			})
		}
	})

	t.Run("callers share no session or process", func(t *testing.T) {
		// This tool turns something on and off, in the session or the process.
		for _, tool := range []string{"remote_toggle-simulated-logging", "local_toggle-simulated-logging"} {
			for i, step := range []struct {
				caller    connection
				key, want string
			}{{alice, "on", "Started"}, {bob, "on", "Started"}, {alice, "on", "Started"}, {alice, "off", "Stopped"}, {bob, "off", "Stopped"}} {
				if got := text(t, step.caller, tool, arguments{"idempotencyKey": tool + step.key}); !strings.HasPrefix(got, step.want) {
					t.Errorf("%s, step %d: got %q, want %s", tool, i+1, got, step.want)
				}
			}
		}
	})

	t.Run("a command gets only its own environment", func(t *testing.T) {
		got := slices.Sorted(maps.Keys(result[map[string]string](t, alice, "local_get-env", arguments{})))
		if want := []string{"GZIP_ALLOWED_DOMAINS", "HOME", "PATH"}; !slices.Equal(got, want) {
			t.Errorf("got %v, want %v", got, want)
		}
	})

	t.Run("a restart goes unnoticed", func(t *testing.T) {
		d.remote.Kill()
		d.remote.start(t)
		testkit.Contains(t, text(t, alice, "remote_echo", arguments{"message": "a read"}), "a read")
		testkit.Contains(t, text(t, bob, "remote_toggle-simulated-logging", arguments{"idempotencyKey": "a write"}), "Started")
	})
}

// checkTools compares the merged list with what each server lists.
func (d *deployment) checkTools(t *testing.T, conn connection) {
	var want []*mcp.Tool
	for source, direct := range d.direct {
		for _, tool := range listTools(t, direct) {
			tool.Name = source + "_" + tool.Name
			want = append(want, tool)
		}
	}
	all := listTools(t, conn)
	got := slices.DeleteFunc(slices.Clone(all), func(tool *mcp.Tool) bool { return strings.HasPrefix(tool.Name, "gitea_") })
	if n := len(all) - len(got); n != gitea.Tools {
		t.Errorf("%d tools are Gitea's, want %d", n, gitea.Tools)
	}
	for _, tool := range got {
		properties, _ := tool.InputSchema.(map[string]any)["properties"].(map[string]any)
		write := tool.Annotations == nil || !tool.Annotations.ReadOnlyHint
		if _, keyed := properties["idempotencyKey"]; keyed != write {
			t.Errorf("%s takes an idempotency key: %t, want %t", tool.Name, keyed, write)
		}
		delete(properties, "idempotencyKey")
	}
	same(t, "tools", want, got, func(tool *mcp.Tool) string { return tool.Name })
}

func listTools(t *testing.T, conn connection) (tools []*mcp.Tool) {
	t.Helper()
	for params := (mcp.ListToolsParams{}); ; {
		page := ask[mcp.ListToolsResult](t, conn, "tools/list", params)
		if problems := page.Meta["mcpgate/problems"]; problems != nil {
			t.Errorf("the list reports %v", problems)
		}
		tools, params.Cursor = append(tools, page.Tools...), page.NextCursor
		if params.Cursor == "" {
			return tools
		}
	}
}

// checkResults compares results with the servers' own.
func (d *deployment) checkResults(t *testing.T, conn connection) {
	for _, call := range []struct {
		source, tool string
		arguments    arguments
		// shows is what the call is here for.
		shows string
	}{
		{"remote", "get-tiny-image", arguments{}, `"image/png"`},
		{"local", "get-tiny-image", arguments{}, `"image/png"`},
		{"remote", "get-structured-content", arguments{"location": "Chicago"}, `"structuredContent"`},
		{"local", "get-annotated-message", arguments{"messageType": "error"}, `"audience"`},
		{"notes", "measure", arguments{"text": "naïve"}, `"com.example/unit"`},
		{"notes", "measure", arguments{"text": ""}, `"isError":true`},
		{"time", "get_current_time", arguments{"timezone": "Nowhere/Land"}, "Nowhere/Land"},
	} {
		name := call.source + "_" + call.tool
		want := render(t, ask[mcp.CallToolResult](t, d.direct[call.source], "tools/call", toolCall{call.tool, call.arguments}))
		got := render(t, ask[mcp.CallToolResult](t, conn, "tools/call", toolCall{name, call.arguments}))
		if got != want || !strings.Contains(got, call.shows) {
			t.Errorf("%s gave %s, want %s with %s", name, got, want, call.shows)
		}
	}
	// The rest of this result depends on the day.
	testkit.Contains(t, text(t, conn, "time_convert_time", arguments{"source_timezone": "UTC", "time": "12:00", "target_timezone": "Asia/Tokyo"}), "T21:00:00+09:00")
	testkit.Contains(t, text(t, conn, "gitea_userGetCurrent", arguments{}), `"login":"alice"`)
}

// render gives the JSON of a result, without what depends on the protocol's version.
func render(t *testing.T, r mcp.CallToolResult) string {
	delete(r.Meta, "io.modelcontextprotocol/serverInfo")
	return string(encode(t, &mcp.CallToolResult{Meta: r.Meta, Content: r.Content, StructuredContent: r.StructuredContent, IsError: r.IsError}))
}

// The sources that have prompts and resources.
var withResources = []string{"remote", "local", "notes"}

func (d *deployment) checkPrompts(t *testing.T, conn connection) {
	var want []*mcp.Prompt
	for _, source := range withResources {
		for _, prompt := range ask[mcp.ListPromptsResult](t, d.direct[source], "prompts/list", struct{}{}).Prompts {
			prompt.Name = source + "_" + prompt.Name
			want = append(want, prompt)
		}
	}
	same(t, "prompts", want, ask[mcp.ListPromptsResult](t, conn, "prompts/list", struct{}{}).Prompts, func(p *mcp.Prompt) string { return p.Name })

	for _, get := range []struct {
		source, prompt string
		arguments      arguments
	}{
		{"remote", "args-prompt", arguments{"city": "Oslo"}},
		{"local", "completable-prompt", arguments{"department": "Sales", "name": "Eve"}},
		{"notes", "summarize", arguments{"topic": "tides"}},
	} {
		want := ask[mcp.GetPromptResult](t, d.direct[get.source], "prompts/get", mcp.GetPromptParams{Name: get.prompt, Arguments: get.arguments})
		got := ask[mcp.GetPromptResult](t, conn, "prompts/get", mcp.GetPromptParams{Name: get.source + "_" + get.prompt, Arguments: get.arguments})
		same(t, get.prompt, want.Messages, got.Messages, func(*mcp.PromptMessage) string { return "" })
	}
	complete(t, conn, mcp.CompleteReference{Type: "ref/prompt", Name: "local_completable-prompt"}, "department", "S", "Sales", "Support")
}

func (d *deployment) checkResources(t *testing.T, conn connection) {
	var resources []*mcp.Resource
	var templates []*mcp.ResourceTemplate
	for _, source := range withResources {
		for _, r := range ask[mcp.ListResourcesResult](t, d.direct[source], "resources/list", struct{}{}).Resources {
			r.Name, r.URI = source+"_"+r.Name, source+"+"+r.URI
			resources = append(resources, r)
		}
		for _, r := range ask[mcp.ListResourceTemplatesResult](t, d.direct[source], "resources/templates/list", struct{}{}).ResourceTemplates {
			r.Name, r.URITemplate = source+"_"+r.Name, source+"+"+r.URITemplate
			templates = append(templates, r)
		}
	}
	// checkLinks adds resources to the caller's sessions.
	listed := slices.DeleteFunc(ask[mcp.ListResourcesResult](t, conn, "resources/list", struct{}{}).Resources,
		func(r *mcp.Resource) bool { return strings.Contains(r.URI, "/session/") })
	same(t, "resources", resources, listed, func(r *mcp.Resource) string { return r.URI })
	same(t, "templates", templates, ask[mcp.ListResourceTemplatesResult](t, conn, "resources/templates/list", struct{}{}).ResourceTemplates,
		func(r *mcp.ResourceTemplate) string { return r.URITemplate })

	for _, prefixed := range []string{"remote+demo://resource/static/document/features.md", "notes+notes://about", "notes+notes://topics/tides"} {
		source, uri, _ := strings.Cut(prefixed, "+")
		want := read(t, d.direct[source], uri)
		want.URI = prefixed
		if diff := cmp.Diff(want, read(t, conn, prefixed)); diff != "" {
			t.Errorf("%s (-direct +gateway):\n%s", prefixed, diff)
		}
	}
	complete(t, conn, mcp.CompleteReference{Type: "ref/resource", URI: "remote+demo://resource/dynamic/text/{resourceId}"}, "resourceId", "7", "7")
}

// checkLinks follows a link to a resource that exists in one session of one source only.
func checkLinks(t *testing.T, conn, otherCaller connection) {
	for source, otherSource := range map[string]string{"remote": "local", "local": "remote"} {
		content := rand.Text()
		made := ask[mcp.CallToolResult](t, conn, "tools/call", toolCall{source + "_gzip-file-as-resource", arguments{"name": content + ".gz", "data": "data:," + content}})
		link, ok := made.Content[0].(*mcp.ResourceLink)
		if !ok {
			t.Fatalf("%s gave %s, want a link", source, encode(t, &made))
		}
		unzipped, err := gzip.NewReader(bytes.NewReader(read(t, conn, link.URI).Blob))
		if err != nil {
			t.Fatal(err)
		}
		if got, err := io.ReadAll(unzipped); err != nil || string(got) != content {
			t.Errorf("%s holds %q, want %s (%v)", link.URI, got, content, err)
		}
		for from, reader := range map[string]connection{source: otherCaller, otherSource: conn} {
			uri := from + "+" + strings.TrimPrefix(link.URI, source+"+")
			if got := reader.send(request{"resources/read", mcp.ReadResourceParams{URI: uri}}); !strings.Contains(decode[outcome](t, got).Raised, "not found") {
				t.Errorf("%s, outside the session that made it, gave %s", uri, got)
			}
		}
	}
}

// checkKeyedWrites repeats writes to servers that do not deduplicate.
func (d *deployment) checkKeyedWrites(t *testing.T, conn connection) {
	unique := rand.Text()
	for tool, args := range map[string]arguments{
		"notes_add":              {"text": unique, "idempotencyKey": "note-" + unique},
		"gitea_issueCreateIssue": {"owner": "alice", "repo": "demo", "title": unique, "idempotencyKey": "issue-" + unique},
	} {
		if first, retry := text(t, conn, tool, args), text(t, conn, tool, args); first != retry {
			t.Errorf("%s gave %s, and its retry %s", tool, first, retry)
		}
	}
	d.wantNotes(t, unique, 1)
	issues := text(t, conn, "gitea_issueListIssues", arguments{"owner": "alice", "repo": "demo"})
	if n := strings.Count(issues, `"title":"`+unique); n != 1 {
		t.Errorf("Gitea has the issue %d times", n)
	}
}

// checkRequestForInput calls a write that first asks who signs. Only a modern client can be asked.
func (d *deployment) checkRequestForInput(t *testing.T, conn connection) {
	unique := rand.Text()
	args := arguments{"text": unique, "idempotencyKey": unique}
	if conn.Version != july2026 {
		if got := conn.call(t, toolCall{"notes_sign", args}); !strings.Contains(got.Raised, "needs input") {
			t.Errorf("a legacy client got %+v, want to hear that the tool needs input", got)
		}
		return
	}
	for range 2 {
		testkit.Contains(t, text(t, conn, "notes_sign", args), unique+", by Ada")
	}
	d.wantNotes(t, unique+", by Ada", 1)
}

func (d *deployment) searchURL() string { return strings.TrimSuffix(d.URL, "/mcp") + "/search/mcp" }

func (d *deployment) checkSearch(t *testing.T, conn connection) {
	if got, want := slices.Sorted(slices.Values(conn.Tools)), []string{"call_tool", "notes_count", "search_tools"}; !slices.Equal(got, want) {
		t.Errorf("listed %v, want %v", got, want)
	}
	for query, want := range map[string]string{
		"leave a comment on an issue":       "gitea_issueCreateComment",
		"convert a time to another zone":    "time_convert_time",
		"how long is this text? measure it": "notes_measure",
	} {
		found := result[mcp.ListToolsResult](t, conn, "search_tools", arguments{"query": query}).Tools
		i := slices.IndexFunc(found, func(tool *mcp.Tool) bool { return tool.Name == want })
		if i < 0 || i >= 5 || found[i].Description == "" || found[i].InputSchema == nil {
			t.Errorf("%q found %s, want %s in the first five", query, encode(t, found), want)
		}
	}

	callTool := func(call toolCall) mcp.CallToolResult {
		return ask[mcp.CallToolResult](t, conn, "tools/call", mcp.CallToolParams{Name: "call_tool", Arguments: call})
	}
	want := render(t, ask[mcp.CallToolResult](t, d.direct["local"], "tools/call", toolCall{"get-tiny-image", arguments{}}))
	if got := render(t, callTool(toolCall{"local_get-tiny-image", arguments{}})); got != want {
		t.Errorf("call_tool gave %s, want %s", got, want)
	}
	unique := rand.Text()
	for range 2 {
		if got := callTool(toolCall{"notes_add", arguments{"text": unique, "idempotencyKey": unique}}); got.IsError {
			t.Errorf("a write through call_tool gave %s", encode(t, &got))
		}
	}
	d.wantNotes(t, unique, 1)
}

// wantNotes asks the FastMCP server itself how often it has added a note.
func (d *deployment) wantNotes(t *testing.T, note string, want int) {
	t.Helper()
	if got := result[int](t, d.direct["notes"], "count", arguments{"text": note}); got != want {
		t.Errorf("the server has the note %q %d times, want %d", note, got, want)
	}
}

// ask sends a request that must get a result. The Go SDK's types hold the results of
// every library, so that the defaults which each fills in make no difference.
func ask[Result any](t *testing.T, conn connection, method string, params any) Result {
	t.Helper()
	got := conn.send(request{method, params})
	if raised := decode[outcome](t, got).Raised; raised != "" {
		t.Fatalf("%s %s: %s", method, encode(t, params), raised)
	}
	return decode[Result](t, got)
}

func read(t *testing.T, conn connection, uri string) *mcp.ResourceContents {
	t.Helper()
	contents := ask[mcp.ReadResourceResult](t, conn, "resources/read", mcp.ReadResourceParams{URI: uri}).Contents
	if len(contents) != 1 {
		t.Fatalf("%s has %d parts, want 1", uri, len(contents))
	}
	return contents[0]
}

func complete(t *testing.T, conn connection, ref mcp.CompleteReference, argument, typed string, want ...string) {
	t.Helper()
	params := mcp.CompleteParams{Ref: &ref, Argument: mcp.CompleteParamsArgument{Name: argument, Value: typed}}
	if got := ask[mcp.CompleteResult](t, conn, "completion/complete", params).Completion.Values; !slices.Equal(got, want) {
		t.Errorf("%s completes to %v, want %v", encode(t, params), got, want)
	}
}

// same compares two lists that must not be empty, in the order of key.
func same[T any](t *testing.T, what string, direct, gateway []T, key func(T) string) {
	t.Helper()
	if diff := cmp.Diff(direct, gateway, cmpopts.SortSlices(func(a, b T) bool { return key(a) < key(b) })); diff != "" || len(direct) == 0 {
		t.Errorf("%d %s (-direct +gateway):\n%s", len(direct), what, diff)
	}
}
