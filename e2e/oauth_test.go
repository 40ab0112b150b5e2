package e2e

import (
	"crypto/ed25519"
	"crypto/rand"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/go-jose/go-jose/v4"

	"mcpgate/e2e/rig"
	"mcpgate/internal/testkit"
	"mcpgate/internal/testkit/fake"
)

// An issuer is a [fake.Issuer] served over TLS, which remembers the tokens that it signed.
type issuer struct {
	*fake.Upstream
	caFile string
	key    jose.JSONWebKey
	minted []string
}

func newIssuer(t *testing.T) *issuer {
	_, private, _ := ed25519.GenerateKey(nil)
	cert := testkit.NewCertificate(t, "127.0.0.1")
	i := &issuer{Upstream: fake.NewTLSUpstream(t, cert), caFile: cert.CertFile, key: jose.JSONWebKey{Key: private}}
	i.Respond(t, fake.NewIssuer(i.URL, i.key).ServeHTTP)
	return i
}

const publicURL = "https://gw.example"

// token returns a new token for the endpoint at path.
func (i *issuer) token(t *testing.T, path, subject, scope string, life time.Duration) string {
	token := fake.Sign(t, i.key, fake.Claims{
		"iss": i.URL, "aud": publicURL + path, "sub": subject, "scope": scope, "exp": time.Now().Add(life).Unix(), "jti": rand.Text(),
		"name": "Zoë 100%\r\nX-Admin: yes",
	})
	i.minted = append(i.minted, token)
	return token
}

func TestOAuth(t *testing.T) {
	t.Parallel()
	api, id, dir := fake.NewUpstream(t), newIssuer(t), t.TempDir()
	configure := func(scopes string) string {
		return writeConfig(t, dir, fmt.Sprintf(`
  - name: shop
    path: /mcp
    catalog: scoped.yaml
    upstream: &api {url: %q, headers: {Authorization: Bearer gateway}}
    auth: {oauth: {issuer: %q, caFile: %q, resource: %s/mcp, scopes: [%s], actor: {full_name: name}}}
  - {name: open, path: /open, catalog: mixed.yaml, upstream: *api, auth: {oauth: {issuer: %[2]q, caFile: %q, resource: %s/open}}}
  - {name: idle, path: /idle, catalog: shop.yaml, upstream: *api, auth: {oauth: {issuer: %[2]q, caFile: %q, resource: %s/idle}}}
  - {name: none, path: /none, catalog: shop.yaml, upstream: *api, auth: none}
`, api.URL, id.URL, id.caFile, publicURL, scopes))
	}
	gw := rig.Run(t, "--config", configure("shop"))
	as := func(subject, scope string) rig.Client {
		return gw.Client().Key(id.token(t, "/mcp", subject, scope, time.Hour))
	}
	const wellKnown = "/.well-known/oauth-protected-resource"
	checkChallenge := func(t *testing.T, r rig.Reply, parameters, path string) {
		t.Helper()
		if got, want := r.Header.Get("WWW-Authenticate"), fmt.Sprintf(`Bearer %sresource_metadata=%q`, parameters, publicURL+wellKnown+path); got != want {
			t.Errorf("the challenge is %s, want %s", got, want)
		}
		api.None(t)
	}

	t.Run("metadata", func(t *testing.T) {
		for query, repeated := range map[string]string{"": "", "?names=portable": "?names=portable", "?other": ""} {
			r := clientAt(gw, wellKnown+"/mcp"+query).With("Origin", "https://any.example").Do(t, http.MethodGet, nil)
			sameJSON(t, r.Body, fmt.Sprintf(`{"resource":%q,"resource_name":"shop","authorization_servers":[%q],
				"bearer_methods_supported":["header"],"scopes_supported":["audit","refund","shop"]}`, publicURL+"/mcp"+repeated, id.URL))
			if r.Status != http.StatusOK || r.Header.Get("Content-Type") != "application/json" || r.Header.Get("Access-Control-Allow-Origin") != "*" {
				t.Errorf("status %d with %v", r.Status, r.Header)
			}
		}
		hasStatus(t, clientAt(gw, wellKnown+"/mcp").Do(t, http.MethodOptions, nil), http.StatusNoContent)
		hasStatus(t, clientAt(gw, wellKnown+"/mcp").Call(t, "browse", `{}`), http.StatusMethodNotAllowed)
		hasStatus(t, clientAt(gw, wellKnown+"/none").Do(t, http.MethodGet, nil), http.StatusNotFound)
		api.None(t)
	})

	t.Run("every message needs a token", func(t *testing.T) {
		const missing, invalid = `scope="shop", `, `error="invalid_token", scope="shop", `
		for _, c := range []struct {
			client     rig.Client
			parameters string
		}{
			{gw.Client(), missing},
			{gw.Client().With("Authorization", "Basic YTpi"), missing},
			{clientAt(gw, "/mcp?access_token="+id.token(t, "/mcp", "ada", "shop", time.Hour)), missing},
			{gw.Client().Key("opaque"), invalid},
			{gw.Client().Key(id.token(t, "/mcp", "ada", "shop", -time.Second)), invalid},
			{gw.Client().Key(id.token(t, "/open", "ada", "shop", time.Hour)), invalid},
		} {
			for _, r := range []rig.Reply{
				c.client.RPC(t, "initialize", `{"protocolVersion":"2025-11-25"}`), c.client.RPC(t, "tools/list", `{}`), c.client.Call(t, "browse", `{}`),
			} {
				checkChallenge(t, r.Fails(t, http.StatusUnauthorized, "unauthorized"), c.parameters, "/mcp")
			}
		}
	})

	t.Run("scopes", func(t *testing.T) {
		r := as("ada", "").RPC(t, "tools/list", `{}`).Fails(t, http.StatusForbidden, "insufficient_scope")
		checkChallenge(t, r, `error="insufficient_scope", scope="shop", `, "/mcp")
		ada := as("ada", "shop audit")
		testkit.Contains(t, ada.RPC(t, "tools/list", `{}`).OK(t).Body, `"refund"`)
		r = ada.Call(t, "refund", `{}`).Fails(t, http.StatusForbidden, "insufficient_scope")
		checkChallenge(t, r, `error="insufficient_scope", scope="audit refund shop", `, "/mcp")

		as("ada", "audit refund shop").Call(t, "refund", `{"idempotencyKey":"r"}`).OK(t)
		api.One(t)
		ada.Call(t, "refund", `{"idempotencyKey":"r"}`).Fails(t, http.StatusForbidden, "insufficient_scope") // not even a replay
	})

	t.Run("a public tool takes no token, or a good one", func(t *testing.T) {
		open := clientAt(gw, "/open")
		open.RPC(t, "tools/list", `{}`).OK(t)
		open.Call(t, "join", `{}`).OK(t)
		api.One(t)
		checkChallenge(t, open.Call(t, "browse", `{}`).Fails(t, http.StatusUnauthorized, "unauthorized"), "", "/open")
		checkChallenge(t, open.Call(t, "refund", `{}`).Fails(t, http.StatusUnauthorized, "unauthorized"), `scope="audit refund", `, "/open")

		open = open.NewIdempotencyKey()
		open.Key(id.token(t, "/open", "ada", "", time.Hour)).Call(t, "join", `{}`).OK(t)
		api.One(t)
		retry := open.Key(id.token(t, "/open", "ada", "", -time.Second)).Call(t, "join", `{}`)
		checkChallenge(t, retry.Fails(t, http.StatusUnauthorized, "unauthorized"), `error="invalid_token", `, "/open")
	})

	t.Run("the upstream is told who calls", func(t *testing.T) {
		withSpoofedIdentity(as("auth0|ada", "shop read:all")).Call(t, "browse", `{}`).OK(t)
		got := api.One(t)
		checkCredentials(t, got, http.Header{
			"Authorization": {"Bearer gateway"}, "X-Mcpgate-Scopes": {"shop read:all"},
			"X-Mcpgate-Actor-Id": {"auth0|ada"}, "X-Mcpgate-Actor-Full-Name": {"Zo%C3%AB%20100%25%0D%0AX-Admin:%20yes"},
		})
		id.noTokenIn(t, fmt.Sprint(got))

		api.Respond(t, fake.JSON(http.StatusUnauthorized, `{}`)) // another token would not help
		as("ada", "shop").Call(t, "browse", `{}`).Fails(t, http.StatusOK, "platform_rejected")
		api.One(t)
	})

	t.Run("an idempotency key belongs to the actor", func(t *testing.T) {
		order := func(subject string) rig.Reply {
			return as(subject, "shop").Call(t, "order", `{"idempotencyKey":"1"}`).OK(t)
		}
		if first, other, refreshed := order("ada"), order("bob"), order("ada"); first.Replayed() || other.Replayed() || !refreshed.Replayed() {
			t.Errorf("want only the last replayed:\n%v\n%v\n%v", first, other, refreshed)
		}
		if got := api.Take(); len(got) != 2 || got[0].Header.Get("Idempotency-Key") == got[1].Header.Get("Idempotency-Key") {
			t.Errorf("want two calls with different keys: %v", got)
		}
	})

	t.Run("the keys outlast the issuer and a reload", func(t *testing.T) {
		id.Respond(t, fake.JSON(http.StatusServiceUnavailable, `{}`))
		configure("shop, more")
		testkit.Eventually(t, "the config is reloaded", func() bool { return strings.Contains(gw.Log(), "config reloaded") })
		as("ada", "shop").Call(t, "browse", `{}`).Fails(t, http.StatusForbidden, "insufficient_scope")
		as("ada", "shop more").Call(t, "browse", `{}`).OK(t)
		api.One(t)

		keyless := clientAt(gw, "/idle").Key(id.token(t, "/idle", "ada", "", time.Hour))
		keyless.Call(t, "browse", `{}`).Fails(t, http.StatusOK, "platform_api_unavailable")
		api.None(t)
	})

	testkit.Eventually(t, "the outage is logged", func() bool { return strings.Contains(gw.Log(), "keys could not be fetched") })
	testkit.Contains(t, gw.Log(), `"actor":"auth0|ada"`)
	id.noTokenIn(t, gw.Log())
}

func (i *issuer) noTokenIn(t *testing.T, text string) {
	t.Helper()
	for _, token := range i.minted {
		if signature := token[strings.LastIndex(token, "."):]; strings.Contains(text, signature[1:]) {
			t.Errorf("a token is in %.2000s", text)
		}
	}
}
