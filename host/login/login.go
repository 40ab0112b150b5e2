// Package login is the OAuth authorization server for clients that can be given no key, such as chat products.
//
// A sign-in is one of its tenant's keys. Client ids, codes and tokens are signed, so the database
// holds none of them, and nothing at all until a person has shown a tenant's key.
package login

import (
	"net/http"
	"strings"
	"sync"
	"time"

	"github.com/maypok86/otter/v2"
	"github.com/modelcontextprotocol/go-sdk/oauthex"
	"github.com/rs/cors"
	"github.com/zitadel/oidc/v3/pkg/op"

	"mcpgate/host/api"
	"mcpgate/host/database"
	"mcpgate/host/secret"
	"mcpgate/host/tenant"
	"mcpgate/host/web"
)

const (
	authorizePath = api.IssuerPath + "/authorize"
	registerPath  = api.IssuerPath + "/register"
	tokenPath     = api.IssuerPath + "/token"
	revokePath    = api.IssuerPath + "/revoke"

	maxRequestBytes = 16 << 10
)

// Options are the parts that a [Service] uses.
type Options struct {
	DB      *database.DB
	Tenants *tenant.Service
	Secrets *secret.Store
	// Parts have the tool signup, which the consent page offers as far as Signup allows.
	Parts  *api.Parts
	Signup tenant.Policy
	// PublicURL has no slash at its end. Without one, nobody can sign in.
	PublicURL string
	// Off is for a host at which no key or token would work.
	Off bool
	// Transport fetches from addresses that strangers choose.
	Transport http.RoundTripper
}

// A Service is safe for concurrent use.
type Service struct {
	Options
	// documents are the clients whose ids are URLs, as lately fetched.
	documents *otter.Cache[string, *client]
}

// New returns a Service.
func New(o Options) *Service { return &Service{Options: o, documents: newDocumentCache()} }

// Part has the server's pages. What it stores is pruned and exported with the keys.
func (s *Service) Part() api.Part {
	if s.Off || s.PublicURL == "" {
		return api.Part{}
	}
	// The library logs its routes, which is no news to a host that nobody signs in to.
	tokens := sync.OnceValue(func() http.Handler {
		return op.RegisterServer(tokenServer{Service: s}, op.Endpoints{Token: op.NewEndpoint(tokenPath), Revocation: op.NewEndpoint(revokePath)}, op.WithServerCORSOptions(nil))
	})
	serveTokens := func(w http.ResponseWriter, r *http.Request) {
		web.Protect(w)
		tokens().ServeHTTP(w, r)
	}
	pages := map[string]http.HandlerFunc{"GET " + authorizePath: s.askConsent, "POST " + authorizePath: s.takeConsent}
	for pattern, page := range map[string]http.HandlerFunc{
		"GET " + api.IssuerMetadataPath: s.serveMetadata, "POST " + registerPath: s.register, "POST " + tokenPath: serveTokens, "POST " + revokePath: serveTokens,
	} {
		// None of these goes by a cookie, so a client in any site's page may call them.
		open := cors.AllowAll().Handler(http.MaxBytesHandler(page, maxRequestBytes)).ServeHTTP
		_, path, _ := strings.Cut(pattern, " ")
		pages[pattern], pages["OPTIONS "+path] = open, cors.AllowAll().HandlerFunc
	}
	return api.Part{Pages: pages}
}

func (s *Service) issuer() string { return s.PublicURL + api.IssuerPath }

func (s *Service) serveMetadata(w http.ResponseWriter, _ *http.Request) {
	web.Public(w, 5*time.Minute)
	web.JSON(w, http.StatusOK, struct {
		oauthex.AuthServerMeta
		// This hides the SDK's field, which would be written though it is empty.
		NoKeys string `json:"jwks_uri,omitzero"`
	}{AuthServerMeta: oauthex.AuthServerMeta{
		Issuer:                s.issuer(),
		AuthorizationEndpoint: s.PublicURL + authorizePath,
		RegistrationEndpoint:  s.PublicURL + registerPath,
		TokenEndpoint:         s.PublicURL + tokenPath,
		RevocationEndpoint:    s.PublicURL + revokePath,

		ScopesSupported:                        []string{string(api.Everything)},
		ResponseTypesSupported:                 responseTypes,
		ResponseModesSupported:                 []string{"query"},
		GrantTypesSupported:                    grantTypes,
		TokenEndpointAuthMethodsSupported:      []string{noSecret},
		RevocationEndpointAuthMethodsSupported: []string{noSecret},
		CodeChallengeMethodsSupported:          []string{"S256"},

		ClientIDMetadataDocumentSupported:          true,
		AuthorizationResponseIssParameterSupported: true,
	}})
}
