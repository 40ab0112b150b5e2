package hostfile

import (
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"golang.org/x/text/encoding/unicode"
	"pgregory.net/rapid"

	"mcpgate/internal/jsontree"
	"mcpgate/internal/testkit"
)

func TestMain(m *testing.M) {
	_ = flag.Set("rapid.seed", "1") // A seed on the command line replaces this one.
	m.Run()
}

type texts = map[string]string

func importFile(t rapid.TB, workspace, text string) *Result {
	t.Helper()
	if !Is([]byte(text)) {
		t.Fatalf("not taken for a host's file: %s", text)
	}
	f, err := Parse("mcp.json", []byte(text))
	if err != nil {
		t.Fatal(err)
	}
	return f.Import(Options{Workspace: workspace, Port: "8083"})
}

func importEntry(t rapid.TB, workspace, entry string) *Result {
	t.Helper()
	return importFile(t, workspace, `{"inputs": [{"id": "zone", "default": "eu"}], "servers": {"s": `+entry+`}}`)
}

func TestEachHostsLayout(t *testing.T) {
	const servers = `{"s": {"command": "x"}}`
	commented := "// mine\r\n{\"servers\": /* all */ {\"s\": {\"command\": \"x\",},},\r\n} // end"
	utf16, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(commented)
	for _, text := range []string{
		`{"mcpServers": ` + servers + `, "note": "swagger: 2.0, and \"openapi\": \"3.0\" \ud83d"}`,
		`{"editor.tabSize": 2, "editor.tabSize": 4, "mcp": {"servers": ` + servers + `}}`,
		`{"mcp.servers": ` + servers + `}`,
		`{"settings": {"mcp": {"servers": ` + servers + `}}}`,
		`{"projects": {"/": {"mcpServers": ` + servers + `}, "/etc": {"mcpServers": ` + servers + `}}}`,
		`{"projects": {"/": {"mcpServers": {"s": {"command": "x"}, "off": {"command": "y"}}, "disabledMcpServers": ["off"]}}}`,
		commented, "\ufeff" + commented, utf16,
	} {
		want := []Source{{Name: "s", Command: []string{"x"}, Dir: "/"}}
		if diff := cmp.Diff(want, importFile(t, "/", text).Sources, cmpopts.EquateEmpty()); diff != "" {
			t.Errorf("%s: %s", text, diff)
		}
	}
	for _, spec := range []string{`{"servers": [], "openapi": "3.1.0"}`, `{"swagger": 2.0}`, "{openapi: 3.0.3}", "openapi: 3.0.3"} {
		if Is([]byte(spec)) {
			t.Errorf("%s is taken for a host's file", spec)
		}
	}
}

func TestMistakesInAFileQuoteNoValue(t *testing.T) {
	for text, want := range map[string]string{
		"{\"servers\": {\n\"s\": {\"command\": hunter2}}}": "line 2",
		`{"servers": {"s": {"command": "C:\hunter2"}}}`:    "not doubled",
		"```json\n{\"servers\": {\"hunter2\": {}}}\n```":   "outside the braces",
		`{"servers": "hunter2"}`:                           "the field servers has the wrong type",
		`{"servers": {}, "token": "hunter2"}`:              "no server under",
		"{\"servers\": {\"hunter2\xe9\": {}}}":             "save it as UTF-8",
	} {
		if _, err := Parse("mcp.json", []byte(text)); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%s: %v", text, err)
		}
	}
}

func TestEntries(t *testing.T) {
	workspace := t.TempDir()
	testkit.WriteFile(t, workspace, ".env", "\ufeff# mine\r\nexport A='b c'\r\nGONE=1\r\nPORT=1\r\n")
	for name, c := range map[string]struct {
		entry    string
		want     Source
		values   texts
		required []string
	}{
		"plain text stays": {
			entry: `{"command": "npx", "args": ["-y", "@modelcontextprotocol/server-filesystem@1.2.0", "/Users/me/My Files", "--port", 80, "--mode=read-only", "https://example.com/v1"],
				"env": {"TZ": "Europe/Paris", "DEBUG": true}}`,
			want: Source{
				Command: []string{"npx", "-y", "@modelcontextprotocol/server-filesystem@1.2.0", "/Users/me/My Files", "--port", "80", "--mode=read-only", "https://example.com/v1"},
				Env:     texts{"TZ": "Europe/Paris", "DEBUG": "true"},
			},
		},
		"secret arguments": {
			entry:  `{"command": "x", "args": ["--api-key", "abc", "--token=def", "postgres://me:pw@db/a", "-k", "ghi", "-pjkl", "--tenant", "hunter2", "--no-auth", "--verbose"]}`,
			want:   Source{Command: []string{"x", "--api-key", "${MCP_S_API_KEY}", "--token=${MCP_S_TOKEN}", "${MCP_S_ARG}", "-k", "${MCP_S_K}", "${MCP_S_ARG_2}", "--tenant", "${MCP_S_TENANT}", "--no-auth", "--verbose"}},
			values: texts{"MCP_S_API_KEY": "abc", "MCP_S_TOKEN": "def", "MCP_S_ARG": "postgres://me:pw@db/a", "MCP_S_K": "ghi", "MCP_S_ARG_2": "-pjkl", "MCP_S_TENANT": "hunter2"},
		},
		"references": {
			entry:    `{"command": "~/bin/x", "env": {"A": "${A}", "B": "${env:B}", "C": "${C:-c}", "D": "${input:api-key}", "E": "${input:zone}", "F": "${C:-other}", "G": "${not one}", "H": "${MCP_S_G}"}}`,
			want:     Source{Command: []string{"${HOME}/bin/x"}, Env: texts{"A": "${A}", "B": "${B}", "C": "${C}", "D": "${MCP_INPUT_API_KEY}", "E": "${MCP_INPUT_ZONE}", "F": "${MCP_S_C}", "G": "${MCP_S_G_2}", "H": "${MCP_S_G}"}},
			values:   texts{"C": "c", "MCP_INPUT_ZONE": "eu", "MCP_S_C": "other", "MCP_S_G_2": "${not one}"},
			required: []string{"A", "B", "MCP_INPUT_API_KEY", "MCP_S_G"},
		},
		"envFile": {
			entry:  `{"command": "x", "envFile": "${workspaceFolder}/.env", "env": {"GONE": null, "PORT": 2}}`,
			want:   Source{Command: []string{"x"}, Env: texts{"A": "${MCP_S_A}", "PORT": "2"}},
			values: texts{"MCP_S_A": "b c"},
		},
		"docker": {
			entry:    `{"command": "docker", "args": ["run", "-i", "-e", "TOKEN", "-e", "OUTER", "-e", "PIN=1234", "--rm", "mcp/time:latest"], "env": {"TOKEN": "t"}}`,
			want:     Source{Command: []string{"docker", "run", "-i", "-e", "TOKEN", "-e", "OUTER", "-e", "PIN=${MCP_S_PIN}", "--rm", "mcp/time:latest"}, Env: texts{"TOKEN": "${MCP_S_TOKEN}", "OUTER": "${OUTER}"}},
			values:   texts{"MCP_S_TOKEN": "t", "MCP_S_PIN": "1234"},
			required: []string{"OUTER"},
		},
		"a script reads its own environment": {
			entry:  `{"command": "sh", "args": ["-c", "x \"${T}\""], "env": {"T": "a\"b"}}`,
			want:   Source{Command: []string{"sh", "-c", "${MCP_S_C}"}, Env: texts{"T": "${MCP_S_T}"}},
			values: texts{"MCP_S_C": `x "${T}"`, "MCP_S_T": `a"b`},
		},
		"a line through cmd": {entry: `{"command": "cmd /c npx -y x"}`, want: Source{Command: []string{"npx", "-y", "x"}}},
		"secrets in a URL": {
			entry:  `{"serverUrl": "https://me:p%40ss@example.com/s/Zm9vYmFy12/token/abc/mcp/?team=a é&x9Yz#f", "headers": {"X-Key": "k", "Content-Type": "application/json"}}`,
			want:   Source{URL: "https://example.com/s/${MCP_S_PATH}/token/${MCP_S_PATH_2}/mcp/?team=${MCP_S_TEAM}&${MCP_S_QUERY}", Headers: texts{"Authorization": "Basic ${MCP_S_AUTHORIZATION}", "X-Key": "${MCP_S_X_KEY}"}},
			values: texts{"MCP_S_PATH": "Zm9vYmFy12", "MCP_S_PATH_2": "abc", "MCP_S_TEAM": "a%20%C3%A9", "MCP_S_QUERY": "x9Yz", "MCP_S_AUTHORIZATION": "bWU6cEBzcw==", "MCP_S_X_KEY": "k"},
		},
		"references in a URL": {
			entry:    `{"type": "http", "url": "${BASE:-https://example.com}/sse", "headers": {"Authorization": "Bearer ${KEY}"}}`,
			want:     Source{URL: "${BASE}/sse", Headers: texts{"Authorization": "Bearer ${KEY}"}},
			values:   texts{"BASE": "https://example.com"},
			required: []string{"KEY"},
		},
		"mcp-remote": {
			entry:  `{"command": "npx", "args": ["-y", "mcp-remote@latest", "http://localhost:9000/mcp", "--header", "Authorization:${H}"], "env": {"H": "Bearer abc"}}`,
			want:   Source{URL: "http://localhost:9000/mcp", Headers: texts{"Authorization": "Bearer ${MCP_S_AUTHORIZATION}"}},
			values: texts{"MCP_S_AUTHORIZATION": "abc"},
		},
		"mcp-remote that translates SSE": {
			entry: `{"command": "npx", "args": ["mcp-remote", "https://example.com/sse"]}`,
			want:  Source{Command: []string{"npx", "mcp-remote", "https://example.com/sse"}},
		},
	} {
		t.Run(name, func(t *testing.T) {
			c.want.Name = "s"
			if c.want.URL == "" {
				c.want.Dir = workspace
			}
			got := importEntry(t, workspace, c.entry)
			got.Notes, got.Required = nil, slices.DeleteFunc(got.Required, func(name string) bool { return name == "HOME" })
			if diff := cmp.Diff(&Result{Sources: []Source{c.want}, Values: c.values, Required: c.required}, got, cmpopts.EquateEmpty()); diff != "" {
				t.Error(diff)
			}
		})
	}
}

func TestAServerFromARegistryGetsAHint(t *testing.T) {
	for entry, want := range map[string]string{
		`{"command": "npx", "args": ["-y", "@a/b@1.2.3", "x"]}`: `package: "@a/b@1.2.3"`,
		`{"command": "uvx", "args": ["Mcp_Time@latest"]}`:       `package: "pypi:mcp-time==VERSION"`,
		`{"command": "uvx", "args": ["--from", "x", "y"]}`:      "",
		`{"command": "npx", "args": ["./local"]}`:               "",
	} {
		if got := fmt.Sprint(importEntry(t, t.TempDir(), entry).Notes); !strings.Contains(got, want) || want == "" && got != "[]" {
			t.Errorf("%s: %s", entry, got)
		}
	}
}

func TestWhatIsLeftOut(t *testing.T) {
	for entry, want := range map[string]string{
		`{"command": "x", "disabled": true}`:                                      "disabled",
		`{"type": "sse", "url": "https://example.com/hunter2"}`:                   "HTTP+SSE",
		`{"url": "https://example.com/sse?key=hunter2"}`:                          "HTTP+SSE",
		`{"url": "wss://example.com/hunter2"}`:                                    "http:// or https://",
		`{"url": "http://localhost:8083/mcp?names=portable"}`:                     "this gateway",
		`{"command": "/bin/mcpgate", "args": ["bridge", "http://[::1]:8083/"]}`:   "this gateway",
		`{"command": "npx", "args": ["mcp-remote", "http://127.0.0.1:8083/mcp"]}`: "this gateway",
		`{"command": "x", "args": "--key hunter2"}`:                               "the field args",
		`{"command": "x", "args": ["${command:pick}", "--key", "hunter2"]}`:       "only the editor",
		`{"command": "x --key 'hunter2'"}`:                                        "move the arguments",
		`{"command": "x", "cwd": "absent"}`:                                       "not a folder",
		`{"command": "x", "envFile": "absent"}`:                                   "cannot be read",
		`{"url": "https://example.com", "headers": {"Key: hunter2": ""}}`:         "one of its headers",
		`{"url": "https://example.com:99999"}`:                                    "not a valid",
		`{"command": "KEY=hunter2 x"}`:                                            "move any NAME=value",
		`{}`:                                                                      "neither",
		`"hunter2"`:                                                               "not an object",
	} {
		r := importEntry(t, t.TempDir(), entry)
		if report := fmt.Sprint(r); len(r.Sources) > 0 || !strings.Contains(report, want) || strings.Contains(report, "hunter2") {
			t.Errorf("%s: %s", entry, report)
		}
	}
}

func TestNames(t *testing.T) {
	long := strings.Repeat("a", 41)
	var entries, got []string
	for _, name := range []string{"1st", "My Café", "a b", "a-b", "a_B", long, long + "b", "io.github/x", "日本"} {
		entries = append(entries, `"`+name+`": {"command": "x"}`)
	}
	for _, source := range importFile(t, "/", `{"servers": {`+strings.Join(entries, ",")+`}}`).Sources {
		got = append(got, source.Name)
	}
	if diff := cmp.Diff([]string{"mcp-1st", "My-Cafe", "a-b-2", "a-b", "a_B-3", long[:40], long[:38] + "-2", "io-github-x", "mcp"}, got); diff != "" {
		t.Error(diff)
	}
}

func TestWorkspace(t *testing.T) {
	t.Setenv("HOME", "/home/me")
	current, _ := os.Getwd()
	for file, want := range (texts{"/p/.mcp.json": "/p", "/p/.vscode/settings.json": "/p", "/home/me/.cursor/mcp.json": current, "a/.cursor/mcp.json": filepath.Join(current, "a")}) {
		if got, err := Workspace(file); got != want || err != nil {
			t.Errorf("%s: %s, %v", file, got, err)
		}
	}
}

// Wherever a token is, it leaves the config, and the variables give the command back exactly.
func TestTokensMoveAndCommandsSurvive(t *testing.T) {
	places := []string{"%s", "-x%s", "--%s", "--opt=%s", "NAME=%s", "%s=1", "%s==", "a:%s", "/srv/%s", "https://%s.example.com", "https://example.com/%s", "x://h/?a=%s", `{"a": "%s"}`}
	rapid.Check(t, func(t *rapid.T) {
		token := rapid.StringMatching(`[a-zA-Z0-9]{6,12}[0-9][a-zA-Z]{2}[a-zA-Z0-9]{6,12}`).Draw(t, "token")
		noise := rapid.StringMatching(`[-a-z$ "'\\#=\n:]{0,6}`).Draw(t, "noise")
		placed := fmt.Sprintf(rapid.SampledFrom(places).Draw(t, "place"), token)
		want := []string{"x", noise, placed}
		r := importEntry(t, "/", fmt.Sprintf(`{"command": "x", "args": [%s, %s], "env": {"DATA_DIR": %[2]s}}`, []byte(jsontree.Encode(noise)), []byte(jsontree.Encode(placed))))
		if strings.Contains(fmt.Sprint(r.Sources, r.Notes), token) {
			t.Fatalf("the token stays in %v", r.Sources)
		}
		for i, arg := range r.Sources[0].Command {
			if got := os.Expand(arg, func(name string) string { return r.Values[name] }); got != want[i] {
				t.Fatalf("%q came back as %q", want[i], got)
			}
		}
	})
}
