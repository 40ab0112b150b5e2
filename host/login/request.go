package login

import (
	"encoding/base64"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/zitadel/oidc/v3/pkg/oidc"
	"github.com/zitadel/oidc/v3/pkg/op"
	"github.com/zitadel/schema"

	"mcpgate/host/api"
	"mcpgate/host/web"
	"mcpgate/internal/origin"
	"mcpgate/internal/printable"
	"mcpgate/internal/violation"
	"mcpgate/mcpcore"
)

// A request is a client's, for authorization. It travels in the consent page's URL, and is checked at each step.
type request struct {
	oidc.AuthRequest
	Client *client
	To     *url.URL
	// Granted are the scopes that the client asked for, or else all.
	Granted []api.Scope
}

var queryDecoder = func() *schema.Decoder {
	d := schema.NewDecoder()
	d.IgnoreUnknownKeys(true)
	return d
}()

// readRequest returns errors for a person to read. They are never sent to the redirect URI:
// anyone can register one, so that would make this page forward to any site without a click.
func (s *Service) readRequest(from *http.Request) (_ *request, err error) {
	r, query := &request{}, from.URL.Query()
	if queryDecoder.Decode(&r.AuthRequest, query) != nil || r.ClientID == "" || r.RedirectURI == "" {
		return nil, errors.New("it needs a client_id and a redirect_uri; start from your client, by adding " + s.PublicURL + api.LoginPath + " to it")
	}
	if r.To, err = parseRedirect(r.RedirectURI); err != nil {
		return nil, err
	}
	challenge, err := base64.RawURLEncoding.DecodeString(r.CodeChallenge)
	switch {
	case r.ResponseType != oidc.ResponseTypeCode:
		return nil, errors.New("its response_type must be code")
	case err != nil || len(challenge) != 32 || r.CodeChallengeMethod != oidc.CodeChallengeMethodS256:
		return nil, errors.New("it needs PKCE: a code_challenge, and the code_challenge_method S256")
	}
	if err := s.checkResources(r.Resource); err != nil {
		return nil, err
	}
	if r.Client, err = s.findClient(from.Context(), r.ClientID); err != nil {
		return nil, err
	}
	if op.ValidateAuthReqRedirectURI(r.Client, r.RedirectURI, r.ResponseType) != nil {
		return nil, fmt.Errorf("the redirect URI %s is not one of the client's", mcpcore.Quote(r.RedirectURI))
	}
	r.Granted, err = readScopes(strings.Join(query["scope"], " "))
	return r, err
}

// customaryScopes are those that clients send to any server. They ask for nothing in particular.
var customaryScopes = []string{"openid", "profile", "email", "offline_access", "claudeai"}

// readScopes never takes a request for something that it does not know as one for everything.
func readScopes(list string) ([]api.Scope, error) {
	list = strings.ReplaceAll(list, ",", " ")
	granted, ours := api.ParseScopes(list), strings.Fields(api.JoinScopes(api.Scopes()))
	for name := range strings.FieldsSeq(list) {
		if slices.Contains(ours, name) || slices.Contains(customaryScopes, name) {
			continue
		}
		if len(granted) == 0 || strings.Contains(name, ":") || violation.SimilarName(strings.ToLower(printable.Cut(name, 100)), ours) != "" {
			return nil, fmt.Errorf("the scope %s is not one of this host's, which are: %s", mcpcore.Quote(name), strings.Join(ours, ", "))
		}
	}
	if len(granted) == 0 || granted[0] == api.Everything {
		return []api.Scope{api.Everything}, nil
	}
	return granted, nil
}

// checkResources allows only the one that tokens are good for. A query, such as names=portable, makes no other.
func (s *Service) checkResources(resources []string) error {
	own, err := url.Parse(s.PublicURL + api.LoginPath)
	if err != nil {
		return err
	}
	for _, resource := range resources {
		if u, err := url.Parse(resource); err != nil || !origin.Same(u, own) || strings.TrimSuffix(u.Path, "/") != own.Path || u.Fragment != "" {
			return fmt.Errorf("this host gives tokens for %s, and not for the resource %s; connect to that URL", own, mcpcore.Quote(resource))
		}
	}
	return nil
}

// answer sends the person back to the client, with a code or an error.
func (s *Service) answer(w http.ResponseWriter, from *http.Request, r *request, response any) {
	to, err := op.AuthResponseURLWithIssuer(r.RedirectURI, r.ResponseType, oidc.ResponseModeQuery, response, oidc.NewEncoder(), s.issuer())
	if err != nil {
		panic(err) // the URI has been parsed, and the responses are the library's
	}
	web.Protect(w)
	http.Redirect(w, from, to, http.StatusSeeOther)
}

// Local reports whether the code goes to a program on the person's own device, of which nothing can be checked.
func (r *request) Local() bool {
	_, loopback := op.HTTPLoopbackOrLocalhost(r.RedirectURI)
	return loopback || r.To.Scheme != "https"
}

// Destination is the host that gets the code, or the scheme of an app.
func (r *request) Destination() string {
	if r.To.Scheme == "https" || r.To.Scheme == "http" {
		return strings.ToLower(r.To.Hostname())
	}
	return r.To.Scheme + "://"
}
