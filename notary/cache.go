package notary

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"sync"

	"github.com/go-json-experiment/json"
	"github.com/google/renameio/v2"

	"mcpgate/notary/install"
)

// cacheFormat is the version of a stored record's file.
const cacheFormat = 1

// A cache keeps records as files, so that they outlive the process.
type cache struct {
	dir      string
	maxBytes int64

	mu    sync.Mutex
	bytes int64 // an upper bound on the size of the files; prune makes it exact
}

type storedResult struct {
	Format int    `json:"format"`
	Result Result `json:"result"`
	// Lookups are the registry's answers about the dependencies that the result holds for.
	Lookups []install.Lookup `json:"lookups,omitempty"`
}

// openCache uses dir, and keeps it under maxBytes by dropping the oldest records.
func openCache(dir string, maxBytes int64) (*cache, error) {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, err
	}
	c := &cache{dir: dir, maxBytes: maxBytes}
	_, c.bytes = c.files()
	return c, nil
}

// hashedName returns a file name that is unique to parts. Their JSON, field names included, is part of the stored format.
func hashedName(parts ...any) string {
	hash := sha256.New()
	_ = json.MarshalWrite(hash, parts, json.Deterministic(true), allowInvalidUTF8) // strings and manifests always marshal
	return hex.EncodeToString(hash.Sum(nil)) + ".json"
}

func (c *cache) get(name string) (storedResult, bool) {
	var stored storedResult
	data, err := os.ReadFile(filepath.Join(c.dir, name))
	if err != nil || json.Unmarshal(data, &stored) != nil || stored.Format != cacheFormat || stored.Result.Findings == nil {
		return storedResult{}, false
	}
	result := &stored.Result
	result.Findings.ArtifactRef, result.Findings.ReasonCode = result.ArtifactRef, result.ReasonCode // the JSON holds only the outer fields
	return stored, true
}

func (c *cache) put(name string, result Result, lookups []install.Lookup) error {
	data, err := json.Marshal(storedResult{cacheFormat, result, lookups}, allowInvalidUTF8)
	if err != nil {
		return err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.bytes += int64(len(data))
	if c.bytes > c.maxBytes {
		c.prune(int64(len(data)))
	}
	return renameio.WriteFile(filepath.Join(c.dir, name), data, 0o600)
}

// prune deletes the oldest records until the cache is 90% full, so that it seldom has to run.
func (c *cache) prune(incoming int64) {
	files, total := c.files()
	slices.SortFunc(files, func(a, b fs.FileInfo) int { return cmp.Compare(a.ModTime().UnixNano(), b.ModTime().UnixNano()) })
	c.bytes = total + incoming
	for _, file := range files {
		if c.bytes > c.maxBytes/10*9 && os.Remove(filepath.Join(c.dir, file.Name())) == nil {
			c.bytes -= file.Size()
		}
	}
}

func (c *cache) files() (files []fs.FileInfo, bytes int64) {
	entries, _ := os.ReadDir(c.dir)
	for _, entry := range entries {
		if info, err := entry.Info(); err == nil && filepath.Ext(entry.Name()) == ".json" {
			files, bytes = append(files, info), bytes+info.Size()
		}
	}
	return files, bytes
}
