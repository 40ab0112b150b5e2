package printable_test

import (
	"testing"

	"mcpgate/internal/printable"
)

func TestPrintable(t *testing.T) {
	for _, tc := range []struct{ name, text, escaped, line string }{
		{"plain", "naïve 日本語", "naïve 日本語", "naïve 日本語"},
		{"terminal escape", "a\x1b[2Jb", `a\u001b[2Jb`, "a [2Jb"},
		{"line breaks", "a\r\nb\u2028c\n", `a\u000d\u000ab\u2028c\u000a`, "a b c"},
		{"tab", "a\tb", "a\tb", "a b"},
		{"right-to-left override", "a\u202eb", `a\u202eb`, "a b"},
		{"tag character", "a\U000e0041", `a\udb40\udc41`, "a"},
		{"Hangul filler", "a\u3164b", `a\u3164b`, "a b"},
		{"joiner", "می\u200cروم", `می\u200cروم`, "می\u200cروم"},
		{"emoji", "❤\ufe0f", `❤\ufe0f`, "❤\ufe0f"},
		{"not UTF-8", "a\xff", "a\ufffd", "a\ufffd"},
	} {
		if got := printable.Escape(tc.text); got != tc.escaped {
			t.Errorf("%s: Escape gives %q, want %q", tc.name, got, tc.escaped)
		}
		if got := printable.Line(tc.text); got != tc.line {
			t.Errorf("%s: Line gives %q, want %q", tc.name, got, tc.line)
		}
	}
}
