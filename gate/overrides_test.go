package gate_test

import (
	"context"
	"log/slog"
	"strings"
	"testing"
	"time"

	"mcpgate/catalog"
	"mcpgate/gate"
	"mcpgate/gate/gatetest"
	"mcpgate/gate/identity"
	"mcpgate/gate/source"
	"mcpgate/internal/testkit/redistest"
	"mcpgate/mcpcore"
)

// byTeam takes a key such as ann.sales for the caller ann of the team sales.
type byTeam struct{ gate.Authenticator }

func (byTeam) Authenticate(_ context.Context, r identity.Request) (*identity.Caller, *mcpcore.Error) {
	id, team, _ := strings.Cut(r.Credential, ".")
	return &identity.Caller{ID: id, Caller: catalog.Caller{Actor: map[string]string{"id": id, "team": team}}}, nil
}

// governed serves the public tools a_x, a_y, b_x and b_y, and from both sources z. Each x and z has the quotas.
func governed(t *testing.T, search bool, quotas []catalog.Quota, entries ...*catalog.Override) shop {
	endpoint, _ := gatetest.Endpoints(t, redistest.Start(t), gatetest.HighLimits())
	endpoint.Sources, endpoint.Routed, endpoint.Search = nil, false, search
	endpoint.Auth, endpoint.Overrides = byTeam{endpoint.Auth}, &catalog.Overrides{Entries: entries}
	for _, name := range []string{"a", "b"} {
		tools, err := catalog.New(catalog.Spec{Tools: []catalog.ToolSpec{
			{Name: name + "_x", Description: "Finds things.", Answer: new("1"), Public: true, Quotas: quotas},
			{Name: name + "_y", Description: "Finds things.", Answer: new("1"), Public: true},
			{Name: "z", Answer: new("1"), Quotas: quotas},
		}})
		if err != nil {
			t.Fatal(err)
		}
		endpoint.Sources = append(endpoint.Sources, &gate.Mount{Name: name, Source: &source.REST{Fixed: source.NewFixed(tools)}})
	}
	s := shop{t, gate.New(gate.Options{Log: slog.New(slog.DiscardHandler)})}
	s.gate.Serve(endpoint)
	return s
}

func (s shop) rpc(key, method, params string) *exchange {
	var headers []mcpcore.Header
	if key != "" {
		headers = append(headers, bearer(key))
	}
	return s.post("/mcp", `{"jsonrpc":"2.0","id":1,"method":"`+method+`","params":`+params+`}`, headers...)
}

// expectEach takes steps of a key, a tool and an outcome.
func (s shop) expectEach(steps ...[3]string) {
	s.t.Helper()
	for i, step := range steps {
		if got := s.rpc(step[0], step[1], "{}").outcome(); got != step[2] {
			s.t.Errorf("step %d, %q calling %s: %s, want %s", i+1, step[0], step[1], got, step[2])
		}
	}
}

func hourly(per catalog.Scope, count int) []catalog.Quota {
	return []catalog.Quota{{Per: per, Rate: catalog.Rate{Count: count, Window: time.Hour}}}
}

func TestAnEntrysQuotaCountsAllItsToolsForATeam(t *testing.T) {
	ofA := catalog.Matcher{Sources: []string{"a"}}
	governed(t, false, nil,
		&catalog.Override{Match: ofA, Quotas: hourly("actor.team", 2)},
		&catalog.Override{Match: ofA, Quotas: hourly("actor.team", 3)}, // shares the count, and must not double it
	).expectEach([][3]string{
		{"ann.sales", "a_x", "answered"}, {"bob.sales", "a_y", "answered"}, {"cy.sales", "a_x", "rate_limited"},
		{"ann.sales", "b_x", "answered"}, {"di.ops", "a_x", "answered"},
		// A caller with no team has a count of its own, whatever its name.
		{"sales", "a_x", "answered"}, {"sales", "a_x", "answered"}, {"sales", "a_y", "rate_limited"}, {"ed", "a_x", "answered"},
	}...)
}

func TestACallCountsAgainstAllOfItsQuotasOrNone(t *testing.T) {
	governed(t, false, hourly("actor.team", 1), &catalog.Override{Quotas: hourly(catalog.PerAll, 3)}).expectEach([][3]string{
		{"ann.sales", "a_x", "answered"}, {"bob.sales", "a_x", "rate_limited"}, {"bob.sales", "a_x", "rate_limited"},
		{"bob.sales", "b_x", "answered"}, {"bob.sales", "b_y", "answered"}, {"di.ops", "a_y", "rate_limited"},
	}...)
}

func TestToolsOfOneNameInTwoSourcesHaveAQuotaEach(t *testing.T) {
	rename := &catalog.Override{Match: catalog.Matcher{Tools: []string{"z"}, Sources: []string{"b"}}, Name: "b_z"}
	governed(t, false, hourly(catalog.PerAll, 1), rename).expectEach([][3]string{
		{"ann", "z", "answered"}, {"ann", "b_z", "answered"}, {"ann", "z", "rate_limited"}, {"ann", "b_z", "rate_limited"},
	}...)
}

func TestRequireGuardsAPublicToolUnderEveryName(t *testing.T) {
	sales, _ := catalog.NewCondition(`actor.team == "sales"`)
	entry := &catalog.Override{Match: catalog.Matcher{Tools: []string{"a_x"}}, Require: sales, Name: "new.name"}
	listing, searching := governed(t, false, nil, entry), governed(t, true, nil, entry)
	for _, name := range []string{"a_x", "new.name", "new_name"} {
		listing.expectEach([][3]string{{"ann.sales", name, "answered"}, {"di.ops", name, "forbidden"}, {"", name, "unauthorized"}}...)
		if got := searching.rpc("di.ops", "call_tool", `{"name":"`+name+`"}`).outcome(); got != "forbidden" {
			t.Errorf("call_tool of %s: %s", name, got)
		}
	}
	for key, want := range map[string]bool{"ann.sales": true, "di.ops": false, "": false} {
		for _, x := range []*exchange{listing.rpc(key, "tools/list", "{}"), searching.rpc(key, "search_tools", `{"query":"find things"}`)} {
			if body := string(x.reply.Body); strings.Contains(body, "new.name") != want || strings.Contains(body, "a_x") || !strings.Contains(body, "a_y") {
				t.Errorf("%q is shown %s", key, body)
			}
		}
	}
}

// lateServer is an MCP server whose list is unknown until the test sets it.
type lateServer struct {
	source.REST
	tools source.List
}

func (s *lateServer) List(source.Query) source.List { return s.tools }
func (s *lateServer) Health() *mcpcore.Error        { return s.tools.Err }

func TestAnUnmatchedOverrideIsLoggedOnceTheListIsKnown(t *testing.T) {
	var log strings.Builder
	g := gate.New(gate.Options{Log: slog.New(slog.NewTextHandler(&log, nil))})
	server := &lateServer{tools: source.List{Err: mcpcore.InternalError.Errorf("not yet")}}
	serve := func() {
		typo := &catalog.Override{Match: catalog.Matcher{Tools: []string{"typo"}}, Allow: true}
		g.Serve(&gate.Endpoint{
			Name: "e", Path: "/mcp", Limits: gatetest.HighLimits(),
			Sources: []*gate.Mount{{Name: "w", Source: server}}, Overrides: &catalog.Overrides{Entries: []*catalog.Override{typo}},
		})
	}
	expectLines := func(when string, want int) {
		if got := strings.Count(log.String(), "matches no tool"); got != want {
			t.Errorf("%s: %d lines, want %d", when, got, want)
		}
	}
	serve()
	expectLines("with no list", 0)
	server.tools = source.NewFixed(&catalog.Catalog{}).List(source.Query{Kind: mcpcore.ToolList})
	g.ReportOverrides()
	g.ReportOverrides()
	expectLines("after two checks", 1)
	serve()
	expectLines("after a reload", 2)
}
