package npm

import (
	"fmt"
	"maps"
	"path"
	"slices"

	"mcpgate/notary/install"
)

// addShrinkwrap puts what the npm-shrinkwrap.json in n's tarball lists into n's node_modules. Like npm, it
// takes every entry, even one for development or for another platform.
//
// npm follows the file only if the registry announces it, which not every mirror does. If it is not announced and
// makes a difference, the packages of both installations are in the tree, and only one of them can be imported.
func (l *layout) addShrinkwrap(n *node) error {
	lock, announced := n.contents.shrinkwrap(), n.release.Manifest.Shrinkwrapped
	switch {
	case n.bundler != nil, !announced && len(n.contents.Shrinkwrap) == 0:
		return nil
	case lock == nil:
		n.unfollowed = append(n.unfollowed, "an npm-shrinkwrap.json that is missing or cannot be read")
		return nil
	case !announced && n.agreesWith(lock):
		return nil
	case !announced:
		n.unfollowed = append(n.unfollowed, "an npm-shrinkwrap.json that only some registries announce")
	}

	nodes := map[string]*node{"": n}
	for _, dir := range slices.Sorted(maps.Keys(lock)) {
		if dir == "" {
			continue
		}
		e := lock[dir]
		holder, folder := splitPath(dir)
		pin := e.pin(dir)
		pin.Bundled = lock.isBundled(dir)
		flaw := l.registry.flawOf(pin, e)
		fetchable := flaw.Code != install.UnsupportedSource && nodes[holder] != nil && checkPin(pin) == nil
		if !fetchable || flaw.Code != "" {
			n.unfollowed = append(n.unfollowed, fmt.Sprintf("%.214q from outside the registry in its npm-shrinkwrap.json", dir))
		}
		if !fetchable {
			continue
		}
		l.placed++
		if l.placed > maxLookups || checkSize(e.Manifest) != nil {
			return errTooManyPackages
		}
		release := pinnedRelease(pin)
		release.Manifest = e.Manifest
		nodes[dir] = nodes[holder].add(folder, release, nil)
		nodes[dir].locked = true
	}
	return nil
}

// agreesWith reports whether n already loads the versions that lock has for its use.
func (n *node) agreesWith(lock lockfile) bool {
	var at func(dir string) *node
	at = func(dir string) *node {
		if holder, folder := splitPath(dir); dir != "" {
			return at(holder).lookup(folder)
		}
		return n
	}
	for dir, e := range lock {
		if dir == "" || e.is("dev") || e.is("optional") && !thisPlatform().supports(e.Manifest) {
			continue
		}
		if found := at(dir); found == nil || found.release.key() != e.Name+"@"+e.Version {
			return false
		}
	}
	return true
}

// shrinkwrapConflict says how the shrinkwrap in p's tarball differs from the project's lock file, which it overrides.
func shrinkwrapConflict(p install.Package, lock lockfile, pinned map[string]install.Package) string {
	if lock == nil {
		return "an npm-shrinkwrap.json that is missing or cannot be read"
	}
	for _, dir := range slices.Sorted(maps.Keys(lock)) {
		e := lock[dir]
		other, found := pinned[path.Join(p.Path, dir)]
		same := found && other.Name == e.Name && other.Version == e.Version && len(e.Scripts) == 0
		switch {
		case dir == "", same && other.Bundled:
		case same && e.integrity != "" && e.integrity == other.Integrity:
		case same && e.integrity == "" && (e.resolved == "" || e.resolved == other.URL):
		default:
			return fmt.Sprintf("an npm-shrinkwrap.json that differs from the project's lock file at %.214q", dir)
		}
	}
	return ""
}
