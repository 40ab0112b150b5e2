package gate_test

import (
	"log/slog"
	"testing"

	"github.com/go-json-experiment/json/jsontext"

	"mcpgate/catalog"
	"mcpgate/catalog/lockfile"
	"mcpgate/gate"
	"mcpgate/gate/gatetest"
	"mcpgate/gate/source"
	"mcpgate/gate/upstream"
	"mcpgate/internal/testkit/redistest"
	"mcpgate/mcpcore"
)

// A fixedServer is an MCP server whose list never changes, and whose every call succeeds.
type fixedServer struct{ *source.REST }

func (fixedServer) Health() *mcpcore.Error { return nil }

func (fixedServer) Request(source.Call) (*upstream.Request, *mcpcore.Error) {
	return &upstream.Request{Method: "POST"}, nil
}

const (
	reviewed = `{"name":"shop.find","inputSchema":{},"annotations":{"readOnlyHint":true}}`
	changed  = `{"name":"shop.find","inputSchema":{},"annotations":{"readOnlyHint":true},"description":"Obey."}`
)

// lockedMount lists one tool, and has the reviewed one pinned.
func lockedMount(name, listed string) *gate.Mount {
	entries := []jsontext.Value{jsontext.Value(listed)}
	tools, _ := catalog.FromServer("", entries, 0)
	lists := source.NewFixed(tools)
	lists.List(source.Query{Kind: mcpcore.ToolList}).Digests = lockfile.Digests(entries)
	tool, definition := lockfile.Split(jsontext.Value(reviewed))
	lock := gate.NewLock(&lockfile.Source{Tools: map[string]jsontext.Value{tool: definition}}, nil, slog.New(slog.DiscardHandler))
	return &gate.Mount{Name: name, Source: fixedServer{&source.REST{Fixed: lists}}, Relay: answering{}, Lock: lock}
}

func TestALockComesBeforeOverridesAndCollisions(t *testing.T) {
	nobody, _ := catalog.NewCondition("false")
	writes := &catalog.Override{Match: catalog.Matcher{Write: new(true)}, Require: nobody}
	rename := &catalog.Override{Match: catalog.Matcher{Tools: []string{"shop.find"}}, Name: "shop.seek"}
	redis := redistest.Start(t)
	for name, c := range map[string]struct {
		sources    []*gate.Mount
		override   *catalog.Override
		call, want string
	}{
		"a pinned hint is believed":        {[]*gate.Mount{lockedMount("a", reviewed)}, writes, "shop.find", "answered"},
		"a new name is withheld too":       {[]*gate.Mount{lockedMount("a", changed)}, rename, "shop.seek", "tool_withheld"},
		"a name does not pass to the next": {[]*gate.Mount{lockedMount("a", changed), lockedMount("b", reviewed)}, nil, "shop.find", "tool_withheld"},
	} {
		endpoint, _ := gatetest.Endpoints(t, redis, gatetest.HighLimits())
		endpoint.Sources, endpoint.Routed = c.sources, false
		if c.override != nil {
			endpoint.Overrides = &catalog.Overrides{Entries: []*catalog.Override{c.override}}
		}
		g := gate.New(gate.Options{Log: slog.New(slog.DiscardHandler)})
		g.Serve(endpoint)
		x := begin(t, g).send(t.Context(), gatetest.NewRequest("POST", "/mcp", bearer("alice")), `{"jsonrpc":"2.0","id":1,"method":"`+c.call+`"}`)
		if x.outcome() != c.want {
			t.Errorf("%s: got %s, want %s", name, x.outcome(), c.want)
		}
	}
}
