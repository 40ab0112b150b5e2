// Package notary is the signer: it fetches an artifact, has the runner execute
// it in a sandbox, judges what was observed, and signs the result. It serves
// plain REST, which the gateway turns into MCP tools.
//
// The signer executes no untrusted code, and signs only what it found out
// itself. The runner executes all of it, and has no key.
//
// [StartSidecar] runs both for a gateway, and [CheckLocally] runs both for one
// check. [New] builds the signer alone. check.go has the stages of a check.
package notary

import (
	"context"
	"fmt"
	"log/slog"
	"net/url"
	"path/filepath"
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"golang.org/x/sync/singleflight"

	"mcpgate/notary/record"
	"mcpgate/sandbox/runner"
)

// A Config holds the operator's settings. docs/notary.md describes them as flags.
type Config struct {
	Keys Keys
	// PublicURL is where clients reach the gateway. Links to the public keys start with it.
	PublicURL string
	// Registry is the npm registry's URL. If it is empty, npm's own settings apply.
	Registry string
	// Indexes are the URLs of Python package indexes. If there are none, pip's own settings apply.
	Indexes []string
	// Npmrc is read before the user's npmrc, and Netrc in place of the user's netrc.
	Npmrc, Netrc string
	// LoginsFor has the attributes, as NAME=VALUE, of the callers for whom [Notary.Handler] uses the registries' logins.
	LoginsFor []string
	// Proxy and ProxyResolves are those of [fetch.Options].
	Proxy         string
	ProxyResolves bool
	// Allow lists the private hosts, addresses and CIDR ranges that may be fetched from.
	Allow []string
	// CAFile holds certificate authorities to trust in addition to the system's.
	CAFile string
	// Trust lists the key lists of other issuers, as files or https URLs.
	Trust    []string
	CacheMiB uint32

	Version string // for the User-Agent header
	Log     *slog.Logger
	Metrics prometheus.Registerer // may be nil
}

// A Runner runs jobs in a sandbox.
type Runner interface {
	Info(context.Context) (runner.Info, error)
	Run(context.Context, runner.Job) (runner.Report, error)
}

// A Notary checks artifacts and verifies records. Its methods act for the
// operator, with the registries' logins; only [Notary.Handler] is for other callers.
type Notary struct {
	access
	strangers access
	loginsFor audience

	lifetime  context.Context
	keys      Keys
	publicURL string // without a trailing slash
	trust     *record.Trust
	cache     *cache
	runner    Runner
	log       *slog.Logger
	metrics   metrics

	runs, downloads slots
	slotWait        time.Duration
	checks          *singleflight.Group
}

// New returns a notary, and creates the default key file on first use. Its
// errors tell the operator which flag to correct.
//
// Checks in progress are cancelled when lifetime ends. They are not cancelled
// when their caller disconnects, because other callers may be waiting for the
// same check, and a retry will find its record in the cache.
func New(lifetime context.Context, cfg Config, r Runner) (*Notary, error) {
	n := &Notary{
		lifetime: lifetime, keys: cfg.Keys, publicURL: strings.TrimRight(cfg.PublicURL, "/"),
		runner: r, log: cfg.Log, slotWait: 10 * time.Second, checks: new(singleflight.Group),
	}
	flag := cfg.Keys.flag
	u, err := url.Parse(n.publicURL)
	if n.publicURL != "" && (err != nil || u.Host == "") {
		return nil, fmt.Errorf("%q is not a URL such as https://mcp.example.com\nCorrect %s", cfg.PublicURL, flag("public-url"))
	}
	n.access, n.strangers, err = newAccesses(cfg)
	if err != nil {
		return nil, err
	}
	n.loginsFor, err = parseAudience(cfg.LoginsFor)
	if err != nil {
		return nil, fmt.Errorf("%w\nCorrect %s", err, flag("logins-for"))
	}
	n.trust, err = record.NewTrust(cfg.Trust)
	if err != nil {
		return nil, fmt.Errorf("%w\nCorrect %s", err, flag("trust"))
	}
	if err := cfg.Keys.ensure(); err != nil {
		return nil, err
	}
	n.cache, err = openCache(filepath.Join(cfg.Keys.StateDir, "notary", "records"), int64(cfg.CacheMiB)<<20)
	if err != nil {
		return nil, badStateDir(err)
	}
	n.metrics = newMetrics(cfg.Metrics)
	n.runs = newSlots(n.metrics, "run", runSlots)
	n.downloads = newSlots(n.metrics, "download", downloadSlots)
	return n, nil
}
