package npm

import (
	"bytes"
	"fmt"
	"io"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"

	"mcpgate/internal/archive"
	"mcpgate/internal/bom"
	"mcpgate/notary/install"
)

const shrinkwrapName = "npm-shrinkwrap.json"

// maxManifestBytes bounds the package.json files and the shrinkwrap of one tarball together.
const maxManifestBytes = 16 << 20

// packageFolder matches the folder of the innermost package that holds a file, such as
// node_modules/a/node_modules/@s/b/. It matches nothing for a file of the tarball's own package.
var packageFolder = regexp.MustCompile(`^(?:node_modules/(?:@[^/]*/[^./][^/]*|[^@./][^/]*)/)*`)

// Contents are what npm would learn from a package's unpacked folder.
type Contents struct {
	Manifest Manifest

	BindingGyp bool
	Shrinkwrap []byte               // its npm-shrinkwrap.json
	Named      bool                 // its package.json has a name and a version
	Shipped    map[string]*Contents // the packages in its node_modules, by folder name
	// UnclearBundle says why there is no telling what npm would take from node_modules, if the package bundles.
	UnclearBundle string
}

// ReadContents reads a tarball, and shows each of its files to visit.
func ReadContents(tgz io.Reader, budget *archive.Budget, visit func(name string, content io.Reader) error) (*Contents, error) {
	files := map[string][]string{} // by package folder
	manifests := map[string][]byte{}
	var shrinkwrap []byte
	left := int64(maxManifestBytes)
	err := archive.Walk(tgz, budget, func(name string, content io.Reader) error {
		folder := packageFolder.FindString(name)
		files[folder] = append(files[folder], name[len(folder):])
		if name != folder+"package.json" && name != shrinkwrapName {
			return visit(name, content)
		}
		manifest, err := io.ReadAll(io.LimitReader(content, left+1))
		if err != nil {
			return err
		}
		left -= int64(len(manifest))
		if left < 0 {
			return fmt.Errorf("its package.json files are larger than the limit of %d MB", maxManifestBytes>>20)
		}
		if name == shrinkwrapName { // of two with one name the last wins, as it does on disk
			shrinkwrap = manifest
		} else {
			manifests[folder] = manifest
		}
		return visit(name, bytes.NewReader(manifest))
	})
	if err != nil {
		return nil, err
	}

	top := &Contents{Shrinkwrap: shrinkwrap}
	if top.fill(manifests[""], files[""]) != nil {
		return nil, install.ErrNoManifest
	}
	for _, folder := range slices.Sorted(maps.Keys(files)) {
		if folder != "" && top.at(folder).fill(manifests[folder], files[folder]) != nil && manifests[folder] != nil {
			top.UnclearBundle = "a bundled package whose package.json cannot be read"
		}
	}
	return top, nil
}

// shrinkwrap returns nil if there is none that can be read.
func (c *Contents) shrinkwrap() lockfile {
	lock, _, _ := parseLockfile(bom.Trim(c.Shrinkwrap))
	return lock
}

// at returns the shipped package in a folder that packageFolder has matched.
func (c *Contents) at(folder string) *Contents {
	for parts := strings.Split(folder, "/"); len(parts) > 1; {
		end := 2
		if strings.HasPrefix(parts[1], "@") {
			end = 3
		}
		name := path.Join(parts[1:end]...)
		if c.Shipped == nil {
			c.Shipped = map[string]*Contents{}
		}
		if c.Shipped[name] == nil {
			c.Shipped[name] = &Contents{}
		}
		c, parts = c.Shipped[name], parts[end:]
	}
	return c
}

// fill takes a package's package.json, and the names of its files.
func (c *Contents) fill(manifest []byte, files []string) (err error) {
	c.BindingGyp = slices.Contains(files, "binding.gyp")
	c.Manifest, err = ParseManifest(manifest)
	if err != nil {
		return err
	}
	fields := lenient[object](bom.Trim(manifest))
	c.Named = truthy(fields["name"]) && truthy(fields["version"])
	if dir := lenient[string](lenient[object](fields["directories"])["bin"]); dir != "" && c.Manifest.Bin == nil {
		c.Manifest.Bin = binsIn(dir, files)
	}

	holdsPackage := func(file string) bool {
		return strings.HasSuffix(file, "/package.json") || strings.Contains(file, "/node_modules/")
	}
	switch {
	case slices.Contains(files, "node_modules/.package-lock.json"):
		c.UnclearBundle = "a lock file among its bundled packages"
	case truthy(fields["workspaces"]) && slices.ContainsFunc(files, holdsPackage):
		c.UnclearBundle = "workspaces beside its bundled packages"
	}
	return nil
}

// binsIn makes a command of every file under dir.
func binsIn(dir string, files []string) map[string]string {
	prefix := strings.TrimPrefix(path.Join("/", dir)+"/", "/")
	outside := func(file string) bool { return prefix != "/" && !strings.HasPrefix(file, prefix) }
	return safeBins(binsByFileName(slices.DeleteFunc(slices.Clone(files), outside)))
}
