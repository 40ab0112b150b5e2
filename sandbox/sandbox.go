// Package sandbox runs untrusted programs without privileges, and reports what they tried to do.
//
// Call [Init] first in main, [Probe] once to get a [Machine], and [Machine.NewSandbox] for each job.
// [Machine.StartWorker] starts a program that serves many calls, and is not observed.
//
// Three processes take part, all from the caller's binary. The caller owns the [Sandbox] and its scratch folder.
// A monitor, one per job, handles seccomp notifications, enforces the limits, and kills the job's processes even if
// the caller dies. A launcher, one per step, confines itself and then executes the step's program.
//
// Confinement uses Landlock and seccomp, on Linux on amd64 or arm64. docs/sandbox.md has the threat model.
package sandbox

import (
	"cmp"
	"log/slog"
	"net"
	"strconv"
	"strings"
	"time"
)

// Options configure a [Machine].
type Options struct {
	// Dir holds the scratch folders. If it is empty, or the jobs' users cannot enter it, the system's temporary folder does.
	Dir    string
	Limits Limits // of jobs
	Log    *slog.Logger
	// MaxLandlockABI, unless it is zero, leaves unused what later kernels have added to Landlock. It is for tests.
	MaxLandlockABI int
}

// Step is one program to run.
type Step struct {
	Name string
	Dir  string   // relative to the scratch folder; "work" if empty
	Argv []string // Argv[0] is looked up in the sandbox's PATH
	// Env adds to, or overrides, HOME, TMPDIR, PATH and LANG. In a value, $SCRATCH is replaced by the scratch
	// folder, $PATH by the sandbox's own PATH, $NODE, $NPM and $NODE_GYP by the real paths of those programs, and
	// $$ by a dollar sign.
	Env []string
	// Interactive gives its standard input and output to the job's [Dialogue]. Otherwise its input is empty.
	Interactive bool
}

// Literal escapes text for use in a value of [Step.Env].
func Literal(text string) string { return strings.ReplaceAll(text, "$", "$$") }

// Observed is what a step tried, whether or not it was allowed. Each list is sorted, deduplicated, valid UTF-8 and
// has its own size limit, so flooding one hides nothing in another. Paths in the decoy home are shown as
// ~/x and other scratch paths as ./x, so that equal runs give equal results.
type Observed struct {
	DNS           []string // host names looked up
	Network       []string // address:port or socket path tried
	Programs      []string // programs run, by base name if they are the system's
	Missing       []string // programs looked for and not installed
	Credentials   []string // decoy or real credential files opened
	Writes        []string // writes tried outside the work, temporary and cache folders
	StartupWrites []string // writes to files that make something run later
	Truncated     bool     // some list overflowed, or some evidence could not be read
	// NetworkAfterCredentials is set if an entry of DNS or Network was tried after one of Credentials.
	NetworkAfterCredentials bool
}

// The limits that can end a step or a worker.
const (
	StoppedTime      = "time"
	StoppedMemory    = "memory"
	StoppedProcesses = "processes"
	StoppedDisk      = "disk"
)

// StepResult is how a step ended.
type StepResult struct {
	Name       string
	ExitCode   int    // as a shell gives it: 128+n after signal n, 127 if the program was not found
	Stopped    string // the limit that ended the step, if any
	LeftBehind bool   // processes outlived the step and were killed
	Output     string // stderr, and stdout unless the step is interactive; untrusted
	Observed   Observed
}

// Limits bound a job, or one call of a worker. A zero field means the default.
type Limits struct {
	StepTime    time.Duration // 30 s
	MemoryBytes int64         // 1 GiB over a step's processes
	Processes   int           // 256 processes and threads at once
	DiskBytes   int64         // 512 MiB on top of the inputs
	Files       int           // 20,000 on top of the inputs
	OutputBytes int           // 64 KiB over the job
}

var defaultLimits = Limits{
	StepTime: 30 * time.Second, MemoryBytes: 1 << 30, Processes: 256, DiskBytes: 512 << 20, Files: 20_000, OutputBytes: 64 << 10,
}

// or fills the zero fields from defaults.
func (l Limits) or(defaults Limits) Limits {
	return Limits{
		StepTime:    cmp.Or(l.StepTime, defaults.StepTime),
		MemoryBytes: cmp.Or(l.MemoryBytes, defaults.MemoryBytes),
		Processes:   cmp.Or(l.Processes, defaults.Processes),
		DiskBytes:   cmp.Or(l.DiskBytes, defaults.DiskBytes),
		Files:       cmp.Or(l.Files, defaults.Files),
		OutputBytes: cmp.Or(l.OutputBytes, defaults.OutputBytes),
	}
}

// Self names the caller's own binary, as the first word of [WorkerSpec.Argv].
const Self = "/proc/self/exe"

// WorkerFD is the descriptor on which a worker's program finds the other end of [Worker.Conn].
const WorkerFD = 3

// A WorkerSpec describes a [Worker].
type WorkerSpec struct {
	Argv     []string // as in [Step], or starting with [Self]
	Env      []string // as in [Step]
	Readable []string // more files and folders that it may read; under root, their modes must let any user do so
	// Limits bound its start-up, and are the defaults of its calls. No call gets more memory or disk than they give.
	// OutputBytes is not used.
	Limits Limits
	// Proxy, if set, serves each connection that the worker makes to ProxyAddress, in a goroutine of its own.
	// The connection is closed when Proxy returns, or the worker is closed.
	Proxy func(net.Conn)
	// ProxyAddress is the IPv4 address and port that the worker finds in http_proxy and https_proxy, by default
	// 127.0.0.1:3128. Nothing listens there, and nothing is sent there.
	ProxyAddress string
}

// An Exit says why a worker ended.
type Exit struct {
	Code    int    // as in [StepResult]
	Stopped string // the limit that ended it, if any
	Failure string // set if the worker was closed or the sandbox failed, so that the program is not to blame
}

func (e *Exit) Error() string {
	switch {
	case e.Failure != "":
		return e.Failure
	case e.Stopped != "":
		return "the worker passed its limit on " + e.Stopped
	}
	return "the worker exited with code " + strconv.Itoa(e.Code)
}
