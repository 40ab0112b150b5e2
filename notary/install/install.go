// Package install says what an installer such as npm or pip would do, as a
// [Plan] that the notary can scan, run and judge without knowing the installer.
//
// A plan comes from one release, or from pins. The pins of a plan are a lock
// file for it: [PlanLocked] makes the same installation from them.
package install

import (
	"context"
	"errors"
	"io"

	"golang.org/x/sync/errgroup"

	"mcpgate/notary/fetch"
	"mcpgate/sandbox/runner"
)

// ErrNoManifest means that an archive is not a package.
var ErrNoManifest = errors.New("it has no readable manifest")

// An Ecosystem is a registry and its installer. Its errors are safe to show to whoever named the package.
type Ecosystem interface {
	// Name is the ecosystem's name in a record, such as npm.
	Name() string
	// Runtime is the program that runs its packages, such as node.
	Runtime() string

	// Resolve returns the release that the installer would choose for a spec, without downloading it.
	Resolve(ctx context.Context, spec string, o Options) (Release, error)
	// Download saves and verifies the archive of a release from Resolve.
	Download(ctx context.Context, r Release, o Options) (fetch.File, error)
	// Plan installs an artifact in an empty project. It is the plan's only direct package.
	Plan(ctx context.Context, a Artifact, o Options) (*Plan, error)
	// Unchanged reports whether the registry still gives the answers that a plan was made from.
	Unchanged(ctx context.Context, lookups []Lookup, o Options) bool

	// Fetch saves the archive that a pin stands for, and verifies it against the pin's Integrity.
	// It asks the configured registry, and never the pin's URL.
	Fetch(ctx context.Context, pin Pin, o Options) (Package, error)
	// PlanFetched installs packages from Fetch, and resolves nothing that a lock file decides.
	PlanFetched(ctx context.Context, packages []Package, o Options) (*Plan, error)

	// Scan shows each file in a package's archive to visit. It may set p.Contents.
	Scan(p *Package, visit func(name string, content io.Reader) error) error
}

// Options are the circumstances of an installation.
type Options struct {
	Dir    string      // for downloads and other files of the plan; emptying it is up to the caller
	Runner runner.Info // has the versions of the runtimes
	// NoDependencies makes Plan describe the artifact alone, without asking the registry.
	NoDependencies bool
	// Unhashed lets Fetch go by the registry's hash for a pin that has none. Otherwise that is an error.
	Unhashed bool
}

// A Release is one published archive. Its JSON is part of the name under which its record is cached.
type Release interface {
	// Ref names it in a record.
	Ref() string
	// Digest is the registry's hash of the archive, or empty if that is too weak to identify it.
	Digest() string
}

// An Artifact is a downloaded archive.
type Artifact struct {
	Release Release // nil if it came from no registry
	Ref     string  // the release's, or else its URL
	Archive fetch.File
}

// ParallelFetches is how many requests one installation has in flight.
const ParallelFetches = 8

// PlanLocked fetches exactly what pins name, and plans its installation. Any pin that cannot be had is an error.
func PlanLocked(ctx context.Context, e Ecosystem, pins []Pin, o Options) (*Plan, error) {
	packages := make([]Package, len(pins))
	group, groupCtx := errgroup.WithContext(ctx)
	group.SetLimit(ParallelFetches)
	for i, pin := range pins {
		group.Go(func() (err error) {
			packages[i], err = e.Fetch(groupCtx, pin, o)
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return nil, err
	}
	return e.PlanFetched(ctx, packages, o)
}
