package source

import (
	"bytes"
	"compress/gzip"
	"errors"
	"io"
	"mime"
	"regexp"
	"strings"
	"unicode/utf8"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"golang.org/x/text/encoding/htmlindex"

	"mcpgate/gate/upstream"
	"mcpgate/internal/bom"
	"mcpgate/mcpcore"
)

// noContent is the value of an empty body.
const noContent = "{}"

// Why a body gives no value. Clients see these, after "the API replied, but".
var (
	errEncoding = errors.New("its answer is compressed in a way that cannot be read")
	errBadJSON  = errors.New("its answer is not the JSON that it claims to be")
)

// decodeBody turns any upstream body into a JSON value: JSON stays as it is,
// text becomes a string, and other bytes an object that holds them in base64.
func decodeBody(r upstream.Response) (jsontext.Value, error) {
	if r.BodyErr != nil {
		return nil, r.BodyErr
	}
	h := r.Headers
	body, err := decompress(r)
	if err != nil {
		return nil, err
	}
	if len(body) > mcpcore.MaxAnswerBytes {
		return nil, upstream.ErrTooLarge
	}
	// JSON that is valid UTF-8 is read as UTF-8, whatever charset is declared.
	text := body
	if !utf8.Valid(body) {
		text = toUTF8(h, body)
	}
	value := jsontext.Value(bytes.TrimSpace(bom.Trim(text)))
	if len(value) == 0 {
		return jsontext.Value(noContent), nil
	}

	// Servers often leave JSON labelled as text, but the text 007 or true is just text.
	if (claimsJSON(h) || value.Kind() == '{' || value.Kind() == '[') && value.IsValid(mcpcore.Lenient...) {
		return value, nil
	}
	if claimsJSON(h) {
		return nil, errBadJSON
	}
	text = toUTF8(h, body)
	if utf8.Valid(text) {
		return jsontext.AppendQuote(nil, text)
	}
	return json.Marshal(struct {
		ContentType string `json:"contentType"`
		Base64      []byte `json:"base64"`
	}{mediaType(h), body})
}

// BinaryMember holds the bytes of a body that is not text.
const BinaryMember = "base64"

var binaryStart = regexp.MustCompile(`^\{"contentType":"([^"\\]|\\.)*","` + BinaryMember + `":"`)

// IsBinary reports whether an API's value stands for such a body. It goes by
// the value's form, since a stored result has nothing else.
func IsBinary(value jsontext.Value) bool { return binaryStart.Match(value) }

func decompress(r upstream.Response) ([]byte, error) {
	body := r.Body
	if len(body) == 0 || !r.Compressed() {
		return body, nil
	}
	reader, err := gzip.NewReader(bytes.NewReader(body))
	if err == nil {
		body, err = io.ReadAll(io.LimitReader(reader, mcpcore.MaxAnswerBytes+1))
	}
	if err != nil {
		return nil, errEncoding
	}
	return body, nil
}

// toUTF8 converts from the declared character set, if there is one.
func toUTF8(h mcpcore.Headers, body []byte) []byte {
	_, parameters, _ := mime.ParseMediaType(h.Get("content-type"))
	if charset, err := htmlindex.Get(parameters["charset"]); err == nil {
		if text, err := charset.NewDecoder().Bytes(body); err == nil {
			return text
		}
	}
	return body
}

const pageStartBytes = 1024

var (
	documentStart = regexp.MustCompile(`(?is)^\x{FEFF}?(\s|<\?xml.*?\?>|<!--.*?-->)*<(!doctype\s+html|html|head|title|body|meta|link|script|style|center)[\s>]`)
	outageNotice  = regexp.MustCompile(`(?i)\b(for|under|undergoing) (\w+ )?maintenance\b|\b(temporarily|service) unavailable\b|\bback (soon|shortly)\b`)
)

// looksLikeProxyPage is true for an HTML document and for a notice of an outage. It
// is false for other text and fragments of HTML, such as rendered Markdown.
func looksLikeProxyPage(text string) bool {
	start := text[:min(len(text), pageStartBytes)]
	return documentStart.MatchString(start) || outageNotice.MatchString(start)
}

func claimsJSON(h mcpcore.Headers) bool {
	declared := mediaType(h)
	return declared == "application/json" || strings.HasSuffix(declared, "+json")
}

func mediaType(h mcpcore.Headers) string {
	declared, _, _ := strings.Cut(h.Get("content-type"), ";")
	return strings.ToLower(strings.TrimSpace(declared))
}
