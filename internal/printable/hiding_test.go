package printable

import (
	"strings"
	"testing"
)

func TestHiding(t *testing.T) {
	for want, texts := range map[string][]string{
		"": {
			"Finds pages.\r\n\r\n\tArgs:\n        query: what to find" + strings.Repeat(" \n", 50),
			"👩\u200d👩\u200d👧 👍🏽 🏳\ufe0f\u200d🌈 ⚠\ufe0f ℹ\ufe0f ↔\ufe0f 1\ufe0f\u20e3 ❤\ufe0f\u200d🔥 🧑🏽\u200d💻 \U0001fae9" + flag("gbsct"),
			"می\u200cخواهم PDF\u200cها", "क्\u200dष", "ภาษา\u200bไทย", "שלום\u200f (a)", "検索\u3000葛\U000e0100城", "10\u00a0kB, 5\u202f%",
			"Removes <!-- --> and <!-- ... --> from a page.",
		},
		TagCharacters:       {"a\U000e0068\U000e0069", flag("secret")},
		BidiControl:         {"a\u202eb", "שלום \u2066a", "a\u200fb", "שלום\u200f\u200e"},
		TerminalControl:     {"\x1b[8mhidden", "hidden\rshown", "a\bb", "\u009b8m"},
		InvisibleCharacters: {"a\u200bb", "a\u200db", "ی\u200c\u200cی", "😀\ufe0f\ufe0f", "😀\U000e0101", "a\ufe0f", "a\u3164", "a\u2062b", "\ufeffa", "葛\ufe00\ufe01"},
		BlankSpace:          {"a" + strings.Repeat(" ", 100) + "b", "a" + strings.Repeat("\u2800\u00a0", 50) + "b", "a" + strings.Repeat(" \r\n", 10) + "b", "a" + strings.Repeat(strings.Repeat(" ", 99)+"\n", 9) + "b"},
		HTMLComment:         {"a <!-- b -->", "a <!--\nb", "<!-- - b -->", "<!--- b -->", "a\n\n[//]: # (b)"},
	} {
		for _, text := range texts {
			if got := strings.Join(Hiding(text), " "); got != want {
				t.Errorf("%+q: got %q, want %q", text, got, want)
			}
		}
	}
}
