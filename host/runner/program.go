// Package runner runs tenants' code in the sandbox, in a process that has neither
// the database nor the master key. The host reaches it over a Unix socket.
package runner

import (
	"context"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"mcpgate/host/runner/wheels"

	"mcpgate/host/runner/wire"
)

// A Runtime is a kind of worker.
type Runtime string

// The runtimes.
const (
	Python     Runtime = "python"
	JavaScript Runtime = "javascript"
	Wasm       Runtime = "wasm"
	// SQL holds a copy of a tenant's tables, and runs its queries.
	SQL Runtime = "sql"
)

// A Program is all that a worker is started with. A worker serves only calls of an equal program.
type Program struct {
	Tenant string `json:"tenant"`
	// Name keeps apart programs that are otherwise equal: a tool's name, its version, and whether it is being tested.
	Name    string  `json:"name"`
	Runtime Runtime `json:"runtime"`
	// Source is the code, or the bytes of a component.
	Source []byte `json:"source"`
	// Env includes the secrets.
	Env      map[string]string `json:"env"`
	Wheels   []Wheel           `json:"wheels"`
	Network  bool              `json:"network"`
	MemoryMB int               `json:"memoryMB"`
}

// A Wheel is one Python package of a locked set. It is stored with a tool's version.
type Wheel = wheels.Wheel

// A Call runs a program's main function once.
type Call struct {
	Program   *Program
	Arguments jsontext.Value
	Timeout   time.Duration
	// Forbidden has each host:port that the code must not reach, whatever the runner allows.
	Forbidden []string
	// Module serves the code's use of the mcphost module, one operation at a time.
	Module func(ctx context.Context, operation string, arguments jsontext.Value) (jsontext.Value, error)
}

// An Outcome is what a call left. A call that failed has one too, without a Value.
type Outcome struct {
	Value jsontext.Value
	// Output is the start of what the code printed.
	Output string
	CPU    time.Duration
}

// Findings are what a runtime learns from a program without running it.
type Findings = wire.Findings

// A Service is the runner as the host uses it. Its errors are those of package fault.
type Service interface {
	// Check returns why a runtime cannot run here, or nil.
	Check(ctx context.Context, runtime Runtime) error
	// Inspect compiles a program, and refuses one that could never run.
	Inspect(ctx context.Context, program *Program) (Findings, error)
	// Lock resolves requirements to wheels, and starts to install them.
	Lock(ctx context.Context, tenant string, requirements []string) ([]Wheel, error)
	// Call waits up to 20 seconds for the program's wheels, and then runs it.
	Call(ctx context.Context, call Call) (Outcome, error)
	// Tenants returns those that have a worker.
	Tenants(ctx context.Context) ([]string, error)
	// Evict ends a tenant's workers, busy or not, and deletes their folders.
	Evict(ctx context.Context, tenant string) error
}
