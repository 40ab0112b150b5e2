package packaged

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/go-json-experiment/json"

	"mcpgate/notary"
)

const (
	// treeFormat is part of a tree's name, so a release that lays trees out differently installs its own.
	treeFormat = 1
	// unusedLifetime is how long a tree is kept after its last use, so that a rollback needs no registry.
	unusedLifetime = 14 * 24 * time.Hour

	// A tree's folder holds these.
	filesDir     = "files"
	manifestFile = "tree.json"
)

// ErrChanged means that a tree is no longer as it was installed.
var ErrChanged = errors.New("the installed files have changed")

// A Tree is the installation that a record lists, in a read-only folder.
type Tree struct {
	dir       string
	ecosystem string
	manifest  manifest
}

type manifest struct {
	// Commands have their words, by name. The first is a path among the files.
	Commands map[string][]string `json:"commands"`
	// Digest covers the commands and the files.
	Digest string `json:"digest"`
}

// Install returns the tree of a verified record. If that is missing or has changed, it tells progress, and installs it.
func (i *Installer) Install(ctx context.Context, r *Record, progress func(string)) (*Tree, error) {
	runtime, err := runtimeOf(ctx, r.Ecosystem)
	if err != nil {
		return nil, err
	}
	pins, _ := json.Marshal(r.Installed) // they came from JSON
	name := fmt.Sprintf("%.16x", sha256.Sum256(fmt.Appendf(nil, "%d %s %s", treeFormat, runtime, pins)))
	t := &Tree{dir: i.path("trees", name), ecosystem: r.Ecosystem}
	release, err := i.turns.Take(ctx, t.dir)
	if err != nil {
		return nil, err
	}
	defer release()

	if err := t.open(); err != nil {
		if _, err := os.Lstat(t.dir); err == nil {
			progress("the installed files have changed, so they are replaced")
			discard(t.dir)
		}
		progress("installing the package")
		if err := i.build(ctx, r, t.dir); err != nil {
			return nil, err
		}
		if err := t.open(); err != nil {
			return nil, err
		}
	}
	t.Keep()
	prune(filepath.Dir(t.dir))
	if err := t.checkFolders(); err != nil {
		return nil, err
	}
	return t, nil
}

// build works in another folder, and renames that, so a tree is whole or absent.
func (i *Installer) build(ctx context.Context, r *Record, dir string) error {
	if err := os.MkdirAll(filepath.Dir(dir), 0o700); err != nil {
		return badStateDir(err)
	}
	draft, err := os.MkdirTemp(filepath.Dir(dir), "new-")
	if err != nil {
		return badStateDir(err)
	}
	defer remove(draft)
	t := &Tree{dir: draft, manifest: manifest{Commands: map[string][]string{}}}
	if err := os.Mkdir(t.files(), 0o700); err != nil {
		return badStateDir(err)
	}
	commands, err := notary.Reinstall(ctx, i.Notary, r.Findings, t.files())
	if err != nil {
		return err
	}
	for _, command := range commands {
		t.manifest.Commands[command.Name] = command.Argv
	}
	if err := t.seal(); err != nil {
		return badStateDir(err)
	}
	if err := os.Rename(draft, dir); err != nil && !errors.Is(err, fs.ErrExist) { // another process may have been quicker
		return badStateDir(err)
	}
	return nil
}

func (t *Tree) files() string { return filepath.Join(t.dir, filesDir) }

// seal makes the files read-only, and writes the manifest.
func (t *Tree) seal() error {
	err := filepath.WalkDir(t.files(), func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.Type() == fs.ModeSymlink {
			return err
		}
		info, err := entry.Info()
		if err != nil {
			return err
		}
		return os.Chmod(name, info.Mode()&^0o222)
	})
	if err != nil {
		return err
	}
	if t.manifest.Digest, err = t.digest(); err != nil {
		return err
	}
	data, err := json.Marshal(t.manifest, json.Deterministic(true))
	if err != nil {
		return err
	}
	return os.WriteFile(filepath.Join(t.dir, manifestFile), data, 0o400)
}

func (t *Tree) open() error {
	t.manifest = manifest{}
	data, err := os.ReadFile(filepath.Join(t.dir, manifestFile))
	if err == nil {
		err = json.Unmarshal(data, &t.manifest)
	}
	if err != nil {
		return err
	}
	return t.checkFiles()
}

func (t *Tree) checkFiles() error {
	if digest, err := t.digest(); err != nil || digest != t.manifest.Digest {
		return errors.Join(fmt.Errorf("%w in %s", ErrChanged, t.dir), err)
	}
	return nil
}

// digest covers whether a link leads anywhere, so that a tree is replaced when its Python is gone.
// Of a mode it covers only the exec bit, since Kubernetes may change the others of a volume's files.
func (t *Tree) digest() (string, error) {
	hash, buffer := sha256.New(), make([]byte, 64<<10)
	fmt.Fprintf(hash, "%q\n", t.manifest.Commands)
	err := filepath.WalkDir(t.files(), func(name string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		fmt.Fprintf(hash, "%q %s\n", name[len(t.dir):], entry.Type())
		switch entry.Type() {
		case fs.ModeSymlink:
			target, err := os.Readlink(name)
			_, missing := os.Stat(name)
			fmt.Fprintf(hash, "%q %t\n", target, missing != nil)
			return err
		case 0:
			return hashFile(hash, name, buffer)
		}
		return nil
	})
	return fmt.Sprintf("%x", hash.Sum(nil)), err
}

func hashFile(hash io.Writer, name string, buffer []byte) error {
	file, err := os.Open(name)
	if err != nil {
		return err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return err
	}
	fmt.Fprintln(hash, info.Size(), info.Mode()&0o100 != 0)
	_, err = io.CopyBuffer(hash, struct{ io.Reader }{file}, buffer) // Hiding the file's WriteTo lets all files share the buffer.
	return err
}

// Keep notes that the tree is in use, so that no process prunes it.
func (t *Tree) Keep() {
	if info, err := os.Stat(t.dir); err == nil && time.Since(info.ModTime()) > time.Hour {
		_ = os.Chtimes(t.dir, time.Time{}, time.Now()) // On a read-only disk, nothing is pruned either.
	}
}

// prune removes unused trees, and what a crash has left of others.
func prune(dir string) {
	entries, _ := os.ReadDir(dir)
	for _, entry := range entries {
		if info, err := entry.Info(); err == nil && time.Since(info.ModTime()) > unusedLifetime {
			remove(filepath.Join(dir, entry.Name()))
		}
	}
}

// discard frees a tree's name at once, since another process may be about to install it.
func discard(dir string) {
	aside := fmt.Sprintf("%s-old-%d", dir, time.Now().UnixNano())
	if os.Rename(dir, aside) == nil {
		remove(aside)
	}
}

// remove leaves what it cannot delete to a later prune.
func remove(dir string) {
	_ = filepath.WalkDir(dir, func(name string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() {
			_ = os.Chmod(name, 0o700)
		}
		return nil
	})
	_ = os.RemoveAll(dir)
}
