package host

import (
	"archive/tar"
	"compress/gzip"
	"context"
	"crypto/sha256"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"mcpgate/host/api"
	"mcpgate/host/database/databasetest"
	"mcpgate/host/plan"
	"mcpgate/host/runner"
	"mcpgate/host/runner/runnertest"
	"mcpgate/internal/testkit"
	"mcpgate/mcpcore"
)

// exportURL makes an export, and returns its link.
func (c client) exportURL() string {
	c.t.Helper()
	return c.exportRun().has(`"status":"done"`).text("result", "download_url")
}

func (c client) exportRun() answer {
	c.t.Helper()
	return c.call("host.runs.wait", `{"run_id":"`+c.call("host.export", `{}`).ok().text("run_id")+`"}`).ok()
}

// unpackExport downloads an archive, checks it against its manifest, and returns its files.
func unpackExport(t *testing.T, h *Host, url string) map[string]string {
	t.Helper()
	compressed, err := gzip.NewReader(anonymous(t, h).open(url).Body)
	if err != nil {
		t.Fatal(err)
	}
	files := map[string]string{}
	for archive := tar.NewReader(compressed); ; {
		header, err := archive.Next()
		if errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			t.Fatal(err)
		}
		content, _ := io.ReadAll(archive)
		files[header.Name] = string(content)
	}
	listed := slices.Collect(mcpcore.Items(mcpcore.Select([]byte(files["manifest.json"]), []string{"files"})))
	for _, file := range listed {
		if path := mcpcore.SelectText(file, []string{"path"}); mcpcore.SelectText(file, []string{"sha256"}) != fmt.Sprintf("%x", sha256.Sum256([]byte(files[path]))) {
			t.Errorf("the manifest has another digest for %s", path)
		}
	}
	if _, err := io.ReadAll(compressed); err != nil || len(listed) != len(files)-1 {
		t.Errorf("the manifest lists %d of %d files (%v)", len(listed), len(files), err)
	}
	return files
}

// filesUnder joins the files whose paths start with a prefix.
func filesUnder(files map[string]string, prefix string) (all string) {
	for _, path := range slices.Sorted(maps.Keys(files)) {
		if strings.HasPrefix(path, prefix) {
			all += files[path]
		}
	}
	return all
}

func TestALargeExportIsWholeAndBounded(t *testing.T) {
	t.Parallel()
	o := Options{Database: databasetest.Migrated(t)}
	h, operator := startOperated(t, o)
	user, noise := newParty(t, h), rand.NewChaCha8([32]byte{})
	user.call("host.table.create", `{"name":"../a/b","columns":{"n":"integer","text":"text"},"primary_key":"n"}`).ok()
	var state, rows []string
	for i := range 5 {
		text := make([]byte, 100_000)
		_, _ = noise.Read(text)
		value := `"` + strings.Repeat(base64.StdEncoding.EncodeToString(text), 1+i%2) + `"`
		state, rows = append(state, fmt.Sprintf(`{"key":"\u0000%d","value":%s`, i, value)), append(rows, fmt.Sprintf(`{"n":%d,"text":%s}`+"\n", i, value))
		user.call("host.state.set", state[i]+"}").ok()
		user.call("host.table.append", `{"table":"../a/b","rows":[`+rows[i]+`]}`).ok()
	}
	url := user.exportURL()
	replica, _ := startOperated(t, o)
	replica.stopJobs() // or it might export, under its own plans
	files, stranger := unpackExport(t, replica, url), anonymous(t, replica)
	if got := filesUnder(files, "tables/"); got != strings.Join(rows, "")+`{"name":"../a/b","columns":{"n":"integer","text":"text"},"primary_key":"n"}`+"\n" {
		t.Errorf("the table has %d bytes, in %v", len(got), slices.Sorted(maps.Keys(files)))
	}
	for i, entry := range state {
		if strings.Count(filesUnder(files, "state/"), entry) != 1 || files["state/0002.json"] == "" {
			t.Errorf("entry %d is not there once, or all are in one file", i)
		}
	}
	whole := stranger.open(url).Body.String()
	if rest := stranger.with("Range", "bytes=262000-").open(url); rest.Code != 206 || rest.Body.String() != whole[262000:] {
		t.Errorf("a download resumes with status %d, and %d bytes", rest.Code, rest.Body.Len())
	}
	wantStatus := func(url string, want int) {
		t.Helper()
		if got := stranger.with("Range", "bytes=0-1").open(url).Code; got != want {
			t.Errorf("%s has status %d, want %d", url, got, want)
		}
	}
	wantStatus(strings.Replace(url, "/export/", "/export/0", 1), 404)
	operator.call("admin.tenant_disable", ofTenant(user.id)).ok()
	wantStatus(url, 410)
	operator.call("admin.tenant_enable", ofTenant(user.id)).ok()

	child := user.withKey(user.call("host.key.delegate", `{"scopes":["write"],"ttl_s":60}`).ok().text("key"))
	child.call("host.export", `{}`).fails("permission_denied")
	child.call("host.self.offboard", `{}`).fails("permission_denied")
	if list := child.call("host.runs.list", `{}`).ok(); strings.Contains(string(list.value), "host.export") {
		t.Errorf("a delegated key sees the export: %s", list.value)
	}

	chunks := countRows(t, h, `export_chunks`)
	h.Plans.Default.Limits[plan.ExportBytesMax] = 300_000
	for range 4 {
		user.exportRun().has(`"status":"error"`, `"kind":"export_too_large"`, `"export_bytes_max"`)
	}
	user.call("host.export", `{}`).fails("rate_limited").has("retry_after_s")
	runChore(t, h, "prune exports", time.Now().Add(23*time.Hour))
	if wantStatus(url, 206); countRows(t, h, `export_chunks`) != chunks {
		t.Error("failed exports have left chunks")
	}
	execute(t, h, `UPDATE exports SET expires_at = expires_at - 86400000`)
	wantStatus(url, 410)
	runChore(t, h, "prune exports", time.Now())
	if left := countRows(t, h, `exports`) + countRows(t, h, `export_chunks`); left != 0 {
		t.Errorf("%d rows have outlived their exports", left)
	}
}

func countRows(t *testing.T, h *Host, from string, args ...any) (count int) {
	t.Helper()
	if _, err := h.DB.Get(t.Context(), &count, `SELECT count(*) FROM `+from, args...); err != nil {
		t.Fatal(from, errors.Unwrap(err))
	}
	return count
}

func TestOffboarding(t *testing.T) {
	t.Parallel()
	user := newPayer(t, Options{AdminKey: adminKey})
	h, operator := user.host, user.withKey(adminKey)
	user.subscribe()
	user.call("host.secret.set", `{"name":"token","value":"v"}`).ok()
	url := user.exportURL()
	for _, name := range []string{"host.export", "host.self.offboard"} {
		anonymous(t, h).call(name, `{}`).fails("tenant_key_missing")
	}
	wantTenants(t, h, 1)

	user.call("host.self_offboard", `{}`).ok().has(`{"tenant":"` + user.id + `","disabled":true,"billing_canceled":true}`)
	user.call("host.self.offboard", `{}`).ok().has(`"disabled":true,"already_offboarded":true`)
	user.call(user.id+".echo", `{}`).fails("tenant_disabled").has("offboarded")
	user.call("host.whoami", `{}`).fails("tenant_disabled")
	if countRows(t, h, `billing_customers WHERE leaving`) != 1 || unpackExport(t, h, url)["secrets.json"] == "" {
		t.Error("the subscription goes on, or the export has gone")
	}
	if code, a := user.identify(); code != 200 || a.text("id") == user.id || a.text("plan") == "pro" {
		t.Errorf("at first the gate is told %d %s", code, a.value)
	}
	execute(t, h, `UPDATE tenants SET disabled_at = disabled_at - 600000`)
	if code, a := user.identify(); code != 401 {
		t.Errorf("later the gate is told %d %s", code, a.value)
	}

	operator.call("admin.tenant_enable", ofTenant(user.id)).ok()
	user.call("host.secret.list", `{}`).ok().has(`{"names":[]}`)
	user.call("host.tool.list", `{}`).ok().has("echo")
	operator.call("admin.tenant_disable", ofTenant(user.id)).ok()
	user.call("host.self.offboard", `{}`).fails("tenant_disabled")
}

func TestFeedback(t *testing.T) {
	t.Parallel()
	h, operator := startOperated(t, Options{})
	stranger, user := anonymous(t, h), newParty(t, h)
	send := func(c client, text, more string) answer {
		return c.call("host.feedback.send", `{"kind":"bug","text":"`+text+`"`+more+`}`)
	}
	send(stranger, " ", "").fails("invalid_params")
	send(stranger, strings.Repeat("é", 1025), "").fails("invalid_params").has(`"max_bytes":2048`)
	send(stranger, "a", `,"context":{"a":"`+strings.Repeat("a", 1020)+`"}`).fails("invalid_params").has(`"max_bytes":1024`)
	if codes := atOnce(7, func(int) answer { return send(stranger, strings.Repeat("é", 1024), "") }); codes[""] != 5 || codes["rate_limited"] != 2 {
		t.Errorf("from one address: %v", codes)
	}
	stranger.call("host.feedback.list", `{}`).ok().has(`{"feedback":[]}`)
	wantTenants(t, h, 1)

	// Older feedback fills what a tenant keeps, and what strangers do.
	for from, count := range map[string]int{"'" + user.id + "'": 200, "NULL": 10_000} {
		execute(t, h, fmt.Sprintf(`WITH RECURSIVE n (i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < %d)
			INSERT INTO feedback SELECT 'f_0%[1]d_' || i, %s, 'praise', %d, 'old', NULL FROM n`, count, from, time.Now().UnixMilli()))
	}
	id := send(user.client, `a\u0000b`, `,"context":{"tool": "x"}`).ok().text("feedback_id")
	user.call("host.feedback.list", `{"limit":1}`).ok().has(id, `"kind":"bug","text":"a\u0000b","context":{"tool":"x"}`)
	signUp(t, h).call("host.feedback.list", `{}`).ok().has(`{"feedback":[]}`)
	next := operator.call("admin.feedback.list", `{"limit":1}`).ok().has(id, user.id).text("next_cursor")
	operator.call("admin.feedback.list", `{"limit":1,"cursor":"`+next+`"}`).ok().has("éé")
	execute(t, h, `UPDATE counters SET used = 59 WHERE name = 'deliveries of feedback'`)
	send(user.client, "a", "").ok()
	send(user.client, "a", "").fails("rate_limited").has("retry_after_s")

	runChore(t, h, "prune feedback", time.Now())
	if all, recent := countRows(t, h, `feedback`), countRows(t, h, `feedback WHERE kind = 'bug'`); all != 10_200 || recent != 7 {
		t.Errorf("%d are kept, %d of them recent", all, recent)
	}
	runChore(t, h, "prune feedback", time.Now().Add(91*24*time.Hour))
	operator.call("admin.feedback.list", `{}`).ok().has(`{"feedback":[]}`)
}

// marker is in all that fillEveryPart writes for its tenant.
const marker = "zqmarker"

// fillEveryPart gives a tenant rows in every table that hangs below tenants. Its partner shares a tool and tasks with it.
func fillEveryPart(t *testing.T, h *Host) (user, partner party) {
	t.Helper()
	c, partner := anonymous(t, h), newParty(t, h)
	token := c.with("X-Mcpgate-Session", "s").call("signup", `{"name":"`+marker+`","handoff":true}`).ok().text("handoff_token")
	redeemed := c.call("host.redeem", `{"handoff_token":"`+token+`"}`).ok()
	user = party{c.withKey(redeemed.text("key")), redeemed.text("tenant")}
	fill := strings.NewReplacer("MARK", marker, "USER", user.id, "PARTNER", partner.id, "THEIRS", partner.shareEcho("theirs", `"visibility":"public"`)).Replace
	do := func(p party, name, arguments string) answer {
		t.Helper()
		return p.call(name, fill(arguments)).ok()
	}
	for _, step := range [][2]string{
		{"host.secret.set", `{"name":"MARK","value":"the-secret-value"}`},
		{"host.state.set", `{"key":"MARK","value":"MARK"}`},
		{"host.table.create", `{"name":"MARK","columns":{"note":"text"},"primary_key":"note"}`},
		{"host.table.append", `{"table":"MARK","rows":[{"note":"MARK_row"}]}`},
		{"host.tool.publish", `{"name":"MARK","kind":"echo","spec":{"schema":{"type":"object"},"description":"MARK_first"}}`},
		{"host.tool.publish", `{"name":"MARK","kind":"echo","spec":{"schema":{"type":"object"}}}`},
		{"host.tool.call", `{"name":"MARK"}`},
		{"host.tool.call", `{"name":"THEIRS","args":{"msg":"MARK"}}`},
		{"host.group.create", `{"name":"MARK_group"}`},
		{"host.group.add", `{"name":"MARK_group","namespace":"PARTNER"}`},
		{"host.tool.share", `{"name":"MARK","visibility":"group","group":"MARK_group","description":"MARK_share","rate_per_hour_per_caller":9}`},
		{"host.key.delegate", `{"scopes":["read"],"ttl_s":600,"label":"MARK"}`},
		{"host.trigger.set", `{"tool":"MARK","schedule":"0 0 1 1 *","args":{"a":"MARK_args"}}`},
		{"host.msg.send", `{"to":["PARTNER"],"body":"MARK_sent","dedupe_key":"MARK"}`},
		{"host.task.post", `{"to":"PARTNER","payload":{"a":"MARK_payload"},"deadline_s":600}`},
		{"host.docs.put", `{"name":"MARK.md","content":"MARK_text","metadata":{"a":"MARK_metadata"}}`},
		{"host.feedback.send", `{"kind":"bug","text":"MARK"}`},
	} {
		do(user, step[0], step[1])
	}
	do(user, "host.runs.wait", `{"run_id":"`+do(user, "host.tool.call", `{"name":"MARK","args":{"a":"MARK_result"},"async":true}`).text("run_id")+`"}`)
	invite := do(user, "host.invite.create", `{"share":["MARK"]}`).text("code")
	partner.with("X-Mcpgate-Path-Token", invite).call(user.id+"."+marker, `{}`).ok()
	do(partner, "host.msg.send", `{"to":["USER"],"body":"MARK_received"}`)
	for _, statement := range []string{
		`INSERT INTO claim_codes VALUES ('h', 'USER', 'MARK@example.com', 99999999999999)`,
		`INSERT INTO logins (key_hash, tenant, client, redirect, challenge) SELECT hash, tenant, '', '', '' FROM keys WHERE label = 'MARK'`,
		`UPDATE tenants SET owner_email = 'MARK@example.com' WHERE id = 'USER'`,
		`INSERT INTO billing_customers (id, tenant, live) VALUES ('cus_1', 'USER', FALSE)`,
		`INSERT INTO embedding_providers (tenant, endpoint, model, secret, generation, configured_at, ticket) VALUES ('USER', 'https://e.example', 'MARK', '', 1, 1, 1)`,
		`INSERT INTO passage_vectors SELECT id, 0, 1, 'MARK' FROM documents`,
		`INSERT INTO registry_entries VALUES ('USER', 'com.example/MARK', '{"description":"MARK"}')`,
	} {
		execute(t, h, fill(statement))
	}
	return user, partner
}

// tenantTables returns those that hang below tenants, at any depth.
func tenantTables(t *testing.T, h *Host) []string {
	t.Helper()
	references, err := h.DB.References(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	tables := []string{"tenants"}
	for i := 0; i < len(tables); i++ {
		for _, r := range references {
			if r.Parent == tables[i] && !slices.Contains(tables, r.Table) {
				tables = append(tables, r.Table)
			}
		}
	}
	return tables
}

// exportedAs has, for each table, the start of the paths that hold it, and a piece of what fillEveryPart put there.
var exportedAs = map[string][2]string{
	"tenants":             {"tenant.json", marker},
	"keys":                {"keys.json", marker},
	"secrets":             {"secrets.json", marker},
	"state":               {"state/", marker},
	"tenant_tables":       {"tables/" + marker + "/table.json", `"note":"text"`},
	"table_batches":       {"tables/" + marker + "/rows-", marker + "_row"},
	"tools":               {"tools/" + marker + "/history.json", `"current":true`},
	"tool_versions":       {"tools/" + marker + "/v1/", marker + "_first"},
	"calls":               {"calls/", ".theirs"},
	"call_totals":         {"usage.json", marker},
	"shares":              {"sharing.json", marker + "_share"},
	"share_groups":        {"sharing.json", marker + "_group"},
	"members":             {"sharing.json", `"members":["t_`},
	"contacts":            {"sharing.json", `"contacts":[`},
	"invites":             {"sharing.json", `"max_uses":10`},
	"triggers":            {"triggers.json", marker + "_args"},
	"runs":                {"runs/", marker + "_result"},
	"messages":            {"messages/", marker + "_received"},
	"tasks":               {"tasks/", `"posted"`},
	"task_contents":       {"tasks/", marker + "_payload"},
	"documents":           {"documents/list-", marker + "_metadata"},
	"document_contents":   {"documents/", marker + "_text"},
	"embedding_providers": {"documents/index_config.json", marker},
	"registry_entries":    {"server.json", marker},
	"feedback":            {"feedback.json", marker},
}

// notATenantsWork has the tables that an export leaves out.
var notATenantsWork = slices.Concat(
	[]string{"handoffs", "sessions", "claim_codes", "logins"},                                                                      // credentials
	[]string{"state_totals", "table_keys", "thread_members", "dedupe_keys", "share_callers", "document_totals", "passage_vectors"}, // made from what is exported
	[]string{"invitees", "billing_customers", "meter_events", "exports", "export_chunks"},                                          // the host's own records
)

func TestAnExportHasEveryTable(t *testing.T) {
	t.Parallel()
	h, _ := startOperated(t, Options{})
	user, partner := fillEveryPart(t, h)
	execute(t, h, `UPDATE calls SET log = 'the log of a shared tool' WHERE owner IS NOT NULL AND tenant = '`+user.id+`'`)
	files := unpackExport(t, h, user.exportURL())
	for _, table := range tenantTables(t, h) {
		switch want, exported := exportedAs[table]; {
		case exported && !strings.Contains(filesUnder(files, want[0]), want[1]):
			t.Errorf("%s lacks %s, of the table %s: %s", want[0], want[1], table, filesUnder(files, want[0]))
		case !exported && !slices.Contains(notATenantsWork, table):
			t.Errorf("export the table %s and add it to exportedAs, or else to notATenantsWork", table)
		}
	}
	key := strings.TrimPrefix(user.header.Get("Authorization"), "Bearer ")
	for _, private := range []string{"the-secret-value", key, fmt.Sprintf("%x", sha256.Sum256([]byte(key))), "the log of a shared tool", "/export/"} {
		if strings.Contains(filesUnder(files, ""), private) {
			t.Errorf("the export has %s", private)
		}
	}
	testkit.Contains(t, filesUnder(unpackExport(t, h, partner.exportURL()), "calls/received"), "the log of a shared tool")
}

// columnsWith searches every column of every table.
func columnsWith(t *testing.T, h *Host, text string) (found []string) {
	t.Helper()
	query := `SELECT t.name || ' WHERE instr(CAST("' || c.name || '" AS BLOB), CAST($1 AS BLOB)) > 0'
		FROM sqlite_schema t, pragma_table_info(t.name) c WHERE t.type = 'table'`
	if databasetest.Postgres() != "" {
		query = `SELECT table_name || ' WHERE strpos(' || CASE data_type WHEN 'bytea' THEN 'encode("' || column_name || '", ''escape'')' ELSE '"' || column_name || '"::text' END || ', $1) > 0'
			FROM information_schema.columns WHERE table_schema = current_schema()`
	}
	var searches []string
	if err := h.DB.Select(t.Context(), &searches, query); err != nil {
		t.Fatal(err)
	}
	return slices.DeleteFunc(searches, func(search string) bool { return countRows(t, h, search, text) == 0 })
}

func TestErasingLeavesNothing(t *testing.T) {
	t.Parallel()
	o := Options{Database: databasetest.Migrated(t)}
	h, operator := startOperated(t, o)
	user, partner := fillEveryPart(t, h)
	url := user.exportURL()
	execute(t, h, `INSERT INTO meter_events (id, customer, calls, stamped_at) VALUES ('e', 'cus_1', 1, 1)`)
	for _, table := range tenantTables(t, h) {
		if countRows(t, h, table) == 0 {
			t.Errorf("fillEveryPart must put a row in %s", table)
		}
	}
	if found := strings.Join(columnsWith(t, h, user.id), "\n"); !strings.Contains(found, "river_job") || !strings.Contains(found, "counters") {
		t.Errorf("the search finds the tenant only in %s", found)
	}

	operator.call("admin.tenant_delete", ofTenant(user.id)).ok().has(`"erased":true`)
	for _, trace := range []string{user.id, marker} {
		if found := columnsWith(t, h, trace); len(found) > 0 {
			t.Errorf("%s is still in:\n%s", trace, strings.Join(found, "\n"))
		}
		for _, file := range []string{o.Database, o.Database + "-wal"} {
			if stored, _ := os.ReadFile(file); strings.Contains(string(stored), trace) {
				t.Errorf("%s is still in %s", trace, file)
			}
		}
	}
	user.call("host.whoami", `{}`).fails("bearer_invalid")
	if code := anonymous(t, h).open(url).Code; code != 410 {
		t.Errorf("its export has status %d", code)
	}
	operator.call("admin.tenant_delete", ofTenant(user.id)).fails("tenant_not_found")
	partner.call(partner.id+".theirs", `{"msg":"a"}`).ok()
	partner.call("host.msg.inbox", `{}`).ok().has("poster_left")
}

func TestErasingKeepsOthersCalls(t *testing.T) {
	t.Parallel()
	u := newHeldUpstream(t)
	h, operator := startOperated(t, u.options)
	owner, c := newParty(t, h), newParty(t, h)
	owner.publish("first_shared", "echo", echoSpec).ok()
	owner.publish("second_shared", "echo", echoSpec).ok()
	owner.publish("slow_shared", "http", u.spec("GET", "/slow", "")).ok()
	for _, name := range []string{"first_shared", "second_shared", "slow_shared"} {
		owner.call("host.tool.share", `{"name":"`+name+`","visibility":"public"}`).ok()
	}
	c.run(owner.id+".first_shared", `{"msg":"a"}`).ok()
	c.run(owner.id+".second_shared", `{"msg":"a"}`).ok()
	execute(t, h, `UPDATE calls SET log = 'printed'`)
	slow := make(chan answer)
	go func() { slow <- c.run(owner.id+".slow_shared", `{}`) }()
	wantNextPath(t, u.arrived, "slow")

	operator.call("admin.tenant_delete", ofTenant(owner.id)).ok().has(`"erased":true`)
	u.answer <- struct{}{}
	(<-slow).ok()
	c.wantRuns(`{"status":"done"}`, "tool", "(erased)", "(erased)", "(erased)")
	c.call("host.usage", `{"by":"tool"}`).has(`(erased)","calls":3`)
	found := slices.Concat(columnsWith(t, h, owner.id), columnsWith(t, h, "_shared"))
	if logs := countOf(t, h, `calls WHERE log IS NOT NULL`); len(found) > 0 || logs > 0 {
		t.Errorf("%d logs are left, and the owner is in %v", logs, found)
	}
}

func TestErasingGoesOnAfterAFailure(t *testing.T) {
	t.Parallel()
	o := Options{Database: databasetest.Migrated(t)}
	h, operator := startOperated(t, o)
	user := newParty(t, h)
	url := user.exportURL()
	h.parts.Add(api.Part{Leave: func(context.Context, string) error { return errors.New("not now") }})
	user.call("host.self.offboard", `{}`).fails("internal")
	user.call("host.whoami", `{}`).ok()

	operator.call("admin.tenant_delete", ofTenant(user.id)).ok().has(`"erased":false`)
	user.call("host.whoami", `{}`).fails("tenant_disabled")
	operator.call("admin.tenant_enable", ofTenant(user.id)).fails("invalid_params")
	operator.call("admin.tenants", `{}`).ok().has(`"disabled_reason":"erasing"`)
	if code := user.open(url).Code; code != 410 {
		t.Errorf("its export has status %d", code)
	}
	replica, _ := startOperated(t, o)
	runChore(t, replica, "erase tenants", time.Now())
	wantTenants(t, h, 0)
}

func TestEveryReplicaStopsAnErasedTenantsWorkers(t *testing.T) {
	t.Parallel()
	folder, o := testkit.ShortTempDir(t), Options{Database: databasetest.Migrated(t)}
	if err := os.Chmod(folder, 0o755); err != nil { // under root, workers run as other users
		t.Fatal(err)
	}
	_, operator := startOperated(t, o)
	o.Runner = runnertest.With(t, runner.Options{NoSpares: true, Dir: folder})
	replica, _ := startOperated(t, o)
	user, other := newParty(t, replica), newParty(t, replica)
	user.call("host.table.create", `{"name":"notes","columns":{"note":"text"}}`).ok()
	user.call("host.table.append", `{"table":"notes","rows":[{"note":"`+marker+`"}]}`).ok()
	user.call("host.table.query", `{"sql":"SELECT * FROM notes"}`).ok()
	user.putDocument("notes.md", marker).ok()
	user.searchDocuments(marker, "")
	other.call("host.table.query", `{"sql":"SELECT 1"}`).ok()
	user.publish("spin", "js", source(`function main() { mcphost.state.set("started", 1); for (;;); }`, `,"timeout_s":60`)).ok()
	testkit.Contains(t, unpackExport(t, replica, user.exportURL())["tools/spin/v1/main.js"], `set("started", 1)`)
	if err := replica.tools.Engine.Probe(t.Context()); err != nil {
		t.Errorf("the runner fails its probe: %v", err)
	}
	hasCopy := func() (found bool) {
		_ = filepath.WalkDir(folder, func(path string, entry fs.DirEntry, _ error) error {
			if entry != nil && entry.Type().IsRegular() {
				content, _ := os.ReadFile(path)
				found = found || strings.Contains(string(content), marker)
			}
			return nil
		})
		return found
	}
	if !hasCopy() {
		t.Fatal("the runner's folder has no copy of the table")
	}
	spinning := make(chan answer)
	go func() { spinning <- user.call(user.id+".spin", `{}`) }()
	testkit.Eventually(t, "the call starts", func() bool { return countRows(t, replica, `state`) == 1 })

	operator.call("admin.tenant_delete", ofTenant(user.id)).ok().has(`"erased":true`)
	runChore(t, replica, "stop workers", time.Now())
	(<-spinning).fails("tenant_disabled")
	testkit.Eventually(t, "only the other tenant's worker is left", func() bool {
		tenants, _ := o.Runner.Tenants(t.Context())
		return slices.Equal(tenants, []string{other.id}) && !hasCopy()
	})
	if found := columnsWith(t, replica, user.id); len(found) > 0 {
		t.Errorf("the stopped call has left the tenant in %v", found)
	}
}
