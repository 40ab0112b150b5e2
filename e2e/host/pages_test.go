package host_test

import (
	"net/http"
	"regexp"
	"strings"
	"testing"

	"github.com/go-json-experiment/json"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"mcpgate/e2e/rig"
	"mcpgate/host/claim/mailtest"
	"mcpgate/internal/connect"
	"mcpgate/internal/testkit"
	"mcpgate/mcpcore"
)

// connectBySnippet does what a client would with its setup: it starts the command, or opens the URL, with the key if the setup takes one.
func connectBySnippet(t *testing.T, snippet, key string) agent {
	t.Helper()
	var file struct {
		Servers map[string]struct {
			Args []string          `json:"args"`
			Env  map[string]string `json:"env"`
		} `json:"mcpServers"`
	}
	if json.Unmarshal([]byte(snippet), &file) == nil && file.Servers["mcpgate"].Args != nil {
		args := file.Servers["mcpgate"].Args
		for name := range file.Servers["mcpgate"].Env {
			args = append([]string{name + "=" + key}, args...)
		}
		return agent{t, rig.ConnectSDK(t, &mcp.CommandTransport{Command: rig.Command(t, args...)}, "")}
	}
	if !strings.Contains(strings.ToLower(snippet), "bearer") {
		key = ""
	}
	return connectAgent(t, regexp.MustCompile(`http://[^\s'"]+`).FindString(snippet), key, "")
}

func TestFromTheInstallationGuideToAClaimedTenant(t *testing.T) {
	t.Parallel()
	mails := mailtest.Start(t, mailtest.Options{Login: "host:hunter2"})
	d := newDeployment(t)
	gateway := rig.Run(t, withMasterKey, "MCPGATE_HOST_SMTP_URL=smtp://host:hunter2@"+mails.Address,
		"--host", "--database", d.database, "--redis", d.redis, "--host-fleet-ips", "127.0.0.1", "--host-mail-from", "tools@host.example")
	signup := []byte(connectAgent(t, gateway.URL, "", "").call("signup", `{"name":"test"}`))
	field := func(name string) string { return mcpcore.SelectText(signup, []string{name}) }

	guide := rig.Get(t, strings.TrimSuffix(gateway.URL, "/mcp")+"/llms-install.md").Body
	snippets := regexp.MustCompile("(?s)### (Without|With) a key.*?```\n(.*?)\n```").FindAllStringSubmatch(guide, -1)
	if len(snippets) != 2*len(connect.HostNames()) {
		t.Fatalf("the guide has %d setups: %s", len(snippets), guide)
	}
	for _, snippet := range snippets {
		want := map[string]string{"Without": `"onboarding"`, "With": field("tenant")}[snippet[1]]
		connectBySnippet(t, snippet[2], field("key")).call("host_whoami", `{}`, want)
	}

	post := func(link, form string) string {
		browser := rig.NewClient(link).With("Content-Type", "application/x-www-form-urlencoded").With("Origin", "null")
		return browser.Do(t, http.MethodPost, strings.NewReader(form)).Body
	}
	testkit.Contains(t, post(field("claim_url"), "email=jane%40example.com"), "Check your mail")
	verify := mails.Last(t).Link()
	post(verify, "")
	testkit.Contains(t, rig.Get(t, mails.Last(t).Link()).Body, "You own this tenant")
	testkit.Contains(t, d.operate(t, "tenants"), "jane@example.com")
	for _, secret := range []string{"hunter2", "jane@", field("claim_url")[len(field("claim_url"))-32:], verify[len(verify)-32:]} {
		if strings.Contains(gateway.Log(), secret) {
			t.Errorf("the log has %s", secret)
		}
	}
}
