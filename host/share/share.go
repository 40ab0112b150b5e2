package share

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"mcpgate/host/api"
	"mcpgate/host/database"
	"mcpgate/host/fault"
	"mcpgate/host/plan"
	"mcpgate/mcpcore"
)

// defaultURLRate is the requests of each address in an hour. The owner's plan bounds the calls too.
const defaultURLRate = 600

// A Visibility says who a tool is shared with.
type Visibility string

// The visibilities.
const (
	Private Visibility = "private"
	Public  Visibility = "public"
	Group   Visibility = "group"
	URL     Visibility = "url"
)

// A Scope is something that a share allows.
type Scope string

// The scopes.
const (
	Call       Scope = "call"
	ReadSource Scope = "read_source"
	Fork       Scope = "fork"
)

// A Share is one way in which others reach a tool.
type Share struct {
	// Name is the tool's full name.
	Name        string     `json:"name"`
	Visibility  Visibility `json:"visibility"`
	Group       string     `json:"group,omitzero"`
	Description string     `json:"description,omitzero"`
	ExposeSpec  bool       `json:"expose_spec"`
	Scopes      []Scope    `json:"scopes"`
	PerHour     int64      `json:"rate_per_hour_per_caller,omitzero"`
	PerDay      int64      `json:"caller_limit_per_day,omitzero"`
}

// A row is one of the table shares.
type row struct {
	Owner       string     `db:"owner"`
	Tool        string     `db:"tool"`
	Visibility  Visibility `db:"visibility"`
	Group       string     `db:"group_name"`
	URLID       string     `db:"url_id"`
	Scopes      string     `db:"scopes"`
	PerHour     int64      `db:"per_hour"`
	PerDay      int64      `db:"per_day"`
	SharedAt    int64      `db:"shared_at"`
	KeyID       string     `db:"key_id"`
	Description []byte     `db:"description"`
}

func (r row) name() string { return r.Owner + "." + r.Tool }

func (r row) isOfInvite() bool { return strings.HasPrefix(r.Group, invitePrefix) }

func (r row) scopes() (scopes []Scope) {
	for scope := range strings.FieldsSeq(r.Scopes) {
		scopes = append(scopes, Scope(scope))
	}
	return scopes
}

func (r row) share() Share {
	return Share{r.name(), r.Visibility, r.Group, string(r.Description), slices.Contains(r.scopes(), ReadSource), r.scopes(), r.PerHour, r.PerDay}
}

// insert is within the owner's quota of shared tools.
func (r row) insert(ctx context.Context, tx database.Session, p *plan.Plan) error {
	tools, err := sharedTools(ctx, tx, r.Owner)
	if err != nil {
		return err
	}
	if used := int64(len(tools)); used >= p.Limits[plan.SharedToolsMax] && !slices.Contains(tools, r.Tool) {
		return p.Exceeded(fault.ShareQuotaExceeded, plan.SharedToolsMax, used, "those of invites count too, and host.tool.unshare frees one")
	}
	_, err = tx.Exec(ctx, `INSERT INTO shares (owner, tool, visibility, group_name, url_id, scopes, per_hour, per_day, shared_at, description, key_id)
		VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11)
		ON CONFLICT (owner, tool, group_name) DO UPDATE SET visibility = excluded.visibility, url_id = excluded.url_id,
			scopes = excluded.scopes, per_hour = excluded.per_hour, shared_at = excluded.shared_at, description = excluded.description, key_id = excluded.key_id`,
		r.Owner, r.Tool, string(r.Visibility), r.Group, r.URLID, r.Scopes, r.PerHour, r.PerDay, time.Now().UnixMilli(), append([]byte{}, r.Description...), r.KeyID)
	return err
}

func sharedTools(ctx context.Context, from database.Session, owner string) (tools []string, err error) {
	err = from.Select(ctx, &tools, `SELECT DISTINCT tool FROM shares WHERE owner = $1 AND `+keyLasts("shares", "$2"), owner, time.Now().UnixMilli())
	return tools, err
}

// Of returns an owner's shares. Those of invites come last.
func (s *Service) Of(ctx context.Context, owner string) (shares []Share, _ error) {
	var rows []row
	err := s.DB.Select(ctx, &rows, `SELECT * FROM shares WHERE owner = $1 AND `+keyLasts("shares", "$2")+` ORDER BY `+ofInvite+`, tool, group_name`, owner, time.Now().UnixMilli())
	for _, r := range rows {
		shares = append(shares, r.share())
	}
	return shares, err
}

type shareArgs struct {
	Name        string     `json:"name"`
	Visibility  Visibility `json:"visibility" schema:"enum: [public, group, url]"`
	Group       string     `json:"group,omitzero"`
	Description string     `json:"description,omitzero" schema:"maxLength: 1000"`
	ExposeSpec  bool       `json:"expose_spec,omitzero"`
	Scopes      []Scope    `json:"scopes,omitzero" schema:"items: {type: string, enum: [call, read_source, fork]}"`
	PerHour     int64      `json:"rate_per_hour_per_caller,omitzero" schema:"minimum: 1, maximum: 10000"`
}

// scopes has call by default, and what the others imply.
func (a shareArgs) scopes() string {
	var names []string
	if len(a.Scopes) == 0 || slices.Contains(a.Scopes, Call) {
		names = append(names, string(Call))
	}
	if a.ExposeSpec || slices.Contains(a.Scopes, ReadSource) || slices.Contains(a.Scopes, Fork) {
		names = append(names, string(ReadSource))
	}
	if slices.Contains(a.Scopes, Fork) {
		names = append(names, string(Fork))
	}
	return strings.Join(names, " ")
}

func (a shareArgs) check() error {
	switch {
	case a.Visibility == Group && a.Group == "":
		return fault.ArgsInvalid.Errorf("the visibility group needs group; pass a name from host.group.create").With("field", "group")
	case a.Visibility != Group && a.Group != "":
		return fault.ArgsInvalid.Errorf("the visibility %s is not limited to a group; make it group, or leave out group", a.Visibility).With("field", "group")
	case a.Visibility == URL && a.scopes() != string(Call):
		return fault.ArgsInvalid.Errorf("a URL can only be called; leave out scopes and expose_spec").With("field", "scopes")
	}
	return nil
}

// advisingOnPrivate answers a likely guess, of which the schema could only say that it is wrong.
func advisingOnPrivate(tool *api.Tool) *api.Tool {
	bind := tool.Bind
	tool.Bind = func(arguments jsontext.Value) (api.Bound, error) {
		if mcpcore.SelectText(arguments, []string{"visibility"}) == string(Private) {
			return nil, fault.ArgsInvalid.Errorf("visibility is public, group or url; to make a tool private, call host.tool.unshare").With("field", "visibility")
		}
		return bind(arguments)
	}
	return tool
}

type shared struct {
	Share
	URL string `json:"url,omitzero"`
}

// share replaces the tool's last share, and leaves those of invites.
func (s *Service) share(ctx context.Context, caller *api.Caller, args shareArgs) (result shared, _ error) {
	if err := args.check(); err != nil {
		return result, err
	}
	r := row{Owner: caller.Tenant, Visibility: args.Visibility, Group: args.Group, Scopes: args.scopes(), PerHour: args.PerHour, KeyID: keyOf(caller), Description: []byte(args.Description)}
	err := s.write(ctx, r.Owner, func(tx database.Session) (err error) {
		if r.Tool, err = s.ShareableTool(ctx, tx, caller, args.Name); err != nil {
			return err
		}
		switch r.Visibility {
		case Group:
			err = checkGroup(ctx, tx, r.Owner, r.Group)
		case URL: // A URL stays the same while its limit or its description changes, but never passes from one key to another.
			_, err = tx.Get(ctx, &r.URLID, `SELECT url_id FROM shares WHERE owner = $1 AND tool = $2 AND visibility = 'url' AND key_id = $3`, r.Owner, r.Tool, r.KeyID)
			r.URLID, r.PerHour = cmp.Or(r.URLID, newID()), cmp.Or(r.PerHour, defaultURLRate)
		}
		if err != nil {
			return err
		}
		return s.Announcing(ctx, tx, caller, r.Tool, func() error {
			if err := r.insert(ctx, tx, caller.Plan); err != nil {
				return err
			}
			_, err := tx.Exec(ctx, `DELETE FROM shares WHERE owner = $1 AND tool = $2 AND group_name <> $3 AND NOT `+ofInvite, r.Owner, r.Tool, r.Group)
			return err
		})
	})
	result.Share = r.share()
	if r.Visibility == URL {
		result.URL = s.PublicURL + "/x/" + s.sign(forURL, r.Owner, r.URLID) + "/" + r.Tool
	}
	return result, err
}

type named struct {
	Name string `json:"name"`
}

type unshared struct {
	named
	Visibility Visibility `json:"visibility"`
}

func (s *Service) unshare(ctx context.Context, caller *api.Caller, args named) (unshared, error) {
	var tool string
	err := s.DB.Write(ctx, caller.Tenant, func(tx database.Session) (err error) {
		if tool, err = s.OwnTool(ctx, tx, caller, args.Name); err != nil {
			return err
		}
		return s.End(ctx, tx, caller, tool)
	})
	return unshared{named{caller.Tenant + "." + tool}, Private}, err
}

// End makes a tool private, for those who joined with an invite too. The transaction's subject must be the owner.
func (s *Service) End(ctx context.Context, tx database.Session, owner *api.Caller, tool string) error {
	return s.Announcing(ctx, tx, owner, tool, func() error {
		if _, err := tx.Exec(ctx, `DELETE FROM shares WHERE owner = $1 AND tool = $2`, owner.Tenant, tool); err != nil {
			return err
		}
		return dropLapsed(ctx, tx, owner.Tenant, time.Now())
	})
}
