package npm

import (
	"bytes"
	"context"
	"crypto/sha512"
	"encoding/gob"
	"encoding/hex"
	"fmt"
	"io"
	"os"
	"regexp"

	"mcpgate/internal/archive"
	"mcpgate/notary/fetch"
	"mcpgate/notary/install"
)

// Installer is npm as an [install.Ecosystem].
type Installer struct{ Registry *Registry }

// Name implements [install.Ecosystem].
func (Installer) Name() string { return "npm" }

// Runtime implements [install.Ecosystem].
func (Installer) Runtime() string { return "node" }

// Resolve implements [install.Ecosystem].
func (i Installer) Resolve(ctx context.Context, spec string, o install.Options) (install.Release, error) {
	return i.Registry.Resolve(ctx, spec, o.Runner.Node)
}

// Download implements [install.Ecosystem].
func (i Installer) Download(ctx context.Context, r install.Release, o install.Options) (fetch.File, error) {
	return i.Registry.Download(ctx, r.(Release), o.Dir)
}

// Unchanged implements [install.Ecosystem].
func (i Installer) Unchanged(ctx context.Context, lookups []install.Lookup, o install.Options) bool {
	return i.Registry.Unchanged(ctx, lookups, o.Runner.Node)
}

// Scan implements [install.Ecosystem].
func (Installer) Scan(p *install.Package, visit func(string, io.Reader) error) error {
	contents, err := readArchive(p.Archive, largeBudget(), visit)
	if err != nil {
		return err
	}
	var encoded bytes.Buffer
	err = gob.NewEncoder(&encoded).Encode(contents) // not JSON, as file names need not be UTF-8
	p.Contents = encoded.Bytes()
	return err
}

func contentsOf(ctx context.Context, p install.Package) (*Contents, error) {
	if len(p.Contents) == 0 {
		return readArchive(p.Archive, largeBudget(), untilDone(ctx))
	}
	contents := new(Contents)
	return contents, gob.NewDecoder(bytes.NewReader(p.Contents)).Decode(contents)
}

func readArchive(file fetch.File, budget *archive.Budget, visit func(string, io.Reader) error) (*Contents, error) {
	tgz, err := os.Open(file.Path)
	if err != nil {
		return nil, install.ErrUnreadable
	}
	defer tgz.Close()
	return ReadContents(tgz, budget, visit)
}

// untilDone is a visitor that reads no file, and stops when ctx ends.
func untilDone(ctx context.Context) func(string, io.Reader) error {
	return func(string, io.Reader) error { return ctx.Err() }
}

// folderName matches a package name that is safe as a path and as an argument.
var folderName = regexp.MustCompile(`^(@[\w~][\w.~-]{0,100}/)?[\w~][\w.~-]{0,213}$`)

// Plan implements [install.Ecosystem].
func (i Installer) Plan(ctx context.Context, a install.Artifact, o install.Options) (*install.Plan, error) {
	checked, err := readChecked(a)
	if err != nil {
		return nil, err
	}
	alone := Package{Manifest: checked.Release.Manifest}
	alone.Direct, alone.Path = true, "node_modules/"+checked.Folder
	alone.Scripts, alone.ScriptsDiffer = checked.Contents.Scripts(alone.Manifest)
	tree := Tree{Packages: []Package{alone}}
	if !o.NoDependencies {
		tree, err = i.Registry.Dependencies(ctx, checked, o.Runner.Node, o.Dir)
		if err != nil {
			return nil, err
		}
	}
	for j, p := range tree.Packages {
		if p.Direct {
			tree.Packages[j].ID = fmt.Sprintf("%s@%.64s", checked.Folder, p.Manifest.Version)
		}
	}
	return tree.plan(o)
}

func readChecked(a install.Artifact) (Checked, error) {
	contents, err := readArchive(a.Archive, archive.DefaultBudget(), func(string, io.Reader) error { return nil })
	if err != nil {
		return Checked{}, err
	}
	release, published := a.Release.(Release)
	if !published {
		tgz, err := os.ReadFile(a.Archive.Path)
		if err != nil {
			return Checked{}, install.ErrUnreadable
		}
		sum := sha512.Sum512(tgz)
		release = Release{Manifest: contents.Manifest, Tarball: a.Ref, Integrity: install.Integrity("sha512", hex.EncodeToString(sum[:]))}
	}
	checked := Checked{Folder: release.Manifest.Name, Release: release, File: a.Archive, Contents: contents, ByURL: !published}
	if !folderName.MatchString(checked.Folder) {
		checked.Folder = "package"
	}
	return checked, nil
}
