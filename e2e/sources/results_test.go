package sources

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"mcpgate/e2e/rig"
	"mcpgate/internal/testkit"
)

func TestAServersAnswersAreFilteredAndShortened(t *testing.T) {
	t.Parallel()
	const record = `{"id":1,"ssn":"SECRET"}`
	hr := newScripted(t, tool("hire"),
		`{"name":"get","inputSchema":{"type":"object"},"annotations":{"readOnlyHint":true},"outputSchema":{"type":"object","required":["id","ssn"]}}`)
	g := start(t, `overrides: [{match: {sources: [hr]}, hide: [$.ssn], unless: actor.id == "bob"}, {match: {tools: [hr_hire]}, maxResultBytes: 2000}]`, urlSource("hr", hr.URL))
	testkit.Contains(t, g.alice.RPC(t, "tools/list", "{}").Body, `"outputSchema":{"type":"object","required":["id"]}`)

	check := func(reply rig.Reply, want string) {
		t.Helper()
		if all := reply.Body + g.audited(t, reply); strings.Contains(all, "SECRET") || !strings.Contains(reply.Body, want) {
			t.Errorf("got %s, want %s", all, want)
		}
	}
	for _, c := range []struct{ answer, want string }{
		{`"result":{"_meta":{"a":"SECRET"},"content":[{"type":"text","text":"SECRET"}],"structuredContent":` + record + `}`, `"structuredContent":{"id":1}`},
		{textResult("SECRET"), "result_withheld"},
		{`"result":{"isError":true,"content":[{"type":"text","text":"SECRET"}]}`, "reported an error"},
		{`"result":{"resultType":"input_required","requestState":"SECRET"}`, "the call did not run"},
		{`"error":{"code":-32000,"message":"SECRET","data":` + record + `}`, `"data":{"id":1}`},
		{`"error":{"code":-32600,"message":"SECRET"}`, "refused the request"},
	} {
		hr.answer("tools/call", c.answer)
		check(modern(t, g.alice, "tools/call", "hr_get", `"name":"hr_get"`), c.want)
		testkit.Contains(t, modern(t, g.bob, "tools/call", "hr_get", `"name":"hr_get"`).Body, "SECRET")
	}
	hr.handle("tools/call", func(r request) string {
		r.w.WriteHeader(http.StatusForbidden)
		return `"error":{"code":-32000,"message":"SECRET","data":` + record + `}`
	})
	check(g.alice.Call(t, "hr_get", "{}"), "withheld")

	hr.answer("resources/read", fmt.Sprintf(`"result":{"contents":[{"uri":"staff:1","text":%q}]}`, record))
	check(g.alice.RPC(t, "resources/read", `{"uri":"staff:1"}`), `{\"id\":1}`)
	hr.answer("prompts/get", `"result":{"messages":[{"role":"user","content":{"type":"text","text":"SECRET"}}]}`)
	check(g.alice.RPC(t, "prompts/get", `{"name":"hr_greet"}`), "result_withheld")

	hr.take("tools/call")
	for _, c := range []struct{ key, text, want string }{
		{"prose", "SECRET", "already_done"},
		{"long", `{"ssn":"SECRET","ids":[` + strings.Repeat("1,", 4999) + `1]}`, "of 5000 items"},
	} {
		hr.answer("tools/call", textResult(c.text))
		for range 2 {
			check(g.alice.Call(t, "hr_hire", `{"idempotencyKey":"`+c.key+`"}`), c.want)
		}
		equal(t, len(hr.take("tools/call")), 1)
	}
}
