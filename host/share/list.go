package share

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"mcpgate/host/api"
)

// The bounds on others' tools in what a tenant is shown.
const (
	maxListed      = 50
	maxSchemaBytes = 16 << 10
	maxIntroduced  = 100
	// maxRead allows for tools that reach a tenant in several ways.
	maxRead = 200
)

// A Listed tool is one of another tenant's in tools/list.
type Listed struct {
	Owner, Tool, Description string
	// Schema is nil if it is too large.
	Schema jsontext.Value
}

// Listed returns the tools that the caller's contacts share with its groups, and those of the invite at whose URL it asks.
// Anyone can add a tenant to a group, so that alone puts nothing before its model.
func (s *Service) Listed(ctx context.Context, caller *api.Caller) (tools []Listed, _ error) {
	var at invite
	if owner, id := s.verify(forInvite, caller.Invite); owner != "" {
		i, err := findInvite(ctx, s.DB.Session, owner, id)
		if err != nil {
			return nil, err
		}
		at = *cmp.Or(i, &at)
	}
	if caller.Tenant == "" && at.Owner == "" { // a client without a key can list while the database is away
		return nil, nil
	}
	var rows []struct {
		row
		OfSpec []byte `db:"of_spec"`
		Schema []byte `db:"args_schema"`
	}
	err := s.DB.Select(ctx, &rows, `SELECT s.*, v.description AS of_spec, CASE WHEN length(v.args_schema) <= $4 THEN v.args_schema END AS args_schema
		FROM `+liveShares("$6")+` JOIN (
			SELECT m.owner, m.group_name FROM contacts c JOIN members m ON m.tenant = c.tenant AND m.owner = c.owner WHERE c.tenant = $1
			UNION SELECT CAST($2 AS TEXT), CAST($3 AS TEXT)) g ON g.owner = s.owner AND g.group_name = s.group_name
		WHERE s.owner <> $1 ORDER BY s.owner, s.tool, s.description DESC LIMIT $5`, caller.Tenant, at.Owner, at.group(), maxSchemaBytes, maxRead, time.Now().UnixMilli())
	seen := map[string]bool{}
	for _, r := range rows {
		if !seen[r.name()] && len(tools) < maxListed && slices.Contains(r.scopes(), Call) && caller.MayUse(r.name()) {
			seen[r.name()] = true
			tools = append(tools, Listed{r.Owner, r.Tool, cmp.Or(string(r.Description), string(r.OfSpec)), r.Schema})
		}
	}
	return tools, err
}

// A sharedTool is one that a tenant has as a member.
type sharedTool struct {
	Name   string  `json:"name"`
	Owner  string  `json:"owner"`
	Via    string  `json:"via"`
	Scopes []Scope `json:"scopes"`
}

// sharedWith has those of contacts first, so that strangers cannot crowd them out.
func (s *Service) sharedWith(ctx context.Context, caller *api.Caller) (tools []sharedTool, _ error) {
	var rows []row
	err := s.DB.Select(ctx, &rows, `SELECT s.* FROM `+liveShares("$3")+` JOIN members m ON m.owner = s.owner AND m.group_name = s.group_name
		LEFT JOIN contacts c ON c.tenant = m.tenant AND c.owner = m.owner
		WHERE m.tenant = $1 AND m.owner <> $1 ORDER BY c.owner IS NULL, s.owner, s.tool, s.group_name LIMIT $2`, caller.Tenant, maxIntroduced, time.Now().UnixMilli())
	for _, r := range rows {
		via := r.Group
		if !r.isOfInvite() {
			via = "group:" + via
		}
		if caller.MayUse(r.name()) {
			tools = append(tools, sharedTool{r.name(), r.Owner, via, r.scopes()})
		}
	}
	return tools, err
}

func (s *Service) introduce(ctx context.Context, caller *api.Caller, on api.Occasion) (any, error) {
	switch {
	case on == api.OnWhoami:
		return s.forWhoami(ctx, caller)
	case on == api.OnOnboarding && caller.Invite != "":
		return s.forJoiner(ctx, caller)
	}
	return nil, nil
}

type whoamiFields struct {
	InviteURL string       `json:"invite_url,omitzero"`
	Tools     []sharedTool `json:"shared_tools"`
}

func (s *Service) forWhoami(ctx context.Context, caller *api.Caller) (fields whoamiFields, err error) {
	if fields.Tools, err = s.sharedWith(ctx, caller); err != nil || needAllTools(caller) != nil {
		return fields, err
	}
	standing, err := standingInvite(ctx, s.DB.Session, caller.Tenant)
	fields.InviteURL = s.linkTo(caller.Tenant, standing.ID).URL
	return fields, err
}

type joinerFields struct {
	InvitedBy string   `json:"invited_by"`
	Tools     []string `json:"shared_tools"`
}

func (s *Service) forJoiner(ctx context.Context, caller *api.Caller) (fields joinerFields, _ error) {
	fields.InvitedBy, _ = s.verify(forInvite, caller.Invite)
	tools, err := s.sharedWith(ctx, caller)
	for _, tool := range tools {
		fields.Tools = append(fields.Tools, tool.Name)
	}
	return fields, err
}
