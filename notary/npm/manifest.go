package npm

import (
	"bytes"
	"errors"
	"maps"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"mcpgate/internal/bom"
)

// Manifest is a package.json, or a registry's copy of one.
type Manifest struct {
	Name, Version string
	Scripts       map[string]string

	Dependencies         map[string]string
	OptionalDependencies map[string]string
	PeerDependencies     map[string]string
	OptionalPeers        []string // npm installs one of these only in place of a version that does not fit
	DependencyOrder      []string // the names of the peer, plain and optional ones, as they are written
	Bundled              []string // dependencies that come inside the tarball

	Bin map[string]string // link name to path inside the package; both are safe to use

	OS, CPU, Libc []string
	Engines       map[string]string
	Deprecated    bool
	Shrinkwrapped bool // the registry says that the tarball has a lock file

	Config string // the JSON of the config member, which scripts get as variables
}

// Script is a command that npm runs at an event of the installation.
type Script struct {
	Event, Command string
}

// ParseManifest reads a package.json as npm does: it skips a byte order mark,
// keeps the last of equal keys, and ignores a field that has the wrong shape.
func ParseManifest(data []byte) (Manifest, error) {
	fields := lenient[object](bom.Trim(data))
	if fields == nil {
		return Manifest{}, errors.New("package.json is not a valid JSON object")
	}
	return fields.manifest(), nil
}

// The events at which npm runs the scripts of a package that it installs.
const (
	Preinstall  = "preinstall"
	Install     = "install"
	Postinstall = "postinstall"
)

// InstallScripts returns what npm runs when it installs the package, in order. It
// ignores "gypfile": false, as npm does whenever it installs from a lock file.
func (m Manifest) InstallScripts(hasBindingGyp bool) []Script {
	var scripts []Script
	if hasBindingGyp && m.Scripts[Preinstall] == "" && m.Scripts[Install] == "" {
		scripts = append(scripts, Script{Install, "node-gyp rebuild"})
	}
	for _, event := range []string{Preinstall, Install, Postinstall} {
		if command := m.Scripts[event]; command != "" {
			scripts = append(scripts, Script{event, command})
		}
	}
	return scripts
}

// object is a JSON object whose members are read one by one, so that a malformed one does not affect the others.
type object map[string]jsontext.Value

func (o object) manifest() Manifest {
	m := Manifest{
		Name:                 lenient[string](o["name"]),
		Version:              lenient[string](o["version"]),
		Scripts:              stringMap(o["scripts"]),
		Dependencies:         stringMap(o["dependencies"]),
		OptionalDependencies: stringMap(o["optionalDependencies"]),
		PeerDependencies:     stringMap(o["peerDependencies"]),
		OS:                   stringList(o["os"]),
		CPU:                  stringList(o["cpu"]),
		Libc:                 stringList(o["libc"]),
		Engines:              stringMap(o["engines"]),
		Deprecated:           truthy(o["deprecated"]),
		Shrinkwrapped:        truthy(o["_hasShrinkwrap"]),
		Config:               string(o["config"]),
	}
	m.DependencyOrder = slices.Concat(memberNames(o["peerDependencies"]), memberNames(o["dependencies"]), memberNames(o["optionalDependencies"]))
	m.Bin = bins(m.Name, o["bin"])
	for name, meta := range lenient[object](o["peerDependenciesMeta"]) {
		if lenient[bool](lenient[object](meta)["optional"]) {
			m.OptionalPeers = append(m.OptionalPeers, name)
		}
	}
	slices.Sort(m.OptionalPeers)
	bundled := o["bundleDependencies"]
	if bundled == nil {
		bundled = o["bundledDependencies"]
	}
	switch bundled.Kind() {
	case 't':
		m.Bundled = slices.Sorted(maps.Keys(m.Dependencies))
	case '{':
		m.Bundled = slices.Sorted(maps.Keys(members(bundled)))
	case '[':
		for _, name := range lenient[[]jsontext.Value](bundled) {
			m.Bundled = append(m.Bundled, lenient[string](name))
		}
	}
	return m
}

func bins(packageName string, raw jsontext.Value) map[string]string {
	declared := stringMap(raw)
	switch raw.Kind() {
	case '"':
		declared = map[string]string{packageName: lenient[string](raw)}
	case '[':
		declared = binsByFileName(lenient[[]string](raw))
	}
	return safeBins(declared)
}

func binsByFileName(files []string) map[string]string {
	declared := map[string]string{}
	for _, file := range files {
		declared[path.Base(file)] = file
	}
	return declared
}

// safeBins reduces each link to a bare name and confines each target to the package, as npm does.
func safeBins(declared map[string]string) map[string]string {
	slashes := strings.NewReplacer(`\`, "/", ":", "/", "\x00", "/")
	confine := func(p string) string { return path.Join("/", slashes.Replace(p))[1:] }
	var safe map[string]string
	for _, name := range slices.Sorted(maps.Keys(declared)) {
		if link, target := path.Base(confine(name)), confine(declared[name]); link != "." && target != "" {
			if safe == nil {
				safe = map[string]string{}
			}
			safe[link] = target
		}
	}
	return safe
}

// likeJavaScript accepts what JSON.parse does.
var likeJavaScript = json.JoinOptions(jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))

// lenient returns the zero value if raw is absent or is not a T.
func lenient[T any](raw jsontext.Value) T {
	var value, zero T
	if len(raw) == 0 || json.Unmarshal(raw, &value, likeJavaScript) != nil {
		return zero
	}
	return value
}

// truthy reports whether JavaScript takes raw for true.
func truthy(raw jsontext.Value) bool {
	switch raw.Kind() {
	case '"':
		return lenient[string](raw) != ""
	case '0':
		return lenient[float64](raw) != 0
	}
	return raw.Kind() == 't' || raw.Kind() == '{' || raw.Kind() == '['
}

// members is JavaScript's Object.entries, which also takes an array.
func members(raw jsontext.Value) object {
	if raw.Kind() != '[' {
		return lenient[object](raw)
	}
	indexed := object{}
	for i, value := range lenient[[]jsontext.Value](raw) {
		indexed[strconv.Itoa(i)] = value
	}
	return indexed
}

// memberNames returns the names in an object, in order.
func memberNames(raw jsontext.Value) (names []string) {
	decoder := jsontext.NewDecoder(bytes.NewReader(raw), likeJavaScript)
	if start, _ := decoder.ReadToken(); start.Kind() != '{' {
		return nil
	}
	for decoder.PeekKind() == '"' {
		name, _ := decoder.ReadToken()
		names = append(names, name.String())
		_ = decoder.SkipValue() // the next peek fails too
	}
	return names
}

func stringMap(raw jsontext.Value) map[string]string {
	all := members(raw)
	if len(all) == 0 {
		return nil
	}
	values := map[string]string{}
	for key, value := range all {
		if value.Kind() == '"' {
			values[key] = lenient[string](value)
		}
	}
	return values
}

func stringList(raw jsontext.Value) []string {
	if text := lenient[string](raw); text != "" {
		return []string{text}
	}
	return lenient[[]string](raw)
}
