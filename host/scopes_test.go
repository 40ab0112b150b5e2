package host

import (
	"slices"
	"strings"
	"testing"

	"mcpgate/host/api"
)

// toolsByScope has every tool, so that a new one's scope is decided here too. Each name but signup, and those of billing and admin, follows "host.".
var toolsByScope = map[api.Scope]string{
	api.AnyKey:     "signup redeem whoami quickstart feedback.send billing.plans",
	api.Read:       "usage feedback.list billing.status",
	api.KeysManage: "key.list key.revoke",
	api.Delegation: "key.delegate",

	api.ToolsRead: "tool.list tool.logs tool.history tool.diff tool.spec_shared group.list trigger.list trigger.get runs.get runs.wait runs.list",
	api.ToolsCall: "tool.call tool.test trigger.fire runs.cancel",
	api.ToolsWrite: "tool.publish spec.test tool.rollback tool.remove tool.fork tool.share tool.unshare group.create group.add group.remove group.leave " +
		"invite.create invite.list invite.revoke trigger.set trigger.pause trigger.resume trigger.remove registry.publish",
	api.StateRead:     "state.get state.list table.query table.list table.schema docs.search docs.get docs.list docs.status",
	api.StateWrite:    "state.set state.delete table.create table.append table.drop docs.put docs.delete",
	api.MessagesRead:  "msg.inbox msg.wait task.get task.dead_letters",
	api.MessagesWrite: "msg.send msg.reply msg.ack task.post task.claim task.complete",

	api.SecretsWrite: "secret.set secret.list secret.delete docs.index_config",
	api.OwnerOnly:    "key.rotate export self.offboard billing.checkout",
}

func pinnedScope(tool string) api.Scope {
	if strings.HasPrefix(tool, "admin.") {
		return api.Admin
	}
	for scope, names := range toolsByScope {
		if slices.Contains(strings.Fields(names), strings.TrimPrefix(tool, "host.")) {
			return scope
		}
	}
	return "not in toolsByScope"
}

func TestEachScopeOpensWhatItsNameSays(t *testing.T) {
	t.Parallel()
	h := start(t, Options{})
	own := signUp(t, h)
	for _, tool := range h.parts.Tools() {
		if want := pinnedScope(tool.Name); tool.Scope != want {
			t.Errorf("%s has the scope %q, want %q", tool.Name, tool.Scope, want)
		}
		if tool.Write && api.Read.Includes(tool.Scope) {
			t.Errorf("%s writes, and %s opens it", tool.Name, tool.Scope)
		}
	}

	check := func(key string, c client, opened string) {
		listed := namesListedTo(c)
		for _, tool := range h.parts.Tools() {
			open := slices.Contains(strings.Fields("any "+opened), string(pinnedScope(tool.Name)))
			code := c.call(tool.Name, `{"no_such_argument":1}`).text("error") // a scope is checked first, and no tool runs
			if slices.Contains(listed, tool.Name) != (open && !tool.ForNewcomers) || (code == "unknown_argument") != open {
				t.Errorf("with %s, %s gives %s; listed: %v", key, tool.Name, code, slices.Contains(listed, tool.Name))
			}
		}
	}
	for scope, opened := range opens {
		check(string(scope), childKey(own, "", `"scopes":["`+string(scope)+`"]`), opened)
	}
	byURL := own.withKey(keyInURL(t, own.call("host.key.rotate", `{}`).ok().text("url")))
	check("the personal URL", byURL, opens[api.Write]+" keys:manage secrets:write can_delegate")
}
