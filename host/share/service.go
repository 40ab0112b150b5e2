// Package share says who may use a tenant's tools: everyone, a group, those who joined with
// an invite, or whoever has a URL. It keeps nothing in memory, so a change holds on every replica at once.
package share

import (
	"cmp"
	"context"
	"crypto/rand"
	"strings"
	"time"

	"mcpgate/host/api"
	"mcpgate/host/database"
	"mcpgate/host/fault"
	"mcpgate/host/jobs"
	"mcpgate/host/plan"
	"mcpgate/host/tenant"
)

// A Signer makes the tokens of links, which can be shown again and are stored nowhere.
type Signer interface {
	Sign(purpose, text string) string
	Verify(purpose, token string) (text string, ok bool)
}

// An Announcer sends the host's own messages, if the transaction commits.
type Announcer interface {
	Announce(ctx context.Context, tx database.Session, to []string, body string, data any) error
}

// Options are the parts that a [Service] uses.
type Options struct {
	DB       *database.DB
	Jobs     *jobs.Queue
	Plans    *plan.Set
	Signer   Signer
	Messages Announcer
	// OwnTool returns the name, without its namespace, of a tool that the caller has and its key reaches.
	// ShareableTool also refuses one that the key may not give to others.
	OwnTool, ShareableTool func(ctx context.Context, from database.Session, caller *api.Caller, name string) (string, error)
	// Traits returns those of a tool's current version.
	Traits func(ctx context.Context, from database.Session, owner, tool string) (Traits, error)
	// PublicURL is the origin that clients reach, without a slash at its end. MCPPath is the endpoint's path on it.
	PublicURL, MCPPath string
}

// A Service is safe for concurrent use.
type Service struct{ Options }

// New returns a Service.
func New(o Options) *Service {
	o.MCPPath = cmp.Or(o.MCPPath, "/mcp")
	s := &Service{o}
	jobs.Handle(o.Jobs, 0, s.sendLater)
	return s
}

// Part has the tools that grant access. Those that use it are package tool's.
func (s *Service) Part() api.Part {
	return api.Part{
		Tools: s.tools(), Usage: s.usage, Export: s.export, Introduce: s.introduce,
		Chores: []api.Chore{api.Pruning("shares", s.prune)},
	}
}

func (s *Service) tools() []*api.Tool {
	return []*api.Tool{
		advisingOnPrivate(api.Define(api.Tool{
			Name: "host.tool.share", Scope: api.ToolsWrite, Alias: true, Write: true, SecretResult: true,
			Description: "Let others call a tool, which runs with your secrets and data.",
		}, s.share)),
		api.Define(api.Tool{Name: "host.tool.unshare", Scope: api.ToolsWrite, Alias: true, Write: true, Destructive: true, Description: "Make a tool private."}, s.unshare),
		api.Define(api.Tool{Name: "host.group.create", Scope: api.ToolsWrite, Write: true, Description: "Make a group to share with."}, s.createGroup),
		api.Define(api.Tool{Name: "host.group.add", Scope: api.ToolsWrite, Write: true, Description: "Add a member."}, s.addMember),
		api.Define(api.Tool{Name: "host.group.remove", Scope: api.ToolsWrite, Write: true, Destructive: true, Description: "Remove a member or group."}, s.remove),
		api.Define(api.Tool{Name: "host.group.leave", Scope: api.ToolsWrite, Write: true, Destructive: true, Description: "Leave another tenant's groups."}, s.leave),
		api.Define(api.Tool{Name: "host.group.list", Scope: api.ToolsRead, Description: "List your groups."}, s.listGroups),
		api.Define(api.Tool{
			Name: "host.invite.create", Scope: api.ToolsWrite, Write: true, SecretResult: true,
			Description: "Make a URL at which agents join, and can call and read your tools in share.",
		}, s.createInvite),
		// Its codes give access, so it is not for a key that only reads.
		api.Define(api.Tool{Name: "host.invite.list", Scope: api.ToolsWrite, SecretResult: true, Description: "List your invites."}, s.listInvites),
		api.Define(api.Tool{Name: "host.invite.revoke", Scope: api.ToolsWrite, Write: true, Destructive: true, Description: "End an invite. Joiners keep their shares."}, s.revokeInvite),
	}
}

// needAllTools refuses a key that is limited to some tools, since a group or an invite may give others.
func needAllTools(caller *api.Caller) error {
	if caller.Grant != nil && caller.Grant.Tools != nil {
		return fault.PermissionDenied.Errorf("this key is limited to some tools, and groups and invites can reach others; use a key without that limit")
	}
	return caller.Need(api.ToolsWrite)
}

// keyOf returns the key with which a caller's shares and invites end. The tenant's own is none, so they outlast its rotation.
func keyOf(caller *api.Caller) string {
	if caller.Grant == nil {
		return ""
	}
	return caller.KeyID
}

// keyLasts is the condition that a share or an invite, by its table's name or alias, has not ended with its key at a time.
func keyLasts(table, now string) string { return tenant.KeyLasts(table+".key_id", now) }

// write changes an owner's sharing. What has lapsed goes first, so that it counts against no quota, and then what the change has left over.
func (s *Service) write(ctx context.Context, owner string, change func(tx database.Session) error) error {
	return s.DB.Write(ctx, owner, func(tx database.Session) error {
		now := time.Now()
		if err := dropLapsed(ctx, tx, owner, now); err != nil {
			return err
		}
		if err := change(tx); err != nil {
			return err
		}
		return dropLapsed(ctx, tx, owner, now)
	})
}

// dropLapsed deletes expired invites, what has ended with its key, and what invites have left that gives nobody anything.
func dropLapsed(ctx context.Context, tx database.Session, owner string, now time.Time) error {
	err := execAll(ctx, tx, []any{owner, now.UnixMilli()},
		`DELETE FROM invites WHERE owner = $1 AND (expires_at <= $2 OR NOT `+keyLasts("invites", "$2")+`)`,
		`DELETE FROM shares WHERE owner = $1 AND NOT `+keyLasts("shares", "$2"))
	if err != nil {
		return err
	}
	return execAll(ctx, tx, []any{owner},
		`DELETE FROM shares WHERE owner = $1 AND `+ofInvite+`
			AND group_name NOT IN (SELECT '`+invitePrefix+`' || id FROM invites WHERE owner = $1 AND uses < max_uses)
			AND group_name NOT IN (SELECT group_name FROM members WHERE owner = $1)`,
		`DELETE FROM members WHERE owner = $1 AND `+ofInvite+` AND group_name NOT IN (SELECT group_name FROM shares WHERE owner = $1)`)
}

// EndLinks ends every URL and invite of an owner's, since whoever had its keys may know them. The transaction's subject must be the owner.
func EndLinks(ctx context.Context, tx database.Session, owner string) error {
	if err := execAll(ctx, tx, []any{owner}, `DELETE FROM shares WHERE owner = $1 AND visibility = 'url'`, `DELETE FROM invites WHERE owner = $1`); err != nil {
		return err
	}
	if err := newStanding(owner).save(ctx, tx); err != nil {
		return err
	}
	return dropLapsed(ctx, tx, owner, time.Now())
}

func execAll(ctx context.Context, tx database.Session, args []any, statements ...string) error {
	for _, statement := range statements {
		if _, err := tx.Exec(ctx, statement, args...); err != nil {
			return err
		}
	}
	return nil
}

func (s *Service) prune(ctx context.Context, now time.Time) error {
	var owners []string
	err := s.DB.Select(ctx, &owners, `SELECT owner FROM invites WHERE expires_at <= $1 OR NOT `+keyLasts("invites", "$1")+`
		UNION SELECT owner FROM shares WHERE NOT `+keyLasts("shares", "$1"), now.UnixMilli())
	if err != nil {
		return err
	}
	for _, owner := range owners {
		if err := s.DB.Write(ctx, owner, func(tx database.Session) error { return dropLapsed(ctx, tx, owner, now) }); err != nil {
			return err
		}
	}
	return s.DB.Drain(ctx, "share_callers", `DELETE FROM share_callers WHERE (owner, tool, tenant) IN (
		SELECT owner, tool, tenant FROM share_callers WHERE called_at <= $1 LIMIT 1000)`, now.Add(-recently).UnixMilli())
}

func (s *Service) usage(ctx context.Context, owner string) ([]plan.Use, error) {
	tools, err := sharedTools(ctx, s.DB.Session, owner)
	if err != nil {
		return nil, err
	}
	invites, err := countOpenInvites(ctx, s.DB.Session, owner)
	return []plan.Use{{Quota: plan.SharedToolsMax, Used: int64(len(tools))}, {Quota: plan.InvitesMax, Used: invites}}, err
}

// export leaves out the codes and URLs, which give access.
func (s *Service) export(ctx context.Context, owner string, to api.Archive) (err error) {
	var all struct {
		Shares   []Share        `json:"shares"`
		Groups   []group        `json:"groups"`
		Invites  []listedInvite `json:"invites"`
		Contacts []string       `json:"contacts"`
	}
	if all.Shares, err = s.Of(ctx, owner); err != nil {
		return err
	}
	if all.Groups, err = s.groupsOf(ctx, owner); err != nil {
		return err
	}
	if all.Invites, err = s.invitesOf(ctx, owner); err != nil {
		return err
	}
	if err := s.DB.Select(ctx, &all.Contacts, `SELECT owner FROM contacts WHERE tenant = $1 ORDER BY owner`, owner); err != nil {
		return err
	}
	return to.AddJSON("sharing.json", all)
}

// newID need not be secret, since it is worth nothing without its signature.
func newID() string { return strings.ToLower(rand.Text()[:8]) }

// The purposes of signed tokens.
const (
	forInvite = "invite"
	forURL    = "tool url"
)

func (s *Service) sign(purpose, owner, id string) string { return s.Signer.Sign(purpose, owner+"-"+id) }

// verify returns empty strings for a token that [Service.sign] did not make.
func (s *Service) verify(purpose, token string) (owner, id string) {
	text, _ := s.Signer.Verify(purpose, token)
	owner, id, _ = strings.Cut(text, "-")
	return owner, id
}
