package share

import (
	"context"
	"regexp"
	"slices"
	"time"

	"mcpgate/host/api"
	"mcpgate/host/database"
	"mcpgate/host/fault"
	"mcpgate/host/plan"
)

const (
	// Those who join with an invite are a group, whose name is this and the invite's id.
	invitePrefix = "invite:"
	// ofInvite is the condition that a share or a member is of such a group.
	ofInvite = `group_name LIKE '` + invitePrefix + `%'`

	standingUses = 100
	// firstStanding is the id of a standing invite that has no row yet, so that an empty tenant stays empty.
	firstStanding = "0"
	// maxUsedUp is how many used-up invites are kept. Their joiners may still list tools at their URLs.
	maxUsedUp = 100
)

// An invite is a row of the table invites.
type invite struct {
	Owner   string `db:"owner"`
	ID      string `db:"id"`
	Uses    int64  `db:"uses"`
	MaxUses int64  `db:"max_uses"`
	// ExpiresAt is nil for a standing invite.
	ExpiresAt *int64 `db:"expires_at"`
	KeyID     string `db:"key_id"`
}

// unended is the condition that an invite, other than the standing one, is an owner's ($1) and has not ended at a time ($2).
var unended = `owner = $1 AND expires_at > $2 AND ` + keyLasts("invites", "$2")

func newStanding(owner string) invite {
	return invite{Owner: owner, ID: newID(), MaxUses: standingUses}
}

func (i invite) group() string { return invitePrefix + i.ID }

func (i invite) save(ctx context.Context, tx database.Session) error {
	_, err := tx.Exec(ctx, `INSERT INTO invites (owner, id, uses, max_uses, expires_at, key_id) VALUES ($1, $2, $3, $4, $5, $6)
		ON CONFLICT (owner, id) DO UPDATE SET uses = excluded.uses`, i.Owner, i.ID, i.Uses, i.MaxUses, i.ExpiresAt, i.KeyID)
	return err
}

// standingInvite returns the one that every tenant has. It shares no tool.
func standingInvite(ctx context.Context, from database.Session, owner string) (invite, error) {
	var standing invite
	found, err := from.Get(ctx, &standing, `SELECT * FROM invites WHERE owner = $1 AND expires_at IS NULL`, owner)
	if !found {
		standing = invite{Owner: owner, ID: firstStanding, MaxUses: standingUses}
	}
	return standing, err
}

// findInvite returns one that may be used up. It is nil if it has ended, or its owner is disabled or gone.
func findInvite(ctx context.Context, from database.Session, owner, id string) (*invite, error) {
	if active, err := from.Get(ctx, new(int), `SELECT 1 FROM tenants WHERE id = $1 AND NOT disabled`, owner); !active {
		return nil, err
	}
	var i invite
	found, err := from.Get(ctx, &i, `SELECT * FROM invites WHERE `+unended+` AND id = $3`, owner, time.Now().UnixMilli(), id)
	if err == nil && !found {
		i, err = standingInvite(ctx, from, owner)
	}
	if err != nil || i.ID != id {
		return nil, err
	}
	return &i, nil
}

func countOpenInvites(ctx context.Context, from database.Session, owner string) (count int64, err error) {
	_, err = from.Get(ctx, &count, `SELECT count(*) FROM invites WHERE uses < max_uses AND `+unended, owner, time.Now().UnixMilli())
	return count, err
}

// A link is how an invite is passed on.
type link struct {
	Code string `json:"code,omitzero"`
	URL  string `json:"url,omitzero"`
}

func (s *Service) linkTo(owner, id string) link {
	code := s.sign(forInvite, owner, id)
	return link{code, s.PublicURL + "/i/" + code + s.MCPPath}
}

type listedInvite struct {
	link
	id, keyID string
	Standing  bool      `json:"standing,omitzero"`
	Uses      int64     `json:"uses"`
	MaxUses   int64     `json:"max_uses"`
	ExpiresAt time.Time `json:"expires_at,omitzero"`
	Share     []string  `json:"share"`
	// Group is where the owner can remove a joiner.
	Group    string   `json:"group,omitzero"`
	Invitees []string `json:"invitees"`
}

func (i invite) listed(tools, invitees []string) listedInvite {
	out := listedInvite{id: i.ID, keyID: i.KeyID, Standing: i.ExpiresAt == nil, Uses: i.Uses, MaxUses: i.MaxUses, Share: tools, Invitees: invitees}
	if i.ExpiresAt != nil {
		out.ExpiresAt = time.Unix(*i.ExpiresAt/1000, 0).UTC()
	}
	if len(tools) > 0 {
		out.Group = i.group()
	}
	return out
}

type inviteArgs struct {
	Share   []string `json:"share,omitzero" schema:"maxItems: 50"`
	MaxUses int64    `json:"max_uses,omitzero" schema:"minimum: 1, maximum: 100, default: 10"`
	Days    int      `json:"expires_in_days,omitzero" schema:"minimum: 1, maximum: 365, default: 30"`
	PerDay  int64    `json:"caller_limit_per_day,omitzero" schema:"minimum: 1"`
}

func (s *Service) createInvite(ctx context.Context, caller *api.Caller, args inviteArgs) (listedInvite, error) {
	if err := needAllTools(caller); err != nil {
		return listedInvite{}, err
	}
	expires := time.Now().Add(time.Duration(args.Days) * 24 * time.Hour)
	i := invite{Owner: caller.Tenant, ID: newID(), MaxUses: args.MaxUses, ExpiresAt: new(expires.UnixMilli()), KeyID: keyOf(caller)}
	var tools []string
	err := s.write(ctx, i.Owner, func(tx database.Session) error {
		if open, err := countOpenInvites(ctx, tx, i.Owner); err != nil {
			return err
		} else if open >= caller.Plan.Limits[plan.InvitesMax] {
			return caller.Plan.Exceeded(fault.QuotaExceeded, plan.InvitesMax, open, "end one with host.invite.revoke")
		}
		for _, name := range args.Share {
			tool, err := s.ShareableTool(ctx, tx, caller, name)
			if err != nil {
				return err
			}
			share := row{Owner: i.Owner, Tool: tool, Visibility: Group, Group: i.group(), Scopes: string(Call + " " + ReadSource), PerDay: args.PerDay, KeyID: i.KeyID}
			if err := share.insert(ctx, tx, caller.Plan); err != nil {
				return err
			}
			tools = append(tools, tool)
		}
		_, err := tx.Exec(ctx, `DELETE FROM invites WHERE owner = $1 AND id IN (
			SELECT id FROM invites WHERE owner = $1 AND uses >= max_uses AND expires_at IS NOT NULL ORDER BY expires_at DESC LIMIT 1000 OFFSET $2)`, i.Owner, maxUsedUp)
		if err != nil {
			return err
		}
		return i.save(ctx, tx)
	})
	slices.Sort(tools)
	result := i.listed(slices.Compact(tools), nil)
	result.link = s.linkTo(i.Owner, i.ID)
	return result, err
}

type inviteList struct {
	Invites []listedInvite `json:"invites"`
}

func (s *Service) listInvites(ctx context.Context, caller *api.Caller, _ struct{}) (inviteList, error) {
	if err := needAllTools(caller); err != nil {
		return inviteList{}, err
	}
	invites, err := s.invitesOf(ctx, caller.Tenant)
	for n, i := range invites {
		// With another's code, a delegated key could join and keep those tools after its own end.
		if caller.Has(api.Everything) || i.keyID == caller.KeyID || i.Standing {
			invites[n].link = s.linkTo(caller.Tenant, i.id)
		}
	}
	return inviteList{invites}, err
}

// invitesOf returns them without their links, and the standing one last.
func (s *Service) invitesOf(ctx context.Context, owner string) (listed []listedInvite, _ error) {
	var invites []invite
	if err := s.DB.Select(ctx, &invites, `SELECT * FROM invites WHERE `+unended+` ORDER BY expires_at, id`, owner, time.Now().UnixMilli()); err != nil {
		return nil, err
	}
	standing, err := standingInvite(ctx, s.DB.Session, owner)
	if err != nil {
		return nil, err
	}
	tools, err := s.collect(ctx, `SELECT group_name AS name, tool AS item FROM shares WHERE owner = $1`, owner)
	if err != nil {
		return nil, err
	}
	invitees, err := s.collect(ctx, `SELECT invite AS name, tenant AS item FROM invitees WHERE owner = $1`, owner)
	for _, i := range append(invites, standing) {
		listed = append(listed, i.listed(tools[i.group()], invitees[i.ID]))
	}
	return listed, err
}

type revokeArgs struct {
	Code string `json:"code"`
}

type revoked struct {
	Revoked bool `json:"revoked"`
}

// signedCode finds the code in an invite's URL too, which is all that host.whoami shows.
var signedCode = regexp.MustCompile(`t_\w+-\w+\.\w+`)

// revokeInvite replaces a standing invite.
func (s *Service) revokeInvite(ctx context.Context, caller *api.Caller, args revokeArgs) (revoked, error) {
	if err := needAllTools(caller); err != nil {
		return revoked{}, err
	}
	owner, id := s.verify(forInvite, signedCode.FindString(args.Code))
	return revoked{true}, s.write(ctx, caller.Tenant, func(tx database.Session) error {
		i, err := findInvite(ctx, tx, owner, id)
		if err != nil {
			return err
		}
		if i == nil || owner != caller.Tenant {
			return fault.InviteInvalid.Errorf("you have no invite with this code, or it has ended; host.invite.list shows yours")
		}
		if _, err := tx.Exec(ctx, `DELETE FROM invites WHERE owner = $1 AND id = $2`, owner, id); err != nil || i.ExpiresAt != nil {
			return err
		}
		return newStanding(owner).save(ctx, tx)
	})
}
