package host_test

import (
	"net/http"
	"strings"
	"testing"

	"mcpgate/e2e/rig"
	"mcpgate/internal/testkit"
)

func TestSharingByInviteAndByURL(t *testing.T) {
	t.Parallel()
	gw := newDeployment(t).run(t, "--host")
	id, key := newTenant(t, gw)
	owner, name := connectAgent(t, gw.URL, key, ""), id+".echo"
	owner.call("host.tool.publish", echoOf("echo", "integer"))
	invite := owner.call("host.invite.create", `{"share":["echo"],"max_uses":1}`)

	joiner := connectAgent(t, member(invite, "url"), "", "2025-11-25")
	if !joiner.lists(name) || connectAgent(t, gw.URL, "", "").lists(name) {
		t.Error("the tool must be listed at its invite's URL, and only there")
	}
	first := joiner.call(name, `{"n":1}`, `"invited_by":"`+id, `"n":1`)
	withKey := `{"n":2,"tenant_key":"` + member(first, "onboarding", "tenant_key") + `"}`
	joiner.call(id+"_echo", withKey, `{"n":2}`)
	connectAgent(t, member(invite, "url"), "", "").call(name, `{}`, "invite_invalid")
	if !connectAgent(t, member(first, "onboarding", "url"), "", "").lists(name) {
		t.Error("the joiner's own list lacks the tool")
	}

	url := member(owner.call("host.tool.share", `{"name":"echo","visibility":"url"}`), "url")
	testkit.Contains(t, rig.NewClient(url).Post(t, `{"n":3}`).Body, `{"ok":true,"result":{"n":3}}`)
	owner.call("host.tool.unshare", `{"name":"echo"}`)
	joiner.call(name, withKey, "share_revoked")
	if reply := rig.Get(t, url); reply.Status != http.StatusNotFound {
		t.Errorf("after unsharing, the URL gives %d %s", reply.Status, reply.Body)
	}
	_, token, _ := strings.Cut(strings.TrimSuffix(url, "/echo"), "/x/")
	if logs := gw.Log() + gw.Stdout(); strings.Contains(logs, token) || strings.Contains(logs, member(invite, "code")) {
		t.Errorf("a secret URL is in the logs: %s", logs)
	}
}
