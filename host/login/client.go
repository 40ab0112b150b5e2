package login

import (
	"encoding/base64"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/modelcontextprotocol/go-sdk/oauthex"
	"github.com/zitadel/oidc/v3/pkg/oidc"
	"github.com/zitadel/oidc/v3/pkg/op"

	"mcpgate/host/web"
	"mcpgate/internal/printable"
	"mcpgate/mcpcore"
)

// Every client is public, since a secret that anyone can register for proves nothing.
const noSecret = string(oidc.AuthMethodNone)

var (
	responseTypes = []string{string(oidc.ResponseTypeCode)}
	grantTypes    = []string{string(oidc.GrantTypeCode), string(oidc.GrantTypeRefreshToken)}
)

const (
	clientPrefix = "hostclient_"
	// maxClientIDBytes leaves room in a URL for the rest of a request.
	maxClientIDBytes = 2 << 10
	maxNameBytes     = 80
)

// A client is what it says of itself.
type client struct {
	// The library's other methods are for OpenID Connect, which is not served.
	op.Client `json:"-"`

	ID        string   `json:"-"`
	Name      string   `json:"name,omitzero"`
	Redirects []string `json:"to"`
	// Publisher is the host of its metadata document. It is empty for a client that has registered.
	Publisher string `json:"-"`
}

func newClient(id string, m *oauthex.ClientRegistrationMetadata) *client {
	return &client{ID: id, Name: printable.Cut(printable.Line(m.ClientName), maxNameBytes), Redirects: m.RedirectURIs}
}

func (c *client) GetID() string          { return c.ID }
func (c *client) RedirectURIs() []string { return c.Redirects }
func (*client) DevMode() bool            { return false }

// ApplicationType allows an app's own scheme, and any port on loopback.
func (*client) ApplicationType() op.ApplicationType { return op.ApplicationTypeNative }

func (*client) GrantTypes() []oidc.GrantType {
	return []oidc.GrantType{oidc.GrantTypeCode, oidc.GrantTypeRefreshToken}
}

// browserSchemes lead to no app, or run as a page.
var browserSchemes = []string{"about", "blob", "data", "file", "filesystem", "ftp", "javascript", "vbscript", "view-source", "ws", "wss"}

// parseRedirect refuses an address to which no code may go, or which a person could not judge.
func parseRedirect(uri string) (*url.URL, error) {
	to, err := url.Parse(uri)
	_, loopback := op.HTTPLoopbackOrLocalhost(uri)
	var problem string
	switch {
	case err != nil || !to.IsAbs() || !isPlain(uri) || !isPlain(to.Host) || to.User != nil || strings.Contains(uri, "#"):
		problem = "must be a whole URL in ASCII, without a user or a fragment"
	case to.Scheme == "https" && to.Hostname() == "", to.Scheme == "http" && !loopback, slices.Contains(browserSchemes, to.Scheme):
		problem = "must use https, http on loopback, or an app's own scheme"
	default:
		return to, nil
	}
	return nil, fmt.Errorf("the redirect URI %s %s", mcpcore.Quote(uri), problem)
}

// isPlain keeps out letters that look like others, and the backslash, which browsers take for a slash.
func isPlain(text string) bool {
	return !strings.ContainsFunc(text, func(r rune) bool { return r <= ' ' || r > '~' || r == '\\' })
}

// register stores nothing: a client's id is its signed metadata.
func (s *Service) register(w http.ResponseWriter, r *http.Request) {
	refuse := func(code string, why error) {
		web.JSON(w, http.StatusBadRequest, &oauthex.ClientRegistrationError{ErrorCode: code, ErrorDescription: why.Error()})
	}
	var asked oauthex.ClientRegistrationMetadata
	if json.UnmarshalRead(r.Body, &asked) != nil || len(asked.RedirectURIs) == 0 {
		refuse("invalid_client_metadata", fmt.Errorf("the body must be a JSON object of at most %d bytes, with the list redirect_uris", maxRequestBytes))
		return
	}
	for _, uri := range asked.RedirectURIs {
		if _, err := parseRedirect(uri); err != nil {
			refuse("invalid_redirect_uri", err)
			return
		}
	}
	c := newClient("", &asked)
	encoded, _ := json.Marshal(c) // its text is valid
	if c.ID = s.sign(clientPrefix, base64.RawURLEncoding.EncodeToString(encoded)); len(c.ID) > maxClientIDBytes {
		refuse("invalid_client_metadata", errors.New("the redirect_uris are too long together; register fewer"))
		return
	}
	web.JSON(w, http.StatusCreated, &oauthex.ClientRegistrationResponse{ClientID: c.ID, ClientRegistrationMetadata: oauthex.ClientRegistrationMetadata{
		ClientName: c.Name, RedirectURIs: c.Redirects, TokenEndpointAuthMethod: noSecret, GrantTypes: grantTypes, ResponseTypes: responseTypes,
	}})
}

func (s *Service) registeredClient(id string) (*client, error) {
	c := &client{ID: id}
	text, _ := s.verify(clientPrefix, id)
	if encoded, err := base64.RawURLEncoding.DecodeString(text); err != nil || json.Unmarshal(encoded, c) != nil {
		return nil, errors.New("this host does not know the client; remove the connection from it, and add it again")
	}
	return c, nil
}
