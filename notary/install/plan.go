package install

import (
	"mcpgate/notary/fetch"
	"mcpgate/sandbox"
	"mcpgate/sandbox/runner"
)

// A Pin is one entry of a lock file, or of a record's list of what was installed.
type Pin struct {
	Name    string `json:"name"`
	Version string `json:"version"`
	Path    string `json:"path,omitzero"` // npm: its folder, such as node_modules/a/node_modules/b
	File    string `json:"file,omitzero"` // PyPI: the archive's name, if known
	// Integrity is one or more digests, as in Subresource Integrity. In a record, it is the SHA-256 of the bytes that ran.
	Integrity string `json:"integrity"`
	Direct    bool   `json:"direct,omitzero"` // the checked package, or a direct dependency of the project
	// npm tells a package's scripts why it is installed.
	Optional bool `json:"optional,omitzero"`
	Peer     bool `json:"peer,omitzero"`
	Dev      bool `json:"dev,omitzero"`

	// Only a lock file gives these, and they are never signed.
	URL    string `json:"-"`
	Line   int    `json:"-"`
	Locked `json:"-"`
}

// A Package is a pin, and its archive.
type Package struct {
	Pin
	ID      string     // such as name@version; untrusted
	Archive fetch.File // zero if the package came inside another's archive
	Bundler string     // the ID of that other package
	// Contents is what Scan has learned of the archive, in the ecosystem's own form. It saves PlanFetched from reading it again.
	Contents []byte
	// ScriptsDiffer is set if the registry lists other install steps or dependencies than the archive holds.
	ScriptsDiffer bool
}

// A Phase says when a step's code would run.
type Phase int

// The phases, in their order.
const (
	Install Phase = iota
	Load          // a program imports the package
	Start         // someone runs one of its commands
)

// A Step is a program for the sandbox to run.
type Step struct {
	sandbox.Step
	Phase   Phase
	Package string // the ID of the package whose code it runs; empty for the installer's own work
	Shown   string // the command, if a record lists it among the install steps
}

// A Command is a program that a direct package offers.
type Command struct {
	Name    string
	Package string   // its ID
	Argv    []string // to be run in the installed folder
	Program string   // what it runs, if Argv does not say: the file behind a link, or an entry point
	// NeedsExtra is set if it declares that it needs optional dependencies, without which it may fail to load.
	NeedsExtra bool
}

// SameProgram reports whether two commands are names for one program.
func (c Command) SameProgram(other Command) bool {
	return c.Package == other.Package && c.Program != "" && c.Program == other.Program
}

// A Plan is an installation in the sandbox's work folder.
type Plan struct {
	Packages    []Package
	Inputs      []runner.Input
	Steps       []Step // those that install, and then those that load the direct packages
	Commands    []Command
	Unsupported []Unsupported
	Lookups     []Lookup // the plan stays the same for as long as these do
}

// Unsupported is a way in which a package has the installer add code that is missing from the plan.
type Unsupported struct {
	Package string // its ID
	What    string
}

// A Lookup is a question to the registry, and a digest of its answer.
type Lookup struct {
	Name   string `json:"name"`
	Wanted string `json:"wanted"`
	Digest string `json:"digest"`
}

// Pins lists the plan's archives, each by the hash of its very bytes.
func (p *Plan) Pins() (pins []Pin) {
	for _, pkg := range p.Packages {
		if pkg.Archive.Path != "" {
			pin := pkg.Pin
			pin.Integrity, pin.URL, pin.Line, pin.Locked = Integrity("sha256", pkg.Archive.SHA256), "", 0, Locked{}
			pins = append(pins, pin)
		}
	}
	return pins
}
