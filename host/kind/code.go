package kind

import (
	"context"
	"maps"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"mcpgate/host/fault"
	"mcpgate/host/runner"
	"mcpgate/host/runner/wheels"
	"mcpgate/internal/printable"
	"mcpgate/mcpcore"
)

// CheckSandbox returns why a kind's code cannot run here, or nil.
func (e *Engine) CheckSandbox(ctx context.Context, k *Kind) error {
	if e.runner == nil {
		return fault.SandboxUnavailable.Errorf("this host has no runner for the kind %s; use the kind http or echo", k.Name)
	}
	return e.runner.Check(ctx, k.Runtime)
}

// Inspect compiles a spec's code in the sandbox, without running it.
func (e *Engine) Inspect(ctx context.Context, tenant string, s *Spec, memoryMB int) (runner.Findings, error) {
	return e.runner.Inspect(ctx, &runner.Program{Tenant: tenant, Runtime: s.Kind.Runtime, Source: s.Source, MemoryMB: memoryMB})
}

// InferSchema gives a spec that has no schema the one that was found in its code.
func (s *Spec) InferSchema(found runner.Findings) error {
	switch {
	case s.Schema != nil:
	case found.Schema != nil:
		s.Schema = found.Schema
	case s.Kind == Wasm:
		s.Schema = jsontext.Value(`{"type":"object"}`)
	default:
		return fault.ArgsSchemaNotInferable.Errorf("the arguments cannot be inferred: %s; add args_schema to the spec", found.WhyNoSchema)
	}
	return nil
}

// Lock gives a spec its wheels, and first its requirements if it names none.
func (e *Engine) Lock(ctx context.Context, tenant string, s *Spec, found runner.Findings) (err error) {
	if s.Kind == Python && s.Requirements == nil {
		requirements, unknown := wheels.ForImports(found.Imports)
		if len(unknown) > 0 {
			return fault.RequirementNotInferable.Errorf("no package is known for the import %s; list every PyPI package that the code needs in requirements",
				printable.Cut(strings.Join(unknown, ", "), 200)).With("modules", unknown)
		}
		if s.Requirements = requirements; len(requirements) > maxRequirements {
			return fault.RequirementNotInferable.Errorf("the imports need %d packages; use at most %d", len(requirements), maxRequirements)
		}
	}
	if len(s.Requirements) > 0 {
		s.Wheels, err = e.runner.Lock(ctx, tenant, s.Requirements)
	}
	return err
}

func (e *Engine) runCode(ctx context.Context, s *Spec, in Invocation) (runner.Outcome, error) {
	if e.runner == nil {
		return runner.Outcome{}, e.CheckSandbox(ctx, s.Kind)
	}
	env := map[string]string{}
	maps.Copy(env, s.Env)
	// A worker serves one set of variables, and so one caller. What it keeps in memory can neither name nor reach another.
	env["MCPHOST_CALLER"], env["MCPHOST_OWNER"] = in.Caller, in.Tenant
	for name, value := range in.Secrets {
		env[SecretVariable(name)] = value
	}
	outcome, err := e.runner.Call(ctx, runner.Call{
		Program: &runner.Program{
			Tenant: in.Tenant, Name: in.Worker, Runtime: s.Kind.Runtime, Source: s.Source,
			Env: env, Wheels: s.Wheels, Network: s.Network, MemoryMB: in.MemoryMB,
		},
		Arguments: in.Arguments, Timeout: in.Timeout, Module: in.Module, Forbidden: e.guard.Forbidden(),
	})
	if err == nil && s.Kind == Wasm {
		var result mcpcore.Object
		result.Add("payload", outcome.Value)
		outcome.Value = result.JSON()
	}
	return outcome, err
}
