package npm

// This file follows build-ideal-tree.js of npm's Arborist.

import (
	"context"
	"fmt"
	"slices"
)

const (
	maxPackages = 1000
	maxLookups  = 4 * maxPackages // a lookup adds no package if it is a repeat, or is for another platform
	maxNesting  = 24
	maxSteps    = 500 * maxPackages // checking peers can take time that is exponential in their number
)

var errTooManyPackages = fmt.Errorf("the package has more dependencies than the limit of %d", maxPackages)

// A layout decides which versions go where in a new project.
type layout struct {
	*resolver
	project, checked *node

	queue         map[*node]bool // the nodes that may have unmet dependencies
	placed, steps int
	// settled is set once the first installation is laid out. From then on, packages are only added.
	settled bool
}

// newLayout places the checked package and its peers.
func newLayout(ctx context.Context, r *resolver, name string, rel Release) (*layout, error) {
	l := &layout{resolver: r, queue: map[*node]bool{}}
	l.project = newTop(&edge{name: name, spec: spec{name: name, wanted: rel.Manifest.Version}})
	wanted := l.project.edges[0]
	g := group{newTop(wanted), l.project}
	candidate, err := l.addCandidate(ctx, g, name, answer{release: rel})
	if err != nil {
		return nil, err
	}
	return l, (&placement{layout: l, edge: wanted, candidate: candidate}).place()
}

// checkSize keeps one manifest from making the layout slow.
func checkSize(m Manifest) error {
	if max(len(m.Dependencies), len(m.OptionalDependencies), len(m.PeerDependencies), len(m.OptionalPeers), len(m.Bundled)) > maxPackages {
		return errTooManyPackages
	}
	return nil
}

func (l *layout) enqueue(n *node) { l.queue[n] = true }

// resolveQueue meets the dependencies of the queued nodes, and of all that this adds.
func (l *layout) resolveQueue(ctx context.Context) error {
	compare := byDepthAndPath()
	for len(l.queue) > 0 {
		var next *node
		for n := range l.queue {
			if next == nil || compare(n, next) < 0 {
				next = n
			}
		}
		var err error
		switch {
		case ctx.Err() != nil:
			err = fmt.Errorf("resolving the dependencies was cut short: %w", ctx.Err())
		case next.top() != l.project:
			delete(l.queue, next)
		case next.depth > maxNesting:
			err = fmt.Errorf("conflicting versions nest the dependencies more than %d deep", maxNesting)
		default:
			err = l.resolveNode(ctx, next)
		}
		if err != nil {
			return err
		}
	}
	if l.steps > maxSteps {
		return errTooManyPackages
	}
	return nil
}

func (l *layout) resolveNode(ctx context.Context, n *node) error {
	unmet := n.unmetEdges()
	if !l.knowsAll(unmet) {
		// Asking now for all that is queued saves most of the round trips.
		var ahead []*edge
		for queued := range l.queue {
			ahead = append(ahead, queued.unmetEdges()...)
		}
		if err := l.lookUpAll(ctx, ahead); err != nil {
			return err
		}
	}
	delete(l.queue, n)

	// npm takes a dependency from the group of the one before it if it is there, so their order can decide a version.
	written := map[string]int{}
	for i, name := range n.release.Manifest.DependencyOrder {
		written[name] = i
	}
	g := group{newTop(), n}
	candidates := map[*edge]*node{}
	for _, e := range slices.SortedStableFunc(slices.Values(unmet), func(a, b *edge) int { return written[a.name] - written[b.name] }) {
		candidate := g.top.children[e.name]
		if candidate == nil || !e.accepts(candidate) {
			if !e.peer {
				g.top = newTop() // only the peers of one package must agree with each other
			}
			var err error
			candidate, err = l.candidate(ctx, g, e, nil)
			if err != nil {
				return err
			}
		}
		candidates[e] = candidate
	}
	for _, e := range unmet {
		if !e.met() && n.top() == l.project {
			if err := (&placement{layout: l, edge: e, candidate: candidates[e]}).place(); err != nil {
				return err
			}
		}
	}
	return nil
}

// unmetEdges returns the dependencies for which npm would ask the registry.
func (n *node) unmetEdges() []*edge {
	if n.locked || n.release.Manifest.Shrinkwrapped && n.bundler == nil {
		return nil // npm installs what the shrinkwrap lists, and nothing that it lacks
	}
	return slices.DeleteFunc(slices.Clone(n.edges), func(e *edge) bool {
		to := e.to()
		return e.conflicted || e.met() || e.isBundled() || to == nil && e.peer && e.optional || to != nil && to.unresolved()
	})
}

func (e *edge) isBundled() bool { return slices.Contains(e.from.release.Manifest.Bundled, e.name) }

// A group is a tree apart, in which a candidate and its peers are chosen before any is placed.
type group struct {
	top       *node // stands in for dependent
	dependent *node
}

// candidate adds the best release for e to a group. If that does not fit the peer
// dependency also, the best release for also is taken, provided that it fits e.
func (l *layout) candidate(ctx context.Context, g group, e, also *edge) (*node, error) {
	if e.from == g.dependent && g.top.edge(e.name) == nil {
		g.top.addEdge(*e)
	}
	found, err := l.lookUp(ctx, e)
	if err != nil {
		return nil, err
	}
	if also != nil && !also.spec.acceptsInstalled(found.release.Manifest) {
		other, err := l.lookUp(ctx, also)
		if err != nil {
			return nil, err
		}
		if e.spec.acceptsInstalled(other.release.Manifest) {
			found = other
		}
	}
	return l.addCandidate(ctx, g, e.name, found)
}

// addCandidate adds a release and its peers to a group: even the optional ones, since they limit where it can go.
func (l *layout) addCandidate(ctx context.Context, g group, name string, found answer) (*node, error) {
	l.steps += 1 + len(found.release.Manifest.Dependencies) + len(found.release.Manifest.OptionalDependencies) + len(found.release.Manifest.PeerDependencies)
	if l.steps > maxSteps || checkSize(found.release.Manifest) != nil {
		return nil, errTooManyPackages
	}
	n := g.top.add(name, found.release, found.err)
	for _, e := range n.edges {
		if e.peer && n.parent != nil && !e.met() {
			if err := l.addPeer(ctx, g, e); err != nil {
				return nil, err
			}
		}
	}
	return n, nil
}

func (l *layout) addPeer(ctx context.Context, g group, e *edge) error {
	current := e.to()
	if own := g.dependent.edge(e.name); current == nil && own != nil {
		_, err := l.candidate(ctx, g, own, e)
		return err
	}
	found, err := l.lookUp(ctx, e)
	if err == nil && (current == nil || found.err == nil && (&node{release: found.release}).canReplace(current, nil)) {
		_, err = l.addCandidate(ctx, g, e.name, found)
	}
	return err
}

// addBundle adds the packages that came in bundler's tarball, inside n.
func (l *layout) addBundle(n, bundler *node) error {
	for name, contents := range n.contents.Shipped {
		if n == bundler && !contents.Named {
			continue // npm takes it for an empty folder
		}
		l.placed++
		if l.placed > maxLookups || checkSize(contents.Manifest) != nil {
			return errTooManyPackages
		}
		child := n.add(name, Release{Manifest: contents.Manifest}, nil)
		child.contents, child.bundler = contents, bundler
		l.enqueue(child)
		if err := l.addBundle(child, bundler); err != nil {
			return err
		}
	}
	return nil
}
