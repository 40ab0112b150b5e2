package npm

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"sync/atomic"

	"golang.org/x/sync/errgroup"

	"mcpgate/notary/fetch"
)

const (
	maxPackages     = 1000
	maxLookups      = 4 * maxPackages // a lookup adds no package if it is a repeat, or is for another platform
	maxPackedBytes  = 256 << 20
	maxNesting      = 24
	parallelFetches = 8
)

var errTooManyPackages = fmt.Errorf("the package has more dependencies than the limit of %d", maxPackages)

// Tree is what a package needs around it in order to run.
type Tree struct {
	Packages    []Placed // sorted by path, so each comes after the one that holds it
	Unsupported []string // "name@spec" of the git, URL and file dependencies, which are left out
}

// Placed is a downloaded dependency and where it belongs.
type Placed struct {
	Path          string // such as node_modules/a/node_modules/b, relative to the project
	Name, Version string
	File          fetch.File        // shared by the copies of one release
	Bins          map[string]string // link name to path inside the package
}

// Dependencies lays out and downloads, into dir, what a package at
// node_modules/name depends on. Where that package's manifests disagree, the
// first wins. An optional dependency that is for another platform or cannot
// be fetched is left out, with whatever only it needed. Emptying dir is up to the caller.
func (r *Registry) Dependencies(ctx context.Context, name string, manifests []Manifest, nodeVersion, dir string) (Tree, error) {
	if err := checkName(name); err != nil {
		return Tree{}, err
	}
	var self Release
	if len(manifests) > 0 {
		self.Manifest = manifests[0]
	}
	checked := newProject().add(name, self, manifests...)
	if err := r.layOut(ctx, checked, nodeVersion); err != nil {
		return Tree{}, err
	}
	needed, err := installable(checked)
	if err != nil {
		return Tree{}, err
	}
	if err := r.downloadAll(ctx, needed[1:], dir); err != nil {
		return Tree{}, err
	}
	needed, err = installable(checked)
	if err != nil {
		return Tree{}, err
	}
	return treeOf(needed), nil
}

// layOut goes breadth first. It looks up a whole level at once and then
// places the results in order, so timing never changes the layout.
func (r *Registry) layOut(ctx context.Context, checked *node, nodeVersion string) error {
	placed, lookups := 0, 0
	for level := []*node{checked}; len(level) > 0; {
		var unmet []*edge
		for _, n := range level {
			for _, e := range n.edges {
				if e.err == nil && n.provider(e) == nil {
					unmet = append(unmet, e)
				}
			}
		}
		lookups += len(unmet)
		if lookups > maxLookups {
			return errTooManyPackages
		}
		r.lookUpAll(ctx, unmet, nodeVersion)

		var next []*node
		for _, n := range level {
			next = append(next, r.resolveEdges(ctx, n, nodeVersion)...)
		}
		placed += len(next)
		switch {
		case ctx.Err() != nil:
			return fmt.Errorf("resolving the dependencies was cut short: %w", ctx.Err())
		case placed > maxPackages:
			return errTooManyPackages
		case slices.ContainsFunc(next, func(n *node) bool { return n.depth > maxNesting }):
			return fmt.Errorf("conflicting versions nest the dependencies more than %d deep", maxNesting)
		}
		level = next
	}
	return nil
}

func (r *Registry) lookUpAll(ctx context.Context, edges []*edge, nodeVersion string) {
	var group errgroup.Group
	group.SetLimit(parallelFetches)
	for _, e := range edges {
		group.Go(func() error {
			r.lookUp(ctx, e, nodeVersion)
			return nil
		})
	}
	_ = group.Wait() // each failure is stored in its edge
}

func (r *Registry) lookUp(ctx context.Context, e *edge, nodeVersion string) {
	e.release, e.err = r.pick(ctx, e.spec, nodeVersion)
	if m := e.release.Manifest; e.err == nil && !thisPlatform().supports(m) {
		e.err = fmt.Errorf("%s@%s is for another operating system or processor", m.Name, m.Version)
	}
}

// resolveEdges links each of n's edges, and returns the packages that it had to add.
func (r *Registry) resolveEdges(ctx context.Context, n *node, nodeVersion string) (added []*node) {
	for _, e := range n.edges {
		if provider := n.provider(e); provider != nil {
			e.err = nil
			n.link(e, provider)
			continue
		}
		if e.err == nil && e.release.Tarball == "" {
			r.lookUp(ctx, e, nodeVersion) // a package placed earlier in this level has shadowed its provider
		}
		if e.err == nil {
			n.link(e, n.place(e))
			added = append(added, e.to)
		}
	}
	return added
}

// downloadAll fetches each release once. It returns an error only for an exceeded
// limit or the end of ctx. Other errors are stored in the nodes, which may be optional.
func (r *Registry) downloadAll(ctx context.Context, nodes []*node, dir string) error {
	copies := map[string][]*node{}
	for _, n := range nodes {
		id := n.release.Manifest.Name + "@" + n.release.Manifest.Version
		copies[id] = append(copies[id], n)
	}
	var total atomic.Int64
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(parallelFetches)
	for _, same := range copies {
		group.Go(func() error {
			file, err := r.Download(ctx, same[0].release, dir)
			for _, n := range same {
				n.file, n.err = file, err
			}
			if total.Add(file.Size) > maxPackedBytes {
				return fmt.Errorf("the dependencies are larger than the limit of %d MB packed", maxPackedBytes>>20)
			}
			if ctx.Err() != nil {
				return fmt.Errorf("downloading the dependencies was cut short: %w", ctx.Err())
			}
			return nil
		})
	}
	return group.Wait()
}

// installable returns checked, then every package that it can use. A failure
// spreads to the dependents until an optional edge stops it.
func installable(checked *node) ([]*node, error) {
	all := reachable(checked, func(*node) bool { return true })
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
	if checked.err != nil {
		return nil, fmt.Errorf("a dependency cannot be installed: %w", checked.err)
	}
	return reachable(checked, func(n *node) bool { return n.err == nil }), nil
}

// failure returns what keeps the owner of e from being installed.
func (e *edge) failure() error {
	switch {
	case e.optional, errors.Is(e.err, errNotRegistry):
		return nil
	case e.to != nil:
		return e.to.err
	}
	return e.err
}

func reachable(from *node, usable func(*node) bool) []*node {
	nodes, seen := []*node{from}, map[*node]bool{from: true}
	for i := 0; i < len(nodes); i++ {
		for _, e := range nodes[i].edges {
			if e.to != nil && !seen[e.to] && usable(e.to) {
				seen[e.to] = true
				nodes = append(nodes, e.to)
			}
		}
	}
	return nodes
}

// urlCredentials matches the user and password of a URL inside a spec.
var urlCredentials = regexp.MustCompile(`(https?://)[^/]*@`)

func treeOf(nodes []*node) Tree {
	var tree Tree
	for i, n := range nodes {
		if m := n.release.Manifest; i > 0 {
			tree.Packages = append(tree.Packages, Placed{Path: n.path, Name: m.Name, Version: m.Version, File: n.file, Bins: m.Bin})
		}
		for _, e := range n.edges {
			if errors.Is(e.err, errNotRegistry) {
				tree.Unsupported = append(tree.Unsupported, fmt.Sprintf("%s@%.200s", e.name, urlCredentials.ReplaceAllString(e.wanted, "$1")))
			}
		}
	}
	slices.SortFunc(tree.Packages, func(a, b Placed) int { return strings.Compare(a.Path, b.Path) })
	slices.Sort(tree.Unsupported)
	tree.Unsupported = slices.Compact(tree.Unsupported)
	return tree
}
