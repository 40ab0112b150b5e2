package npm

import (
	"context"
	"fmt"
	"net/url"
	"os"
	"path"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"mcpgate/notary/fetch"
	"mcpgate/notary/install"
)

// Release is one published version of a package.
type Release struct {
	Manifest  Manifest // the registry's metadata, which may differ from the tarball's package.json
	Tarball   string   `json:"-"` // its URL, whose signature may change without making it another release
	Integrity string   // as in Subresource Integrity; an old release's shasum is given in the same form
}

// Ref names the release in a record. Only the public registry's URLs are shown. Any
// other may reveal a private host or a token, so it is replaced by a package URL.
func (rel Release) Ref() string {
	if strings.HasPrefix(rel.Tarball, publicRegistry) && !strings.Contains(rel.Tarball, "?") {
		return rel.Tarball
	}
	return "pkg:npm/" + strings.Replace(rel.Manifest.Name, "@", "%40", 1) + "@" + url.QueryEscape(rel.Manifest.Version)
}

// Digest implements [install.Release].
func (rel Release) Digest() string {
	if strings.HasPrefix(rel.Integrity, "sha512-") {
		return rel.Integrity
	}
	return ""
}

func (rel Release) key() string { return rel.Manifest.Name + "@" + rel.Manifest.Version }

// id is the key, shortened for a record.
func (rel Release) id() string {
	return fmt.Sprintf("%.214s@%.64s", rel.Manifest.Name, rel.Manifest.Version)
}

// publicURL is where the public registry would have the tarball. Scripts get it in place of a private URL, which they could print.
func (rel Release) publicURL() string {
	m := rel.Manifest
	return publicRegistry + m.Name + "/-/" + path.Base(m.Name) + "-" + m.Version + ".tgz"
}

// parseRelease uses the name and version under which the release is listed, not those in its manifest.
func parseRelease(name, version string, raw jsontext.Value) (Release, error) {
	fields := lenient[object](raw)
	dist := stringMap(fields["dist"])
	if !exactVersion.MatchString(version) || dist["tarball"] == "" {
		return Release{}, fmt.Errorf("the registry's entry for version %.100q of %s lacks a valid version or a tarball", version, name)
	}
	rel := Release{Manifest: fields.manifest(), Tarball: dist["tarball"], Integrity: dist["integrity"]}
	rel.Manifest.Name, rel.Manifest.Version = name, version
	if rel.Integrity == "" {
		rel.Integrity = install.Integrity("sha1", dist["shasum"])
	}
	return rel, nil
}

// Download saves a release's tarball to a new file in dir, and verifies it.
func (r *Registry) Download(ctx context.Context, rel Release, dir string) (fetch.File, error) {
	location, source := rel.Tarball, r.sourceOf(rel.Manifest.Name)
	// A mirror may repeat the public registry's URLs, which npm takes to mean the mirror.
	if rest, ok := strings.CutPrefix(location, publicRegistry); ok {
		location = source.base + rest
	}
	file, err := fetch.Retry(ctx, r.RetryWaits, func() (fetch.File, error) { return source.client.Download(ctx, location, dir) })
	if err == nil {
		err = install.Verify(file.Path, rel.Integrity)
		if err == nil {
			return file, nil
		}
		os.Remove(file.Path)
	}
	return fetch.File{}, fmt.Errorf("cannot download %s@%s: %w", rel.Manifest.Name, rel.Manifest.Version, err)
}
