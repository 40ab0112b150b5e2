package notary

import (
	"bytes"
	"compress/gzip"
	"io"
	"mime"
	"net/url"
	"path"
	"regexp"
	"strings"

	"mcpgate/internal/bom"
	"mcpgate/notary/pypi"
)

// A kind is what an artifact is, and so how it is run.
type kind struct {
	name string
	// file and program are set for a script.
	file, program string
}

var (
	notCode      = kind{name: "data"}
	tarball      = kind{name: "npm tarball"}
	distribution = kind{name: "Python package"}
	otherCode    = kind{name: "other code"} // the notary cannot run it

	javaScript = kind{"JavaScript", "artifact.js", "node"}
	esModule   = kind{"JavaScript", "artifact.mjs", "node"}
	commonJS   = kind{"JavaScript", "artifact.cjs", "node"}
	python     = kind{"Python", "artifact.py", "python3"}
	shell      = kind{"shell", "artifact.sh", "sh"}
	bash       = kind{"shell", "artifact.sh", "bash"}
)

const zipMagic = "PK\x03\x04"

var (
	byExtension = map[string]kind{
		".js": javaScript, ".mjs": esModule, ".cjs": commonJS, ".py": python, ".sh": bash, ".bash": bash, ".tgz": tarball,
	}
	byMediaType = map[string]kind{
		"text/javascript": javaScript, "application/javascript": javaScript,
		"text/x-python": python, "application/x-sh": bash, "text/x-shellscript": bash,
	}
	byInterpreter = map[string]kind{"node": javaScript, "nodejs": javaScript, "python": python, "sh": shell, "dash": shell, "bash": bash}

	interpreter     = regexp.MustCompile(`^#![ \t]*(?:\S*/)?(?:env[ \t]+(?:-\S+[ \t]+)*)?([a-z]*)`)
	otherExtensions = regexp.MustCompile(`^\.([cm]?ts|[jt]sx|rb|pl|php|lua|ps1|bat|cmd|vbs|zsh|fish|pyc|go|rs|c|cc|cpp|java|pkl|pickle)$`)
	// Programs, and archives that may hold them: ELF, PE, Mach-O, WebAssembly, zip, deb, rpm, xz, bzip2, zstd, 7z.
	otherMagic = []string{
		"\x7fELF", "MZ\x90", "MZP", "MZx", "\xcf\xfa\xed\xfe", "\xca\xfe\xba\xbe", "\x00asm", zipMagic,
		"!<arch>", "\xed\xab\xee\xdb", "\xfd7zXZ", "BZh9", "\x28\xb5\x2f\xfd", "7z\xbc\xaf",
	}
)

// kind says what the downloaded artifact is, and chooses the ecosystem of a package that came from a URL.
func (c *check) kind(head []byte) kind {
	k := tarball
	if c.release == nil {
		k = kindOf(head, c.ref, c.file.ContentType)
		if (k == tarball || bytes.HasPrefix(head, []byte(zipMagic))) && pypi.IsDistribution(c.file, c.ref) {
			c.ecosystem = c.index
		}
	}
	if c.ecosystem == c.index {
		return distribution
	}
	return k
}

// kindOf looks at the content first, because the server can give the bytes
// any name and content type. head is the start of the content.
func kindOf(head []byte, location, contentType string) kind {
	if inflater, err := gzip.NewReader(bytes.NewReader(head)); err == nil {
		if inflated, _ := io.ReadAll(io.LimitReader(inflater, 512)); isTar(inflated) {
			return tarball
		}
	}
	for _, magic := range otherMagic {
		if bytes.HasPrefix(head, []byte(magic)) {
			return otherCode
		}
	}
	if isTar(head) {
		return otherCode
	}

	var name string
	if u, err := url.Parse(location); err == nil {
		name = strings.ToLower(u.Path)
	}
	named, isNamed := byExtension[path.Ext(strings.Replace(name, ".tar.gz", ".tgz", 1))]
	if shebang := interpreter.FindSubmatch(bom.Trim(head)); shebang != nil {
		switch k, known := byInterpreter[string(shebang[1])]; {
		case !known:
			return otherCode
		case k == javaScript && named.program == k.program:
			return named // the extension says which kind of module
		default:
			return k
		}
	}
	mediaType, _, _ := mime.ParseMediaType(contentType)
	switch typed, isTyped := byMediaType[mediaType]; {
	case isNamed:
		return named
	case isTyped:
		return typed
	case otherExtensions.MatchString(path.Ext(name)):
		return otherCode
	}
	return notCode
}

func isTar(head []byte) bool { return len(head) > 262 && string(head[257:262]) == "ustar" }
