package notary

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/go-json-experiment/json"

	"mcpgate/internal/testkit"
	"mcpgate/notary/npmtest"
	"mcpgate/notary/record"
	"mcpgate/sandbox"
	"mcpgate/sandbox/runner"
)

func TestMain(m *testing.M) {
	sandbox.Init()
	m.Run()
}

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

// newNotary returns a notary over a registry of the test's own.
func newNotary(t testing.TB, r Runner) (*Notary, *npmtest.Server) {
	server, dir := npmtest.NewServer(t), t.TempDir()
	n := must(New(t.Context(), Config{
		Keys:     Keys{StateDir: dir, Issuer: "test"},
		Registry: server.URL, Allow: []string{"127.0.0.1"}, CAFile: server.CAFile, CacheMiB: 1, Log: slog.New(slog.DiscardHandler),
	}, r))
	n.registry.RetryWaits = []time.Duration{0, 0}
	return n, server
}

// realRunner starts the sandbox. Where there can be none the test is skipped, except in CI.
func realRunner(t testing.TB, stepTime time.Duration) Runner {
	l := must(net.Listen("unix", filepath.Join(testkit.ShortTempDir(t), "runner")))
	stopped := make(chan error, 1)
	go func() {
		stopped <- runner.Serve(t.Context(), t.Context(), l, runner.Options{Limits: sandbox.Limits{StepTime: stepTime}})
	}()
	t.Cleanup(func() {
		if err := <-stopped; err != nil {
			t.Error(err)
		}
	})
	client := runner.NewClient(l.Addr().String())
	if info := must(client.Info(t.Context())); info.Unavailable != "" || info.Node == "" || info.Python == "" {
		testkit.SkipOutsideCI(t, "this test needs the sandbox, node and python3: %+v", info)
	}
	return client
}

func (n *Notary) mustCheck(t testing.TB, r Request) Result {
	t.Helper()
	result, err := n.Check(t.Context(), r, func(string) {})
	if err != nil {
		t.Error(err)
	}
	return result
}

func (r Result) outcome() string {
	if !r.Checked {
		return "unchecked " + r.ReasonCode
	}
	return string(r.Verdict) + " " + r.ReasonCode
}

func (r Result) String() string {
	r.Signed = record.Signed{}
	return string(must(json.Marshal(r)))
}

// countingRunner is a fake that runs nothing, for tests of the signer alone.
type countingRunner struct {
	runs    atomic.Int32
	release chan struct{} // if set, runs wait for it
	fail    error
	info    runner.Info
}

func newCountingRunner() *countingRunner {
	return &countingRunner{info: runner.Info{Sandbox: "none at all", Node: "22.0.0"}}
}

func (r *countingRunner) Info(context.Context) (runner.Info, error) { return r.info, nil }

func (r *countingRunner) Run(_ context.Context, job runner.Job) (runner.Report, error) {
	r.runs.Add(1)
	if r.release != nil {
		<-r.release
	}
	return runner.Report{Steps: make([]sandbox.StepResult, len(job.Steps))}, r.fail
}

func plain(name string) npmtest.Package {
	return npmtest.Package{Files: map[string]string{"package.json": `{"name":"` + name + `","version":"1.0.0"}`, "index.js": ""}}
}

func TestTheCache(t *testing.T) {
	r := newCountingRunner()
	n, server := newNotary(t, r)
	url := server.Publish(plain("a"))
	first := n.mustCheck(t, Request{Package: "a"})
	expect := func(when string, request Request, cached bool) Result {
		t.Helper()
		before := r.runs.Load()
		got := n.mustCheck(t, request)
		if ran := r.runs.Load() > before; got.Cached != cached || ran == cached {
			t.Fatalf("%s: cached %v, ran %v", when, got.Cached, ran)
		}
		return got
	}

	n.cache = must(openCache(n.cache.dir, 1<<20))
	again := expect("after a restart", Request{Package: " a@^1 "}, true)
	again.Cached = false
	if string(must(json.Marshal(again))) != string(must(json.Marshal(first))) {
		t.Errorf("the record changed:\n%v\n%v", first, again)
	}
	if err := n.keys.Rotate(); err != nil {
		t.Fatal(err)
	}
	expect("after a rotation", Request{Package: "a"}, true)
	if err := n.keys.Revoke(first.Attestation.KeyID, ""); err != nil {
		t.Fatal(err)
	}
	if got := expect("after a revocation", Request{Package: "a"}, false); got.Attestation.KeyID == first.Attestation.KeyID {
		t.Error("signed with the revoked key")
	}
	expect("by URL, without the registry's scripts", Request{ArtifactRef: url}, false)

	script := Request{ArtifactRef: server.Serve("/a.js", []byte("1"))}
	expect("a new script", script, false)
	expect("the same script", script, true)
	server.Serve("/a.js", []byte("2"))
	r.fail = errors.New("the runner died")
	if got := expect("other bytes", script, false); got.outcome() != "manual_review run_incomplete" {
		t.Error(got)
	}
	expect("after an inconclusive run", script, false)
}

func TestCacheStaysUnderItsSizeLimit(t *testing.T) {
	cache := must(openCache(t.TempDir(), 10_000))
	result := Result{Findings: &record.Findings{}, Notes: &Notes{Output: strings.Repeat("x", 1000)}}
	for i := range 30 {
		if err := cache.put(hashedName(i), result, nil); err != nil {
			t.Fatal(err)
		}
	}
	_, last := cache.get(hashedName(29))
	if _, size := cache.files(); size > 10_000 || !last {
		t.Errorf("%d bytes; newest kept: %v", size, last)
	}
}

func TestFourRunAtOnce(t *testing.T) {
	r := newCountingRunner()
	r.release = make(chan struct{})
	n, server := newNotary(t, r)
	n.slotWait = 200 * time.Millisecond
	script := func(i int) Request { return Request{ArtifactRef: server.Serve(fmt.Sprintf("/%d.js", i), []byte("1"))} }

	var checks sync.WaitGroup
	for i := range 2 * runSlots { // each twice, and equal checks share a run
		checks.Go(func() {
			if got := n.mustCheck(t, script(i/2)); got.outcome() != "approved ran_ok" {
				t.Error(got)
			}
		})
	}
	testkit.Eventually(t, "every slot is in use", func() bool { return r.runs.Load() >= runSlots || t.Failed() })
	if got := n.mustCheck(t, script(9)); got.outcome() != "unchecked runner_busy" || got.Attestation.Signature != "" {
		t.Error(got)
	}
	close(r.release)
	checks.Wait()
	if r.runs.Load() != runSlots {
		t.Errorf("%d runs", r.runs.Load())
	}
}

func TestWithoutASandboxNothingRuns(t *testing.T) {
	r := newCountingRunner()
	r.info = runner.Info{Unavailable: "the kernel has no Landlock"}
	for _, unable := range []Runner{r, runner.NewClient(filepath.Join(t.TempDir(), "absent"))} {
		n, server := newNotary(t, unable)
		server.Publish(plain("a"))
		n.mustCheck(t, Request{Package: "a"})
		got := n.mustCheck(t, Request{Package: "a"})
		if got.outcome() != "manual_review trace_unavailable" || got.Ran || got.Cached || r.runs.Load() != 0 || !strings.Contains(got.NotRunReason, "no sandbox") {
			t.Error(got)
		}
	}
}

func TestAPrivateRegistryIsNotNamed(t *testing.T) {
	n, server := newNotary(t, newCountingRunner())
	host := strings.TrimPrefix(server.URL, "https://")
	server.Publish(plain("a"))
	for name, tarball := range map[string]string{"lost": server.URL + "/token/lost.tgz", "locked": "https://me:token@" + host + "/a.tgz"} {
		broken := plain(name)
		broken.Metadata = fmt.Sprintf(`{"dist":{"tarball":%q,"shasum":"00"}}`, tarball)
		server.Publish(broken)
	}
	dependent := plain("dependent")
	dependent.Metadata = `{"dependencies":{"lost":"1"}}`
	server.Publish(dependent)
	for _, name := range []string{"a", "lost", "locked", "dependent", "absent"} {
		got := n.mustCheck(t, Request{Package: name})
		if all := got.String() + got.Attestation.Payload; strings.Contains(all, host) || strings.Contains(all, "token") || !strings.Contains(got.ArtifactRef, name) {
			t.Error(all)
		}
	}
}

func TestWhatIsNotRun(t *testing.T) {
	r := newCountingRunner()
	n, server := newNotary(t, r)
	data := []byte("a,b\n1,2\n")
	for url, want := range map[string]string{
		server.Serve("/data.csv", data):                                         "notarized not_code",
		server.Serve("/tool", []byte("\x7fELF")):                                "manual_review unsupported_code",
		server.Serve("/tool.txt", []byte("#!/usr/bin/perl")):                    "manual_review unsupported_code",
		server.Serve("/broken.tgz", []byte("<html>")):                           "manual_review extract_failed",
		server.Serve("/x", npmtest.Tarball(map[string]string{"README": ""})):    "manual_review no_manifest",
		server.Serve("/y", npmtest.Tarball(map[string]string{"../../out": ""})): "manual_review extract_failed",
		server.URL + "/absent.js":                                               "unchecked fetch_failed",
		strings.Replace(server.URL, "https", "http", 1) + "/data.csv":           "unchecked fetch_failed",
	} {
		got := n.mustCheck(t, Request{ArtifactRef: url})
		if got.outcome() != want || (got.Attestation.Signature != "") != got.Checked || r.runs.Load() != 0 {
			t.Errorf("%s: want %s, got %v", url, want, got)
		} else if want == "notarized not_code" && got.ContentSHA256 != fmt.Sprintf("%x", sha256.Sum256(data)) {
			t.Error(got)
		}
	}
	for _, request := range []Request{{}, {Package: " "}, {Package: "a", ArtifactRef: server.URL}} {
		if _, err := n.Check(t.Context(), request, func(string) {}); !errors.Is(err, ErrRequest) {
			t.Errorf("%+v: %v", request, err)
		}
	}
}
