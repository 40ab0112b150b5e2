package login

import (
	"cmp"
	_ "embed"
	"net/http"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/zitadel/oidc/v3/pkg/oidc"
	"github.com/zitadel/oidc/v3/pkg/op"

	"mcpgate/host/api"
	"mcpgate/host/fault"
	"mcpgate/host/tenant"
	"mcpgate/host/web"
	"mcpgate/internal/printable"
)

//go:embed consent.html
var consentHTML string

var consentPage = web.NewPage("Connect {{.Destination}}", consentHTML)

// A consent is the data of consent.html.
type consent struct {
	*request
	Signup  tenant.Policy
	Problem string
	// Made is set once the person has made a tenant.
	Made *madeTenant
}

type madeTenant struct {
	Tenant   string `json:"tenant"`
	Key      string `json:"key"`
	ClaimURL string `json:"claim_url"`
}

// begin returns nil if it has answered the request.
func (s *Service) begin(w http.ResponseWriter, from *http.Request) *consent {
	web.AllowRedirects(w)
	r, err := s.readRequest(from)
	if err != nil {
		web.Notice(w, http.StatusBadRequest, "This sign-in cannot go on", "The request was refused: "+err.Error()+".")
		return nil
	}
	return &consent{request: r, Signup: cmp.Or(s.Signup, tenant.Open)}
}

func (s *Service) askConsent(w http.ResponseWriter, from *http.Request) {
	if c := s.begin(w, from); c != nil {
		consentPage.Render(w, http.StatusOK, c)
	}
}

// ownPagesOnly is all the defense that the forms need, since no cookie says who the person is.
var ownPagesOnly = http.NewCrossOriginProtection()

func (s *Service) takeConsent(w http.ResponseWriter, from *http.Request) {
	if ownPagesOnly.Check(from) != nil {
		web.Notice(w, http.StatusForbidden, "Another site sent this form", "Nothing was done. To sign in, start from your client.")
		return
	}
	c := s.begin(w, from)
	if c == nil {
		return
	}
	form, caller := web.Form(w, from), &api.Caller{Address: web.ClientAddress(from), Synthetic: from.Header.Get(api.SyntheticHeader)}
	var err error
	switch form.Get("action") {
	case "deny":
		s.answer(w, from, c.request, &oidc.Error{ErrorType: oidc.AccessDenied, State: c.State})
		return
	case "signup":
		c.Made, err = s.signUp(from, caller, cmp.Or(printable.Line(form.Get("name")), c.Client.Name, c.Destination()), form.Get("invite"))
	default:
		var code string
		if code, err = s.signIn(from.Context(), caller, pastedKey(form.Get("key")), c.request); err == nil {
			s.answer(w, from, c.request, &op.CodeResponseType{Code: code, State: c.State})
			return
		}
	}
	status := http.StatusOK
	if err != nil {
		status, c.Problem = explain(fault.From(err))
	}
	consentPage.Render(w, status, c)
}

// pastedKey drops what comes along when a key is copied from JSON or from a header.
func pastedKey(text string) string {
	return strings.TrimPrefix(strings.Trim(text, " \t\r\n\"',"), "Bearer ")
}

// signUp calls the tool, so that its policy and its limits hold here too.
func (s *Service) signUp(from *http.Request, caller *api.Caller, name, invite string) (made *madeTenant, _ error) {
	arguments, _ := json.Marshal(struct { // its text is valid
		Name   string `json:"name"`
		Source string `json:"source"`
		Invite string `json:"invite,omitzero"`
	}{printable.Cut(name, 190), "login", printable.Line(invite)})
	result, err := s.Parts.Find("signup").Call(from.Context(), caller, arguments)
	if err == nil {
		err = json.Unmarshal(result, &made)
	}
	return made, err
}

// explain rewords for a person the errors that are written for an agent.
func explain(failure *fault.Error) (status int, problem string) {
	switch failure.Code {
	case fault.BearerInvalid, fault.KeyRevoked, fault.KeyExpired:
		return http.StatusForbidden, "That key was not accepted. Paste the whole of the tenant's newest key."
	case fault.PermissionDenied:
		return http.StatusForbidden, "That is a delegated key. Signing in takes the tenant's own."
	case fault.RateLimited:
		return http.StatusTooManyRequests, "Your address has made too many tenants this hour. Sign in to one of them, or come back later."
	case fault.SignupClosed:
		return http.StatusForbidden, "This host takes no new tenant without an invitation from its operator."
	case fault.SignupPaused:
		return http.StatusServiceUnavailable, "The operator has paused new tenants. Sign in to one that you have, or come back later."
	case fault.Storage, fault.Internal:
		return http.StatusServiceUnavailable, "The host could not do that just now. Try again shortly."
	}
	return http.StatusForbidden, "That was refused: " + failure.Detail + "."
}
