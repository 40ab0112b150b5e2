package server

import (
	"slices"
	"testing"

	"mcpgate/internal/server/config"
)

func TestAFixedEnvoyHoldsBackAHigherLimit(t *testing.T) {
	taking := func(mebibytes int) []config.Endpoint {
		return []config.Endpoint{{Name: "a", Path: "/a", Limits: config.Limits{RequestBytes: mebibytes << 20}}}
	}
	initial := taking(4)
	for wanted, want := range map[int]int{2: 2, 4: 4, 8: 4} {
		possible, holds := (&config.Config{Endpoints: taking(wanted)}).HoldBack(initial, fixedRouter{initial}.lacks)
		if got := possible.Endpoints[0].Limits.RequestBytes >> 20; got != want || holds["a"].Served != (wanted != want) {
			t.Errorf("%d MiB became %d, with %v", wanted, got, holds)
		}
	}
}

func TestAnEndpointKeepsItsPathAmongTheHostsPages(t *testing.T) {
	endpoints := []config.Endpoint{{Path: "/billing/mcp"}, {Path: "/status"}, {Path: "/statuses"}}
	if pages := pageRoutes(endpoints); pages.Paths != nil {
		t.Errorf("without the host, the pages are %v", pages)
	}
	endpoints = append(endpoints, config.Endpoint{Path: "/mcp", Sources: []config.Source{{Upstream: config.Upstream{Hosted: true}}}})
	if pages := pageRoutes(endpoints); !slices.Equal(pages.Except, []string{"/billing/mcp", "/status"}) {
		t.Errorf("the endpoints keep %v", pages.Except)
	}
}
