package sources

import (
	"strings"
	"testing"

	"mcpgate/e2e/rig"
	"mcpgate/internal/testkit"
)

func TestApprovalFromATerminal(t *testing.T) {
	t.Parallel()
	wiki := newScripted(t, tool("erase"))
	g := start(t, `overrides: [{match: {write: true}, approval: {by: 'actor.id == "bob"'}}]`, urlSource("wiki", wiki.URL))
	approvals := func(key string, args ...string) string {
		out, _ := rig.Command(t, append([]string{"MCPGATE_API_KEY=" + key, "MCPGATE_URL=" + g.URL, "approvals"}, args...)...).CombinedOutput()
		return string(out)
	}
	erase := func() rig.Reply {
		return modern(t, g.alice, "tools/call", "wiki_erase", `"name":"wiki_erase","arguments":{"page":"\u001b[2J\u202e"}`)
	}

	asked := erase().Fails(t, 200, "approval_required")
	link := strings.Trim(member([]byte(asked.Text), "approvalUrl"), `"`)
	id := strings.TrimPrefix(link, g.URL+"/approvals/")
	refund := g.alice.Call(t, "shop_refundOrder", `{}`).Fails(t, 200, "approval_required")
	testkit.Contains(t, approvals("bob"), id, "alice", "wiki_erase", "shop_refundOrder")
	testkit.Contains(t, approvals("alice", "approve", link), "your own")
	testkit.Contains(t, approvals("bob", "show", id), `"page": "\u001b[2J\u202e"`)
	testkit.Contains(t, approvals("bob", "approve", link), "approved")
	testkit.Contains(t, approvals("bob", "deny", member([]byte(refund.Text), "approvalUrl"), "--reason", "Not today."), "denied")
	testkit.Contains(t, g.alice.Call(t, "shop_refundOrder", `{}`).Fails(t, 200, "approval_denied").Detail, "Not today.")
	g.shop.None(t)
	equal(t, len(wiki.take("tools/call")), 0)

	// A server that only asks for input leaves the approval for the call that brings it.
	wiki.answer("tools/call", `"result":{"resultType":"input_required","requestState":"s"}`)
	erase().OK(t)
	wiki.answer("tools/call", textResult("erased"))
	ran := erase().OK(t)
	equal(t, ran.Text, "erased")
	erase().Fails(t, 200, "approval_required")

	reference := member([]byte(g.audited(t, asked)), "approval")
	testkit.Contains(t, g.audited(t, ran), `"approval":`+reference, `"approver":"bob"`)
	testkit.Contains(t, g.Log(), `"outcome":"approved","source":"wiki","method":"approval","approval":`+reference+`,"approver":"bob"`)
	g.awaitMetric(t, `mcpgate_approvals_total{endpoint="corp",event="used"} 1`)
	if strings.Contains(g.Log(), id) {
		t.Error("the log has the link")
	}
}
