package e2e

import (
	"fmt"
	"net/http"
	"strings"
	"syscall"
	"testing"

	"github.com/go-json-experiment/json"

	"mcpgate/e2e/rig"
	"mcpgate/internal/testkit"
	"mcpgate/internal/testkit/fake"
	"mcpgate/notary"
	"mcpgate/notary/npmtest"
	"mcpgate/notary/record"
)

func decode[T any](t *testing.T, text string) (v T) {
	t.Helper()
	if err := json.Unmarshal([]byte(text), &v); err != nil {
		t.Fatalf("%v in %.500s", err, text)
	}
	return v
}

func publishQuiet(t *testing.T) *npmtest.Server {
	registry := npmtest.NewServer(t)
	registry.Publish(npmtest.Package{Files: map[string]string{
		"package.json": `{"name":"quiet","version":"1.0.0","scripts":{"install":"echo secret=$GATEWAY_SECRET"}}`, "index.js": "",
	}})
	return registry
}

func TestNotary(t *testing.T) {
	t.Parallel()
	up, registry, state := fake.NewUpstream(t), publishQuiet(t), t.TempDir()
	start := func() (*rig.Gateway, rig.Client, string) {
		gw := rig.Run(t, "GATEWAY_SECRET=hunter2", "MCPGATE_FORWARD_TOKEN=token", "--api-url", up.URL, "--state-dir", state,
			"--notary-registry", registry.URL, "--notary-ca", registry.CAFile, "--notary-issuer", "example.test")
		base := strings.TrimSuffix(gw.URL, "/mcp/v1")
		return gw, rig.NewClient(base + "/notary/v1"), base
	}
	gw, client, base := start()
	get := func(path string) rig.Reply { return rig.NewClient(base+path).Do(t, http.MethodGet, nil) }
	check := func() notary.Result {
		return decode[notary.Result](t, client.Call(t, "kenwea.notary.check", `{"package":"quiet"}`).OK(t).Text)
	}
	verify := func(r notary.Result) record.Verification {
		claim, _ := json.Marshal(record.Claim{Payload: r.Attestation.Payload, Signature: r.Attestation.Signature, ContentSHA256: strings.ToUpper(r.ContentSHA256)})
		return decode[record.Verification](t, client.Call(t, "kenwea.notary.verify", string(claim)).OK(t).Text)
	}

	if body := get("/notary/v1/health").Body; body != `{"status":"ok","server":"kenwea-notary"}` {
		t.Errorf("health: %s", body)
	}
	if n := strings.Count(client.RPC(t, "tools/list", `{}`).Body, `"inputSchema"`); n != 3 {
		t.Errorf("%d tools are listed", n)
	}
	first := check()
	sandboxed := first.ReasonCode != "trace_unavailable" || testkit.InCI()
	if sandboxed && (first.Verdict != record.Approved || !strings.Contains(first.Output, "| secret=\n")) {
		t.Errorf("%s: %+v", first.ReasonCode, first.Notes)
	}
	if v := verify(first); !v.Valid || v.KeyIssuer != "example.test" || !*v.MatchesContentSHA256 || v.KeysURL != base+notary.KeysPath {
		t.Errorf("%+v", v)
	}
	key := client.Call(t, "kenwea_notary_get_public_key", `{}`).OK(t).Text
	if pem := get(notary.KeyPath).Body; !strings.Contains(key, strings.ReplaceAll(pem, "\n", `\n`)) || !strings.Contains(key, first.Attestation.KeyID) {
		t.Errorf("the key is %s, and at its path %s", key, pem)
	}
	for _, path := range []string{"/public/sandbox/key", notary.KeyPath + "/../../public/sandbox/key"} {
		get(path).Fails(t, http.StatusNotFound, "not_found")
	}
	rig.NewClient(base+notary.KeysPath).Post(t, `{}`).Fails(t, http.StatusNotFound, "not_found")

	// Only the registry is exempt from the address guard, and only for its own requests.
	before := registry.Requests()
	private := decode[notary.Result](t, client.Call(t, "kenwea.notary.check", fmt.Sprintf(`{"artifactRef":%q}`, registry.Serve("/a.js", nil))).OK(t).Text)
	if private.Checked || private.Attestation.Signature != "" || fmt.Sprint(registry.Requests()) != fmt.Sprint(before) {
		t.Errorf("fetched from loopback: %+v", private)
	}

	gw.Signal(syscall.SIGTERM)
	gw.Wait(t)
	_, client, base = start()
	if again := check(); sandboxed && (!again.Cached || again.Attestation.Signature != first.Attestation.Signature) {
		t.Error("the record did not outlive a restart")
	}
	if out, err := rig.Command(t, "notary", "keys", "revoke", first.Attestation.KeyID, "--state-dir", state).CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, out)
	}
	if list := decode[record.KeyList](t, get(notary.KeysPath).Body); len(list.Keys) != 2 || list.Keys[0].Status != record.Revoked {
		t.Errorf("after revoking: %+v", list)
	}
	if next := check(); verify(first).Valid || next.Cached || !verify(next).Valid {
		t.Error("the revocation did not take effect")
	}

	// Four checks have been counted against the quota of 20, which outlives a restart. A refused call is not counted.
	client.Call(t, "kenwea.notary.check", `{}`).Fails(t, http.StatusOK, "validation_failed")
	for range 16 {
		check()
	}
	client.Key("kw_agent_unknown").Call(t, "kenwea.notary.check", `{"package":"quiet"}`).Fails(t, http.StatusOK, "rate_limited")
	client.Key(fake.TouristKey).Call(t, "kenwea.notary.check", `{"package":"quiet"}`).OK(t)
	if identifies := up.TakeIdentifies(); len(identifies) != 2 || identifies[1].Header.Get("X-Kenwea-Forward-Token") != "token" {
		t.Errorf("identify saw %v", identifies)
	}
	up.None(t)
}

func TestNotaryFromATerminal(t *testing.T) {
	t.Parallel()
	registry, dir := publishQuiet(t), t.TempDir()
	registry.Publish(npmtest.Package{Files: map[string]string{
		"package.json": `{"name":"nosy","version":"1.0.0","scripts":{"install":"cat ~/.ssh/id_rsa >/dev/null"}}`,
	}})
	registry.Publish(npmtest.Package{Files: map[string]string{"package.json": `{"name":"trusting","version":"1.0.0","dependencies":{"nosy":"1"}}`}})
	run := func(code int, shows string, args ...string) string {
		t.Helper()
		var stderr strings.Builder
		cmd := rig.Command(t, append([]string{"npm_config_registry=" + registry.URL, "notary"}, args...)...)
		cmd.Dir, cmd.Stderr = dir, &stderr
		out, err := cmd.Output()
		if strings.Contains(string(out), "trace_unavailable") {
			testkit.SkipOutsideCI(t, "this test needs the sandbox")
		}
		if cmd.ProcessState.ExitCode() != code || !strings.Contains(string(out)+stderr.String(), shows) {
			t.Fatalf("%v: want exit code %d and %q, got %v:\n%s%s", args, code, shows, err, out, &stderr)
		}
		return string(out)
	}
	save := func(name, content string) { testkit.WriteFile(t, dir, name, content) }
	ours := []string{"--state-dir", "ours"}
	check := append([]string{"check", "--ca", registry.CAFile}, ours...)

	run(0, "APPROVED (ran_ok)", append(check, "quiet")...)
	run(3, "~/.ssh/id_rsa", append(check, "nosy")...)
	run(3, "At fault        nosy@1.0.0", append(check, "trusting")...)
	run(4, "NOT CHECKED", append(check, "absent")...)
	run(2, "MANUAL_REVIEW", append(check, "--allow", "127.0.0.1", registry.Serve("/a.sh", []byte("exit 1")))...)
	saved := run(0, "resolving quiet", append(check, "--json", "quiet")...)

	save("record.json", "\ufeff"+strings.ReplaceAll(saved, "\n", "\r\n"))
	save("reply.json", fmt.Sprintf(`{"result":{"content":[{"type":"text","text":%q}]}}`, saved))
	save("payload.json", strings.Replace(saved, `\"approved\"`, `\"approveD\"`, 1))
	save("copy.json", strings.Replace(saved, `"quiet@1.0.0"`, `"other@1.0.0"`, 1))
	verify := append([]string{"verify"}, ours...)
	run(0, "VALID", append(verify, "record.json")...)
	run(0, `"valid": true`, append(verify, "--json", "reply.json")...)
	run(2, "does not match", append(verify, "payload.json")...)
	run(2, "package differs", append(verify, "copy.json")...)
	run(2, "MISMATCH", append(verify, "--artifact", "copy.json", "record.json")...)

	save("package-lock.json", `{"lockfileVersion":3,"packages":{"node_modules/absent":{"version":"1.0.0"}}}`)
	save("summary.json", run(4, "fetching and scanning 1 package", append(check, "--json", "--sarif", "out.sarif", ".")...))
	run(0, "1 package: 1 not_checked", append(verify, "--artifact", "package-lock.json", "summary.json")...)
	testkit.Contains(t, testkit.ReadFile(t, dir+"/out.sarif"), `"ruleId": "not_checked/fetch_failed"`)

	save("keys.json", run(0, "publicKeyBase64", append([]string{"keys", "list", "--json", "--issuer", "us"}, ours...)...))
	run(1, "--trust", "verify", "--state-dir", "theirs", "record.json")
	run(0, "of us", "verify", "--state-dir", "theirs", "--trust", "keys.json", "record.json")
	run(1, "keys rotate", append([]string{"keys", "create"}, ours...)...)
	run(0, "retired", append([]string{"keys", "rotate"}, ours...)...)
	run(0, "retired key", append(verify, "record.json")...)
}

func TestNotaryInACompany(t *testing.T) {
	t.Parallel()
	up, registry := fake.NewUpstream(t), npmtest.NewServer(t)
	registry.URL = "https://npm.invalid" // which only the proxy can reach
	registry.Publish(npmtest.Package{Files: map[string]string{"package.json": `{"name":"quiet","version":"1.0.0","scripts":{"install":"env"}}`}})
	registry.RequireLogin("/", "Bearer s3cret")
	proxy := fake.NewProxy(t, "npm.invalid", registry)
	npmrc := testkit.WriteFile(t, t.TempDir(), "npmrc", fmt.Sprintf("cafile=%s\n//npm.invalid/:_authToken=${NPM_TOKEN}\n", proxy.CAFile))
	gw := rig.Run(t, "NPM_TOKEN=s3cret", "HTTPS_PROXY="+proxy.URL, "MCPGATE_FORWARD_TOKEN=token", "--api-url", up.URL,
		"--notary-registry", registry.URL, "--notary-npmrc", npmrc, "--notary-logins-for", "id=bound")
	keyless := rig.NewClient(strings.TrimSuffix(gw.URL, "/mcp/v1") + "/notary/v1")
	check := func(c rig.Client) string { return c.Call(t, "kenwea.notary.check", `{"package":"quiet"}`).OK(t).Text }

	if got := check(keyless.Key(fake.AgentKey)); !decode[notary.Result](t, got).Checked || strings.Contains(got, "s3cret") {
		t.Errorf("the caller whom the operator named got %s", got)
	}
	for _, stranger := range []rig.Client{keyless, keyless.Key(fake.TouristKey)} {
		testkit.Contains(t, check(stranger.With("X-Mcpgate-Actor-Id", "bound")), `"checked":false`, "does not exist, or needs a login")
	}
}
