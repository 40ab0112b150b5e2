package e2e

import (
	jsonv1 "encoding/json"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"mcpgate/e2e/rig"
	"mcpgate/internal/testkit"
	"mcpgate/internal/testkit/fake"
	"mcpgate/mcpcore"
)

func TestReviewThroughTheSDK(t *testing.T) {
	t.Parallel()
	saved := func(description string) string {
		return `{"pages":[{"request_json":"{\"jsonrpc\":\"2.0\",\"id\":1,\"method\":\"tools/list\"}",` +
			`"response_json":"{\"jsonrpc\":\"2.0\",\"id\":1,\"result\":{\"tools\":[{\"name\":\"a\",\"description\":\"` + description + `\"}]}}"}]}`
	}
	calls := map[string]struct{ arguments, decision string }{
		"assess_service_grant": {
			`{"before":"*","after":"mcp://*","required_type":"mcp","required_name":"weather"}`,
			`{"status":"ELIGIBLE","reason":"SUBSET_AND_REQUIRED_REQUEST_PRESERVED","invalid_field":"","subset_rule_id":"OLD_GLOBAL",
			"required_observed":true,"required_before_match":true,"required_after_match":true}`,
		},
		"assess_service_grant_change": {
			`{"before":"*","after":"mcp://a","required_requests":[{"type":"mcp","name":"a"},{"type":"mcp","name":"b"}]}`,
			`{"status":"REFUSED","reason":"REQUIRED_REQUEST_REMOVED","invalid_field":"","subset_rule_id":"OLD_GLOBAL","invalid_index":-1,
			"request_count":2,"checked_count":2,"all_preserved":false,"supported_subset":true,
			"first_counterexample":1,"counterexample_before_match":true,"counterexample_after_match":false}`,
		},
		"gooo_compare_alias_origin": {
			`{"target_alias":"find","before":[{"server":"docs","original_name":"search","exposed_name":"find"}],
			"after":[{"server":"issues","original_name":"search","exposed_name":"find"}]}`,
			`{"state":"ORIGIN_CHANGED","reason":"DIFFERENT_DECLARED_ORIGIN","before_index":0,"after_index":0,
			"conflict_catalog":"","conflict_first_index":-1,"conflict_second_index":-1,"execution_authorized":false}`,
		},
		"gooo_compare_saved_tool_definitions": {
			`{"target_name":"a","before":` + saved("Reads.") + `,"after":` + saved("Writes.") + `}`,
			`{"state":"OBSERVED_DEFINITION_CHANGED","reason":"SELECTED_DESCRIPTOR_BYTES_DIFFER",
			"before_page_coverage":"COMPLETE","before_coverage_reason":"OBSERVED_PAGE_CHAIN_COMPLETE","before_problem_page_index":-1,"before_index":0,
			"after_page_coverage":"COMPLETE","after_coverage_reason":"OBSERVED_PAGE_CHAIN_COMPLETE","after_problem_page_index":-1,"after_index":0,
			"definition_relation":"DIFFERENT_OBSERVED","annotation_relation":"SAME_OBSERVED","origin_relation":"NOT_ASSESSED",
			"authorization_relation":"NOT_ASSESSED","behavior_equivalence_proven":false,"execution_authorized":false}`,
		},
	}
	for _, version := range []string{"2026-07-28", "2025-11-25"} {
		t.Run(version, func(t *testing.T) {
			transport := &mcp.CommandTransport{Command: exec.Command(testkit.Binary(t), "review")}
			session := rig.ConnectSDK(t, transport, version)
			listed, err := session.ListTools(t.Context(), nil)
			if negotiated := session.InitializeResult().ProtocolVersion; err != nil || negotiated != version || len(listed.Tools) != len(calls) {
				t.Fatalf("in %s: %v, %v", negotiated, listed, err)
			}
			for _, tool := range listed.Tools {
				call := func(arguments string) *mcp.CallToolResult {
					result, err := session.CallTool(t.Context(), &mcp.CallToolParams{Name: tool.Name, Arguments: jsontext.Value(arguments)})
					if err != nil {
						t.Fatal(err)
					}
					return result
				}
				if result := call(`{"before":null}`); !result.IsError || result.StructuredContent != nil || !tool.Annotations.ReadOnlyHint {
					t.Errorf("%s: %+v, %+v", tool.Name, result, tool.Annotations)
				}
				result := call(calls[tool.Name].arguments)
				text := result.Content[0].(*mcp.TextContent).Text
				structured, _ := jsonv1.Marshal(result.StructuredContent) // The SDK decodes numbers into that package's type.
				sameJSON(t, string(structured), text)
				sameJSON(t, string(mcpcore.Select(structured, []string{"facts"})), calls[tool.Name].arguments)
				sameJSON(t, string(mcpcore.Select(structured, []string{"decision"})), calls[tool.Name].decision)
				if got := mcpcore.SelectText(structured, []string{"bindings", "version"}); got != session.InitializeResult().ServerInfo.Version {
					t.Errorf("the bindings name the version %q", got)
				}
			}
		})
	}
}

func TestDiffInAPipeline(t *testing.T) {
	t.Parallel()
	gw := rig.Run(t, "--api-url", fake.NewUpstream(t).URL)
	list := gw.Client().Post(t, `{"jsonrpc":"2.0","id":1,"method":"tools/list"}`).Body
	saved := testkit.WriteFile(t, t.TempDir(), "approved.json", list)
	const notes = "testdata/notes.yaml"
	for _, c := range []struct {
		command string
		code    int
		says    string
	}{
		{`$SAVED $URL`, 0, "No changes."},
		{`builtin:kenwea "$URL?names=portable"`, 0, "No changes."},
		{`<(sed s/kenwea.wallet.getBalance/gone/g $SAVED) $URL`, 2, "gone: was removed"},
		{`$SAVED $URL/nothing`, 1, "cannot use NEW"},
		{`<(sed s/GET/HEAD/ ` + notes + `) ` + notes, 2, "another route"},
		{`<(sed s/1s/2s/ ` + notes + `) ` + notes, 3, "cut from 2s to 1s"},
		{`<(sed s/1s/2s/ ` + notes + `) ` + notes + ` --fail-on breaking`, 0, "cut from 2s to 1s"},
		{`<(sed s/Read/Get/ ` + notes + `) ` + notes, 0, "+ Read one note."},
		{`<(sed s/Read/Get/ ` + notes + `) ` + notes + ` --fail-on any`, 3, "+ Read one note."},
	} {
		cmd := exec.Command("bash", "-c", `"$0" diff `+c.command, testkit.Binary(t))
		cmd.Env = []string{"PATH=" + os.Getenv("PATH"), "SAVED=" + saved, "URL=" + gw.URL, "MCPGATE_API_KEY=" + fake.AgentKey}
		out, _ := cmd.CombinedOutput()
		if cmd.ProcessState.ExitCode() != c.code || !strings.Contains(string(out), c.says) || strings.Contains(string(out), fake.AgentKey) {
			t.Errorf("diff %s: want %d and %q, got %v:\n%s", c.command, c.code, c.says, cmd.ProcessState, out)
		}
	}
}
