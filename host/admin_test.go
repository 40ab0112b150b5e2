package host

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"mcpgate/host/api"
	"mcpgate/host/database/databasetest"
	"mcpgate/host/status"
	"mcpgate/internal/testkit"
	"mcpgate/mcpcore"
)

const adminKey = "an-admin-key-of-enough-characters"

// startOperated returns a host whose chores only the test runs, and its operator.
func startOperated(t *testing.T, o Options) (*Host, client) {
	t.Helper()
	o.AdminKey = adminKey
	h := start(t, o)
	h.stopChores()
	return h, anonymous(t, h).withKey(adminKey)
}

func (c client) tenantID() string { return c.call("host.whoami", `{}`).ok().text("tenant") }

func ofTenant(id string) string { return `{"tenant":"` + id + `"}` }

// open gets a page, with the client's headers.
func (c client) open(url string) *httptest.ResponseRecorder {
	request, response := httptest.NewRequestWithContext(c.t.Context(), http.MethodGet, url, nil), httptest.NewRecorder()
	request.Header = c.header
	c.host.Pages().ServeHTTP(response, request)
	return response
}

func TestOnlyTheAdminKeyOpensAdminTools(t *testing.T) {
	t.Parallel()
	var log bytes.Buffer
	h, operator := startOperated(t, Options{Log: slog.New(slog.NewTextHandler(&log, nil))})
	user, manual := signUp(t, h), readManual(t)
	for tool := range mcpcore.Items(operator.list()) {
		name := mcpcore.SelectText(tool, []string{"name"})
		user.call(name, `{}`).fails("forbidden")
		anonymous(t, h).call(name, `{}`).fails("forbidden")
		if !strings.HasPrefix(name, "admin.") || !strings.Contains(manual, "| `"+name+"`") {
			t.Errorf("the operator is shown %s, which the manual lacks", name)
		}
	}
	if lists := string(user.list()) + string(anonymous(t, h).list()); strings.Contains(lists, `"admin.`) {
		t.Error("others are shown admin tools")
	}
	for _, name := range []string{"signup", "host.whoami", "host.secret.list"} {
		operator.call(name, `{}`).fails("forbidden")
	}
	operator.call("billing.plans", `{}`).ok()
	operator.with("X-Mcpgate-Key-From", "argument").call("admin.tenants", `{}`).fails("tenant_key_invalid")
	operator.with("X-Mcpgate-Key-From", "path").call("admin.tenants", `{}`).fails("bearer_invalid")
	operator.withKey(adminKey[:32]).call("admin.tenants", `{}`).fails("bearer_invalid")
	if code, a := operator.identify(); code != 200 || a.text("id") != "admin" {
		t.Errorf("identify: %d %s", code, a.value)
	}
	wantTenants(t, h, 1)

	id := user.tenantID()
	operator.call("admin_tenant_set_plan", `{"tenant":" `+id+`","plan":"pro"}`).ok()
	user.call("host.whoami", `{}`).ok().has(`"plan":"pro"`)
	operator.call("admin.tenant_set_plan", `{"tenant":"`+id+`","plan":"gold"}`).fails("invalid_params")
	operator.call("admin.tenant_disable", ofTenant(id)).ok().has(`"disabled":true`)
	user.call("host.whoami", `{}`).fails("tenant_disabled")
	operator.call("admin.tenants", `{}`).ok().has(`"disabled_reason":"admin_disable"`)
	operator.call("admin.tenant_enable", ofTenant(id)).ok()
	user.call("host.whoami", `{}`).ok()
	operator.call("admin.tenant_delete", ofTenant(`t_\u0000`)).fails("tenant_not_found")
	testkit.Contains(t, log.String(), "tool=admin.tenant_set_plan", "tool=admin.tenant_disable", "tool=admin.tenant_enable", id, "address=192.0.2.1", "tenant_not_found")
	if strings.Contains(log.String(), adminKey) {
		t.Error("the key is in the log")
	}
}

func TestAdminToolsAreOffWithoutAGoodKey(t *testing.T) {
	t.Parallel()
	h := start(t, Options{})
	anonymous(t, h).call("admin.tenants", `{}`).fails("forbidden").has("MCPHOST_ADMIN_KEY")
	if code, _ := anonymous(t, h).withKey("").identify(); code != 401 {
		t.Errorf("an empty key is answered with %d", code)
	}
	wantTenants(t, h, 0)
	for _, key := range []string{"short", adminKey + " and spaces"} {
		if _, err := New(t.Context(), Options{StateDir: t.TempDir(), AdminKey: key}); err == nil || strings.Contains(err.Error(), key) {
			t.Errorf("with the key %q: %v", key, err)
		}
	}
}

func TestSyntheticTenants(t *testing.T) {
	t.Parallel()
	o := Options{Database: databasetest.Migrated(t), SignupsPerHour: 9}
	h, _ := startOperated(t, o)
	from := func(address, name string) string {
		return anonymous(t, h).with("X-Mcpgate-Address", address).call("signup", `{"name":"`+name+`","source":"hn"}`).ok().text("tenant")
	}
	early, ordinary := from("::ffff:198.51.100.7", "Probe 1"), from("192.0.2.1", "50% real")
	from("192.0.2.1", "probe 2")
	labelled := anonymous(t, h).with("X-Mcphost-Synthetic", "ci\x00 run").with("X-Mcpgate-Address", "198.51.100.8")
	labelled.call("host.whoami", `{}`).ok()
	labelled.with("X-Mcpgate-Caller", "digest").call("host.whoami", `{}`).ok()

	o.FleetIPs = []netip.Prefix{netip.MustParsePrefix("198.51.100.0/24")}
	h, operator := startOperated(t, o)
	from("198.51.100.9", "late")
	want := func(arguments string, count int, pieces ...string) {
		t.Helper()
		if a := operator.call("admin.tenants", arguments).ok().has(pieces...); strings.Count(string(a.value), `"tenant":`) != count {
			t.Errorf("%s lists %s", arguments, a.value)
		}
	}
	want(`{"synthetic":true}`, 3, `"synthetic":"ci run"`, `"synthetic":"harness:fleet-ip"`)
	operator.call("admin.reclassify_fleet_ips", `{}`).ok().has(`"matched":1`, early)
	want(`{"synthetic":"false"}`, 2, `"synthetic":null`)
	operator.call("admin.tenants_set_synthetic", `{"name_like":"PROBE _","label":"old"}`).ok().has(`"matched":2`, `"dry_run":true`)
	operator.call("admin.tenants_set_synthetic", `{"name_like":"\u0000\\","label":"old"}`).ok().has(`"matched":0`)
	want(`{"synthetic":false}`, 2)
	operator.call("admin.tenants_set_synthetic", `{"name_like":"probe%","label":"old","dry_run":false}`).ok()
	want(`{"prefix":"Probe"}`, 1, `"synthetic":"old"`)
	want(`{"prefix":"`+ordinary+`","synthetic":"all"}`, 1, "50% real")
	want(`{"prefix":"%"}`, 0)

	stranger := anonymous(t, h)
	if got := stranger.open("/healthz").Body.String(); got != `{"db_ok":true,"tenants_real":1,"tenants_synthetic":5,"meter_lag":0}` {
		t.Errorf("a stranger sees %s", got)
	}
	operator.call("admin.tenant_set_synthetic", `{"tenant":"`+early+`","label":null}`).ok()
	testkit.Contains(t, operator.open("/healthz").Body.String(), `"signups_by_source":{"hn":2}`, `"signup_paused":false`)

	runChore(t, h, "prune signup addresses", time.Now().Add(31*24*time.Hour))
	operator.call("admin.reclassify_fleet_ips", `{}`).ok().has(`"matched":0`)

	execute(t, h, `UPDATE tenants SET created_at = 1`) // a page may end within one millisecond
	seen, cursor := map[string]bool{}, ""
	for range 3 {
		page := operator.call("admin.tenants", `{"limit":2,"cursor":"`+cursor+`"}`).ok()
		for listed := range mcpcore.Items([]byte(page.json("tenants"))) {
			seen[mcpcore.SelectText(listed, []string{"tenant"})] = true
		}
		cursor = page.text("next_cursor")
	}
	if len(seen) != 6 || cursor != "" {
		t.Errorf("three pages have %v, and then the cursor %q", seen, cursor)
	}
	operator.call("admin.tenants", `{"cursor":"x"}`).fails("args_invalid")
}

func TestPausingSignup(t *testing.T) {
	t.Parallel()
	o := Options{Database: databasetest.Migrated(t)}
	_, operator := startOperated(t, o)
	replica := start(t, o)
	user, stranger := signUp(t, replica), anonymous(t, replica)
	invitation, err := replica.Tenants.NewInvitation(t.Context(), 1, time.Hour)
	if err != nil {
		t.Fatal(err)
	}
	invited := stranger.with("X-Mcpgate-Address", "192.0.2.2").atInvite(user.call("host.whoami", `{}`).ok().text("invite_url"))
	ways := []func() answer{
		func() answer { return stranger.call("signup", `{"name":"a"}`) },
		func() answer { return stranger.call("signup", `{"name":"a","handoff":true}`) },
		func() answer { return stranger.call("signup", `{"name":"a","invite":"`+invitation+`"}`) },
		func() answer { return stranger.call("host.whoami", `{}`) },
		func() answer { return invited.call("host.whoami", `{}`) },
		func() answer { return stranger.with("X-Mcpgate-Caller", "digest").call("host.whoami", `{}`) },
	}
	operator.call("admin.signup.pause", `{"message":"back at noon","retry_after_secs":90}`).ok()
	for _, way := range ways {
		way().fails("signup_paused").has("back at noon", `"retry_after_secs":90`)
	}
	user.call("host.whoami", `{}`).ok()
	wantTenants(t, replica, 1)
	operator.call("admin.signup.resume", `{}`).ok()
	for _, way := range ways { // a refusal has used up neither the address's signups nor the invitation
		way().ok()
	}
}

func TestTheOperatorsIncidents(t *testing.T) {
	t.Parallel()
	o := Options{Database: databasetest.Migrated(t)}
	_, operator := startOperated(t, o)
	registry := prometheus.NewRegistry()
	o.Metrics = registry
	replica, _ := startOperated(t, o)
	user := signUp(t, replica)
	operator.call("admin.incident.open", `{"title":"a","impact":"major","components":["moon"]}`).fails("args_invalid").has("mcp, exec")
	operator.call("admin.incident.open", `{"title":"Slow","impact":"partial","components":["exec"]}`).ok()
	major := operator.call("admin.incident.open", `{"title":"Down","impact":"major","components":["mcp","mcp"]}`).ok().text("id")
	for minute := range 11 {
		runChore(t, replica, "probe", time.Now().Add(time.Duration(minute)*time.Minute))
	}
	testkit.Contains(t, user.open("/status.json").Body.String(), "outage", "degraded", "Slow", major)
	scrape := httptest.NewRecorder()
	promhttp.HandlerFor(registry, promhttp.HandlerOpts{}).ServeHTTP(scrape, httptest.NewRequest(http.MethodGet, "/", nil))
	testkit.Contains(t, scrape.Body.String(), "mcpgate_host_incidents_open 2")

	execute(t, replica, `ALTER TABLE secrets RENAME TO lost`)
	user.call("host.secret.list", `{}`).fails("storage").has(`"incident":{"id":"`+major, `"status_url":"https://host.example/status","impact":"major","retry_after_s":60`)
	if a := user.call("nothing", `{}`).fails("tool_not_found"); a.json("incident") != "" {
		t.Error("a caller's own mistake is blamed on the incident")
	}
	operator.call("admin.incident.close", `{"id":"`+major+`"}`).ok()
	operator.call("admin.incident.close", `{"id":"`+major+`"}`).fails("incident_not_found")
	runChore(t, replica, "read incidents", time.Now())
	user.call("host.secret.list", `{}`).fails("storage").has(`"impact":"partial"`)
}

// probeMinutes has each replica probe once a minute, and then checks what all of them show.
func probeMinutes(t *testing.T, clock *time.Time, minutes int, want status.State, replicas ...*Host) {
	t.Helper()
	for range minutes {
		*clock = clock.Add(time.Minute)
		for _, h := range replicas {
			for _, chore := range h.status.Part().Chores {
				_ = chore.Run(t.Context(), *clock) // it fails while the database does
			}
		}
	}
	for i, h := range replicas {
		if got := h.status.Current(); got.State != want || len(got.Incidents) > 1 {
			t.Fatalf("replica %d shows %+v, want %s", i, got, want)
		}
	}
}

func TestProbesOpenAndCloseOneIncident(t *testing.T) {
	t.Parallel()
	o, clock := Options{Database: databasetest.Migrated(t), Log: slog.New(slog.DiscardHandler)}, time.Now()
	var replicas []*Host
	var broken [2]atomic.Bool
	for i := range broken {
		h, _ := startOperated(t, o)
		h.parts.Add(api.Part{Probes: map[string]func(context.Context) error{"exec": func(context.Context) error {
			if broken[i].Load() {
				return errors.New("a private cause")
			}
			return nil
		}}})
		replicas = append(replicas, h)
	}
	for _, step := range []struct {
		first, second bool
		minutes       int
		want          status.State
	}{
		{true, true, 4, status.Operational}, {false, false, 1, status.Operational}, {true, true, 4, status.Operational},
		{true, true, 1, status.Degraded},
		{true, false, 15, status.Degraded}, // a healthy replica does not close it
		{false, false, 9, status.Degraded}, {true, false, 1, status.Degraded}, {false, false, 9, status.Degraded},
		{false, false, 1, status.Operational},
	} {
		broken[0].Store(step.first)
		broken[1].Store(step.second)
		probeMinutes(t, &clock, step.minutes, step.want, replicas...)
		if strings.Contains(fmt.Sprint(replicas[0].status.Current()), "private") {
			t.Fatal("the page shows a probe's error")
		}
	}
}

func TestAnIncidentOfTheDatabaseItself(t *testing.T) {
	t.Parallel()
	o, clock := Options{Database: databasetest.Migrated(t), Log: slog.New(slog.DiscardHandler)}, time.Now()
	first, _ := startOperated(t, o)
	second, operator := startOperated(t, o)
	user, tables := signUp(t, second), []string{"incidents", "heartbeat", "tenants"}
	for _, table := range tables {
		execute(t, first, `ALTER TABLE `+table+` RENAME TO lost_`+table)
	}
	probeMinutes(t, &clock, 4, status.Operational, first, second)
	probeMinutes(t, &clock, 1, status.Outage, first, second)
	user.call("host.whoami", `{}`).fails("storage").has(`"impact":"major"`)
	if refusal := user.send("GET", "/identify", ""); refusal.Code != 503 || refusal.Header().Get("Retry-After") != "60" {
		t.Errorf("/identify answers %d with %v", refusal.Code, refusal.Header())
	}
	if page := operator.open("/healthz"); page.Code != 503 || page.Body.String() != `{"db_ok":false}` || page.Header().Get("Retry-After") == "" {
		t.Errorf("/healthz answers %d %s", page.Code, page.Body)
	}
	for _, table := range tables {
		execute(t, first, `ALTER TABLE lost_`+table+` RENAME TO `+table)
	}
	probeMinutes(t, &clock, 9, status.Outage, first, second)
	if a, b := first.status.Current().Incidents[0].ID, second.status.Current().Incidents[0].ID; a != b {
		t.Errorf("the replicas show the incidents %s and %s", a, b)
	}
	probeMinutes(t, &clock, 1, status.Operational, first, second)
}

func TestTheConsentPageIsASignupLikeAnother(t *testing.T) {
	t.Parallel()
	c := newOAuthClient(t, Options{AdminKey: adminKey})
	operator := anonymous(t, c.next()).withKey(adminKey)
	operator.call("admin.signup.pause", `{"message":"back at noon"}`).ok()
	testkit.Contains(t, c.send("POST", c.page(""), "action=signup").Body.String(), "paused")
	wantTenants(t, c.next(), 0)
	operator.call("admin.signup.resume", `{}`).ok()
	c.send("POST", c.page(""), "action=signup", "x-mcphost-synthetic", "ci")
	operator.call("admin.tenants", `{}`).ok().has(`"source":"login"`, `"synthetic":"ci"`)
}
