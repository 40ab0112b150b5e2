package notary

import (
	"bytes"
	"cmp"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"github.com/go-json-experiment/json"

	"mcpgate/notary/fetch"
	"mcpgate/notary/install"
)

// cacheFormat is the version of a stored record's file.
const cacheFormat = 1

// A cache keeps records, or packages and their scans, as files, so that they outlive the process.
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

// openCache uses dir, and keeps it under maxBytes by dropping what has been unused for longest.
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
	if json.MarshalWrite(hash, parts, json.Deterministic(true), allowInvalidUTF8) != nil {
		return rand.Text() + ".json" // a name that leaves parts out would find another artifact's record
	}
	return hex.EncodeToString(hash.Sum(nil)) + ".json"
}

func (c *cache) get(name string) (storedResult, bool) {
	var stored storedResult
	if !c.read(name, &stored) || stored.Format != cacheFormat || stored.Result.Findings == nil {
		return storedResult{}, false
	}
	result := &stored.Result
	result.Findings.ArtifactRef, result.Findings.ReasonCode = result.ArtifactRef, result.ReasonCode // the JSON holds only the outer fields
	return stored, true
}

func (c *cache) put(name string, result Result, lookups []install.Lookup) error {
	return c.write(name, storedResult{cacheFormat, result, lookups})
}

// open marks a file as used, so that it is among the last to be pruned.
func (c *cache) open(name string) (*os.File, error) {
	_ = os.Chtimes(filepath.Join(c.dir, name), time.Time{}, time.Now())
	return os.Open(filepath.Join(c.dir, name))
}

// read reports whether the file is there, and is JSON that fits value.
func (c *cache) read(name string, value any) bool {
	file, err := c.open(name)
	if err != nil {
		return false
	}
	defer file.Close()
	return json.UnmarshalRead(file, value) == nil
}

func (c *cache) write(name string, value any) error {
	data, err := json.Marshal(value, allowInvalidUTF8)
	if err != nil {
		return err
	}
	return c.store(name, bytes.NewReader(data), int64(len(data)))
}

// writeArchive stores an archive under its hash, unless it alone is over the limit.
func (c *cache) writeArchive(archive fetch.File) error {
	if archive.Size > c.maxBytes {
		return nil
	}
	file, err := os.Open(archive.Path)
	if err != nil {
		return err
	}
	defer file.Close()
	return c.store(archive.SHA256, file, archive.Size)
}

// store does not wait for the disk: a file that a crash has cut short is a miss.
func (c *cache) store(name string, content io.Reader, size int64) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.bytes += size
	if c.bytes > c.maxBytes {
		c.prune(size)
	}
	file, err := os.CreateTemp(c.dir, ".new-")
	if err != nil {
		return err
	}
	defer os.Remove(file.Name())
	_, err = io.Copy(file, content)
	if err := errors.Join(err, file.Close()); err != nil {
		return err
	}
	return os.Rename(file.Name(), filepath.Join(c.dir, name))
}

// prune deletes the least recently used files until the cache is 90% full, so that it seldom has to run.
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

func (c *cache) files() (files []fs.FileInfo, total int64) {
	entries, _ := os.ReadDir(c.dir)
	for _, entry := range entries {
		if info, err := entry.Info(); err == nil {
			files, total = append(files, info), total+info.Size()
		}
	}
	return files, total
}
