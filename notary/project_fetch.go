package notary

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"mcpgate/notary/fetch"
	"mcpgate/notary/install"
	"mcpgate/notary/record"
	"mcpgate/notary/scan"
)

const (
	// maxOutages is how many downloads may fail after all their retries before the registry is taken to be down.
	maxOutages       = 8
	progressInterval = 2 * time.Second
)

// An entry is a pin of a project, and what came of fetching and scanning it.
type entry struct {
	install.Package
	scan    scan.Findings
	failure *judgement
	cached  bool
}

// storedScan is what the cache knows of a pin. Its archive is stored under SHA256, unless it is for another platform.
type storedScan struct {
	ID       string        `json:"id"`
	File     string        `json:"file"`
	SHA256   string        `json:"sha256"`
	Scan     scan.Findings `json:"scan"`
	Contents []byte        `json:"contents"`
}

// fetchAll returns an entry for each pin, in order. A release that is in several folders is fetched and scanned once.
func (c *check) fetchAll(ctx context.Context, store *cache, pins []install.Pin) ([]entry, error) {
	entries := make([]entry, len(pins))
	copies := map[string][]int{} // by the name of the stored scan
	for i, pin := range pins {
		entries[i].Pin, entries[i].ID = pin, fmt.Sprintf("%.214s@%.64s", pin.Name, cmp.Or(pin.Version, "*"))
		if pin.Bundled || pin.Flaw.Code == install.UnsupportedSource {
			continue
		}
		if pin.Integrity == "" && pin.Flaw.Code == "" {
			entries[i].Flaw = install.Flawed(install.MissingIntegrity, "The lock file has no hash for it, so other bytes may be installed than the ones that were checked.")
		}
		// Which of a Python release's files is installed depends on the interpreter.
		name := hashedName(checker, c.ecosystem.Name(), pin.Name, pin.Version, pin.File, pin.Integrity, pin.Elsewhere, c.info.Python)
		copies[name] = append(copies[name], i)
	}

	c.progress("fetching and scanning " + count(len(copies), "package"))
	var (
		mu                    sync.Mutex
		done, cached, outages int
		reported              = time.Now()
	)
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(downloadSlots)
	for name, places := range copies {
		group.Go(func() error {
			got, err := c.fetchAndScan(ctx, store, name, pins[places[0]])
			for _, i := range places {
				entries[i].fill(got, err)
			}
			mu.Lock()
			defer mu.Unlock()
			done++
			if got.cached {
				cached++
			}
			if fetch.IsTransient(err) {
				outages++
			}
			if outages == maxOutages {
				return err
			}
			if ctx.Err() == nil && (done == len(copies) || time.Since(reported) > progressInterval) {
				reported = time.Now()
				c.progress(fmt.Sprintf("done with %d of %d, %d of them from the cache", done, len(copies), cached))
			}
			return ctx.Err()
		})
	}
	return entries, group.Wait()
}

// fill keeps the entry's own place in the project.
func (e *entry) fill(got entry, err error) {
	if err != nil {
		e.failure = &judgement{verdict: record.NotChecked, code: unchecked("", err).ReasonCode, reason: fmt.Sprintf("It was not examined: %.400s.", err.Error())}
		return
	}
	e.ID, e.File, e.Archive, e.Contents = got.ID, got.File, got.Archive, got.Contents
	e.scan, e.failure = got.scan, got.failure
}

func (c *check) fetchAndScan(ctx context.Context, store *cache, name string, pin install.Pin) (got entry, err error) {
	if err := ctx.Err(); err != nil {
		return entry{}, err
	}
	var stored storedScan
	if store.read(name, &stored) {
		archive := fetch.File{SHA256: stored.SHA256}
		if !pin.Elsewhere {
			archive, err = c.copyStored(store, stored.SHA256, pin.Integrity)
		}
		if err == nil {
			pin.File = stored.File
			return entry{Package: install.Package{Pin: pin, ID: stored.ID, Archive: archive, Contents: stored.Contents}, scan: stored.Scan, cached: true}, nil
		}
	}

	options := c.options()
	options.Unhashed = true
	got.Package, err = c.ecosystem.Fetch(ctx, pin, options)
	if err != nil {
		return entry{}, err
	}
	if pin.Elsewhere {
		defer os.Remove(got.Archive.Path) // native code for all platforms is most of a project's bytes
	}
	if err := c.ecosystem.Scan(&got.Package, got.scan.File); err != nil {
		got.failure = unpackFailure(err)
		return got, nil
	}
	if pin.Integrity != "" {
		err = store.write(name, storedScan{got.ID, got.File, got.Archive.SHA256, got.scan, got.Contents})
		if err == nil && !pin.Elsewhere {
			err = store.writeArchive(got.Archive)
		}
	}
	if err != nil {
		c.log.Warn("a package could not be stored; check the state folder", "error", err)
	}
	return got, nil
}

// copyStored verifies a copy of a stored archive, since another check may replace or delete the original.
func (c *check) copyStored(store *cache, sha256, integrity string) (fetch.File, error) {
	original, err := store.open(filepath.Base(sha256))
	if err != nil {
		return fetch.File{}, err
	}
	defer original.Close()
	file, err := os.CreateTemp(c.dir, "stored-")
	if err != nil {
		return fetch.File{}, err
	}
	size, err := io.Copy(file, original)
	err = errors.Join(err, file.Close(), install.Verify(file.Name(), integrity), install.Verify(file.Name(), install.Integrity("sha256", sha256)))
	return fetch.File{Path: file.Name(), Size: size, SHA256: sha256}, err
}
