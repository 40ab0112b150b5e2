package tool

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"mcpgate/host/api"
	"mcpgate/host/kind"
	"mcpgate/host/mask"
	"mcpgate/host/share"
	"mcpgate/internal/printable"
	"mcpgate/mcpcore"
)

const (
	maxDescriptionBytes = 2 << 10
	// maxListedSchemaBytes bounds the schemas in one tenant's list, which the gate compiles and a model reads.
	maxListedSchemaBytes = 256 << 10
	// maxSharedSchemaBytes is for those of others' tools.
	maxSharedSchemaBytes = 64 << 10
)

func describe(spec *kind.Spec) string {
	if spec.Description == "" {
		return "A published tool of the kind " + spec.Kind.Name + "."
	}
	return printable.Cut(spec.Description, maxDescriptionBytes)
}

type currentTool struct {
	Name        string `db:"name"`
	Kind        string `db:"kind"`
	Version     int64  `db:"version"`
	CreatedAt   int64  `db:"created_at"`
	Description []byte `db:"description"`
	Schema      []byte `db:"args_schema"`
	Spec        []byte `db:"spec"`
}

// current reads some columns of a tenant's tools. It sorts them itself, since PostgreSQL's order depends on its locale.
func (s *Service) current(ctx context.Context, tenant, columns string) (tools []currentTool, err error) {
	err = s.DB.Select(ctx, &tools, `SELECT t.name, v.description, `+columns+` FROM `+currentVersions+` WHERE t.tenant = $1`, tenant)
	slices.SortFunc(tools, func(a, b currentTool) int { return strings.Compare(a.Name, b.Name) })
	return tools, err
}

// A toolList has MCP definitions. A schema that does not fit in its room is given as any object.
type toolList struct {
	definitions []jsontext.Value
	room        int
}

func (l *toolList) add(name, description string, schema jsontext.Value) {
	if len(schema) == 0 || len(schema) > l.room {
		schema = jsontext.Value(`{"type":"object"}`)
	}
	l.room -= len(schema)
	var definition mcpcore.Object
	definition.Add("name", mcpcore.String(name))
	definition.Add("description", mcpcore.String(description))
	definition.Add("inputSchema", schema)
	l.definitions = append(l.definitions, definition.JSON())
}

// Listed returns the MCP definitions of the caller's tools, if it has a tenant, and then of those that are shared with it.
func (s *Service) Listed(ctx context.Context, caller *api.Caller) ([]jsontext.Value, error) {
	list := toolList{room: maxListedSchemaBytes}
	if caller.Tenant != "" {
		own, err := s.current(ctx, caller.Tenant, "v.args_schema")
		if err != nil {
			return nil, err
		}
		for _, t := range own {
			list.add(fullName(caller.Tenant, t.Name), string(t.Description), t.Schema)
		}
	}
	shared, err := s.Shares.Listed(ctx, caller)
	if err != nil {
		return nil, err
	}
	list.room = maxSharedSchemaBytes
	var hide mask.Mask
	for i, t := range shared {
		if i == 0 || t.Owner != shared[i-1].Owner {
			hide, err = s.maskOf(ctx, t.Owner, hiddenInSpecs)
		}
		if err == nil { // one owner's failure must not cost others their list
			description := printable.Cut(printable.Line(hide.Text(t.Description)), maxDescriptionBytes/2)
			list.add(fullName(t.Owner, t.Tool), "Shared by "+t.Owner+", who wrote: "+description, hide.JSON(t.Schema))
		}
	}
	return list.definitions, nil
}

type listResult struct {
	Tools []listedTool `json:"tools"`
}

type listedTool struct {
	Name        string           `json:"name"`
	Kind        string           `json:"kind"`
	Version     int64            `json:"version"`
	Description string           `json:"description"`
	CreatedAt   time.Time        `json:"created_at"`
	Visibility  share.Visibility `json:"visibility"`
	Env         jsontext.Value   `json:"env"`
	ExposeSpec  bool             `json:"expose_spec"`
	Stub        bool             `json:"stub,omitzero"`
	Shares      []share.Share    `json:"shares,omitempty"`
}

func (s *Service) list(ctx context.Context, caller *api.Caller, _ struct{}) (result listResult, _ error) {
	tools, err := s.current(ctx, caller.Tenant, "v.kind, v.version, t.created_at, v.spec")
	if err != nil {
		return result, err
	}
	shares, err := s.Shares.Of(ctx, caller.Tenant)
	for _, t := range tools {
		name := fullName(caller.Tenant, t.Name)
		if !caller.MayUse(name) {
			continue
		}
		env := mcpcore.Select(t.Spec, []string{"env"})
		if env.Kind() != '{' {
			env = jsontext.Value(`{}`)
		}
		listed := listedTool{
			Name: name, Kind: t.Kind, Version: t.Version, Description: string(t.Description),
			CreatedAt: timestamp(t.CreatedAt), Visibility: share.Private, Env: env, Stub: t.Kind == kind.Echo.Name,
		}
		for _, shared := range shares {
			if shared.Name == name {
				listed.Shares = append(listed.Shares, shared)
				listed.Visibility, listed.ExposeSpec = listed.Shares[0].Visibility, listed.ExposeSpec || shared.ExposeSpec
			}
		}
		result.Tools = append(result.Tools, listed)
	}
	return result, err
}

func timestamp(milliseconds int64) time.Time { return time.Unix(milliseconds/1000, 0).UTC() }
