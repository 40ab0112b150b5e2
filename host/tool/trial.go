package tool

import (
	"context"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"mcpgate/host/api"
	"mcpgate/host/fault"
	"mcpgate/host/kind"
	"mcpgate/internal/printable"
	"mcpgate/mcpcore"
)

const (
	// maxShownBytes lets the outputs of all invocations fit in one result.
	maxShownBytes = 128 << 10
	// maxTestTime is that of the longest call.
	maxTestTime = time.Minute + startupTime + buildTime
)

func (s *Service) newTest(caller *api.Caller, mode kind.Mode) *tree {
	t := newTree(caller)
	t.draft, t.mode = s.Data.Draft(), mode
	return t
}

// effects are what a test did and did not do.
type effects struct {
	Writes     jsontext.Value `json:"writes"`
	RolledBack bool           `json:"rolled_back"`
	// Delivered says that an http tool sent its GET.
	Delivered bool `json:"delivered"`
}

func (t *tree) effects() effects {
	writes, _ := json.Marshal(t.draft.Writes(), mcpcore.Lenient...) // strings and numbers
	return effects{t.maskWith(nil).JSON(writes), true, t.sentHTTP.Load()}
}

// logLines returns what a call would have logged. One that was refused early has no entry.
func (c *call) logLines() []string {
	if c.entry == nil {
		return nil
	}
	return splitLines(c.entry.log)
}

type testArgs struct {
	named
	Args api.Object `json:"args,omitzero" jsonschema:"The tool's own arguments. Without them, examples are made from its schema."`
}

type testResult struct {
	Result      jsontext.Value `json:"result"`
	ExampleArgs jsontext.Value `json:"example_args,omitzero"`
	Logs        []string       `json:"logs,omitempty"`
	DryRun      effects        `json:"dry_run"`
}

func (s *Service) testTool(ctx context.Context, caller *api.Caller, args testArgs) (result testResult, _ error) {
	v, err := s.find(ctx, caller, args.Name, 0)
	if err != nil {
		return result, err
	}
	caller.Kind = v.spec.Kind.Name
	arguments := args.Args.Value
	if arguments == nil {
		arguments = exampleArguments(v.schema.JSON())
		result.ExampleArgs = arguments
	}
	c := s.newTest(caller, kind.SendGET).newCall(v)
	result.Result, err = s.run(ctx, c, arguments)
	result.Logs, result.DryRun = c.logLines(), c.effects()
	if err == nil {
		return result, nil
	}
	failure := fault.From(err)
	if result.ExampleArgs != nil {
		failure.Detail += " (the arguments were made up; pass args to choose them)"
		failure = failure.With("example_args", result.ExampleArgs)
	}
	if failure.Ran {
		failure = failure.With("logs", result.Logs)
	}
	return result, failure
}

type testSpecArgs struct {
	specArgs
	Invocations []api.Object `json:"invocations,omitzero" jsonschema:"The arguments of each run. A later one sees the writes of those before it. By default, one example." schema:"maxItems: 5"`
}

type testSpecResult struct {
	Kind         string             `json:"kind"`
	Invocations  []invocationResult `json:"invocations"`
	Schema       jsontext.Value     `json:"args_schema"`
	Requirements []string           `json:"requirements"`
	ExampleArgs  jsontext.Value     `json:"example_args,omitzero"`
	DryRun       effects            `json:"dry_run"`
}

type invocationResult struct {
	OK     bool           `json:"ok"`
	Output jsontext.Value `json:"output,omitzero"`
	// Truncated says that Output is only the start of the result's text.
	Truncated bool           `json:"truncated,omitzero"`
	Error     fault.Code     `json:"error,omitzero"`
	Detail    string         `json:"detail,omitzero"`
	Logs      []string       `json:"logs,omitempty"`
	Fields    jsontext.Value `json:",embed"` //nolint:staticcheck // it knows only the options of encoding/json
}

func (s *Service) testSpec(ctx context.Context, caller *api.Caller, args testSpecArgs) (result testSpecResult, _ error) {
	ctx, cancel := context.WithTimeout(ctx, maxTestTime)
	defer cancel()
	var r report
	v := s.prepare(ctx, caller, args.specArgs, &r)
	if err := r.err(); err != nil {
		return result, err
	}
	caller.Kind = v.spec.Kind.Name
	result = testSpecResult{Kind: caller.Kind, Schema: v.schema.JSON(), Requirements: v.spec.Requirements}
	if args.Invocations == nil {
		result.ExampleArgs = exampleArguments(v.schema.JSON())
		args.Invocations = []api.Object{{Value: result.ExampleArgs}}
	}
	t := s.newTest(caller, kind.SendNone)
	for _, arguments := range args.Invocations {
		t.children.Store(0)
		c := t.newCall(v)
		shown := showOutcome(s.run(ctx, c, arguments.Value))
		shown.Logs = c.logLines()
		result.Invocations = append(result.Invocations, shown)
	}
	result.DryRun = t.effects()
	return result, nil
}

func showOutcome(value jsontext.Value, err error) invocationResult {
	switch {
	case err != nil:
		failure := fault.From(err)
		var fields mcpcore.Object
		for _, field := range failure.Fields {
			fields.Add(field.Name, field.Value)
		}
		return invocationResult{Error: failure.Code, Detail: failure.Detail, Fields: fields.JSON()}
	case len(value) > maxShownBytes:
		return invocationResult{OK: true, Output: mcpcore.String(printable.Cut(string(value), maxShownBytes/2)), Truncated: true}
	}
	return invocationResult{OK: true, Output: value}
}
