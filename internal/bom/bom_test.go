package bom_test

import (
	"io"
	"strings"
	"testing"

	"mcpgate/internal/bom"
)

func TestDecode(t *testing.T) {
	for saved, want := range map[string]string{
		"":                      "",
		"aé":                    "aé",
		"\xef\xbb\xbfaé":        "aé",
		"\xff\xfea\x00\xe9\x00": "aé",
		"\xfe\xff\x00a\x00\xe9": "aé",
		"\xffnot text":          "\xffnot text",
	} {
		if got := string(bom.Decode([]byte(saved))); got != want {
			t.Errorf("Decode(%q) = %q, want %q", saved, got, want)
		}
		if got, err := io.ReadAll(bom.NewReader(strings.NewReader(saved))); string(got) != want || err != nil {
			t.Errorf("NewReader(%q) gives %q, %v; want %q", saved, got, err, want)
		}
	}
}

func TestTrimLeavesUTF16(t *testing.T) {
	for saved, want := range map[string]string{"\xef\xbb\xbf{}": "{}", "\xff\xfe{\x00": "\xff\xfe{\x00"} {
		if got := string(bom.Trim([]byte(saved))); got != want {
			t.Errorf("Trim(%q) = %q, want %q", saved, got, want)
		}
	}
}
