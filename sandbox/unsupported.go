//go:build !linux || !(amd64 || arm64)

package sandbox

import (
	"context"
	"errors"
	"net"
	"os"
	"time"
)

var errUnsupported = errors.New("the sandbox needs Linux on amd64 or arm64; run mcpgate there, or in a container")

// Init does nothing on this system.
func Init() {}

// Machine cannot be made on this system.
type Machine struct{ Kind, Node, Python, PythonABI, Libc, Dir string }

// Probe says why nothing can run here.
func Probe(Options) (*Machine, error) { return nil, errUnsupported }

// NewSandbox always fails.
func (*Machine) NewSandbox(int) (*Sandbox, error) { return nil, errUnsupported }

// Sandbox cannot be made on this system.
type Sandbox struct{ Dir string }

// Run always fails.
func (*Sandbox) Run(context.Context, []Step, time.Time, Dialogue) ([]StepResult, error) {
	return nil, errUnsupported
}

// Close does nothing.
func (*Sandbox) Close() error { return nil }

// StartWorker always fails.
func (*Machine) StartWorker(context.Context, WorkerSpec) (*Worker, error) { return nil, errUnsupported }

// Worker cannot be made on this system.
type Worker struct {
	Dir    string
	Conn   net.Conn
	Output *os.File
}

// Resume always fails.
func (*Worker) Resume(Limits) error { return errUnsupported }

// Pause always fails.
func (*Worker) Pause() (time.Duration, error) { return 0, errUnsupported }

// Memory is always zero.
func (*Worker) Memory() int64 { return 0 }

// Done is never closed.
func (*Worker) Done() <-chan struct{} { return nil }

// Wait returns at once.
func (*Worker) Wait() *Exit { return &Exit{Failure: errUnsupported.Error()} }

// Close does nothing.
func (*Worker) Close() error { return nil }
