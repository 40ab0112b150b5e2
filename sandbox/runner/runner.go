// Package runner is the half of the notary that runs code. It holds no key: the signer sends it a job's files over a
// Unix socket, and gets back what the sandbox saw.
package runner

import "mcpgate/sandbox"

// Input is one file or package that a job needs.
type Input struct {
	Path    string // relative to the scratch folder: work, or something under it
	Archive bool   // an npm tarball to unpack at Path, rather than a file to put there
	File    string `json:"-"` // the signer's local file; its bytes are streamed and its name is not sent
}

// Job is some files and the steps to run on them. All steps run, in order, even after one fails.
type Job struct {
	Inputs []Input
	// Links maps a symlink to its target, both relative to the scratch folder. The target is made executable, as npm
	// does for a package's bins; a link whose target is missing is skipped.
	Links map[string]string
	Steps []sandbox.Step
}

// Report is the outcome of a job.
type Report struct {
	ExtractError string // why the inputs could not be put in place; no step ran
	Steps        []sandbox.StepResult
}

// Info says what a runner can do.
type Info struct {
	Unavailable  string // why nothing can run here; empty if a probe really ran
	Sandbox      string // such as "landlock-abi6+seccomp"
	Node, Python string // versions such as "20.20.2", empty if absent
}
