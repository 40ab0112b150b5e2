// Package bom reads text as Windows saves it: editors put a byte order mark
// before UTF-8, and PowerShell's redirection writes UTF-16.
package bom

import (
	"bytes"
	"io"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// Mark is the byte order mark, in UTF-8.
const Mark = "\ufeff"

// Decode returns UTF-8 without a leading mark. Data that has no mark is
// returned as it is, so the caller still has to reject what is not text.
func Decode(data []byte) []byte {
	if len(data) == 0 || data[0] < Mark[0] { // no mark starts lower, so most input needs no copy
		return data
	}
	decoded, _, _ := transform.Bytes(decoder(), data) // bad UTF-16 becomes U+FFFD, not an error
	return decoded
}

// NewReader is [Decode] for a stream.
func NewReader(r io.Reader) io.Reader { return transform.NewReader(r, decoder()) }

// Trim removes a leading UTF-8 mark only. It is for formats whose other
// readers do not accept UTF-16, such as package.json.
func Trim(data []byte) []byte { return bytes.TrimPrefix(data, []byte(Mark)) }

func decoder() transform.Transformer { return unicode.BOMOverride(transform.Nop) }
