//go:build !linux || !(amd64 || arm64)

package sandbox

import (
	"context"
	"errors"
	"log/slog"
	"time"
)

var errUnsupported = errors.New("the sandbox needs Linux on amd64 or arm64; run mcpgate there, or in a container")

// Init does nothing on this system.
func Init() {}

// Machine cannot be made on this system.
type Machine struct{ Kind, Node, Python string }

// Probe says why nothing can run here.
func Probe(string, Limits, *slog.Logger) (*Machine, error) { return nil, errUnsupported }

// NewSandbox always fails.
func (*Machine) NewSandbox(int) (*Sandbox, error) { return nil, errUnsupported }

// Sandbox cannot be made on this system.
type Sandbox struct{ Dir string }

// Run always fails.
func (*Sandbox) Run(context.Context, []Step, time.Time) ([]StepResult, error) {
	return nil, errUnsupported
}

// Close does nothing.
func (*Sandbox) Close() error { return nil }
