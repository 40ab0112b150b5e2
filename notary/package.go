package notary

import (
	"context"
	"errors"
	"slices"

	"mcpgate/internal/printable"
	"mcpgate/notary/install"
)

// maxScripts bounds a job and its record. The largest real trees have a few dozen.
const maxScripts = 300

// examinePackage scans a package, then installs it with its dependencies and imports it in the sandbox.
func (c *check) examinePackage(ctx context.Context, e *evidence) {
	err := c.ecosystem.Scan(&install.Package{Archive: c.file}, e.scan.File)
	var plan *install.Plan
	if err == nil {
		plan, err = c.planPackage(ctx, e)
	}
	if err != nil {
		e.blocker = unpackFailure(err)
		return
	}
	for _, p := range plan.Packages {
		if p.Direct {
			e.pkg = printable.Escape(p.ID)
		}
	}
	c.runPlan(ctx, e, plan)
}

func unpackFailure(err error) *judgement {
	if errors.Is(err, install.ErrNoManifest) {
		return needsReview("no_manifest", "It has no readable manifest, such as a package.json, so it is not a package.")
	}
	return needsReview("extract_failed", "It cannot be unpacked: %.300s.", err.Error())
}

// planPackage returns the package alone if its dependencies cannot be had or run, so that the record still lists its own scripts.
func (c *check) planPackage(ctx context.Context, e *evidence) (*install.Plan, error) {
	artifact, options := install.Artifact{Release: c.release, Ref: c.ref, Archive: c.file}, c.options()
	if c.canRun(e, c.ecosystem.Runtime()) {
		c.progress("fetching its dependencies")
		plan, err := c.ecosystem.Plan(ctx, artifact, options)
		if err == nil {
			return plan, nil
		}
		e.blocker = inconclusive("dependencies_unavailable", "Nothing was run, because its dependencies could not be fetched: %.400s.", err.Error())
	}
	options.NoDependencies = true
	return c.ecosystem.Plan(ctx, artifact, options)
}

// runPlan notes a plan in e, and runs it unless something already stands in the way.
func (c *check) runPlan(ctx context.Context, e *evidence, plan *install.Plan) {
	e.ecosystem, e.plan = c.ecosystem.Name(), *plan
	if e.blocker == nil {
		e.installed = plan.Pins()
	}
	if n := len(e.scripts()); n > maxScripts {
		e.blocker = inconclusive("run_incomplete", "Nothing was run, because it has %d install scripts, and the limit is %d.", n, maxScripts)
		e.plan.Steps = e.scripts()[:maxScripts]
	}
	e.scanScripts()
	if e.blocker == nil && c.launch.checkAgainst(e) == nil {
		e.planCommands(c.launch)
		c.run(ctx, e, plan.Inputs, plan.Steps)
	}
}

func (e *evidence) scanScripts() {
	for _, script := range e.scripts() {
		e.scan.Command(e.label(script), script.Shown)
	}
}

// scripts returns the steps that a record lists, in the order in which they run.
func (e *evidence) scripts() []install.Step {
	return slices.DeleteFunc(slices.Clone(e.plan.Steps), func(s install.Step) bool { return s.Shown == "" })
}

func (e *evidence) dependencies() (ids []string) {
	for _, p := range e.plan.Packages {
		if !p.Direct && p.Archive.Path != "" {
			ids = append(ids, p.ID)
		}
	}
	slices.Sort(ids)
	return slices.Compact(ids)
}

func (e *evidence) originOf(id string) origin {
	pkg := printable.Escape(id)
	return origin{pkg: pkg, isDependency: pkg != "" && pkg != e.pkg}
}

// label names a script in a record: by its event alone if it is the checked package's.
func (e *evidence) label(s install.Step) string { return e.originOf(s.Package).label(s.Name) }
