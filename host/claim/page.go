package claim

import (
	_ "embed"
	"errors"
	"net/http"

	"mcpgate/host/fault"
	"mcpgate/host/web"
)

var (
	//go:embed form.html
	formSource string
	//go:embed confirm.html
	confirmSource string
	//go:embed owner.html
	ownerSource string
	//go:embed parts.html
	partsSource string

	formPage    = web.NewPage("Claim {{.ID}}", partsSource+formSource)
	confirmPage = web.NewPage("Confirm your claim of {{.ID}}", partsSource+confirmSource)
	ownerPage   = web.NewPage("Your tenant {{.ID}}", partsSource+ownerSource)
)

// A refusal is an error that a person is shown.
type refusal struct {
	status      int
	title, text string
}

func (r *refusal) Error() string { return r.title }

const askForALink = "Ask your agent for a new one, which is claim_url in the result of host.whoami."

var (
	errUnknownLink   = &refusal{http.StatusNotFound, "This link is not valid", "It may have been cut short when it was copied. Open the whole link, exactly as you got it."}
	errExpiredLink   = &refusal{http.StatusGone, "This link has expired", "It worked for 7 days. " + askForALink}
	errWithdrawnLink = &refusal{http.StatusGone, "This link has been withdrawn", "The agent replaced it, or the tenant's owner gave the tenant up. " + askForALink}
	errTenantGone    = &refusal{http.StatusGone, "This tenant no longer exists", "It was erased, or it expired while it was still empty. Your agent can sign up again."}
	errDisabled      = &refusal{http.StatusForbidden, "This tenant is disabled", "It cannot be claimed unless the host's operator enables it again."}
	errNoMail        = &refusal{http.StatusServiceUnavailable, "This host no longer sends mail", "No tenant can be claimed until its operator sets that up again. Your agent can go on working."}
	errOwned         = &refusal{http.StatusConflict, "This tenant has an owner",
		"If that is you, the link to its page is in the mail that you got after confirming. If it should be you, ask your agent to call host.owner.reset, which gives a new claim link."}
	errDeadCode = &refusal{http.StatusGone, "This link no longer works",
		"It works once, for 30 minutes. If you have confirmed already, a second mail has the link to your tenant's page. If not, open the link from your agent again to get a new one."}
)

// page turns a handler's error into a page.
func (s *service) page(handle func(http.ResponseWriter, *http.Request) error) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		err := handle(w, r)
		if refused, ok := errors.AsType[*refusal](err); ok {
			web.Notice(w, refused.status, refused.title, refused.text)
		} else if err != nil && r.Context().Err() == nil {
			s.Log.ErrorContext(r.Context(), "the host failed", "during", r.Pattern, "error", fault.From(err).Cause)
			web.Notice(w, http.StatusServiceUnavailable, "The host cannot do this now", "Reload this page in a minute.")
		}
	}
}
