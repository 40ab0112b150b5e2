package npm

import (
	"errors"
	"maps"
	"path"
	"slices"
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
	PeerDependencies     map[string]string // without the peers marked optional, which npm does not install
	Bundled              []string          // dependencies that come inside the tarball

	Bin map[string]string // link name to path inside the package; both are safe to use

	OS, CPU, Libc []string
	Engines       map[string]string
	Deprecated    bool
	NoGyp         bool // "gypfile": false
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

// InstallScripts returns what npm runs when it installs the package, in order.
func (m Manifest) InstallScripts(hasBindingGyp bool) []Script {
	var scripts []Script
	if hasBindingGyp && !m.NoGyp && m.Scripts["preinstall"] == "" && m.Scripts["install"] == "" {
		scripts = append(scripts, Script{"install", "node-gyp rebuild"})
	}
	for _, event := range []string{"preinstall", "install", "postinstall"} {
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
		Deprecated:           lenient[string](o["deprecated"]) != "" || lenient[bool](o["deprecated"]),
		NoGyp:                o["gypfile"].Kind() == 'f',
	}
	m.Bin = bins(m.Name, o["bin"])
	for name, meta := range lenient[object](o["peerDependenciesMeta"]) {
		if lenient[bool](lenient[object](meta)["optional"]) {
			delete(m.PeerDependencies, name)
		}
	}
	bundled := o["bundleDependencies"]
	if bundled == nil {
		bundled = o["bundledDependencies"]
	}
	m.Bundled = stringList(bundled)
	if lenient[bool](bundled) {
		m.Bundled = slices.Sorted(maps.Keys(m.Dependencies))
	}
	return m
}

// bins reduces each link to a bare name and confines each target to the package, as npm does.
func bins(packageName string, raw jsontext.Value) map[string]string {
	declared := stringMap(raw)
	if raw.Kind() == '"' {
		declared = map[string]string{packageName: lenient[string](raw)}
	}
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

func stringMap(raw jsontext.Value) map[string]string {
	members := lenient[object](raw)
	if len(members) == 0 {
		return nil
	}
	values := map[string]string{}
	for key, value := range members {
		if value.Kind() == '"' {
			values[key] = lenient[string](value)
		}
	}
	return values
}

func stringList(raw jsontext.Value) []string {
	if raw.Kind() == '"' {
		return []string{lenient[string](raw)}
	}
	return lenient[[]string](raw)
}
