package tool

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"mcpgate/host/api"
	"mcpgate/host/fault"
	"mcpgate/host/kind"
	"mcpgate/host/plan"
	"mcpgate/internal/violation"
	"mcpgate/mcpcore"
)

// maxInspectionTime covers compiling the code and locking its requirements.
const maxInspectionTime = 80 * time.Second

type specArgs struct {
	Kind string     `json:"kind" jsonschema:"python, js, http, echo or wasm"`
	Spec api.Object `json:"spec" jsonschema:"The kind's fields, in at most 64 KiB"`
}

type publishArgs struct {
	Name string `json:"name" jsonschema:"2 to 41 lower-case letters, digits and underscores, starting with a letter"`
	specArgs
	DryRun bool `json:"dry_run,omitzero" jsonschema:"Publish nothing, and report every problem at once"`
}

type published struct {
	Name    string `json:"name"`
	Kind    string `json:"kind"`
	Version int64  `json:"version"`
	inferred
}

type dryRun struct {
	OK    bool         `json:"ok"`
	Gates []gateResult `json:"gates"`
	inferred
}

// inferred is what a spec left to the host.
type inferred struct {
	Schema       jsontext.Value `json:"args_schema,omitzero"`
	Requirements []string       `json:"requirements,omitempty"`
}

func (v *version) inferred() (i inferred) {
	if v.spec == nil {
		return i
	}
	if mcpcore.Select(v.text, []string{v.spec.Kind.SchemaField()}).Kind() != '{' {
		i.Schema = v.spec.Schema
	}
	if mcpcore.Select(v.text, []string{"requirements"}).Kind() != '[' {
		i.Requirements = v.spec.Requirements
	}
	return i
}

func (s *Service) publish(ctx context.Context, caller *api.Caller, args publishArgs) (any, error) {
	v, r := s.prepareNamed(ctx, caller, args.Name, args.specArgs)
	if args.DryRun && r.interruption == nil {
		return dryRun{len(r.failures) == 0, r.results(), v.inferred()}, nil
	}
	if err := r.err(); err != nil {
		return nil, err
	}
	number, err := s.add(ctx, caller, v, nil)
	return published{fullName(caller.Tenant, v.name), v.spec.Kind.Name, number, v.inferred()}, err
}

// prepareNamed takes a tool through all the gates.
func (s *Service) prepareNamed(ctx context.Context, caller *api.Caller, name string, args specArgs) (*version, *report) {
	r, name := new(report), ownName(caller, name)
	if !validName.MatchString(name) {
		r.note(nameGate, fault.InvalidToolName.Errorf("%s is not a tool's name; use 2 to 41 lower-case letters, digits and underscores, starting with a letter", mcpcore.Quote(name)).With("field", "name"))
	}
	r.note(nameGate, caller.NeedTool(fullName(caller.Tenant, name)))
	names, err := toolNames(ctx, s.DB.Session, caller.Tenant)
	r.note(quotaGate, cmp.Or(err, checkToolQuota(caller, names, name)))
	v := s.prepare(ctx, caller, args, r)
	v.name = name
	return v, r
}

// checkToolQuota takes the names that the caller has.
func checkToolQuota(caller *api.Caller, names []string, name string) error {
	if used := int64(len(names)); used >= caller.Plan.Limits[plan.ToolsMax] && !slices.Contains(names, name) {
		return caller.Plan.Exceeded(fault.QuotaExceeded, plan.ToolsMax, used, "delete one with host.tool.remove")
	}
	return nil
}

// prepare takes a spec through as many gates as can judge it. The version can be called only if none has failed.
func (s *Service) prepare(ctx context.Context, caller *api.Caller, args specArgs, r *report) *version {
	v := &version{text: args.Spec.Clone(), publisher: limitsOf(caller)}
	_ = v.text.Compact() // the arguments were valid
	if len(v.text) > maxSpecBytes {
		r.note(sizeGate, fault.SpecTooLarge.Errorf("the spec has %d bytes; keep it to %d, such as by moving data into state or a table", len(v.text), maxSpecBytes).
			With("limit_bytes", maxSpecBytes).With("actual_bytes", len(v.text)))
	}
	k, err := kind.Find(args.Kind)
	if err == nil {
		err = k.CheckFit(v.text)
	}
	if r.note(kindGate, err) { // The rest is judged as what it looks like.
		k = kind.Guess(v.text)
	}
	if k == nil || len(v.text) > 4*maxSpecBytes {
		r.skip(specGate, secretsGate, envGate, networkGate, codeGate, schemaGate, depsGate)
		return v
	}

	spec, problems := k.Parse(v.text)
	v.spec = spec
	for _, p := range problems {
		r.note(gateOfField(p.Field), p.Err)
	}
	s.checkSecrets(ctx, caller, spec, r)
	r.note(networkGate, checkNetwork(caller.Plan, spec))
	r.note(specGate, checkMemory(caller.Plan, spec))
	switch {
	case k == kind.HTTP:
		r.note(networkGate, s.Engine.CheckAddress(ctx, spec))
	case k.Runtime != "":
		s.inspect(ctx, caller, spec, r)
	}
	if spec.Schema == nil {
		r.skip(schemaGate)
		return v
	}
	release, err := s.takeSchemaTurn(ctx, caller, 0)
	if r.note(schemaGate, err) {
		return v
	}
	defer release()
	v.schema, err = readSchema(spec)
	r.note(schemaGate, err)
	return v
}

func (s *Service) checkSecrets(ctx context.Context, caller *api.Caller, spec *kind.Spec, r *report) {
	if len(spec.Secrets)+len(spec.Env) == 0 {
		return
	}
	// Code, or a server of the publisher's, could hand a secret back in a form that no mask knows.
	if len(spec.Secrets) > 0 && r.note(secretsGate, caller.Need(api.SecretsWrite)) {
		return
	}
	have, err := s.Secrets.Names(ctx, caller.Tenant)
	if r.note(secretsGate, err) {
		return
	}
	for _, name := range spec.Secrets {
		if !slices.Contains(have, name) {
			r.note(secretsGate, errSecretMissing(name, have))
		}
	}
	for _, variable := range slices.Sorted(maps.Keys(spec.Env)) {
		for _, name := range have {
			if strings.EqualFold(variable, name) || variable == kind.SecretVariable(name) {
				r.note(envGate, fault.EnvSecretCollision.Errorf("the variable %s has the name of your secret %s; rename it, or list the secret in secrets and read %s",
					variable, name, kind.SecretVariable(name)).With("field", "env."+variable))
			}
		}
	}
}

func errSecretMissing(name string, have []string) error {
	name = name[:min(len(name), 100)]
	advice := "store it with host.secret.set"
	if similar := violation.SimilarName(name, have); similar != "" {
		advice += ", or did you mean " + similar + "?"
	}
	return fault.SecretMissing.Errorf("you have no secret named %s; %s", mcpcore.Quote(name), advice).With("secret", name)
}

func checkNetwork(p *plan.Plan, spec *kind.Spec) error {
	if !spec.Network || p.Network {
		return nil
	}
	return errPlanRequired(p, "network", `the %s plan gives code no network; publish with network "none", and reach a server by calling a tool of the kind http`, p.Name)
}

func checkMemory(p *plan.Plan, spec *kind.Spec) error {
	if limit := p.Limits[plan.SandboxMemoryMBMax]; int64(spec.MemoryMB) > limit {
		return errPlanRequired(p, "memory_mb", "the %s plan's %s is %d; publish with a memory_mb of at most that", p.Name, plan.SandboxMemoryMBMax, limit)
	}
	return nil
}

func errPlanRequired(p *plan.Plan, field, format string, args ...any) error {
	return fault.PlanRequired.Errorf(format, args...).With("field", field).With("plan", p.Name).With("next", "billing.checkout")
}

func memoryMB(p *plan.Plan, spec *kind.Spec) int {
	allowed := int(p.Limits[plan.SandboxMemoryMBMax])
	return min(spec.Memory(allowed), allowed)
}

// inspect has the runner compile the code and lock its requirements, in one of the tenant's slots.
func (s *Service) inspect(ctx context.Context, caller *api.Caller, spec *kind.Spec, r *report) {
	if r.note(codeGate, s.Engine.CheckSandbox(ctx, spec.Kind)) || spec.Source == nil || r.failed(sizeGate) || r.interruption != nil {
		r.skip(codeGate, depsGate)
		return
	}
	entry := newEntry(caller, maxInspectionTime)
	entry.usesCPU = true
	if err := s.begin(ctx, entry); err != nil {
		r.interruption = err
		return
	}
	defer s.end(ctx, entry)
	ctx, cancel := context.WithDeadline(ctx, entry.deadline)
	defer cancel()

	start := time.Now()
	found, err := s.Engine.Inspect(ctx, caller.Tenant, spec, memoryMB(caller.Plan, spec))
	entry.cpu = time.Since(start) // at most, since a compiler has one thread
	if r.note(codeGate, err) {
		r.skip(depsGate)
		return
	}
	r.note(schemaGate, spec.InferSchema(found))
	if !r.failed(depsGate) {
		r.note(depsGate, s.Engine.Lock(ctx, caller.Tenant, spec, found))
	}
}
