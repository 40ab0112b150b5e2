//go:build !linux || !(amd64 || arm64)

package sandbox

import (
	"context"
	"errors"
	"log/slog"
)

var errUnsupported = errors.New("the sandbox needs Linux on amd64 or arm64; run the notary there, or in a container")

// Init does nothing on this system.
func Init() {}

// Host cannot be made on this system.
type Host struct{ Kind, Node, Python string }

// NewHost says why nothing can run here.
func NewHost(string, Limits, *slog.Logger) (*Host, error) { return nil, errUnsupported }

// NewBox always fails.
func (*Host) NewBox(int) (*Box, error) { return nil, errUnsupported }

// Box cannot be made on this system.
type Box struct{ Dir string }

// Run always fails.
func (*Box) Run(context.Context, []Step) ([]StepResult, error) { return nil, errUnsupported }

// Close does nothing.
func (*Box) Close() error { return nil }
