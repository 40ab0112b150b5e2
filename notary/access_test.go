package notary

import (
	"bytes"
	"cmp"
	"crypto/sha1"
	"crypto/sha256"
	"fmt"
	"io/fs"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/go-json-experiment/json"
	"github.com/prometheus/client_golang/prometheus"

	"mcpgate/host/runner/wheels/wheelstest"
	"mcpgate/internal/testkit"
	"mcpgate/notary/fetch"
	"mcpgate/notary/npmtest"
)

// Every secret of these tests has the marker in it.
const marker = "s3cret"

// A company has a public registry, and one for @corp that wants a login.
type company struct {
	*Notary
	public, private *npmtest.Server
	privateTarball  string
	config          Config
	log             bytes.Buffer
}

func newCompany(t *testing.T, r Runner, script string) *company {
	c := &company{public: npmtest.NewServer(t), private: npmtest.NewServer(t)}
	c.private.RequireLogin("/", "Bearer token-"+marker)
	c.publishPrivate(script, marker)

	host := strings.TrimPrefix(c.private.URL, "https:")
	npmrc := testkit.WriteFile(t, t.TempDir(), "npmrc", "@corp:registry=https:"+host+"\n"+host+"/:_authToken=token-"+marker)
	t.Setenv("npm_config_registry", c.public.URL)
	t.Setenv("NPM_CONFIG_REGISTRY", c.public.URL)
	c.config = Config{
		Keys: Keys{StateDir: t.TempDir(), Issuer: "test"}, Npmrc: npmrc, LoginsFor: []string{"full_name=Zoë B", "team=platform"},
		Allow: []string{"127.0.0.1"}, CAFile: c.public.CAFile, CacheMiB: 1,
		Log: slog.New(slog.NewTextHandler(&c.log, &slog.HandlerOptions{Level: slog.LevelDebug})), Metrics: prometheus.NewRegistry(),
	}
	c.Notary = must(New(t.Context(), c.config, r))
	return c
}

func (c *company) publishPrivate(script, signature string) {
	content := map[string]string{
		"package.json": fmt.Sprintf(`{"name":"@corp/lib","version":"1.0.0","scripts":{"install":%q}}`, script), "index.js": "// trade-secret",
	}
	tarball := npmtest.Tarball(content)
	c.privateTarball = c.private.Serve("files/lib.tgz", tarball)
	c.private.Publish(npmtest.Package{Files: content, Metadata: fmt.Sprintf(`{"dist":{"tarball":"%s?signature=%s","shasum":"%x"}}`, c.privateTarball, signature, sha1.Sum(tarball))})
}

var member = http.Header{"X-Mcpgate-Actor-Team": {"platform"}}

func (n *Notary) checkAs(caller http.Header, r Request) Result {
	request, response := httptest.NewRequest(http.MethodPost, "/public/sandbox/check", bytes.NewReader(must(json.Marshal(r)))), httptest.NewRecorder()
	request.Header = caller
	n.Handler().ServeHTTP(response, request)
	var answer data[Result]
	return *must(&answer.Data, json.Unmarshal(response.Body.Bytes(), &answer))
}

func TestALoginLeavesNoTrace(t *testing.T) {
	c := newCompany(t, realRunner(t, 0), "env; cat $npm_config_userconfig $npm_config_globalconfig ../../.package-lock.json ../../../package.json; true")
	result := c.mustCheck(t, Request{Package: "@corp/lib"})
	if !result.Checked || !strings.Contains(result.Output, "npm_package_resolved=") {
		t.Fatalf("got %v", result)
	}
	traces := map[string]string{
		"result": string(must(json.Marshal(result))), "error": c.mustCheck(t, Request{Package: "@corp/absent"}).Reason,
		"metrics": fmt.Sprint(must(c.config.Metrics.(*prometheus.Registry).Gather())), "log": c.log.String(),
	}
	_ = filepath.WalkDir(c.config.Keys.StateDir, func(name string, _ fs.DirEntry, _ error) error {
		content, _ := os.ReadFile(name)
		traces[name] = string(content)
		return nil
	})
	for place, text := range traces {
		if strings.Contains(text, marker) || strings.Contains(text, strings.TrimPrefix(c.private.URL, "https://")) {
			t.Errorf("%s has a secret or the registry's address: %s", place, text)
		}
	}
}

func TestANewSignatureOnATarballsURLKeepsItsRecord(t *testing.T) {
	c := newCompany(t, newCountingRunner(), "true")
	c.mustCheck(t, Request{Package: "@corp/lib"})
	c.publishPrivate("true", "another")
	c.config.Metrics = nil
	if got := must(New(t.Context(), c.config, c.runner)).mustCheck(t, Request{Package: "@corp/lib"}); !got.Cached {
		t.Errorf("got %v", got)
	}
}

func TestWhoMayCheckAPrivatePackage(t *testing.T) {
	r := newCountingRunner()
	c := newCompany(t, r, "true")
	private := Request{Package: "@corp/lib"}
	for _, caller := range []http.Header{member, {"X-Mcpgate-Actor-Full-Name": {"Zo%C3%AB%20B"}}} {
		if got := c.checkAs(caller, private); !got.Checked {
			t.Fatalf("%v: got %v", caller, got)
		}
	}

	absent := strings.ReplaceAll(c.checkAs(nil, Request{Package: "@corp/absent"}).String(), "@corp/absent", "@corp/lib")
	for _, stranger := range []http.Header{nil, {"X-Mcpgate-Actor-Id": {"platform"}}, {"X-Mcpgate-Actor-Team": {"platform2"}}} {
		if got := c.checkAs(stranger, private); got.String() != absent {
			t.Errorf("%v can tell it from an absent one:\n%v\n%v", stranger, got, absent)
		}
	}
	c.private.Logins()
	for _, caller := range []http.Header{nil, member} {
		got, none := c.checkAs(caller, Request{ArtifactRef: c.privateTarball}), c.checkAs(caller, Request{ArtifactRef: c.privateTarball + "x"})
		if got.Checked || got.Reason != none.Reason {
			t.Errorf("by its URL: got %v and %v", got, none)
		}
	}
	c.mustCheck(t, Request{ArtifactRef: c.privateTarball})
	for path, login := range c.private.Logins() {
		if login != "" {
			t.Errorf("an artifactRef took the login to %s", path)
		}
	}

	c.loginsFor = nil
	if got := c.checkAs(member, private); got.Checked {
		t.Errorf("a login was used although the operator named no one: %v", got)
	}
}

func TestAPublicPackageCannotPullInAPrivateOne(t *testing.T) {
	r := newCountingRunner()
	c := newCompany(t, r, "true")
	for _, kind := range []string{"dependencies", "optionalDependencies"} {
		name := strings.ToLower(kind)
		url := c.public.Publish(npmtest.Package{Files: map[string]string{
			"package.json": fmt.Sprintf(`{"name":%q,"version":"1.0.0",%q:{"alias":"npm:@corp/lib@1"}}`, name, kind),
		}})
		for _, request := range []Request{{Package: name}, {ArtifactRef: url}} {
			expectNothing := func(when string) {
				for _, caller := range []http.Header{nil, member} {
					if got := c.checkAs(caller, request); got.outcome() != "manual_review dependencies_unavailable" || len(got.Dependencies) > 0 {
						t.Errorf("%s of %s, %v: got %v", when, cmp.Or(request.Package, url), caller, got)
					}
				}
			}
			runs := r.runs.Load()
			r.release = make(chan struct{})
			var operator sync.WaitGroup
			operator.Go(func() {
				if got := c.mustCheck(t, request); len(got.Dependencies) != 1 {
					t.Errorf("the operator got %v", got)
				}
			})
			testkit.Eventually(t, "the operator's run", func() bool { return r.runs.Load() > runs })
			expectNothing("during the operator's check")
			close(r.release)
			operator.Wait()
			expectNothing("after the operator's check")
		}
	}
}

func TestAPrivatePythonIndex(t *testing.T) {
	wheels, index, r := wheelstest.NewIndex(t), npmtest.NewServer(t), newCountingRunner()
	name := wheels.AddWheel("lib", "1.0", map[string]string{"lib.py": ""})
	wheel := wheels.File(name).Content
	index.Serve("files/"+name, wheel)
	index.Serve("simple/lib/", fmt.Appendf(nil, `<a href="../../files/%s#sha256=%x"></a>`, name, sha256.Sum256(wheel)))
	index.RequireLogin("/", fetch.Basic("operator", "hunter2"))
	r.info = must(realRunner(t, 0).Info(t.Context()))
	bare, request := index.URL+"/simple", Request{Package: "pypi:lib==1.0"}
	start := func(indexURL, netrc string) *Notary {
		t.Setenv("PIP_INDEX_URL", indexURL)
		return must(New(t.Context(), Config{
			Keys: Keys{StateDir: t.TempDir(), Issuer: "test"}, Netrc: testkit.WriteFile(t, t.TempDir(), "netrc", netrc), LoginsFor: []string{"team=platform"},
			CAFile: index.CAFile, CacheMiB: 1, Log: slog.New(slog.DiscardHandler),
		}, r))
	}
	for _, n := range []*Notary{start(strings.Replace(bare, "//", "//operator:hunter2@", 1), ""), start(bare, "machine 127.0.0.1 login operator password hunter2")} {
		if got := n.checkAs(member, request); !got.Checked || strings.Contains(got.String(), "hunter2") {
			t.Errorf("a member got %v", got)
		}
		absent := strings.ReplaceAll(n.checkAs(nil, Request{Package: "pypi:absent==1.0"}).String(), "absent", "lib")
		if got := n.checkAs(nil, request); got.String() != absent {
			t.Errorf("a stranger can tell it from an absent one:\n%v\n%v", got, absent)
		}
	}
	testkit.Contains(t, start(bare, "default login operator password hunter2").mustCheck(t, request).Reason, "401", "~/.netrc")
	testkit.Contains(t, start("http://index.invalid/simple", "").mustCheck(t, request).Reason, "pip's settings", "https")
}

func TestAnAudienceHasNoWildcardAndNoEmptyValue(t *testing.T) {
	for _, entry := range []string{"", "*", "alice", "id=*", "team=", "team= ", "=a"} {
		if _, err := parseAudience([]string{entry}); err == nil {
			t.Errorf("%q was accepted", entry)
		}
	}
}
