// Package kind reads the specs of the five kinds of tool, and runs them.
package kind

import (
	"context"
	"maps"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"mcpgate/host/fault"
	"mcpgate/host/mask"
	"mcpgate/host/runner"
	"mcpgate/internal/egress"
	"mcpgate/mcpcore"
)

// A Kind is a way to write a tool.
type Kind struct {
	Name string
	// Runtime is empty for a kind that needs no sandbox.
	Runtime runner.Runtime

	required, optional []string
	seconds, memoryMB  bounds
}

type bounds struct{ usual, most int }

// The kinds.
var (
	Echo = &Kind{Name: "echo", required: []string{"schema"}, optional: []string{"description"}}
	HTTP = &Kind{
		Name: "http", required: []string{"url", "method"}, seconds: bounds{10, 30},
		optional: []string{"headers", "query", "body", "response", "args_schema", "description", "timeout_s"},
	}
	Python = &Kind{
		Name: "python", Runtime: runner.Python, required: []string{"source"}, seconds: bounds{30, 60}, memoryMB: bounds{256, 1024},
		optional: []string{"requirements", "secrets", "env", "network", "args_schema", "description", "timeout_s", "memory_mb"},
	}
	JS = &Kind{
		Name: "js", Runtime: runner.JavaScript, required: []string{"source"}, seconds: bounds{10, 60}, memoryMB: bounds{256, 1024},
		optional: []string{"secrets", "env", "network", "args_schema", "description", "timeout_s", "memory_mb"},
	}
	Wasm = &Kind{
		Name: "wasm", Runtime: runner.Wasm, required: []string{"component"}, seconds: bounds{5, 30}, memoryMB: bounds{64, 256},
		optional: []string{"args_schema", "description", "timeout_s", "memory_mb"},
	}
)

// Find returns the kind of a name.
func Find(name string) (*Kind, error) {
	for _, k := range []*Kind{Echo, HTTP, Python, JS, Wasm} {
		if k.Name == name {
			return k, nil
		}
	}
	return nil, fault.UnknownKind.Errorf("%s is not a kind; use python, js, http, echo or wasm", mcpcore.Quote(name))
}

var (
	pythonMain     = regexp.MustCompile(`(?m)^(async +)?def +main *\(`)
	javaScriptMain = regexp.MustCompile(`(?m)^\s*(export +default\b|(export +)?((async +)?function +main *\(|(const|let|var) +main *=))`)
)

// Guess returns the kind that a spec was plainly written for, or nil.
func Guess(spec jsontext.Value) *Kind {
	has := func(field string) bool { return mcpcore.Select(spec, []string{field}) != nil }
	source := mcpcore.SelectText(spec, []string{"source"})
	switch python, js := pythonMain.MatchString(source), javaScriptMain.MatchString(source); {
	case python && !js:
		return Python
	case js && !python:
		return JS
	case has("source"):
		return nil
	case has("url"):
		return HTTP
	case has("component"):
		return Wasm
	}
	for field := range mcpcore.Members(spec) {
		if !slices.Contains(Echo.fields(), string(field)) {
			return nil
		}
	}
	if has("schema") {
		return Echo
	}
	return nil
}

// CheckFit refuses a spec that is of another kind.
func (k *Kind) CheckFit(spec jsontext.Value) error {
	other := Guess(spec)
	if other == nil || other == k || other.required[0] != k.required[0] && mcpcore.Select(spec, k.required[:1]) != nil {
		return nil
	}
	return fault.KindMismatch.Errorf("the spec is written for the kind %s, not %s; set kind to %[1]s, or see host.quickstart for a spec of the kind %[2]s", other.Name, k.Name).
		With("requested", k.Name).With("inferred", other.Name)
}

func (k *Kind) fields() []string { return slices.Concat(k.required, k.optional) }

// A Mode says which http requests an invocation may send. It shows the others.
type Mode int

// The modes.
const (
	SendAll Mode = iota
	SendGET
	SendNone
)

// An Invocation is one run of a spec.
type Invocation struct {
	// Tenant owns the tool. Caller is the tenant who calls it, or empty at a tool's URL.
	Tenant, Caller string
	// Worker keeps apart the sandboxes of equal code.
	Worker    string
	Arguments jsontext.Value
	// Secrets are those that the spec names, and Mask hides them.
	Secrets  map[string]string
	Mask     mask.Mask
	Timeout  time.Duration
	MemoryMB int
	Mode     Mode
	Module   func(ctx context.Context, operation string, arguments jsontext.Value) (jsontext.Value, error)
}

// An Engine has what the kinds run on.
type Engine struct {
	runner    runner.Service
	guard     *egress.Guard
	transport *http.Transport
}

// NewEngine takes a nil runner on a host that has none.
func NewEngine(sandbox runner.Service, guard *egress.Guard) *Engine {
	return &Engine{sandbox, guard, guard.Transport()}
}

// Probe checks that the runner answers and has a sandbox, which takes no worker. A host that has no runner passes.
func (e *Engine) Probe(ctx context.Context) error {
	if e.runner == nil {
		return nil
	}
	return e.runner.Check(ctx, runner.JavaScript)
}

// Close ends idle connections.
func (e *Engine) Close() { e.transport.CloseIdleConnections() }

// Run runs a spec on arguments that fit its schema. What it returns may hold secrets.
func (e *Engine) Run(ctx context.Context, s *Spec, in Invocation) (runner.Outcome, error) {
	switch s.Kind {
	case Echo:
		return runner.Outcome{Value: in.Arguments}, nil
	case HTTP:
		value, err := e.runHTTP(ctx, s, in)
		return runner.Outcome{Value: value}, err
	}
	return e.runCode(ctx, s, in)
}

// SecretVariable returns the variable in which code finds a secret.
func SecretVariable(name string) string { return "SECRET_" + strings.ToUpper(name) }

func sortedKeys[V any](m map[string]V) []string { return slices.Sorted(maps.Keys(m)) }
