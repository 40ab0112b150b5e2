package config_test

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"mcpgate/internal/server/config"
	"mcpgate/internal/testkit"
)

const withSecrets = `x-shared: &headers {name: hunter2}
endpoints:
- name: corp
  path: /mcp
  auth: {identify: {url: "https://id.example.com/hunter2", headers: *headers, actor: {id: user.id}}}
  overrides: [{match: {tools: [wiki_find]}, require: actor.id == "alice", arguments: {token: '"hunter2"'}}]
  sources:
  - {name: wiki, mcp: {url: "https://wiki.example.com/?key=hunter2", headers: {path: "${SECRET}"}, timeout: 5s}}
  - {name: docs, mcp: {url: "https://${SECRET}.example.com/hunter2"}}
  - {name: other, mcp: {url: "${SECRET_URL}"}}
  - {name: time, mcp: {command: [hunter2, hunter2], env: {dir: hunter2}}}
`

func loadText(t *testing.T, dir, text string) *config.Config {
	t.Helper()
	t.Setenv("SECRET", "hunter2")
	t.Setenv("SECRET_URL", "https://hunter2.example.com")
	c, err := config.Load(testkit.WriteFile(t, dir, "mcpgate.yaml", text))
	if err != nil {
		t.Fatal(err)
	}
	return c
}

func TestShowHidesWhatMayBeASecret(t *testing.T) {
	shown := string(loadText(t, t.TempDir(), withSecrets).Show())
	if strings.Contains(shown, "hunter2") {
		t.Errorf("a secret is in %s", shown)
	}
	for _, want := range []string{`"https://wiki.example.com/[hidden]"`, `"timeout":"5s"`, `"${SECRET_URL}"`, `"env":{"dir":"[hidden]"}`, `"id":"user.id"`, `actor.id == \"alice\"`} {
		testkit.Contains(t, shown, want)
	}
}

func TestChangesAreNamedWithoutTheirValues(t *testing.T) {
	dir := t.TempDir()
	write := func(keys, tools string) {
		testkit.WriteFile(t, dir, "keys.yaml", keys)
		testkit.WriteFile(t, dir, "hr.yaml", "name: hr\ntools: ["+tools+"]")
	}
	const shop = "- {name: hr, path: /hr, catalog: hr.yaml, upstream: {url: 'https://hr.example.com'}, auth: {keys: keys.yaml}}\n"
	key := func(name, digit, more string) string {
		return "\n- {name: " + name + ", uid: " + name + ", hash: 'sha256:" + strings.Repeat(digit, 64) + "'" + more + "}"
	}
	write("version: 1\nkeys:"+key("ann", "1", "")+key("bob", "2", ""), "{name: a, description: A., route: GET /a}, {name: b, description: B., route: GET /b}")
	before := loadText(t, dir, withSecrets+shop)
	write("version: 1\nkeys:"+key("ann", "3", "")+key("cy", "4", ""), "{name: a, description: A., route: GET /a}, {name: b, description: B., route: GET /c}")
	after := loadText(t, dir, strings.NewReplacer("key=hunter2", "key=hunter3", "{name: hunter2}", "{name: hunter3}", "name: docs", "name: manual").Replace(withSecrets)+shop)

	want := []string{
		"endpoints.corp.auth.identify.headers.name changed", "endpoints.corp.sources.manual added", "endpoints.corp.sources.wiki.mcp.url changed",
		"endpoints.corp.sources.docs removed", "keys.yaml: key ann rotated", "keys.yaml: key cy added", "keys.yaml: key bob removed", "hr/hr: tool b changed",
	}
	if diff := cmp.Diff(want, after.ChangesSince(before)); diff != "" {
		t.Error(diff)
	}
	if got := after.ChangedFiles(before); len(got) != 3 || len(after.ChangedFiles(after)) != 0 {
		t.Errorf("the changed files are %q", got)
	}
}

func TestMistakesInLockAndAudit(t *testing.T) {
	dir := t.TempDir()
	testkit.WriteFile(t, dir, "a.lock", `{"lockVersion":1,"sources":{}}`)
	const server = "auth: none, sources: [{name: s, mcp: {command: [s]}}]"
	for endpoints, want := range map[string]string{
		"lock: absent.lock, " + server:                                        "write it with `mcpgate lock --config",
		"lock: mcpgate.yaml, " + server:                                       "is not valid JSON",
		"lock: a.lock, auth: none, catalog: builtin:notary, upstream: notary": "this endpoint has none",
		"lock: a.lock, " + server + "}, {name: b, path: /b, lock: a.lock, " + strings.Replace(server, "[s]", "[t]", 1): "a different source named s",
		"audit: {actor: [team]}, " + server: "callers have no attributes",
		"audit: {actor: [team]}, " + strings.Replace(server, "none", "{identify: {url: 'https://a.example', actor: {id: id}}}", 1): "does not map actor.team",
	} {
		_, err := config.Load(testkit.WriteFile(t, dir, "mcpgate.yaml", "endpoints: [{name: a, path: /a, "+endpoints+"}]"))
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", endpoints, err, want)
		}
	}
}
