package gate

import (
	"fmt"
	"os"
	"path"
	"reflect"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

var (
	stageRow = regexp.MustCompile("(?m)^\\| *\\d+ \\| \\[`(\\w+)`\\]\\(\\.\\./gate/(\\w+\\.go)\\)")
	newWord  = regexp.MustCompile(`([a-z])([A-Z])`)
)

func TestTheArchitecturePageListsTheStages(t *testing.T) {
	var want []string
	for _, s := range slices.Concat(stages[:]...) {
		function := runtime.FuncForPC(reflect.ValueOf(s.run).Pointer())
		name := strings.TrimPrefix(path.Ext(function.Name()), ".")
		file, _ := function.FileLine(function.Entry())
		if ownFile := strings.ToLower(newWord.ReplaceAllString(name, "${1}_$2")) + ".go"; path.Base(file) != ownFile {
			t.Errorf("the stage %s is in %s; move it to %s", name, path.Base(file), ownFile)
		}
		want = append(want, fmt.Sprint(name, " in ", path.Base(file)))
	}

	page, err := os.ReadFile("../docs/architecture.md")
	if err != nil {
		t.Fatal(err)
	}
	var got []string
	for _, row := range stageRow.FindAllStringSubmatch(string(page), -1) {
		got = append(got, fmt.Sprint(row[1], " in ", row[2]))
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("-stages.go +docs/architecture.md:\n%s", diff)
	}
}
