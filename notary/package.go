package notary

import (
	"context"
	"crypto/sha512"
	_ "embed"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"

	"mcpgate/internal/archive"
	"mcpgate/internal/printable"
	"mcpgate/notary/npm"
	"mcpgate/sandbox"
	"mcpgate/sandbox/runner"
)

// maxScripts bounds a job and its record. The largest real trees have a few dozen.
const maxScripts = 300

var (
	//go:embed import.mjs
	importScript string
	//go:embed link.mjs
	linkScript string
)

// folderName matches a package name that is safe as a path and as an argument.
var folderName = regexp.MustCompile(`^(@[\w~][\w.~-]{0,100}/)?[\w~][\w.~-]{0,213}$`)

// examinePackage scans a package, then installs it with its dependencies and imports it in the sandbox.
func (c *check) examinePackage(ctx context.Context, e *evidence, tgz io.Reader) {
	checked := c.readPackage(e, tgz)
	if e.blocker != nil {
		return
	}
	// If its dependencies cannot be had, the record still lists the package's own scripts.
	alone := npm.Package{IsChecked: true}
	alone.Scripts, alone.ScriptsDiffer = checked.Contents.Scripts(checked.Release.Manifest)
	tree := npm.Tree{Packages: []npm.Package{alone}}
	if c.canRun(e, javaScript.program) {
		c.progress("fetching its dependencies")
		if whole, err := c.registry.Dependencies(ctx, checked, c.info.Node, c.dir); err != nil {
			e.blocker = inconclusive("dependencies_unavailable", "Nothing was run, because its dependencies could not be fetched: %.400s.", err.Error())
		} else {
			tree = whole
		}
	}
	e.noteTree(tree)
	if e.blocker != nil {
		return
	}

	inputs, err := c.inputs(checked.Folder, tree)
	if err != nil {
		c.log.Warn("a file could not be written; check the temporary folder", "error", err)
		e.blocker = inconclusive("run_incomplete", "Nothing was run, because the notary could not write a file.")
		return
	}
	steps, err := e.planSteps(checked.Folder, tree, c.info.Node)
	if err != nil {
		e.blocker = inconclusive("run_incomplete", "Nothing was run, because %s.", err.Error())
		return
	}
	c.run(ctx, e, inputs, steps)
}

// readPackage scans every file of a tarball, and names the package in e.
func (c *check) readPackage(e *evidence, tgz io.Reader) npm.Checked {
	hash := sha512.New()
	tgz = io.TeeReader(tgz, hash)
	contents, err := npm.ReadContents(tgz, archive.DefaultBudget(), e.scan.File)
	if err == nil {
		_, err = io.Copy(io.Discard, tgz)
	}
	switch {
	case errors.Is(err, npm.ErrNoManifest):
		e.blocker = needsReview("no_manifest", "It has no readable package.json, so it is not an npm package.")
		return npm.Checked{}
	case err != nil:
		e.blocker = needsReview("extract_failed", "It cannot be unpacked: %.300s.", err.Error())
		return npm.Checked{}
	}

	checked := npm.Checked{File: c.file, Contents: contents, ByURL: c.release == nil}
	if checked.ByURL {
		checked.Release = npm.Release{Manifest: contents.Manifest, Tarball: c.ref, Integrity: "sha512-" + base64.StdEncoding.EncodeToString(hash.Sum(nil))}
	} else {
		checked.Release = *c.release
	}
	checked.Folder = checked.Release.Manifest.Name
	if !folderName.MatchString(checked.Folder) {
		checked.Folder = "package"
	}
	e.pkg = printable.Escape(fmt.Sprintf("%s@%.64s", checked.Folder, checked.Release.Manifest.Version))
	return checked
}

// An installScript is a script, and the package that it belongs to.
type installScript struct {
	npm.Script
	owner *npm.Package
}

// noteTree records what would be installed, and puts the scripts in npm's order: event by event, over all packages.
func (e *evidence) noteTree(tree npm.Tree) {
	e.unsupported, e.lookups = tree.Unsupported, tree.Lookups
	for _, p := range tree.Packages {
		if !p.IsChecked && p.File.Path != "" {
			e.dependencies = append(e.dependencies, p.ID)
		}
		if p.ScriptsDiffer && e.scriptsDiffer == "" {
			e.scriptsDiffer = e.originOf(&p).pkg
		}
	}
	slices.Sort(e.dependencies)
	e.dependencies = slices.Compact(e.dependencies)

	for _, event := range []string{npm.Preinstall, npm.Install, npm.Postinstall} {
		for i, p := range tree.Packages {
			for _, script := range p.Scripts {
				if script.Event == event {
					e.scripts = append(e.scripts, installScript{script, &tree.Packages[i]})
				}
			}
		}
	}
	if len(e.scripts) > maxScripts {
		e.blocker = inconclusive("run_incomplete", "Nothing was run, because it has %d install scripts, and the limit is %d.", len(e.scripts), maxScripts)
		e.scripts = e.scripts[:maxScripts]
	}
	for _, script := range e.scripts {
		e.scan.Command(e.label(script), script.Command)
	}
}

func (e *evidence) originOf(p *npm.Package) origin {
	if p.IsChecked {
		return origin{pkg: e.pkg}
	}
	return origin{pkg: printable.Escape(p.ID), isDependency: true}
}

// label names a script in a record: by its event alone if it is the checked package's.
func (e *evidence) label(s installScript) string { return e.originOf(s.owner).label(s.Event) }

// planSteps returns the steps of an installation, and then the import.
func (e *evidence) planSteps(folder string, tree npm.Tree, nodeVersion string) ([]plannedStep, error) {
	var steps []plannedStep
	preinstalls := 0
	for _, script := range e.scripts {
		step, err := script.owner.Step(script.Script, nodeVersion)
		if err != nil {
			return nil, err
		}
		steps = append(steps, plannedStep{step, e.originOf(script.owner)})
		if script.Event == npm.Preinstall {
			preinstalls++
		}
	}
	if links := binLinks(tree); len(links) > 0 {
		steps = slices.Insert(steps, preinstalls, plannedStep{Step: nodeStep(linkStep, linkScript, links...)})
	}
	return append(steps, plannedStep{nodeStep(importStep, importScript, folder), origin{pkg: e.pkg}}), nil
}

func nodeStep(name, script string, args ...string) sandbox.Step {
	return sandbox.Step{Name: name, Argv: append([]string{"node", "--input-type=module", "--eval", script}, args...)}
}

// binLinks returns the arguments of link.mjs. Of two commands with one name, the first wins.
func binLinks(tree npm.Tree) (pairs []string) {
	taken := map[string]bool{}
	for _, p := range tree.Packages {
		for _, name := range slices.Sorted(maps.Keys(p.Manifest.Bin)) {
			if link := path.Join(p.BinFolder, name); !taken[link] {
				taken[link] = true
				pairs = append(pairs, link, path.Join(p.Path, p.Manifest.Bin[name]))
			}
		}
	}
	return pairs
}

// inputs are the packages, and the package.json of the project that installs them.
// Some scripts read that, and give up early if there is none.
func (c *check) inputs(folder string, tree npm.Tree) ([]runner.Input, error) {
	var inputs []runner.Input
	for _, p := range tree.Packages {
		if p.File.Path != "" {
			inputs = append(inputs, runner.Input{Path: path.Join("work", p.Path), Archive: true, File: p.File.Path})
		}
	}
	project := runner.Input{Path: "work/package.json", File: filepath.Join(c.dir, "project.json")}
	manifest := fmt.Appendf(nil, `{"name":"project","version":"1.0.0","dependencies":{%q:"*"}}`, folder) // a folderName needs no escapes
	return append(inputs, project), os.WriteFile(project.File, manifest, 0o600)
}
