package npm

import (
	"fmt"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"mcpgate/notary/install"
	"mcpgate/sandbox"
)

// maxVariableBytes bounds the variables that come from a package's config member.
const maxVariableBytes = 256 << 10

// Package is one folder of an installation.
type Package struct {
	install.Package
	Manifest Manifest // the one that npm goes by
	Scripts  []Script

	resolved string
}

// Scripts returns the install scripts of a package that the registry describes with listed. npm runs the registry's
// at first, and the tarball's when it installs from a lock file, so where they differ both are returned.
func (c *Contents) Scripts(listed Manifest) (scripts []Script, differ bool) {
	scripts = listed.InstallScripts(c.BindingGyp)
	packed := c.Manifest.InstallScripts(c.BindingGyp)
	differ = !slices.Equal(scripts, packed)
	for _, script := range packed {
		if !slices.Contains(scripts, script) {
			scripts = append(scripts, script)
		}
	}
	return scripts, differ
}

// Step runs one of the package's scripts as npm would, for a project in the sandbox's work folder.
func (p Package) Step(script Script, nodeVersion string) (sandbox.Step, error) {
	const project = "$SCRATCH/work"
	var searched []string
	for dir := p.Path; ; dir = path.Dir(dir) {
		searched = append(searched, path.Join(project, sandbox.Literal(dir), "node_modules/.bin"))
		if dir == "." {
			break
		}
	}
	env := []string{
		"PATH=" + strings.Join(searched, ":") + ":$PATH",
		"INIT_CWD=" + project,
		"NODE=$NODE",
		"COLOR=0",
		"EDITOR=vi",
		"npm_command=install",
		"npm_execpath=$NPM",
		"npm_node_execpath=$NODE",
		"npm_config_allow_scripts=",
		"npm_config_cache=$SCRATCH/home/.npm",
		"npm_config_global_prefix=$SCRATCH/home/.local",
		"npm_config_globalconfig=$SCRATCH/home/.local/etc/npmrc",
		"npm_config_init_module=$SCRATCH/home/.npm-init.js",
		"npm_config_local_prefix=" + project,
		"npm_config_node_gyp=$NODE_GYP",
		"npm_config_noproxy=",
		"npm_config_npm_version=" + npmVersion,
		fmt.Sprintf("npm_config_user_agent=npm/%s node/v%s %s %s workspaces/false", npmVersion, nodeVersion, thisPlatform().os, thisPlatform().cpu),
		"npm_package_json=" + project + "/" + sandbox.Literal(p.Path) + "/package.json",
	}

	flag := map[bool]string{true: "1"}
	v := variables{left: maxVariableBytes}
	v.set("npm_lifecycle_event", script.Event)
	v.set("npm_lifecycle_script", script.Command)
	v.set("npm_package_name", p.Manifest.Name)
	v.set("npm_package_version", p.Manifest.Version)
	v.set("npm_package_resolved", p.resolved)
	v.set("npm_package_integrity", p.Integrity)
	v.set("npm_package_optional", flag[p.Optional])
	v.set("npm_package_peer", flag[p.Peer])
	v.set("npm_package_dev", flag[p.Dev])
	v.set("npm_package_dev_optional", "")
	for name, target := range p.Manifest.Bin {
		v.set("npm_package_bin_"+name, target)
	}
	for name, versions := range p.Manifest.Engines {
		v.set("npm_package_engines_"+name, versions)
	}
	if p.Manifest.Config != "" {
		v.flatten("npm_package_config", lenient[any](jsontext.Value(p.Manifest.Config)))
	}
	if v.left < 0 {
		return sandbox.Step{}, fmt.Errorf("the variables of %s are larger than the limit of %d KB", p.ID, maxVariableBytes>>10)
	}
	slices.Sort(v.pairs)
	return sandbox.Step{Name: script.Event, Dir: path.Join("work", p.Path), Argv: []string{"sh", "-c", script.Command}, Env: append(env, v.pairs...)}, nil
}

// variables are those whose values a package controls.
type variables struct {
	pairs []string
	left  int // bytes
}

func (v *variables) set(name, value string) {
	v.left -= len(name) + len(value)
	v.pairs = append(v.pairs, name+"="+sandbox.Literal(value))
}

// flatten makes a variable of each leaf of a JSON value.
func (v *variables) flatten(name string, value any) {
	v.left -= len(name)
	if v.left < 0 {
		return
	}
	switch value := value.(type) {
	case map[string]any:
		for key, member := range value {
			v.flatten(name+"_"+key, member)
		}
	case []any:
		for i, item := range value {
			v.flatten(name+"_"+strconv.Itoa(i), item)
		}
	case string:
		v.set(name, value)
	case float64:
		v.set(name, string(jsontext.AppendFloat(nil, value, 64)))
	default:
		if value == true {
			v.set(name, "true")
		} else {
			v.set(name, "")
		}
	}
}
