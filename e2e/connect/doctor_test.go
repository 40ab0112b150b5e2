package connect

import (
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"mcpgate/e2e/rig"
	"mcpgate/internal/serverjson/registrytest"
	"mcpgate/internal/testkit"
	"mcpgate/internal/testkit/fake"
)

// checkDoctor runs the doctor, and checks that exactly the steps in failed do fail, each with a fix.
func checkDoctor(t *testing.T, key string, args []string, failed string, says ...string) {
	t.Helper()
	report, stderr, code := run(t, "", append([]string{"MCPGATE_API_KEY=" + key, "doctor"}, args...)...)
	var steps []string
	for _, match := range failure.FindAllStringSubmatch(report, -1) {
		steps = append(steps, match[1])
	}
	if strings.Join(steps, ", ") != failed || code != min(len(steps), 1) || stderr != "" || key != "" && strings.Contains(report, key) {
		t.Errorf("exit code %d, want failures in %q:\n%s%s", code, failed, report, stderr)
	}
	testkit.Contains(t, report, says...)
}

var failure = regexp.MustCompile(`(?m)^FAIL  ([\w-]+(?: era)?) .*\n +fix:  \S`)

func TestDoctor(t *testing.T) {
	t.Parallel()
	api, cert := fake.NewUpstream(t), testkit.NewCertificate(t, "127.0.0.1")
	api.Revoke("kw_agent_gone")
	gw := rig.Run(t, "--config", shopConfig(t, api), "--tls-cert", cert.CertFile, "--tls-key", cert.KeyFile)
	closed := httptest.NewServer(nil)
	closed.Close()
	site := httptest.NewServer(fake.Body(http.StatusOK, "text/html", "<h1>Hello</h1>"))
	defer site.Close()
	at := func(from, to string) []string {
		return []string{strings.Replace(gw.URL, from, to, 1), "--ca-file", cert.CertFile}
	}
	good := at("", "")
	calling := func(tool string) []string { return append(at("", ""), "--call", tool) }

	checkDoctor(t, fake.AgentKey, good, "", "name a tool with --call, such as shop.search")
	api.None(t)

	for name, c := range map[string]struct {
		key          string
		args         []string
		failed, says string
	}{
		"healthy":               {fake.AgentKey, calling("shop.search"), "", "ok    key         accepted\nok    tools       3 listed"},
		"no such tool":          {fake.AgentKey, calling("shop.serach"), "call", "give --call a listed tool"},
		"no key":                {"", good, "", "MCPGATE_API_KEY is not set"},
		"refused connection":    {"", []string{closed.URL}, "connection", "start the gateway"},
		"wrong path":            {"", at("/mcp/v1", "/mcp"), "health, 2026 era, 2025 era", "/mcp/v1"},
		"a web site":            {"", []string{site.URL}, "health, 2026 era, 2025 era", "web page"},
		"http to a TLS port":    {"", at("https", "http"), "tls", "write https://"},
		"https to a plain port": {"", []string{strings.Replace(site.URL, "http", "https", 1)}, "tls", "write http://"},
		"untrusted":             {"", []string{gw.URL}, "tls", "--ca-file"},
		"wrong name":            {"", at("127.0.0.1", "localhost"), "tls", "another name"},
		"bad key":               {"kw_agent_typo", good, "key", "the whole key"},
		"revoked key":           {"kw_agent_gone", good, "key", "get a new key"},
		"unexpanded key":        {"${MY_KEY}", good, "key", "nothing expanded"},
		"OAuth":                 {"", at("/mcp/v1", "/oauth"), "sign-in, key", "--auth oauth"},
		"bad token":             {"not.a.token", at("/mcp/v1", "/oauth"), "key", "fresh access token"},
	} {
		t.Run(name, func(t *testing.T) { checkDoctor(t, c.key, c.args, c.failed, c.says) })
	}
	api.One(t)

	t.Run("manifest", func(t *testing.T) {
		keyed, stderr, _ := run(t, "", append([]string{"manifest", "--name=com.example/shop"}, good...)...)
		testkit.Contains(t, keyed, `"description": "A shop for tests"`, `"Bearer {api_key}"`)
		testkit.Contains(t, stderr, "public https://")
		oauth, _, code := run(t, "", append([]string{"manifest", "--name=a/b", "--description=d", "--version=1"}, at("/mcp/v1", "/oauth")...)...)
		if code != 0 || strings.Contains(oauth, "headers") {
			t.Errorf("exit code %d after:\n%s", code, oauth)
		}
		if err := errors.Join(registrytest.Validate([]byte(keyed)), registrytest.Validate([]byte(oauth))); err != nil {
			t.Error(err)
		}
	})

	t.Run("API down", func(t *testing.T) {
		api.Close()
		checkDoctor(t, fake.RestrictedKey, good, "tools", "skip  key", "start the API")
	})
}

func TestDoctorWithoutTheProcessor(t *testing.T) {
	t.Parallel()
	rig.NeedsProcessor(t)
	gw := rig.RunSplit(t, fake.NewUpstream(t).URL)
	gw.Signal(os.Kill)
	gw.Wait(t)
	checkDoctor(t, "", []string{gw.URL}, "health, 2026 era, 2025 era", "start the processor")
}

// The proxy stands in for a network: the name in the URL is never looked up.
func TestTheKeyStaysOffPlainHTTP(t *testing.T) {
	t.Parallel()
	proxy := fake.NewUpstream(t)
	for command, says := range map[string]string{
		"doctor":                "FAIL  tls         the key would cross the network unencrypted",
		"manifest --auth oauth": "Run `mcpgate doctor`",
		"diff builtin:notary":   "it would not be encrypted",
	} {
		line := "HTTP_PROXY=" + proxy.URL + " NO_PROXY=none MCPGATE_API_KEY=" + fake.AgentKey + " " + command + " http://gateway.invalid/mcp"
		stdout, stderr, _ := run(t, "", strings.Fields(line)...)
		testkit.Contains(t, stdout+stderr, says)
		if seen := fmt.Sprint(proxy.Take()); !strings.Contains(seen, "initialize") || strings.Contains(seen, fake.AgentKey) {
			t.Errorf("%s: the proxy saw %s", command, seen)
		}
	}
}

func TestDoctorWithAClientCertificate(t *testing.T) {
	t.Parallel()
	edge, agent := testkit.NewCertificate(t, "127.0.0.1"), testkit.NewCertificate(t, "spiffe://example.org/agent")
	config := shopConfig(t, fake.NewUpstream(t))
	text := regexp.MustCompile(`auth: \{identify.*\n.*`).ReplaceAllString(testkit.ReadFile(t, config), "auth: {spiffe: {allow: [spiffe://example.org/agent]}}")
	config = testkit.WriteFile(t, filepath.Dir(config), "spiffe.yaml", text)
	gw := rig.Run(t, "--config", config, "--tls-cert", edge.CertFile, "--tls-key", edge.KeyFile, "--tls-client-ca", agent.CertFile)
	checkDoctor(t, "", []string{gw.URL, "--ca-file", edge.CertFile}, "key", "--tls-cert")
	checkDoctor(t, "", []string{gw.URL, "--ca-file", edge.CertFile, "--tls-cert", agent.CertFile, "--tls-key", agent.KeyFile, "--call", "shop.search"}, "", "shop.search answered")
}

// A caller is shown only the tools that it may call.
func TestDiffOfACatalogIgnoresToolsHiddenFromTheKey(t *testing.T) {
	t.Parallel()
	gw := rig.Run(t, "--api-url", fake.NewUpstream(t).URL)
	saved := gw.Client().Post(t, rig.Message("tools/list", "{}")).Body
	for old, want := range map[string]string{"builtin:kenwea": "No changes.", "-": "was removed"} {
		report, stderr, _ := run(t, saved, "MCPGATE_API_KEY="+fake.RestrictedKey, "diff", old, gw.URL)
		testkit.Contains(t, report+stderr, want)
	}
}
