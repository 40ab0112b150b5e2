package npm

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"path"
	"runtime"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"mcpgate/internal/archive"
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
	// Most registries keep a tarball where the public one does, which saves asking for its metadata.
	rel := pinnedRelease(pin)
	file, err := i.Registry.Download(ctx, rel, o.Dir)
	if errors.Is(err, fetch.StatusError(http.StatusNotFound)) {
		var listed Release
		listed, err = i.Registry.pick(ctx, spec{name: pin.Name, wanted: pin.Version}, "")
		if err == nil {
			rel.Tarball = listed.Tarball
			file, err = i.Registry.Download(ctx, rel, o.Dir)
		}
	}
	return install.Package{Pin: pin, ID: rel.id(), Archive: file}, err
}

// PlanFetched implements [install.Ecosystem]. As under npm ci, the tarballs' own scripts run.
func (Installer) PlanFetched(ctx context.Context, packages []install.Package, o install.Options) (*install.Plan, error) {
	contents := make([]*Contents, len(packages))
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(runtime.GOMAXPROCS(0))
	for i, p := range packages {
		group.Go(func() (err error) {
			contents[i], err = readArchive(p.Archive, archive.DefaultBudget(), untilDone(ctx))
			if err != nil {
				return fmt.Errorf("cannot unpack %s: %w", p.ID, err)
			}
			return nil
		})
	}
	if err := group.Wait(); err != nil {
		return nil, err
	}

	var tree Tree
	pinned := map[string]bool{}
	for _, p := range packages {
		pinned[p.Path] = true
	}
	for i, p := range packages {
		tree.add(p, pinnedRelease(p.Pin).publicURL(), contents[i])
		if len(contents[i].Manifest.Bundled) > 0 {
			tree.addBundle(p, p.Path, contents[i], pinned)
		}
	}
	order := newCollator()
	depth := func(p Package) int { return strings.Count(p.Path, "node_modules/") }
	slices.SortFunc(tree.Packages, func(a, b Package) int { return cmp.Or(depth(a)-depth(b), order.CompareString(a.Path, b.Path)) })
	return tree.plan(o)
}

func (t *Tree) add(p install.Package, resolved string, c *Contents) {
	t.Packages = append(t.Packages, Package{Package: p, Manifest: c.Manifest, Scripts: c.Manifest.InstallScripts(c.bindingGyp), resolved: resolved})
}

// addBundle adds the packages that came in bundler's tarball, inside the folder dir.
func (t *Tree) addBundle(bundler install.Package, dir string, c *Contents, pinned map[string]bool) {
	for name, shipped := range c.shipped {
		pin := install.Pin{Name: name, Version: shipped.Manifest.Version, Path: path.Join(dir, "node_modules", name), Integrity: "null"}
		if pinned[pin.Path] || dir == bundler.Path && !shipped.named {
			continue
		}
		pin.Optional, pin.Peer, pin.Dev = bundler.Optional, bundler.Peer, bundler.Dev
		t.add(install.Package{Pin: pin, ID: bundledID(name, pin.Version, bundler.ID)}, "null", shipped)
		t.addBundle(bundler, pin.Path, shipped, pinned)
	}
}

// bundledID names the package that shipped it too, as a bundled package.json may claim any name and version.
func bundledID(name, version, bundler string) string {
	return fmt.Sprintf("%.214s@%.64s (bundled in %s)", name, version, bundler)
}
