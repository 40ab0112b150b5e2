package notary

import (
	"bytes"
	"context"
	_ "embed"
	"fmt"
	"io"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"mcpgate/internal/archive"
	"mcpgate/internal/printable"
	"mcpgate/notary/npm"
	"mcpgate/sandbox"
	"mcpgate/sandbox/runner"
)

const maxManifestBytes = 4 << 20

//go:embed import.mjs
var importScript string

// folderName matches a package name that is safe as a path and as an argument.
var folderName = regexp.MustCompile(`^(@[\w~][\w.~-]{0,100}/)?[\w~][\w.~-]{0,213}$`)

// examinePackage scans a package, then runs its install scripts and imports it in the sandbox.
func (c *check) examinePackage(ctx context.Context, e *evidence, tgz io.Reader) {
	packed, hasBindingGyp := readPackage(e, tgz)
	if e.blocker != nil {
		return
	}
	// npm runs the scripts in the registry's metadata, while people read those in the tarball, so both sets run.
	manifests, scripts := []npm.Manifest{packed}, packed.InstallScripts(hasBindingGyp)
	if c.release != nil {
		listed := c.release.Manifest.InstallScripts(hasBindingGyp)
		e.scriptsDiffer = !slices.Equal(listed, scripts)
		scripts = slices.Concat(listed, slices.DeleteFunc(scripts, func(s npm.Script) bool { return slices.Contains(listed, s) }))
		manifests = []npm.Manifest{c.release.Manifest, packed}
	}
	name, version := manifests[0].Name, manifests[0].Version
	if !folderName.MatchString(name) {
		name = "package"
	}
	e.pkg = printable.Escape(fmt.Sprintf("%s@%.64s", name, version))
	for _, script := range scripts {
		e.installSteps = append(e.installSteps, fmt.Sprintf("%s: %.2000s", script.Event, script.Command))
		e.scan.Command(script.Event, script.Command)
	}
	if !c.canRun(e, javaScript.program) {
		return
	}

	c.progress("fetching its dependencies")
	tree, err := c.registry.Dependencies(ctx, name, manifests, c.info.Node, c.dir)
	if err != nil {
		e.blocker = inconclusive("dependencies_unavailable", "Nothing was run, because its dependencies could not be fetched: %.300s.", err.Error())
		return
	}
	e.unsupported = tree.Unsupported
	for _, placed := range tree.Packages {
		e.dependencies = append(e.dependencies, placed.Name+"@"+placed.Version)
	}
	slices.Sort(e.dependencies)
	e.dependencies = slices.Compact(e.dependencies)

	job := layOut(npm.Placed{Path: "node_modules/" + name, File: c.file, Bins: manifests[0].Bin}, tree)
	project, err := c.writeProject(name)
	if err != nil {
		c.log.Warn("a file could not be written; check the temporary folder", "error", err)
		e.blocker = inconclusive("run_incomplete", "Nothing was run, because the notary could not write a file.")
		return
	}
	job.Inputs = append(job.Inputs, project)
	for _, script := range scripts {
		job.Steps = append(job.Steps, installStep(name, version, script))
	}
	job.Steps = append(job.Steps, sandbox.Step{Name: importStep, Argv: []string{"node", "--input-type=module", "--eval", importScript, name}})
	c.run(ctx, e, job)
}

// readPackage scans every file of a tarball, and returns its manifest.
func readPackage(e *evidence, tgz io.Reader) (m npm.Manifest, hasBindingGyp bool) {
	var manifest []byte
	err := archive.Walk(tgz, archive.DefaultBudget(), func(name string, content io.Reader) (err error) {
		hasBindingGyp = hasBindingGyp || name == "binding.gyp"
		e.shrinkwrapped = e.shrinkwrapped || name == "npm-shrinkwrap.json"
		if name == "package.json" { // the last one wins, as it does on disk
			manifest, err = io.ReadAll(io.LimitReader(content, maxManifestBytes))
			if err != nil {
				return err
			}
			content = bytes.NewReader(manifest)
		}
		return e.scan.File(name, content)
	})
	if err != nil {
		e.blocker = needsReview("extract_failed", "It cannot be unpacked: %.300s.", err.Error())
		return m, hasBindingGyp
	}
	m, err = npm.ParseManifest(manifest)
	if err != nil {
		e.blocker = needsReview("no_manifest", "It has no readable package.json, so it is not an npm package.")
	}
	return m, hasBindingGyp
}

// layOut puts the package and its dependencies where npm would in a new project.
func layOut(checked npm.Placed, tree npm.Tree) runner.Job {
	job := runner.Job{Links: map[string]string{}}
	for _, placed := range append([]npm.Placed{checked}, tree.Packages...) {
		dir := path.Join("work", placed.Path)
		job.Inputs = append(job.Inputs, runner.Input{Path: dir, Archive: true, File: placed.File.Path})
		siblings := dir[:strings.LastIndex(dir, "/node_modules/")] + "/node_modules"
		for bin, target := range placed.Bins {
			job.Links[path.Join(siblings, ".bin", bin)] = path.Join(dir, target)
		}
	}
	return job
}

// writeProject makes the package.json of the project that installs the package.
// Some scripts read it, and give up early if there is none.
func (c *check) writeProject(name string) (runner.Input, error) {
	input := runner.Input{Path: "work/package.json", File: filepath.Join(c.dir, "project.json")}
	manifest := fmt.Appendf(nil, `{"name":"project","version":"1.0.0","dependencies":{%q:"*"}}`, name) // a folderName needs no escapes
	return input, os.WriteFile(input.File, manifest, 0o600)
}

// installStep runs a script with the environment variables that npm would set.
func installStep(name, version string, script npm.Script) sandbox.Step {
	dir := "work/node_modules/" + name
	return sandbox.Step{Name: script.Event, Dir: dir, Argv: []string{"sh", "-c", script.Command}, Env: []string{
		"PATH=$SCRATCH/" + dir + "/node_modules/.bin:$SCRATCH/work/node_modules/.bin:$PATH",
		"INIT_CWD=$SCRATCH/work",
		"npm_config_local_prefix=$SCRATCH/work",
		"npm_config_user_agent=npm/11 node linux",
		"npm_command=install",
		"npm_lifecycle_event=" + script.Event,
		"npm_lifecycle_script=" + script.Command,
		"npm_package_json=$SCRATCH/" + dir + "/package.json",
		"npm_package_name=" + name,
		"npm_package_version=" + printable.Escape(version),
	}}
}
