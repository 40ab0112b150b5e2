package catalogfile_test

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"github.com/rogpeppe/go-internal/txtar"

	"mcpgate/catalog/catalogfile"
	"mcpgate/internal/yamlfile"
)

func TestMistakes(t *testing.T) {
	archive, err := txtar.ParseFile("testdata/mistakes.txtar")
	if err != nil {
		t.Fatal(err)
	}
	for _, file := range archive.Files {
		t.Run(file.Name, func(t *testing.T) {
			_, want, _ := strings.Cut(string(file.Data), "#! ")
			_, err := catalogfile.Load("f", file.Data)
			if _, ok := errors.AsType[yamlfile.Mistakes](err); !ok {
				t.Fatalf("got %v, want mistakes", err)
			}
			if diff := cmp.Diff(strings.ReplaceAll(want, "#! ", ""), err.Error()+"\n"); diff != "" {
				t.Error(diff)
			}
		})
	}
}

func TestWhatAFileAddsToItsTools(t *testing.T) {
	got, err := catalogfile.Load("f", []byte(`name: c
deduplicates: true
envelope: {result: data, errorCode: error.code}
access:
  buyer: {require: policy.canBuy}
tools:
  - {name: whoami, description: d, answer: actor.id}`))
	if err != nil {
		t.Fatal(err)
	}
	want := &catalogfile.File{
		FileName:     "f",
		Deduplicates: true,
		Envelope:     catalogfile.Envelope{Result: []string{"data"}, ErrorCode: []string{"error", "code"}},
		Needs:        []catalogfile.Need{{Variable: "policy", Attribute: "canBuy", Line: 5}, {Variable: "actor", Attribute: "id", Line: 7}},
	}
	if diff := cmp.Diff(want, got, cmpopts.IgnoreFields(catalogfile.File{}, "Catalog")); diff != "" {
		t.Error(diff)
	}
}

func BenchmarkLoad2000Tools(b *testing.B) {
	text := []byte("name: large\ntools:\n")
	for i := range 2000 {
		text = fmt.Appendf(text, `  - name: tool.number%d
    description: Does one thing.
    route: POST /things/{id}
    rules: [{require: args.count > 0}]
    input:
      type: object
      required: [id]
      properties:
        id: {type: string, description: Thing %[1]d.}
        count: {type: integer, minimum: 1}
        tags: {type: array, items: {type: string}}
`, i)
	}
	for b.Loop() {
		if _, err := catalogfile.Load("f", text); err != nil {
			b.Fatal(err)
		}
	}
}
