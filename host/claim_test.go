package host

import (
	"bytes"
	"fmt"
	"log/slog"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"mcpgate/host/claim"
	"mcpgate/host/claim/mailtest"
	"mcpgate/host/credential"
	"mcpgate/host/database/databasetest"
	"mcpgate/internal/testkit"
	"mcpgate/mcpcore"
)

func startWithMail(t *testing.T, o Options) (*Host, *mailtest.Server) {
	t.Helper()
	server := mailtest.Start(t, mailtest.Options{Login: "host:hunter2"})
	o.SignupsPerHour, o.Mail = 100, claim.MailOptions{URL: "smtp://host:hunter2@" + server.Address, From: "Tools <tools@host.example>"}
	return start(t, o), server
}

func claimURLOf(c client) string { return c.call("host.whoami", `{}`).ok().text("claim_url") }

func (v visitor) enter(link, address string) shownPage {
	return v.send(http.MethodPost, link, url.Values{"email": {address}})
}

func (v visitor) press(link string) shownPage { return v.send(http.MethodPost, link, nil) }

// askForCode returns the link that is mailed.
func (v visitor) askForCode(server *mailtest.Server, link, address string) string {
	v.t.Helper()
	v.enter(link, address).is(200, "Check your mail")
	return server.Last(v.t).Link()
}

// claim returns the owner's link.
func (v visitor) claim(server *mailtest.Server, link, address string) string {
	v.t.Helper()
	return v.press(v.askForCode(server, link, address)).is(http.StatusSeeOther).Header().Get("Location")
}

func TestAPersonClaimsATenant(t *testing.T) {
	t.Parallel()
	h, server := startWithMail(t, Options{})
	signup := anonymous(t, h).call("signup", `{"name":`+string(mcpcore.String(hostileText))+`}`).ok().has(`"owner_verified":false`)
	c, v, id, link := anonymous(t, h).withKey(signup.text("key")), visit(t, h), signup.text("tenant"), signup.text("claim_url")
	c.call("host.state.set", `{"key":"private key","value":"private value"}`).ok()

	v.get(link+").").is(200, id).showsAsText()
	v.enter(link, hostileText).is(400, `role="alert"`).showsAsText()
	verify := v.askForCode(server, link, "Evil Name https://evil.example <Jane@Bücher.Example> ")
	if mail := server.Last(t); !slices.Equal(mail.Recipients, []string{"Jane@xn--bcher-kva.example"}) || !strings.HasPrefix(verify, "https://host.example/claim/verify/") {
		t.Fatalf("got the mail %+v", mail)
	}
	var stored string
	if _, err := h.DB.Get(t.Context(), &stored, `SELECT hash FROM claim_codes`); err != nil || stored != credential.Digest(verify[strings.LastIndexByte(verify, '/')+1:]) {
		t.Errorf("the code is stored as %q (%v)", stored, err)
	}

	// A mail scanner comes first.
	v.send(http.MethodHead, verify, nil).is(200)
	v.get(verify).is(200, "Yes, it is mine").showsAsText()
	c.call("host.whoami", `{}`).ok().has(`"owner_verified":false`)

	own := v.press(verify).is(http.StatusSeeOther).Header().Get("Location")
	page := v.get(own).is(200, "You own this tenant", "Jane@bücher.example", "state size", "of 5.0 MiB")
	page.showsAsText()
	if strings.Contains(page.text(), "private") || page.Header().Get("Cache-Control") != "no-store" {
		t.Errorf("the owner's page has %v and %s", page.Header(), page.text())
	}
	if server.Last(t).Link() != own || claimURLOf(c) != "" {
		t.Errorf("the last mail has %s, and whoami %q", server.Last(t).Link(), claimURLOf(c))
	}
	for _, mail := range server.Mails() {
		if text := fmt.Sprint(mail); strings.Contains(strings.ToLower(text), "evil") || !strings.HasPrefix(mail.Header.Get("Content-Type"), "text/plain") {
			t.Errorf("a mail has what a stranger wrote: %s", text)
		}
	}
	c.call("host.whoami", `{}`).ok().has(`"owner_verified":true`, `"owner_email":"Jane@xn--bcher-kva.example"`)
	c.call("host.msg.inbox", `{}`).ok().has("A person has claimed this tenant")
	v.press(verify).is(410, "works once")
	v.get(link).is(409, "has an owner")

	v.press(own).is(200, "You no longer own "+id)
	v.get(own).is(410, "withdrawn")
	c.call("host.msg.inbox", `{}`).ok().has("has given it up")
	v.get(claimURLOf(c)).is(200)
}

func TestOnlyTheTenantsOwnKeySeesTheClaim(t *testing.T) {
	t.Parallel()
	h, server := startWithMail(t, Options{})
	first := anonymous(t, h).call("host.tool.list", `{}`).ok()
	own := anonymous(t, h).withKey(first.text("onboarding", "tenant_key"))
	others := []client{
		anonymous(t, h).withKey(keyInURL(t, first.text("onboarding", "url"))),
		anonymous(t, h).withKey(own.call("host.key.delegate", `{"scopes":["write"],"ttl_s":60}`).ok().text("key")),
	}
	for _, other := range others {
		if link := claimURLOf(other); link != "" {
			t.Errorf("another key sees %s", link)
		}
	}
	visit(t, h).claim(server, first.text("onboarding", "claim_url"), "jane@example.com")
	for _, other := range others {
		if seen := other.call("host.whoami", `{}`).ok().has(`"owner_verified":true`).text("owner_email"); seen != "" {
			t.Errorf("another key sees %s", seen)
		}
		other.call("host.owner.reset", `{}`).fails("permission_denied")
	}
}

func TestTheFirstToConfirmOwnsTheTenant(t *testing.T) {
	t.Parallel()
	shared := Options{Database: databasetest.Migrated(t)}
	h, server := startWithMail(t, shared)
	replicas, c := []*Host{h, start(t, shared)}, signUp(t, h)
	var links []string
	for i := range 3 {
		link := visit(t, h).askForCode(server, claimURLOf(c), fmt.Sprintf("person%d@example.com", i))
		links = append(links, link, link)
	}
	statuses := make([]int, len(links))
	var presses sync.WaitGroup
	for i, link := range links {
		presses.Go(func() { statuses[i] = visit(t, replicas[i%2]).press(link).Code })
	}
	presses.Wait()
	if !slices.Equal(slices.Sorted(slices.Values(statuses)), []int{303, 409, 409, 409, 409, 410}) {
		t.Fatalf("got %v", statuses)
	}
	c.call("host.whoami", `{}`).ok().has(fmt.Sprintf("person%d@", slices.Index(statuses, 303)/2))
	if told := strings.Count(string(c.call("host.msg.inbox", `{}`).ok().value), "has claimed"); told != 1 {
		t.Errorf("the tenant was told %d times", told)
	}
}

func TestATenantUndoesAStrangersClaim(t *testing.T) {
	t.Parallel()
	h, server := startWithMail(t, Options{})
	c, v := signUp(t, h), visit(t, h)
	leaked := claimURLOf(c)
	spare, own := v.askForCode(server, leaked, "stranger@example.com"), v.claim(server, leaked, "stranger@example.com")

	fresh := c.call("host.owner.reset", `{}`).ok().has(`"owner_verified":false`).text("claim_url")
	v.enter(leaked, "stranger@example.com").is(410, "withdrawn")
	v.press(spare).is(410)
	v.claim(server, fresh, "jane@example.com")
	v.get(own).is(410)
	v.press(own).is(410)
	c.call("host.whoami", `{}`).ok().has("jane@example.com")
}

func TestClaimLinksEnd(t *testing.T) {
	t.Parallel()
	h, server := startWithMail(t, Options{})
	c, v := signUp(t, h), visit(t, h)
	link, id := claimURLOf(c), c.call("host.whoami", `{}`).text("tenant")
	token := strings.TrimPrefix(link, "https://host.example/claim/")
	var expiry int64
	if _, err := fmt.Sscanf(token, id+"-0-%d", &expiry); err != nil || (time.Until(time.Unix(expiry, 0))-167*time.Hour).Abs() > time.Hour {
		t.Errorf("%s does not last 7 days (%v)", token, err)
	}
	v.get("/claim/"+h.Secrets.Sign("claim", fmt.Sprint(id, "-0-", time.Now().Unix()))).is(410, "expired")
	for _, forged := range []string{link[:len(link)-1], strings.Replace(link, "-0-", "-0-9", 1), "/claim/owner/" + token, "/claim/%00%ff"} {
		v.get(forged).is(404, "not valid")
	}

	late := v.askForCode(server, link, "jane@example.com")
	execute(t, h, `UPDATE claim_codes SET expires_at = expires_at - 30 * 60000`)
	v.press(late).is(410, "30 minutes")
	pruned := v.askForCode(server, link, "jane@example.com")
	runChore(t, h, "prune claim codes", time.Now().Add(29*time.Minute))
	v.get(pruned).is(200)
	runChore(t, h, "prune claim codes", time.Now().Add(31*time.Minute))
	v.get(pruned).is(410)

	waiting := v.askForCode(server, link, "jane@example.com")
	execute(t, h, `UPDATE tenants SET disabled = TRUE`)
	v.enter(link, "jane@example.com").is(403, "disabled")
	v.press(waiting).is(403, "disabled")
}

func TestOnlyAConfirmedClaimKeepsAnEmptyTenant(t *testing.T) {
	t.Parallel()
	h, server := startWithMail(t, Options{})
	v, implicit := visit(t, h), func() string {
		return anonymous(t, h).call("host.tool.list", `{}`).ok().text("onboarding", "claim_url")
	}
	own, unconfirmed := v.claim(server, implicit(), "jane@example.com"), implicit()
	v.askForCode(server, unconfirmed, "jane@example.com")
	execute(t, h, `DELETE FROM messages`)
	runChore(t, h, "prune tenants", time.Now().Add(25*time.Hour))
	v.get(own).is(200)
	v.get(unconfirmed).is(410, "no longer exists")
}

func TestTheClaimFormSendsNoSpam(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		most      int
		oneTenant bool
		// These take the number of the attempt.
		client, address string
		want            string
	}{
		"one tenant":    {5, true, "192.0.2.%d:1", "person%d@example.com", "for this tenant"},
		"one network":   {10, false, "[2001:db8::%d]:1", "person%d@example.com", "from your network"},
		"one recipient": {5, false, "192.0.2.%d:1", "Ja.ne+%d@example.com", "This address"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			h, server := startWithMail(t, Options{})
			hour, link := time.Now().Truncate(time.Hour), claimURLOf(signUp(t, h))
			var last shownPage
			for i := range c.most + 1 {
				if !c.oneTenant {
					link = claimURLOf(signUp(t, h))
				}
				last = visitor{t, h, fmt.Sprintf(c.client, i)}.enter(link, fmt.Sprintf(c.address, i))
			}
			if time.Since(hour) >= time.Hour {
				t.Skip("the counters began a new hour")
			}
			if last.is(429, c.want, "try again in about"); len(server.Mails()) != c.most || last.Header().Get("Retry-After") == "" {
				t.Errorf("%d mails were sent, and the refusal has %v", len(server.Mails()), last.Header())
			}
		})
	}
}

func TestThePersonIsToldWhenMailFails(t *testing.T) {
	t.Parallel()
	var log bytes.Buffer
	h, server := startWithMail(t, Options{Log: slog.New(slog.NewTextHandler(&log, nil))})
	h.stopChores()
	v, link := visit(t, h), claimURLOf(signUp(t, h))
	v.enter(link, "nobody@example.com").is(400, "refuses this address", `value="nobody@example.com"`)
	server.Stop()
	v.enter(link, "jane@example.com").is(503, "could not be sent")
	execute(t, h, `ALTER TABLE claim_codes RENAME TO lost`)
	v.enter(link, "jane@example.com").is(503, "cannot do this now")
	testkit.Contains(t, log.String(), "550", "connection refused", "claim_codes")
	for _, secret := range []string{"hunter2", "@example.com", link[len(link)-32:]} {
		if strings.Contains(log.String(), secret) {
			t.Errorf("the log has %s: %s", secret, &log)
		}
	}
}

func TestWithoutMailThereIsNoClaimLink(t *testing.T) {
	t.Parallel()
	shared := Options{Database: databasetest.Migrated(t)}
	before, _ := startWithMail(t, shared)
	h := start(t, shared)
	if signup := anonymous(t, h).call("signup", `{"name":"test"}`).ok().has(`"owner_verified":false`); signup.json("claim_url") != "" {
		t.Errorf("signup gives %s", signup.value)
	}
	visit(t, h).get(claimURLOf(signUp(t, before))).is(503, "no longer sends mail")
}
