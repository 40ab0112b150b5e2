package config_test

import (
	"strings"
	"testing"

	"mcpgate/internal/server/config"
	"mcpgate/internal/testkit"
)

func TestWhatChangesAnIdentity(t *testing.T) {
	const original = `endpoints:
- {name: first, path: /a, catalog: c.yaml, upstream: {url: "http://api/v1", headers: {X-Tenant: one}}, auth: {identify: {path: /me, actor: {id: id}}}}
- {name: second, path: /b, catalog: c.yaml, upstream: notary, auth: {sameAs: first}}
- {name: third, path: /c, catalog: c.yaml, upstream: notary, auth: {oauth: {issuer: "https://issuer", resource: "https://gw/c"}}}
- {name: fourth, path: /d, catalog: c.yaml, upstream: notary, auth: {spiffe: {allow: ["spiffe://x/*", "spiffe://y/*"]}}}
`
	dir := t.TempDir()
	testkit.WriteFile(t, dir, "c.yaml", "name: c\ntools: [{name: t, description: d, route: GET /t}]")
	load := func(text string) *config.Config {
		c, err := config.Load(testkit.WriteFile(t, dir, "mcpgate.yaml", text))
		if err != nil {
			t.Fatal(err)
		}
		return c
	}
	before := load(original)
	for _, tc := range []struct{ old, next, changed string }{
		{"first", "renamed", ""},
		{"path: /a,", "path: /a/, sessions: true, limits: {inFlight: 3},", ""},
		{`"spiffe://x/*", "spiffe://y/*"`, `"spiffe://y/*", "spiffe://x/*"`, ""},
		{"path: /a", "path: /z", "first"},
		{"X-Tenant: one", "X-Tenant: two", "first"},
		{"api/v1", "api/v2", "first second"},
		{"/me", "/you", "first second"},
		{"id: id", "id: email", "first second"},
		{"{sameAs: first}", "none", "second"},
		{"//issuer", "//other", "third"},
		{"//y/", "//z/", "fourth"},
	} {
		after := load(strings.ReplaceAll(original, tc.old, tc.next))
		var changed []string
		for i, e := range before.Endpoints {
			if before.Identity(e) != after.Identity(after.Endpoints[i]) {
				changed = append(changed, e.Name)
			}
		}
		if strings.Join(changed, " ") != tc.changed {
			t.Errorf("%s in place of %s changed %q, want %q", tc.next, tc.old, changed, tc.changed)
		}
	}
}
