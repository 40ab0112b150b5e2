package tool

import (
	"cmp"
	"context"
	"strings"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"mcpgate/host/api"
	"mcpgate/host/fault"
	"mcpgate/host/share"
	"mcpgate/mcpcore"
)

type sharedSpecArgs struct {
	Tool string `json:"tool" jsonschema:"Its full name"`
}

type sharedSpec struct {
	Tool string         `json:"tool"`
	Kind string         `json:"kind"`
	Spec jsontext.Value `json:"spec"`
	// Omitted are the fields that were left out or starred.
	Omitted   []string  `json:"omitted,omitempty"`
	ExposedAt time.Time `json:"exposed_at,omitzero"`
}

// readShared returns a spec as others see it. Its owner gets the same, and so can check it.
func (s *Service) readShared(ctx context.Context, caller *api.Caller, name string, scope share.Scope) (result sharedSpec, _ error) {
	v, access, err := s.findUsable(ctx, caller, name, 0)
	if err != nil {
		return result, err
	}
	owner := caller.Tenant
	if access != nil {
		owner, result.ExposedAt = access.Owner, access.SharedAt
	}
	hide, err := s.maskOf(ctx, owner, hiddenInSpecs)
	switch {
	case err != nil:
		return result, forOthers(err)
	case access == nil, access.Allows(scope):
	case scope == share.Fork:
		return result, access.Need(scope)
	default: // A public tool is in no list, so this is where its caller learns how to call it.
		return result, fault.SpecNotExposed.Errorf("the owner of %s does not show its spec; description and args_schema say how to call it", access.Name()).
			With("description", hide.Text(cmp.Or(access.Description, describe(v.spec)))).With("args_schema", hide.JSON(v.schema.JSON()))
	}
	result.Tool, result.Kind = fullName(owner, v.name), v.spec.Kind.Name
	result.Spec, result.Omitted = v.spec.Kind.Redact(hide.JSON(v.text))
	return result, nil
}

func (s *Service) sharedSpec(ctx context.Context, caller *api.Caller, args sharedSpecArgs) (sharedSpec, error) {
	return s.readShared(ctx, caller, args.Tool, share.ReadSource)
}

type forkArgs struct {
	Owner string `json:"owner"`
	Tool  string `json:"tool"`
	As    string `json:"as"`
}

type forked struct {
	Name       string   `json:"name"`
	Kind       string   `json:"kind"`
	ForkedFrom string   `json:"forked_from"`
	Omitted    []string `json:"omitted,omitempty"`
}

// fork publishes what host.tool.spec_shared shows, through all the gates.
func (s *Service) fork(ctx context.Context, caller *api.Caller, args forkArgs) (forked, error) {
	from, err := s.readShared(ctx, caller, fullName(args.Owner, strings.TrimPrefix(args.Tool, args.Owner+".")), share.Fork)
	if err != nil {
		return forked{}, err
	}
	v, r := s.prepareNamed(ctx, caller, args.As, specArgs{from.Kind, api.Object{Value: from.Spec}})
	if err := r.err(); err != nil {
		if len(from.Omitted) > 0 {
			err = fault.From(err).With("omitted", from.Omitted)
		}
		return forked{}, err
	}
	taken := fault.ArgsInvalid.Errorf("you have a tool named %s, and a fork replaces none; choose another name, or remove that one", mcpcore.Quote(v.name)).With("field", "as")
	_, err = s.add(ctx, caller, v, taken)
	return forked{fullName(caller.Tenant, v.name), from.Kind, from.Tool, from.Omitted}, err
}
