package notary

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"golang.org/x/sync/semaphore"

	"mcpgate/internal/archive"
	"mcpgate/notary/fetch"
	"mcpgate/notary/install"
	"mcpgate/notary/npm"
	"mcpgate/notary/pypi"
	"mcpgate/notary/record"
	"mcpgate/sandbox/runner"
)

const (
	// checker is the version of the rules. Change it whenever a rule changes, so
	// that the cache stops serving the old verdicts.
	checker = "mcpgate-notary/4"

	runSlots      = 4
	downloadSlots = 16
	// checkTime is shorter than the check tool's timeout in the catalog, so that
	// a slow check still ends with a verdict.
	checkTime = 170 * time.Second
)

// A Request names one artifact.
type Request struct {
	ArtifactRef string `json:"artifactRef"`
	Package     string `json:"package"`
	Launch
}

// A RequestError is a mistake in a request. It is safe to show to whoever made it.
type RequestError string

func (e RequestError) Error() string { return string(e) }

// ErrRequest means that a request names no artifact, or two.
const ErrRequest RequestError = "give exactly one of artifactRef and package"

// Check resolves, downloads, examines and judges an artifact, and signs the
// result. It calls progress at the start of each stage. An artifact that cannot
// be fetched gives a Result too; an error means a bad request or a failure of the notary.
func (n *Notary) Check(ctx context.Context, r Request, progress func(string)) (Result, error) {
	r.ArtifactRef, r.Package = strings.TrimSpace(r.ArtifactRef), strings.TrimSpace(r.Package)
	if (r.ArtifactRef == "") == (r.Package == "") {
		return Result{}, ErrRequest
	}
	if err := r.Validate(); err != nil {
		return Result{}, err
	}
	began := time.Now()
	ctx, cancel := context.WithTimeout(ctx, checkTime)
	defer cancel()
	c := &check{Notary: n, progress: progress, launch: r.Launch, ecosystem: npm.Installer{Registry: n.registry}}
	result, err := c.do(ctx, r)
	if result.Checked {
		result.Attestation.KeyURL = n.publicURL + KeyPath
	}
	n.metrics.countCheck(result, err, time.Since(began))
	return result, err
}

// A check is the state of one call of [Notary.Check].
type check struct {
	*Notary
	progress   func(string)
	launch     Launch
	dir        string         // a temporary folder for downloads
	info       runner.Info    // what the runner can do
	inputLimit archive.Budget // zero for the runner's default

	ecosystem install.Ecosystem
	ref       string          // the artifact's name in the record
	release   install.Release // nil unless the request named a package
	file      fetch.File
}

// begin makes the temporary folder, which the caller removes, and asks what the runner can do.
func (c *check) begin(ctx context.Context) error {
	if _, err := c.keys.file().Read(); err != nil { // fail before doing work that could not be signed
		return err
	}
	var err error
	c.dir, err = os.MkdirTemp("", "mcpgate-check-")
	if err != nil {
		return err
	}
	c.info, err = c.runner.Info(ctx)
	if err != nil {
		c.log.Warn("the runner is not answering; check that it runs and shares its socket", "error", err)
		c.info.Unavailable = "the runner is not answering"
	}
	return nil
}

func (c *check) do(ctx context.Context, r Request) (Result, error) {
	if err := c.begin(ctx); err != nil {
		return Result{}, err
	}
	defer os.RemoveAll(c.dir)

	c.ref = r.ArtifactRef
	if r.Package != "" {
		err := c.resolve(ctx, r.Package)
		if err == nil && c.onlyPrivate {
			err = c.leaveLoginsIfPublic(ctx, r.Package)
		}
		if err != nil {
			return unchecked(r.Package, err), nil
		}
	}
	// A strong hash from the registry identifies the content, so a cached record needs no download.
	if c.release != nil && c.release.Digest() != "" {
		return c.issueOnce(ctx, c.release.Digest())
	}
	if err := c.download(ctx); err != nil {
		return unchecked(c.ref, err), nil
	}
	return c.issueOnce(ctx, c.file.SHA256)
}

func (c *check) options() install.Options { return install.Options{Dir: c.dir, Runner: c.info} }

func (c *check) resolve(ctx context.Context, spec string) error {
	c.progress("resolving " + spec)
	if err := c.downloads.acquire(ctx, c.slotWait); err != nil {
		return err
	}
	defer c.downloads.release()
	if requirement, ok := pypi.CutPrefix(spec); ok {
		c.ecosystem, spec = c.index, requirement
	}
	release, err := c.ecosystem.Resolve(ctx, spec, c.options())
	if err != nil {
		return err
	}
	c.ref, c.release = release.Ref(), release
	return nil
}

func (c *check) download(ctx context.Context) (err error) {
	c.progress("fetching " + c.ref)
	if err := c.downloads.acquire(ctx, c.slotWait); err != nil {
		return err
	}
	defer c.downloads.release()
	if c.release != nil {
		c.file, err = c.ecosystem.Download(ctx, c.release, c.options())
	} else {
		c.file, err = c.fetcher.Download(ctx, c.ref, c.dir)
	}
	return err
}

// issueOnce returns the cached record for the content with this hash, or issues
// one. Concurrent checks of the same content share one run.
func (c *check) issueOnce(ctx context.Context, contentHash string) (Result, error) {
	name := c.cacheName(contentHash)
	first := false
	shared, err, _ := c.checks.Do(name, func() (any, error) {
		first = true
		deadline, _ := ctx.Deadline()
		ctx, cancel := context.WithDeadline(c.lifetime, deadline)
		defer cancel()
		if result, ok := c.cached(ctx, name); ok {
			return result, nil
		}
		return c.issue(ctx, name)
	})
	result := shared.(Result)
	if !first && result.Checked {
		result.Cached = true
	}
	return result, err
}

// cacheName covers the whole release, because the registry's scripts can change
// while the tarball stays the same. It keeps what took a login from strangers.
func (c *check) cacheName(contentHash string) string {
	return hashedName(checker, c.keys.Issuer, c.anonymous, c.ref, contentHash, c.release, c.launch)
}

// cached returns a stored record, if it still verifies and npm would still install the same dependencies.
func (c *check) cached(ctx context.Context, name string) (Result, bool) {
	stored, found := c.cache.get(name)
	ring, err := c.keys.file().Read()
	if !found || err != nil {
		return Result{}, false
	}
	result := stored.Result
	result.Cached = true
	claim := record.Claim{Payload: result.Attestation.Payload, Signature: result.Attestation.Signature}
	return result, record.Verify(claim, []record.KeyList{ring.Public(c.keys.Issuer)}).Valid && c.unchanged(ctx, stored)
}

func (c *check) unchanged(ctx context.Context, stored storedResult) bool {
	if len(stored.Lookups) == 0 {
		return true
	}
	if c.downloads.acquire(ctx, c.slotWait) != nil {
		return false
	}
	defer c.downloads.release()
	return c.ecosystem.Unchanged(ctx, stored.Lookups, c.options())
}

// issue examines the artifact, signs the verdict, and caches it under name if it is conclusive.
func (c *check) issue(ctx context.Context, name string) (Result, error) {
	if c.file.Path == "" {
		if err := c.download(ctx); err != nil {
			return unchecked(c.ref, err), nil
		}
	}
	if err := c.runs.acquire(ctx, c.slotWait); err != nil {
		return unchecked(c.ref, err), nil
	}
	defer c.runs.release()
	e, err := c.examine(ctx)
	if err := cmp.Or(err, c.lifetime.Err()); err != nil {
		return Result{}, err
	}
	if err := c.launch.checkAgainst(e); err != nil {
		return Result{}, err
	}
	j := judge(e)
	return c.sign(c.result(e, j), name, j.conclusive, e.plan.Lookups)
}

// sign signs a result's findings and, if keep is set, caches it under name.
func (c *check) sign(result Result, name string, keep bool, lookups []install.Lookup) (Result, error) {
	ring, err := c.keys.file().Read() // the key may have been rotated during the run
	if err != nil {
		return Result{}, err
	}
	result.Signed, err = ring.Sign(record.Facts{
		Issuer: c.keys.Issuer, Checker: checker, Findings: *result.Findings, IssuedAt: time.Now().UTC().Truncate(time.Second),
	})
	if err != nil {
		return Result{}, fmt.Errorf("signing: %w", err)
	}
	if keep {
		if err := c.cache.put(name, result, lookups); err != nil {
			c.log.Warn("a record could not be stored; check the state folder", "error", err)
		}
	}
	return result, nil
}

var errBusy = errors.New("the notary is busy, so nothing was run; try again in a minute")

// slots limit how many runs, or how many downloads, are in progress.
type slots struct {
	semaphore *semaphore.Weighted
	inUse     prometheus.Gauge
}

func newSlots(m metrics, kind string, n int64) slots {
	m.slots.WithLabelValues(kind).Set(float64(n))
	return slots{semaphore.NewWeighted(n), m.slotsInUse.WithLabelValues(kind)}
}

// acquire returns errBusy if no slot becomes free in time.
func (s slots) acquire(ctx context.Context, wait time.Duration) error {
	ctx, cancel := context.WithTimeout(ctx, wait)
	defer cancel()
	if s.semaphore.Acquire(ctx, 1) != nil {
		return errBusy
	}
	s.inUse.Inc()
	return nil
}

func (s slots) release() {
	s.inUse.Dec()
	s.semaphore.Release(1)
}
