package stdio

import (
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

func TestReadContinuesAfterAMalformedLine(t *testing.T) {
	const maxBytes = 1 << 20
	input := "\ufeff{\"id\":1}\r\n" +
		" \n" +
		"\ufeff{\"id\":{}}\n" +
		`{"id":"a","method":` + "\n" +
		`[{"id":2}]` + "\n" +
		`{"id":3,"padding":"` + strings.Repeat("x", 2*maxBytes) + `"}` + "\n" +
		`{"id":4}`
	var got []string
	err := Read(strings.NewReader(input), maxBytes, func(line Line) error {
		outcome := "ok"
		if line.Err != nil {
			outcome = line.Err.Name
		}
		got = append(got, fmt.Sprintf("%s %s", []byte(line.ID), outcome))
		return nil
	})
	if err != nil {
		t.Fatal(err)
	}
	want := []string{"1 ok", " ok", `"a" parse_error`, " invalid_request", "3 request_too_large", "4 ok"}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}

func TestWritePutsAMessageOnOneLine(t *testing.T) {
	var out strings.Builder
	err := NewWriter(&out).Write([]byte(" {\r\n\"a\": \"x\\ny\",\n\"n\":1.0}\n"))
	if want := `{"a": "x\ny","n":1.0}` + "\n"; err != nil || out.String() != want {
		t.Errorf("got %q, %v; want %q", &out, err, want)
	}
}
