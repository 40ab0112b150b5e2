package e2e

import (
	"context"
	"net/http"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"mcpgate/e2e/rig"
	"mcpgate/internal/testkit"
	"mcpgate/internal/testkit/fake"
)

type auditLine struct {
	RequestID      string  `json:"requestId"`
	Actor          string  `json:"actor"`
	Tool           string  `json:"tool"`
	Outcome        string  `json:"outcome"`
	Error          string  `json:"error"`
	UpstreamStatus int     `json:"upstreamStatus"`
	DurationMs     float64 `json:"durationMs"`
}

func auditLines(t *testing.T, gw *rig.Gateway, n int) (lines []auditLine) {
	testkit.Eventually(t, "the calls are audited", func() bool {
		lines = nil
		for line := range strings.Lines(gw.Log()) {
			if strings.Contains(line, `"msg":"audit"`) && strings.HasSuffix(line, "\n") {
				lines = append(lines, decode[auditLine](t, line))
			}
		}
		return len(lines) >= n
	})
	return lines
}

func TestEveryToolCallIsAuditedOnce(t *testing.T) {
	t.Parallel()
	const buy, order = "kenwea.marketplace.purchase", `{"productVersionId":"v"}`
	up := fake.NewUpstream(t)
	gw := rig.Run(t, "--api-url", up.URL)
	agent := gw.Client().Key(fake.AgentKey)
	calls := 0
	expect := func(reply rig.Reply, want auditLine) {
		t.Helper()
		calls++
		lines := auditLines(t, gw, calls)
		got := lines[len(lines)-1]
		if len(lines) != calls || got.DurationMs <= 0 {
			t.Errorf("after %d calls: %+v", calls, lines)
		}
		want.RequestID, want.DurationMs = got.RequestID, got.DurationMs
		if reply.Status != 0 {
			want.RequestID = reply.Header.Get("X-Request-Id")
		}
		if diff := cmp.Diff(want, got); diff != "" {
			t.Error(diff)
		}
		if reply.Error != "" && !strings.Contains(reply.Body, got.RequestID) {
			t.Errorf("no request id in %v", reply)
		}
	}
	purchase := func(key string) rig.Reply { return agent.With("Idempotency-Key", key).Call(t, buy, order) }

	agent.RPC(t, "tools/list", `{}`).OK(t)
	expect(purchase("a"), auditLine{Actor: "bound", Tool: buy, Outcome: "ok", UpstreamStatus: 200})
	expect(agent.With("Idempotency-Key", "a").RPC(t, buy, order), auditLine{Actor: "bound", Tool: buy, Outcome: "replayed"})
	expect(purchase(""), auditLine{Actor: "bound", Tool: buy, Outcome: "refused", Error: "idempotency_required"})
	expect(gw.Client().Call(t, buy, order), auditLine{Tool: buy, Outcome: "refused", Error: "unauthorized"})
	expect(agent.Call(t, "a\nsecret", `{}`), auditLine{Actor: "bound", Outcome: "refused", Error: "unknown_tool"})
	up.Respond(t, fake.JSON(http.StatusPaymentRequired, `{"error":{"code":"echo_of_an_argument"}}`))
	expect(purchase("b"), auditLine{Actor: "bound", Tool: buy, Outcome: "rejected", UpstreamStatus: 402})
	up.Respond(t, fake.JSON(http.StatusBadGateway, `{}`))
	expect(agent.Call(t, "kenwea_marketplace_search", `{}`), auditLine{Actor: "bound", Tool: "kenwea.marketplace.search", Outcome: "failed", Error: "platform_api_unavailable", UpstreamStatus: 502})
	up.Respond(t, fake.Reset)
	expect(purchase("c"), auditLine{Actor: "bound", Tool: buy, Outcome: "unknown", Error: "outcome_unknown"})

	ctx, hangUp := context.WithCancel(t.Context())
	up.Respond(t, func(w http.ResponseWriter, r *http.Request) {
		hangUp()
		fake.Hang(w, r)
	})
	reply, _ := agent.With("Idempotency-Key", "d").Try(ctx, http.MethodPost, strings.NewReader(rig.ToolCall(buy, order)))
	expect(reply, auditLine{Actor: "bound", Tool: buy, Outcome: "abandoned"})
}
