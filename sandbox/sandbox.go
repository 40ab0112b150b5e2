// Package sandbox runs untrusted programs without privileges, and reports what they tried to do.
//
// Call [Init] first in main, [Probe] once to get a [Machine], and [Machine.NewSandbox] for each job.
//
// Three processes take part, all from the caller's binary. The caller owns the [Sandbox] and its scratch folder.
// A monitor, one per job, handles seccomp notifications, enforces the limits, and kills the job's processes even if
// the caller dies. A launcher, one per step, confines itself and then executes the step's program.
//
// Confinement uses Landlock and seccomp, on Linux on amd64 or arm64. docs/sandbox.md has the threat model.
package sandbox

import (
	"cmp"
	"strings"
	"time"
)

// Step is one program to run.
type Step struct {
	Name string
	Dir  string   // relative to the scratch folder; "work" if empty
	Argv []string // Argv[0] is looked up in the sandbox's PATH
	// Env adds to, or overrides, HOME, TMPDIR, PATH and LANG. In a value, $SCRATCH is replaced by the scratch
	// folder, $PATH by the sandbox's own PATH, $NODE, $NPM and $NODE_GYP by the real paths of those programs, and
	// $$ by a dollar sign.
	Env []string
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
}

// The limits that can end a step.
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
	Output     string // stdout and stderr; untrusted
	Observed   Observed
}

// Limits bound a job. A zero field means the default.
type Limits struct {
	StepTime    time.Duration // 30 s
	MemoryBytes int64         // 1 GiB over a step's processes
	Processes   int           // 256 processes and threads at once
	DiskBytes   int64         // 512 MiB on top of the inputs
	Files       int           // 20,000 on top of the inputs
	OutputBytes int           // 64 KiB over the job
}

func (l Limits) withDefaults() Limits {
	return Limits{
		StepTime:    cmp.Or(l.StepTime, 30*time.Second),
		MemoryBytes: cmp.Or(l.MemoryBytes, 1<<30),
		Processes:   cmp.Or(l.Processes, 256),
		DiskBytes:   cmp.Or(l.DiskBytes, 512<<20),
		Files:       cmp.Or(l.Files, 20_000),
		OutputBytes: cmp.Or(l.OutputBytes, 64<<10),
	}
}
