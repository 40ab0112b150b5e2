package connect

import (
	"strings"
	"testing"
)

func TestCleanKey(t *testing.T) {
	for typed, want := range map[string]string{
		"k": "k", " k\r\n": "k", `"k"`: "k", "\ufeffk": "k", "Bearer k": "k", "authorization: bearer  'k'": "k", "Bearer ": "", "bearers": "bearers",
	} {
		if got, err := CleanKey(typed); got != want || err != nil {
			t.Errorf("%q became %q, %v", typed, got, err)
		}
	}
	for _, typed := range []string{"${KEY}", "Bearer ${env:KEY}", "$KEY", "%KEY%", keyPlaceholder, "hunter 2", "hunter\n2", "hunter2…"} {
		if _, err := CleanKey(typed); err == nil || strings.Contains(err.Error(), "hunter") {
			t.Errorf("%q: %v", typed, err)
		}
	}
}
