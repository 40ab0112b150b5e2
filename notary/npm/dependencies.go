package npm

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"sync/atomic"

	"golang.org/x/sync/errgroup"

	"mcpgate/internal/archive"
	"mcpgate/notary/fetch"
	"mcpgate/notary/install"
)

// The limits on the dependencies' tarballs together.
const (
	maxPackedBytes   = 256 << 20
	maxUnpackedBytes = 768 << 20
	maxUnpackedFiles = 80_000
)

// largeBudget is for one tarball that is not the checked one.
func largeBudget() *archive.Budget {
	return &archive.Budget{Bytes: maxUnpackedBytes, Files: maxUnpackedFiles}
}

// Checked is the package that a new project installs.
type Checked struct {
	Folder   string  // its name in node_modules
	Release  Release // for a tarball from no registry: its own manifest, and its URL
	File     fetch.File
	Contents *Contents
	ByURL    bool
}

// Tree is all that npm would install.
type Tree struct {
	Packages    []Package // in the order in which npm runs scripts, so each comes after the one that holds it
	Unsupported []install.Unsupported
	Lookups     []install.Lookup // the tree stays the same for as long as these do
}

// Dependencies lays out what npm would install with a package, and downloads it into dir. Emptying dir is up to the caller.
//
// An optional dependency is left out, with whatever only it needed, if it is for another platform or the
// registry says that it does not exist. Any other failure is an error, because npm might succeed.
func (r *Registry) Dependencies(ctx context.Context, checked Checked, nodeVersion, dir string) (Tree, error) {
	if err := cmp.Or(checkName(checked.Folder), checkSize(checked.Contents.Manifest)); err != nil {
		return Tree{}, err
	}
	l, err := newLayout(ctx, &resolver{r, nodeVersion, map[question]answer{}}, checked.Folder, checked.Release)
	if err != nil {
		return Tree{}, err
	}
	if err := l.resolveQueue(ctx); err != nil {
		return Tree{}, err
	}
	// What follows is what a second npm install may add, once it has read the packages on disk.
	l.settled = true
	l.checked.addEdges(checked.Contents.Manifest)
	l.enqueue(l.checked)
	l.checked.file = checked.File
	d := downloader{registry: r, dir: dir, done: map[string]*download{}}
	if err := l.unpack(l.checked, checked.Contents); err != nil {
		return Tree{}, err
	}
	for {
		if err := l.resolveQueue(ctx); err != nil {
			return Tree{}, err
		}
		installed, err := l.installable()
		if err != nil {
			return Tree{}, err
		}
		unread := slices.DeleteFunc(slices.Clone(installed), func(n *node) bool { return n.contents != nil || n.mayBeBundled() })
		if len(unread) == 0 {
			return l.tree(installed, checked), nil
		}
		if err := d.downloadAll(ctx, unread); err != nil {
			return Tree{}, err
		}
		for _, n := range unread {
			got := d.done[n.downloadKey()]
			n.file = got.file
			if err := l.unpack(n, got.contents); err != nil {
				return Tree{}, err
			}
		}
	}
}

func (l *layout) unpack(n *node, contents *Contents) error {
	n.contents = contents
	if n.top() != l.project { // a bundled package may have taken its place
		return nil
	}
	if n.locked { // a lock file repeats only a part of the manifest
		listed, m := n.release.Manifest, &n.release.Manifest
		*m = contents.Manifest
		m.Name, m.Version, m.Shrinkwrapped, m.Bundled = listed.Name, listed.Version, listed.Shrinkwrapped, slices.Concat(listed.Bundled, m.Bundled)
	}
	if err := l.addShrinkwrap(n); err != nil || !n.bundles() {
		return err
	}
	return l.addBundle(n, n)
}

// mayBeBundled reports whether a tarball that is still to be read could hold n, which need not be in the registry then.
func (n *node) mayBeBundled() bool {
	for above := range n.parent.ancestry() {
		if n.locked && above.contents == nil && above.bundles() {
			return true
		}
	}
	return false
}

// bundles reports whether npm reads the node_modules in n's tarball.
func (n *node) bundles() bool { return n.bundler == nil && len(n.release.Manifest.Bundled) > 0 }

// installable returns the packages that npm would unpack, in the order of their scripts.
// A failure spreads to the dependents until an optional edge stops it.
func (l *layout) installable() ([]*node, error) {
	all := l.project.descendants()
	for spreading := true; spreading; {
		spreading = false
		for _, n := range slices.Backward(all) {
			for _, e := range n.edges {
				if err := e.failure(); err != nil && n.err == nil {
					n.err, spreading = err, true
				}
			}
		}
	}
	if l.checked.err != nil {
		return nil, fmt.Errorf("a dependency cannot be installed: %w", l.checked.err)
	}

	// npm also installs a package that nothing depends on any more.
	needed := reachable([]*node{l.checked}, func(*edge) bool { return true })
	starts := slices.DeleteFunc(slices.Clone(all), func(n *node) bool {
		return n != l.checked && needed[n] && n.bundler == nil || n.err != nil || n.parent.err != nil
	})
	usable := reachable(starts, func(e *edge) bool { return e.to().err == nil })
	installed := slices.DeleteFunc(all, func(n *node) bool { return !usable[n] })
	if len(installed) > maxPackages+1 {
		return nil, errTooManyPackages
	}
	slices.SortFunc(installed, byDepthAndPath())
	for _, n := range installed {
		for _, e := range n.edges {
			if err := e.doubt(); err != nil {
				return nil, fmt.Errorf("a dependency of %s cannot be installed: %w", n.id(), err)
			}
		}
	}
	return installed, nil
}

// failure returns what keeps the owner of e from being installed. Nothing keeps a bundled package from it.
func (e *edge) failure() error {
	if to := e.to(); to != nil && !e.optional && !e.isBundled() && e.from.bundler == nil && !errors.Is(to.err, errNotRegistry) {
		return to.err
	}
	return nil
}

// doubt returns the failure of e's package, unless npm is sure to fail as well.
func (e *edge) doubt() error {
	if to := e.to(); to != nil && !errors.Is(to.err, errNotRegistry) && !errors.As(to.err, new(absentError)) {
		return to.err
	}
	return nil
}

// urlCredentials matches the user and password of a URL inside a spec.
var urlCredentials = regexp.MustCompile(`(https?://)[^/]*@`)

func (l *layout) tree(installed []*node, checked Checked) Tree {
	tree := Tree{Lookups: l.lookups()}
	required := reachable([]*node{l.checked}, func(e *edge) bool { return !e.optional })
	plain := reachable([]*node{l.checked}, func(e *edge) bool { return !e.peer })
	for _, n := range installed {
		p := Package{Manifest: n.release.Manifest, resolved: n.release.publicURL()}
		p.ID, p.Archive = n.id(), n.file
		p.Pin = install.Pin{
			Name: p.Manifest.Name, Version: p.Manifest.Version, Path: n.path, Integrity: n.release.Integrity,
			Direct: n == l.checked, Optional: !required[n], Peer: !plain[n],
		}
		p.Scripts, p.ScriptsDiffer = n.contents.Scripts(p.Manifest)
		switch {
		case n.bundler != nil:
			p.resolved, p.Integrity, p.Bundler = "null", "null", n.bundler.id()
		case p.Direct && checked.ByURL:
			p.resolved = n.release.Tarball
		}
		tree.Packages = append(tree.Packages, p)
		for _, what := range n.unsupported() {
			tree.Unsupported = append(tree.Unsupported, install.Unsupported{Package: p.ID, What: what})
		}
	}
	return tree
}

func (n *node) id() string {
	if n.bundler != nil {
		return bundledID(n.name, n.release.Manifest.Version, n.bundler.id())
	}
	return n.release.id()
}

func (n *node) unsupported() (all []string) {
	for _, e := range n.edges {
		leftOut := e.isBundled() || e.to() == nil && e.peer && e.optional
		switch dependency := fmt.Sprintf("%.214s@%.200s", e.name, urlCredentials.ReplaceAllString(e.wanted, "$1")); {
		case leftOut:
		case e.err != nil:
			all = append(all, fmt.Sprintf("the dependency %q from outside the registry", dependency))
		case e.conflicted && !e.peer && !e.valid():
			all = append(all, fmt.Sprintf("the dependency %q, which a bundled package is in the way of", dependency))
		}
	}
	all = append(all, n.unfollowed...)
	if n.bundles() && n.contents.UnclearBundle != "" {
		all = append(all, n.contents.UnclearBundle)
	}
	for _, stray := range n.strays() {
		// npm fetches whatever the name and version in its package.json stand for, even a git URL.
		all = append(all, fmt.Sprintf("%.214q among its bundled packages, although nothing bundles it", stray))
	}
	return all
}

// strays returns the packages that came in n's tarball and are neither listed as bundled nor needed by one that is.
func (n *node) strays() (names []string) {
	bundled := map[*node]bool{}
	var mark func(*node)
	mark = func(m *node) {
		if m == nil || m.bundler != n || bundled[m] {
			return
		}
		bundled[m] = true
		for _, child := range m.children {
			mark(child)
		}
		for _, e := range m.edges {
			mark(e.to())
		}
	}
	for _, name := range n.release.Manifest.Bundled {
		mark(n.children[name])
	}
	for name, child := range n.children {
		if child.bundler == n && !bundled[child] {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return names
}

// A downloader fetches and reads each release once.
type downloader struct {
	registry         *Registry
	dir              string
	done             map[string]*download // by downloadKey
	packed, unpacked atomic.Int64
}

type download struct {
	file     fetch.File
	contents *Contents
}

func (d *downloader) downloadAll(ctx context.Context, nodes []*node) error {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(install.ParallelFetches)
	for _, n := range nodes {
		if d.done[n.downloadKey()] == nil {
			into := &download{}
			d.done[n.downloadKey()] = into
			group.Go(func() error { return d.download(ctx, n, into) })
		}
	}
	return group.Wait()
}

// downloadKey has the hash in it, because a shrinkwrap may pin other bytes than the registry lists.
func (n *node) downloadKey() string { return n.release.key() + " " + n.release.Integrity }

func (d *downloader) download(ctx context.Context, n *node, into *download) (err error) {
	rel, save := n.release, d.registry.Download
	if n.locked {
		save = d.registry.downloadPinned
	}
	into.file, err = save(ctx, rel, d.dir)
	if err != nil {
		return err
	}
	if d.packed.Add(into.file.Size) > maxPackedBytes {
		return fmt.Errorf("the dependencies are larger than the limit of %d MB packed", maxPackedBytes>>20)
	}
	budget := largeBudget()
	into.contents, err = readArchive(into.file, budget, untilDone(ctx))
	if err != nil {
		return fmt.Errorf("cannot unpack %s: %w", rel.id(), err)
	}
	if d.unpacked.Add(maxUnpackedBytes-budget.Bytes) > maxUnpackedBytes {
		return fmt.Errorf("the dependencies are larger than the limit of %d MB unpacked", maxUnpackedBytes>>20)
	}
	return nil
}
