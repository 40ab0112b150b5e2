// Package wheelstest serves a small package index on loopback.
package wheelstest

import (
	"archive/tar"
	"archive/zip"
	"bytes"
	"cmp"
	"compress/gzip"
	"crypto/sha256"
	"fmt"
	"html"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"path"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/go-json-experiment/json"

	"mcpgate/internal/pip"
)

// An Index serves the same files in three ways.
type Index struct {
	// URL has a password in it, and its files are on a second server, as PyPI's are.
	URL string
	// MirrorURL needs no password. It serves HTML with relative links, behind a redirect.
	MirrorURL string
	// ModernURL needs no password. It serves JSON, and each wheel's metadata.
	ModernURL string

	t     testing.TB
	mu    sync.Mutex
	files map[string]File
	asked []string
}

// A File is an archive, and what the index says of it.
type File struct {
	Content        []byte
	SHA256         string // in hex
	Metadata       string
	RequiresPython string
	Yanked         bool
}

// NewIndex returns an empty index.
func NewIndex(t testing.TB) *Index {
	x := &Index{t: t, files: make(map[string]File)}
	mux := http.NewServeMux()
	mux.HandleFunc("/files/{name}", x.serveFile)
	mux.HandleFunc("/modern/{project}/", x.serveJSON)
	mux.HandleFunc("/mirror/{project}/", func(w http.ResponseWriter, r *http.Request) {
		http.Redirect(w, r, "/moved/away/"+r.PathValue("project")+"/", http.StatusFound)
	})
	mux.HandleFunc("/moved/away/{project}/", func(w http.ResponseWriter, r *http.Request) { x.serveHTML(w, r, "../../files") })
	mux.HandleFunc("/moved/files/{name}", x.serveFile)
	files := httptest.NewServer(mux)
	t.Cleanup(files.Close)
	pages := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if _, password, _ := r.BasicAuth(); password != "hunter2" {
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		x.serveHTML(w, r, files.URL+"/files")
	}))
	t.Cleanup(pages.Close)
	x.URL = "http://operator:hunter2@" + pages.Listener.Addr().String() + "/simple"
	x.MirrorURL, x.ModernURL = files.URL+"/mirror", files.URL+"/modern"
	return x
}

func (x *Index) serveFile(w http.ResponseWriter, r *http.Request) {
	if r.Header.Get("Authorization") != "" {
		x.t.Error("the index's password was sent to another host")
	}
	x.mu.Lock()
	defer x.mu.Unlock()
	name, isMetadata := strings.CutSuffix(r.PathValue("name"), ".metadata")
	if isMetadata {
		_, _ = io.WriteString(w, x.files[name].Metadata)
		return
	}
	x.asked = append(x.asked, name)
	_, _ = w.Write(x.files[name].Content)
}

var versionStart = regexp.MustCompile(`-\d`)

// eachFile visits the files of the project that a request is for, or answers 404.
func (x *Index) eachFile(w http.ResponseWriter, r *http.Request, visit func(name string, f File)) {
	x.mu.Lock()
	defer x.mu.Unlock()
	found := false
	for _, name := range slices.Sorted(maps.Keys(x.files)) {
		if pip.Normalize(versionStart.Split(name, 2)[0]) == path.Base(r.URL.Path) {
			found = true
			visit(name, x.files[name])
		}
	}
	if !found {
		w.WriteHeader(http.StatusNotFound)
	}
}

func (x *Index) serveHTML(w http.ResponseWriter, r *http.Request, folder string) {
	w.Header().Set("Content-Type", "text/html")
	x.eachFile(w, r, func(name string, f File) {
		fmt.Fprintf(w, `<a href="%s/%s#sha256=%s" data-requires-python="%s"%s>%[2]s</a>`,
			folder, name, f.SHA256, html.EscapeString(f.RequiresPython), map[bool]string{true: ` data-yanked=""`}[f.Yanked])
	})
}

func (x *Index) serveJSON(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Content-Type", "application/vnd.pypi.simple.v1+json")
	type listing struct {
		Name           string            `json:"filename"`
		URL            string            `json:"url"`
		Hashes         map[string]string `json:"hashes"`
		RequiresPython string            `json:"requires-python"`
		Yanked         bool              `json:"yanked"`
		Metadata       bool              `json:"core-metadata"`
	}
	var files []listing
	x.eachFile(w, r, func(name string, f File) {
		files = append(files, listing{name, "/files/" + name, map[string]string{"sha256": f.SHA256}, f.RequiresPython, f.Yanked, f.Metadata != ""})
	})
	_ = json.MarshalWrite(w, map[string][]listing{"files": files}) // the client reports it
}

// AddWheel adds or replaces a wheel that has files, by their names, and requires other packages. It returns the wheel's name.
func (x *Index) AddWheel(name, version string, files map[string]string, requires ...string) string {
	return x.AddTaggedWheel(name, version, "py3-none-any", files, requires...)
}

var extraName = regexp.MustCompile(`extra == ["']([^"']+)`)

// AddTaggedWheel is [Index.AddWheel] for some Pythons or platforms only.
func (x *Index) AddTaggedWheel(name, version, tag string, files map[string]string, requires ...string) string {
	metadata := "Metadata-Version: 2.1\nName: " + name + "\nVersion: " + version + "\n"
	for _, requirement := range requires {
		metadata += "Requires-Dist: " + requirement + "\n"
		if extra := extraName.FindStringSubmatch(requirement); extra != nil {
			metadata += "Provides-Extra: " + extra[1] + "\n"
		}
	}
	info, wheel := name+"-"+version+".dist-info/", name+"-"+version+"-"+tag+".whl"
	metadata = cmp.Or(files[info+"METADATA"], metadata)
	all := map[string]string{info + "WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: " + tag + "\n", info + "RECORD": "", info + "METADATA": metadata}
	maps.Copy(all, files)
	x.AddZip(wheel, all)
	x.Change(wheel, func(f *File) { f.Metadata = metadata })
	return wheel
}

// AddZip adds any zip, such as a source distribution.
func (x *Index) AddZip(name string, files map[string]string) {
	var archive bytes.Buffer
	writer := zip.NewWriter(&archive)
	for name, text := range files {
		file, err := writer.Create(name)
		x.must(err)
		_, _ = io.WriteString(file, text) // Close reports it
	}
	x.must(writer.Close())
	x.add(name, archive.Bytes())
}

// AddSource adds a source distribution with a PKG-INFO and other files, and returns its name.
func (x *Index) AddSource(name, version string, files map[string]string) string {
	all := map[string]string{"PKG-INFO": "Metadata-Version: 2.1\nName: " + name + "\nVersion: " + version + "\n"}
	maps.Copy(all, files)
	var archive bytes.Buffer
	zipper := gzip.NewWriter(&archive)
	writer, top := tar.NewWriter(zipper), name+"-"+version
	for name, text := range all {
		x.must(writer.WriteHeader(&tar.Header{Name: top + "/" + name, Mode: 0o644, ModTime: time.Now(), Size: int64(len(text))}))
		_, _ = io.WriteString(writer, text) // Close reports it
	}
	x.must(cmp.Or(writer.Close(), zipper.Close()))
	x.add(top+".tar.gz", archive.Bytes())
	return top + ".tar.gz"
}

func (x *Index) must(err error) {
	if err != nil {
		x.t.Fatal(err)
	}
}

func (x *Index) add(name string, content []byte) {
	x.Change(name, func(f *File) { *f = File{Content: content, SHA256: fmt.Sprintf("%x", sha256.Sum256(content))} })
}

// Change alters a file, or what the index says of it.
func (x *Index) Change(name string, change func(*File)) {
	x.mu.Lock()
	defer x.mu.Unlock()
	f := x.files[name]
	change(&f)
	x.files[name] = f
}

// File returns a file by its name.
func (x *Index) File(name string) File {
	x.mu.Lock()
	defer x.mu.Unlock()
	return x.files[name]
}

// Downloads returns the names of the files that have been fetched.
func (x *Index) Downloads() []string {
	x.mu.Lock()
	defer x.mu.Unlock()
	return append([]string(nil), x.asked...)
}
