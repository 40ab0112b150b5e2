package npm

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"net/http"
	"path"
	"runtime"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"mcpgate/notary/fetch"
	"mcpgate/notary/install"
)

func pinnedRelease(pin install.Pin) Release {
	rel := Release{Manifest: Manifest{Name: pin.Name, Version: pin.Version}, Integrity: pin.Integrity}
	rel.Tarball = rel.publicURL()
	return rel
}

// checkPin guards the parts of a pin that go into a URL or a path.
func checkPin(pin install.Pin) error {
	_, folder := splitPath(pin.Path)
	switch exact := exactVersion.FindStringSubmatch(pin.Version); {
	case exact == nil || !strings.HasPrefix(pin.Version, exact[1]):
		return fmt.Errorf("%.100q is not a version", pin.Version)
	case !fs.ValidPath(pin.Path) || checkName(folder) != nil:
		return fmt.Errorf("%.200q is not a package's folder in the project", pin.Path)
	}
	return checkName(pin.Name)
}

// Fetch implements [install.Ecosystem].
func (i Installer) Fetch(ctx context.Context, pin install.Pin, o install.Options) (install.Package, error) {
	if err := checkPin(pin); err != nil {
		return install.Package{}, err
	}
	if pin.Integrity == "" && !o.Unhashed {
		return install.Package{}, install.ErrNoHash
	}
	rel := pinnedRelease(pin)
	file, err := i.Registry.downloadPinned(ctx, rel, o.Dir)
	return install.Package{Pin: pin, ID: rel.id(), Archive: file}, err
}

// downloadPinned first tries where the public registry keeps a tarball. Most others do the same, which saves asking for metadata.
func (r *Registry) downloadPinned(ctx context.Context, rel Release, dir string) (fetch.File, error) {
	if rel.Integrity != "" {
		if file, err := r.Download(ctx, rel, dir); !errors.Is(err, fetch.StatusError(http.StatusNotFound)) {
			return file, err
		}
	}
	listed, err := r.pick(ctx, spec{name: rel.Manifest.Name, wanted: rel.Manifest.Version}, "")
	if err != nil {
		return fetch.File{}, err
	}
	listed.Integrity = cmp.Or(rel.Integrity, listed.Integrity)
	return r.Download(ctx, listed, dir)
}

// PlanFetched implements [install.Ecosystem]. As under npm ci, the tarballs' own scripts run.
func (Installer) PlanFetched(ctx context.Context, packages []install.Package, o install.Options) (*install.Plan, error) {
	contents := make([]*Contents, len(packages))
	pinned := map[string]install.Package{}
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(runtime.GOMAXPROCS(0))
	for i, p := range packages {
		pinned[p.Path] = p
		if p.Bundled {
			continue
		}
		group.Go(func() (err error) {
			contents[i], err = contentsOf(ctx, p)
			if err != nil {
				return fmt.Errorf("cannot unpack %s: %w", p.ID, err)
			}
			return nil
		})
	}
	if err := group.Wait(); err != nil {
		return nil, err
	}

	t := lockedTree{pinned: pinned, shipped: map[string]bool{}}
	for i, p := range packages {
		if !p.Bundled {
			t.addArchive(p, contents[i])
		}
	}
	for _, p := range packages {
		if bundler, found := t.holderOf(p); p.Bundled && found && !t.shipped[p.Path] {
			t.unsupported(bundler, fmt.Sprintf("no %.214q in its tarball, although the lock file says that it is bundled", p.Name))
		}
	}
	order := newCollator()
	depth := func(p Package) int { return strings.Count(p.Path, "node_modules/") }
	slices.SortFunc(t.Packages, func(a, b Package) int { return cmp.Or(depth(a)-depth(b), order.CompareString(a.Path, b.Path)) })
	return t.plan(o)
}

// A lockedTree is a tree whose layout is given.
type lockedTree struct {
	Tree
	pinned  map[string]install.Package // by path
	shipped map[string]bool            // the paths of the packages that came inside tarballs
}

func (t *lockedTree) unsupported(p install.Package, what string) {
	t.Unsupported = append(t.Unsupported, install.Unsupported{Package: cmp.Or(p.Bundler, p.ID), What: what})
}

// holderOf returns the nearest package above p that has a tarball.
func (t *lockedTree) holderOf(p install.Package) (install.Package, bool) {
	for dir, _ := splitPath(p.Path); dir != ""; dir, _ = splitPath(dir) {
		if holder, found := t.pinned[dir]; found && !holder.Bundled {
			return holder, true
		}
	}
	return install.Package{}, false
}

func (t *lockedTree) addArchive(p install.Package, c *Contents) {
	t.add(p, pinnedRelease(p.Pin).publicURL(), c)
	if p.Shrinkwrapped {
		if conflict := shrinkwrapConflict(p, c.shrinkwrap(), t.pinned); conflict != "" {
			t.unsupported(p, conflict)
		}
	}
	if len(c.Manifest.Bundled) > 0 && c.UnclearBundle != "" {
		t.unsupported(p, c.UnclearBundle)
	}
	// The lock file's word counts too: npm does not compare it with the tarball's.
	bundles := len(c.Manifest.Bundled) > 0
	for name := range c.Shipped {
		bundles = bundles || t.pinned[path.Join(p.Path, "node_modules", name)].Bundled
	}
	if bundles {
		t.addBundle(p, p.Path, c)
	}
}

func (t *lockedTree) add(p install.Package, resolved string, c *Contents) {
	scripts := c.Manifest.InstallScripts(c.BindingGyp)
	if !p.Elsewhere {
		t.Packages = append(t.Packages, Package{Package: p, Manifest: c.Manifest, Scripts: scripts, resolved: resolved})
	} else if len(scripts) > 0 {
		t.unsupported(p, "install scripts for another platform")
	}
}

// addBundle adds the packages that came in bundler's tarball, inside the folder dir.
func (t *lockedTree) addBundle(bundler install.Package, dir string, c *Contents) {
	for _, name := range slices.Sorted(maps.Keys(c.Shipped)) {
		shipped, pin := c.Shipped[name], bundler.Pin
		pin.Name, pin.Version, pin.Path, pin.Integrity, pin.Direct = name, shipped.Manifest.Version, path.Join(dir, "node_modules", name), "null", false
		if dir == bundler.Path && !shipped.Named {
			continue // npm takes it for an empty folder
		}
		if other, taken := t.pinned[pin.Path]; taken && !other.Bundled {
			t.unsupported(bundler, fmt.Sprintf("%.214q in its bundle, where the lock file pins another copy", name))
			continue
		}
		t.shipped[pin.Path] = true
		t.add(install.Package{Pin: pin, ID: bundledID(name, pin.Version, bundler.ID), Bundler: bundler.ID}, "null", shipped)
		t.addBundle(bundler, pin.Path, shipped)
	}
}

// bundledID names the package that shipped it too, as a bundled package.json may claim any name and version.
func bundledID(name, version, bundler string) string {
	return fmt.Sprintf("%.214s@%.64s (bundled in %s)", name, version, bundler)
}
