package config_test

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"mcpgate/internal/server/config"
)

func TestChanges(t *testing.T) {
	t.Chdir(t.TempDir())
	const endpoint = "endpoints: [{name: shop, path: /mcp, auth: none, upstream: {url: 'http://api'}, catalog: %s}]"
	tool := func(name string) string { return "  - {name: " + name + ", description: Does., route: GET /}\n" }
	write(t, "shop.yaml", shop)
	write(t, "f", fmt.Sprintf(endpoint, "shop.yaml"))
	first, err := config.Load("f")
	if err != nil {
		t.Fatal(err)
	}
	synctest.Test(t, func(t *testing.T) {
		changes := make(chan string, 10)
		go func() {
			for next, err := range first.Changes(t.Context(), time.Second) {
				if err != nil {
					changes <- strings.Fields(err.Error())[0]
				} else {
					changes <- fmt.Sprint(len(next.Endpoints[0].Catalog.Tools), " tools")
				}
			}
		}()
		time.Sleep(time.Second / 2)
		expect := func(what string, want ...string) {
			t.Helper()
			time.Sleep(10 * time.Second)
			var got []string
			for len(changes) > 0 {
				got = append(got, <-changes)
			}
			if !slices.Equal(got, want) {
				t.Errorf("%s: got %q, want %q", what, got, want)
			}
		}

		write(t, "shop.yaml", shop)
		expect("saved unchanged")
		write(t, "shop.yaml", shop+tool("a"))
		time.Sleep(time.Second)
		write(t, "shop.yaml", shop+tool("a")+tool("b"))
		expect("written slowly", "3 tools")
		write(t, "f", fmt.Sprintf(endpoint, "later.yaml"))
		expect("a missing catalog", "f:1:")
		write(t, "later.yaml", shop)
		expect("the catalog is created", "1 tools")
		_ = os.Remove("f")
		expect("a missing config", "open")
		write(t, "f", fmt.Sprintf(endpoint, "shop.yaml"))
		expect("the config is restored", "3 tools")
	})
}
