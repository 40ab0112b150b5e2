package rig

import (
	"context"
	"fmt"
	"net/http"
	"net/url"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/auth"
	"github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/modelcontextprotocol/go-sdk/oauthex"
)

// Callback is where a test's OAuth client has people sent back. Nothing listens there.
const Callback = "http://127.0.0.1/callback"

// SDKTransportWithOAuth is [SDKTransport] for a client that knows only the URL. It registers itself, and has browse visit the issuer.
func SDKTransportWithOAuth(t testing.TB, url string, browse auth.AuthorizationCodeFetcher) mcp.Transport {
	handler, err := auth.NewAuthorizationCodeHandler(&auth.AuthorizationCodeHandlerConfig{
		DynamicClientRegistrationConfig: &auth.DynamicClientRegistrationConfig{
			Metadata: &oauthex.ClientRegistrationMetadata{RedirectURIs: []string{Callback}, TokenEndpointAuthMethod: "none"},
		},
		AuthorizationCodeFetcher: browse,
	})
	if err != nil {
		t.Fatal(err)
	}
	return &mcp.StreamableClientTransport{Endpoint: url, OAuthHandler: handler}
}

// SentBack reads the response that sends a person back to the client.
func SentBack(response *http.Response) (*auth.AuthorizationResult, error) {
	last, err := response.Location()
	if err != nil || !last.Query().Has("code") {
		return nil, fmt.Errorf("the issuer ended with %s, to %v", response.Status, last)
	}
	query := last.Query()
	return &auth.AuthorizationResult{Code: query.Get("code"), State: query.Get("state"), Iss: query.Get("iss")}, nil
}

// ConsentWith does what a person does on the host's consent page, who has a tenant's key.
func ConsentWith(key string) auth.AuthorizationCodeFetcher {
	return func(_ context.Context, page *auth.AuthorizationArgs) (*auth.AuthorizationResult, error) {
		browser := http.Client{CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}
		response, err := browser.PostForm(page.URL, url.Values{"key": {key}})
		if err != nil {
			return nil, err
		}
		defer response.Body.Close()
		return SentBack(response)
	}
}
