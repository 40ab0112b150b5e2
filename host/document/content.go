package document

import (
	"bytes"
	"cmp"
	"encoding/base64"
	"mime"
	"net/http"
	"path"
	"slices"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding/htmlindex"

	"mcpgate/host/api"
	"mcpgate/host/fault"
	"mcpgate/internal/bom"
	"mcpgate/internal/printable"
	"mcpgate/mcpcore"
)

const (
	// maxTextBytes limits what a file in another encoding becomes in UTF-8. One in UTF-16 always fits.
	maxTextBytes = api.MaxDocumentBytes * 3 / 2

	mimePlain, mimeMarkdown, mimeJSON, mimeCSV = "text/plain", "text/markdown", "application/json", "text/csv"
)

var (
	mimes = []string{mimePlain, mimeMarkdown, mimeJSON, mimeCSV}
	// otherMimes are what some programs call those.
	otherMimes  = map[string]string{"text/x-markdown": mimeMarkdown, "text/json": mimeJSON, "application/x-ndjson": mimeJSON, "application/csv": mimeCSV}
	byExtension = map[string]string{".txt": mimePlain, ".md": mimeMarkdown, ".markdown": mimeMarkdown, ".json": mimeJSON, ".jsonl": mimeJSON, ".csv": mimeCSV}
)

// readMime returns one of mimes, and the charset that was written after it.
func readMime(written, name string) (kind, charset string, _ error) {
	kind, parameters, _ := mime.ParseMediaType(written) // it gives the type even if a parameter is wrong
	if strings.TrimSpace(written) == "" || kind == "application/octet-stream" {
		kind = cmp.Or(byExtension[strings.ToLower(path.Ext(name))], mimePlain)
	}
	if kind = cmp.Or(otherMimes[kind], kind); !slices.Contains(mimes, kind) {
		return "", "", errUnsupported(written, "mime is "+mcpcore.Quote(written)+"; send the document's text, as one of "+strings.Join(mimes, ", "))
	}
	return kind, parameters["charset"], nil
}

func errUnsupported(mime, detail string) error {
	return fault.DocsMimeUnsupported.Errorf("%s", detail).With("mime", printable.Cut(mime, 100)).With("allowed", mimes)
}

func checkSize(size, limit int, form string) error {
	if size <= limit {
		return nil
	}
	return fault.DocsTooLarge.Errorf("the document has %d bytes%s, and one may have %d; split it into several", size, form, limit).With("bytes", size).With("limit_bytes", limit)
}

// plainBase64 takes out line breaks and padding, and the other alphabet.
var plainBase64 = strings.NewReplacer("\n", "", "\r", "", " ", "", "\t", "", "-", "+", "_", "/")

// readFile returns the text of a file in base64. A byte order mark outranks the charset, and is left out.
func readFile(encoded, charset string) (string, error) {
	file, err := base64.RawStdEncoding.DecodeString(strings.TrimRight(plainBase64.Replace(encoded), "="))
	if err != nil {
		return "", fault.ArgsInvalid.Errorf("content_base64 is not base64; encode the file's bytes, with no data: before them, or send its text as content").With("field", "content_base64")
	}
	if err := checkSize(len(file), api.MaxDocumentBytes, ""); err != nil {
		return "", err
	}
	text := bom.Decode(file)
	if charset != "" && bytes.Equal(text, file) {
		encoding, err := htmlindex.Get(charset)
		if err != nil {
			return "", errUnsupported("charset="+charset, "the charset "+mcpcore.Quote(charset)+" is unknown; save the file as UTF-8")
		}
		if name, _ := htmlindex.Name(encoding); name != "utf-8" { // whose decoder would hide that the file is something else
			text, _ = encoding.NewDecoder().Bytes(file)
		}
	}
	switch found, _, _ := strings.Cut(http.DetectContentType(file), ";"); {
	case found == "application/pdf", !isText(text) && !strings.HasPrefix(found, "text/") && found != "application/octet-stream":
		return "", errUnsupported(found, "the file is "+found+"; extract its text, and send that")
	case !isText(text):
		return "", errUnsupported(found, "the file is not text in UTF-8; if it is text, name its encoding in mime, as in text/plain; charset=windows-1252 (or shift_jis, gbk, utf-16le)")
	}
	return string(text), checkSize(len(text), maxTextBytes, " in UTF-8")
}

// isText is false for UTF-16 without a mark, which has zeros.
func isText(file []byte) bool { return utf8.Valid(file) && bytes.IndexByte(file, 0) < 0 }
