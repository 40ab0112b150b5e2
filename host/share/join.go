package share

import (
	"context"

	"mcpgate/host/api"
	"mcpgate/host/database"
	"mcpgate/host/fault"
	"mcpgate/host/tenant"
)

// Invitation returns what a new tenant must accept if it comes by an invite's URL. It is nil for no code.
func (s *Service) Invitation(code string) *tenant.Invitation {
	if code == "" {
		return nil
	}
	owner, id := s.verify(forInvite, code)
	return &tenant.Invitation{Inviter: owner, Accept: func(ctx context.Context, tx database.Session, joiner string) error {
		err := s.join(ctx, tx, owner, id, joiner)
		if fault.Is(err, fault.InviteInvalid) {
			fault.From(err).Detail += ". If you joined with it, pass the tenant_key that you were given"
		}
		return err
	}}
}

// Join has a tenant that calls at an invite's URL join, once. A joiner's client may go on using that URL after the invite has ended.
func (s *Service) Join(ctx context.Context, caller *api.Caller) error {
	if caller.Invite == "" || caller.Tenant == "" {
		return nil
	}
	owner, id := s.verify(forInvite, caller.Invite)
	if owner == caller.Tenant {
		return nil
	}
	// Most calls are not the first, and must cost no write.
	if needed, err := mustJoin(ctx, s.DB.Session, owner, id, caller.Tenant); !needed {
		return err
	}
	if err := needAllTools(caller); err != nil {
		return err
	}
	return s.DB.Write(ctx, owner, func(tx database.Session) error {
		if needed, err := mustJoin(ctx, tx, owner, id, caller.Tenant); !needed {
			return err
		}
		return s.join(ctx, tx, owner, id, caller.Tenant)
	})
}

// mustJoin is false for one who has used the invite, even if it was then removed from the group, and for a contact at an invite that takes no more.
func mustJoin(ctx context.Context, from database.Session, owner, id, joiner string) (bool, error) {
	used, err := from.Get(ctx, new(int), `SELECT 1 FROM invitees WHERE owner = $1 AND invite = $2 AND tenant = $3`, owner, id, joiner)
	if used || err != nil {
		return false, err
	}
	i, err := findInvite(ctx, from, owner, id)
	if err != nil || i.isOpen() {
		return err == nil, err
	}
	isContact, err := from.Get(ctx, new(int), `SELECT 1 FROM contacts WHERE tenant = $1 AND owner = $2`, joiner, owner)
	return !isContact && err == nil, err
}

func (i *invite) isOpen() bool { return i != nil && i.Uses < i.MaxUses }

// join spends a use of an invite. One of the transaction's subjects must be the owner.
func (s *Service) join(ctx context.Context, tx database.Session, owner, id, joiner string) error {
	i, err := findInvite(ctx, tx, owner, id)
	if err != nil {
		return err
	}
	if !i.isOpen() {
		return fault.InviteInvalid.Errorf("the invite in this URL is unknown, used up, expired or revoked; ask for another, or connect to %s", s.PublicURL+s.MCPPath)
	}
	i.Uses++
	if err := i.save(ctx, tx); err != nil {
		return err
	}
	if _, err := tx.Exec(ctx, `INSERT INTO invitees (owner, invite, tenant) VALUES ($1, $2, $3)`, owner, id, joiner); err != nil {
		return err
	}
	if err := addContact(ctx, tx, joiner, owner); err != nil {
		return err
	}
	hasTools, err := tx.Get(ctx, new(int), `SELECT 1 FROM shares WHERE owner = $1 AND group_name = $2`, owner, i.group())
	if hasTools {
		_, err = insertMember(ctx, tx, owner, i.group(), joiner)
	}
	return err
}

func addContact(ctx context.Context, tx database.Session, tenant, owner string) error {
	_, err := tx.Exec(ctx, `INSERT INTO contacts (tenant, owner) VALUES ($1, $2) ON CONFLICT DO NOTHING`, tenant, owner)
	return err
}
