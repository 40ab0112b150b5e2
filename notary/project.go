package notary

import (
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"mcpgate/internal/archive"
	"mcpgate/notary/fetch"
	"mcpgate/notary/install"
)

// projectTime bounds a project's check. Nobody waits for it behind a gateway, so it only has to end a run that is stuck.
const projectTime = time.Hour

// projectInputs bounds what a project installs. A large front end has a few hundred thousand files.
var projectInputs = archive.Budget{Bytes: 8 << 30, Files: 1_000_000}

// A Project is a lock file to check.
type Project struct {
	LockFile string
	Omit     []string // kinds of dependency to leave out: dev, optional, peer or other-platforms
	Rerun    bool     // do not return a cached summary
}

// CheckProject scans every package that a lock file pins, installs them all in one sandbox, runs the
// direct ones, and signs a summary with a verdict for each. Its subject is the lock file, as it is on disk.
//
// It is for the operator's own files, and is not served: it has neither slots nor a short deadline.
func (n *Notary) CheckProject(ctx context.Context, p Project, progress func(string)) (Result, error) {
	p.Omit = slices.Compact(slices.Sorted(slices.Values(p.Omit)))
	for _, kind := range p.Omit {
		if !slices.Contains([]string{"dev", "optional", "peer", "other-platforms"}, kind) {
			return Result{}, fmt.Errorf("%q is not a kind of dependency\nGive --omit dev, optional, peer or other-platforms", kind)
		}
	}
	content, err := os.ReadFile(p.LockFile)
	if err != nil {
		return Result{}, err
	}
	c := &check{Notary: n, progress: progress, ref: filepath.Base(p.LockFile), inputLimit: projectInputs}
	c.file = fetch.File{SHA256: fmt.Sprintf("%x", sha256.Sum256(content)), Size: int64(len(content))}
	ctx, cancel := context.WithTimeout(ctx, projectTime)
	defer cancel()
	if err := c.begin(ctx); err != nil {
		return Result{}, err
	}
	defer os.RemoveAll(c.dir)
	pins, err := c.readPins(p, content)
	if err != nil {
		return Result{}, err
	}

	// The pins are in the name as well as the file's hash, because their flaws depend on which registry is configured.
	name := hashedName(checker, c.keys.Issuer, c.ref, c.file.SHA256, p.Omit, fmt.Sprint(pins), c.info)
	result, found := c.cached(ctx, name)
	if !found || p.Rerun {
		result, err = c.issueSummary(ctx, name, pins, p.Omit)
	}
	if result.Checked {
		result.Attestation.KeyURL = n.publicURL + KeyPath
	}
	return result, err
}

func (c *check) issueSummary(ctx context.Context, name string, pins []install.Pin, omitted []string) (Result, error) {
	store, err := openCache(filepath.Join(c.keys.StateDir, "notary", "packages"), c.cache.maxBytes)
	if err != nil {
		return Result{}, badStateDir(err)
	}
	entries, err := c.fetchAll(ctx, store, pins)
	if err != nil {
		return unchecked(c.ref, err), c.lifetime.Err()
	}
	e := c.examineProject(ctx, entries)
	if err := cmp.Or(c.lifetime.Err(), ctx.Err()); err != nil {
		return Result{}, err
	}
	result, repeatable := c.summarize(e, entries)
	result.Omitted = omitted
	return c.sign(result, name, repeatable, e.plan.Lookups)
}

// examineProject installs whatever could be fetched and unpacked.
func (c *check) examineProject(ctx context.Context, entries []entry) *evidence {
	e := &evidence{code: true, ecosystem: c.ecosystem.Name()}
	var packages []install.Package
	for _, entry := range entries {
		if entry.Bundled || entry.Archive.SHA256 != "" && entry.failure == nil {
			packages = append(packages, entry.Package)
		}
	}
	if len(packages) == 0 {
		return e
	}
	c.progress("planning the installation")
	plan, err := c.ecosystem.PlanFetched(ctx, packages, c.options())
	if err != nil {
		e.blocker = inconclusive("run_incomplete", "Nothing was run, because the installation could not be planned: %.400s.", err.Error())
		return e
	}
	if c.canRun(e, c.ecosystem.Runtime()) {
		c.progress("it has " + describeWork(plan))
	}
	c.runPlan(ctx, e, plan)
	return e
}

func describeWork(plan *install.Plan) string {
	scripts, imports := 0, 0
	for _, step := range plan.Steps {
		if step.Shown != "" {
			scripts++
		} else if step.Phase == install.Load {
			imports++
		}
	}
	return strings.Join([]string{count(scripts, "install script"), count(imports, "import"), count(len(plan.Commands), "command")}, ", ")
}

func count(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return fmt.Sprint(n, " ", noun)
}
