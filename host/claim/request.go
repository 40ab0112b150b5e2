package claim

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"mcpgate/host/credential"
	"mcpgate/host/database"
	"mcpgate/host/web"
	"mcpgate/internal/printable"
)

const codeLifetime = 30 * time.Minute

// A form is the data of form.html.
type form struct {
	tenant
	// Typed is what the person entered, and Problem why no mail was sent.
	Typed, Problem string
	SentTo         string
}

func (t tenant) refuseClaim() error {
	switch {
	case t.Disabled:
		return errDisabled
	case t.Owner != "":
		return errOwned
	}
	return nil
}

func (s *service) openUnclaimed(ctx context.Context, from database.Session, r *http.Request) (tenant, error) {
	t, err := s.open(ctx, from, forClaiming, r)
	switch {
	case err != nil:
		return t, err
	case s.mailer == nil:
		return t, errNoMail
	}
	return t, t.refuseClaim()
}

func (s *service) showForm(w http.ResponseWriter, r *http.Request) error {
	t, err := s.openUnclaimed(r.Context(), s.DB.Session, r)
	if err == nil {
		formPage.Render(w, http.StatusOK, form{tenant: t})
	}
	return err
}

// sendCode sends the mail while the person waits, so that the page can say what became of it, and the code is never stored.
func (s *service) sendCode(w http.ResponseWriter, r *http.Request) error {
	ctx := r.Context()
	t, err := s.openUnclaimed(ctx, s.DB.Session, r)
	if err != nil {
		return err
	}
	typed := web.Form(w, r).Get("email")
	askAgain := func(status int, problem string) error {
		formPage.Render(w, status, form{tenant: t, Typed: typed, Problem: problem})
		return nil
	}
	address, problem := readAddress(typed)
	if problem != "" {
		return askAgain(http.StatusBadRequest, problem)
	}

	code, now := credential.New(""), time.Now()
	err = s.DB.Write(ctx, t.ID, func(tx database.Session) error {
		if _, err := s.openUnclaimed(ctx, tx, r); err != nil { // the link may have been withdrawn since
			return err
		}
		if err := countMail(ctx, tx, now, t.ID, web.Subscriber(web.ClientAddress(r)), address); err != nil {
			return err
		}
		_, err := tx.Exec(ctx, `INSERT INTO claim_codes (hash, tenant, email, expires_at) VALUES ($1, $2, $3, $4)`,
			credential.Digest(code), t.ID, address, now.Add(codeLifetime).UnixMilli())
		return err
	})
	if limited, ok := errors.AsType[*tooManyMails](err); ok {
		w.Header().Set("Retry-After", strconv.Itoa(int(limited.until.Sub(now).Seconds())+1))
		wait := humanize.RelTime(now, limited.until.Add(time.Minute), "", "")
		return askAgain(http.StatusTooManyRequests, fmt.Sprintf("%s Look for one in your spam folder, or try again in about %s.", limited, strings.TrimSpace(wait)))
	} else if err != nil {
		return err
	}

	switch err := s.mail(ctx, address, "Confirm that you own the tenant "+t.ID, fmt.Sprintf(codeMail, s.PublicURL, t.ID, code)); {
	case errors.Is(err, errRecipientRefused):
		return askAgain(http.StatusBadRequest, "The mail server refuses this address. Check its spelling, or use another.")
	case err != nil:
		return askAgain(http.StatusServiceUnavailable, "The mail could not be sent, through no fault of yours. Try again in a few minutes.")
	}
	formPage.Render(w, http.StatusOK, form{tenant: t, SentTo: forPeople(address)})
	return nil
}

// codeMail has nothing that a tenant chose, not even its name, since anyone can have it sent to anyone.
const codeMail = `Someone entered this address at %[1]s to claim the tenant %[2]s, which an AI agent made there.

If that was you, open this link within 30 minutes, and confirm:

%[1]s/claim/verify/%[3]s

If it was not, ignore this mail. Nothing happens unless you confirm.
`

// mail logs a failure, which only the operator can mend.
func (s *service) mail(ctx context.Context, to, subject, body string) error {
	err := s.mailer.send(ctx, to, subject, body)
	if err != nil && ctx.Err() == nil {
		s.Log.WarnContext(ctx, "a mail could not be sent", "error", strings.ReplaceAll(err.Error(), to, printable.Hidden))
	}
	return err
}

type tooManyMails struct {
	why   string
	until time.Time
}

func (e *tooManyMails) Error() string { return e.why }

// countMail keeps the form from being a way to send spam. The longest wait comes first.
func countMail(ctx context.Context, tx database.Session, now time.Time, tenant, client, address string) error {
	recipient := credential.Digest(mailboxOf(address))
	for _, limit := range []struct {
		subject string
		window  time.Duration
		most    int64
		why     string
	}{
		{recipient, 24 * time.Hour, 10, "This address has been sent too many mails today."},
		{recipient, time.Hour, 5, "This address has been sent too many mails."},
		{tenant, time.Hour, 5, "Too many mails have been sent for this tenant."},
		{client, time.Hour, 10, "Too many mails have been asked for from your network."},
	} {
		counter := database.Counter{Subject: limit.subject, Name: "claim mails in " + limit.window.String(), Window: limit.window}
		total, err := counter.Add(ctx, tx, now, 1)
		if err != nil {
			return err
		}
		if total > limit.most {
			return &tooManyMails{limit.why, counter.ResetsAt(now)}
		}
	}
	return nil
}
