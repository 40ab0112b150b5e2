package tool

import (
	"cmp"
	"context"
	"errors"
	"strings"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"mcpgate/catalog"
	"mcpgate/host/api"
	"mcpgate/host/fault"
	"mcpgate/host/kind"
	"mcpgate/internal/printable"
	"mcpgate/internal/violation"
	"mcpgate/mcpcore"
)

// maxViolations is the most invalid fields that one error names.
const maxViolations = 8

// The gate takes these out of a call's arguments. It leaves idempotencyKey in for a tool that declares it.
const (
	tenantKey      = "tenant_key"
	idempotencyKey = "idempotencyKey"
)

func readSchema(spec *kind.Spec) (catalog.Schema, error) {
	field := spec.Kind.SchemaField()
	if len(spec.Schema) > maxSpecBytes {
		return catalog.Schema{}, fault.InvalidSpec.Errorf("%s is over %d bytes; give a smaller one", field, maxSpecBytes).With("field", field)
	}
	schema, err := catalog.NewSchema(spec.Schema)
	switch {
	case err != nil:
		return schema, fault.InvalidSpec.Errorf(`%s cannot be used: %s; give a small JSON Schema that needs no other, such as {"type": "object", "properties": {"n": {"type": "integer"}}}`,
			field, printable.Cut(strings.ReplaceAll(err.Error(), "inputSchema", field), 400)).With("field", field)
	case schema.Declares(tenantKey):
		return schema, fault.InvalidSpec.Errorf("the tool has an argument named %s, which is your key and never reaches a tool; give the argument another name", tenantKey).With("field", field)
	case len(schema.Names()) == 0 && looksLikeProperties(spec.Schema):
		return schema, fault.InvalidSpec.Errorf(`%s has names where a JSON Schema has keywords; write it as {"type": "object", "properties": {"NAME": {"type": "string"}}}`, field).With("field", field)
	}
	for _, name := range spec.TemplateArguments() {
		if !schema.Declares(name) {
			return schema, fault.InvalidSpec.Errorf("a template reads the argument %s, which %s does not declare; add it to properties, or correct the placeholder", mcpcore.Quote(name), field).With("field", field)
		}
	}
	return schema, nil
}

// looksLikeProperties reports whether a schema is {"n": "integer"} or {"n": {"type": "integer"}}, which would check nothing.
func looksLikeProperties(schema jsontext.Value) (looks bool) {
	const (
		types    = " string number integer boolean object array "
		keywords = " type title description additionalProperties unevaluatedProperties propertyNames not if then else "
	)
	for name, value := range mcpcore.Members(schema) {
		named := cmp.Or(mcpcore.SelectText(value, []string{"type"}), mcpcore.SelectText(value, nil))
		if strings.Contains(keywords, " "+string(name)+" ") || !strings.Contains(types, " "+named+" ") {
			return false
		}
		looks = true
	}
	return looks
}

// takeSchemaTurn lets a tenant compile or apply one schema at a time. That is done in the host's own process, at
// its priority. So after a costly turn the tenant's next one waits, which holds it to a tenth of a core.
// With large arguments, the turn starts once there is room to decode them.
func (s *Service) takeSchemaTurn(ctx context.Context, caller *api.Caller, argumentBytes int) (release func(), _ error) {
	const cheapTurn, longestWait = 3 * time.Millisecond, time.Second
	next, err := s.schemaTurns.Take(ctx, caller.Tenant)
	if err != nil {
		return nil, fault.CallTimeout.Errorf("the call waited too long for your others to be checked; send fewer at once, or use a simpler schema")
	}
	leaveRoom, err := api.AwaitRoom(ctx, argumentBytes)
	if err != nil {
		next()
		return nil, err
	}
	began := time.Now()
	return func() {
		leaveRoom()
		if spent := time.Since(began); spent > cheapTurn {
			time.AfterFunc(min(9*spent, longestWait), next)
		} else {
			next()
		}
	}, nil
}

// checkBounds is for arguments that have not passed the gate, which bounds the depth and the numbers of a client's.
func checkBounds(arguments jsontext.Value) error {
	if refusal := new(mcpcore.JSONLimits).CheckString(string(arguments), 0); refusal != nil {
		return fault.ArgsInvalid.Errorf("the arguments cannot be read: %s", refusal.Detail)
	}
	return nil
}

// checkArguments returns those that the tool is given.
func (s *Service) checkArguments(ctx context.Context, c *call, arguments jsontext.Value) (jsontext.Value, error) {
	v := c.tool
	release, err := s.takeSchemaTurn(ctx, c.payer(), len(arguments))
	if err != nil {
		return nil, err
	}
	defer release()
	if arguments.Kind() != '{' || !arguments.IsValid() {
		return nil, fault.ArgsInvalid.Errorf("the arguments must be a JSON object, in which no name repeats")
	}
	for _, name := range []string{tenantKey, idempotencyKey} {
		if mcpcore.Select(arguments, []string{name}) != nil && !v.schema.Declares(name) {
			return nil, fault.UnknownArgument.Errorf("%s has no effect among a tool's own arguments; pass it to host.tool.call, beside name and args", name).With("field", name)
		}
	}
	checked, violations, err := v.schema.Check(arguments, maxViolations)
	switch {
	case errors.Is(err, catalog.ErrTooCostly):
		return nil, fault.ArgsInvalid.Errorf("%v; pass less, or publish the tool with a simpler schema", err)
	case len(violations) > 0:
		refusal := v.explain(violations)
		refusal.Detail = c.maskWith(nil).Text(refusal.Detail) // it may quote the schema
		return nil, refusal
	}
	return checked, err
}

func (v *version) explain(violations []violation.Violation) *fault.Error {
	code, field, advice := fault.ArgsInvalid, violation.Field(violations[0].Path), ""
	problems := make([]string, len(violations))
	for i, wrong := range violations {
		name := violation.Field(wrong.Path)
		problems[i] = printable.Cut(cmp.Or(name, "the arguments object")+" "+wrong.Problem, 500)
		if wrong.Unknown && len(wrong.Path) == 1 && code != fault.UnknownArgument {
			code, field = fault.UnknownArgument, name
			advice = "; the tool's arguments are: " + printable.Cut(cmp.Or(strings.Join(v.schema.Names(), ", "), "none"), 1000)
		}
	}
	return code.Errorf("%s%s", strings.Join(problems, "; "), advice).With("field", printable.Cut(field, 200))
}
