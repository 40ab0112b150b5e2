package npm

import (
	"maps"
	"path"
	"slices"

	"mcpgate/notary/fetch"
)

// node is a folder with a node_modules of its own: the project, or a package.
type node struct {
	parent   *node
	path     string
	depth    int
	children map[string]*node
	// inherited holds the names that this node, or one below it, resolves further
	// up. A child with such a name would shadow the package that they rely on.
	inherited map[string]bool

	release Release
	edges   []*edge // sorted by name
	file    fetch.File
	err     error // why the package cannot be installed
}

// edge is one dependency of a node.
type edge struct {
	name, wanted string // as the manifest has them
	spec         spec
	optional     bool

	release Release // set once the registry has been queried
	to      *node
	err     error
}

func newProject() *node {
	return &node{children: map[string]*node{}, inherited: map[string]bool{}}
}

// add puts a package into n's node_modules.
func (n *node) add(name string, rel Release, manifests ...Manifest) *node {
	child := newProject()
	child.parent, child.depth, child.path = n, n.depth+1, path.Join(n.path, "node_modules", name)
	child.release, child.edges = rel, edgesOf(manifests)
	for _, m := range manifests {
		for _, bundled := range m.Bundled {
			// Its version is unknown, so it occupies the name and satisfies no dependency.
			child.children[bundled] = &node{parent: child}
		}
	}
	child.edges = slices.DeleteFunc(child.edges, func(e *edge) bool { return child.children[e.name] != nil })
	n.children[name] = child
	return child
}

// edgesOf merges manifests, of which the first wins. Within one, a name that is
// listed twice is optional before it is plain, and plain before it is a peer.
func edgesOf(manifests []Manifest) []*edge {
	byName := map[string]*edge{}
	collect := func(dependencies map[string]string, optional bool) {
		for name, wanted := range dependencies {
			if byName[name] == nil {
				e := edge{name: name, wanted: wanted, optional: optional}
				e.spec, e.err = parseDependency(name, wanted)
				byName[name] = &e
			}
		}
	}
	for _, m := range manifests {
		collect(m.OptionalDependencies, true)
		collect(m.Dependencies, false)
		collect(m.PeerDependencies, false)
	}
	edges := make([]*edge, 0, len(byName))
	for _, name := range slices.Sorted(maps.Keys(byName)) {
		edges = append(edges, byName[name])
	}
	return edges
}

// lookup returns the package that Node would load for name from n, if any.
func (n *node) lookup(name string) *node {
	for ; n != nil; n = n.parent {
		if child := n.children[name]; child != nil {
			return child
		}
	}
	return nil
}

// provider returns the package in place that satisfies e for n, if any.
func (n *node) provider(e *edge) *node {
	if seen := n.lookup(e.name); seen != nil && e.spec.name != "" && e.spec.acceptsInstalled(seen.release.Manifest) {
		return seen
	}
	return nil
}

// link resolves e to a package that n can load.
func (n *node) link(e *edge, to *node) {
	e.to = to
	for ; n != to.parent; n = n.parent {
		n.inherited[e.name] = true
	}
}

// place adds e's release as high above n as it can go without changing what
// any other package loads. A peer thus lands beside or above its dependent,
// unless another version is in the way.
func (n *node) place(e *edge) *node {
	peers := edgesOf([]Manifest{{PeerDependencies: e.release.Manifest.PeerDependencies}})
	owner := n
	for owner.parent != nil && owner.parent.children[e.name] == nil && !owner.parent.inherited[e.name] && !slices.ContainsFunc(peers, owner.pinsDependent) {
		owner = owner.parent
	}
	return owner.add(e.name, e.release, e.release.Manifest)
}

// pinsDependent reports whether a package with this peer has to stay in n, because
// one level up it would not share n's copy of the peer.
func (n *node) pinsDependent(peer *edge) bool {
	if n.children[peer.name] != nil {
		return true
	}
	if n.parent.lookup(peer.name) == nil {
		return false
	}
	needsOwnCopy := func(e *edge) bool { return e.name == peer.name && n.parent.provider(e) == nil }
	return needsOwnCopy(peer) || slices.ContainsFunc(n.edges, needsOwnCopy)
}
