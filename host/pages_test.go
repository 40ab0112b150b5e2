package host

import (
	"context"
	"html"
	"net/http"
	"net/http/httptest"
	"net/url"
	"regexp"
	"strings"
	"testing"
	"time"

	"mcpgate/host/api"
	"mcpgate/host/database"
	"mcpgate/host/fault"
	"mcpgate/host/tenant"
	"mcpgate/internal/connect"
	"mcpgate/internal/testkit"
	"mcpgate/mcpcore"
)

// hostileText is a name or a title that tries to be more than text.
const hostileText = "<script>alert(1)</script>\"'><a href=\"https://evil.example\">\r\nBcc: spy@evil.example\u202e"

// A visitor opens the host's pages.
type visitor struct {
	t       *testing.T
	host    *Host
	address string
}

func visit(t *testing.T, h *Host) visitor { return visitor{t, h, "192.0.2.1:1"} }

// A shownPage is a response that a visitor got.
type shownPage struct {
	t *testing.T
	*httptest.ResponseRecorder
}

func (v visitor) send(method, link string, form url.Values) shownPage {
	request, response := httptest.NewRequestWithContext(v.t.Context(), method, link, strings.NewReader(form.Encode())), httptest.NewRecorder()
	request.RemoteAddr = v.address
	request.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	v.host.Pages().ServeHTTP(response, request)
	return shownPage{v.t, response}
}

func (v visitor) get(link string) shownPage { return v.send(http.MethodGet, link, nil) }

// is checks the status, pieces of the body, and the headers that every page has.
func (p shownPage) is(status int, pieces ...string) shownPage {
	if p.t.Helper(); p.Code != status {
		p.t.Fatalf("got %d, want %d: %s", p.Code, status, p.text())
	}
	testkit.Contains(p.t, p.text(), pieces...)
	if !strings.HasPrefix(p.Header().Get("Content-Security-Policy"), "default-src 'none'") || p.Header().Get("Referrer-Policy") != "no-referrer" {
		p.t.Errorf("the page has the headers %v", p.Header())
	}
	return p
}

func (p shownPage) text() string {
	if _, main, found := strings.Cut(p.Body.String(), "<main>"); found {
		return main
	}
	return p.Body.String()
}

// showsAsText checks a page that has hostileText on it.
func (p shownPage) showsAsText() {
	p.t.Helper()
	testkit.Contains(p.t, p.text(), "&lt;script&gt;alert(1)")
	for _, piece := range []string{"<script", `href="https://evil`, "\u202e", "\nBcc"} {
		if strings.Contains(p.Body.String(), piece) {
			p.t.Errorf("the page has %q: %s", piece, p.text())
		}
	}
}

func TestEveryCodeHasAHelpPage(t *testing.T) {
	t.Parallel()
	h := start(t, Options{SupportURL: `javascript:alert("operator")`})
	v := visit(t, h)
	index := v.get("/help/").is(200)
	if strings.Contains(index.text(), "javascript:") {
		t.Error("the support URL can run a script")
	}
	tags := regexp.MustCompile(`</?code>`)
	for _, help := range fault.All() {
		index.is(200, `href="`+string(help.Code)+`"`)
		text := html.UnescapeString(tags.ReplaceAllString(v.get("/help/"+string(help.Code)).is(200).text(), "`"))
		testkit.Contains(t, text, help.Meaning, help.Cause, help.Fix, help.Fields)
	}
	kinds := regexp.MustCompile(`= Kind\{(?:Name: )?"(\w+)"`).FindAllStringSubmatch(testkit.ReadFile(t, "../mcpcore/error.go"), -1)
	for _, kind := range kinds {
		index.is(200, `href="`+kind[1]+`"`)
		if text := v.get("/help/"+kind[1]).is(200, "the gateway in front").text(); strings.Contains(text, "](") || strings.Contains(text, "`") {
			t.Errorf("%s has Markdown: %s", kind[1], text)
		}
	}
	v.get("/help/idempotency_required").is(200, "The tool needs an idempotency key.")

	link := anonymous(t, h).call("nothing", `{}`).fails("tool_not_found").text("help_url")
	v.get(link).is(200, "<h1><code>tool_not_found")
	v.get("/help/Tool_Not_Found%22,").is(200, "<h1><code>tool_not_found")
	v.get("/help/"+url.PathEscape(hostileText)).is(404, "no such error code")
}

func TestTheStatusPage(t *testing.T) {
	t.Parallel()
	h := start(t, Options{})
	h.stopChores()
	v := visit(t, h)
	v.get("/status").is(200, "Everything is working", "Running tools' code")
	v.get("/status.json").is(200, `"state":"operational"`, `"incidents_open":[]`)

	err := h.DB.Write(t.Context(), "test", func(tx database.Session) error {
		_, err := tx.Exec(t.Context(), `INSERT INTO incidents (id, title, impact, components, opened_at) VALUES ('inc_1', $1, 'major', 'exec', 0)`, hostileText)
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
	runChore(t, h, "read incidents", time.Now())
	v.get("/status").is(200, "There is an outage", "1 Jan 1970, 00:00 UTC").showsAsText()
	v.get("/status.json").is(200, `{"name":"exec","state":"outage"}`, `"id":"inc_1"`)
}

func TestPublicPagesNeedNoDatabase(t *testing.T) {
	t.Parallel()
	h := start(t, Options{})
	links := signUp(t, h).call("host.whoami", `{}`).ok()
	h.stopChores()
	h.stopJobs()
	_ = h.DB.Close()
	for _, link := range []string{
		links.text("links", "plans"), links.text("links", "status"), links.text("links", "help"),
		"/status.json", "/help/storage", "/llms.txt", "/llms-install.md",
	} {
		if header := visit(t, h).get(link).is(200).Header(); !strings.HasPrefix(header.Get("Cache-Control"), "public, max-age=") {
			t.Errorf("%s has the headers %v", link, header)
		}
	}
}

func TestTheGuideFollowsTheHost(t *testing.T) {
	t.Parallel()
	h := start(t, Options{PlanFile: testkit.WriteFile(t, t.TempDir(), "plans.yaml", "plans:\n  team:\n    tools_max: 777\n")})
	h.stopChores()
	type arguments struct {
		Text  string `json:"text"`
		Times int    `json:"times,omitzero"`
	}
	handle := func(context.Context, *api.Caller, arguments) (struct{}, error) { return struct{}{}, nil }
	h.parts.Add(api.Part{Tools: []*api.Tool{api.Define(api.Tool{Name: "host.shout", Description: "Shouts."}, handle)}})

	c, v := anonymous(t, h), visit(t, h)
	quickstart := c.call("host.quickstart", `{}`).ok()
	guide := v.get("/llms.txt").is(200, "The endpoint is https://host.example/mcp ", "- `host.shout(text, times?)`: Shouts.", " team |", " 777 |",
		quickstart.json("starter_tool", "publish_call"), "`mcphost.table.query(sql)`")
	for tool := range mcpcore.Items(c.list()) {
		guide.is(200, "- `"+mcpcore.SelectText(tool, []string{"name"})+"(")
	}
	for topic := range mcpcore.Items([]byte(quickstart.json("topics"))) {
		for step := range mcpcore.Items([]byte(c.call("host.quickstart", `{"topic":`+string(topic)+`}`).ok().json("steps"))) {
			guide.is(200, mcpcore.SelectText(step, nil))
		}
	}
	if strings.Contains(guide.text(), "- `admin.") {
		t.Error("the guide has the operator's tools")
	}
	v.get("/plans.json").is(200, string(c.call("billing.plans", `{}`).ok().value), `"tools_max":777`)
}

func TestTheInstallationGuideFollowsInitAndTheSignupPolicy(t *testing.T) {
	t.Parallel()
	for policy, advice := range map[tenant.Policy]string{tenant.Open: "call signup with a name", tenant.Invite: "an invitation code", tenant.Closed: "takes no new tenants"} {
		v := visit(t, start(t, Options{Signup: policy, MCPPath: "/tools"}))
		v.get("/llms.txt").is(200, advice)
		guide := v.get("/llms-install.md").is(200, advice, "https://host.example/login/mcp")
		for _, name := range connect.HostNames() {
			for _, auth := range []connect.Auth{connect.AuthKey, connect.AuthNone} {
				setup, err := connect.HostSetup(name, "https://host.example/tools", connect.HostOptions{Name: "mcpgate", Auth: auth, KeyVariable: "MCPGATE_API_KEY", Executable: "/path/to/mcpgate"})
				if shown := strings.Contains(guide.text(), "```\n"+setup.Text+"\n```"); err != nil || shown != (auth == connect.AuthKey || policy != tenant.Closed) {
					t.Errorf("with signup %s, the setup of %s with %s is shown: %v (%v)", policy, name, auth, shown, err)
				}
			}
		}
	}
}
