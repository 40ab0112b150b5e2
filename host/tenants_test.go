package host

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"net/netip"
	"regexp"
	"strings"
	"sync"
	"testing"
	"time"

	"mcpgate/host/database/databasetest"
	"mcpgate/host/tenant"
	"mcpgate/internal/testkit"
)

// atOnce makes calls at the same time, and counts their error codes. A success has the code "".
func atOnce(count int, call func(i int) answer) map[string]int {
	answers := make([]answer, count)
	var calls sync.WaitGroup
	for i := range answers {
		calls.Go(func() { answers[i] = call(i) })
	}
	calls.Wait()
	codes := map[string]int{}
	for _, a := range answers {
		codes[a.text("error")]++
	}
	return codes
}

func keyInURL(t *testing.T, url string) string {
	t.Helper()
	match := regexp.MustCompile(`^https://host\.example/u/(\w+)/mcp$`).FindStringSubmatch(url)
	if match == nil {
		t.Fatalf("%q is no personal URL", url)
	}
	return match[1]
}

func TestSignupAndRotation(t *testing.T) {
	t.Parallel()
	h := start(t, Options{SupportURL: "https://help.example"})
	nobody := anonymous(t, h).with("X-Mcpgate-Session", "s1")
	made := nobody.call("signup", `{"name":"Ada\u0000\nL","source":"hn"}`).ok().has(`"endpoint":"https://host.example/mcp"`)
	id, first := made.text("tenant"), nobody.withKey(made.text("key"))
	if !regexp.MustCompile(`^t_[a-z0-9]{8}$`).MatchString(id) {
		t.Errorf("the tenant is %q", id)
	}
	first.call("host.whoami", `{}`).ok().has(id, `"display_name":"Ada L"`, `"plan":"free"`, `"source":"hn"`, `"key_age_s":`, "https://help.example")
	nobody.call("host.whoami", `{}`).fails("tenant_key_missing").has(`"tenant":"` + id)

	rotated := first.call("host.key_rotate", `{}`).ok()
	second, byURL := nobody.withKey(rotated.text("key")), nobody.withKey(keyInURL(t, rotated.text("url")))
	first.call("host.whoami", `{}`).fails("bearer_invalid")
	byURL.call("host.whoami", `{}`).ok().has(id)
	byURL.call("host.key.rotate", `{}`).fails("permission_denied")

	for _, c := range []struct {
		client     client
		from, want string
		status     int
	}{
		{second, "header", `{"id":"` + id + `","plan":"free"}`, 200},
		{byURL, "path", id, 200},
		{second, "path", "bearer_invalid", 401},
		{first, "header", "bearer_invalid", 401},
		{first, "argument", "tenant_key_invalid", 401},
		{nobody, "header", "bearer_invalid", 401},
	} {
		status, got := c.client.with("X-Mcpgate-Key-From", c.from).identify()
		if got.has(c.want); status != c.status {
			t.Errorf("%s from the %s: status %d", c.want, c.from, status)
		}
	}
	second.call("host.key.rotate", `{}`).ok()
	byURL.call("host.whoami", `{}`).fails("bearer_invalid")
}

func TestHandoff(t *testing.T) {
	t.Parallel()
	h := start(t, Options{})
	c := anonymous(t, h)
	handoff := func() string {
		made := c.call("signup", `{"name":"a","handoff":true}`).ok().has(`"expires_in":300`)
		if made.json("key") != "" {
			t.Error("a handoff gave the key")
		}
		return `{"handoff_token":"` + made.text("handoff_token") + `"`
	}
	c.call("host.redeem", `{"handoff_token":"x"}`).fails("handoff_token_invalid")

	token := handoff()
	c.withKey(c.call("host.redeem", token+"}").ok().text("key")).call("host.whoami", `{}`).ok()
	token = handoff()
	if codes := atOnce(6, func(int) answer { return c.call("host.redeem", token+"}") }); codes[""] != 1 || codes["handoff_token_redeemed"] != 5 {
		t.Errorf("redeeming at once: %v", codes)
	}

	own := strings.Repeat("k", 32)
	withOwn := fmt.Sprintf(`,"key_sha256":"%X"}`, sha256.Sum256([]byte(own)))
	redeemed := c.call("host.redeem", handoff()+withOwn).ok()
	if want := `{"tenant":"` + c.withKey(own).call("host.whoami", `{}`).ok().text("tenant") + `"}`; string(redeemed.value) != want {
		t.Errorf("got %s, want %s", redeemed.value, want)
	}
	token = handoff()
	c.call("host.redeem", token+withOwn).fails("args_invalid")
	execute(t, h, `UPDATE handoffs SET expires_at = expires_at - 300000`)
	c.call("host.redeem", token+"}").fails("handoff_token_expired")

	runChore(t, h, "prune tenants", time.Now().Add(25*time.Hour))
	wantTenants(t, h, 3)
}

func TestImplicitTenant(t *testing.T) {
	t.Parallel()
	o := Options{Database: databasetest.Location(t), SignupsPerHour: 2}
	replicas := []*Host{start(t, o), start(t, o)}
	c := anonymous(t, replicas[0]).with("X-Mcpgate-Session", "s1")

	c.call("host.quickstart", `{}`).ok()
	c.call("billing.plans", `{}`).ok()
	c.call("host.whoami", `{"verbose":true}`).fails("unknown_argument")
	c.call("host.secret.set", `{"name":"a"}`).fails("args_invalid")
	c.call("host.secret.set", `{"name":"a","value":"\u0000"}`).fails("args_invalid")
	c.call("t_12345678.tool", `{}`).fails("tool_not_found")
	c.call("host.tool.call", `{"name":"greet","args":{"tenant_key":"k"}}`).fails("unknown_argument").has("pass it beside args")
	wantTenants(t, replicas[0], 0)

	failed := c.call("billing.checkout", `{}`).fails("billing_unavailable")
	if !strings.Contains(string(failed.meta), `"mcpgate/secretResult":true`) {
		t.Errorf("onboarding is not marked as secret: %s", failed.meta)
	}
	for _, key := range []string{failed.text("onboarding", "tenant_key"), keyInURL(t, failed.text("onboarding", "url"))} {
		if a := c.withKey(key).call("host.whoami", `{}`).ok().has(`"source":"implicit"`); a.json("onboarding") != "" {
			t.Error("onboarding came twice")
		}
	}

	codes := atOnce(8, func(i int) answer {
		return anonymous(t, replicas[i%2]).with("X-Mcpgate-Session", "s2").call("host.whoami", `{}`)
	})
	if codes[""] != 1 || codes["tenant_key_missing"] != 7 {
		t.Errorf("keyless calls at once: %v", codes)
	}
	anonymous(t, start(t, o)).with("X-Mcpgate-Session", "s1").call("host.whoami", `{}`).fails("tenant_key_missing").has(failed.text("onboarding", "tenant"))
	anonymous(t, replicas[0]).call("host.whoami", `{}`).fails("rate_limited")
	wantTenants(t, replicas[0], 2)
}

func TestOnlyAnEmptyImplicitTenantExpires(t *testing.T) {
	t.Parallel()
	h := start(t, Options{})
	c, explicit := anonymous(t, h), signUp(t, h)
	empty := c.withKey(c.with("X-Mcpgate-Session", "s").call("host.whoami", `{}`).ok().text("onboarding", "tenant_key"))
	used := c.withKey(c.call("host.secret.set", `{"name":"a","value":"b"}`).ok().text("onboarding", "tenant_key"))

	for hours, want := range []int64{3, 2} {
		if err := h.Tenants.Prune(t.Context(), time.Now().Add(time.Duration(23+hours)*time.Hour+time.Minute)); err != nil {
			t.Fatal(err)
		}
		wantTenants(t, h, want)
	}
	empty.call("host.whoami", `{}`).fails("bearer_invalid")
	used.call("host.secret.list", `{}`).ok().has(`["a"]`)
	explicit.call("host.whoami", `{}`).ok()
	c.with("X-Mcpgate-Session", "s").call("host.whoami", `{}`).ok()
}

func TestHousekeepingRunsAtStart(t *testing.T) {
	t.Parallel()
	o := Options{Database: databasetest.Location(t)}
	h := start(t, o)
	anonymous(t, h).with("X-Mcpgate-Session", "s").call("signup", `{"name":"a"}`).ok()
	execute(t, h, `UPDATE sessions SET expires_at = 1`)
	execute(t, h, `UPDATE counters SET resets_at = 1`)
	start(t, o)
	testkit.Eventually(t, "the session and the counter go", func() bool {
		found, err := h.DB.Get(t.Context(), new(int), `SELECT 1 FROM sessions UNION SELECT 1 FROM counters`)
		return !found && err == nil
	})
}

func TestSignupsPerAddress(t *testing.T) {
	t.Parallel()
	h := start(t, Options{SignupsPerHour: 2, FleetIPs: []netip.Prefix{netip.MustParsePrefix("198.51.100.0/24")}})
	for want, groups := range map[int][][]string{
		2: {{"192.0.2.1", "::ffff:192.0.2.1"}, {"192.0.2.2"}, {"2001:db8::1", "2001:db8::ffff:2"}, {"2001:db8:0:1::1"}, {""}},
		4: {{"198.51.100.7", "::ffff:198.51.100.7"}},
	} {
		for _, addresses := range groups {
			codes := atOnce(4, func(i int) answer {
				return anonymous(t, h).with("X-Mcpgate-Address", addresses[i%len(addresses)]).call("signup", `{"name":"a"}`)
			})
			if codes[""] != want || codes["rate_limited"] != 4-want {
				t.Errorf("%v: %v", addresses, codes)
			}
		}
	}
}

func TestSignupPolicies(t *testing.T) {
	t.Parallel()
	h := start(t, Options{Signup: tenant.Invite})
	c := anonymous(t, h)
	invited := func(uses int) string {
		code, err := h.Tenants.NewInvitation(t.Context(), uses, time.Hour)
		if err != nil {
			t.Fatal(err)
		}
		return `{"name":"a","invite":" ` + code + `\n"}`
	}
	c.call("host.whoami", `{}`).fails("signup_closed").has("invite")
	c.call("signup", `{"name":"a"}`).fails("signup_closed")
	c.call("signup", `{"name":"a","invite":"guess"}`).fails("invite_invalid")
	seven, late := invited(7), invited(1)
	if codes := atOnce(9, func(int) answer { return c.call("signup", seven) }); codes[""] != 7 || codes["invite_invalid"] != 2 {
		t.Errorf("an invitation for seven: %v", codes)
	}
	execute(t, h, `UPDATE signup_invitations SET expires_at = expires_at - 3600000`)
	c.call("signup", late).fails("invite_invalid")

	h = start(t, Options{Signup: tenant.Closed})
	anonymous(t, h).call("signup", invited(1)).fails("signup_closed")
	anonymous(t, h).call("host.whoami", `{}`).fails("signup_closed")
}

func TestTheGatewaysCallersGetTenants(t *testing.T) {
	t.Parallel()
	h := start(t, Options{Signup: tenant.Closed})
	alice := anonymous(t, h).with("X-Mcpgate-Caller", "digest-a").with("X-Mcpgate-Actor-Id", "alice")
	if strings.Contains(string(alice.list()), `"tenant_key":`) {
		t.Error("a caller who needs no key is asked for one")
	}
	wantTenants(t, h, 0)
	if codes := atOnce(5, func(int) answer { return alice.call("host.secret.set", `{"name":"a","value":"b"}`) }); codes[""] != 5 {
		t.Errorf("first calls at once: %v", codes)
	}
	alice.call("host.whoami", `{}`).ok().has(`"display_name":"alice"`, `"source":"gateway"`)
	alice.call("host.key.rotate", `{}`).fails("permission_denied")
	alice.call("signup", `{"name":"a"}`).fails("permission_denied")
	alice.with("X-Mcpgate-Caller", "digest-b").call("host.secret.list", `{}`).ok().has(`{"names":[]}`)
	wantTenants(t, h, 2)
}

func TestTheOperatorChangesATenant(t *testing.T) {
	t.Parallel()
	o := Options{Database: databasetest.Location(t), SecretKeys: strings.Repeat("ab", 32)}
	c, ctx := signUp(t, start(t, o)), t.Context()
	operator, err := OpenStore(ctx, o)
	if err != nil {
		t.Fatal(err)
	}
	defer operator.DB.Close()
	tenants, _, err := operator.Tenants.List(ctx, tenant.Query{Limit: 9})
	if len(tenants) != 1 || tenants[0].Name != "test" {
		t.Fatal(tenants, err)
	}
	id := tenants[0].ID
	if operator.Tenants.SetPlan(ctx, id, "gold") == nil || operator.Tenants.SetPlan(ctx, "t_nobody00", "pro") == nil {
		t.Error("an unknown plan or tenant was accepted")
	}
	if err := errors.Join(operator.Tenants.SetPlan(ctx, id, "pro"), operator.Tenants.SetDisabled(ctx, id, true)); err != nil {
		t.Fatal(err)
	}
	c.call("host.quickstart", `{}`).fails("tenant_disabled")
	if status, a := c.identify(); status != 401 || a.text("error") != "tenant_disabled" {
		t.Errorf("identify: %d %s", status, a.value)
	}
	if err := operator.Tenants.SetDisabled(ctx, id, false); err != nil {
		t.Fatal(err)
	}
	c.call("billing.status", `{}`).ok().has(`"plan":"pro"`, `"secrets_max":{"used":0,"limit":20}`)

	if _, err := OpenStore(ctx, Options{StateDir: t.TempDir()}); err == nil {
		t.Error("a command made a database in the wrong folder")
	}
}

func TestNoCredentialIsStored(t *testing.T) {
	t.Parallel()
	o := Options{StateDir: t.TempDir(), PublicURL: "https://host.example"}
	h, err := New(t.Context(), o)
	if err != nil {
		t.Fatal(err)
	}
	defer h.Close()
	c := anonymous(t, h)
	invitation, _ := h.Tenants.NewInvitation(t.Context(), 2, time.Hour)
	token := c.call("signup", `{"name":"a visible name","handoff":true,"invite":"`+invitation+`"}`).ok().text("handoff_token")
	first := c.with("X-Mcpgate-Session", "the-session-id").call("host.secret.set", `{"name":"a","value":"the-secret-value"}`).ok()
	credentials := []string{
		invitation, token, c.call("host.redeem", `{"handoff_token":"`+token+`"}`).ok().text("key"), "the-session-id", "the-secret-value",
		first.text("onboarding", "tenant_key"), keyInURL(t, first.text("onboarding", "url")),
	}
	stored := testkit.ReadFile(t, o.Location()) + testkit.ReadFile(t, o.Location()+"-wal")
	if !strings.Contains(stored, "a visible name") {
		t.Fatal("these are not the database's files")
	}
	for _, credential := range credentials {
		if strings.Contains(stored, credential[len(credential)-14:]) {
			t.Errorf("%s is stored", credential)
		}
	}
}
