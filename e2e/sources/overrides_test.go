package sources

import (
	"net/http"
	"strings"
	"testing"

	"mcpgate/e2e/rig"
	"mcpgate/internal/testkit/mcptest"
)

func TestOverrides(t *testing.T) {
	t.Parallel()
	wiki := newScripted(t, tool("edit"), tool("drop"), `{"name":"find","inputSchema":{"type":"object","properties":{"owner":{"type":"string"}}}}`, tool("bare"))
	wiki.answer("tools/call", textResult("done"))
	wiki.answer("resources/list", `"result":{"resultType":"complete","resources":[{"name":"a","uri":"file:///a"}]}`)
	sources := []string{
		`{name: wiki, mcp: {url: "` + wiki.URL + `", acceptUnlisted: true}}`,
		commandSource("local", "", ""),
		urlSource("docs", mcptest.Serve(t, mcptest.Mode{Stateless: true}).URL),
	}
	const overrides = `default: deny
  overrides:
  - {match: {sources: shop, write: false}, allow: true}
  - {match: {tools: [wiki_edit, wiki_find, wiki_bare, "wiki_new*"]}, require: actor.id == "alice"}
  - {match: {tools: [wiki_find, wiki_bare]}, arguments: {owner: actor.id}}
  - {match: {tools: "local_*"}, require: actor.id == "alice"}
  - {match: {tools: [docs_slow, docs_gone]}, allow: true, timeout: 50ms}`
	g := start(t, overrides, sources...)
	g.awaitMetric(t, `mcpgate_source_up{endpoint="corp",source="local"} 1`)

	t.Run("a caller sees and calls only what is granted", func(t *testing.T) {
		equal(t, toolNames(t, g.bob), []string{"shop_listOrders", "docs_slow"})
		equal(t, toolNames(t, g.alice)[:4], []string{"shop_listOrders", "wiki_edit", "wiki_find", "local_count"})
		g.alice.Call(t, "wiki_newThing", "{}").OK(t)
		wiki.take("tools/call")
		for _, name := range []string{"shop_refundOrder", "wiki_drop", "wiki_Drop", "wiki_other", "wiki_bare"} {
			if reply := g.alice.Call(t, name, "{}"); !strings.Contains(reply.Body, "there is no tool named") {
				t.Errorf("%s: %s", name, reply)
			}
		}
		g.bob.Call(t, "wiki_edit", "{}").Fails(t, http.StatusOK, "forbidden")
		equal(t, len(wiki.take("tools/call")), 0)
		g.shop.None(t)
	})
	t.Run("a source that a caller may not use tells it nothing, and starts nothing", func(t *testing.T) {
		processes := func() (line string) {
			for line = range strings.Lines(g.metrics(t)) {
				if strings.HasPrefix(line, `mcpgate_source_sessions{endpoint="corp",source="local"`) {
					return line
				}
			}
			t.Fatal("no metric counts the processes")
			return ""
		}
		before := processes()
		g.bob.Call(t, "local_pid", "{}").Fails(t, http.StatusOK, "forbidden")
		equal(t, strings.Contains(g.bob.RPC(t, "prompts/get", `{"name":"local_a"}`).Body, "forbidden"), true)
		equal(t, processes(), before)
		for client, want := range map[*rig.Client]bool{&g.alice: true, &g.bob: false} {
			discovered := modern(t, *client, "server/discover", "", "")
			equal(t, []any{strings.Contains(discovered.Body, "Be brief."), member(discovered.Result, "cacheScope")}, []any{want, `"private"`})
			equal(t, strings.Contains(client.RPC(t, "tools/list", "{}").Body, "cannot be applied"), want)
		}
	})
	t.Run("resources need an entry for their whole source", func(t *testing.T) {
		equal(t, strings.Contains(g.alice.RPC(t, "resources/list", "{}").OK(t).Body, "wiki+"), false)
		equal(t, strings.Contains(g.alice.RPC(t, "resources/read", `{"uri":"wiki+file:///a"}`).Body, "forbidden"), true)
		equal(t, len(wiki.take("resources/read")), 0)
	})
	t.Run("arguments and timeouts reach a server", func(t *testing.T) {
		g.alice.Call(t, "wiki_find", "{}").OK(t)
		equal(t, member(wiki.take("tools/call")[0].Params, "arguments"), `{"owner":"alice"}`)
		g.bob.Call(t, "docs_slow", `{"ms":20000}`).Fails(t, http.StatusOK, "platform_api_unavailable")
	})
	t.Run("what does not fit a server is reported", func(t *testing.T) {
		g.awaitMetric(t, `mcpgate_overrides_unmatched{endpoint="corp"} 1`)
		g.awaitMetric(t, `mcpgate_source_tools_withheld{endpoint="corp",reason="override",source="wiki"} 1`)
		g.Await(t, "the pattern is logged", func() bool { return strings.Contains(g.Log(), `mcpgate.yaml:11","match":"tools: docs_gone"`) })
	})
	t.Run("a reload renames a tool, and keeps its process and its records", func(t *testing.T) {
		pid := g.alice.Call(t, "local_pid", "{}").OK(t).Text
		g.alice.Call(t, "local_count", `{"idempotencyKey":"a"}`).OK(t)
		sources[1] = strings.Replace(sources[1], "mcp:", "trusted: true, mcp:", 1)
		g.write(overrides+"\n  - {match: {tools: local_count}, name: tally}\n  - {match: {sources: wiki}, allow: true}", sources...)
		g.Await(t, "the new name is listed", func() bool { return strings.Contains(g.alice.RPC(t, "tools/list", "{}").Body, `"tally"`) })
		equal(t, g.alice.Call(t, "local_pid", "{}").OK(t).Text, pid)
		for _, name := range []string{"tally", "local_count"} {
			equal(t, g.alice.Call(t, name, `{"idempotencyKey":"a"}`).OK(t).Replayed(), true)
			g.bob.Call(t, name, "{}").Fails(t, http.StatusOK, "forbidden")
		}
		equal(t, strings.Contains(g.bob.RPC(t, "resources/list", "{}").Body, "wiki+file:///a"), true)
		for _, name := range []string{"wiki_EDIT", "wiki_bare"} { // as unlisted names, they would escape their entries
			equal(t, strings.Contains(g.bob.Call(t, name, "{}").Body, "there is no tool named"), true)
		}
	})
}
