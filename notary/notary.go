// Package notary is the signer: it fetches an artifact, has the runner watch it
// in a sandbox, judges what was seen, and signs that. It serves plain REST, and
// the gateway makes MCP tools of it.
//
// The signer runs nothing, and signs only what it found out itself. The runner
// runs everything, and has no key.
package notary

import (
	"context"
	"errors"
	"log/slog"
	"os"
	"strings"
	"time"

	"golang.org/x/sync/singleflight"

	"mcpgate/notary/fetch"
	"mcpgate/notary/npm"
	"mcpgate/notary/record"
	"mcpgate/sandbox/runner"
)

const (
	// checker names how artifacts are judged. Change it with any rule, so that
	// the cache stops serving the old judgements.
	checker = "mcpgate-notary/2"

	runSlots      = 4
	downloadSlots = 16
	// checkTime is below the check tool's limit in the catalog, so that a slow
	// check ends in a verdict.
	checkTime = 170 * time.Second
)

// A Runner runs jobs in a sandbox.
type Runner interface {
	Info(context.Context) (runner.Info, error)
	Run(context.Context, runner.Job) (runner.Report, error)
}

// Options configure a [Notary].
type Options struct {
	Issuer string
	// PublicURL is where clients reach the well-known paths, without a trailing slash.
	PublicURL string
	Keys      record.KeyFile
	Trust     *record.Trust
	Cache     *Cache
	Fetch     *fetch.Client
	Registry  *npm.Registry
	Runner    Runner
	Log       *slog.Logger
}

// A Notary checks artifacts and verifies records.
type Notary struct {
	Options
	// Lifetime ends the checks under way. A caller that leaves does not: others
	// may be waiting for the same check, and a retry will find its record.
	Lifetime context.Context

	runs, downloads slots
	slotWait        time.Duration
	checks          singleflight.Group
}

// New returns a notary.
func New(o Options) *Notary {
	declareFaults()
	return &Notary{Options: o, Lifetime: context.Background(), runs: newSlots("run", runSlots), downloads: newSlots("download", downloadSlots), slotWait: 10 * time.Second}
}

// A Request names one artifact.
type Request struct {
	ArtifactRef string `json:"artifactRef"`
	Package     string `json:"package"`
}

// ErrRequest means that a request names no artifact, or two.
var ErrRequest = errors.New("give exactly one of artifactRef and package")

// Check judges an artifact. One that cannot be fetched is a result too: an
// error is the request's fault or the notary's own. progress is told of each stage.
func (n *Notary) Check(ctx context.Context, r Request, progress func(string)) (result Result, err error) {
	r = Request{strings.TrimSpace(r.ArtifactRef), strings.TrimSpace(r.Package)}
	if (r.ArtifactRef == "") == (r.Package == "") {
		return Result{}, ErrRequest
	}
	defer func(began time.Time) { countCheck(result, err, time.Since(began)) }(time.Now())
	if _, err := n.Keys.Read(); err != nil { // before any work that could not be signed
		return Result{}, err
	}
	dir, err := os.MkdirTemp("", "mcpgate-check-")
	if err != nil {
		return Result{}, err
	}
	defer os.RemoveAll(dir)
	ctx, cancel := context.WithTimeout(ctx, checkTime)
	defer cancel()

	c := &check{Notary: n, dir: dir, progress: progress}
	if c.runner, err = n.Runner.Info(ctx); err != nil {
		n.Log.Warn("the runner is not answering; check that it runs and shares its socket", "error", err)
		c.runner.Unavailable = "the runner is not answering"
	}
	result, err = c.do(ctx, r)
	if result.Checked {
		result.Attestation.KeyURL = n.PublicURL + KeyPath
	}
	return result, err
}
