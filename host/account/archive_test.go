package account

import (
	"io"
	"net/url"
	"path"
	"path/filepath"
	"strings"
	"testing"
)

func TestPlainNamesAreKept(t *testing.T) {
	files := newArchive(io.Discard)
	for _, name := range []string{"Q3 report.md", "売上.csv", "a-b_c.v2.json"} {
		if got := files.place("documents/" + url.PathEscape(name)); got != "documents/"+name {
			t.Errorf("%s became %s", name, got)
		}
	}
}

func TestNamesAreSafeAndApart(t *testing.T) {
	files, seen := newArchive(io.Discard), map[string]bool{manifestName: true}
	names := []string{
		"", ".", "..", "../../etc/passwd", "/root", `..\up`, "C:x", "a\x00b", "line\nbreak", "\xff", "-rf", ".bashrc", "end.", "end ", "nul", "CON.txt",
		"\u202egpj.exe", "same", "same", "SAME", "a:b", "a?b", "%2e%2e", "Manifest.JSON", strings.Repeat("長", 500) + ".md", strings.Repeat("長", 501) + ".md",
	}
	for _, name := range names {
		escaped := url.PathEscape(name)
		first, second := files.place("in/"+escaped+"/1"), files.place("in/"+escaped+"/2")
		if path.Dir(first) != path.Dir(second) {
			t.Errorf("the folder %q became both %s and %s", name, first, second)
		}
		for _, got := range []string{first, second, files.place("in/" + escaped), files.place(escaped), files.place(name + strings.Repeat("/x", 600))} {
			if !filepath.IsLocal(got) || path.Clean(got) != got || len(got) > 1000 || strings.ContainsAny(got, "\\:?\x00\n\u202e") || seen[strings.ToLower(got)] {
				t.Errorf("%q became %q", name, got)
			}
			seen[strings.ToLower(got)] = true
			for part := range strings.SplitSeq(got, "/") {
				if len(part) > 255 || strings.Trim(part, ". -") != part || windowsName.MatchString(part) {
					t.Errorf("%q became %q", name, got)
				}
			}
		}
	}
	for file := range seen {
		for folder := path.Dir(file); folder != "."; folder = path.Dir(folder) {
			if seen[folder] {
				t.Errorf("%s is both a file and a folder", folder)
			}
		}
	}
}
