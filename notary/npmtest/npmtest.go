// Package npmtest runs an npm registry and file host on loopback, for tests.
package npmtest

import (
	"archive/tar"
	"bytes"
	"cmp"
	"compress/gzip"
	"crypto/sha512"
	"encoding/base64"
	"encoding/pem"
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

// Server is a registry over TLS. It stops when its test ends.
type Server struct {
	URL    string
	CAFile string // the certificate to trust, as PEM

	t        testing.TB
	requests atomic.Int64

	mu       sync.Mutex
	files    map[string][]byte
	packages map[string]*document
	failures map[string][]int
	private  map[string]string // the Authorization that a path prefix needs
	logins   map[string]string
}

// Package is one version to publish.
type Package struct {
	Files    map[string]string // package.json among them
	Metadata string            // a JSON object whose members replace package.json's in the registry's document
}

type manifest map[string]jsontext.Value

type document struct {
	Tags     map[string]string   `json:"dist-tags"`
	Versions map[string]manifest `json:"versions"`
}

var installEvent = regexp.MustCompile(`"(pre|post)?install"`)

// NewServer starts an empty registry.
func NewServer(t testing.TB) *Server {
	t.Helper()
	s := &Server{t: t, files: map[string][]byte{}, packages: map[string]*document{}, failures: map[string][]int{}}
	s.private, s.logins = map[string]string{}, map[string]string{}
	server := httptest.NewTLSServer(s)
	t.Cleanup(server.Close)
	s.URL, s.CAFile = server.URL, filepath.Join(t.TempDir(), "ca.pem")
	certificate := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})
	if err := os.WriteFile(s.CAFile, certificate, 0o644); err != nil {
		t.Fatal(err)
	}
	return s
}

// Publish adds a version and tags it latest.
func (s *Server) Publish(p Package) (tarballURL string) {
	s.t.Helper()
	m := manifest{}
	for _, source := range []string{p.Files["package.json"], p.Metadata} {
		if source == "" {
			continue
		}
		if err := json.Unmarshal([]byte(strings.TrimPrefix(source, "\ufeff")), &m, jsontext.AllowDuplicateNames(true)); err != nil {
			s.t.Fatalf("publishing %s: %v", source, err)
		}
	}
	var name, version string
	if json.Unmarshal(m["name"], &name) != nil || json.Unmarshal(m["version"], &version) != nil {
		s.t.Fatal("a package needs a name and a version to be published")
	}
	if installEvent.Match(m["scripts"]) {
		m["hasInstallScript"] = jsontext.Value("true")
	}
	if _, has := p.Files["npm-shrinkwrap.json"]; has && m["_hasShrinkwrap"] == nil {
		m["_hasShrinkwrap"] = jsontext.Value("true")
	}
	tarball := Tarball(p.Files)
	tarballURL = s.Serve(fmt.Sprintf("/%s/-/%s-%s.tgz", name, path.Base(name), version), tarball)
	if m["dist"] == nil {
		sum := sha512.Sum512(tarball)
		m["dist"] = fmt.Appendf(nil, `{"tarball":%q,"integrity":"sha512-%s"}`, tarballURL, base64.StdEncoding.EncodeToString(sum[:]))
	}

	s.mu.Lock()
	defer s.mu.Unlock()
	if s.packages[name] == nil {
		s.packages[name] = &document{Tags: map[string]string{}, Versions: map[string]manifest{}}
	}
	s.packages[name].Versions[version] = m
	s.packages[name].Tags["latest"] = version
	return tarballURL
}

// Tag points a dist-tag of a published package at a version.
func (s *Server) Tag(name, tag, version string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.packages[name].Tags[tag] = version
}

// Serve hosts content at path, in place of whatever was there.
func (s *Server) Serve(path string, content []byte) (url string) {
	path = "/" + strings.TrimPrefix(path, "/")
	s.mu.Lock()
	defer s.mu.Unlock()
	s.files[path] = content
	return s.URL + path
}

// Fail answers the next requests for path with these statuses, one each. A status of 0 breaks the answer off.
func (s *Server) Fail(path string, statuses ...int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.failures[path] = statuses
}

func (s *Server) nextFailure(path string) (status int, ok bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	statuses := s.failures[path]
	if len(statuses) == 0 {
		return 0, false
	}
	s.failures[path] = statuses[1:]
	return statuses[0], true
}

// Requests counts the requests so far.
func (s *Server) Requests() int { return int(s.requests.Load()) }

// RequireLogin answers 401 for whatever exists under a path prefix, unless the request has this Authorization.
func (s *Server) RequireLogin(prefix, authorization string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.private[prefix] = authorization
}

// Logins returns the last Authorization that came for each path, and forgets them.
func (s *Server) Logins() map[string]string {
	s.mu.Lock()
	defer s.mu.Unlock()
	defer clear(s.logins)
	return maps.Clone(s.logins)
}

func (s *Server) admits(r *http.Request) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.logins[r.URL.Path] = r.Header.Get("Authorization")
	for prefix, authorization := range s.private {
		if strings.HasPrefix(r.URL.Path, prefix) && r.Header.Get("Authorization") != authorization {
			return false
		}
	}
	return true
}

func (s *Server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	s.requests.Add(1)
	admitted := s.admits(r)
	if status, fails := s.nextFailure(r.URL.Path); fails {
		w.Header().Set("Content-Length", "1") // which is never sent
		w.WriteHeader(cmp.Or(status, http.StatusOK))
	} else if body, ok := s.find(r); ok && admitted {
		_, _ = w.Write(body)
	} else if ok {
		w.WriteHeader(http.StatusUnauthorized)
	} else {
		http.NotFound(w, r)
	}
}

func (s *Server) find(r *http.Request) ([]byte, bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if content, ok := s.files[r.URL.Path]; ok {
		return content, true
	}
	name := strings.TrimPrefix(r.URL.Path, "/")
	var found any
	if doc := s.packages[name]; doc != nil {
		found = doc
		if strings.Contains(r.Header.Get("Accept"), "vnd.npm.install-v1") {
			found = doc.abbreviated()
		}
	} else if doc := s.packages[path.Dir(name)]; doc != nil && doc.Versions[path.Base(name)] != nil {
		found = doc.Versions[path.Base(name)]
	}
	body, err := json.Marshal(found)
	return body, found != nil && err == nil
}

// abbreviated leaves out the scripts and more, as the public registry's short form does.
func (d *document) abbreviated() document {
	short := document{Tags: d.Tags, Versions: map[string]manifest{}}
	for version, m := range d.Versions {
		short.Versions[version] = maps.Clone(m)
		for _, member := range []string{"scripts", "config", "libc"} {
			delete(short.Versions[version], member)
		}
	}
	return short
}

// Tarball packs files under package/, always to the same bytes. A file that
// starts with #! is executable.
func Tarball(files map[string]string) []byte {
	var packed bytes.Buffer
	compressor := gzip.NewWriter(&packed)
	w := tar.NewWriter(compressor)
	for _, name := range slices.Sorted(maps.Keys(files)) {
		header := &tar.Header{Name: "package/" + name, Mode: 0o644, Size: int64(len(files[name]))}
		if strings.HasPrefix(files[name], "#!") {
			header.Mode = 0o755
		}
		if err := w.WriteHeader(header); err != nil {
			panic(err)
		}
		_, _ = w.Write([]byte(files[name]))
	}
	w.Close()
	compressor.Close()
	return packed.Bytes()
}
