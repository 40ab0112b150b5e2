package notary

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"mcpgate/notary/fetch"
	"mcpgate/notary/npm"
	"mcpgate/notary/record"
	"mcpgate/sandbox/runner"
)

// A check is one call of [Notary.Check].
type check struct {
	*Notary
	dir      string
	progress func(string)
	runner   runner.Info

	ref     string       // the artifact, as a record names it
	release *npm.Release // nil unless a package was asked for
	file    fetch.File
}

func (c *check) do(ctx context.Context, r Request) (Result, error) {
	c.ref = r.ArtifactRef
	if r.Package != "" {
		c.progress("resolving " + r.Package)
		release, err := withSlot(ctx, c, c.downloads, func() (npm.Release, error) { return c.Registry.Resolve(ctx, r.Package, c.runner.Node) })
		if err != nil {
			return unchecked(r.Package, err), nil
		}
		c.ref, c.release = release.Ref(), &release
	}
	// A strong hash from the registry finds the record with no download.
	if c.release != nil && strings.HasPrefix(c.release.Integrity, "sha512-") {
		return c.once(ctx, c.release.Integrity)
	}
	if err := c.download(ctx); err != nil {
		return unchecked(c.ref, err), nil
	}
	return c.once(ctx, c.file.SHA256)
}

// once gives every check of the same content the first record, however many
// ask at the same time.
func (c *check) once(ctx context.Context, content string) (Result, error) {
	// The release counts in full: its scripts can change while the bytes stay.
	name := cacheName(checker, c.Issuer, c.ref, content, c.release)
	first := false
	shared, err, _ := c.checks.Do(name, func() (any, error) {
		first = true
		if result, ok := c.recall(name); ok {
			return result, nil
		}
		deadline, _ := ctx.Deadline()
		ctx, cancel := context.WithDeadline(c.Lifetime, deadline)
		defer cancel()
		return c.issue(ctx, name)
	})
	result := shared.(Result)
	result.Cached = result.Cached || !first && result.Checked
	return result, err
}

// recall returns a stored record, if it still verifies.
func (c *check) recall(name string) (Result, bool) {
	result, found := c.Cache.get(name)
	ring, err := c.Keys.Read()
	if !found || err != nil {
		return Result{}, false
	}
	result.Cached = true
	claim := record.Claim{Payload: result.Attestation.Payload, Signature: result.Attestation.Signature}
	return result, record.Verify(claim, []record.KeyList{ring.Public(c.Issuer)}).Valid
}

func (c *check) issue(ctx context.Context, name string) (Result, error) {
	if c.file.Path == "" {
		if err := c.download(ctx); err != nil {
			return unchecked(c.ref, err), nil
		}
	}
	seen, err := withSlot(ctx, c, c.runs, func() (*evidence, error) { return c.examine(ctx) })
	if errors.Is(err, errBusy) {
		return unchecked(c.ref, err), nil
	}
	if err = cmp.Or(err, c.Lifetime.Err()); err != nil {
		return Result{}, err
	}
	verdict := judge(seen)
	result := c.result(seen, verdict)

	ring, err := c.Keys.Read() // again: it may have been rotated during the run
	if err != nil {
		return Result{}, err
	}
	facts := record.Facts{Issuer: c.Issuer, Checker: checker, Findings: *result.Findings, IssuedAt: time.Now().UTC().Truncate(time.Second)}
	if result.Signed, err = ring.Sign(facts); err != nil {
		return Result{}, fmt.Errorf("signing: %w", err)
	}
	if verdict.lasting {
		if err := c.Cache.put(name, result); err != nil {
			c.Log.Warn("a record could not be stored; check the state folder", "error", err)
		}
	}
	return result, nil
}

func (c *check) download(ctx context.Context) (err error) {
	c.progress("fetching " + c.ref)
	c.file, err = withSlot(ctx, c, c.downloads, func() (fetch.File, error) {
		if c.release != nil {
			return c.Registry.Download(ctx, *c.release, c.dir)
		}
		return c.Fetch.Download(ctx, c.ref, c.dir)
	})
	return err
}
