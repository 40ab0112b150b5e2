package claim

import (
	"context"
	"fmt"
	"net/http"
	"time"

	"mcpgate/host/credential"
	"mcpgate/host/database"
	"mcpgate/host/web"
)

// A pending claim is one whose code has been mailed. It is the data of confirm.html.
type pending struct {
	tenant
	Email string
}

// EmailShown is the address as its holder knows it.
func (p pending) EmailShown() string { return forPeople(p.Email) }

func openCode(ctx context.Context, from database.Session, hash string) (pending, error) {
	var code struct {
		Tenant string `db:"tenant"`
		Email  string `db:"email"`
	}
	found, err := from.Get(ctx, &code, `SELECT tenant, email FROM claim_codes WHERE hash = $1 AND expires_at > $2`, hash, time.Now().UnixMilli())
	claim := pending{Email: code.Email}
	if found {
		claim.tenant, found, err = load(ctx, from, code.Tenant)
	}
	switch {
	case err != nil:
		return claim, err
	case !found:
		return claim, errDeadCode
	}
	return claim, claim.refuseClaim()
}

// showConfirmation changes nothing, since mail scanners open every link.
func (s *service) showConfirmation(w http.ResponseWriter, r *http.Request) error {
	claim, err := openCode(r.Context(), s.DB.Session, credential.Digest(fromPath(r, "code")))
	if err == nil {
		confirmPage.Render(w, http.StatusOK, claim)
	}
	return err
}

func (s *service) confirm(w http.ResponseWriter, r *http.Request) error {
	// After a double click the browser drops this request, and only the mail brings the owner's link.
	ctx, hash := context.WithoutCancel(r.Context()), credential.Digest(fromPath(r, "code"))
	claim, err := openCode(ctx, s.DB.Session, hash)
	if err != nil {
		return err
	}
	err = s.DB.Write(ctx, claim.ID, func(tx database.Session) error {
		if _, err := openCode(ctx, tx, hash); err != nil { // someone else may have been first
			return err
		}
		if _, err := tx.Exec(ctx, `DELETE FROM claim_codes WHERE hash = $1`, hash); err != nil {
			return err
		}
		if _, err := tx.Exec(ctx, `UPDATE tenants SET owner_email = $1, expires_at = NULL WHERE id = $2`, claim.Email, claim.ID); err != nil {
			return err
		}
		return s.tell(ctx, tx, claim.ID, true, "A person has claimed this tenant, and host.whoami shows their address to its own key. If you do not work for them, call host.owner.reset.")
	})
	if err != nil {
		return err
	}
	link := s.ownerURL(claim.tenant)
	if s.mailer != nil {
		_ = s.mail(ctx, claim.Email, "You own the tenant "+claim.ID, fmt.Sprintf(ownerMail, s.PublicURL, claim.ID, link)) // the page has the link too
	}
	web.Protect(w)
	http.Redirect(w, r, link, http.StatusSeeOther)
	return nil
}

const ownerMail = `You now own the tenant %[2]s at %[1]s.

Keep this mail. Its link shows the tenant's plan and what it has used, and lets you give the tenant up:

%[3]s
`
