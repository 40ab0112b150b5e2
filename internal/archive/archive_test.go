package archive

import (
	"archive/tar"
	"archive/zip"
	"bytes"
	"compress/gzip"
	"errors"
	"io"
	"io/fs"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

type entry struct {
	tar.Header
	content string
}

func file(name, content string) entry {
	return entry{tar.Header{Name: name, Mode: 0o600, Size: int64(len(content))}, content}
}

func special(kind byte, name string) entry {
	return entry{Header: tar.Header{Typeflag: kind, Name: name, Linkname: "index.js"}}
}

// plainTar leaves the archive unfinished if an entry claims more than it holds.
func plainTar(entries ...entry) []byte {
	var out bytes.Buffer
	w := tar.NewWriter(&out)
	for _, e := range entries {
		if err := w.WriteHeader(&e.Header); err != nil {
			panic(err)
		}
		_, _ = io.WriteString(w, e.content)
	}
	w.Close()
	return out.Bytes()
}

func gzipped(parts ...[]byte) []byte {
	var out bytes.Buffer
	w := gzip.NewWriter(&out)
	_, _ = w.Write(slices.Concat(parts...))
	w.Close()
	return out.Bytes()
}

func pack(entries ...entry) []byte { return gzipped(plainTar(entries...)) }

func list(tgz []byte, b *Budget) (files []string, err error) {
	err = Walk(bytes.NewReader(tgz), b, func(name string, r io.Reader) error {
		content, err := io.ReadAll(r)
		files = append(files, name+"="+string(content))
		return err
	})
	return files, err
}

func TestWalkSeesWhatNpmInstalls(t *testing.T) {
	tgz := pack(
		special(tar.TypeDir, "package/"),
		file("package/index.js", "1"),
		file("other/lib//./a.js", "2"),
		file("outside-any-folder", "3"),
		special(tar.TypeSymlink, "package/soft"),
		special(tar.TypeLink, "package/hard"),
		special(tar.TypeFifo, "package/pipe"),
		file("package/index.js", "4"),
	)
	got, err := list(append(tgz, make([]byte, 100)...), DefaultBudget())
	if diff := cmp.Diff([]string{"index.js=1", "lib/a.js=2", "index.js=4"}, got); err != nil || diff != "" {
		t.Fatal(err, diff)
	}
}

func TestRefusals(t *testing.T) {
	small := file("package/a", "a")
	tests := map[string]struct {
		tgz  []byte
		want error
	}{
		"size in a header":   {pack(entry{Header: tar.Header{Name: "package/a", Size: 1 << 40}}), ErrTooLarge},
		"sizes together":     {pack(slices.Repeat([]entry{file("package/a", strings.Repeat("a", 60))}, 2)...), ErrTooLarge},
		"empty files":        {pack(slices.Repeat([]entry{file("package/a", "")}, 6)...), ErrTooManyFiles},
		"links":              {pack(slices.Repeat([]entry{special(tar.TypeSymlink, "package/a")}, 6)...), ErrTooManyFiles},
		"implied folders":    {pack(file("package/a/b/c/d/e/f", "")), ErrTooManyFiles},
		"endless headers":    {pack(slices.Repeat([]entry{{Header: tar.Header{Typeflag: tar.TypeXGlobalHeader}}}, 3000)...), ErrTooLarge},
		"parent path":        {pack(file("package/../../a", "")), ErrUnsafePath},
		"Windows path":       {pack(file(`package/..\a`, "")), ErrUnsafePath},
		"absolute path":      {pack(file("/a/b", "")), ErrUnsafePath},
		"long path":          {pack(file("package/"+strings.Repeat("a", 2000), "")), ErrUnsafePath},
		"no gzip":            {[]byte("<html>not found</html>"), ErrMalformed},
		"no tar":             {gzipped(bytes.Repeat([]byte("text "), 200)), ErrMalformed},
		"a file breaks off":  {pack(entry{tar.Header{Name: "package/a", Size: 50}, "a"}), ErrMalformed},
		"files past the end": {gzipped(plainTar(small), plainTar(small)), ErrMalformed},
	}
	for name, test := range tests {
		t.Run(name, func(t *testing.T) {
			if _, err := list(test.tgz, &Budget{Bytes: 100, Files: 5}); !errors.Is(err, test.want) {
				t.Errorf("got %v, want %v", err, test.want)
			}
		})
	}
}

func TestArchivesShareABudget(t *testing.T) {
	tgz, budget := pack(file("package/a", "12345")), &Budget{Bytes: 10, Files: 3}
	for i, want := range []error{nil, nil, ErrTooLarge} {
		if _, err := list(tgz, budget); !errors.Is(err, want) {
			t.Errorf("archive %d: got %v, want %v", i, err, want)
		}
	}
}

func openRoot(t *testing.T) *os.Root {
	root, err := os.OpenRoot(t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { root.Close() })
	return root
}

func TestUnpack(t *testing.T) {
	root := openRoot(t)
	program := file("package/bin/run", "run")
	program.Mode = 0o4700
	tgz := pack(file("package/a", "the first"), program, file("x/a", "last"), special(tar.TypeSymlink, "package/link"))
	if err := Unpack(root, "node_modules/p", bytes.NewReader(tgz), DefaultBudget()); err != nil {
		t.Fatal(err)
	}
	var got []string
	err := fs.WalkDir(root.FS(), "node_modules/p", func(name string, _ fs.DirEntry, _ error) error {
		info, err := root.Lstat(name)
		if err == nil {
			content, _ := root.ReadFile(name)
			got = append(got, info.Mode().String()+" "+info.Name()+" "+string(content))
		}
		return err
	})
	if diff := cmp.Diff([]string{"drwxr-xr-x p ", "-rw-r--r-- a last", "drwxr-xr-x bin ", "-rwxr-xr-x run run"}, got); err != nil || diff != "" {
		t.Fatal(err, diff)
	}
}

func TestUnpackErrorNamesTheEntryAlone(t *testing.T) {
	err := Unpack(openRoot(t), "scratch", bytes.NewReader(pack(file("package/a", ""), file("package/a/b", ""))), DefaultBudget())
	if want := `cannot unpack "a/b": not a directory`; err == nil || err.Error() != want {
		t.Errorf("got %v, want %s", err, want)
	}
}

func FuzzInstalledName(f *testing.F) {
	for _, seed := range []string{"package/a", "package//a", "./a/./b/", "a/../b", ""} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, entry string) {
		if name, err := installedName(entry); err == nil && !fs.ValidPath(strings.ToValidUTF8(name, "?")) {
			t.Errorf("%q became %q", entry, name)
		}
	})
}

// packZip takes each entry's name as its content.
func packZip(names ...string) *bytes.Reader {
	var out bytes.Buffer
	w := zip.NewWriter(&out)
	for _, name := range names {
		content, _ := w.Create(name)
		_, _ = io.WriteString(content, name) // a folder takes none
	}
	w.Close()
	return bytes.NewReader(out.Bytes())
}

func TestZips(t *testing.T) {
	var understated bytes.Buffer
	w := zip.NewWriter(&understated)
	content, _ := w.CreateRaw(&zip.FileHeader{Name: "a", UncompressedSize64: 1, CompressedSize64: 1000})
	_, _ = content.Write(make([]byte, 1000))
	w.Close()

	for name, test := range map[string]struct {
		zip  *bytes.Reader
		want error
	}{
		"sound":            {packZip("a/", "a/b", "c"), nil},
		"a name twice":     {packZip("a", "./a"), ErrMalformed},
		"parent path":      {packZip("a/../../b"), ErrUnsafePath},
		"NUL":              {packZip("a.pth\x00.txt"), ErrUnsafePath},
		"too large":        {packZip(strings.Repeat("a", 101)), ErrTooLarge},
		"larger than said": {bytes.NewReader(understated.Bytes()), ErrMalformed},
		"implied folders":  {packZip("a/b/c/d/e/f"), ErrTooManyFiles},
		"endless listing":  {packZip(slices.Repeat([]string{strings.Repeat("a", 60_000) + "/"}, 20)...), ErrTooManyFiles},
		"no zip":           {bytes.NewReader([]byte("PK")), ErrMalformed},
	} {
		root, err := os.OpenRoot(t.TempDir())
		if err != nil {
			t.Fatal(err)
		}
		err = UnpackZip(root, "wheel", test.zip, test.zip.Size(), &Budget{Bytes: 100, Files: 5})
		if text, _ := root.ReadFile("wheel/a/b"); !errors.Is(err, test.want) || err == nil && string(text) != "a/b" {
			t.Errorf("%s: got %v and %q, want %v", name, err, text, test.want)
		}
		root.Close()
	}
}
