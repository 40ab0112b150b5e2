package envfile

import (
	"flag"
	"testing"

	"pgregory.net/rapid"
)

func TestMain(m *testing.M) {
	_ = flag.Set("rapid.seed", "1") // A seed on the command line replaces this one.
	m.Run()
}

func TestAnyValueSurvives(t *testing.T) {
	awkward := rapid.StringOf(rapid.RuneFrom([]rune("\"'\\$#{}= \t\r\n`!anu0é😀\u2028")))
	rapid.Check(t, func(t *rapid.T) {
		value := rapid.OneOf(awkward, rapid.String()).Draw(t, "value")
		got, err := Parse([]byte(Line("A", value) + Line("B", "next")))
		if err != nil || got["A"] != value || got["B"] != "next" {
			t.Fatalf("got %q, %v", got, err)
		}
	})
}
