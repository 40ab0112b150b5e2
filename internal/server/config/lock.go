package config

import (
	"errors"
	"io/fs"
	"maps"
	"slices"

	"mcpgate/catalog/lockfile"
	"mcpgate/internal/filewatch"
	"mcpgate/internal/yamlfile"
)

// A Lock is a lock file. Endpoints that name the same one share it.
type Lock struct {
	Path string
	// Pinned is nil if the file is absent, which only [LoadToLock] and [Outline] allow.
	Pinned lockfile.File
	// Sources are the MCP sources that it is for, each name once.
	Sources []Source
}

// LoadToLock is [Load] for the command that writes lock files, so those need not exist.
func LoadToLock(file string) (*Config, error) {
	return loadFile(file, filewatch.Snapshot{}, func(l *loader) { l.locking = true })
}

// Locks returns each of the config's lock files once.
func (c *Config) Locks() (locks []*Lock) {
	for _, e := range c.Endpoints {
		if e.Lock != nil && !slices.Contains(locks, e.Lock) {
			locks = append(locks, e.Lock)
		}
	}
	return locks
}

// lock reads, and so watches, the lock file that n names. It returns nil if n is absent.
func (l *loader) lock(n *yamlfile.Node, sources []Source) *Lock {
	if n == nil {
		return nil
	}
	path := l.resolve(n.Text())
	if l.locks[path] == nil {
		l.locks[path] = l.readLock(n, path)
	}
	lock := l.locks[path]
	if slices.ContainsFunc(sources, func(s Source) bool { return s.Upstream.Hosted }) {
		n.Mistakef("a lock file would withhold every tool that is published at the host: give the host an endpoint without lock")
	}
	servers := slices.DeleteFunc(slices.Clone(sources), func(s Source) bool { return s.MCP == nil })
	if len(servers) == 0 {
		n.Mistakef("lock pins the tools of MCP servers, and this endpoint has none: remove it")
	}
	for _, s := range servers {
		switch i := slices.IndexFunc(lock.Sources, func(other Source) bool { return other.Name == s.Name }); {
		case i < 0:
			lock.Sources = append(lock.Sources, s)
		case !s.listsTheSameAs(lock.Sources[i]):
			n.Mistakef("another endpoint pins a different source named %s in this file: rename the source, or give each endpoint its own lock file", s.Name)
		}
	}
	return lock
}

// readLock makes a missing file a mistake, so that losing it never frees the servers.
func (l *loader) readLock(n *yamlfile.Node, path string) *Lock {
	lock := &Lock{Path: path}
	data, err := l.files.ReadFile(path)
	if err == nil {
		lock.Pinned, err = lockfile.Parse(data)
	}
	switch absent := errors.Is(err, fs.ErrNotExist); {
	case err == nil, absent && (l.locking || l.isOutline()):
	case absent:
		n.Mistakef("there is no lock file %s: correct the path, or write it with `mcpgate lock --config %s`", path, l.file)
	default:
		n.Mistakef("the lock file %s cannot be used: %v", path, err)
	}
	return lock
}

// listsTheSameAs reports whether two MCP sources are one server, asked in the same way.
func (s Source) listsTheSameAs(other Source) bool {
	a, b := s.Upstream, other.Upstream
	sameURL := a.URL == nil && b.URL == nil || a.URL != nil && b.URL != nil && *a.URL == *b.URL
	return sameURL && maps.Equal(a.Headers, b.Headers) && s.ForwardKey == other.ForwardKey &&
		slices.Equal(s.MCP.Program(), other.MCP.Program()) && maps.Equal(s.MCP.Env, other.MCP.Env) && s.MCP.Dir == other.MCP.Dir
}
