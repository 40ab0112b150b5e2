//go:build outside

package outside

import (
	"context"
	"encoding/base64"
	"fmt"
	"net/http"
	"net/http/cookiejar"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/auth"
	"golang.org/x/oauth2/clientcredentials"

	"mcpgate/e2e/rig"
	"mcpgate/internal/testkit"
	"mcpgate/internal/testkit/fake"
)

// TestOAuth gives each SDK nothing but the endpoint's URL. From the first 401 it
// must find the provider, register, get a token, and later get one with more scopes.
// At /opaque the gateway introspects those, and gets a token of its own for the API.
func TestOAuth(t *testing.T) {
	t.Parallel()
	address := testkit.FreeAddress()
	resource, api, dir := "http://"+address+"/mcp", fake.NewUpstream(t), t.TempDir()
	opaque, other := "http://"+address+"/opaque", "https://other.example/opaque"
	provider := testkit.Launch(t, command(t, node, "node/provider.ts", resource, resource+"?names=portable", opaque, other, api.URL))
	provider.Await(t, "the provider listens", func() bool { return provider.Printed("Issuer") != "" })
	testkit.WriteVolume(t, dir, map[string]string{
		"mcpgate.yaml": fmt.Sprintf(`endpoints:
  - name: shop
    path: /mcp
    catalog: shop.yaml
    upstream: {url: %q}
    auth: {oauth: {issuer: %q, resource: %q, scopes: [shop]}}
  - name: opaque
    path: /opaque
    names: portable
    catalog: shop.yaml
    upstream:
      url: %[1]q
      oauth: {tokenUrl: "%[2]s/token", clientId: gateway, clientSecret: %[5]q, resource: %[1]q, scopes: [shop]}
    auth:
      oauth:
        issuer: %[2]q
        resource: %[4]q
        scopes: [shop]
        introspection: {url: "%[2]s/token/introspection", clientId: gateway, clientSecret: %[5]q}
`, api.URL, provider.Printed("Issuer"), resource, opaque, clientSecret),
		"shop.yaml": `name: shop
tools:
  - {name: shop.browse, description: Reads., route: GET /things}
  - {name: shop.refund, description: Needs a scope., route: POST /refunds, scopes: [refund]}
`,
	})
	rig.Run(t, "--listen", address, "--config", filepath.Join(dir, "mcpgate.yaml"))

	for name, c := range map[string]client{
		"Go":                 {connect: goSDKWithOAuth, version: july2026},
		"TypeScript 1":       {connect: relay(node, "node/oauth.ts", "1"), version: november2025},
		"TypeScript 2":       {connect: relay(node, "node/oauth.ts", "2"), version: november2025},
		"TypeScript 2, auto": {connect: relay(node, "node/oauth.ts", "auto"), version: july2026},
	} {
		portable := []string{"shop_browse", "shop_refund"}
		for target, tools := range map[string][]string{"/mcp": {"shop.browse", "shop.refund"}, "/mcp?names=portable": portable, "/opaque": portable} {
			t.Run(name+target, func(t *testing.T) {
				conn := c.connect(t, "http://"+address+target, "")
				if conn.Version != c.version || !slices.Equal(conn.Tools, tools) {
					t.Fatalf("negotiated %s, and listed %v", conn.Version, conn.Tools)
				}
				for i, want := range [][]string{{"shop"}, {"refund", "shop"}} {
					result[struct{}](t, conn, tools[i], arguments{})
					got := api.One(t).Header
					scopes := slices.Sorted(strings.FieldsSeq(got.Get("X-Mcpgate-Scopes")))
					if got.Get("X-Mcpgate-Actor-Id") != "ada" || !slices.Equal(scopes, want) {
						t.Errorf("%s came with %v, want ada with the scopes %v", tools[i], got, want)
					}
					if target == "/opaque" {
						testkit.Contains(t, payloadOf(got.Get("Authorization")), `"client_id":"gateway"`, `"aud":"`+api.URL+`"`, `"scope":"shop"`)
					} else if got.Get("Authorization") != "" {
						t.Errorf("%s came with a token", tools[i])
					}
				}
			})
		}
	}

	t.Run("an active token for another API", func(t *testing.T) {
		token, err := (&clientcredentials.Config{
			ClientID: "gateway", ClientSecret: clientSecret, TokenURL: provider.Printed("Issuer") + "/token",
			Scopes: []string{"shop"}, EndpointParams: map[string][]string{"resource": {other}},
		}).Token(t.Context())
		if err != nil {
			t.Fatal(err)
		}
		refusal := rig.NewClient(opaque).Key(token.AccessToken).Call(t, "shop_browse", "{}").Fails(t, http.StatusUnauthorized, "unauthorized")
		testkit.Contains(t, refusal.Body, other)
	})
}

const clientSecret = "a secret: 100%+"

// payloadOf returns the claims of a JWT, as text.
func payloadOf(jwt string) string {
	_, rest, _ := strings.Cut(jwt, ".")
	encoded, _, _ := strings.Cut(rest, ".")
	payload, _ := base64.RawURLEncoding.DecodeString(encoded)
	return string(payload)
}

func goSDKWithOAuth(t *testing.T, url, _ string) connection {
	return connectGoSDK(t, rig.SDKTransportWithOAuth(t, url, browse), "")
}

// browse does what a person's browser would, and stops short of the callback.
func browse(_ context.Context, page *auth.AuthorizationArgs) (*auth.AuthorizationResult, error) {
	jar, _ := cookiejar.New(nil)
	browser := http.Client{Jar: jar, CheckRedirect: func(next *http.Request, _ []*http.Request) error {
		if strings.HasPrefix(next.URL.String(), rig.Callback) {
			return http.ErrUseLastResponse
		}
		return nil
	}}
	response, err := browser.Get(page.URL)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	return rig.SentBack(response)
}
