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
- {name: fifth, path: /e, catalog: c.yaml, upstream: notary, auth: {keys: keys.yaml}}
`
	dir := t.TempDir()
	testkit.WriteFile(t, dir, "c.yaml", "name: c\ntools: [{name: t, description: d, route: GET /t}]")
	testkit.WriteFile(t, dir, "keys.yaml", "")
	testkit.WriteFile(t, dir, "moved.yaml", "{version: 1, keys: [{name: a, hash: 'sha256:"+strings.Repeat("a", 64)+"'}]}")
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
		{"keys.yaml", "moved.yaml", ""},
		{"{keys: keys.yaml}", "none", "fifth"},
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

// Redis holds digests of these texts.
func TestTheIdentityOfAShortFormIsStable(t *testing.T) {
	t.Chdir(t.TempDir())
	write(t, "shop.yaml", shop)
	c := load(t, "f", `endpoints:
- {name: a, path: /a, catalog: shop.yaml, upstream: {url: "http://api/v1/", headers: {X-A: True}}, auth: {identify: {path: /me, actor: {id: id}}}}
- {name: b, path: /b, catalog: shop.yaml, upstream: notary, auth: {sameAs: a}}
- {name: c, path: /c, catalog: shop.yaml, upstream: notary, auth: {identify: {url: "http://id/me", forwardKey: true, actor: {id: id}}}}
`)
	for i, want := range []string{
		`{"Path":"/a","Upstream":{"URL":"http://api/v1","Headers":{"X-A":"true"}},"Identify":{"Route":{"URL":"http://api/v1/me","Headers":{}},"ForwardKey":true,"SameAs":false,"Mapping":{"Actor":{"id":["id"]},"Policy":{}}}}`,
		`{"Path":"/b","Upstream":{"URL":"http://notary","Headers":{}},"Identify":{"Route":{"URL":"http://api/v1/me","Headers":{}},"ForwardKey":true,"SameAs":true,"Mapping":{"Actor":{"id":["id"]},"Policy":{}}}}`,
		`{"Path":"/c","Upstream":{"URL":"http://notary","Headers":{}},"Identify":{"Route":{"URL":"http://id/me","Headers":{}},"ForwardKey":true,"SameAs":false,"Mapping":{"Actor":{"id":["id"]},"Policy":{}}}}`,
	} {
		if got := c.Identity(c.Endpoints[i]); got != want {
			t.Errorf("got %s\nwant %s", got, want)
		}
	}
}

func TestNoEditOfSourcesChangesAnIdentity(t *testing.T) {
	t.Chdir(t.TempDir())
	write(t, "shop.yaml", shop)
	identity := func(name, path, sources string) string {
		c := load(t, "f", "endpoints: [{name: "+name+", path: "+path+", auth: {identify: {path: /me, actor: {id: id}}}, sources: ["+sources+"]}]")
		return c.Identity(c.Endpoints[0])
	}
	const api = `{name: api, catalog: shop.yaml, upstream: {url: "http://api"}}`
	want := identity("a", "/mcp", api)
	for _, sources := range []string{
		"{name: time, mcp: {command: [x]}}, " + api,
		`{name: other, forwardKey: false, catalog: shop.yaml, upstream: {url: "http://other", headers: {X-A: b}}}`,
	} {
		if identity("renamed", "/mcp", sources) != want {
			t.Errorf("%s has another identity", sources)
		}
	}
	if identity("a", "/other", api) == want {
		t.Error("another path has the same identity")
	}
}
