package host

import (
	"fmt"
	"html"
	"maps"
	"net/http"
	"net/http/httptest"
	"net/url"
	"regexp"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/oauth2"

	"mcpgate/host/tenant"
	"mcpgate/internal/testkit"
)

const (
	loginCallback = "https://chat.example/callback?from=a"
	loginVerifier = "the-verifier-of-these-tests-which-is-long-enough"
)

// An oauthClient takes each step on the other replica.
type oauthClient struct {
	t        *testing.T
	replicas [2]*Host
	steps    *atomic.Int64
	id       string
}

func newOAuthClient(t *testing.T, o Options) oauthClient {
	c := oauthClient{t: t, replicas: keyReplicas(t, o), steps: new(atomic.Int64)}
	c.id = c.register(`{"client_name":"<b>Chat\u202e</b>","redirect_uris":["` + loginCallback + `","http://127.0.0.1/cb"],"token_endpoint_auth_method":"client_secret_post"}`).
		ok().has(`"token_endpoint_auth_method":"none"`).text("client_id")
	return c
}

func (c oauthClient) next() *Host { return c.replicas[c.steps.Add(1)%2] }

func (c oauthClient) send(method, target, body string, headers ...string) *httptest.ResponseRecorder {
	request, response := httptest.NewRequest(method, "https://host.example"+target, strings.NewReader(body)), httptest.NewRecorder()
	request.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	for i := 0; i < len(headers); i += 2 {
		request.Header.Set(headers[i], headers[i+1])
	}
	c.next().Pages().ServeHTTP(response, request)
	return response
}

func (c oauthClient) post(path, body string) answer {
	response := c.send("POST", path, body)
	return answer{t: c.t, value: response.Body.Bytes(), failed: response.Code >= 300}
}

func (c oauthClient) register(metadata string) answer { return c.post("/login/register", metadata) }

// changed encodes values, with those of a query in their place.
func changed(values url.Values, query string) string {
	changes, _ := url.ParseQuery(query)
	maps.Copy(values, changes)
	return values.Encode()
}

func (c oauthClient) page(changes string) string {
	return "/login/authorize?" + changed(url.Values{
		"response_type": {"code"}, "client_id": {c.id}, "redirect_uri": {loginCallback}, "state": {"a b&c"}, "resource": {"https://host.example/login/mcp"},
		"code_challenge": {oauth2.S256ChallengeFromVerifier(loginVerifier)}, "code_challenge_method": {"S256"},
	}, changes)
}

// submit sends a form of the consent page, and returns the query with which the person is sent back.
func (c oauthClient) submit(changes, form string) url.Values {
	c.t.Helper()
	response := c.send("POST", c.page(changes), form, "Sec-Fetch-Site", "same-origin")
	back, _ := url.Parse(response.Header().Get("Location"))
	if response.Code != http.StatusSeeOther || back.Query().Get("state") != "a b&c" || back.Query().Get("iss") != "https://host.example/login" {
		c.t.Fatalf("the form gave %d to %s: %s", response.Code, back, response.Body)
	}
	return back.Query()
}

func (c oauthClient) code(own client) string {
	c.t.Helper()
	return c.submit("", url.Values{"key": {" " + own.header.Get("Authorization") + "\n"}}.Encode()).Get("code")
}

func (c oauthClient) exchange(code, changes string) answer {
	return c.post("/login/token", changed(url.Values{
		"grant_type": {"authorization_code"}, "client_id": {c.id}, "code": {code}, "redirect_uri": {loginCallback}, "code_verifier": {loginVerifier},
	}, changes))
}

func (c oauthClient) refresh(tokens answer, changes string) answer {
	return c.post("/login/token", changed(url.Values{"grant_type": {"refresh_token"}, "client_id": {c.id}, "refresh_token": {tokens.text("refresh_token")}}, changes))
}

func (c oauthClient) holding(token string) client {
	return anonymous(c.t, c.next()).withKey(token).with("X-Mcpgate-Key-From", "oauth")
}

func (c oauthClient) whoami(tokens answer) answer {
	return c.holding(tokens.text("access_token")).call("host.whoami", `{}`)
}

func (c oauthClient) rows(table string) (count int) {
	if _, err := c.next().DB.Get(c.t.Context(), &count, `SELECT count(*) FROM `+table); err != nil {
		c.t.Fatal(err)
	}
	return count
}

func TestLoginFlow(t *testing.T) {
	t.Parallel()
	c := newOAuthClient(t, Options{})
	own := signUp(t, c.next())
	ownKey := strings.TrimPrefix(own.header.Get("Authorization"), "Bearer ")

	page := c.send("GET", c.page(""), "")
	testkit.Contains(t, page.Body.String(), "Connect chat.example", "&lt;b&gt;Chat &lt;/b&gt;", "anyone can choose this name", "use its secrets")
	testkit.Contains(t, page.Header().Get("Content-Security-Policy"), "frame-ancestors 'none'")
	if denied := c.submit("", "action=deny"); denied.Get("error") != "access_denied" || denied.Get("from") != "a" || c.rows("logins") != 0 {
		t.Errorf("denying gave %v", denied)
	}

	code := c.code(own)
	for changes, want := range map[string]string{
		"code_verifier=wrong": "invalid_grant", "code_verifier=": "invalid_request", "client_id=another": "invalid_grant", "code=" + code + "0": "invalid_grant",
		"redirect_uri=http://127.0.0.1/cb": "invalid_grant", "resource=https://host.example/mcp": "invalid_target",
		"grant_type=refresh_token&refresh_token=" + code: "invalid_grant", "grant_type=client_credentials": "unauthorized_client",
	} {
		c.exchange(code, changes).fails(want)
	}
	tokens := c.exchange(code, "resource=https://HOST.example:443/login/mcp/?names=portable").ok().has(`"token_type":"Bearer"`, `"expires_in":3600`, `"scope":"mcp"`)
	label := c.whoami(tokens).ok().has(own.call("host.whoami", `{}`).text("tenant"), `"label":"login:chat.example:`).text("delegated_key", "label")
	signedIn := c.holding(tokens.text("access_token"))
	signedIn.call("host.secret.set", `{"name":"a","value":"b"}`).ok()
	signedIn.toolList().lacks(`"name":"signup"`, `"name":"host.redeem"`, "tenant_key")
	signedIn.call("signup", `{"name":"a"}`).fails("permission_denied")
	signedIn.call("host.redeem", `{"handoff_token":"a"}`).fails("permission_denied")
	signedIn.call("host.key.rotate", `{}`).fails("permission_denied")
	own.withKey(tokens.text("access_token")).call("host.whoami", `{}`).fails("bearer_invalid")
	for _, other := range []string{ownKey, code, tokens.text("refresh_token"), strings.Replace(tokens.text("refresh_token"), "hostrefresh_", "hosttoken_", 1)} {
		c.holding(other).call("host.whoami", `{}`).fails("bearer_invalid")
	}
	_, before := signedIn.identify()
	c.holding("hosttoken_"+c.next().Secrets.Sign("hosttoken_", fmt.Sprint(before.text("delegated_key"), ".", time.Now().Unix()))).call("host.whoami", `{}`).fails("key_expired")

	c.refresh(tokens, "client_id=another").fails("invalid_grant")
	tokens = c.refresh(tokens, "").ok()
	if _, after := c.holding(tokens.text("access_token")).identify(); string(after.value) != string(before.value) {
		t.Errorf("a refresh turned %s into %s, and so lost its idempotency records", before.value, after.value)
	}

	child := childKey(own.withKey(tokens.text("access_token")).with("X-Mcpgate-Key-From", "oauth"), "child", keyManager).with("X-Mcpgate-Key-From", "")
	own.call("host.key.list", `{}`).has(label)
	own.call("host.key.revoke", `{"label":"`+label+`","cascade":true}`).ok()
	c.whoami(tokens).fails("key_revoked")
	c.refresh(tokens, "").fails("invalid_grant")
	child.call("host.whoami", `{}`).fails("key_revoked")

	for asked, granted := range map[string]string{"tools:read,state:read": "tools:read state:read", "openid,+offline_access+claudeai": "mcp"} {
		c.exchange(c.submit("scope="+asked, "key="+ownKey).Get("code"), "").ok().has(`"scope":"` + granted + `"`)
	}
	narrow := c.exchange(c.submit("scope=openid+state:read+admin", "key="+ownKey).Get("code"), "").ok().has(`"scope":"state:read"`)
	c.holding(narrow.text("access_token")).call("host.state.list", `{}`).ok()
	c.holding(narrow.text("access_token")).call("host.tool.list", `{}`).fails("permission_denied")
}

func TestLoginEnds(t *testing.T) {
	t.Parallel()
	c := newOAuthClient(t, Options{})
	own := signUp(t, c.next())
	signIn := func() answer { return c.exchange(c.code(own), "").ok() }

	code := c.code(own)
	tokens := c.exchange(code, "").ok()
	c.exchange(code, "code_verifier=wrong").fails("invalid_grant")
	c.whoami(tokens).ok()
	c.exchange(code, "").fails("invalid_grant")
	c.whoami(tokens).fails("key_revoked")

	first, racing := signIn(), make([]answer, 4)
	atOnce(len(racing), func(i int) answer { racing[i] = c.refresh(first, ""); return racing[i] })
	for _, tokens = range racing {
		if got := tokens.ok().text("refresh_token"); got != racing[0].text("refresh_token") || got == first.text("refresh_token") {
			t.Errorf("one of several refreshes at once gave %s", tokens.value)
		}
	}
	execute(t, c.next(), `UPDATE logins SET issued_at = issued_at - 30000`)
	c.refresh(first, "").fails("invalid_grant").has("used before")
	c.refresh(tokens, "").fails("invalid_grant")
	c.whoami(tokens).fails("key_revoked")

	first = signIn()
	tokens = c.refresh(c.refresh(first, "").ok(), "").ok()
	c.refresh(first, "").fails("invalid_grant")
	c.whoami(tokens).fails("key_revoked")

	for _, kind := range []string{"access_token", "refresh_token"} {
		tokens = signIn()
		c.post("/login/revoke", "client_id=another&token="+tokens.text(kind)).fails("invalid_grant")
		c.whoami(tokens).ok()
		for _, token := range []string{tokens.text(kind), tokens.text(kind), "unknown"} {
			c.post("/login/revoke", "client_id="+c.id+"&token="+token).ok()
		}
		c.whoami(tokens).fails("key_revoked")
	}

	tokens, code = signIn(), c.code(own)
	execute(t, c.next(), `UPDATE keys SET expires_at = expires_at - 300000`)
	c.exchange(code, "").fails("invalid_grant")
	for range 25 { // these push out one another, and not the one in use
		c.code(own)
	}
	c.whoami(tokens).ok()
	if listed := strings.Count(string(own.call("host.key.list", `{}`).ok().value), `"label":"login:`); listed != 20 {
		t.Errorf("%d sign-ins are listed", listed)
	}
	own.call("billing.status", `{}`).has(`"delegated_keys_max":{"used":0`)
	runChore(t, c.next(), "prune keys", time.Now().Add(8*24*time.Hour))
	if rows := c.rows("logins"); rows != 1 {
		t.Errorf("%d sign-ins are left", rows)
	}

	execute(t, c.next(), `ALTER TABLE logins RENAME TO lost`)
	c.refresh(tokens, "").fails("server_error")
}

func TestLoginRefusesWithoutRedirecting(t *testing.T) {
	t.Parallel()
	c := newOAuthClient(t, Options{})
	own := signUp(t, c.next())
	refused := func(response *httptest.ResponseRecorder, status int, says string) {
		t.Helper()
		if testkit.Contains(t, html.UnescapeString(response.Body.String()), says); response.Code != status || response.Header().Get("Location") != "" {
			t.Errorf("%q came with %d and %v", says, response.Code, response.Header())
		}
	}
	for changes, says := range map[string]string{
		"redirect_uri=https://chat.example/callback": "not one of the client's", "redirect_uri=https://other.example/callback?from=a": "not one of the client's",
		"redirect_uri=http://other.example@127.0.0.1/cb": "without a user", "redirect_uri=": "needs a client_id",
		"client_id=" + c.id + "0": "does not know the client", "response_type=token": "must be code",
		"code_challenge=": "PKCE", "code_challenge_method=plain": "PKCE", "code_challenge_method=": "PKCE",
		"scope=mcp:read": "not one of this host", "scope=tool:read": "not one of this host", "scope=openid+files": "not one of this host", "scope=read+wrte": "not one of this host",
		"resource=https://other.example/login/mcp": "gives tokens for https://host.example/login/mcp",
	} {
		refused(c.send("GET", c.page(changes), ""), 400, says)
		refused(c.send("POST", c.page(changes), "action=deny"), 400, says)
	}
	c.submit("redirect_uri=http://127.0.0.1:4711/cb", "action=deny")

	for _, form := range []string{"action=deny", "action=signup", "key=" + own.header.Get("Authorization")} {
		refused(c.send("POST", c.page(""), form, "Sec-Fetch-Site", "same-site"), 403, "Another site")
		refused(c.send("POST", c.page(""), form, "Origin", "https://other.example"), 403, "Another site")
	}
	refused(c.send("POST", c.page(""), "key=%00"), 403, "not accepted")
	refused(c.send("POST", c.page(""), "key="+childKey(own, "a", keyManager).header.Get("Authorization")), 403, "delegated key")
	wantTenants(t, c.next(), 1)

	for _, uri := range []string{"javascript:alert(1)", "DATA:text/html,a", "http://chat.example/", "https://chаt.example/", "https://ch%D0%B0t.example/", "https://a.example/#", "/a", "https:a.example", `https://a.example\\b`} {
		c.register(`{"redirect_uris":["` + uri + `"]}`).fails("invalid_redirect_uri")
	}
	for _, metadata := range []string{``, `{}`, `{"redirect_uris":"a:b"}`, `{"redirect_uris":["a:` + strings.Repeat("b", 2000) + `"]}`} {
		c.register(metadata).fails("invalid_client_metadata")
	}
	c.register(`{"redirect_uris":["cursor://a/callback"]}`).ok()
}

func TestLoginMakesATenant(t *testing.T) {
	t.Parallel()
	c := newOAuthClient(t, Options{SignupsPerHour: 1})
	made := c.send("POST", c.page(""), "action=signup&name=Ada%ff").Body.String()
	key := regexp.MustCompile(`name="key" value="(\w+)"`).FindStringSubmatch(made)[1]
	testkit.Contains(t, made, "<code>"+key)
	c.whoami(c.exchange(c.submit("", "key="+key).Get("code"), "").ok()).ok().has(`"display_name":"Ada`, `"source":"login"`)
	testkit.Contains(t, c.send("POST", c.page(""), "action=signup").Body.String(), "too many tenants")

	c = newOAuthClient(t, Options{Signup: tenant.Invite})
	invitation, _ := c.next().Tenants.NewInvitation(t.Context(), 1, time.Hour)
	testkit.Contains(t, c.send("POST", c.page(""), "action=signup").Body.String(), "without an invitation", `name="invite"`)
	testkit.Contains(t, c.send("POST", c.page(""), "action=signup&invite=+"+invitation).Body.String(), "hostkey_")
	testkit.Contains(t, c.send("POST", c.page(""), "action=signup&invite="+invitation).Body.String(), "used up")

	c = newOAuthClient(t, Options{Signup: tenant.Closed})
	if page := c.send("POST", c.page(""), "action=signup").Body.String(); strings.Contains(page, "Make a tenant") {
		t.Errorf("a closed host shows %s", page)
	}
	wantTenants(t, c.next(), 0)

	c.replicas = keyReplicas(t, Options{NoKeys: true})
	if status := c.send("POST", c.page(""), "action=signup").Code; status != http.StatusNotFound {
		t.Errorf("a host that takes no keys answers %d", status)
	}
}

func TestLoginWithAMetadataDocument(t *testing.T) {
	t.Parallel()
	site := newUpstream(t, func(w http.ResponseWriter, r *http.Request) {
		id, more := "https://"+r.Host+r.URL.Path, ""
		switch r.URL.Path {
		case "/moved":
			http.Redirect(w, r, "/client.json", http.StatusFound)
			return
		case "/other":
			id += "s"
		case "/large":
			more = `,"a":"` + strings.Repeat("a", 20_000) + `"`
		case "/signs":
			more = `,"token_endpoint_auth_method":"private_key_jwt"`
		default:
			more = `,"token_endpoint_auth_method":"private_key_jwt","token_endpoint_auth_methods_supported":["none","private_key_jwt"]`
		}
		fmt.Fprintf(w, `{"client_id":%q,"client_name":"Chat","redirect_uris":[%q]%s}`, id, loginCallback, more)
	})
	unallowed, closed := site.options, site.options
	unallowed.Egress.Allow, closed.Signup = nil, tenant.Closed
	for _, options := range []Options{unallowed, closed} {
		c := newOAuthClient(t, options)
		if testkit.Contains(t, c.send("GET", c.page("client_id="+site.URL+"/client.json"), "").Body.String(), "non-public"); site.requests.Load() != 0 {
			t.Error("a document was fetched from loopback")
		}
	}

	c := newOAuthClient(t, site.options)
	for path, says := range map[string]string{
		"/moved": "status 200", "/other": "its own URL", "/large": "at most", "/signs": "insists", "/": "plain path", "/a/../client.json": "plain path",
	} {
		testkit.Contains(t, c.send("GET", c.page("client_id="+site.URL+path), "").Body.String(), says)
	}
	c.id = site.URL + "/client.json"
	testkit.Contains(t, c.send("GET", c.page(""), "").Body.String(), "described by 127.0.0.1")
	testkit.Contains(t, c.send("GET", c.page("redirect_uri=https://other.example/"), "").Body.String(), "not one of")
	code := c.code(signUp(t, c.next()))
	site.Close()
	c.whoami(c.refresh(c.exchange(code, "").ok(), "").ok()).ok()
}

func TestLoginFromAPageOfAnotherSite(t *testing.T) {
	t.Parallel()
	c := newOAuthClient(t, Options{})
	for path, method := range map[string]string{"/.well-known/oauth-authorization-server/login": "GET", "/login/register": "POST", "/login/token": "POST", "/login/revoke": "POST"} {
		asked := c.send("OPTIONS", path, "", "Origin", "https://chat.example", "Access-Control-Request-Method", method, "Access-Control-Request-Headers", "mcp-protocol-version").Header()
		got := c.send(method, path, "", "Origin", "https://chat.example").Header()
		if asked.Get("Access-Control-Allow-Headers") != "mcp-protocol-version" || fmt.Sprint(got.Values("Access-Control-Allow-Origin")) != "[*]" || (got.Get("Cache-Control") == "no-store") != (method == "POST") {
			t.Errorf("%s has %v, after %v", path, got, asked)
		}
	}
	if got := c.send("GET", c.page(""), "", "Origin", "https://chat.example").Header().Get("Access-Control-Allow-Origin"); got != "" {
		t.Errorf("%s may read the consent page", got)
	}
}
