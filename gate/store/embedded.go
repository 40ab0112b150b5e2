package store

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"strings"

	"github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/logging"

	"mcpgate/gate/store/embedded"
)

// Embedded is the address of a Redis inside this process. See [Options.StateDir].
const Embedded = "embedded"

// IsEmbedded reports whether an address is [Embedded].
func IsEmbedded(address string) bool { return strings.TrimSpace(address) == Embedded }

// HasEmbedded reports whether a state folder holds any embedded store.
func HasEmbedded(stateDir string) bool {
	_, err := os.Stat(embeddedRoot(stateDir))
	return err == nil
}

func embeddedRoot(stateDir string) string { return filepath.Join(stateDir, "embedded") }

// An Owner tells apart the gateways that have one state folder. They must not share an
// embedded store, because their endpoints may have equal names and different APIs.
type Owner struct {
	// ConfigFile is the absolute path of the gateway's config, or empty for the built-in one.
	ConfigFile string
	// Endpoints describes what it serves. By this a config finds its store after it was moved.
	Endpoints []string
}

// connectEmbedded opens the embedded store, and makes a client for it.
func (s *Store) connectEmbedded(ctx context.Context, o Options) (client *redis.Client, err error) {
	logging.Disable() // as in connect
	var dir string
	if o.StateDir != "" {
		dir, err = o.Owner.folder(embeddedRoot(o.StateDir))
		if err != nil {
			return nil, fmt.Errorf("the embedded store: %w\nGive --state-dir a writable folder", err)
		}
	}
	s.embedded, err = embedded.Open(ctx, dir, o.Log)
	if err != nil {
		return nil, fmt.Errorf("the embedded store: %w", err)
	}
	if dir != "" {
		o.Log.Info("using the embedded store", "folder", dir)
	}
	return redis.NewClient(&redis.Options{
		Dialer:   func(ctx context.Context, _, _ string) (net.Conn, error) { return s.embedded.Dial(ctx) },
		Protocol: 2, DisableIdentity: true, DialerRetries: 1,
		DialTimeout: s.timeout, ReadTimeout: s.timeout, ContextTimeoutEnabled: true,
	}), nil
}

// HasStore reports whether a state folder holds the owner's embedded store.
func (o Owner) HasStore(stateDir string) bool {
	name, link := o.names()
	_, byName := os.Stat(filepath.Join(embeddedRoot(stateDir), name))
	_, byLink := os.Stat(filepath.Join(embeddedRoot(stateDir), link))
	return byName == nil || byLink == nil
}

// names returns that of the owner's folder, which is after the config's path,
// and that of a link to it, which is after the endpoints.
func (o Owner) names() (folder, link string) {
	endpoints := digest(strings.Join(o.Endpoints, "\n"))
	if o.ConfigFile == "" {
		return "builtin-" + endpoints, "endpoints-" + endpoints
	}
	return "config-" + digest(o.ConfigFile), "endpoints-" + endpoints
}

// folder returns the owner's folder under root, and makes it if there is none.
func (o Owner) folder(root string) (string, error) {
	name, link := o.names()
	dir := filepath.Join(root, name)
	if _, err := os.Stat(dir); errors.Is(err, fs.ErrNotExist) {
		if same, err := filepath.EvalSymlinks(filepath.Join(root, link)); err == nil {
			// A copy shares the store only while it serves the same endpoints. A config that was moved takes it over.
			if !configIsGone(same) {
				return same, nil
			}
			replaceLink(dir, filepath.Base(same))
		}
	}
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return "", err
	}
	o.link(root)
	return dir, os.WriteFile(filepath.Join(dir, ownerFile), []byte(o.ConfigFile), 0o600)
}

// ownerFile holds the path of the config that a store belongs to.
const ownerFile = "config-path"

func configIsGone(storeDir string) bool {
	path, _ := os.ReadFile(filepath.Join(storeDir, ownerFile))
	_, err := os.Stat(string(path))
	return len(path) > 0 && errors.Is(err, fs.ErrNotExist)
}

// link lets the owner's store be found by its endpoints.
func (o Owner) link(root string) {
	name, link := o.names()
	if _, err := os.Stat(filepath.Join(root, name)); err == nil {
		replaceLink(filepath.Join(root, link), name)
	}
}

// Relink notes that the owner's endpoints have changed, so that its embedded store is found after a move.
func (o Owner) Relink(stateDir string) { o.link(embeddedRoot(stateDir)) }

// replaceLink ignores errors. Links only help after a move, so a file system that has none is no reason to stop.
func replaceLink(link, target string) {
	if current, _ := os.Readlink(link); current != target {
		_ = os.Remove(link)
		_ = os.Symlink(target, link)
	}
}
