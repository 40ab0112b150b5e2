package host

import (
	"crypto/tls"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"testing"

	"mcpgate/host/database/databasetest"
	"mcpgate/host/runner"
	"mcpgate/host/runner/runnertest"
	"mcpgate/host/runner/wheels/wheelstest"
	"mcpgate/internal/egress"
	"mcpgate/internal/testkit"
	"mcpgate/mcpcore"
)

func TestMain(m *testing.M) {
	runner.Init()
	os.Exit(m.Run())
}

// source returns a spec with some code, and the fields that follow it.
func source(code, more string) string {
	return `{"source":` + string(mcpcore.String(code)) + more + `}`
}

// standIn returns options under which every request for a name goes to a handler on loopback, and the name is never resolved.
func standIn(t *testing.T, name string, handler http.HandlerFunc) egress.Options {
	certificate, server := testkit.NewCertificate(t, name), httptest.NewUnstartedServer(handler)
	server.TLS = &tls.Config{Certificates: []tls.Certificate{certificate.Certificate}}
	server.StartTLS()
	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		to, err := net.Dial("tcp", server.Listener.Addr().String())
		if err != nil {
			t.Error(err)
			return
		}
		defer to.Close()
		from, _, _ := http.NewResponseController(w).Hijack()
		defer from.Close()
		fmt.Fprint(from, "HTTP/1.1 200 OK\r\n\r\n")
		go io.Copy(to, from) //nolint:errcheck // it ends with the connections
		_, _ = io.Copy(from, to)
	}))
	t.Cleanup(proxy.Close)
	t.Cleanup(server.Close)
	return egress.Options{Allow: []string{name}, CAFile: certificate.CertFile, Proxy: proxy.URL}
}

func TestTheStartersWorkTwice(t *testing.T) {
	t.Parallel()
	c := signUp(t, start(t, Options{Runner: runnertest.New(t), Egress: standIn(t, "api.github.com", reflectRequest)}))
	for kind, results := range map[string][2]string{
		"echo":   {`"hello"`, `"hello"`},
		"http":   {"/repos/golang/go/languages", "/repos/golang/go/languages"},
		"python": {`"latest":[{"number":1,"note":"my first note"}]`, `"latest":[{"number":2,"note":"my first note"},{"number":1,`},
		"js":     {`"count":1`, `"count":2`},
	} {
		guide := c.call("host.quickstart", `{"kind":"`+kind+`"}`).ok()
		follow := func(step string) answer {
			return c.call(guide.text("starter_tool", step, "name"), guide.json("starter_tool", step, "arguments")).ok()
		}
		follow("publish_call")
		for _, want := range results {
			follow("test_call").has(want)
			follow("call").has(want)
		}
	}
}

func TestTheExamplesOfMcphost(t *testing.T) {
	t.Parallel()
	c := signUp(t, start(t, Options{Runner: runnertest.New(t), Egress: standIn(t, "api.example.com", reflectRequest)}))
	for _, example := range []struct{ kind, spec, args, want string }{
		{"http", `{"method":"GET","url":"https://api.example.com/items/{{id}}"}`, `{"id":"123"}`, `"payload":"/items/123  "`},
		{"python", source("def main(args):\n    return {\"doubled\": args[\"n\"] * 2}\n", ""), `{"n":3}`, `{"doubled":6}`},
		{"js", source("function main(args) {\n  return { total: args.items.reduce((a, b) => a + b.price, 0) };\n}\n", ""), `{"items":[{"price":2},{"price":5}]}`, `{"total":7}`},
	} {
		c.publish("example", example.kind, example.spec).ok()
		c.run("example", example.args).ok().has(example.want)
	}
	c.call("host.tool.diff", `{"name":"example","from":2,"to":3}`).ok().has(`\n-kind: python\n+kind: js\n source:\n-def main(args):\n`)
}

func TestCode(t *testing.T) {
	t.Parallel()
	index := wheelstest.NewIndex(t)
	sandbox := runnertest.With(t, runner.Options{Index: index.URL, NoSpares: true})
	// A host stops the workers of tenants that it does not know, so all on one runner need one database.
	shared := Options{Runner: sandbox, Database: databasetest.Migrated(t), SignupsPerHour: 100}
	tenant := func(t *testing.T, plan string) client {
		t.Parallel()
		return signUp(t, start(t, withFreePlan(t, shared, plan)))
	}

	t.Run("refusals at publish", func(t *testing.T) {
		c := tenant(t, "")
		c.publish("wrong", "python", source("def main(args:\n", "")).fails("invalid_spec").has(`"line":1`).ran(false)
		c.publish("wrong", "python", source("def main(args): return args[str(1)]", "")).fails("args_schema_not_inferable")
		c.publish("wrong", "python", source("import not_a_package\ndef main(args): pass", "")).fails("requirement_not_inferable").has("not_a_package")
		c.publish("wrong", "js", source("function main(args: any): number { return 1 }", "")).fails("typescript_not_supported")
	})

	t.Run("inferred requirements stay locked", func(t *testing.T) {
		c := tenant(t, "")
		index.AddWheel("numpy", "1", map[string]string{"numpy.py": "edition = 1"})
		c.publish("locked", "python", source("import numpy\ndef main(args): return [numpy.edition]", "")).ok().has(`"requirements":["numpy"]`)
		index.AddWheel("numpy", "2", map[string]string{"numpy.py": "edition = 2"})
		c.run("locked", `{}`).ok().has("[1]")
	})

	t.Run("secrets", func(t *testing.T) {
		c := tenant(t, "")
		c.call("host.secret.set", `{"name":"token","value":"hunter2-é-0123456789"}`).ok()
		c.call("host.secret.set", `{"name":"other","value":"unused"}`).ok()
		c.publish("leak", "python", source(`import json, os, mcphost
def main(args):
    token = os.environ["SECRET_TOKEN"]
    print(json.dumps(token))
    mcphost.state.set(token, 1)
    if args.get("fail"):
        print(token * 1000)
        raise ValueError(token * 1000)
    return [token, os.environ["COLOUR"], "SECRET_OTHER" in os.environ]`, `,"secrets":["token"],"env":{"COLOUR":"red"}`)).ok()
		c.run("leak", `{}`).ok().has(`["***","red",false]`)
		c.run("leak", `{"fail":true}`).fails("tool_exception").has(`"exception_class":"ValueError"`, `"line":8`).lacks("hunter2-").ran(true)
		c.call("host.tool.logs", `{"name":"leak","limit":100}`).ok().has(`"\"***\""`, "Traceback", "version 1: tool_exception").lacks("hunter2-")
		c.call("host.tool.test", `{"name":"leak","args":{}}`).ok().has(`"key":"***"`, `"logs":["\"***\""]`).lacks("hunter2-")
		if used := c.callsToday(); used != "2" {
			t.Errorf("%s calls were counted", used)
		}
	})

	t.Run("a secret at a cut", func(t *testing.T) {
		c := tenant(t, "")
		c.call("host.secret.set", `{"name":"token","value":"Zq9-0123456789abcdef"}`).ok()
		c.publish("python", "python", source(`import os
def main(args):
    token = os.environ["SECRET_TOKEN"]
    print(token * 819 + token)
    raise ValueError("x" * 993 + token)`, `,"secrets":["token"]`)).ok()
		c.publish("script", "js", source(`function main() { throw Error("x".repeat(997) + process.env.SECRET_TOKEN) }`, `,"secrets":["token"]`)).ok()
		for _, name := range []string{"python", "script"} {
			c.run(name, `{}`).fails("tool_exception").has("x***...", "The code started and may have had effects").lacks("Zq").ran(true)
			c.call("host.tool.logs", `{"name":"`+name+`"}`).ok().lacks("Zq")
		}
	})

	t.Run("calls between tools", func(t *testing.T) {
		c := tenant(t, "concurrent_calls_per_tenant: 1")
		relay := source(`function main(args) {
			const [next, ...rest] = args.path;
			if (!next) return mcphost.state.set("reached", true);
			try {
				for (let i = 1; i < (args.times ?? 1); i++) mcphost.call(next, {path: rest});
				return mcphost.call(next, {path: rest});
			} catch (e) { return {caught: e.code}; }
		}`, "")
		c.publish("ping", "js", relay).ok()
		c.publish("pong", "js", relay).ok()
		c.publish("stub", "echo", `{"schema":{}}`).ok()
		c.call("host.tool.test", `{"name":"ping","args":{"path":["pong"]}}`).ok().has(`"writes":[{"store":"state","op":"set","key":"reached"}]`)
		c.call("host.state.get", `{"key":"reached"}`).ok().has(`"found":false`)
		for args, want := range map[string]string{
			`{"path":["ping"]}`:                             "compose_self_call",
			`{"path":["nothing"]}`:                          "tool_not_found",
			`{"path":["pong","ping","pong","stub"]}`:        `{"path":[]}`,
			`{"path":["pong","ping","pong","ping","stub"]}`: "compose_depth_exceeded",
			`{"path":["stub"],"times":50}`:                  `{"path":[]}`,
			`{"path":["stub"],"times":51}`:                  "compose_children_exceeded",
		} {
			c.run("ping", args).ok().has(want)
		}
		if used := c.callsToday(); used != "6" {
			t.Errorf("%s calls were counted", used)
		}
	})

	t.Run("a child has its parent's time and CPU", func(t *testing.T) {
		c := tenant(t, "")
		c.publish("child", "python", source("def main(args):\n    for _ in range(300_000_000): pass", "")).ok()
		c.publish("parent", "python", source("import mcphost\ndef main(args): return mcphost.call('child', {})", `,"timeout_s":1`)).ok()
		c.run("parent", `{}`).fails("tool_timeout").ran(true)
		c.call("host.tool.logs", `{"name":"child"}`).ok().has("version 1: call_timeout")
	})

	t.Run("limits", func(t *testing.T) {
		c := tenant(t, "network: true")
		spec := source(`import mcphost
def main(args):
    for _ in range(args.get("reads", 0)):
        mcphost.state.get("k")
    return "x" * args.get("size", 0)`, `,"network":"public"`)
		tested := c.call("host.spec.test", `{"kind":"python","spec":`+spec+`,"invocations":[{"reads":201},{"reads":200},{"size":1048576},{"size":1000000}]}`).ok()
		var got []string
		for invocation := range mcpcore.Items([]byte(tested.json("invocations"))) {
			got = append(got, mcpcore.SelectText(invocation, []string{"error"}))
		}
		if strings.Join(got, ",") != "tool_exception,,tool_output_too_large," {
			t.Errorf("the invocations ended with %q", got)
		}
		tested.has("200 operations", `"truncated":true`)

		c.publish("online", "python", spec).ok()
		c.host.Plans.Default.Network = false
		c.run("online", `{}`).fails("plan_required").ran(false)
		c.host.Plans.Default.Network = true

		execute(t, c.host, `UPDATE counters SET used = 600000000, resets_at = resets_at + 3600000 WHERE name = 'cpu_microseconds' AND subject = '`+c.tenantID()+`'`)
		c.run("online", `{}`).fails("quota_exceeded").has("cpu_seconds_per_hour").ran(false)
		c.call("host.tool.test", `{"name":"online"}`).fails("quota_exceeded")
		c.publish("online", "python", spec).fails("quota_exceeded")
	})
}

func TestNoToolReachesAForbiddenAddress(t *testing.T) {
	t.Parallel()
	own, other := newUpstream(t, reflectRequest), newUpstream(t, reflectRequest)
	o := own.options
	o.Runner = runnertest.With(t, runner.Options{NoSpares: true, Egress: o.Egress}) // which learns of it only from the call
	o.Egress.Forbidden = []string{own.Listener.Addr().String()}
	c := signUp(t, start(t, withFreePlan(t, o, "network: true")))
	c.publish("get", "http", own.spec("GET", "/", "")).ok()
	c.run("get", `{}`).fails("host_not_allowed").ran(false)
	c.publish("fetch", "js", source("async function main(args) { return (await fetch(args.url)).status }", `,"network":"public"`)).ok()
	c.run("fetch", `{"url":"`+other.URL+`"}`).ok().has("200")
	c.run("fetch", `{"url":"`+own.URL+`"}`).fails("tool_exception").has("was refused")
	if own.requests.Load() > 0 {
		t.Error("a request arrived")
	}
}

func TestTheDatabaseIsForbidden(t *testing.T) {
	got := Options{Database: "postgres://u@one.invalid:1,two.invalid:2/name"}.EgressOptions().Forbidden
	testkit.Contains(t, strings.Join(got, " "), "one.invalid:1", "two.invalid:2")
}
