package account

import (
	"archive/tar"
	"compress/gzip"
	"crypto/sha256"
	"fmt"
	"io"
	"net/url"
	"path"
	"regexp"
	"strings"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"golang.org/x/text/cases"
	"golang.org/x/text/unicode/norm"

	"mcpgate/mcpcore"
)

const (
	manifestName   = "manifest.json"
	manifestFormat = 1
	// maxNameBytes leaves room for a suffix within the 255 that file systems allow, and maxDepth keeps a whole path within 1,024.
	maxNameBytes, maxDepth = 100, 8
)

// An archive is an [api.Archive] that streams a tar.gz.
type archive struct {
	gzip    *gzip.Writer
	tar     *tar.Writer
	created time.Time
	files   []listedFile
	// claims has every path in use, as a file system that ignores case sees it. A file's value is empty, and a folder's is the path that was asked for.
	claims map[string]string
}

type listedFile struct {
	Path string `json:"path"`
	// Name is the path as the tenant would write it, if that had to be changed.
	Name   string `json:"name,omitzero"`
	Bytes  int    `json:"bytes"`
	SHA256 string `json:"sha256"`
}

func newArchive(to io.Writer) *archive {
	compressed, _ := gzip.NewWriterLevel(to, gzip.BestSpeed) // the level is valid
	return &archive{gzip: compressed, tar: tar.NewWriter(compressed), created: time.Now().UTC().Truncate(time.Second), claims: map[string]string{manifestName: ""}}
}

func (a *archive) Add(wanted string, content []byte) error {
	file := listedFile{Path: a.place(wanted), Bytes: len(content), SHA256: fmt.Sprintf("%x", sha256.Sum256(content))}
	if name := unescape(wanted); name != file.Path {
		file.Name = name
	}
	a.files = append(a.files, file)
	return a.write(file.Path, content)
}

// AddJSON does not indent, which would multiply the size of a deeply nested value.
func (a *archive) AddJSON(wanted string, value any) error {
	content, err := json.Marshal(value, json.JoinOptions(mcpcore.Lenient...), json.Deterministic(true))
	if err != nil {
		return fmt.Errorf("export %s: %w", wanted, err)
	}
	return a.Add(wanted, append(content, '\n'))
}

func (a *archive) write(name string, content []byte) error {
	err := a.tar.WriteHeader(&tar.Header{Name: name, Size: int64(len(content)), Mode: 0o644, ModTime: a.created})
	if err == nil {
		_, err = a.tar.Write(content)
	}
	return err
}

func (a *archive) finish(tenant string) error {
	manifest, err := json.Marshal(struct {
		Format  int          `json:"format"`
		Tenant  string       `json:"tenant"`
		Created time.Time    `json:"created"`
		Files   []listedFile `json:"files"`
	}{manifestFormat, tenant, a.created, a.files}, jsontext.WithIndent("  "), jsontext.AllowInvalidUTF8(true))
	if err != nil {
		return err
	}
	if err := a.write(manifestName, manifest); err != nil {
		return err
	}
	if err := a.tar.Close(); err != nil {
		return err
	}
	return a.gzip.Close()
}

// place returns a path that stays inside the archive, replaces no other, and can be unpacked on Linux, macOS and Windows.
func (a *archive) place(wanted string) (placed string) {
	names := strings.SplitN(wanted, "/", maxDepth)
	for i, name := range names {
		claim := ""
		if i < len(names)-1 {
			claim = strings.Join(names[:i+1], "/") + "/"
		}
		for attempt := 0; ; attempt++ {
			candidate := path.Join(placed, safeName(unescape(name), attempt))
			folded := cases.Fold().String(norm.NFD.String(candidate))
			if other, taken := a.claims[folded]; !taken || claim != "" && other == claim {
				a.claims[folded], placed = claim, candidate
				break
			}
		}
	}
	return placed
}

func unescape(escaped string) string {
	if text, err := url.PathUnescape(escaped); err == nil {
		return text
	}
	return escaped
}

var (
	// A name that starts with a dot is hidden, and one that starts with a dash is taken for a flag.
	unsafeText  = regexp.MustCompile(`[^\pL\pM\pN ._-]|^[ .-]|[ .]$`)
	windowsName = regexp.MustCompile(`(?i)^(con|prn|aux|nul|com\pN|lpt\pN) *(\.|$)`)
)

// safeName keeps a plain name on the first attempt. Any other gets a digest before its extension, to keep it apart.
func safeName(name string, attempt int) string {
	safe := windowsName.ReplaceAllString(unsafeText.ReplaceAllString(name, "_"), "_$0")
	if safe == name && name != "" && len(name) <= maxNameBytes && attempt == 0 {
		return name
	}
	extension := path.Ext(safe)
	if len(extension) > 10 {
		extension = ""
	}
	stem := strings.TrimSuffix(safe, extension)
	stem = strings.ToValidUTF8(stem[:min(len(stem), maxNameBytes)], "")
	digest := sha256.Sum256(fmt.Append(nil, attempt, " ", name))
	return fmt.Sprintf("%s~%x%s", stem, digest[:4], extension)
}
