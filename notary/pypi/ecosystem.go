package pypi

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/url"
	"path"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"mcpgate/internal/pip"
	"mcpgate/notary/fetch"
	"mcpgate/notary/install"
)

// Name implements [install.Ecosystem].
func (*Index) Name() string { return "pypi" }

// Runtime implements [install.Ecosystem].
func (*Index) Runtime() string { return "python3" }

// CutPrefix returns what follows "pypi:" in a package's spec, if it starts so.
func CutPrefix(spec string) (requirement string, ok bool) {
	prefix, requirement, found := strings.Cut(spec, ":")
	return requirement, found && strings.EqualFold(prefix, "pypi")
}

// A release is a file, and what else a cached record of it depends on.
type release struct {
	file   `json:"-"` // its Ref and Digest are in the name already
	Extras []string
	Python string // which decides the markers of its requirements
}

// Resolve implements [install.Ecosystem]. The spec is a requirement, such as requests[socks]>=2.
func (x *Index) Resolve(ctx context.Context, spec string, o install.Options) (install.Release, error) {
	wanted, err := parseSpec(spec)
	if err != nil {
		return nil, err
	}
	s := x.newSession(ctx, o)
	defer s.close()
	files, err := s.candidates(wanted.name, wanted.versions)
	if err != nil {
		return nil, err
	}
	if len(files) == 0 {
		return nil, s.noRelease(wanted.name, wanted.versions, wanted.String())
	}
	// pip passes over a release whose dependencies cannot be had. If that is so of all, Plan says why.
	if len(files) > 1 {
		if found, err := s.resolve([]requirement{wanted}); err == nil {
			return release{found.choices[0].file, wanted.extras, s.python.text}, nil
		}
	}
	return release{files[0], wanted.extras, s.python.text}, nil
}

// parseSpec also takes name@1.2.3 and name@latest, as uvx does.
func parseSpec(spec string) (requirement, error) {
	name, at, _ := strings.Cut(spec, "@")
	if _, isVersion := parseVersion(at); isVersion {
		spec = name + "==" + at
	}
	r, err := parseRequirement(strings.TrimSuffix(spec, "@latest"))
	if err == nil && r.url+r.marker != "" {
		err = errors.New("give a package's name, with extras and versions if you need them, and no URL or marker")
	}
	return r, err
}

// Download implements [install.Ecosystem].
func (*Index) Download(ctx context.Context, r install.Release, o install.Options) (fetch.File, error) {
	return r.(release).download(ctx, o.Dir)
}

// Scan implements [install.Ecosystem].
func (*Index) Scan(p *install.Package, visit func(string, io.Reader) error) error {
	_, err := walk(p.Archive, visit)
	return err
}

// Unchanged implements [install.Ecosystem].
func (x *Index) Unchanged(ctx context.Context, lookups []install.Lookup, o install.Options) bool {
	s := x.newSession(ctx, o)
	defer s.close()
	return inParallel(lookups, func(_ int, before install.Lookup) error {
		versions, _ := parseSpecifiers(before.Wanted) // a fault shows as a change
		files, err := s.candidates(before.Name, versions)
		if err != nil || lookupOf(before.Name, versions, files) != before {
			s.cancel()
			return errors.New("changed")
		}
		return nil
	}) == nil
}

func inParallel[T any](items []T, do func(int, T) error) error {
	var group errgroup.Group
	group.SetLimit(install.ParallelFetches)
	for i, item := range items {
		group.Go(func() error { return do(i, item) })
	}
	return group.Wait()
}

// Plan implements [install.Ecosystem].
func (x *Index) Plan(ctx context.Context, a install.Artifact, o install.Options) (*install.Plan, error) {
	c, err := readContents(a.Archive)
	if err != nil {
		return nil, err
	}
	s := x.newSession(ctx, o)
	defer s.close()
	p := &planner{session: s, resolved: true}
	checked, published := a.Release.(release)
	if !published {
		checked.file = p.unpublished(a.Ref, c)
		s.described.set(checked.url, c.metadata)
	}
	packages := []distribution{newDistribution(checked.fileName, a.Archive, c)}
	if !o.NoDependencies {
		s.usableFiles.set(checked.project, []file{checked.file})
		s.archives.set(checked.url, a.Archive)
		packages, err = p.fetchResolved([]requirement{{name: checked.project, extras: checked.Extras, versions: exactly(checked.version)}}, checked.id())
		if err != nil {
			return nil, err
		}
		// The index was not asked about the checked package, and a build that needs it gets a published release.
		s.lookups = slices.DeleteFunc(s.lookups, func(l install.Lookup) bool { return l.Name == checked.project })
		s.usableFiles.values.Delete(checked.project)
	}
	packages[0].Direct = true
	p.offline = o.NoDependencies
	return p.plan(packages)
}

// unpublished describes an archive that came from a URL.
func (p *planner) unpublished(location string, c *contents) file {
	name, wellNamed := parseFileName(baseName(location), c.name)
	if !wellNamed {
		name = fileName{project: c.name}
		name.version, _ = parseVersion(c.version) // readContents has checked it
	}
	if name.isWheel() && p.rank(name) == 0 {
		p.unsupported(name.id(), fmt.Sprintf("a wheel that is not for %s", p.target))
	}
	if c.build != nil && c.hasPackageJSON {
		p.unsupported(name.id(), "a package.json, by which npm could install it too")
	}
	return file{fileName: name, url: location}
}

func baseName(location string) string {
	u, err := url.Parse(location)
	if err != nil {
		return ""
	}
	return path.Base(u.Path)
}

// Fetch implements [install.Ecosystem]. Of the files that a pin allows, it takes the one that pip would.
func (x *Index) Fetch(ctx context.Context, pin install.Pin, o install.Options) (install.Package, error) {
	v, ok := parseVersion(pin.Version)
	if !ok || !namePattern().MatchString(pin.Name) {
		return install.Package{}, fmt.Errorf("%.100q and %.100q are not a package's name and version", pin.Name, pin.Version)
	}
	pin.Name = pip.Normalize(pin.Name)
	files, err := x.files(ctx, pin.Name)
	if err != nil {
		return install.Package{}, err
	}
	files = slices.DeleteFunc(slices.Clone(files), func(f file) bool { return !exactly(v).allow(f.version) })
	if len(files) == 0 {
		return install.Package{}, fmt.Errorf("the notary's index has no %s==%s", pin.Name, v.text)
	}
	// Where the index's hash is missing or of another kind, only a download can tell.
	digests := strings.Fields(pin.Integrity)
	files = slices.DeleteFunc(files, func(f file) bool {
		algorithm, _, _ := strings.Cut(f.integrity, "-")
		sameKind := f.integrity != "" && strings.Contains(pin.Integrity, algorithm+"-")
		return sameKind && !slices.Contains(digests, f.integrity) || pin.File != "" && pin.File != f.text
	})
	if len(files) == 0 {
		return install.Package{}, fmt.Errorf("the index has no file of %s==%s with a pinned hash: %w", pin.Name, v.text, install.ErrIntegrity)
	}
	t := newTarget(o.Runner)
	files = t.usable(files)
	if len(files) == 0 {
		return install.Package{}, fmt.Errorf("no pinned file of %s==%s is for %s", pin.Name, v.text, t)
	}
	best := files[0]
	if !slices.Contains(digests, best.integrity) {
		best.integrity = pin.Integrity
	}
	archive, err := best.download(ctx, o.Dir)
	pin.File, pin.Version = best.text, best.version.text
	return install.Package{Pin: pin, ID: best.id(), Archive: archive}, err
}

// PlanFetched implements [install.Ecosystem]. It resolves only a build's requirements, and only where the pins lack them.
func (x *Index) PlanFetched(ctx context.Context, fetched []install.Package, o install.Options) (*install.Plan, error) {
	all := make([]distribution, len(fetched))
	err := inParallel(fetched, func(i int, pkg install.Package) error {
		c, err := readContents(pkg.Archive)
		if err != nil {
			return fmt.Errorf("cannot unpack %s: %w", pkg.ID, err)
		}
		name, _ := parseFileName(pkg.File, pkg.Name) // Fetch has read it
		all[i] = distribution{pkg, c}
		all[i].ScriptsDiffer = !c.isOf(name)
		return nil
	})
	if err != nil {
		return nil, err
	}
	s := x.newSession(ctx, o)
	defer s.close()
	p := &planner{session: s, pinned: map[string][]distribution{}}
	for _, d := range all {
		if slices.ContainsFunc(p.pinned[d.Path], func(other distribution) bool { return other.Name == d.Name }) {
			return nil, fmt.Errorf("%s is pinned twice", d.Name)
		}
		p.pinned[d.Path] = append(p.pinned[d.Path], d)
	}
	packages := p.pinned[""]
	if !slices.ContainsFunc(packages, func(d distribution) bool { return d.Direct }) {
		s.inferDirect(packages)
	}
	p.noteUnpinned(packages)
	return p.plan(packages)
}

// noteUnpinned holds a package that requires one which the lock file lacks, since an installer may fetch that unchecked.
func (p *planner) noteUnpinned(packages []distribution) {
	known := map[string]bool{"pip": true, "setuptools": true} // pip-compile leaves these to the environment
	for _, d := range packages {
		known[d.Name] = true
	}
	for _, d := range packages {
		required, _ := p.applicable(d.requires, "") // a marker that cannot be read fails the installer too
		for _, r := range required {
			if !known[r.name] {
				p.unsupported(d.ID, "a dependency that is not pinned, or could not be fetched ("+r.name+")")
			}
		}
	}
}

// inferDirect is for a lock file that does not say what the project asked for. It marks the packages that no other accounts for.
func (t *target) inferDirect(packages []distribution) {
	requires, isRequired := map[string][]requirement{}, map[string]bool{}
	for _, d := range packages {
		requires[d.Name], _ = t.applicable(d.requires, "") // at worst, more packages count as direct
		for _, r := range requires[d.Name] {
			isRequired[r.name] = true
		}
	}
	reached := map[string]bool{}
	var reach func(name string)
	reach = func(name string) {
		if !reached[name] {
			reached[name] = true
			for _, r := range requires[name] {
				reach(r.name)
			}
		}
	}
	for _, inCycle := range []bool{false, true} {
		for i, d := range packages {
			if isRequired[d.Name] == inCycle && !reached[d.Name] {
				packages[i].Direct = true
				reach(d.Name)
			}
		}
	}
}
