// Package quickstart tells a model all that it needs to publish its first tool.
package quickstart

import (
	"cmp"
	"context"
	_ "embed"
	"maps"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"mcpgate/host/api"
	"mcpgate/host/fault"
	"mcpgate/host/plan"
	"mcpgate/host/runner"
	"mcpgate/internal/yamlfile"
	"mcpgate/mcpcore"
)

//go:embed guide.yaml
var guideFile []byte

// A guide is the text of guide.yaml.
type guide struct {
	Steps         []string             `json:"steps"`
	TryBeforeCall string               `json:"try_before_call"`
	Fixed         jsontext.Value       `json:"fixed_limits"`
	Module        jsontext.Value       `json:"module"`
	Kinds         map[string]kindGuide `json:"kinds"`
	// Topics teach the rest of the host, each in a few lines.
	Topics map[string][]string `json:"topics"`
}

type kindGuide struct {
	// Runtime is empty for a kind that needs no sandbox.
	Runtime    runner.Runtime `json:"runtime"`
	SpecFields jsontext.Value `json:"spec_fields"`
	// Rules are those of the sandbox.
	Rules     []string `json:"rules"`
	HasModule bool     `json:"has_module"`
	Starter   *struct {
		Name string         `json:"name"`
		Spec jsontext.Value `json:"spec"`
		Args jsontext.Value `json:"args"`
	} `json:"starter"`
}

type service struct {
	guide  guide
	plans  *plan.Set
	runner runner.Service
	// howToGetAKey depends on the signup policy.
	howToGetAKey string
}

// Part has host.quickstart. It says which kinds cannot run, if it has a runner to ask.
func Part(plans *plan.Set, runner runner.Service, howToGetAKey string) api.Part {
	s := &service{plans: plans, runner: runner, howToGetAKey: howToGetAKey}
	file := yamlfile.Parse("guide.yaml", guideFile)
	if err := cmp.Or(file.Err(), json.Unmarshal(file.Root.JSON(), &s.guide, json.RejectUnknownMembers(true))); err != nil {
		panic(err)
	}
	return api.Part{Tools: []*api.Tool{api.Define(api.Tool{
		Name: "host.quickstart", Scope: api.AnyKey, Keyless: true,
		Description: "Start here. Gives the steps to publish a tool, a starter tool with its exact calls, the fields of a spec, the limits, and what code can use. Needs no key.",
	}, s.quickstart)}}
}

type arguments struct {
	Kind  string `json:"kind,omitzero" jsonschema:"python, js, http, echo or wasm" schema:"default: python"`
	Topic string `json:"topic,omitzero" jsonschema:"Read about one of the result's topics instead"`
}

type result struct {
	Kind string `json:"kind"`
	// Unavailable says why the kind cannot run on this host.
	Unavailable   string         `json:"unavailable,omitzero"`
	Steps         []string       `json:"steps"`
	Starter       *starter       `json:"starter_tool,omitzero"`
	SpecFields    jsontext.Value `json:"spec_fields"`
	TryBeforeCall string         `json:"try_before_call"`
	Limits        limits         `json:"limits"`
	SandboxAPI    *sandboxAPI    `json:"sandbox_api,omitzero"`
	Topics        []string       `json:"topics"`
}

type topicResult struct {
	Topic string   `json:"topic"`
	Steps []string `json:"steps"`
}

type limits struct {
	Plan    string               `json:"plan"`
	Network bool                 `json:"network"`
	Quotas  map[plan.Quota]int64 `json:"quotas"`
	Fixed   jsontext.Value       `json:"fixed"`
}

type sandboxAPI struct {
	Rules  []string       `json:"rules"`
	Module jsontext.Value `json:"mcphost,omitzero"`
}

type starter struct {
	publication
	PublishCall toolCall[publication] `json:"publish_call"`
	TestCall    toolCall[invocation]  `json:"test_call"`
	Call        toolCall[invocation]  `json:"call"`
}

type toolCall[Arguments any] struct {
	Name      string    `json:"name"`
	Arguments Arguments `json:"arguments"`
}

type publication struct {
	Name string         `json:"name"`
	Kind string         `json:"kind"`
	Spec jsontext.Value `json:"spec"`
}

type invocation struct {
	Name string         `json:"name"`
	Args jsontext.Value `json:"args"`
}

func (s *service) quickstart(ctx context.Context, caller *api.Caller, args arguments) (any, error) {
	if args.Topic == "" {
		return s.firstTool(ctx, caller, args)
	}
	steps, known := s.guide.Topics[args.Topic]
	if !known {
		return nil, fault.ArgsInvalid.Errorf("%s is not a topic; use one of %s", mcpcore.Quote(args.Topic), strings.Join(s.topics(), ", ")).With("field", "topic")
	}
	return topicResult{args.Topic, steps}, nil
}

func (s *service) topics() []string { return slices.Sorted(maps.Keys(s.guide.Topics)) }

func (s *service) firstTool(ctx context.Context, caller *api.Caller, args arguments) (result, error) {
	kind, known := s.guide.Kinds[args.Kind]
	if !known {
		return result{}, fault.UnknownKind.Errorf("%s is not a kind; use python, js, http, echo or wasm", mcpcore.Quote(args.Kind))
	}
	own := cmp.Or(caller.Plan, s.plans.Default)
	out := result{
		Kind: args.Kind, Steps: s.guide.Steps, SpecFields: kind.SpecFields, TryBeforeCall: s.guide.TryBeforeCall,
		Limits: limits{own.Name, own.Network, own.Limits, s.guide.Fixed}, Topics: s.topics(),
	}
	if caller.Tenant == "" {
		out.Steps = slices.Insert(slices.Clip(out.Steps), 0, s.howToGetAKey+" Add your key as tenant_key to the arguments of every call below.")
	}
	if kind.Starter != nil {
		tool, call := publication{kind.Starter.Name, args.Kind, kind.Starter.Spec}, invocation{kind.Starter.Name, kind.Starter.Args}
		out.Starter = &starter{tool, toolCall[publication]{"host.tool.publish", tool}, toolCall[invocation]{"host.tool.test", call}, toolCall[invocation]{"host.tool.call", call}}
	}
	if kind.Runtime == "" {
		return out, nil
	}
	out.SandboxAPI = &sandboxAPI{Rules: kind.Rules}
	if kind.HasModule {
		out.SandboxAPI.Module = s.guide.Module
	}
	if s.runner != nil {
		if err := s.runner.Check(ctx, kind.Runtime); err != nil {
			out.Unavailable = fault.From(err).Detail
		}
	}
	return out, nil
}
