package tool

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"mcpgate/host/api"
	"mcpgate/host/data"
	"mcpgate/host/fault"
	"mcpgate/host/kind"
	"mcpgate/host/mask"
	"mcpgate/host/runner"
	"mcpgate/host/share"
	"mcpgate/mcpcore"
)

const (
	// startupTime is what a call may take beyond its timeout_s, to get a worker. buildTime is for its wheels.
	startupTime = 5 * time.Second
	buildTime   = 20 * time.Second
)

// A tree is a client's call, with the calls that its code makes.
type tree struct {
	// caller made the call, and pays for it.
	caller *api.Caller
	// owner is who the code acts as: the tenant whose secrets, data and tools it has. It has nothing of the caller's key or connection.
	owner *api.Caller
	// access is set if the client is not the owner.
	access *share.Access
	// draft is set for a test.
	draft *data.Draft
	mode  kind.Mode
	// background is set for a job.
	background *background

	children atomic.Int64
	// sentHTTP is set once an http tool has reached its server.
	sentHTTP atomic.Bool

	mu sync.Mutex
	// mask has the secrets of all its tools, since one can pass them to another in state.
	mask mask.Mask
}

// newTree is for a call of one of the caller's own tools.
func newTree(caller *api.Caller) *tree {
	return &tree{caller: caller, owner: &api.Caller{Tenant: caller.Tenant, Plan: caller.Plan, RequestID: caller.RequestID}}
}

func (t *tree) maskWith(secrets map[string]string) mask.Mask {
	t.mu.Lock()
	defer t.mu.Unlock()
	if len(secrets) > 0 {
		t.mask = t.mask.With(slices.Collect(maps.Values(secrets))...)
	}
	return t.mask
}

// A call is one of a tree.
type call struct {
	*tree
	tool    *version
	timeout time.Duration
	// parent is nil for the client's own call.
	parent *call
	depth  int

	entry *entry
	// operations counts those on state and tables.
	operations atomic.Int64
}

func (t *tree) newCall(v *version) *call { return &call{tree: t, tool: v, timeout: v.spec.Timeout} }

// payer is whose limits a call counts against. What code calls is its owner's doing.
func (c *call) payer() *api.Caller {
	if c.parent != nil {
		return c.owner
	}
	return c.caller
}

type named struct {
	Name string `json:"name" jsonschema:"The tool's name, with or without your namespace"`
}

type callArgs struct {
	named
	Args    api.Object `json:"args,omitzero" jsonschema:"The tool's own arguments"`
	Version int64      `json:"version,omitzero" jsonschema:"By default the current one" schema:"minimum: 1"`
	Async   bool       `json:"async,omitzero" jsonschema:"Run in the background, and return a run_id"`
}

func (s *Service) callByName(ctx context.Context, caller *api.Caller, args callArgs) (jsontext.Value, error) {
	if args.Async {
		return s.callLater(ctx, caller, Job{args.Name, args.Version, args.Args.Value})
	}
	c, err := s.newClientCall(ctx, caller, args.Name, args.Version)
	if err != nil {
		return nil, err
	}
	return s.run(ctx, c, args.Args.Value)
}

// Call calls the current version of a tool that the caller has, or that is shared with it.
func (s *Service) Call(ctx context.Context, caller *api.Caller, name string, arguments jsontext.Value) (jsontext.Value, error) {
	return s.callByName(ctx, caller, callArgs{named: named{name}, Args: api.Object{Value: arguments}})
}

// run takes a call through its checks and limits. Nothing that it returns or stores holds a secret.
func (s *Service) run(ctx context.Context, c *call, arguments jsontext.Value) (jsontext.Value, error) {
	spec := c.tool.spec
	in, err := s.invocation(ctx, c, arguments)
	if err != nil {
		return nil, err
	}
	c.entry = c.newEntry()
	if !c.entry.usesCPU && !c.entry.sendsHTTP {
		outcome, err := s.Engine.Run(ctx, spec, in)
		if outcome.Value, err = c.conclude(outcome, err); err != nil {
			return nil, err
		}
		return outcome.Value, s.record(ctx, c.entry)
	}

	if err := s.begin(ctx, c.entry); err != nil {
		return nil, err
	}
	defer s.end(ctx, c.entry)
	running, cancel := context.WithDeadline(ctx, c.entry.deadline)
	defer cancel()
	outcome, err := s.Engine.Run(running, spec, in)
	if c.entry.usesCPU && outcome.CPU == 0 && fault.Is(err, fault.CallTimeout) && fault.From(err).Ran {
		outcome.CPU = time.Since(c.entry.started) // The runner has not said, and hanging up must not make the time free.
	}
	value, err := c.conclude(outcome, c.explainStop(ctx, err))
	if c.entry.sendsHTTP && !c.entry.refused {
		c.sentHTTP.Store(true)
	}
	return value, err
}

// invocation applies the checks that cost no write. The plan may have changed since the tool was published.
func (s *Service) invocation(ctx context.Context, c *call, arguments jsontext.Value) (in kind.Invocation, err error) {
	spec, owner := c.tool.spec, c.owner
	if len(arguments) == 0 {
		arguments = jsontext.Value(`{}`)
	}
	if arguments, err = s.checkArguments(ctx, c, arguments); err != nil {
		return in, err
	}
	secrets, err := s.secretsOf(ctx, owner.Tenant, spec)
	if err := cmp.Or(checkNetwork(owner.Plan, spec), checkMemory(owner.Plan, spec), err); err != nil {
		return in, c.forCaller(err)
	}
	// A test has a worker of its own, so that what it leaves in memory reaches no real call.
	worker := fmt.Sprintf("%s@%d", c.tool.name, c.tool.number)
	if c.draft != nil {
		worker += " test"
	}
	return kind.Invocation{
		Tenant: owner.Tenant, Caller: c.toldCaller(), Worker: worker, Arguments: arguments, Secrets: secrets, Mask: c.maskWith(secrets),
		Timeout: c.timeout, MemoryMB: memoryMB(owner.Plan, spec), Mode: c.mode,
		Module: func(ctx context.Context, operation string, arguments jsontext.Value) (jsontext.Value, error) {
			return s.serveModule(ctx, c, operation, arguments)
		},
	}, nil
}

// secretsOf returns only those that a spec names.
func (s *Service) secretsOf(ctx context.Context, tenant string, spec *kind.Spec) (map[string]string, error) {
	if len(spec.Secrets) == 0 {
		return nil, nil
	}
	secrets, err := s.Secrets.Values(ctx, tenant)
	if err != nil {
		return nil, err
	}
	maps.DeleteFunc(secrets, func(name, _ string) bool { return !slices.Contains(spec.Secrets, name) })
	for _, name := range spec.Secrets {
		if _, set := secrets[name]; !set {
			return nil, errSecretMissing(name, nil)
		}
	}
	return secrets, nil
}

func (c *call) newEntry() *entry {
	spec, lasts := c.tool.spec, c.timeout+startupTime
	if len(spec.Wheels) > 0 || spec.Kind == kind.Wasm { // whose runtime is a wheel
		lasts += buildTime
	}
	e := newEntry(c.payer(), lasts)
	if c.owner.Tenant != e.caller.Tenant {
		e.owner = &c.owner.Tenant
	}
	if c.parent == nil {
		e.access = c.access
	}
	e.usesCPU, e.sendsHTTP = spec.Kind.Runtime != "", spec.Sends(c.mode)
	if c.draft == nil {
		e.tool = c.tool
	}
	if c.parent != nil {
		e.parent = c.parent.entry.id
	} else if c.background != nil {
		e.id, e.attempt = c.background.runID, c.background.Attempt
	}
	return e
}

// conclude hides the secrets in an outcome, bounds its size, and notes it in the call's entry.
func (c *call) conclude(outcome runner.Outcome, err error) (jsontext.Value, error) {
	hide, e := c.maskWith(nil), c.entry
	e.code, e.cpu, e.log = "ok", outcome.CPU, outputLog(hide.ExcerptCutAt(outcome.Output, runner.OutputCut))
	if err == nil {
		value := hide.JSON(outcome.Value)
		if len(value) <= maxResultBytes {
			e.result = value
			return value, nil
		}
		tooLarge := fault.ToolOutputTooLarge.Errorf("the result is over %s; return less, and keep the rest in state or a table", mcpcore.Size(maxResultBytes))
		tooLarge.Ran = e.usesCPU || e.sendsHTTP
		err = tooLarge.With("limit_bytes", maxResultBytes).With("actual_bytes", len(value))
	}
	failure := *fault.From(err)
	failure.Detail, failure.Fields = hide.Excerpt(failure.Detail), slices.Clone(failure.Fields)
	for i, field := range failure.Fields {
		failure.Fields[i].Value = hide.JSONExcerpt(field.Value)
	}
	e.code, e.refused, e.log = failure.Code, !failure.Ran, e.log+failureLog(&failure)
	shown := fault.From(c.forCaller(&failure))
	if shown.Ran {
		shown.Detail += c.warnOfEffects()
	}
	return nil, shown
}

// warnOfEffects keeps an agent from repeating a failed call blindly, which with a new key would run it twice.
func (c *call) warnOfEffects() string {
	switch {
	case c.access != nil:
		return ". The tool started and may have had effects: check before you repeat the call"
	case c.entry.sendsHTTP:
		return ". The request may have reached the server and had effects: check there before you repeat it"
	case c.entry.usesCPU && c.draft == nil:
		return ". The code started and may have had effects: check its state, its tables and host.tool.logs before you repeat the call"
	case c.entry.usesCPU && c.tool.spec.Network:
		return ". The code started and may have had effects: check the servers that it calls before you repeat the test"
	}
	return "" // a test keeps none of its writes
}
