// Package claim lets a person become the owner of the tenant that their agent made, by confirming an email address.
//
// Agents pass the claim link on, so it ends up in transcripts. Owning therefore opens none of the tenant's data and gives
// no key: it keeps the tenant from expiring, shows its use of its plan, and tells the operator whom to write to.
package claim

import (
	"context"
	"log/slog"
	"net/http"
	"time"

	"mcpgate/host/api"
	"mcpgate/host/database"
	"mcpgate/host/plan"
	"mcpgate/host/secret"
)

// An Announcer sends the host's own messages to tenants.
type Announcer interface {
	Announce(ctx context.Context, tx database.Session, to []string, body string, data any) error
}

// Options configure the part.
type Options struct {
	DB       *database.DB
	Secrets  *secret.Store
	Plans    *plan.Set
	Parts    *api.Parts
	Messages Announcer
	Mail     MailOptions
	// PublicURL is the origin that people reach.
	PublicURL, SupportURL string
	Log                   *slog.Logger
}

type service struct {
	Options
	// mailer is nil if the host sends no mail. Then it gives out no claim links.
	mailer *mailer
}

// Part has the pages under /claim/, and adds claim_url and owner_verified to what a tenant is told of itself.
func Part(o Options) (api.Part, error) {
	mailer, err := newMailer(o.Mail, o.PublicURL)
	s := &service{o, mailer}
	part := api.Part{
		Introduce: s.introduce, Export: s.export, Chores: []api.Chore{api.Pruning("claim codes", s.prune)},
		Pages: map[string]http.HandlerFunc{
			"GET /claim/{token}":        s.page(s.showForm),
			"POST /claim/{token}":       s.page(s.sendCode),
			"GET /claim/verify/{code}":  s.page(s.showConfirmation),
			"POST /claim/verify/{code}": s.page(s.confirm),
			"GET /claim/owner/{token}":  s.page(s.showTenant),
			"POST /claim/owner/{token}": s.page(s.giveUp),
		},
	}
	if mailer != nil {
		part.Probes = map[string]func(context.Context) error{"claim": mailer.probe}
		part.Tools = []*api.Tool{api.Define(api.Tool{
			Name: "host.owner.reset", Write: true, Destructive: true, SecretResult: true,
			Description: "Remove the person who claimed your tenant, and replace its claim_url.",
		}, s.resetTool)}
	}
	return part, err
}

// A tenant is what claiming needs of one.
type tenant struct {
	ID       string `db:"id"`
	Name     string `db:"name"`
	Plan     string `db:"plan"`
	Disabled bool   `db:"disabled"`
	Owner    string `db:"owner_email"`
	Serial   int64  `db:"claim_serial"`
}

func load(ctx context.Context, from database.Session, id string) (t tenant, found bool, err error) {
	found, err = from.Get(ctx, &t, `SELECT id, name, plan, disabled, owner_email, claim_serial FROM tenants WHERE id = $1`, id)
	return t, found, err
}

type introduction struct {
	Verified bool   `json:"owner_verified"`
	Email    string `json:"owner_email,omitzero"`
	ClaimURL string `json:"claim_url,omitzero"`
	Hint     string `json:"claim_hint,omitzero"`
}

func (s *service) introduce(ctx context.Context, caller *api.Caller, on api.Occasion) (_ any, err error) {
	t := tenant{ID: caller.Tenant}
	if on == api.OnWhoami { // otherwise it is new
		t, _, err = load(ctx, s.DB.Session, caller.Tenant)
	}
	fields := introduction{Verified: t.Owner != ""}
	switch {
	case !caller.Has(api.OwnerOnly):
	case fields.Verified:
		fields.Email = t.Owner
	case s.mailer != nil:
		fields.ClaimURL, fields.Hint = s.claimURL(t, time.Now()), "Give claim_url to the person you work for, and to nobody else. With it they become the tenant's owner."
	}
	return fields, err
}

func (s *service) resetTool(ctx context.Context, caller *api.Caller, _ struct{}) (any, error) {
	if err := s.DB.Write(ctx, caller.Tenant, func(tx database.Session) error { return reset(ctx, tx, caller.Tenant) }); err != nil {
		return nil, err
	}
	return s.introduce(ctx, caller, api.OnWhoami)
}

// reset leaves a tenant with no owner, and ends every link that was given out for it.
func reset(ctx context.Context, tx database.Session, id string) error {
	if _, err := tx.Exec(ctx, `DELETE FROM claim_codes WHERE tenant = $1`, id); err != nil {
		return err
	}
	_, err := tx.Exec(ctx, `UPDATE tenants SET owner_email = '', claim_serial = claim_serial + 1 WHERE id = $1`, id)
	return err
}

// tell sends a tenant a message about its owner. The body must not have the address, since delegated keys may read messages.
func (s *service) tell(ctx context.Context, tx database.Session, id string, verified bool, body string) error {
	return s.Messages.Announce(ctx, tx, []string{id}, body, introduction{Verified: verified})
}

func (s *service) export(ctx context.Context, id string, to api.Archive) error {
	t, _, err := load(ctx, s.DB.Session, id)
	if err != nil || t.Owner == "" {
		return err
	}
	return to.AddJSON("owner.json", introduction{Verified: true, Email: t.Owner})
}

func (s *service) prune(ctx context.Context, now time.Time) error {
	return s.DB.Write(ctx, "claim codes", func(tx database.Session) error {
		_, err := tx.Exec(ctx, `DELETE FROM claim_codes WHERE expires_at <= $1`, now.UnixMilli())
		return err
	})
}
