package gate_test

import (
	"log/slog"
	"strings"
	"testing"

	"mcpgate/catalog"
	"mcpgate/gate"
	"mcpgate/gate/gatetest"
	"mcpgate/internal/testkit"
	"mcpgate/internal/testkit/redistest"
)

func TestTheAuditLineHasOnlyTheChosenArguments(t *testing.T) {
	endpoint, _ := gatetest.Endpoints(t, redistest.Start(t), gatetest.HighLimits())
	endpoint.ConfigVersion, endpoint.AuditedAttributes = "v1", []string{"id", "absent"}
	endpoint.Overrides = &catalog.Overrides{Entries: []*catalog.Override{{Match: catalog.Matcher{Tools: []string{"shop.buy"}}, AuditedArguments: []string{"thing"}}}}
	var log strings.Builder
	s := shop{t, gate.New(gate.Options{Log: slog.New(slog.NewJSONHandler(&log, nil))})}
	s.gate.Serve(endpoint)

	for _, c := range []struct{ key, tool, arguments, want string }{
		{"alice", "shop.buy", `{"thing":9007199254740993}`, `{"thing":9007199254740993}`},
		{"guest", "shop.buy", `{"thing":"7","other":"hunter2"}`, `{"thing":"7"}`},
		{"alice", "shop.buy", `{"thing":"a\n\u202e\"}"}`, `{"thing":"a\n\u202e\"}"}`},
		{"alice", "shop.buy", `{"thing":{ "a": [1,` + "\n" + `2] }}`, `{"thing":{"a":[1,2]}}`},
		{"alice", "shop.buy", `{"thing":"a` + strings.Repeat("é", 500) + `"}`, `{"thing":"a` + strings.Repeat("é", 127) + `..."}`},
		{"alice", "shop.search", `{"thing":"hunter2"}`, ""},
	} {
		log.Reset()
		x := begin(t, s.gate).send(t.Context(), gatetest.NewRequest("POST", "/mcp", bearer(c.key)), `{"jsonrpc":"2.0","id":1,"method":"`+c.tool+`","params":`+c.arguments+`}`)
		x.close()
		want := `"configVersion":"v1","attributes":{"id":"` + c.key + `"}`
		if c.want != "" {
			want += `,"arguments":` + c.want
		}
		testkit.Contains(t, log.String(), want+"}\n")
	}
}
