package npm

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"net/url"
	"path"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"mcpgate/internal/origin"
	"mcpgate/notary/install"
)

// A lockfile is the entries of a package-lock.json or an npm-shrinkwrap.json, by their folders. The project's is "".
type lockfile map[string]*lockEntry

type lockEntry struct {
	Manifest // what the lock file repeats of it
	line     int
	fields   object

	resolved, integrity string
}

func (e *lockEntry) is(flag string) bool { return truthy(e.fields[flag]) }

func newLockEntry(dir string, fields object) *lockEntry {
	e := &lockEntry{Manifest: fields.manifest(), fields: fields, resolved: lenient[string](fields["resolved"]), integrity: lenient[string](fields["integrity"])}
	_, folder := splitPath(dir)
	e.Name, e.Shrinkwrapped = cmp.Or(e.Name, folder), e.is("hasShrinkwrap")
	return e
}

// parseLockfile reads any lockfileVersion. legacy says that it is the first, which has a tree in place of "packages".
func parseLockfile(data []byte) (lock lockfile, legacy bool, _ error) {
	var top object
	if err := json.Unmarshal(data, &top, likeJavaScript); err != nil {
		return nil, false, describeSyntax(data, err)
	}
	lock = lockfile{}
	if top["packages"].Kind() != '{' {
		lock.addLegacy("", lenient[object](top["dependencies"]))
		return lock, true, nil
	}
	_, packagesAt := memberOffsets(data, "packages")
	offsets, _ := memberOffsets(data[packagesAt:], "")
	entries := lenient[object](top["packages"])
	line, counted := 1, 0
	for _, dir := range slices.SortedFunc(maps.Keys(offsets), func(a, b string) int { return offsets[a] - offsets[b] }) {
		line += bytes.Count(data[counted:packagesAt+offsets[dir]], []byte("\n"))
		counted = packagesAt + offsets[dir]
		lock[dir] = newLockEntry(dir, lenient[object](entries[dir]))
		lock[dir].line = line
	}
	return lock, false, nil
}

// memberOffsets returns where the name of each member of a valid object ends, and where the value of one of them starts.
func memberOffsets(data []byte, member string) (names map[string]int, value int) {
	names = map[string]int{}
	decoder := jsontext.NewDecoder(bytes.NewReader(data), likeJavaScript)
	_, _ = decoder.ReadToken()
	for decoder.PeekKind() == '"' {
		token, _ := decoder.ReadToken()
		name := token.String()
		names[name] = int(decoder.InputOffset())
		if raw, _ := decoder.ReadValue(); name == member {
			value = int(decoder.InputOffset()) - len(raw)
		}
	}
	return names, value
}

func describeSyntax(data []byte, err error) error {
	syntax, ok := errors.AsType[*jsontext.SyntacticError](err)
	switch {
	case bytes.Contains(data, []byte("\n<<<<<<< ")):
		return errors.New("it has an unresolved merge conflict")
	case ok:
		return fmt.Errorf("it is not valid JSON at line %d", 1+bytes.Count(data[:min(len(data), int(syntax.ByteOffset))], []byte("\n")))
	}
	return errors.New("it is not a JSON object")
}

func (l lockfile) addLegacy(holder string, dependencies object) {
	for name, raw := range dependencies {
		dir, fields := path.Join(holder, "node_modules")+"/"+name, lenient[object](raw)
		if fields == nil || len(l) > maxLookups {
			continue
		}
		below := lenient[object](fields["dependencies"])
		fields["dependencies"], fields["inBundle"] = fields["requires"], fields["bundled"]
		e := newLockEntry(dir, fields)
		if alias, ok := strings.CutPrefix(e.Version, "npm:"); ok {
			e.Name, e.Version = splitName(alias)
		} else if notRegistrySpec.MatchString(e.Version) {
			e.resolved = e.Version
		}
		if parent := l[holder]; parent != nil && e.is("inBundle") {
			parent.Bundled = append(parent.Bundled, name)
		}
		l[dir] = e
		if strings.Count(dir, "node_modules/") <= maxNesting {
			l.addLegacy(dir, below)
		}
	}
}

// ReadLock returns the pins of a project's lock file, but for the kinds of dependency to omit: dev, optional, peer or other-platforms.
// Workspaces and linked folders in the project are its own code, and have no pins. The project's package.json may be nil.
func (i Installer) ReadLock(data, packageJSON []byte, omit []string) ([]install.Pin, error) {
	lock, legacy, err := parseLockfile(data)
	switch version := lenient[int](lenient[object](data)["lockfileVersion"]); {
	case err != nil:
		return nil, err
	case version > 3:
		return nil, fmt.Errorf("it has lockfileVersion %d, and only 2 and 3 can be read", version)
	case legacy && version == 1:
		return nil, errors.New("it has lockfileVersion 1, which names neither platforms nor direct dependencies\nUpgrade it with `npm install --package-lock-only --lockfile-version 3`")
	case legacy:
		return nil, errors.New("it is not a lock file of npm's\nMake one with `npm install --package-lock-only`")
	}

	var pins []install.Pin
	direct, aliases := map[string]bool{}, map[string]bool{}
	for dir, e := range lock {
		for name, wanted := range e.allDependencies() {
			target, found := lock.lookup(dir, name)
			direct[target] = direct[target] || found && isOwn(dir)
			if s, err := parseDependency(name, wanted); err == nil {
				aliases[target+" "+s.name] = true
			}
		}
	}
	needed := lock.needed(lenient[object](packageJSON).manifest(), omit)
	for _, dir := range slices.Sorted(maps.Keys(lock)) {
		e := lock[dir]
		if lock.omits(dir, omit, needed) {
			continue
		}
		pins = append(pins, lock.unpinned(dir, omit)...)
		if isOwn(dir) || e.is("link") && isOwn(e.resolved) {
			continue
		}
		pin := e.pin(dir)
		pin.Direct, pin.Elsewhere, pin.Bundled = direct[dir], lock.isElsewhere(dir), lock.isBundled(dir)
		pin.Flaw = i.Registry.flawOf(pin, e)
		if _, folder := splitPath(dir); pin.Flaw.Code == "" && folder != e.Name && !aliases[dir+" "+e.Name] && !pin.Bundled {
			pin.Flaw = install.Flawed(install.UnexpectedSource, "The lock file puts it in the place of %.214q, and no dependency there asks for that alias.", folder)
		}
		pins = append(pins, pin)
	}
	return pins, nil
}

// isOwn reports whether dir is the project, or a folder of its own code.
func isOwn(dir string) bool {
	return dir == "" || fs.ValidPath(dir) && !strings.ContainsAny(dir, `\:`) && !slices.Contains(strings.Split(strings.ToLower(dir), "/"), "node_modules")
}

func (e *lockEntry) pin(dir string) install.Pin {
	return install.Pin{
		Name: cmp.Or(e.Name, dir), Version: e.Version, Path: dir, Integrity: e.integrity, URL: e.resolved,
		Optional: e.is("optional"), Peer: e.is("peer"), Dev: e.is("dev"),
		Line: e.line, Locked: install.Locked{Shrinkwrapped: e.Shrinkwrapped},
	}
}

func (e *lockEntry) allDependencies() map[string]string {
	all := map[string]string{}
	for _, kind := range []map[string]string{e.PeerDependencies, e.Dependencies, e.OptionalDependencies, stringMap(e.fields["devDependencies"])} {
		maps.Copy(all, kind)
	}
	return all
}

// lookup returns the folder from which Node would load name, for code in dir.
func (l lockfile) lookup(dir, name string) (string, bool) {
	for ; ; dir = path.Dir(dir) {
		if target := path.Join(dir, "node_modules", name); l[target] != nil {
			return target, true
		}
		if dir == "." || dir == "/" {
			return "", false
		}
	}
}

// holders returns the packages that have dir in their node_modules, the nearest first.
func (l lockfile) holders(dir string) (entries []*lockEntry) {
	for holder, _ := splitPath(dir); !isOwn(holder); holder, _ = splitPath(holder) {
		if e := l[holder]; e != nil {
			entries = append(entries, e)
		}
	}
	return entries
}

// isBundled does not go by the flag alone, which npm also sets on what the project itself bundles.
func (l lockfile) isBundled(dir string) bool {
	return l[dir].is("inBundle") && slices.ContainsFunc(l.holders(dir), func(e *lockEntry) bool { return len(e.Bundled) > 0 })
}

// isElsewhere reports whether npm leaves an entry out on this platform.
func (l lockfile) isElsewhere(dir string) bool {
	return l.leavesOut(dir, func(e *lockEntry) bool { return !thisPlatform().supports(e.Manifest) })
}

// needed returns the entries that the project reaches by dependencies of the kinds that are not omitted.
// npm works out an entry's flags anew, so a false one must not keep it from being checked.
func (l lockfile) needed(project Manifest, omit []string) map[*lockEntry]bool {
	reached := map[*lockEntry]bool{}
	var visit func(dir string)
	follow := func(dir string, m Manifest, dev map[string]string) {
		for kind, names := range map[string]map[string]string{"": m.Dependencies, "optional": m.OptionalDependencies, "peer": m.PeerDependencies, "dev": dev} {
			for name := range names {
				_, optional := m.OptionalDependencies[name]
				if target, found := l.lookup(dir, name); found && !slices.Contains(omit, kind) && (kind != "" || !optional) {
					visit(target)
				}
			}
		}
	}
	visit = func(dir string) {
		if e := l[dir]; !reached[e] {
			reached[e] = true
			follow(dir, e.Manifest, nil)
		}
	}
	follow("", project, nil)
	for dir, e := range l {
		if isOwn(dir) {
			follow(dir, e.Manifest, stringMap(e.fields["devDependencies"]))
		}
	}
	return reached
}

func (l lockfile) omits(dir string, omit []string, needed map[*lockEntry]bool) bool {
	has := func(kind string) bool { return slices.Contains(omit, kind) }
	return has("other-platforms") && l.isElsewhere(dir) || l.leavesOut(dir, func(e *lockEntry) bool {
		flagged := has("dev") && e.is("dev") || has("optional") && e.is("optional") || has("peer") && e.is("peer") || has("dev") && has("optional") && e.is("devOptional")
		return flagged && !needed[e]
	})
}

// leavesOut asks unwanted about an entry or, if it is in a shrinkwrap, about the outermost package that has one:
// npm installs all of a shrinkwrap or none.
func (l lockfile) leavesOut(dir string, unwanted func(*lockEntry) bool) bool {
	deciding := l[dir]
	for _, e := range l.holders(dir) {
		if e.Shrinkwrapped {
			deciding = e
		}
	}
	return !isOwn(dir) && unwanted(deciding)
}

// unpinned returns what the entry in dir needs and the lock file lacks. npm install would choose a version of that.
func (l lockfile) unpinned(dir string, omit []string) (pins []install.Pin) {
	e := l[dir]
	needed := map[string]string{}
	maps.Copy(needed, e.Dependencies)
	if isOwn(dir) && !slices.Contains(omit, "dev") {
		maps.Copy(needed, stringMap(e.fields["devDependencies"]))
	}
	for _, name := range slices.Sorted(maps.Keys(needed)) {
		_, optional := e.OptionalDependencies[name]
		if _, found := l.lookup(dir, name); !found && !optional && !e.is("extraneous") && (isOwn(dir) || !slices.Contains(e.Bundled, name)) {
			flaw := install.Flawed(install.UnsupportedSource, "%.214q needs it, and the lock file does not pin it.", cmp.Or(e.Name, dir, "The project"))
			pins = append(pins, install.Pin{Name: name, Direct: isOwn(dir), Line: e.line, Locked: install.Locked{Flaw: flaw}})
		}
	}
	return pins
}

// flawOf says how npm would install something else for an entry than the registry's tarball with the pinned hash.
func (r *Registry) flawOf(pin install.Pin, e *lockEntry) install.Flaw {
	switch err := checkPin(pin); {
	case e.is("link"):
		return install.Flawed(install.UnsupportedSource, "It is a link to a folder that is not the project's own.")
	case len(e.Scripts) > 0:
		return install.Flawed(install.UnsupportedSource, "Its entry in the lock file has scripts, which npm never writes there and would run.")
	case pin.Bundled:
		return install.Flaw{}
	case e.resolved != "" && !strings.HasPrefix(e.resolved, "https://") && !strings.HasPrefix(e.resolved, "http://"):
		return install.Flawed(install.UnsupportedSource, "It comes from git or from a file, so it was not fetched.")
	case err != nil:
		return install.Flawed(install.UnsupportedSource, "It cannot be fetched from a registry: %s.", err.Error())
	case e.resolved == "":
		return install.Flaw{}
	}
	u, err := url.Parse(e.resolved)
	switch {
	case err != nil || !namesRelease(u.Path, pin):
		return install.Flawed(install.UnsupportedSource, "Its URL in the lock file is not that of this package and version in a registry, so it was not fetched.")
	case !r.serves(u, pin.Name):
		return install.Flawed(install.UnexpectedSource, "The lock file takes it from %.100q, which is not the configured registry. A project's .npmrc counts only if --npmrc names it.", u.Host)
	}
	return install.Flaw{}
}

// namesRelease allows for the layouts of npm's registry, Artifactory, GitLab and GitHub.
func namesRelease(urlPath string, pin install.Pin) bool {
	before, after, found := strings.Cut(urlPath, "/"+pin.Name+"/-/")
	if found {
		file := path.Base(pin.Name) + "-" + pin.Version + ".tgz"
		found = after == file || after == path.Join(path.Dir(pin.Name), file)
	} else {
		before, _, found = strings.Cut(urlPath, "/download/"+pin.Name+"/"+pin.Version+"/")
	}
	return found && urlPath == path.Clean(urlPath) && !strings.HasPrefix(path.Base(before), "@")
}

// serves reports whether u is at the registry for name, or at the public one, which npm takes to mean that registry.
func (r *Registry) serves(u *url.URL, name string) bool {
	base, err := url.Parse(r.sourceOf(name).base)
	return slices.Contains([]string{"registry.npmjs.org", "registry.yarnpkg.com"}, u.Host) || err == nil && origin.Same(u, base)
}
