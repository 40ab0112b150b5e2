//go:build outside

package importing

import (
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/go-json-experiment/json"

	"mcpgate/e2e/rig"
	"mcpgate/internal/testkit"
)

// TestGitea is the worked example of docs/import.md.
func TestGitea(t *testing.T) {
	url, token := startGitea(t)
	config := importSpec(t, url+"/swagger.v1.json", url, "--identify", "/api/v1/user")
	if out, err := rig.Command(t, "check", config).CombinedOutput(); err != nil || !strings.Contains(string(out), "464 tools") {
		t.Fatalf("%v\n%s", err, out)
	}
	gateway := rig.Run(t, "--config", config)
	session := connect(t, gateway.URL, token)

	mustCall(t, session, "createCurrentUserRepo", arguments{"name": "demo"})
	issue := arguments{"owner": "demo", "repo": "demo", "title": "Only once", "idempotencyKey": "issue-1"}
	if first, retry := mustCall(t, session, "issueCreateIssue", issue), mustCall(t, session, "issueCreateIssue", issue); first != retry {
		t.Errorf("the retry gave %s, and the first try %s", retry, first)
	}
	expectIssues := func(want int) {
		t.Helper()
		listed := mustCall(t, session, "issueListIssues", arguments{"owner": "demo", "repo": "demo", "state": "all"})
		var issues []struct{}
		if err := json.Unmarshal([]byte(listed), &issues); err != nil || len(issues) != want || strings.Count(listed, `"title":"Only once"`) != want {
			t.Fatalf("want %d issues, got %s (%v)", want, listed, err)
		}
	}
	expectIssues(1)

	// Gitea does not deduplicate, so it was the gateway that did.
	delete(issue, "idempotencyKey")
	mustCall(t, session, "issueCreateIssue", issue)
	expectIssues(2)

	file := arguments{"owner": "demo", "repo": "demo", "filepath": "docs/a b.txt", "content": "aGk="}
	if created := mustCall(t, session, "repoCreateFile", file); !strings.Contains(created, `"path":"docs/a b.txt"`) {
		t.Errorf("a path with a slash gave %s", created)
	}
	if reply := gateway.Client().Key("not-a-token").Call(t, "userGetCurrent", `{}`); reply.Status != http.StatusUnauthorized {
		t.Errorf("a wrong token got status %d", reply.Status)
	}
	inspect(t, gateway.URL, 464)
}

// startGitea runs a Gitea on loopback that makes no outgoing request, and returns a token of the user demo.
func startGitea(t *testing.T) (url, token string) {
	dir, address, bin := t.TempDir(), testkit.FreeAddress(), tool(t, "importing/gitea/bin")
	_, port, _ := net.SplitHostPort(address)
	settings := testkit.WriteFile(t, dir, "app.ini", strings.Replace(testkit.ReadFile(t, "testdata/gitea.ini"), "3000", port, 1))
	gitea := func(args ...string) *exec.Cmd {
		cmd := exec.Command(filepath.Join(bin, "gitea"), append([]string{"--work-path", dir, "--config", settings}, args...)...)
		cmd.Env = append(os.Environ(), "PATH="+bin+string(filepath.ListSeparator)+os.Getenv("PATH"), "HOME="+dir)
		return cmd
	}
	for _, step := range []string{
		"migrate",
		"admin user create --username demo --email demo@example.com --random-password --must-change-password=false",
		"admin user generate-access-token --username demo --scopes all --raw",
	} {
		out, err := gitea(strings.Fields(step)...).CombinedOutput()
		if err != nil {
			t.Fatalf("gitea %s: %v; `make gitea` installs it\n%s", step, err, out)
		}
		token = regexp.MustCompile(`(?m)^[0-9a-f]{40}$`).FindString(string(out)) // among lines of its log
	}
	url = "http://" + address
	testkit.Launch(t, gitea("web")).Await(t, "Gitea is healthy", func() bool {
		response, err := http.Get(url + "/api/healthz")
		return err == nil && response.Body.Close() == nil && response.StatusCode == http.StatusOK
	})
	return url, token
}

func tool(t testing.TB, name string) string {
	return filepath.Join(testkit.Root(t), ".tools", name)
}

// inspect has the official Inspector lint every schema. A warning fails too.
func inspect(t testing.TB, url string, tools int) {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), tool(t, "conda/bin/node"), "../outside/node/node_modules/.bin/mcp-inspector", "--cli", url,
		"--transport", "http", "--stored-auth-only", "--format", "json", "--method", "tools/list", "--strict")
	// These keep it away from the keychain and the browser.
	cmd.Env = append(os.Environ(), "HOME="+t.TempDir(), "MCP_INSPECTOR_SECRET_STORE=memory", "MCP_AUTO_OPEN_ENABLED=false")
	var findings strings.Builder
	cmd.Stderr = &findings
	out, err := cmd.Output()
	if err != nil || strings.Contains(findings.String(), "inputSchema") {
		t.Fatalf("the Inspector: %v\n%s", err, &findings)
	}
	var listed struct {
		Result struct {
			Tools []struct{} `json:"tools"`
		} `json:"result"`
	}
	if err := json.Unmarshal(out, &listed); err != nil || len(listed.Result.Tools) != tools {
		t.Errorf("the Inspector saw %d tools, want %d (%v)", len(listed.Result.Tools), tools, err)
	}
}
