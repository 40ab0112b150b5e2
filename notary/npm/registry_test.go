package npm

import (
	"crypto/sha1"
	"encoding/base64"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"testing"
	"time"

	"mcpgate/notary/fetch"
	"mcpgate/notary/install"
	"mcpgate/notary/npmtest"
)

func guarded(t *testing.T, caFile string) *fetch.Client {
	client, err := fetch.New(fetch.Options{CAFile: caFile})
	if err != nil {
		t.Fatal(err)
	}
	return client
}

func connect(t *testing.T, url, caFile string) *Registry {
	r, err := NewRegistry(url, nil, guarded(t, caFile))
	if err != nil {
		t.Fatal(err)
	}
	r.RetryWaits = []time.Duration{0, 0}
	return r
}

// publish takes lines such as `a@1.0.0 "dependencies":{"b":"1"}`.
func publish(t *testing.T, lines ...string) (*npmtest.Server, *Registry) {
	server := npmtest.NewServer(t)
	for _, line := range lines {
		id, members, _ := strings.Cut(line, " ")
		name, version := splitName(id)
		manifest := fmt.Sprintf(`{"name":%q,"version":%q}`, name, version)
		server.Publish(npmtest.Package{Files: map[string]string{"package.json": manifest}, Metadata: "{" + members + "}"})
	}
	return server, connect(t, server.URL, server.CAFile)
}

func TestResolve(t *testing.T) {
	server, r := publish(t,
		"a@1.0.0", "a@1.9.0", "a@1.10.0", `a@1.11.0 "deprecated":"no"`, `a@1.12.0 "engines":{"node":">=99"}`, "a@2.1.0", "a@3.0.0-rc.1", "a@2.0.0",
		"@s/b@1.0.0", `@s/b@2.0.0 "engines":{"node":">=99"}`, "npm@1.0.0", "old@1.0.0", `old@2.0.0 "engines":{"npm":"<7"}`, "early@1.0.0-rc.1")
	server.Tag("a", "next", "3.0.0-rc.1")
	for spec, want := range map[string]string{
		"a":                     "a@2.0.0",
		"a@":                    "a@2.0.0",
		"a@^2":                  "a@2.0.0",
		"a@>2.0.0":              "a@2.1.0",
		"a@1.x":                 "a@1.10.0",
		"a@>=1.11 <2":           "a@1.11.0",
		"a@~1.12":               "a@1.12.0",
		"a@v1.11.0":             "a@1.11.0",
		"a@next":                "a@3.0.0-rc.1",
		"old":                   "old@1.0.0",
		"early":                 "early@1.0.0-rc.1",
		"@s/b":                  "@s/b@1.0.0",
		"@s/b@latest":           "@s/b@2.0.0",
		"other@npm:@s/b@2":      "@s/b@2.0.0",
		" npm:a@1.0.0\n":        "a@1.0.0",
		`npm install -D "a@<2"`: "a@1.10.0",
		"$ npm i a --save-dev":  "a@2.0.0",
		"npm":                   "npm@1.0.0",

		"missing":                   "no package named missing",
		"a@4":                       `no version that matches "4"`,
		"a@1.0.1":                   `no version "1.0.1"`,
		"a@beta":                    `no tag "beta"`,
		"a@what is this":            "not a version, range or tag",
		"a npm":                     "not the name of one npm package",
		"":                          "not the name",
		"@s/..":                     "not the name",
		"a?b":                       "not the name",
		"user/repo":                 "not git, file or URL",
		"../a":                      "not git, file or URL",
		"a.tgz":                     "not git, file or URL",
		"git@a.test:user/repo.git":  "not git, file or URL",
		"https://me:pw@a.test/a":    "not git, file or URL",
		"a@git+ssh://a.test/a.git":  "not git, file or URL",
		strings.Repeat("a", 100000): "longer than",
	} {
		rel, err := r.Resolve(t.Context(), spec, "v22.1.0")
		if got := rel.Manifest.Name + "@" + rel.Manifest.Version; got != want && (err == nil || !strings.Contains(err.Error(), want)) {
			t.Errorf("%.40q: got %s, %v; want %s", spec, got, err, want)
		}
	}
}

func TestResolveGivesScriptsAndRemembersThem(t *testing.T) {
	server, r := publish(t, `a@1.0.0 "scripts":{"install":"make"}`)
	for range 2 {
		rel, err := r.Resolve(t.Context(), "a", "")
		if err != nil || rel.Manifest.Scripts["install"] != "make" || server.Requests() != 2 {
			t.Errorf("got %v, %v after %d requests", rel.Manifest.Scripts, err, server.Requests())
		}
	}
}

func TestPlainRegistryUnderAPathWithoutSingleVersions(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		scripts := `{"install":"make"}`
		if r.Header.Get("Accept") == acceptAbbreviated {
			scripts = "null"
		}
		if r.RequestURI != "/npm/@s%2fa" {
			w.WriteHeader(http.StatusNotFound)
		}
		fmt.Fprintf(w, `{"versions":{"1.0.0":{"scripts":%s,"dist":{"tarball":"unused"}}}}`, scripts)
	}))
	defer server.Close()
	rel, err := connect(t, server.URL+"/npm", "").Resolve(t.Context(), "@s/a", "")
	if err != nil || rel.Manifest.Scripts["install"] != "make" {
		t.Errorf("got %v, %v", rel.Manifest.Scripts, err)
	}
}

func TestAScopeIsAskedOnlyOfItsOwnRegistry(t *testing.T) {
	main, _ := publish(t, "@corp/a@9.0.0", "@corp/b@9.0.0", "@other/a@9.0.0")
	corp, _ := publish(t, "@corp/a@1.0.0")
	r, err := NewRegistry(main.URL, map[string]string{"@corp": corp.URL}, guarded(t, main.CAFile))
	if err != nil {
		t.Fatal(err)
	}
	for name, want := range map[string]string{"@corp/a": "1.0.0", "@corp/b": "", "@other/a": "9.0.0"} {
		rel, err := r.Resolve(t.Context(), name, "")
		if err == nil {
			_, err = r.Download(t.Context(), rel, t.TempDir())
		}
		if rel.Manifest.Version != want || (err == nil) != (want != "") {
			t.Errorf("%s: got %q, %v; want %q", name, rel.Manifest.Version, err, want)
		}
	}
}

func TestRefShowsOnlyThePublicRegistry(t *testing.T) {
	const public = publicRegistry + "@s/a/-/a-1.0.0.tgz"
	for tarball, want := range map[string]string{public: public, "https://npm.corp.test/token/a.tgz": "pkg:npm/%40s/a@1.0.0"} {
		if got := (Release{Manifest: Manifest{Name: "@s/a", Version: "1.0.0"}, Tarball: tarball}).Ref(); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

func TestNewRegistryRefuses(t *testing.T) {
	for _, url := range []string{"", "a.test", "http://a.test", "ftp://localhost", "http://me:secret@a.test", "https://me:secret#@a.test"} {
		if _, err := NewRegistry(url, nil, guarded(t, "")); err == nil || strings.Contains(err.Error(), "secret") {
			t.Errorf("%q: got %v", url, err)
		}
	}
}

func TestDownload(t *testing.T) {
	content := []byte("tarball")
	sum := sha1.Sum(content)
	shasum, sri := fmt.Sprintf(`"shasum":"%x"`, sum), "sha1-"+base64.StdEncoding.EncodeToString(sum[:])
	server, r := publish(t)
	url, other := server.Serve("a.tgz", content), npmtest.NewServer(t)
	for _, test := range []struct {
		url, hashes string
		want        error
	}{
		{url, shasum, nil},
		{url, `"integrity":"md5-AAAA ` + sri + `"`, nil},
		{url, `"shasum":"00"`, install.ErrIntegrity},
		{url, shasum + `,"integrity":"sha512-AAAA"`, install.ErrIntegrity},
		{url, `"integrity":"sha512-AAAA ` + sri + `"`, install.ErrIntegrity},
		{url, `"shasum":""`, install.ErrNoHash},
		{other.Serve("a.tgz", content), shasum, fetch.ErrNotPublic},
	} {
		rel, _ := parseRelease("a", "1.0.0", fmt.Appendf(nil, `{"dist":{"tarball":%q,%s}}`, test.url, test.hashes))
		dir := t.TempDir()
		_, err := r.Download(t.Context(), rel, dir)
		if kept, _ := os.ReadDir(dir); !errors.Is(err, test.want) || (len(kept) == 1) != (err == nil) {
			t.Errorf("%s: got %v and %d files, want %v", test.hashes, err, len(kept), test.want)
		}
	}
}
