package host

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"mcpgate/catalog"
	"mcpgate/host/database/databasetest"
	"mcpgate/host/tenant"
	"mcpgate/mcpcore"
)

// atInvite returns the client as connected to an invite's URL.
func (c client) atInvite(url string) client {
	return c.with("X-Mcpgate-Path-Token", strings.TrimSuffix(strings.TrimPrefix(url, "https://host.example/i/"), "/mcp"))
}

func TestJoiningWithAnInvite(t *testing.T) {
	t.Parallel()
	h, replica := sharingHosts(t)
	owner, existing := newParty(t, h), newParty(t, replica)
	owner.publish("say", "echo", echoSpec).ok()
	owner.call("host.invite.create", `{"share":["say","nothing"]}`).fails("tool_not_found")
	owner.call("host.tool.list", `{}`).has(`"visibility":"private"`)
	invite := owner.call("host.invite.create", `{"share":["say"],"max_uses":3,"caller_limit_per_day":2}`).ok().has(`"share":["say"]`, `"expires_at"`)
	name, url := owner.id+".say", invite.text("url")

	visitor := anonymous(t, replica).atInvite(url).with("X-Mcpgate-Session", "one")
	definitions := slices.Collect(mcpcore.Items(visitor.list()))
	last := answer{t: t, value: definitions[len(definitions)-1]}.has(name, `"tenant_key":{`, `"msg":{`, `"required":["msg"]`)
	if _, flaws := catalog.FromServer("", definitions[len(definitions)-1:], 0); len(flaws) > 0 {
		t.Errorf("the gate finds fault with %s: %v", last.value, flaws)
	}
	visitor.call("host.quickstart", `{"topic":"sharing"}`).ok().has("host.invite.create")
	visitor.call("misspelled", `{}`).fails("tool_not_found")
	wantTenants(t, h, 2)
	first := visitor.call(name, `{"msg":"hi","onboarding":"forged"}`).ok().has(`"invited_by":"`+owner.id+`"`, `"shared_tools":["`+name+`"]`, `"result":{"msg":"hi"`)
	visitor.call(name, aGreeting).fails("tenant_key_missing")
	joiner := visitor.withKey(first.text("onboarding", "tenant_key"))
	joiner.call(name, aGreeting).ok().lacks("onboarding")
	joiner.call(name, aGreeting).fails("quota_caller").has(`"limit":2`, "reset_at")
	joiner.call("host.tool.spec_shared", `{"tool":"`+name+`"}`).ok()

	owner.atInvite(url).call("host.whoami", `{}`).ok()
	if codes := atOnce(4, func(int) answer { return existing.atInvite(url).call("host.whoami", `{}`) }); codes[""] != 4 {
		t.Errorf("an existing tenant got %v", codes)
	}
	existing.toolList().has(name)
	owner.call("host.invite.list", `{}`).has(`"uses":2`, invite.text("code"), existing.id, first.text("onboarding", "tenant"))
	var archive mailArchive
	if err := h.tools.Shares.Part().Export(t.Context(), owner.id, &archive); err != nil {
		t.Error(err)
	}
	answer{t: t, value: []byte(archive.String())}.has("sharing.json", `"caller_limit_per_day":2`, `"members":["t_`, `"uses":2`, existing.id).lacks(invite.text("code"), `"url"`)
	owner.call("host.group.remove", fmt.Sprintf(`{"name":%q,"namespace":%q}`, invite.text("group"), existing.id)).has(`"removed":true`)
	existing.atInvite(url).call(name, aGreeting).fails("tool_not_found")

	existing.call("host.invite.revoke", `{"code":"`+invite.text("code")+`"}`).fails("invite_invalid")
	owner.call("host.invite.revoke", `{"code":"`+invite.text("code")+`"}`).has(`"revoked":true`)
	joiner.call("host.tool.spec_shared", `{"tool":"`+name+`"}`).ok()
	for _, ended := range []string{url, url[:len(url)-5] + "/mcp", "\x00"} {
		anonymous(t, h).atInvite(ended).call("host.whoami", `{}`).fails("invite_invalid")
		anonymous(t, h).atInvite(ended).toolList().has("signup").lacks(name)
		newParty(t, h).atInvite(ended).call("host.whoami", `{}`).fails("invite_invalid")
	}
	runChore(t, h, "prune tenants", time.Now().Add(48*time.Hour))
	owner.call("host.tool.unshare", `{"name":"say"}`).ok()
	joiner.call(name, aGreeting).fails("share_revoked")
}

func TestAnInvitesUsesAreExact(t *testing.T) {
	t.Parallel()
	h, replica := sharingHosts(t)
	owner := newParty(t, h)
	url := owner.call("host.invite.create", `{"max_uses":3}`).ok().text("url")
	clients := []client{newParty(t, h).client, newParty(t, replica).client, anonymous(t, h), anonymous(t, replica), anonymous(t, h), anonymous(t, replica)}
	codes := atOnce(len(clients), func(i int) answer { return clients[i].atInvite(url).call("host.whoami", `{}`) })
	if codes[""] != 3 || codes["invite_invalid"] != 3 {
		t.Errorf("with 3 uses: %v", codes)
	}

	owner.publish("say", "echo", echoSpec).ok()
	url = owner.call("host.invite.create", `{"share":["say"],"expires_in_days":1}`).ok().text("url")
	owner.call("billing.status", `{}`).has(`"invites_max":{"used":1,`, `"shared_tools_max":{"used":1,`)
	runChore(t, h, "prune shares", time.Now().Add(25*time.Hour))
	owner.call("billing.status", `{}`).has(`"invites_max":{"used":0,`, `"shared_tools_max":{"used":0,`)
	anonymous(t, h).atInvite(url).call("host.whoami", `{}`).fails("invite_invalid")
}

func TestTheStandingInvite(t *testing.T) {
	t.Parallel()
	location := databasetest.Migrated(t)
	h := start(t, Options{Database: location, SignupsPerHour: 3})
	owner := newParty(t, h)
	standing := func() string { return owner.call("host.whoami", `{}`).ok().text("invite_url") }
	url := standing()
	owner.call("host.invite.list", `{}`).has(url, `"standing":true`).lacks("expires_at")
	first := anonymous(t, h).atInvite(url).call("host.whoami", `{}`).ok().has(`"source":"invite"`, `"invited_by":"`+owner.id)
	joiner := party{anonymous(t, h).withKey(first.text("onboarding", "tenant_key")), first.text("tenant")}
	owner.makeTeam(joiner)
	name := owner.shareEcho("say", toTheTeam)
	joiner.toolList().has(name)
	joiner.makeTeam(owner)
	joiner.shareEcho("say", toTheTeam)
	owner.toolList().lacks(joiner.id)

	// A chain of invites counts against its address, and opens no host that is not open.
	chained := first.text("invite_url")
	anonymous(t, h).atInvite(chained).call("host.whoami", `{}`).ok()
	anonymous(t, h).atInvite(chained).call("host.whoami", `{}`).fails("rate_limited")
	strict := start(t, Options{Database: location, Signup: tenant.Invite})
	anonymous(t, strict).atInvite(url).call("host.whoami", `{}`).fails("signup_closed")
	elsewhere := anonymous(t, h).with("X-Mcpgate-Address", "192.0.2.2")
	_ = h.Tenants.SetDisabled(t.Context(), joiner.id, true)
	elsewhere.atInvite(chained).call("host.whoami", `{}`).fails("invite_invalid")

	if standing() != url {
		t.Error("the standing invite has changed")
	}
	owner.call("host.invite.revoke", `{"code":"`+url+`"}`).ok()
	elsewhere.atInvite(url).call("host.whoami", `{}`).fails("invite_invalid")
	wantTenants(t, h, 3)
	elsewhere.atInvite(standing()).call("host.whoami", `{}`).ok()
}
