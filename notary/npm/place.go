package npm

// This file follows place-dep.js and can-place-dep.js of npm's Arborist. Where a package goes decides
// which versions later dependencies reuse, and so whose scripts run.

import (
	"errors"
	"maps"
	"slices"

	"deps.dev/util/semver"
)

var errCycle = errors.New("conflicting versions would nest a package inside itself")

// A fit says what placing a package in some folder would do.
type fit int

const (
	conflict fit = iota
	vacant
	keep    // the package that is there will do
	replace // the package that is there gives way
)

// A placement is an attempt to meet an edge with a candidate from [layout.candidate].
type placement struct {
	*layout
	edge      *edge
	candidate *node
	// entry is the placement of the package whose peer this one is, if any.
	entry *placement
}

// place puts the candidate as high up as it fits, and then its peers.
func (p *placement) place() error {
	target, outcome := p.highestTarget()
	switch outcome {
	case conflict:
		p.edge.conflicted = true
		return nil
	case keep:
		p.edge.conflicted = p.edge.peer && !p.edge.valid()
		p.dedupeBelow(target)
		return nil
	}
	for above := range target.ancestry() {
		if above.sameRelease(p.candidate) {
			return errCycle // npm makes a link then, and runs scripts that are meant for the package's authors
		}
	}

	placed, err := p.putIn(target)
	if err != nil {
		return err
	}
	if p.checked == nil {
		p.checked = placed // it is the first
	}
	if p.edge.peer && !p.edge.accepts(placed) {
		p.edge.conflicted = true
	}
	if to := p.edge.to(); to != placed && p.edge.met() {
		p.dedupe(to)
	}
	for _, n := range target.descendants() {
		if n.name == placed.name && !p.dedupe(n) {
			for _, name := range slices.Sorted(maps.Keys(n.children)) {
				p.dedupe(n.children[name])
			}
		}
	}

	p.enqueue(placed)
	for _, e := range placed.edges {
		peer := p.candidate.top().children[e.name]
		if e.peer && !e.valid() && !e.conflicted && peer != nil && e.accepts(peer) && placed.top() == p.project {
			if err := (&placement{p.layout, e, peer, p}).place(); err != nil {
				return err
			}
		}
	}
	for _, e := range placed.edgesIn() {
		if e != p.edge && !e.valid() && !e.conflicted {
			p.enqueue(e.from)
		}
	}
	return nil
}

func (p *placement) highestTarget() (best *node, outcome fit) {
	var despitePeers *node
	for target := range p.deepestTarget().ancestry() {
		if target.hasPeer(p.edge.name) {
			continue
		}
		alone, withPeers := p.fitIn(target, nil)
		if alone != conflict && best == nil {
			despitePeers, outcome = target, alone
		}
		if withPeers == conflict {
			break
		}
		best, outcome = target, withPeers
		if p.candidate.unresolved() {
			break
		}
	}
	if best == nil {
		return despitePeers, outcome
	}
	return best, outcome
}

func (p *placement) deepestTarget() *node {
	if p.entry != nil {
		return p.entry.deepestTarget().holderFor(p.edge.name)
	}
	return p.edge.from.holderFor(p.edge.name)
}

// holderFor returns the nearest node, from n up, that may hold name. None may hold a peer of its own.
func (n *node) holderFor(name string) *node {
	for n.hasPeer(name) {
		n = n.parent
	}
	return n
}

func (n *node) hasPeer(name string) bool {
	e := n.edge(name)
	return n.parent != nil && e != nil && e.peer
}

func (n *node) unresolved() bool { return n.err != nil && n.release.Tarball == "" }

// fitIn says how the candidate fits in target by itself, and how with its peers. checking holds the
// candidates whose peers are being checked already.
func (p *placement) fitIn(target *node, checking []*node) (alone, withPeers fit) {
	p.steps++
	peersFit := func() bool { return p.peersFitIn(target, append(slices.Clip(checking), p.candidate)) }
	current := target.children[p.edge.name]
	switch {
	case p.steps > maxSteps, current != nil && (p.settled || current == p.checked) && !p.edge.accepts(current):
		return conflict, conflict
	case current == nil && p.candidate.unresolved():
		return vacant, vacant
	case current == nil && p.breaksOthersIn(target):
		return conflict, conflict
	case current == nil:
		alone = vacant
	case p.settled || current == p.checked:
		return keep, keep
	case p.candidate.unresolved():
		return replace, replace
	default:
		return p.fitOver(current, peersFit)
	}
	if !peersFit() {
		return alone, conflict
	}
	return alone, alone
}

// breaksOthersIn reports whether the candidate would hide, from target or a node below it, a version that it cannot stand in for.
func (p *placement) breaksOthersIn(target *node) bool {
	if e := target.edge(p.edge.name); e != nil && e != p.edge && !e.accepts(p.candidate) {
		return true
	}
	hidden := target.lookup(p.edge.name)
	return hidden != nil && target != p.entryEdge().from && slices.ContainsFunc(hidden.edgesIn(), func(e *edge) bool {
		return e.from.isWithin(target) && e.valid() && !e.accepts(p.candidate)
	})
}

func (p *placement) entryEdge() *edge {
	for p.entry != nil {
		p = p.entry
	}
	return p.edge
}

// fitOver is fitIn for a folder that is taken.
func (p *placement) fitOver(current *node, peersFit func() bool) (alone, withPeers fit) {
	target, newer := current.parent, !current.unresolved() && compareVersions(p.candidate, current) >= 0
	if p.candidate.sameRelease(current) && (p.edge.accepts(current) || !p.edge.accepts(p.candidate)) {
		return keep, keep
	}
	if (newer || p.edge.peer && !p.edge.accepts(current)) && p.candidate.canReplace(current, nil) {
		alone = replace
		if peersFit() {
			return replace, replace
		}
	}
	switch {
	case p.edge.accepts(current):
		return max(alone, keep), keep
	case target != p.deepestTarget(), p.edge.peer && !p.canDisplacePeers(current):
		return alone, conflict
	case !peersFit():
		return replace, conflict
	}
	return replace, replace
}

func (p *placement) peersFitIn(target *node, checking []*node) bool {
	for _, e := range p.candidate.edges {
		if peer := e.to(); e.peer && peer != nil && !slices.Contains(checking, peer) {
			if _, outcome := (&placement{p.layout, e, peer, p}).fitIn(target.holderFor(e.name), checking); outcome == conflict {
				return false
			}
		}
	}
	return true
}

// canDisplacePeers reports whether every group of peers with current in it can take the candidate's peers, or move further down.
func (p *placement) canDisplacePeers(current *node) bool {
	offered := p.candidate.top().children
	misfit := func(e *edge) bool {
		return e.peer && e.valid() && offered[e.name] != nil && !e.accepts(offered[e.name])
	}
	for _, entry := range current.peerEntries() {
		first := entry.to()
		successor := offered[first.name]
		if entry == p.edge || entry == p.entryEdge() || successor != nil && successor.canReplace(first, offered) {
			continue
		}
		stuck := successor != nil
		for n := range reachable([]*node{first}, func(e *edge) bool { return e.peer && e.valid() && offered[e.name] == nil }) {
			stuck = stuck || slices.ContainsFunc(n.edges, misfit)
		}
		for peer := range first.peerGroup() {
			if stuck && current.parent.isWithin(entry.from.holderFor(peer.name)) {
				return false
			}
		}
	}
	return true
}

// peerGroup returns n, its peers, their peers, and so on.
func (n *node) peerGroup() map[*node]bool {
	return reachable([]*node{n}, func(e *edge) bool { return e.peer && e.valid() })
}

// peerEntries returns the plain dependencies that bring in a peer group with n in it.
func (n *node) peerEntries() (entries []*edge) {
	group := []*node{n}
	for i := 0; i < len(group); i++ {
		for _, e := range group[i].edgesIn() {
			switch {
			case !e.valid():
			case !e.peer:
				entries = append(entries, e)
			case !slices.Contains(group, e.from):
				group = append(group, e.from)
			}
		}
	}
	return entries
}

// canReplace reports whether n fits all that depend on current. Peers with a successor among offered do not count.
func (n *node) canReplace(current *node, offered map[string]*node) bool {
	if n.release.Manifest.Name != current.release.Manifest.Name {
		return false
	}
	leaving := current.withOwnDependencies()
	return !slices.ContainsFunc(current.edgesIn(), func(e *edge) bool {
		succeeded := e.peer && e.from.parent == current.parent && offered[e.from.name] != nil
		return !succeeded && !leaving[e.from] && !e.accepts(n)
	})
}

func compareVersions(a, b *node) int {
	return semver.NPM.Compare(a.release.Manifest.Version, b.release.Manifest.Version)
}

// putIn adds the candidate to target, and removes what only the package that it replaces needed.
func (p *placement) putIn(target *node) (*node, error) {
	p.placed++
	if p.placed > maxLookups || p.steps > maxSteps {
		return nil, errTooManyPackages
	}
	old := target.children[p.edge.name]
	if old == nil {
		return target.add(p.edge.name, p.candidate.release, p.candidate.err), nil
	}

	var unused []*node
	displaced := map[*node]bool{}
	for _, e := range old.edges {
		if to := e.to(); to != nil && p.candidate.edge(e.name) == nil {
			unused = slices.AppendSeq(unused, maps.Keys(exclusive([]*node{to}, func(e *edge) bool { return e.to() != to })))
		}
	}
	for _, e := range old.edgesIn() {
		if e.peer && !e.conflicted && e.from.parent == target && !e.accepts(p.candidate) {
			e.displaceGroups(displaced)
		}
	}

	placed := target.add(p.edge.name, p.candidate.release, p.candidate.err)
	var stale []*node
	for _, e := range placed.edges {
		if e.to() != nil && !e.valid() {
			stale = append(stale, e.to())
		}
	}
	for _, n := range unused {
		stale = slices.AppendSeq(stale, maps.Keys(n.withOwnDependencies()))
	}
	p.removeAll(exclusive(stale, func(e *edge) bool { return e.from != placed && e.to() != placed && e.valid() }))
	for n := range displaced {
		for _, e := range n.edgesIn() {
			p.enqueue(e.from)
		}
	}
	p.removeAll(displaced)
	return placed, nil
}

// displaceGroups collects the packages that must be resolved again, because the peer that e leads to is about to be replaced.
func (e *edge) displaceGroups(displaced map[*node]bool) {
	for _, entry := range e.from.peerEntries() {
		first := entry.to()
		if entry.from.parent == nil {
			e.conflicted = true // the project's own dependency cannot move
			continue
		}
		maps.Copy(displaced, exclusive([]*node{first}, func(e *edge) bool { return e.to() != first && !e.conflicted }))
	}
}

// dedupe removes n if nothing needs it, or if a version further up would do as well.
func (l *layout) dedupe(n *node) (removed bool) {
	if l.settled || n == nil || n.top() != l.project || n.parent.parent == nil {
		return false
	}
	other := n.parent.parent.lookup(n.name)
	if len(n.edgesIn()) > 0 && (other == nil || !other.sameRelease(n) && (compareVersions(other, n) < 0 || !other.canReplace(n, nil))) {
		return false
	}
	l.removeAll(n.withOwnDependencies())
	return true
}

func (l *layout) dedupeBelow(n *node) {
	if !l.dedupe(n) {
		for _, name := range slices.Sorted(maps.Keys(n.children)) {
			if child := n.children[name]; child != nil {
				l.dedupeBelow(child)
			}
		}
	}
}

func (l *layout) removeAll(nodes map[*node]bool) {
	for n := range nodes {
		if n != l.checked {
			n.remove()
		}
	}
}
