package npm

import (
	"iter"
	"maps"
	"path"
	"slices"

	"golang.org/x/text/collate"
	"golang.org/x/text/language"

	"mcpgate/notary/fetch"
)

// A node is a folder with a node_modules of its own: a package, or the top of a tree.
type node struct {
	name     string // of the folder, which an alias makes differ from the package's
	parent   *node  // nil for a top, and once the node is removed
	path     string
	depth    int
	children map[string]*node
	edges    []*edge
	// edgesByName is set in a top. It holds the edges of every node that has been in the tree.
	edgesByName map[string][]*edge

	release  Release // without a tarball if the package is bundled, or could not be resolved
	err      error   // why the package cannot be installed
	file     fetch.File
	contents *Contents // nil until the tarball has been read
	bundler  *node     // the package in whose tarball this one came

	locked     bool     // it is an entry of a shrinkwrap
	unfollowed []string // what its own shrinkwrap has that is not in the tree
}

// An edge is one dependency of a node. It leads to whatever Node would load under that name at the moment.
type edge struct {
	from         *node
	name, wanted string // as the manifest has them
	spec         spec
	err          error // why wanted is no spec

	optional, peer bool
	conflicted     bool // npm has given up on meeting it
}

func newEdge(name, wanted string) *edge {
	e := &edge{name: name, wanted: wanted}
	e.spec, e.err = parseDependency(name, wanted)
	return e
}

// newTop returns an empty tree whose top has these dependencies.
func newTop(edges ...*edge) *node {
	top := &node{children: map[string]*node{}, edgesByName: map[string][]*edge{}}
	for _, e := range edges {
		top.addEdge(*e)
	}
	return top
}

// add puts a package into n's node_modules. It takes over the children of one that it replaces.
func (n *node) add(name string, rel Release, err error) *node {
	child := &node{
		name: name, parent: n, path: path.Join(n.path, "node_modules", name), depth: n.depth + 1,
		children: map[string]*node{}, release: rel, err: err,
	}
	if old := n.children[name]; old != nil {
		old.remove()
		child.children, old.children = old.children, nil
		for _, kept := range child.children {
			kept.parent = child
		}
	}
	n.children[name] = child
	child.addEdges(rel.Manifest)
	return child
}

func (n *node) remove() {
	if n.parent != nil {
		delete(n.parent.children, n.name)
		n.parent = nil
	}
}

// addEdges adds the dependencies in m that n lacks. A name that is listed twice
// is optional before it is plain, and plain before it is a peer.
func (n *node) addEdges(m Manifest) {
	known := map[string]bool{}
	for _, e := range n.edges {
		known[e.name] = true
	}
	collect := func(dependencies map[string]string, mark func(*edge)) {
		for name, wanted := range dependencies {
			if !known[name] {
				known[name] = true
				e := newEdge(name, wanted)
				mark(e)
				n.addEdge(*e)
			}
		}
	}
	collect(m.OptionalDependencies, func(e *edge) { e.optional = true })
	collect(m.Dependencies, func(*edge) {})
	collect(m.PeerDependencies, func(e *edge) { e.peer, e.optional = true, slices.Contains(m.OptionalPeers, e.name) })
	if len(n.edges) > 1 {
		order := newCollator()
		slices.SortFunc(n.edges, func(a, b *edge) int { return order.CompareString(a.name, b.name) })
	}
}

func (n *node) addEdge(e edge) {
	e.from, e.conflicted = n, false
	n.edges = append(n.edges, &e)
	index := n.top().edgesByName
	index[e.name] = append(index[e.name], &e)
}

// newCollator sorts as npm does, which is not by bytes.
func newCollator() *collate.Collator { return collate.New(language.English) }

// byDepthAndPath is the order in which npm resolves packages, and runs their scripts.
func byDepthAndPath() func(a, b *node) int {
	order := newCollator()
	return func(a, b *node) int {
		if a.depth != b.depth {
			return a.depth - b.depth
		}
		return order.CompareString(a.path, b.path)
	}
}

func (n *node) top() *node {
	for n.parent != nil {
		n = n.parent
	}
	return n
}

// ancestry yields n, and then each node above it.
func (n *node) ancestry() iter.Seq[*node] {
	return func(yield func(*node) bool) {
		for above := n; above != nil && yield(above); {
			above = above.parent
		}
	}
}

func (n *node) isWithin(other *node) bool {
	return n != nil && (n == other || n.parent.isWithin(other))
}

// descendants returns the nodes below n, each before its own children.
func (n *node) descendants() (all []*node) {
	for _, name := range slices.Sorted(maps.Keys(n.children)) {
		all = append(append(all, n.children[name]), n.children[name].descendants()...)
	}
	return all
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

// edge returns n's dependency of that name, if any.
func (n *node) edge(name string) *edge {
	if i := slices.IndexFunc(n.edges, func(e *edge) bool { return e.name == name }); i >= 0 {
		return n.edges[i]
	}
	return nil
}

// edgesIn returns the edges that lead to n.
func (n *node) edgesIn() []*edge {
	return slices.DeleteFunc(slices.Clone(n.top().edgesByName[n.name]), func(e *edge) bool { return e.to() != n })
}

func (n *node) sameRelease(other *node) bool {
	return n.name == other.name && n.release.Tarball != "" && n.release.Tarball == other.release.Tarball
}

func (e *edge) to() *node { return e.from.lookup(e.name) }

// accepts reports whether n fits e. A bundled package fits no tag, as nothing says where it came from.
func (e *edge) accepts(n *node) bool {
	return e.spec.acceptsInstalled(n.release.Manifest) && (!e.spec.isTag || n.bundler == nil)
}

func (e *edge) valid() bool {
	if to := e.to(); to != nil {
		return e.accepts(to)
	}
	return e.optional
}

// met reports whether e leads to a package that fits it.
func (e *edge) met() bool { return e.to() != nil && e.valid() }

// reachable returns the nodes given, and all that they lead to along the edges to follow.
func reachable(from []*node, follow func(*edge) bool) map[*node]bool {
	seen := map[*node]bool{}
	for queue := slices.Clone(from); len(queue) > 0; queue = queue[1:] {
		if n := queue[0]; !seen[n] {
			seen[n] = true
			for _, e := range n.edges {
				if to := e.to(); to != nil && follow(e) {
					queue = append(queue, to)
				}
			}
		}
	}
	return seen
}

// exclusive is [reachable], without the nodes that such an edge leads to from elsewhere.
func exclusive(from []*node, follow func(*edge) bool) map[*node]bool {
	set := reachable(from, follow)
	for shrinking := true; shrinking; {
		shrinking = false
		for n := range set {
			if slices.ContainsFunc(n.edgesIn(), func(e *edge) bool { return !set[e.from] && follow(e) }) {
				delete(set, n)
				shrinking = true
			}
		}
	}
	return set
}

// withOwnDependencies returns n and the packages that only it needs.
func (n *node) withOwnDependencies() map[*node]bool {
	return exclusive([]*node{n}, func(e *edge) bool { return e.to() != n && e.valid() })
}
