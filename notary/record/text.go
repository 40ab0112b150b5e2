package record

import (
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// Text returns a saved file as UTF-8. Windows editors add a byte order mark,
// and PowerShell's redirection writes UTF-16.
func Text(saved []byte) []byte {
	text, _, _ := transform.Bytes(unicode.BOMOverride(transform.Nop), saved)
	return text
}
