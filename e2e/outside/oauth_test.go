//go:build outside

package outside

import (
	"context"
	"fmt"
	"net/http"
	"net/http/cookiejar"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/auth"
	"github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/modelcontextprotocol/go-sdk/oauthex"

	"mcpgate/e2e/rig"
	"mcpgate/internal/testkit"
	"mcpgate/internal/testkit/fake"
)

// TestOAuth gives each SDK nothing but the endpoint's URL. From the first 401 it
// must find the provider, register, get a token, and later get one with more scopes.
func TestOAuth(t *testing.T) {
	t.Parallel()
	address := testkit.FreeAddress()
	resource, api, dir := "http://"+address+"/mcp", fake.NewUpstream(t), t.TempDir()
	provider := testkit.Launch(t, command(t, node, "node/provider.ts", resource, resource+"?names=portable"))
	provider.Await(t, "the provider listens", func() bool { return provider.Printed("Issuer") != "" })
	testkit.WriteVolume(t, dir, map[string]string{
		"mcpgate.yaml": fmt.Sprintf(`endpoints:
  - name: shop
    path: /mcp
    catalog: shop.yaml
    upstream: {url: %q}
    auth: {oauth: {issuer: %q, resource: %q, scopes: [shop]}}
`, api.URL, provider.Printed("Issuer"), resource),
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
		for query, tools := range map[string][]string{"": {"shop.browse", "shop.refund"}, "?names=portable": {"shop_browse", "shop_refund"}} {
			t.Run(name+query, func(t *testing.T) {
				conn := c.connect(t, resource+query, "")
				if conn.Version != c.version || !slices.Equal(conn.Tools, tools) {
					t.Fatalf("negotiated %s, and listed %v", conn.Version, conn.Tools)
				}
				for i, want := range [][]string{{"shop"}, {"refund", "shop"}} {
					result[struct{}](t, conn, tools[i], arguments{})
					got := api.One(t).Header
					scopes := slices.Sorted(strings.FieldsSeq(got.Get("X-Mcpgate-Scopes")))
					if got.Get("X-Mcpgate-Actor-Id") != "ada" || !slices.Equal(scopes, want) || got.Get("Authorization") != "" {
						t.Errorf("%s came with %v, want ada with the scopes %v and no token", tools[i], got, want)
					}
				}
			})
		}
	}
}

const callback = "http://127.0.0.1/callback"

func goSDKWithOAuth(t *testing.T, url, _ string) connection {
	handler, err := auth.NewAuthorizationCodeHandler(&auth.AuthorizationCodeHandlerConfig{
		DynamicClientRegistrationConfig: &auth.DynamicClientRegistrationConfig{
			Metadata: &oauthex.ClientRegistrationMetadata{RedirectURIs: []string{callback}, TokenEndpointAuthMethod: "none"},
		},
		AuthorizationCodeFetcher: browse,
	})
	if err != nil {
		t.Fatal(err)
	}
	return connectGoSDK(t, &mcp.StreamableClientTransport{Endpoint: url, OAuthHandler: handler}, "")
}

// browse does what a person's browser would, and stops short of the callback.
func browse(_ context.Context, page *auth.AuthorizationArgs) (*auth.AuthorizationResult, error) {
	jar, _ := cookiejar.New(nil)
	browser := http.Client{Jar: jar, CheckRedirect: func(next *http.Request, _ []*http.Request) error {
		if strings.HasPrefix(next.URL.String(), callback) {
			return http.ErrUseLastResponse
		}
		return nil
	}}
	response, err := browser.Get(page.URL)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	last, err := response.Location()
	if err != nil || !last.Query().Has("code") {
		return nil, fmt.Errorf("the provider ended with %s, to %v", response.Status, last)
	}
	query := last.Query()
	return &auth.AuthorizationResult{Code: query.Get("code"), State: query.Get("state"), Iss: query.Get("iss")}, nil
}
