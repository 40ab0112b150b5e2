package passage

import (
	"strings"
	"testing"
	"unicode"

	"pgregory.net/rapid"
)

func TestPassagesCoverATextAndCiteIt(t *testing.T) {
	t.Parallel()
	piece := rapid.SampledFrom([]string{
		"word ", "A sentence. ", "\n", "\r\n", "\r\n\r\n", "\n\n", " ", "\u3000", "\ufeff", "東京", "です。", "𠮷", "👩\u200d👩\u200d👧", "e\u0301", "\u0301", "น้ำ", "x", "\x00",
	})
	rapid.Check(t, func(t *rapid.T) {
		var built strings.Builder
		for range rapid.IntRange(0, 30).Draw(t, "runs") {
			built.WriteString(strings.Repeat(piece.Draw(t, "piece"), rapid.SampledFrom([]int{1, 2, 40, 99, 399, 900}).Draw(t, "times")))
		}
		text, characters := built.String(), []rune(built.String())
		covered := 0
		for _, span := range Split(text) {
			passage := []rune(text[span.Start:span.End])
			end := span.Offset + len(passage)
			if len(passage) == 0 || len(passage) > MaxLength || string(characters[span.Offset:end]) != text[span.Start:span.End] {
				t.Fatalf("%+v is %q", span, string(passage))
			}
			if end <= covered || covered-span.Offset > Overlap || span.Offset > covered && strings.TrimSpace(string(characters[covered:span.Offset])) != "" {
				t.Fatalf("%+v follows a passage that ends at %d", span, covered)
			}
			covered = end
		}
		if rest := strings.TrimFunc(string(characters[covered:]), unicode.IsSpace); rest != "" {
			t.Fatalf("no passage has %q", rest)
		}
	})
}

func TestWherePassagesEndAndStart(t *testing.T) {
	t.Parallel()
	paragraph := strings.Repeat("Some words. ", 24) + "The end."
	for _, test := range []struct{ text, end, start string }{
		{strings.Repeat(paragraph+"\r\n\r\n", 4), "The end.", "Some words. "},
		{strings.Repeat("これは短い文章です。", 100), "です。", "これは"},
		{strings.Repeat("e\u0301\u0323", 300), "\u0323", "e"},
	} {
		spans := Split(test.text)
		first, second := test.text[:spans[0].End], test.text[spans[1].Start:]
		if overlap := len([]rune(first)) - spans[1].Offset; !strings.HasSuffix(first, test.end) || !strings.HasPrefix(second, test.start) || overlap < Overlap/2 {
			t.Errorf("%q is followed by %.30q, and they share %d characters", first, second, overlap)
		}
	}
}
