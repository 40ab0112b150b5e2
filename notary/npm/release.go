package npm

import (
	"context"
	"crypto"
	_ "crypto/sha1" // each of these registers a hash that an integrity value may name
	_ "crypto/sha256"
	_ "crypto/sha512"
	"encoding/base64"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"net/url"
	"os"
	"path"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"mcpgate/notary/fetch"
)

// ErrIntegrity means that a tarball is not the one that the registry describes.
var ErrIntegrity = errors.New("the tarball does not match the registry's integrity hash")

var (
	errNoHash     = errors.New("the registry gives no hash to verify the tarball by")
	errUnreadable = errors.New("the stored tarball could not be read back")
)

// Release is one published version of a package.
type Release struct {
	Manifest  Manifest // the registry's metadata, which may differ from the tarball's package.json
	Tarball   string   // URL
	Integrity string   // as in Subresource Integrity; an old release's shasum is given in the same form
}

// Ref names the release in a record. Only the public registry's URLs are shown. Any
// other may reveal a private host or a token, so it is replaced by a package URL.
func (rel Release) Ref() string {
	if strings.HasPrefix(rel.Tarball, publicRegistry) {
		return rel.Tarball
	}
	return "pkg:npm/" + strings.Replace(rel.Manifest.Name, "@", "%40", 1) + "@" + url.QueryEscape(rel.Manifest.Version)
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
	if sum, err := hex.DecodeString(dist["shasum"]); rel.Integrity == "" && err == nil && len(sum) > 0 {
		rel.Integrity = "sha1-" + base64.StdEncoding.EncodeToString(sum)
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
	client := r.guarded
	if u, err := url.Parse(location); err == nil && source.client.Trusts(u) {
		client = source.client
	}
	file, err := withRetries(ctx, r, func() (fetch.File, error) { return client.Download(ctx, location, dir) })
	if err == nil {
		err = verify(file.Path, rel.Integrity)
		if err == nil {
			return file, nil
		}
		os.Remove(file.Path)
	}
	return fetch.File{}, fmt.Errorf("cannot download %s@%s: %w", rel.Manifest.Name, rel.Manifest.Version, err)
}

func verify(path, integrity string) error {
	algorithm, digests := strongest(integrity)
	if len(digests) == 0 {
		return errNoHash
	}
	file, err := os.Open(path)
	if err != nil {
		return errUnreadable
	}
	defer file.Close()
	hash := algorithm.New()
	if _, err := io.Copy(hash, file); err != nil {
		return errUnreadable
	}
	if !slices.Contains(digests, base64.RawStdEncoding.EncodeToString(hash.Sum(nil))) {
		return ErrIntegrity
	}
	return nil
}

// strongest returns the unpadded digests of the best algorithm that integrity names.
func strongest(integrity string) (best crypto.Hash, digests []string) {
	// crypto numbers these in order of strength.
	known := map[string]crypto.Hash{"sha1": crypto.SHA1, "sha256": crypto.SHA256, "sha384": crypto.SHA384, "sha512": crypto.SHA512}
	for entry := range strings.FieldsSeq(integrity) {
		entry, _, _ = strings.Cut(entry, "?")
		name, digest, _ := strings.Cut(entry, "-")
		algorithm, ok := known[name]
		if algorithm > best {
			best, digests = algorithm, nil
		}
		if ok && algorithm == best {
			digests = append(digests, strings.TrimRight(digest, "="))
		}
	}
	return best, digests
}
