package host

import (
	"testing"

	"mcpgate/host/tenant"
	"mcpgate/internal/testkit"
)

func TestAdviceOnMistakenCalls(t *testing.T) {
	t.Parallel()
	c := signUp(t, start(t, Options{}))
	for _, test := range []struct{ tool, arguments, want string }{
		{"host.tool.publish", `{"name":"a","kind":"js","spec":{},"description":"d"}`, `; it may belong inside spec"`},
		{"host.tool.call", `{"name":"a","filename":"b"}`, `(name, args, version, async); it may belong inside args"`},
		{"host.tool.call", `{"tool":"a"}`, "did you mean name?"},
		{"host.table.create", `{"table":"a","columns":{}}`, "); required and missing: name; did you mean name?"},
		{"host.table.drop", `{"table":"a"}`, "did you mean name?"},
		{"host.table.schema", `{"name":"a"}`, "did you mean table?"},
		{"host.table.query", `{"query":"a"}`, "did you mean sql?"},
		{"host.state.delete", `{"key":"a","force":true}`, "leave it out"},
		{"host.blob.put", `{}`, "this host has no tool named"},
	} {
		c.call(test.tool, test.arguments).has(test.want)
	}
}

func TestAdviceFollowsTheSignupPolicy(t *testing.T) {
	t.Parallel()
	for policy, want := range map[tenant.Policy]string{tenant.Open: "signup with a name", tenant.Invite: "invitation code", tenant.Closed: "no new tenants"} {
		c := anonymous(t, start(t, Options{Signup: policy}))
		c.call("host.quickstart", `{}`).ok().has(want)
		testkit.Contains(t, string(c.rpc("server/discover", `{}`)), want)
	}
}
